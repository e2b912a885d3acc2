"""What is sent to the model: token counts, the budget, compaction and recall."""
