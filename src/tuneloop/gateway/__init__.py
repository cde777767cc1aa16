"""/v1: resolve a model name, relay or answer, and save the sample."""
