"""Scores outside a test: grading a sample, a rubric's runs, and alternatives."""
