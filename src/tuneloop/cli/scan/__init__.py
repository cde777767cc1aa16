"""`tuneloop scan`."""
