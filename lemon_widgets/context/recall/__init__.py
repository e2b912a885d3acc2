"""Finding the earlier messages that are relevant to a new one."""
