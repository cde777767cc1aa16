"""A training's test and its benchmark runs."""
