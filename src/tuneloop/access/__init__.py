"""Workspaces, keys and scopes."""
