"""Tracks the calls that this server has answered, and that are not in the database yet."""

from collections.abc import Iterable

from tuneloop.store.spool import Spool


class PendingCalls:
    """The gateway's loop changes it, and any thread reads it. Calls are numbered in the order in which they end."""

    def __init__(self, spool: Spool) -> None:
        self.spool = spool
        self.announced: set[str] = set()  # The sample IDs of the streams that are under way.
        self.newest = 0
        self.let_go = 0  # The newest call that did not wait for its commit.
        self.stored = 0  # Up to this one, every call is in the database or the spool.
        self.in_memory = 0  # How many have been answered and are in neither.
        self.failed_writes = 0

    @property
    def behind(self) -> bool:
        # In this order, since a call is in the spool before it leaves memory.
        return self.let_go > self.stored or bool(self.spool.files)

    @property
    def calls(self) -> int:
        return max(int(self.behind), self.in_memory + self.spool.records)

    def may_hold(self, sample_ids: Iterable[str]) -> bool:
        return any(sample_id in self.announced for sample_id in sample_ids) or self.behind
