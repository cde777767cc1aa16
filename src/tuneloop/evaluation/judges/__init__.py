"""The ways of scoring an answer against a right answer."""
