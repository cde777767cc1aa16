"""Recognises what was stored under schema 0001, whose IDs and keys saw only redacted text."""
