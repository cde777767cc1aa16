"""The register's tables, which hold IDs and digests alone, and its rows as values."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from tuneloop.pipelines.held_back import Links
from tuneloop.pipelines.selection import CandidateSample
from tuneloop.prompts.tasks import Task
from tuneloop.store.scratch_database import ScratchDatabase
from tuneloop.store.tables import EPOCH

LINKS = "id, conversation_key, turn, earlier, order_key"
CANDIDATE = f"seq, {LINKS}, question, answer, feedback_id, reviewed_at, ready_at, size, flaw, authority"
USABLE = "side IN ('held_back', 'trainable', 'free')"
NEW = f"{USABLE} AND unseen AND NOT held_before"
AMONG = "(SELECT value FROM json_each(?))"

_MICROSECOND = timedelta(microseconds=1)


def _tally(row: str, change: int) -> str:
    unreviewed = f"{row}.feedback_id IS NULL"
    return f"""
    INSERT INTO totals
    VALUES ({row}.side, {row}.together, {row}.held_before, {row}.unseen, {row}.unlearned, {unreviewed}, {change})
    ON CONFLICT DO UPDATE SET samples = samples + excluded.samples;
    INSERT INTO lots
    SELECT substr({row}.draw, 1, 3), {change}, {change} * {row}.unseen, {change} * ({row}.unseen AND {unreviewed})
    WHERE {row}.side = 'free'
    ON CONFLICT DO UPDATE SET
        samples = samples + excluded.samples, new = new + excluded.new, unreviewed = unreviewed + excluded.unreviewed;
    """


_SCHEMA = f"""
CREATE TABLE basis (json);

CREATE TABLE candidates (
    seq INTEGER PRIMARY KEY, {CANDIDATE.removeprefix("seq, ")},
                  -- `question`, here and in `lessons`, is the subject; `answer` is the training target.
    side,         -- Null for one with a flaw, a copy that does not count, or one that is too long.
    conversation,
    draw,         -- The order in which free conversations are held back.
    together,     -- How many samples its conversation has, if that is free.
    held_before,  -- A training has held back its question.
    unseen,       -- No training has had its answer, or had to pass it over.
    unlearned     -- A training has had its answer, and the live version does not know it.
);
CREATE INDEX by_authority ON candidates (question, authority, reviewed_at);
CREATE INDEX by_draw ON candidates (draw) WHERE side = 'free';

CREATE TABLE placed (rank INTEGER PRIMARY KEY, {LINKS}, held_back, training);

-- A member is a sound candidate's `seq`, or a placed sample's `rank` negated. It owns the keys of its turn and its
-- conversation, with an empty `following`, and follows the key of each earlier turn with that of the next.
CREATE TABLE knots (key, following, member, PRIMARY KEY (key, following, member)) WITHOUT ROWID;

CREATE TABLE trainings (number INTEGER PRIMARY KEY, had, live);
CREATE TABLE lessons (question, training, answer, PRIMARY KEY (question, training)) WITHOUT ROWID;
-- One row: when the last training began that had no room for all, and how many questions the live version learned.
CREATE TABLE turnout (full_at, learned);

-- Work in hand, within a transaction: samples to read again, and members to put on a side.
CREATE TABLE stale (seq INTEGER PRIMARY KEY);
CREATE TABLE unsettled (member INTEGER PRIMARY KEY);

-- The candidates that have a side, counted. A lot is the free ones whose draws begin alike.
CREATE TABLE totals (
    side, together, held_before, unseen, unlearned, unreviewed, samples,
    PRIMARY KEY (side, together, held_before, unseen, unlearned, unreviewed)
) WITHOUT ROWID;
CREATE TABLE lots (lot PRIMARY KEY, samples, new, unreviewed) WITHOUT ROWID;
CREATE TRIGGER deleted AFTER DELETE ON candidates WHEN old.side IS NOT NULL BEGIN {_tally("old", -1)} END;
CREATE TRIGGER moved_from AFTER UPDATE ON candidates WHEN old.side IS NOT NULL BEGIN {_tally("old", -1)} END;
CREATE TRIGGER moved_to AFTER UPDATE ON candidates WHEN new.side IS NOT NULL BEGIN {_tally("new", 1)} END;
"""


class SampleIndex(ScratchDatabase):
    def __init__(self, path: Path) -> None:
        super().__init__(path, _SCHEMA)
        self.as_of: tuple[int, int] | None = None  # The database's count of changes, and the end of its journal.
        self.import_expires_at: datetime | None = None  # As of the same moment as its samples.
        self.task: Task | None = None  # Without the pipeline's `test.fields`.
        self.revision = 0  # It goes up whenever a plan could come out differently.
        self.foreseen: tuple[object, float] = (None, 0)  # The cost of the last plan, and what it was drafted for.

    def delete(self) -> None:
        with self._lock:
            super().delete()
            self.as_of = None

    def candidates(self, which: str, *values: Any) -> Iterator[CandidateSample]:
        return map(_candidate, self.run(f"SELECT {CANDIDATE} FROM candidates WHERE {which}", *values))

    def by_seq(self, seqs: Iterable[int]) -> dict[int, CandidateSample]:
        return {one.seq: one for one in self.candidates(f"seq IN {AMONG}", list(seqs))}

    def add(self, candidates: Iterable[CandidateSample]) -> None:
        marks = ", ".join("?" for _ in CANDIDATE.split())
        self.run_each(f"INSERT INTO candidates ({CANDIDATE}) VALUES ({marks})", map(_candidate_row, candidates))


def counting_copy(question: str) -> str:
    """The `seq` of the copy that counts: the one with the most authority, and of those the newest."""
    order = "authority DESC, reviewed_at DESC, seq DESC"
    return f"(SELECT seq FROM candidates AS copy WHERE question = {question} ORDER BY {order} LIMIT 1)"


def links_row(links: Links) -> tuple[Any, ...]:
    return links.sample_id, links.conversation_id, links.turn, " ".join(links.earlier), links.order_key


def links_of(row: Sequence[Any]) -> Links:
    return Links(row[0], row[1], row[2], tuple(row[3].split()), row[4])


def as_number(moment: datetime) -> int:
    return (moment - EPOCH) // _MICROSECOND


def as_moment(number: int) -> datetime:
    return EPOCH + number * _MICROSECOND


def _candidate_row(one: CandidateSample) -> tuple[Any, ...]:
    times = (one.reviewed_at and as_number(one.reviewed_at), as_number(one.ready_at))
    verdict = (one.subject, one.target_key, one.feedback_id)
    return one.seq, *links_row(one.links), *verdict, *times, one.size, one.flaw, one.authority


def _candidate(row: Sequence[Any]) -> CandidateSample:
    subject, answer, feedback_id, reviewed_at, ready_at, size, flaw, authority = row[6:]
    question, ready = subject.partition("/")[0], as_moment(ready_at)
    reviewed = None if reviewed_at is None else ready if reviewed_at == ready_at else as_moment(reviewed_at)
    links = links_of(row[1:6])
    return CandidateSample(row[1], row[0], links, question, answer, feedback_id, reviewed, ready, size, flaw, authority)
