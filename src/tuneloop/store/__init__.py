"""The database, its migrations, and the files that hold weights."""
