"""Where tools come from, and the view of them that a task's prompt gets."""
