"""A request to a model, and its result."""
