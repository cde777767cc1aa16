"""The shape of each reply. They only describe: a test holds real replies to them, field for field."""
