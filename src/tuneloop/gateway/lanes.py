"""Threads for work on large samples, which nothing else shares."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tuneloop.web import LARGE_BODY_BYTES

T = TypeVar("T")

# One thread each: Python runs one at a time, so more would finish no sooner, and each would slow the event loop.
_MEDIUM, _LARGE = ThreadPoolExecutor(1, "medium-samples"), ThreadPoolExecutor(1, "large-samples")


async def run(size: int, work: Callable[[], T]) -> T:
    """Work on `size` bytes waits only for that of about its own size."""
    return await asyncio.get_running_loop().run_in_executor(_LARGE if size > LARGE_BODY_BYTES else _MEDIUM, work)
