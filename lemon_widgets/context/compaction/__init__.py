"""Making a conversation short enough for the window."""
