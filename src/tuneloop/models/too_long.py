"""The refusal of a prompt that its model could read, but that whatever serves the model has no room for."""

from tuneloop.base.errors import Invalid


def too_long(prompt_tokens: int, context_tokens: int, limit: str, setting: str) -> Invalid:
    """`limit` says who has room for how many, and `setting` is what raises that."""
    message = f"The prompt has {prompt_tokens} tokens, and {limit}; shorten it, or raise {setting}."
    return Invalid(message, "CONTEXT_TOO_LONG", prompt_tokens=prompt_tokens, context_tokens=context_tokens)
