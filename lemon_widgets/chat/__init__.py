"""The conversation: a message and its turn, branches, summaries on request, and exports."""
