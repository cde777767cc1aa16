"""Turns an exception into the error that the parent is sent. Its own message can quote a conversation, so is dropped.

It does not import torch, because that import is one of the things that fail.
"""

import errno
import traceback
from pathlib import Path

from tuneloop.base.errors import RequestError
from tuneloop.models import memory
from tuneloop.models.errors import engine_error


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return True
    # torch's allocators raise a plain RuntimeError, and a library that cannot be mapped is one of the others.
    return isinstance(error, RuntimeError | ImportError | OSError) and memory.mentions_out_of_memory(str(error))


def as_request_error(error: Exception, purpose: memory.Purpose = "serving") -> RequestError:
    if isinstance(error, RequestError):
        return error
    if is_out_of_memory(error):
        return memory.out_of_memory(purpose)
    if isinstance(error, OSError) and error.strerror:
        return engine_error(error.strerror)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return engine_error(f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}")
