"""What a source's retention erases, and the count that comes before a change of it."""

import itertools
import random
from contextlib import closing
from datetime import timedelta

import pytest
import sqlalchemy as sa

from tests.support import databases
from tests.support.samples import capture, error_of, everything_stored, listed, with_key
from tuneloop.base import clock
from tuneloop.operations import background_tasks, retention
from tuneloop.samples import sources
from tuneloop.store import schema, tables

pytestmark = pytest.mark.slow

SUPPORT = "/api/loop/configs/support"


def fill(server, wait, gaps):
    """A plain, a reviewed and an imported sample before each gap of days."""
    for days in gaps:
        capture(server)
        capture(server, feedback={"verdict": "good"})
        server.loop.import_rows("support", [{"question": f"Why, at {clock.now()}?", "answer": "So."}])
        wait(days=days)


def expired(server, source, in_days=0):
    where = retention.expired(source, clock.now() + timedelta(days=in_days))
    with server.installation.db.reading() as conn:
        return set(conn.execute(sa.select(tables.samples.c.id).where(where)).scalars())


def random_change(dice):
    choices = {
        "retention_days": [None, 1, 7, 29, 30, 31, 90, 3650],
        "keep_reviewed": [True, False],
        "keep_imported": [False],
    }
    return {name: dice.choice(values) for name, values in choices.items() if dice.random() < 0.6}


def test_more_days_never_erase_more_and_every_change_is_counted_exactly(server, wait):
    fill(server, wait, [100, 60, 1, 20, 9, 0.5])
    dice = random.Random(0)
    source = sources.Source(server.loop.get_config("support")["workspace_id"], "support")
    for _ in range(60):
        longer = sources.revised(source, retention_days=min(3650, source.days + dice.choice([0, 1, 60, 1000])))
        assert all(expired(server, longer, days) <= expired(server, source, days) for days in (0, 45, 4000))

        after = sources.revised(source, **random_change(dice))
        with server.installation.db.reading() as conn:
            cost = retention.impact(conn, source, after)
            assert retention.impact(conn, source, longer) == retention.Impact(0, 0, longer.days)
        # Each sample reaches each retention at one of these moments.
        moments = {0, *(days - age for days in (source.days, after.days) for age in (190, 90, 30, 29, 9, 0))}
        sooner = [expired(server, after, days) - expired(server, source, days) for days in sorted(moments) if days >= 0]
        assert (cost.now, cost.now + cost.later) == (len(sooner[0]), len(set().union(*sooner)))
        source = after


def test_raising_the_default_spares_what_the_default_did(server, wait):
    fill(server, wait, [100])
    background_tasks.tidy(server.installation)
    spared = listed(server)
    changed = server.loop.set_config("support", enabled=True, retention_days=90)
    background_tasks.tidy(server.installation)
    assert (len(spared), changed["erases_now"], changed["erases_later"], listed(server)) == (2, 0, 0, spared)


def test_a_reader_gets_the_count_first_and_the_change_erases_that_many(server, wait):
    fill(server, wait, [10, 10, 1])
    change, before = {"retention_days": 7, "keep_reviewed": False}, everything_stored(server)["sources"]
    counted = with_key(server, "loop:read").call("POST", f"{SUPPORT}/preview", change)
    background_tasks.tidy(server.installation)
    assert (counted["erases_now"], counted["erases_later"]) == (6, 3) and "6 samples now" in counted["warning"]
    assert (len(listed(server)), everything_stored(server)["sources"]) == (9, before)
    assert counted.items() <= server.call("PUT", SUPPORT, change)["config"].items()
    background_tasks.tidy(server.installation)
    assert len(listed(server)) == 3


def test_the_default_spares_a_benchmarks_unreviewed_samples(judged, wait):
    server = judged()
    server.loop.set_config("support", enabled=True)
    frozen = [capture(server, f"question {number}") for number in range(21)][1:]
    server.loop.create_benchmark("Hard ones", {"kind": "traces", "trace_ids": frozen}, check="judge")
    wait(days=31)
    background_tasks.tidy(server.installation)
    assert set(listed(server)) == set(frozen)


def test_only_a_number_of_days_lets_reviewed_samples_expire(server):
    config = server.call("PUT", SUPPORT, {"retention_days": None, "keep_reviewed": False})["config"]
    assert config["keep_reviewed"] and config["keep_imported"] and "set the days" in config["note"]
    contradiction = {"retention_days": 7, "keep_reviewed": False, "keep_imported": True}
    assert error_of(server.request("PUT", SUPPORT, contradiction)) == (400, "INVALID_REQUEST")


@pytest.mark.parametrize("on_postgresql", [False, True])
def test_an_upgraded_source_spares_what_it_did(tmp_path, on_postgresql):
    url = databases.postgresql().new_database() if on_postgresql else None
    with closing(schema.connect(tmp_path, url)) as db, db.writing() as conn:
        schema._migrate(conn, "0001")
        conn.execute(tables.workspaces.insert().values(id="old", name="old", created_at=clock.now()))
        for days, keep in itertools.product([None, 7], [False, True]):
            row = {"retention_days": days, "keep_reviewed": keep, "enabled": True, "sample_rate": 1, "tags": []}
            conn.execute(tables.sources.insert().values(workspace_id="old", name=f"{days} {keep}", **row))
    with closing(schema.open_database(tmp_path, url)) as db, db.reading() as conn:
        found = {one.name: (one.days, one.keep_reviewed, one.keep_imported) for one in sources.list_all(conn, "old")}
    assert found == {
        "None False": (30, True, True),
        "None True": (30, True, True),
        "7 False": (7, False, False),
        "7 True": (7, True, False),
    }
