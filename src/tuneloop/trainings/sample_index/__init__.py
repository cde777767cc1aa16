"""Where each of a pipeline's samples stands, kept in a scratch file and brought up to date from the journal.

A change costs what its question and its conversation cost, however many samples there are.
"""
