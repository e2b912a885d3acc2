"""The session: its facade, its turn loop, and replay."""
