"""A cell's output: progress, notices and the reply."""
