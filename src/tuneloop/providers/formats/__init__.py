"""The three LLM APIs, each converted to and from the `Prompt` and `Answer` of `tuneloop.prompts.conversation`."""
