"""Weighted rules that score an answer without calling a model."""
