"""Converts the messages of each provider and framework to the forms that the gateway's readers take.

Tables and logs share these, so that a call gives the same sample whichever tool wrote it down.
"""
