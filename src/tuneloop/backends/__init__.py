"""The clients of the local engine and of vLLM."""
