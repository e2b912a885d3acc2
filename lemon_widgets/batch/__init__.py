"""Comparisons: the same prompts under several presets."""
