"""Labels after a model has given them: the corrections that a person makes."""
