"""What a person sees of a run. Only `tree` imports rich."""
