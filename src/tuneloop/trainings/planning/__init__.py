"""When a pipeline trains next, and on which samples."""
