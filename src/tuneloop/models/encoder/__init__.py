"""What an encoder reads, and how its scores become an answer. Nothing here imports torch."""
