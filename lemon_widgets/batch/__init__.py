"""Many requests outside the conversation: one runner under `ask`, `map`, `compare` and `verify`, and their results."""
