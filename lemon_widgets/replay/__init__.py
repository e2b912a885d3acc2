"""Running a notebook again without asking again: which recorded step belongs to each call."""
