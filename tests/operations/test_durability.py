"""What has been acknowledged is on the disk."""

import pytest
import sqlalchemy as sa

from tests.support import databases
from tests.support.samples import capture


def waits_for_the_disk(conn):
    if conn.dialect.name == "sqlite":
        return conn.exec_driver_sql("PRAGMA synchronous").scalar() == 2
    return conn.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"


@pytest.mark.slow
@pytest.mark.sqlite
@pytest.mark.parametrize("on_postgresql", [False, True])
def test_what_a_person_does_is_committed_to_the_disk_even_after_a_write_that_is_not(serve, on_postgresql):
    hasty = "?options=-c%20synchronous_commit%3Doff"
    server = serve(database_url=databases.postgresql().new_database() + hasty if on_postgresql else None)
    server.pipeline()
    sample_id, db, commits = capture(server), server.installation.db, []
    key = server.call("POST", "/api/keys", {"name": "spare", "scopes": ["loop:read"]})["key"]
    sa.event.listen(db.engine, "commit", lambda conn: commits.append(waits_for_the_disk(conn)))
    for act in (
        lambda: server.loop.signal(sample_id, "accepted"),
        lambda: server.loop.delete_trace(sample_id),
        lambda: server.call("DELETE", f"/api/keys/{key['id']}"),
    ):
        with db.writing(durable=False):
            pass
        assert commits.pop() is False
        act()
        assert commits and all(commits)
