"""Turns users' files and rows into samples."""
