"""Comparing presets, scoring replies and verifying records."""
