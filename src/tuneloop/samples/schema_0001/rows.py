"""Finds the old sample of a file's row. Its ID said what the row looks like redacted, and which such row it was."""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.redaction.schema_0001.redaction import Redaction
from tuneloop.redaction.schema_0001.scanner import Found
from tuneloop.samples import duplicate_calls, records
from tuneloop.samples.schema_0001 import values
from tuneloop.samples.schema_0001.values import OldValues
from tuneloop.store.database import Connection
from tuneloop.store.queries import batches

_FIRST_LOOKED_FOR = 4
# Among more rows that look alike, one is known only at its own place.
_MOST_LOOKED_FOR = 1024


@dataclass(frozen=True)
class FileRow:
    look: str
    place: int  # Among the file's rows with this look, from 1.
    prompt: Prompt
    answer: Answer


@dataclass
class _OldRows:
    """The IDs of the old rows with one look, by place."""

    stored: dict[int, str] = field(default_factory=dict)
    deleted: dict[int, str] = field(default_factory=dict)


def look_of(prompt: Prompt, answer: Answer, conversation_id: str | None) -> str:
    redaction = Redaction()
    said = [redaction.prompt(prompt).to_json(), redaction.answer(answer).to_json(), conversation_id]
    return hashlib.blake2b(json.dumps(said, sort_keys=True).encode(), digest_size=16).hexdigest()


def old_ids(conn: Connection, workspace_id: str, source: str, rows: Mapping[int, FileRow]) -> dict[int, str]:
    """The ID of each row that was imported under schema 0001, whether it is stored or deleted."""
    by_look: dict[str, dict[int, FileRow]] = defaultdict(dict)
    for index, row in rows.items():
        by_look[row.look][index] = row
    old_rows = _look_up(conn, workspace_id, source, by_look)
    old_values = {
        sample.id: OldValues.of(sample)
        for batch in batches((one for old in old_rows.values() for one in old.stored.values()), 100)
        for sample in records.by_ids(conn, batch).values()
    }
    found: dict[int, str] = {}
    for look, old in old_rows.items():
        alike = by_look[look]
        new_values = {index: values.of_new(row.prompt, row.answer) for index, row in alike.items()}
        matched = _stored(alike, new_values, {place: old_values[one] for place, one in old.stored.items()})
        others = {index: row for index, row in alike.items() if index not in matched}
        found |= matched | _deleted(others, old.deleted, same_file=bool(matched) or not old.stored)
    return found


def _look_up(
    conn: Connection, workspace_id: str, source: str, by_look: Mapping[str, Mapping[int, FileRow]]
) -> dict[str, _OldRows]:
    """Tries each row's own place and the first few, and twice as many wherever that finds any."""
    found: dict[str, _OldRows] = defaultdict(_OldRows)
    last = _FIRST_LOOKED_FOR
    places = {(look, row.place) for look, rows in by_look.items() for row in rows.values()}
    places |= {(look, place) for look in by_look for place in range(1, last + 1)}
    while places:
        asked = {
            duplicate_calls.unkeyed_id(workspace_id, source, f"row {look}-{at}"): (look, at) for look, at in places
        }
        stored, deleted = duplicate_calls.stored(conn, asked), duplicate_calls.deleted(conn, asked)
        for sample_id in (*stored, *deleted):
            look, place = asked[sample_id]
            (found[look].stored if sample_id in stored else found[look].deleted)[place] = sample_id
        going_on = {asked[one][0] for one in (*stored, *deleted)} if last < _MOST_LOOKED_FOR else set()
        places, last = {(look, at) for look in going_on for at in range(last + 1, 2 * last + 1)}, 2 * last
    return found


def _stored(
    rows: Mapping[int, FileRow], new_values: Mapping[int, list[Found]], old: Mapping[int, OldValues]
) -> dict[int, str]:
    """Each old sample stands for one row: the one at its place, or else one that has moved."""
    partners = {index: old[row.place] for index, row in rows.items() if row.place in old}
    agreeing = {index: one for index, one in partners.items() if one.agree_with(new_values[index])}
    doubtful = {index for index, one in partners.items() if 0 < one.chance < 1}
    if not _beyond_chance(len(doubtful & agreeing.keys()), len(doubtful), sum(partners[i].chance for i in doubtful)):
        agreeing = {index: one for index, one in agreeing.items() if index not in doubtful}
    found = {index: one.sample_id for index, one in agreeing.items()}

    taken, others = set(found.values()), [index for index in rows if index not in found]
    free = [one for one in old.values() if one.sample_id not in taken and one.chance < 1]
    moved = _paired({index: {one.sample_id for one in free if one.agree_with(new_values[index])} for index in others})
    expected = len(others) * sum(one.chance for one in free)
    return found | moved if _beyond_chance(len(moved), len(others), expected) else found


def _paired(candidates: dict[int, set[str]]) -> dict[int, str]:
    """The row with the fewest samples left chooses first, so that a chance agreement does not take another's."""
    paired = {}
    while candidates := {index: ids for index, ids in candidates.items() if ids}:
        index = min(candidates, key=lambda index: len(candidates[index]))
        paired[index] = min(candidates.pop(index))
        for ids in candidates.values():
            ids.discard(paired[index])
    return paired


def _beyond_chance(agreeing: int, tried: int, expected: float) -> bool:
    """Of many new rows, a few agree with an old sample's marks by chance. They must not be dropped for it."""
    every_one = agreeing == tried > 0 and min(expected / tried, 1) ** tried < 0.1
    return every_one or agreeing > expected + 10 * math.sqrt(expected)


def _deleted(rows: Mapping[int, FileRow], deleted: Mapping[int, str], *, same_file: bool) -> dict[int, str]:
    """Nothing is left of a deleted row's values, so it is known by its place, or as the one that is left over."""
    no_more_than_deleted = len(rows) <= len(deleted)
    if same_file and no_more_than_deleted:
        return dict(zip(rows, deleted.values(), strict=False))
    if same_file or no_more_than_deleted:
        return {index: deleted[row.place] for index, row in rows.items() if row.place in deleted}
    return {}
