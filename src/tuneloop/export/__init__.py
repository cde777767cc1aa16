"""Writing a version as a folder that other programs can run."""
