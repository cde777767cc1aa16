"""Pipelines: settings, selection, the held-back set, versions and aliases."""
