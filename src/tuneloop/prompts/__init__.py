"""Conversations and the tasks that they make up. Everything here is pure."""
