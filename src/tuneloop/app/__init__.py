"""Puts a server or a worker together."""
