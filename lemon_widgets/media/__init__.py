"""Images, speech and embeddings."""
