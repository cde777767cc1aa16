"""Threads for work on large samples, which nothing else shares."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tuneloop.base.http import LARGE_BODY_BYTES

T = TypeVar("T")


class Lanes:
    def __init__(self, name: str) -> None:
        # One thread each: Python runs one at a time, so more would finish no sooner, and each would slow the loop.
        self._medium, self._large = ThreadPoolExecutor(1, f"{name}-medium"), ThreadPoolExecutor(1, f"{name}-large")

    async def run(self, size: int, work: Callable[[], T]) -> T:
        """Work on `size` bytes waits only for that of about its own size."""
        lane = self._large if size > LARGE_BODY_BYTES else self._medium
        return await asyncio.get_running_loop().run_in_executor(lane, work)


# Apart, since a look-up can wait for a database that is away.
redacting, looking_up = Lanes("redacting"), Lanes("looking-up")
