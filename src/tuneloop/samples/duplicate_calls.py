"""Recognises a call that comes again with the same request ID, prompt and answer."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import sqlalchemy as sa

from tuneloop.base import strict_json
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.samples import hashes
from tuneloop.store.database import Connection
from tuneloop.store.queries import batches, insert_all
from tuneloop.store.secret import Secret
from tuneloop.store.tables import sample_aliases, samples, tombstones

if TYPE_CHECKING:
    from tuneloop.samples.capture import SampleRows


def ids_for(secret: Secret, workspace_id: str, source: str, identity: str) -> list[str]:
    """The ID of the sample that `identity` stands for, and then those that it had under replaced secrets."""
    named = strict_json.dump([workspace_id, source, identity])
    return [f"smp_{key.digest(named)}" for key in (secret, *secret.replaced)]


def unkeyed_id(workspace_id: str, source: str, identity: str) -> str:
    """As schema 0001 made it, from a request ID or a row's identity."""
    return f"smp_{hashes.digest(strict_json.dump([workspace_id, source, identity]))}"


def identity_of_call(request_id: str, prompt: Prompt, answer: Answer) -> str:
    # A provider draws new IDs for its tool calls each time.
    said = [answer.text, [call["function"] for call in answer.tool_calls]]
    return f"call {hashes.digest(json.dumps([request_id, prompt.to_json(), said], sort_keys=True))}"


def resolve(conn: Connection, ids: Sequence[str]) -> list[str]:
    """The IDs under which samples are stored, given any that callers were told. An unknown one stays as it is."""
    own = stored(conn, ids)
    return [own.get(name, name) for name in ids]


def stored(conn: Connection, ids: Iterable[str]) -> dict[str, str]:
    """Those of `ids` that lead to a sample, each with that sample's own."""
    found: dict[str, str] = {}
    for batch in batches(ids):
        own = sa.select(samples.c.id, samples.c.id).where(samples.c.id.in_(batch))
        aliases = sa.select(*sample_aliases.c["id", "sample_id"]).where(sample_aliases.c.id.in_(batch))
        found.update(conn.execute(own.union_all(aliases)).all())
    return found


def deleted(conn: Connection, ids: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for batch in batches(ids):
        found.update(conn.execute(sa.select(tombstones.c.sample_id).where(tombstones.c.sample_id.in_(batch))).scalars())
    return found


def deduplicate(conn: Connection, arriving: Sequence["SampleRows"]) -> tuple[list["SampleRows"], dict[str, str]]:
    """The samples that are neither stored nor deleted, and the aliases to add once they are stored."""
    repeatable = [sample for sample in arriving if sample.repeatable]
    asked = {name for sample in repeatable for name in (sample.id, sample.repeat_id or sample.id, *sample.former_ids)}
    known, gone = stored(conn, asked), deleted(conn, asked)
    fresh, aliases = [], {}
    for sample in arriving:
        names = [sample.id, sample.repeat_id or sample.id]
        first = next((known[name] for name in names if name in known), None)
        if first is None and not gone.isdisjoint([*names, *sample.former_ids]):
            continue
        if first is None:
            fresh.append(sample)
        for name in names:
            if name not in known:
                known[name] = first or sample.id
                if known[name] != name:
                    aliases[name] = known[name]
    return fresh, aliases


def add_tombstones(conn: Connection, sample_ids: Sequence[str], at: datetime) -> None:
    """For samples that are about to be erased, and for their aliases: a retry comes under one of those."""
    aliases = conn.execute(sa.select(sample_aliases.c.id).where(sample_aliases.c.sample_id.in_(sample_ids)))
    names = {*sample_ids, *aliases.scalars()}
    insert_all(conn, tombstones, [{"sample_id": name, "deleted_at": at} for name in names - deleted(conn, names)])
