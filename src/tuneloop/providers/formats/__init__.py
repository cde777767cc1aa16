"""The three LLM APIs, each read into and written from the one form in `tuneloop.prompts.conversation`."""
