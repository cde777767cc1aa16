"""Benchmarks: frozen sets of questions, with a fixed way to score them. A question is erased with its sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from tuneloop.base import clock, strict_json
from tuneloop.base.errors import Conflict, Invalid, NotFound, Unprocessable
from tuneloop.base.ids import new_id
from tuneloop.evaluation import reports
from tuneloop.evaluation.judges.interface import JudgeSpec
from tuneloop.evaluation.reports import Report
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.samples import duplicate_calls, hashes, records, unusable_answers
from tuneloop.samples.feedback import Verdict, size_of
from tuneloop.samples.filters import Where
from tuneloop.samples.records import Sample
from tuneloop.store.database import Connection
from tuneloop.store.queries import from_json, insert_all, to_json
from tuneloop.store.tables import benchmark_questions, benchmarks, report_rows, samples

Check = Literal["judge", "exact"]

SIZES = range(20, 201)
_MAX_TOKENS = 2048
_TOKENS_WITHOUT_RIGHT_ANSWER = 512
_UNSCORED = {"status": "failed", "candidate_score": None, "opponent_score": None, "winner": None}


@dataclass(frozen=True)
class Benchmark:
    """A benchmark's record. `yardstick`, named for its column, is the judge that scores it."""

    id: str
    workspace_id: str
    name: str
    check: Check
    yardstick: JudgeSpec
    max_tokens: int
    size: int
    bytes: int
    digest: str
    created_by: str
    created_at: datetime
    retired_by: str | None
    retired_at: datetime | None
    left_out: list[str] | None  # The IDs of samples that were chosen for it, and that a live version had learned.
    erased: int  # Of `size`.

    @property
    def notes(self) -> list[str]:
        counted = {
            "Samples left out because a live version had learned them, or copies of them": len(self.left_out or ()),
            "Questions erased with their samples, and left out of every score": self.erased,
        }
        return [f"{what}: {number}." for what, number in counted.items() if number]


@dataclass(frozen=True)
class Question:
    """A sample's prompt as it is asked, with surrogates in place of redacted values, and its right answer."""

    prompt: Prompt
    right_answer: Answer | None
    vouched_by: Verdict | None

    @staticmethod
    def of(sample: Sample, feedback_id: str | None) -> "Question":
        example, given = sample.example(feedback_id), sample.feedback_by_id(feedback_id)
        if given and given.verdict == "bad":
            return Question(example.prompt, None, None)
        return Question(example.prompt, example.answer, given.verdict if given else None)


@dataclass(frozen=True)
class FrozenQuestion:
    """A benchmark's own copy of a question."""

    id: int
    position: int
    sample_id: str
    question_key: str
    sample_exists: bool
    question: Question | None  # None once it is erased.


def create(
    conn: Connection,
    workspace_id: str,
    name: str,
    sample_ids: Sequence[str],
    check: Check,
    judge: JudgeSpec,
    actor: str,
    learned: Where,
) -> Benchmark:
    """Freezes these samples as a benchmark, leaving out those that meet the condition `learned`."""
    sample_ids = list(dict.fromkeys(duplicate_calls.resolve(conn, sample_ids)))
    if len(sample_ids) not in SIZES:
        raise Invalid(f"A benchmark takes {SIZES[0]} to {SIZES[-1]} different samples; this has {len(sample_ids)}.")
    found = {key: got for key, got in records.by_ids(conn, sample_ids).items() if got.workspace_id == workspace_id}
    if missing := [sample_id[:80] for sample_id in sample_ids if sample_id not in found]:
        raise NotFound(f"No sample has the ID {_listed(missing)}. Leave those out.")
    sample_ids, left_out = _split(conn, sample_ids, learned)
    if with_media := [sample_id for sample_id in sample_ids if found[sample_id].prompt.has_media]:
        message = f"A local model cannot be asked about images or audio. Leave out {_listed(with_media)}."
        raise Unprocessable(message, "BENCHMARK_ROW_UNUSABLE")
    questions = {sample_id: _freeze(found[sample_id]) for sample_id in sample_ids}
    unanswered = [sample_id for sample_id, question in questions.items() if not question.right_answer]
    # Only an LLM judge can score an answer without a right one to compare it with.
    if unanswered and judge.name != "llm":
        message = (
            f"This check needs a right answer for each sample. Mark good, correct or leave out {_listed(unanswered)}."
        )
        raise Unprocessable(message, "BENCHMARK_ROW_HAS_NO_ANSWER")
    if any(hashes.fold(old.name) == hashes.fold(name) for old in list_all(conn, workspace_id) if not old.retired_at):
        raise Conflict("A benchmark has this name. Choose another, or retire that one.", "BENCHMARK_NAME_TAKEN")

    contents = [to_json(question) for question in questions.values()]
    text, max_tokens = strict_json.dump(contents), min(max(map(_max_tokens_for, questions.values())), _MAX_TOKENS)
    benchmark_id = new_id("bm")
    row = {"id": benchmark_id, "workspace_id": workspace_id, "name": name, "created_by": actor, "left_out": left_out}
    scoring = {"check": check, "yardstick": to_json(judge), "max_tokens": max_tokens}
    figures = {"size": len(contents), "bytes": len(text.encode()), "digest": hashes.digest(text)}
    conn.execute(benchmarks.insert().values(**row, **scoring, **figures, created_at=clock.now()))
    rows = [
        {
            "benchmark_id": benchmark_id,
            "position": position,
            "sample_id": sample_id,
            "question_key": found[sample_id].question_key,
            "content": content,
        }
        for position, (sample_id, content) in enumerate(zip(sample_ids, contents, strict=True), 1)
    ]
    insert_all(conn, benchmark_questions, rows)
    return get(conn, workspace_id, benchmark_id)


def get(conn: Connection, workspace_id: str, benchmark_id: str) -> Benchmark:
    found = list_all(conn, workspace_id, benchmarks.c.id == benchmark_id)
    if not found:
        raise NotFound("No benchmark has this ID. List the benchmarks to see their IDs.")
    return found[0]


def list_all(conn: Connection, workspace_id: str, *which: sa.ColumnElement[bool]) -> list[Benchmark]:
    """Newest first."""
    erased = sa.select(sa.func.count()).where(
        benchmark_questions.c.benchmark_id == benchmarks.c.id, benchmark_questions.c.erased
    )
    query = sa.select(benchmarks, erased.label("erased")).where(benchmarks.c.workspace_id == workspace_id, *which)
    return [from_json(Benchmark, row._asdict()) for row in conn.execute(query.order_by(benchmarks.c.created_at.desc()))]


def holding(conn: Connection, workspace_id: str, sample_id: str) -> list[Benchmark]:
    holders = sa.select(benchmark_questions.c.benchmark_id).where(benchmark_questions.c.sample_id == sample_id)
    return list_all(conn, workspace_id, benchmarks.c.id.in_(holders))


def questions(conn: Connection, benchmark_id: str) -> list[FrozenQuestion]:
    exists = sa.exists().where(samples.c.id == benchmark_questions.c.sample_id).label("sample_exists")
    query = sa.select(benchmark_questions, exists).where(benchmark_questions.c.benchmark_id == benchmark_id)
    return [
        from_json(FrozenQuestion, row._asdict() | {"question": None if row.erased else row.content})
        for row in conn.execute(query.order_by(benchmark_questions.c.position))
    ]


def question_keys(conn: Connection, workspace_id: str) -> set[str]:
    """The questions that nothing may be trained on."""
    query = sa.select(benchmark_questions.c.question_key).join(benchmarks)
    return set(conn.execute(query.where(benchmarks.c.workspace_id == workspace_id)).scalars())


def retire(conn: Connection, benchmark: Benchmark, actor: str) -> Benchmark:
    if not benchmark.retired_at:
        retired: dict[str, Any] = {"retired_by": actor, "retired_at": clock.now()}
        conn.execute(benchmarks.update().where(benchmarks.c.id == benchmark.id).values(retired))
    return get(conn, benchmark.workspace_id, benchmark.id)


def _split(conn: Connection, sample_ids: Sequence[str], learned: Where) -> tuple[list[str], list[str]]:
    known = set(conn.execute(sa.select(samples.c.id).where(samples.c.id.in_(sample_ids), learned)).scalars())
    unseen = [sample_id for sample_id in sample_ids if sample_id not in known]
    if len(unseen) < SIZES[0]:
        message = (
            f"A live version has learned {len(known)} of these samples, or copies of them, so they are left out. That "
            f"leaves {len(unseen)}, and a benchmark needs {SIZES[0]}. Choose samples that are new or held back."
        )
        raise Unprocessable(message, "BENCHMARK_ROWS_LEARNED")
    return unseen, [sample_id for sample_id in sample_ids if sample_id in known]


def _freeze(sample: Sample) -> Question:
    if not sample.feedback or unusable_answers.would_be_taught(sample, None):
        return Question(sample.example(None).prompt, None, None)
    return Question.of(sample, sample.feedback[-1].id)


def _max_tokens_for(question: Question) -> int:
    """Tokens enough for the right answer in any model, since a token is at least a byte."""
    if not question.right_answer:
        return _TOKENS_WITHOUT_RIGHT_ANSWER
    return size_of(question.right_answer) + 16


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")


def erase_samples(conn: Connection, sample_ids: Sequence[str]) -> None:
    """Erases the benchmarks' copies of these samples, and scores their runs again on the rows that remain."""
    _erase(conn, benchmark_questions.c.sample_id.in_(sample_ids))


def erase_orphans(conn: Connection, benchmark_id: str) -> None:
    """Erases copies of samples that expired under schema 0001, which nobody can name to delete."""
    orphaned = ~sa.exists().where(samples.c.id == benchmark_questions.c.sample_id)
    _erase(conn, orphaned & (benchmark_questions.c.benchmark_id == benchmark_id))


def exclude_from_run(conn: Connection, run: Report, learned: sa.Select[tuple[str]] | None = None) -> None:
    """Leaves out the benchmark's erased questions, and those whose keys are in `learned`."""
    its_rows = report_rows.update().where(report_rows.c.report_id == run.id)
    if learned is not None:
        conn.execute(its_rows.where(report_rows.c.question_key.in_(learned)).values(**_UNSCORED, fault="learned"))
    erased = sa.select(benchmark_questions.c.sample_id).where(
        benchmark_questions.c.benchmark_id == run.benchmark_id, benchmark_questions.c.erased
    )
    conn.execute(its_rows.where(report_rows.c.sample_id.in_(erased)).values(**_UNSCORED, fault="deleted", content=None))
    if run.status == "done":
        reports.summarise(conn, run)


def _erase(conn: Connection, which: sa.ColumnElement[bool]) -> None:
    erasing = benchmark_questions.update().where(which).values(erased=True, content={})
    if benchmark_ids := set(conn.execute(erasing.returning(benchmark_questions.c.benchmark_id)).scalars()):
        for run in reports.on_benchmarks(conn, benchmark_ids):
            exclude_from_run(conn, run)
