"""The errors that the engine and its clients share."""

from tuneloop.base.errors import Invalid, Unavailable, Unprocessable
from tuneloop.models.encoder.runtime.scope import OutsideTask


def too_long(prompt_tokens: int, context_tokens: int, limit: str, setting: str) -> Invalid:
    """A prompt fits the model but not its server. `limit` says who takes how many, and `setting` raises that."""
    message = f"The prompt has {prompt_tokens} tokens, and {limit}; shorten it, or raise {setting}."
    return Invalid(message, "CONTEXT_TOO_LONG", prompt_tokens=prompt_tokens, context_tokens=context_tokens)


def outside_task(why: str) -> Invalid:
    return Invalid(str(OutsideTask(why)), "OUTSIDE_TASK")


def engine_error(cause: str) -> Unavailable:
    return Unavailable(f"The engine failed ({cause}); try again.", "ENGINE_FAULT")


def not_trainable(model_id: str, why: str) -> Unprocessable:
    return Unprocessable(f"{model_id} cannot be used: {why}.", "MODEL_NOT_TRAINABLE")


def diverged(what: str) -> Unprocessable:
    return Unprocessable(f"{what}; lower the learning rate.", "DIVERGED")
