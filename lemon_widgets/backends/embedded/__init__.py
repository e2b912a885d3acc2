"""A private Ollama for people who have no server."""
