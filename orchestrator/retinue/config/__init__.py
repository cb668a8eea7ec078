"""The config: its schema, how it is read, and the variables and secrets in it."""
