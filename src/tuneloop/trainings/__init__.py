"""Trainings: planning one, running it, and what a person may do with it."""
