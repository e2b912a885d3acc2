"""What a reply must look like: its schema, its labels, and the types of its columns."""
