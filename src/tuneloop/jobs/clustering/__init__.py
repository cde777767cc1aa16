"""Sorts a sample of calls into clusters, each of which is one job. All of it is pure."""
