"""The Python client of tuneloop. Replies are plain dicts, whose types are in `tuneloop_client.types`."""

from tuneloop_client.client import AsyncTuneloop, Tuneloop
from tuneloop_client.errors import (
    Conflict,
    Forbidden,
    Invalid,
    NoAnswer,
    NotFound,
    ServerFault,
    TooLarge,
    TuneloopError,
    Unauthenticated,
    Unavailable,
    Unprocessable,
    WaitTimeout,
)
from tuneloop_client.gateway import RawReply, Reply
from tuneloop_client.imports import ImportResult
from tuneloop_client.listing import Listing
from tuneloop_client.waiting import Progress, RunProgress, ScanProgress

__all__ = [
    "AsyncTuneloop",
    "Conflict",
    "Forbidden",
    "ImportResult",
    "Invalid",
    "Listing",
    "NoAnswer",
    "NotFound",
    "Progress",
    "RawReply",
    "Reply",
    "RunProgress",
    "ScanProgress",
    "ServerFault",
    "TooLarge",
    "Tuneloop",
    "TuneloopError",
    "Unauthenticated",
    "Unavailable",
    "Unprocessable",
    "WaitTimeout",
]
