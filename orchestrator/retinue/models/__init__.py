"""Which model a task talks to, how fast it may, and what that costs."""
