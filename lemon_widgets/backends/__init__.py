"""One interface over Lemonade, Ollama, OpenAI-compatible servers and the embedded engine."""
