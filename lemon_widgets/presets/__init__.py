"""Presets as values: their fields, differences, starters and files."""
