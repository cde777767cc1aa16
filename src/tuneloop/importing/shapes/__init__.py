"""Reads a row, whatever its shape, as a prompt, an answer and feedback."""
