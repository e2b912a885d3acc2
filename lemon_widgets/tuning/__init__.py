"""`tune`: searching for a better preset, and proving it on rows that the search never saw."""
