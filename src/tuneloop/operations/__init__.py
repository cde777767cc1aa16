"""The few operations that span domains."""
