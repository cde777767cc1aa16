"""One reader for each type of file. `files` chooses among them by extension."""
