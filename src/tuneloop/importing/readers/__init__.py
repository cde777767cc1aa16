"""One reader for each type of file."""
