"""Reads the times that logs give."""

import re
from datetime import UTC, datetime
from typing import Any

_NUMBER = re.compile(r"\d{9,19}(\.\d+)?")
# Between these, the size of a number tells its unit. Outside them a time is a mistake or a stand-in, such as 0.
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
_LATEST = datetime(2200, 1, 1, tzinfo=UTC)


def read_time(value: Any) -> datetime | None:
    """In UTC, from ISO 8601 or from a Unix time in seconds, milli-, micro- or nanoseconds. None if it is neither.

    A time that names no zone is taken to be in UTC.
    """
    if isinstance(value, str):
        text = value.strip()
        return _from_unix(float(text)) if _NUMBER.fullmatch(text) else _from_iso(text)
    return _from_unix(value) if isinstance(value, int | float) else None


def _from_unix(number: float) -> datetime | None:
    for per_second in (1, 10**3, 10**6, 10**9):
        if _EARLIEST.timestamp() * per_second <= number < _LATEST.timestamp() * per_second:
            return datetime.fromtimestamp(number / per_second, UTC)
    return None


def _from_iso(text: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        return None
    time = time if time.tzinfo else time.replace(tzinfo=UTC)
    return time.astimezone(UTC) if _EARLIEST <= time < _LATEST else None
