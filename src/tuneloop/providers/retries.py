"""Retries calls to an upstream after transient errors, with exponential backoff."""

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
MAX_RETRY_AFTER_SECONDS = 120
CHECK_SECONDS = 0.2  # How often a call that waits asks whether it is still wanted.

# Once this many calls in a row have failed for good, the next get one try each.
_CALLS_BEFORE_ONE_TRY = 4
# And where even one try takes long, the rest are not made.
_SLOW_CALLS_BEFORE_NO_TRY = 16
_TRANSIENT_CODES = {"UPSTREAM_ERROR", "UPSTREAM_TIMEOUT", "UPSTREAM_UNREACHABLE", "UPSTREAM_CUT"}


class Retries:
    """Retry state that the threads of one job share, so that all obey a `Retry-After` and all learn of an outage."""

    def __init__(self, keep_going: Callable[[], bool] = lambda: True) -> None:
        self.keep_going = keep_going
        self._lock = threading.Lock()
        self._successes = 0
        self._failed_in_a_row: list[Unavailable] = []
        self._not_before = 0.0
        self._retry_after_error: Unavailable | None = None

    def run(self, call: Callable[[], T]) -> T:
        """Raises the last error, or `Interrupted` as soon as `keep_going` says so."""
        errors: list[Unavailable] = []
        successes = self._successes
        while True:
            self._wait_for_turn()
            try:
                result = call()
            except Unavailable as error:
                if not _is_transient(error):
                    raise
                # A rate limit that lets other calls through will let this one through too.
                if error.facts.get("upstream_status") == 429 and successes != self._successes:
                    errors, successes = [], self._successes
                errors.append(error)
                if self._gives_up(errors):
                    raise
                if retry_after(error) is None:
                    pause = FIRST_PAUSE_SECONDS * 2 ** (len(errors) - 1) * random.uniform(1, 1.25)
                    self._sleep_until(time.monotonic() + pause)
            else:
                with self._lock:
                    self._successes += 1
                    self._failed_in_a_row = []
                return result

    def _wait_for_turn(self) -> None:
        """Sleeps through any `Retry-After`. Raises if that is too long, or if the upstream seems to be down."""
        latest = self._failed_in_a_row[-_SLOW_CALLS_BEFORE_NO_TRY:]
        if sum(map(_is_slow, latest)) == _SLOW_CALLS_BEFORE_NO_TRY:
            raise _copy(latest[-1])
        while True:
            until = self._not_before
            if self._retry_after_error and until - time.monotonic() > MAX_RETRY_AFTER_SECONDS:
                raise _copy(self._retry_after_error)
            self._sleep_until(until)
            if until == self._not_before:
                return

    def _gives_up(self, errors: list[Unavailable]) -> bool:
        error = errors[-1]
        with self._lock:
            if (seconds := retry_after(error)) and time.monotonic() + seconds > self._not_before:
                self._not_before, self._retry_after_error = time.monotonic() + seconds, error
            tries = 1 if len(self._failed_in_a_row) >= _CALLS_BEFORE_ONE_TRY else MAX_TRIES
            timeouts = sum(earlier.code == "UPSTREAM_TIMEOUT" for earlier in errors)
            if gives_up := len(errors) >= tries or timeouts >= MAX_TIMEOUTS:
                self._failed_in_a_row = [*self._failed_in_a_row[-_SLOW_CALLS_BEFORE_NO_TRY:], error]
            return gives_up

    def _sleep_until(self, moment: float) -> None:
        while self.keep_going():
            if (left := moment - time.monotonic()) <= 0:
                return
            time.sleep(min(left, CHECK_SECONDS))
        raise Interrupted


def retry_after(error: Unavailable) -> float | None:
    seconds: float | None = error.facts.get("retry_after_seconds")
    return seconds


def _is_transient(error: Unavailable) -> bool:
    status = error.facts.get("upstream_status")
    return error.code in _TRANSIENT_CODES and (status in (None, 408, 409, 429) or status >= 500)


def _is_slow(error: Unavailable) -> bool:
    return error.code == "UPSTREAM_TIMEOUT" or bool(retry_after(error))


def _copy(error: Unavailable) -> Unavailable:
    """An exception that is raised again keeps every traceback, so a copy is raised instead."""
    return Unavailable(error.message, error.code, **error.facts)
