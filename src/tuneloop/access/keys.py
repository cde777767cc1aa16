"""API keys. Only their digests are stored."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from tuneloop.access import workspaces
from tuneloop.base import clock
from tuneloop.base.errors import Forbidden, Invalid, NotFound, Unauthenticated
from tuneloop.base.ids import new_id
from tuneloop.store import tables
from tuneloop.store.database import Connection, Database
from tuneloop.store.queries import count
from tuneloop.store.tables import keys

Scope = Literal["inference", "loop:read", "loop:write", "admin"]

MIN_SECRET_LENGTH = 16
# tuneloop makes the keys of these two names itself, when it starts.
_FROM_SETTINGS = "TUNELOOP_API_KEY"
_FOR_THIS_MACHINE = "this machine's command line"
_INTERNAL_PREFIX = secrets.token_hex(24).encode()


@dataclass(frozen=True)
class Key:
    """An API key as it is stored, without its secret."""

    id: str
    name: str
    workspace_id: str
    workspace: str
    scopes: list[Scope]
    created_at: datetime
    revoked_at: datetime | None

    def allows(self, scope: Scope) -> bool:
        return scope in self.scopes or "admin" in self.scopes

    def require(self, *any_of: Scope) -> None:
        if not any(map(self.allows, any_of)):
            raise Forbidden(
                f"This needs a key with the scope {' or '.join(any_of)}. Make one with `tuneloop keys create`."
            )


# The key that a request came with.
Caller = Key


def authenticate(db: Database, secret: bytes | None) -> Caller:
    if not secret:
        raise Unauthenticated("Send a key in the X-API-Key header, or as a bearer token.")
    caller = _by_digest(db).get(digest(secret))
    if caller is None and secrets.compare_digest(secret[: len(_INTERNAL_PREFIX)], _INTERNAL_PREFIX):
        caller = working(db, secret.removeprefix(_INTERNAL_PREFIX).decode())
    if caller is None:
        raise Unauthenticated("This key is unknown or revoked. Check it, or make one with `tuneloop keys create`.")
    return caller


def working(db: Database, key_id: str) -> Key | None:
    """The key with this ID, unless it is revoked."""
    return next((key for key in _by_digest(db).values() if key.id == key_id), None)


def workspaces_with_keys(db: Database) -> set[str]:
    return {key.workspace_id for key in _by_digest(db).values()}


def internal_secret(key: Key) -> bytes:
    """What this process sends to its own API for a key whose secret it does not have. It never leaves the process."""
    return _INTERNAL_PREFIX + key.id.encode()


def create(
    conn: Connection, caller: Caller, name: str, scopes: Sequence[Scope], workspace: str | None
) -> tuple[Key, str]:
    """The new key and its secret, which cannot be read again."""
    if name in (_FROM_SETTINGS, _FOR_THIS_MACHINE):
        raise Invalid(f"The name {name} is tuneloop's own. Choose another.")
    if not name.isprintable():
        raise Invalid("A key's name is shown in terminals, so write it in printable characters, on one line.")
    if workspace not in (None, caller.workspace) and caller.workspace != workspaces.DEFAULT:
        raise Forbidden(f"Only an admin of the workspace {workspaces.DEFAULT} makes keys for another workspace.")
    secret = new_secret()
    key_id = _add(conn, workspaces.ensure(conn, workspace or caller.workspace), name, scopes, secret)
    return _load(conn, keys.c.id == key_id)[0][1], secret


def visible_to(conn: Connection, caller: Caller) -> list[Key]:
    mine = sa.true() if caller.workspace == workspaces.DEFAULT else keys.c.workspace_id == caller.workspace_id
    return [key for _, key in _load(conn, mine, keys.c.name != _FOR_THIS_MACHINE)]


def revoke(conn: Connection, caller: Caller, key_id: str) -> Key:
    if key_id not in {key.id for key in visible_to(conn, caller)}:
        raise NotFound("No key has this ID. `tuneloop keys list` shows the IDs.")
    _revoke(conn, keys.c.id == key_id)
    return _load(conn, keys.c.id == key_id)[0][1]


def ensure_admin(conn: Connection, configured: str | None) -> str | None:
    """Makes the configured key the admin's. Returns a secret to show if it had to make the first key itself."""
    workspace_id = workspaces.ensure(conn, workspaces.DEFAULT)
    if configured is None:
        if count(conn, keys, keys.c.name != _FOR_THIS_MACHINE):
            return None
        secret = new_secret()
        _add(conn, workspace_id, "first admin key", ["admin"], secret)
        return secret
    # A key that is known already keeps its scopes, and stays revoked: clients read the same variable.
    if not count(conn, keys, keys.c.digest == digest(configured.encode())):
        if len(configured) < MIN_SECRET_LENGTH:
            raise Invalid(f"TUNELOOP_API_KEY is too easy to guess. Use {MIN_SECRET_LENGTH} characters or more.")
        _revoke(conn, keys.c.name == _FROM_SETTINGS)
        _add(conn, workspace_id, _FROM_SETTINGS, ["admin"], configured)
    return None


def add_for_process(conn: Connection, process_id: str, secret: str) -> None:
    """Adds the key with which the command line reaches a server. It works for as long as that server runs."""
    key_id = _add(conn, workspaces.ensure(conn, workspaces.DEFAULT), _FOR_THIS_MACHINE, ["admin"], secret)
    conn.execute(keys.update().where(keys.c.id == key_id).values(process_id=process_id))


def new_secret() -> str:
    return f"tl-{secrets.token_hex(24)}"


def digest(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()


def _add(conn: Connection, workspace_id: str, name: str, scopes: Sequence[Scope], secret: str) -> str:
    row = {"id": new_id("key"), "workspace_id": workspace_id, "name": name, "digest": digest(secret.encode())}
    conn.execute(keys.insert().values(**row, scopes=sorted(set(scopes)), created_at=clock.now()))
    return row["id"]


def _revoke(conn: Connection, which: sa.ColumnElement[bool]) -> None:
    conn.execute(keys.update().where(which, keys.c.revoked_at.is_(None)).values(revoked_at=clock.now()))


def _by_digest(db: Database) -> dict[str, Key]:
    return db.cached("keys", lambda conn: dict(_load(conn, keys.c.revoked_at.is_(None))), ahead=True)


def _load(conn: Connection, *conditions: sa.ColumnElement[bool]) -> list[tuple[str, Key]]:
    query = sa.select(keys, tables.workspaces.c.name.label("workspace")).join(tables.workspaces)
    return [
        (row.digest, Key(row.id, row.name, row.workspace_id, row.workspace, row.scopes, row.created_at, row.revoked_at))
        for row in conn.execute(query.where(*conditions).order_by(keys.c.created_at))
    ]
