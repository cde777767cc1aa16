"""Long work as many short writes, between which the other writers get their turn."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tuneloop.store.database import Connection, Database

T = TypeVar("T")

SECONDS_PER_TURN = 0.1
BYTES_PER_TURN = 4 * 2**20
# The clock is read only between pieces, so each must be small.
_BYTES_PER_PIECE, _ROWS_PER_PIECE = 2**20, 25


def pieces(sized: Iterable[tuple[T, int]]) -> Iterator[tuple[list[T], int]]:
    """Groups rows that are given with their bytes. One that is larger than a piece goes alone."""
    piece: list[T] = []
    total = 0
    for row, size in sized:
        if piece and (total + size > _BYTES_PER_PIECE or len(piece) == _ROWS_PER_PIECE):
            yield piece, total
            piece, total = [], 0
        piece.append(row)
        total += size
    if piece:
        yield piece, total


def write(db: Database, sized: Iterable[tuple[T, int]], write_one: Callable[[Connection, T], object]) -> None:
    """Writes items that are given with their bytes. A failure keeps earlier turns, so it must be safe to repeat."""
    waiting = deque(sized)
    while waiting:
        with db.writing() as conn:
            began, written = time.monotonic(), 0
            while waiting:
                work, size = waiting.popleft()
                write_one(conn, work)
                written += size
                if written >= BYTES_PER_TURN or time.monotonic() - began >= SECONDS_PER_TURN:
                    break
        if waiting:
            # Neither Python's locks nor SQLite's are fair: whoever asks again at once would win every time.
            time.sleep(min(time.monotonic() - began, SECONDS_PER_TURN))
