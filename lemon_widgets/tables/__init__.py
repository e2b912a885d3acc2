"""Tables, from whichever library or file they come."""
