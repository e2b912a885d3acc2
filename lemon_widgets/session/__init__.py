"""The public `Session`, the conversation, one turn and the work after it."""
