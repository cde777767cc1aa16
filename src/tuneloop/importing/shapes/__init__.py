"""Parses a row, whatever its shape, into a prompt, an answer and feedback. `parser` is the entry point.

It asks `questions`, `answers` and `labels` for one part each. A new column name goes in `columns`, and a new form of
message in `importing.dialects`.
"""
