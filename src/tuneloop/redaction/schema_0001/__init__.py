"""Redaction exactly as it was under schema 0001, whose row IDs and keys are digests of its output.

Like a migration, it is never edited. It only recognises old rows: nothing that it returns is stored as text.
"""
