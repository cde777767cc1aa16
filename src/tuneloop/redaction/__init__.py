"""Takes secrets and personal details out of text before it is written."""
