"""The installation's secret. It keys every digest of unredacted text, so that a digest alone confirms no guess."""

import hashlib
from dataclasses import dataclass, field

import sqlalchemy as sa

from tuneloop.store.database import Connection
from tuneloop.store.queries import insert_all
from tuneloop.store.tables import secrets


@dataclass(frozen=True, slots=True)
class Secret:
    """The key of the installation's digests, with those that it has replaced."""

    value: bytes = field(repr=False)
    # Those that a restore has replaced. Deletions were recorded under them.
    replaced: tuple["Secret", ...] = ()

    def digest(self, text: str) -> str:
        return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=10, key=self.value).hexdigest()


def read(conn: Connection) -> Secret:
    current, *replaced = conn.execute(sa.select(secrets.c.value).order_by(secrets.c.replaced)).scalars()
    return Secret(bytes.fromhex(current), tuple(Secret(bytes.fromhex(value)) for value in replaced))


def keep_as_replaced(conn: Connection, before: Secret) -> None:
    """Adds the installation's secrets to a backup that is about to replace it."""
    present = set(conn.execute(sa.select(secrets.c.value)).scalars())
    missing = {secret.value.hex() for secret in (before, *before.replaced)} - present
    insert_all(conn, secrets, [{"value": value, "replaced": True} for value in missing])
