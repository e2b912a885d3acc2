"""Where a call stands in a run of a notebook, and what the session file has recorded for it."""
