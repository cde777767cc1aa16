"""The samples of a training. Only IDs and digests are stored; the text is read when it is needed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import sqlalchemy as sa

from tuneloop.models.interface import Example, Method
from tuneloop.pipelines import methods
from tuneloop.samples import records
from tuneloop.samples.records import Sample
from tuneloop.store.database import Connection, Database
from tuneloop.store.queries import batches, count, insert_all
from tuneloop.store.tables import benchmark_questions, tombstones, training_rows, trainings

Use = Literal["train", "practice", "test"]  # "practice" is the stored name of the validation set.
TRAINED_ON: tuple[Use, ...] = ("train", "practice")

_TYPICAL_ROWS = 3000


class TrainingRow(NamedTuple):
    """One sample of a training: what it is used for, and the feedback that was in force."""

    sample_id: str
    use: Use
    feedback_id: str | None
    question_key: str
    answer_key: str  # A hash of its training target.
    conversation: str

    @property
    def subject(self) -> str:
        return methods.subject(self.question_key, self.answer_key)

    @property
    def right_key(self) -> str | None:
        return methods.right_key(self.answer_key)


_COLUMNS = [training_rows.c[name] for name in TrainingRow._fields]


def add(conn: Connection, training_id: str, rows: Sequence[TrainingRow]) -> None:
    stored = [row._asdict() | {"training_id": training_id, "position": position} for position, row in enumerate(rows)]
    insert_all(conn, training_rows, stored)
    _copy_tombstones(conn, training_rows.c.training_id == training_id)  # Of samples deleted while it was planned.


def note_deleted(conn: Connection, sample_id: str) -> None:
    _copy_tombstones(conn, training_rows.c.sample_id == sample_id)


def _copy_tombstones(conn: Connection, which: sa.ColumnElement[bool]) -> None:
    deleted_at = sa.select(tombstones.c.deleted_at).where(tombstones.c.sample_id == training_rows.c.sample_id)
    deleted = training_rows.update().where(which, deleted_at.exists())
    conn.execute(deleted.values(deleted_at=deleted_at.scalar_subquery()))


def of_training(conn: Connection, training_id: str, *uses: Use) -> list[TrainingRow]:
    query = sa.select(*_COLUMNS).where(training_rows.c.training_id == training_id, training_rows.c.use.in_(uses))
    return [TrainingRow(*row) for row in conn.execute(query.order_by(training_rows.c.position))]


def learned_in(conn: Connection, pipeline_id: str) -> dict[str, list[TrainingRow]]:
    """The rows that each training of a pipeline was trained on."""
    query = sa.select(training_rows.c.training_id, *_COLUMNS).join(trainings)
    found = defaultdict(list)
    query = query.where(trainings.c.pipeline_id == pipeline_id, training_rows.c.use != "test")
    for training_id, *row in conn.execute(query):
        found[training_id].append(TrainingRow(*row))
    return found


def answers_trained_on(conn: Connection, sample_ids: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each sample, the answer that each training trained on."""
    query = sa.select(*training_rows.c["sample_id", "training_id", "answer_key"])
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for row in conn.execute(query.where(training_rows.c.sample_id.in_(sample_ids), training_rows.c.use != "test")):
        found[row.sample_id][row.training_id] = row.answer_key
    return found


def count_in_benchmark(conn: Connection, training_ids: Sequence[str], benchmark_id: str) -> int:
    """How many of a benchmark's questions these trainings trained on."""
    trained = (training_rows.c.training_id.in_(training_ids), training_rows.c.use != "test")
    learned = benchmark_questions.c.question_key.in_(sa.select(training_rows.c.question_key).where(*trained))
    return count(conn, benchmark_questions, benchmark_questions.c.benchmark_id == benchmark_id, learned)


def pipelines_using(conn: Connection, sample_id: str) -> list[str]:
    query = sa.select(trainings.c.pipeline_id).join(training_rows).where(training_rows.c.sample_id == sample_id)
    return list(conn.execute(query.distinct()).scalars())


def typical(db: Database, training_id: str) -> Iterator[tuple[TrainingRow, Sample]]:
    """The test's questions and a random sample of the training rows, to show what the answers are like."""
    with db.reading() as conn:
        chosen = [*of_training(conn, training_id, "test"), *of_training(conn, training_id, "train")[:_TYPICAL_ROWS]]
    return with_samples(db, chosen)


def examples(db: Database, method: Method, rows: Sequence[TrainingRow]) -> list[Example]:
    found = (methods.example(method, sample, row.feedback_id, row.answer_key) for row, sample in with_samples(db, rows))
    return [example for example in found if methods.teaches(method, example)]


def with_samples(db: Database, rows: Sequence[TrainingRow]) -> Iterator[tuple[TrainingRow, Sample]]:
    """Each row with its sample, leaving out those whose samples are gone."""
    for batch in batches(rows):
        with db.reading() as conn:
            samples = records.by_ids(conn, [row.sample_id for row in batch])
        yield from ((row, samples[row.sample_id]) for row in batch if row.sample_id in samples)
