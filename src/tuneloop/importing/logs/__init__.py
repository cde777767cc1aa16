"""Reads the calls that providers and tracing tools have logged. One file knows each tool's rows."""
