"""What each route is called in the document, what it does, and what it answers with."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Operation(NamedTuple):
    summary: str
    reply: Any  # The type of its JSON, or the media type of anything else.
    id: str | None = None  # Where the function's name would not do.


OPERATIONS: dict[Callable[..., Any], Operation] = {}
