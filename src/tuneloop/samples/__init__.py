"""Samples: capture, feedback, tags, datasets, import and export."""
