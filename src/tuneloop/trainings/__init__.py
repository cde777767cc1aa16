"""The durable workflow: plan, train, test, decide."""
