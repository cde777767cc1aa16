"""Removes secrets and personal details from text before it is stored. Start at `redactor`."""
