"""Reads the span of a call to a model. One file knows each convention's attributes."""
