"""Warns where a pipeline's right answers depend on values that are redacted, and that no model is shown."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

import sqlalchemy as sa

from tuneloop.installation import Installation
from tuneloop.pipelines import selection
from tuneloop.pipelines.records import Pipeline
from tuneloop.redaction.marks import kind_of, words_of_name
from tuneloop.samples import filters, hashes, records, tallies
from tuneloop.samples.hashes import StoredAnswer
from tuneloop.samples.records import Sample
from tuneloop.store.database import Connection
from tuneloop.store.tables import sample_texts, samples

_MOST_SAMPLES = 200
_MOST_BYTES = 2 * 2**20
_FEWEST = 2
_LEAST_SHARE = 0.05
# Longer answers that never recur are prose, which differs from call to call whatever the question.
_SHORT_ANSWER = 60
_ADVICE = (
    "A model is trained on made-up values in their place, so it cannot learn this. If the values may be stored, "
    "switch that kind off in the redaction settings and collect or import the samples anew."
)


def of(installation: Installation, conn: Connection, pipeline: Pipeline) -> list[str]:
    examined, marked = _newest(installation, conn, pipeline)
    fewest, found = max(_FEWEST, examined * _LEAST_SHARE), []
    of_all = f"of the newest {examined:,} samples with a right answer"
    if len(alike := _told_apart_by_marks(marked)) >= fewest:
        kinds = _kinds(mark for sample in alike for mark in sample.prompt_marks)
        found.append(
            f"The answers depend on what is redacted ({kinds}): {len(alike):,} {of_all} ask the same but for a "
            f"redacted value, and are answered differently. {_ADVICE}"
        )
    if len(unasked := list(filter(None, map(_not_in_prompt, marked)))) >= fewest:
        kinds = _kinds(mark for marks in unasked for mark in marks)
        found.append(
            f"The answers depend on what is redacted ({kinds}): {len(unasked):,} {of_all} give a redacted value "
            f"that their prompt does not hold. {_ADVICE}"
        )
    return found


def _newest(installation: Installation, conn: Connection, pipeline: Pipeline) -> tuple[int, list[Sample]]:
    """How many were examined, and those of them that have a mark."""
    answered = selection.where(conn, pipeline), selection.has_right_answer(installation, pipeline)
    query = sa.select(samples.c.seq).where(tallies.narrowed(filters.in_workspace(pipeline.workspace_id), *answered))
    query = query.order_by(samples.c.created_at.desc(), samples.c.seq.desc()).limit(_MOST_SAMPLES)
    sized = sa.select(samples.c.id, samples.c.prompt_bytes + samples.c.answer_bytes)
    newest = conn.execute(sized.where(samples.c.seq.in_(query.correlate(None))).order_by(samples.c.seq.desc())).all()
    totals = accumulate(size for _, size in newest)
    ids = [row.id for row, total in zip(newest, totals, strict=True) if total <= _MOST_BYTES]
    texts = sample_texts.c
    marked = sa.select(texts.sample_id).where(texts.sample_id.in_(ids), texts.folded.contains("[redacted:"))
    return len(ids), list(records.by_ids(conn, conn.execute(marked).scalars().all()).values())


def _told_apart_by_marks(marked: Sequence[Sample]) -> list[Sample]:
    """Those that look alike once redacted, though their questions and their right answers differ."""
    answer_of = {sample.id: hashes.answer_key(_right(sample).answer) for sample in marked}
    uses = Counter(answer_of.values())
    by_look: dict[str, dict[str, Sample]] = defaultdict(dict)
    for sample in marked:
        if uses[answer_of[sample.id]] > 1 or len(_right(sample).answer.text) <= _SHORT_ANSWER:
            by_look[hashes.prompt_keys(sample.prompt).question][sample.question_key] = sample
    groups = (questions.values() for questions in by_look.values())
    return [sample for group in groups if len({answer_of[one.id] for one in group}) > 1 for sample in group]


def _not_in_prompt(sample: Sample) -> set[str]:
    """A mark that was typed has no value, and stands for one of the prompt's."""
    return _values(_right(sample).marks) - _values(sample.prompt_marks) - set(map(kind_of, sample.prompt_marks))


def _values(marks: Iterable[str]) -> set[str]:
    """An answer may repeat one word of a name, or a date in another layout."""
    return {value for mark in marks for value in words_of_name(mark) or [":".join(mark.split(":")[:2])]}


def _right(sample: Sample) -> StoredAnswer:
    return sample.answers[1 if sample.standing == "corrected" else 0]


def _kinds(marks: Iterable[str]) -> str:
    return ", ".join(sorted(set(map(kind_of, marks))))
