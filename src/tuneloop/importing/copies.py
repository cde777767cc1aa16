"""Counts how often each text has been seen, in memory that does not grow with their number."""

import hashlib
import os
import sqlite3

_SALT = os.urandom(16)


def salted(text: str) -> bytes:
    """A digest for a temporary database. That may spill to disk, where a guess could be checked against a plain one."""
    return hashlib.blake2b(text.encode(), digest_size=16, key=_SALT).digest()


class Copies:
    def __init__(self) -> None:
        # The console's import resumes its generator on any thread of its pool.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE copies (digest PRIMARY KEY, count) WITHOUT ROWID")

    def add(self, text: str) -> int:
        """Which copy of `text` this is, from 1."""
        counted = "INSERT INTO copies VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1 RETURNING count"
        return int(self._database.execute(counted, (salted(text),)).fetchone()[0])

    def close(self) -> None:
        self._database.close()
