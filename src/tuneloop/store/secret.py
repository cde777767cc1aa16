"""The installation's secret. It keys every digest of unredacted text, so that a digest alone confirms no guess."""

import hashlib
from dataclasses import dataclass, field

import sqlalchemy as sa

from tuneloop.store.database import Connection
from tuneloop.store.queries import insert_all
from tuneloop.store.tables import secrets


@dataclass(frozen=True, slots=True)
class Secret:
    value: bytes = field(repr=False)
    # Those that a restore has replaced. Deletions were recorded under them.
    replaced: tuple["Secret", ...] = ()

    def digest(self, text: str) -> str:
        return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=10, key=self.value).hexdigest()


def read(conn: Connection) -> Secret:
    current, *replaced = conn.execute(sa.select(secrets.c.value).order_by(secrets.c.replaced)).scalars()
    return Secret(bytes.fromhex(current), tuple(Secret(bytes.fromhex(one)) for one in replaced))


def keep_as_replaced(conn: Connection, before: Secret) -> None:
    """For a backup whose rows, and with them its secret, take the place of the installation's."""
    present = set(conn.execute(sa.select(secrets.c.value)).scalars())
    missing = {one.value.hex() for one in (before, *before.replaced)} - present
    insert_all(conn, secrets, [{"value": value, "replaced": True} for value in missing])
