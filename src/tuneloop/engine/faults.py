"""What the parent is told of an error. An error's own message can quote a conversation, so it stays behind."""

import traceback
from pathlib import Path

import torch

from tuneloop.errors import Refusal, Unavailable
from tuneloop.models import protocol


def as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        message = "The engine ran out of memory; stop other programs, or choose a smaller model."
        return Unavailable(message, "NOT_ENOUGH_MEMORY")
    if isinstance(error, OSError) and error.strerror:
        return protocol.fault(error.strerror)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return protocol.fault(f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}")
