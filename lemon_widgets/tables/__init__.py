"""`map`: a prompt over the rows of a table."""
