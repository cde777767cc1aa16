"""Turn an app's LLM traffic into a small model of its own."""
