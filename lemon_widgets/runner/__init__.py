"""Many requests at once, outside the conversation, behind one cache of answers."""
