"""The HTTP API. The wire's vocabulary and billing fields stay here."""
