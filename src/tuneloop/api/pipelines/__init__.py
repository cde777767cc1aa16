"""Pipelines, and the catalogue of the models that they can train."""
