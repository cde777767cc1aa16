"""A browser that has signed in with a key. It holds a token, of which only the digest is stored."""

import secrets
from datetime import timedelta

import sqlalchemy as sa

from tuneloop.access import keys
from tuneloop.access.keys import Caller
from tuneloop.base import clock
from tuneloop.base.errors import Unauthenticated
from tuneloop.store.database import Database
from tuneloop.store.tables import sessions

LIFETIME = timedelta(days=7)


def begin(db: Database, caller: Caller) -> str:
    """The new session's token."""
    token, now = secrets.token_urlsafe(32), clock.now()
    row = {"digest": keys.digest(token.encode()), "key_id": caller.id, "expires_at": now + LIFETIME}
    with db.writing() as conn:
        conn.execute(sessions.delete().where(sessions.c.expires_at <= now))
        conn.execute(sessions.insert().values(row))
    return token


def authenticate(db: Database, token: str) -> Caller:
    with db.reading() as conn:
        key_id = conn.scalar(sa.select(sessions.c.key_id).where(_is(token), sessions.c.expires_at > clock.now()))
    if key_id and (caller := keys.working(db, key_id)):
        return caller
    raise Unauthenticated("You are signed out, or your key has been revoked. Sign in again.")


def end(db: Database, token: str) -> None:
    with db.writing() as conn:
        conn.execute(sessions.delete().where(_is(token)))


def proof(token: str) -> str:
    """The CSRF token that a page sends with each change. Another site can neither read it nor work it out."""
    return keys.digest(f"proof of {token}".encode())


def _is(token: str) -> sa.ColumnElement[bool]:
    return sessions.c.digest == keys.digest(token.encode())
