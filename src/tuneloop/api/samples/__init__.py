"""Samples, their feedback and their tags."""
