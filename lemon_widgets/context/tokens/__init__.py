"""Counting tokens, and dividing a context window."""
