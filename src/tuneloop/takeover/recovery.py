"""After a drift: sets aside the old answers that new ones contradict, and says when there is enough to train again.

It reads no audit, so that those which fit the next version's threshold have had no say in what that version learned.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import sqlalchemy as sa

from tuneloop.base import clock
from tuneloop.costs.meter import Meter
from tuneloop.evaluation import reports
from tuneloop.installation import Installation
from tuneloop.models.interface import Example
from tuneloop.pipelines import drifts, selection, templates
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines.drifts import DriftRecord
from tuneloop.pipelines.model_names import Served
from tuneloop.pipelines.records import Pipeline
from tuneloop.prompts.tasks import Task
from tuneloop.samples import group_queries, records
from tuneloop.samples.records import Sample
from tuneloop.store import batched_writes
from tuneloop.store.database import Connection
from tuneloop.store.queries import batches
from tuneloop.store.tables import samples
from tuneloop.takeover import audit_scoring, comparisons, contradictions, guards, routing
from tuneloop.takeover.contradictions import Comparison
from tuneloop.takeover.guards import Guard
from tuneloop.takeover.routing import KEEPS_ALL, ActiveTakeover, Version
from tuneloop.trainings import history, judge_setup, weights
from tuneloop.trainings.history import History
from tuneloop.trainings.records import Training

# The paid model answers these whatever they ask. Calls that a version passed on as unsure are no fair draw.
_ROUTES = ("shadow", "no_threshold")
_BATCH_SIZE = 256
_MAX_COMPARED = 3000
_REVIEW_GROWTH = 0.05  # Each review reads the old answers, so the next waits for this share of new ones.
_RETRY_GROWTH = 1.5
_QUESTIONS_READ = 80  # Of a claim's old samples, and of its new calls.


class _OldAnswer(NamedTuple):
    seq: int
    sample_id: str
    is_reviewed: bool
    claims: frozenset[str]


def is_due(installation: Installation, pipeline_id: str) -> bool:
    """Whether `follow` has anything to do."""
    with installation.db.reading() as conn:
        drift = drifts.newest(conn, pipeline_id)
        if not (drift and drift.is_followed):
            return False
        waiting = _waiting(conn, pipelines.by_id(conn, pipeline_id), drift)
        return drift.needs_review or len(waiting) > _REVIEW_GROWTH * drift.compared


def follow(installation: Installation, pipeline_id: str, keep_going: Callable[[], bool] = lambda: True) -> bool:
    """Compares a batch of new answers, and decides again what is set aside. Returns whether more are waiting."""
    if not is_due(installation, pipeline_id):
        return False
    with installation.db.reading() as conn:
        past = history.of_pipeline(conn, pipeline_id)
        drift, active = past.drifts[-1], routing.load(installation, conn, past.pipeline)
        loaded = records.by_ids(conn, _waiting(conn, past.pipeline, drift)).values()
    if active is None:
        return False
    new, batch = replace(drift, needs_review=False), sorted(loaded, key=lambda sample: sample.seq)
    compared: list[Comparison] = []
    meter = Meter(installation.settings.prices, pipeline_id, "auditing").start_clock()
    if training := _stand_in(past, drift):
        task = (judge_setup.criteria_of(installation, training.id).task or Task("text")).with_rules(
            active.scoring.fields
        )
        compared = _compare(installation, active, drift, training, task, batch, meter, keep_going)
        new = replace(new, last_seq=batch[-1].seq, compared=drift.compared + len(batch)) if batch else new
        new = _review(installation, active, new, task, compared)
    is_behind = len(batch) == _BATCH_SIZE and new.compared < _MAX_COMPARED
    new = replace(new, is_followed=training is not None and new.compared < _MAX_COMPARED)
    if not is_behind and _calls_for_training(new):
        new = replace(new, due_at=clock.now(), needed=math.ceil(_RETRY_GROWTH * new.changed))
    with installation.db.writing() as conn:
        meter.add_to_today(conn)
        if drifts.newest(conn, pipeline_id) == drift:
            if new.is_followed:
                comparisons.add(conn, pipeline_id, compared)
            else:
                comparisons.delete(conn, pipeline_id)
            drifts.save(conn, pipeline_id, replace(new, needs_review=is_behind))
    return is_behind


def _calls_for_training(drift: DriftRecord) -> bool:
    """Once a version has passed, only if more has been set aside than the last training knew of."""
    has_enough = drift.changed >= (drift.needed or 1) or (not drift.is_followed and drift.changed > 0)
    has_news = drift.set_aside_at is not None and (drift.due_at is None or drift.due_at < drift.set_aside_at)
    return has_enough and (drift.passed_id is None or has_news)


def _stand_in(past: History, drift: DriftRecord) -> Training | None:
    """The version that knows only the old answers. Once that has gone, the live one does until any is set aside."""
    drifted = past.find(drift.training_id)
    if drifted and drifted.has_weights:
        return drifted
    return None if drift.set_aside_at else past.live


def _waiting(conn: Connection, pipeline: Pipeline, drift: DriftRecord) -> Sequence[str]:
    """The IDs of the next new answers to compare."""
    if (takeover := pipeline.settings.takeover) is None:
        return []
    paid = selection.where(conn, pipeline), samples.c.route.in_(_ROUTES), samples.c.model == takeover.model
    query = sa.select(samples.c.id).where(group_queries.narrowed(*paid), samples.c.created_at >= drift.began_at)
    query = query.where(samples.c.seq > drift.last_seq, samples.c.answer_key.is_not(None))
    return conn.execute(query.order_by(samples.c.seq).limit(_BATCH_SIZE)).scalars().all()


def _compare(
    installation: Installation,
    active: ActiveTakeover,
    drift: DriftRecord,
    training: Training,
    task: Task,
    batch: Sequence[Sample],
    meter: Meter,
    keep_going: Callable[[], bool],
) -> list[Comparison]:
    """Has the version answer each call of the job that has a usable answer, and scores that as an audit is scored."""
    usable = [one for one in batch if one.feedback_status != "bad" and not one.broken]
    usable = [one for one in usable if templates.key_of(active.templates, templates.texts_of(one))]
    if not usable:
        return []
    with installation.db.reading() as conn:
        max_tokens = reports.of_trainings(conn, [training.id])[training.id][None].max_tokens
    served = Served(weights.of(installation, training), f"v{training.version}", training.id)
    version, examples = Version(served, max_tokens, Guard(training.id, "")), [_example(one) for one in usable]
    attempts = audit_scoring.attempt(installation, active, version, examples, meter.add_tokens, keep_going)
    found, sure_above = [], KEEPS_ALL if drift.sure_above is None else drift.sure_above
    for sample, example, (confidence, wrong, answer) in zip(usable, examples, attempts, strict=True):
        if answer is not None and wrong is not None:
            claims = _digests(installation, contradictions.claims(task, answer))
            disputed = _digests(installation, contradictions.disputed(task, answer, example.answer) if wrong else ())
            found.append(Comparison(sample.id, guards.keeps(sure_above, confidence), claims, disputed))
    return found


def _review(
    installation: Installation, active: ActiveTakeover, drift: DriftRecord, task: Task, added: Sequence[Comparison]
) -> DriftRecord:
    """Decides from all the comparisons, so a sample comes back if later answers bear it out."""
    with installation.db.reading() as conn:
        every = [*comparisons.of_pipeline(conn, active.pipeline.id), *added]
    if drift.passed_id == drift.training_id:  # A false alarm, or a change that has been undone.
        every = every[len(every) // 2 :]
    by_claim = contradictions.evidence(every, active.takeover.max_error)
    suspects = contradictions.suspects(by_claim)
    old = _old_answers(installation, active.pipeline, drift, task) if suspects else []
    proven = {claim for claim in suspects if not _is_new_topic(installation, claim, old, every)}
    verdicts = contradictions.contradicted([one.claims for one in old], proven, by_claim)
    against = [one for one, is_contradicted in zip(old, verdicts, strict=True) if is_contradicted]
    aside = {one.seq for one in against if not one.is_reviewed}
    has_grown = _set_aside(installation, active.pipeline.id, drift.number, aside)
    needed = contradictions.needed(every, proven, by_claim)
    return replace(
        drift,
        changed=contradictions.count_changed(every, proven),
        needed=max(needed, drift.needed or 0) if drift.due_at else needed,
        set_aside_at=None if not aside else drift.set_aside_at if drift.set_aside_at and not has_grown else clock.now(),
        reviewed=len(against) - len(aside),
    )


def _old_answers(installation: Installation, pipeline: Pipeline, drift: DriftRecord, task: Task) -> list[_OldAnswer]:
    """The right answers from before the drift, newest first, less those that an earlier drift has set aside."""
    with installation.db.reading() as conn:
        earlier = {seq for seq, number in drifts.set_aside_by(conn, pipeline.id).items() if number != drift.number}
        right = (
            selection.where(conn, pipeline),
            selection.has_right_answer(installation, pipeline),
            selection.no_audit(pipeline),
        )
        query = sa.select(*samples.c["seq", "id", "answer_key", "feedback_id"]).where(group_queries.narrowed(*right))
        query = query.where(samples.c.created_at < drift.began_at).order_by(samples.c.seq.desc())
        rows = [row for row in conn.execute(query) if row.feedback_id or row.seq not in earlier]
    # Equal answers make equal claims, and so does all open text.
    kind_of = {row.id: "" if task.kind == "text" else row.answer_key for row in rows}
    claims = {}
    for batch in batches({kind: sample_id for sample_id, kind in kind_of.items()}.values()):
        with installation.db.reading() as conn:
            for sample in records.by_ids(conn, batch).values():
                claims[kind_of[sample.id]] = _digests(
                    installation, contradictions.claims(task, _example(sample).answer)
                )
    return [
        _OldAnswer(row.seq, row.id, row.feedback_id is not None, claims.get(kind_of[row.id], frozenset()))
        for row in rows
    ]


def _is_new_topic(
    installation: Installation, claim: str, old: Sequence[_OldAnswer], every: Sequence[Comparison]
) -> bool:
    calls = [one for one in reversed(every) if claim in one.claims][:_QUESTIONS_READ]
    groups = (
        [one.sample_id for one in old if claim in one.claims][:_QUESTIONS_READ],
        [one.sample_id for one in calls if claim not in one.disputed],
        [one.sample_id for one in calls if claim in one.disputed],
    )
    with installation.db.reading() as conn:
        questions = [[one.prompt.question for one in records.by_ids(conn, ids).values()] for ids in groups]
    return contradictions.is_new_topic(*questions)


def _set_aside(installation: Installation, pipeline_id: str, number: int, aside: set[int]) -> bool:
    """Makes these the samples that the drift has set aside. Returns whether any is new."""
    with installation.db.reading() as conn:
        before = {seq for seq, by in drifts.set_aside_by(conn, pipeline_id).items() if by == number}
    moves = [({seq: seq in aside for seq in batch}, 0) for batch in batches(aside ^ before)]
    batched_writes.write(installation.db, moves, lambda conn, some: drifts.move(conn, pipeline_id, number, some))
    return bool(aside - before)


def _example(sample: Sample) -> Example:
    return sample.example(sample.feedback[-1].id if sample.feedback else None)


def _digests(installation: Installation, claims: Iterable[str]) -> frozenset[str]:
    return frozenset(map(installation.secret.digest, claims))
