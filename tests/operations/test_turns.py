"""No background write keeps the others waiting for long."""

from itertools import pairwise
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from tests.support.samples import capture, listed
from tuneloop.operations import erasure
from tuneloop.store import batched_writes, tables
from tuneloop.store.queries import count


@given(st.lists(st.integers(0, 3 * 2**20) | st.integers(0, 100), max_size=80))
def test_pieces_keep_every_row_in_order_and_are_small_or_single(sizes):
    found = list(batched_writes.pieces(enumerate(sizes)))
    assert [row for rows, _ in found for row in rows] == list(range(len(sizes)))
    for rows, total in found:
        assert total == sum(sizes[row] for row in rows)
        assert len(rows) == 1 or (total <= 2**20 and 1 < len(rows) <= 25)


def test_a_turn_ends_when_its_time_is_up_and_leaves_a_pause(server, monkeypatch):
    happened = []
    ticks = SimpleNamespace(monotonic=lambda: 0.06 * happened.count("work"), sleep=lambda _: happened.append("pause"))
    monkeypatch.setattr(batched_writes, "time", ticks)
    sa.event.listen(server.installation.db.engine, "commit", lambda _: happened.append("commit"))
    batched_writes.write(server.installation.db, [("work", 0)] * 3, lambda _, work: happened.append(work))
    assert happened == ["work", "work", "commit", "pause", "work", "commit"]


@pytest.mark.slow
def test_large_samples_expire_a_few_megabytes_at_a_time(server, wait):
    server.pipeline(enabled=False)
    for number in range(12):
        capture(server, f"{number} " + "." * 900_000)
    left = [12]
    sa.event.listen(server.installation.db.engine, "commit", lambda conn: left.append(count(conn, tables.samples)))
    wait(days=31)
    erasure.expire(server.installation)
    assert listed(server) == [] and max(before - after for before, after in pairwise(left)) <= 5
