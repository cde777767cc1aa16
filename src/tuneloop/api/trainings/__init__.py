"""Trainings, and what a person can decide about them."""
