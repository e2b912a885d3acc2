"""What is running, and the one way to ask it."""
