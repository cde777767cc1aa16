"""Samples: capture, feedback, tags, filters and datasets."""
