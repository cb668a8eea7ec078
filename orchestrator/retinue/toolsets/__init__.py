"""From a selection of names to a grant of tools. Everything here is a pure function of its arguments."""
