"""An index of each pipeline's samples, kept in a scratch SQLite file and updated from the journal of changes.

A change costs only as much as the samples that share its question or conversation, however many others there are.
"""
