"""What is loaded, and the workflow that changes the model or the preset."""
