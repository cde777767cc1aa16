"""Turns users' files and rows into samples.

`readers` yields a file's rows, `batches` groups them into calls, `shapes` parses each row, and `importer` stores it.
"""
