"""Turning a notebook's values and files into the parts of a message."""
