"""Runs a training as a durable workflow: train, test, decide."""
