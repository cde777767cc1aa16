"""Asks an upstream again after a fault that may pass."""

import random
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from tuneloop.base.errors import Unavailable
from tuneloop.models.interface import Interrupted

T = TypeVar("T")

MAX_TRIES = 6
MAX_TIMEOUTS = 3
FIRST_PAUSE_SECONDS = 0.5
LONGEST_RETRY_AFTER_SECONDS = 120
CHECK_SECONDS = 0.2  # How often a call that waits asks whether it is still wanted.

# Once this many calls in a row have failed for good, the next get one try each.
_CALLS_BEFORE_ONE_TRY = 4
# And where even one try takes long, the rest are not made.
_SLOW_CALLS_BEFORE_NO_TRY = 16
_PASSING_CODES = {"UPSTREAM_ERROR", "UPSTREAM_TIMEOUT", "UPSTREAM_UNREACHABLE", "UPSTREAM_CUT"}


class Retries:
    """Shared by the threads of one piece of work, so that all obey a `Retry-After` and all learn of an outage."""

    def __init__(self, keep_going: Callable[[], bool] = lambda: True) -> None:
        self.keep_going = keep_going
        self._lock = threading.Lock()
        self._answered = 0
        self._failed_in_a_row: list[Unavailable] = []
        self._not_before = 0.0
        self._told_to_wait: Unavailable | None = None

    def run(self, call: Callable[[], T]) -> T:
        """Raises the last fault, or `Interrupted` as soon as `keep_going` says so."""
        faults: list[Unavailable] = []
        answered = self._answered
        while True:
            self._wait_for_turn()
            try:
                result = call()
            except Unavailable as fault:
                if not _may_pass(fault):
                    raise
                # A rate limit that lets other calls through will let this one through too.
                if fault.facts.get("upstream_status") == 429 and answered != self._answered:
                    faults, answered = [], self._answered
                faults.append(fault)
                if self._gives_up(faults):
                    raise
                if retry_after(fault) is None:
                    pause = FIRST_PAUSE_SECONDS * 2 ** (len(faults) - 1) * random.uniform(1, 1.25)
                    self._sleep_until(time.monotonic() + pause)
            else:
                with self._lock:
                    self._answered += 1
                    self._failed_in_a_row = []
                return result

    def _wait_for_turn(self) -> None:
        latest = self._failed_in_a_row[-_SLOW_CALLS_BEFORE_NO_TRY:]
        if sum(map(_is_slow, latest)) == _SLOW_CALLS_BEFORE_NO_TRY:
            raise _again(latest[-1])
        while True:
            until = self._not_before
            if self._told_to_wait and until - time.monotonic() > LONGEST_RETRY_AFTER_SECONDS:
                raise _again(self._told_to_wait)
            self._sleep_until(until)
            if until == self._not_before:
                return

    def _gives_up(self, faults: list[Unavailable]) -> bool:
        fault = faults[-1]
        with self._lock:
            if (seconds := retry_after(fault)) and time.monotonic() + seconds > self._not_before:
                self._not_before, self._told_to_wait = time.monotonic() + seconds, fault
            tries = 1 if len(self._failed_in_a_row) >= _CALLS_BEFORE_ONE_TRY else MAX_TRIES
            timeouts = sum(one.code == "UPSTREAM_TIMEOUT" for one in faults)
            if gives_up := len(faults) >= tries or timeouts >= MAX_TIMEOUTS:
                self._failed_in_a_row = [*self._failed_in_a_row[-_SLOW_CALLS_BEFORE_NO_TRY:], fault]
            return gives_up

    def _sleep_until(self, moment: float) -> None:
        while self.keep_going():
            if (left := moment - time.monotonic()) <= 0:
                return
            time.sleep(min(left, CHECK_SECONDS))
        raise Interrupted


def retry_after(fault: Unavailable) -> float | None:
    seconds: float | None = fault.facts.get("retry_after_seconds")
    return seconds


def _may_pass(fault: Unavailable) -> bool:
    status = fault.facts.get("upstream_status")
    return fault.code in _PASSING_CODES and (status in (None, 408, 409, 429) or status >= 500)


def _is_slow(fault: Unavailable) -> bool:
    return fault.code == "UPSTREAM_TIMEOUT" or bool(retry_after(fault))


def _again(fault: Unavailable) -> Unavailable:
    """A copy, since an exception that is raised again keeps every traceback."""
    return Unavailable(fault.message, fault.code, **fault.facts)
