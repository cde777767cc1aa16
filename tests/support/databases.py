"""With `pytest --postgresql`, each test server's state is in a PostgreSQL database of its own."""

from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from benchmarks import services
from tuneloop.store.schema import open_database

running = ExitStack()
on_postgresql = False


@cache
def postgresql():
    if not (on_postgresql or services.postgresql_programs()):
        pytest.skip("PostgreSQL is not installed")
    return running.enter_context(closing(services.PostgreSql(durable=False)))


@cache
def s3():
    if not services.seaweedfs_program():
        pytest.skip("SeaweedFS is not installed")
    return running.enter_context(closing(services.S3()))


@cache
def url_for(home):
    return postgresql().new_database(f"TEMPLATE {_migrated()}")


@cache
def _migrated():
    url = postgresql().new_database()
    with TemporaryDirectory() as home:
        open_database(Path(home), url).close()
    return url.rpartition("/")[2]
