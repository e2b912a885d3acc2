"""The session file: an append-only log of records, and the conversation tree that they describe."""
