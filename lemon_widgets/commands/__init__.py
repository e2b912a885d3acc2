"""The commands that work on tables and session files."""
