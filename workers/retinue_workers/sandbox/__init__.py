"""Confines commands with what the operating system offers. docs/sandbox.md says what each backend guarantees."""
