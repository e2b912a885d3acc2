"""The preset form without its widget: its fields, reading what was typed, and the preset file."""
