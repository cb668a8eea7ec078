"""A run and its tasks: each turn is granted here, and each call is checked and journalled here."""
