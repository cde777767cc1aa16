"""The OpenAI and Anthropic formats, and calling an upstream."""
