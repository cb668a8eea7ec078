"""`retinue chat`."""
