"""The catalogue, the renderer, and the ways to ask a model."""
