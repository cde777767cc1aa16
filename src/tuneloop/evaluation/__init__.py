"""Judges, reports, the verdict, policies and benchmarks."""
