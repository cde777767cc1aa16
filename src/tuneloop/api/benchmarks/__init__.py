"""Benchmarks, their results over time, and attaching them to pipelines."""
