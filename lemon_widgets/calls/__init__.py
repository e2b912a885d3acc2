"""What every call of a session goes through: its options, its place in the run, the lookup, and the wait."""
