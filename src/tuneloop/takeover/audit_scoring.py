"""Has the live version answer the audits in the background, then checks for drift and refits the thresholds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta

from tuneloop import webhooks
from tuneloop.base import clock
from tuneloop.costs.meter import Meter
from tuneloop.evaluation.judges.interface import Case
from tuneloop.installation import Installation
from tuneloop.models.interface import Example, Reply, Sampling
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines.model_names import Served
from tuneloop.prompts.conversation import Answer
from tuneloop.providers.retries import Retries
from tuneloop.samples import records
from tuneloop.samples.records import Sample
from tuneloop.store.database import Connection
from tuneloop.takeover import audits, guards, reply_checks, routing
from tuneloop.takeover.audits import Audit
from tuneloop.takeover.guards import Guard
from tuneloop.takeover.routing import ActiveTakeover
from tuneloop.trainings import history, judge_setup
from tuneloop.trainings.records import SYSTEM

_BATCH_SIZE = 64
_ASK_AGAIN_AFTER = timedelta(hours=6)

# The version's confidence, whether it was wrong, and its answer.
_Result = tuple[float | None, bool | None, Answer | None]


def is_due(installation: Installation, pipeline_id: str) -> bool:
    """Whether `audit_some` has anything to do."""
    with installation.db.reading() as conn:
        active = routing.load(installation, conn, pipelines.by_id(conn, pipeline_id))
        if active is None or active.version is None:
            return False
        return bool(_waiting(conn, active)) or routing.stored_guard(conn, active.pipeline) != active.guard


def audit_some(installation: Installation, pipeline_id: str, keep_going: Callable[[], bool] = lambda: True) -> bool:
    """The newest first. Returns whether audits are still waiting."""
    with installation.db.reading() as conn:
        active = routing.load(installation, conn, pipelines.by_id(conn, pipeline_id))
        if active is None or active.version is None:
            return False
        waiting = _waiting(conn, active)
        batch = waiting[:_BATCH_SIZE]
        samples = records.by_ids(conn, [audit.sample_id for audit in batch])
    meter = Meter(installation.settings.prices, pipeline_id, "auditing").start_clock()
    audited = [samples[audit.sample_id] for audit in batch]
    results = _answer(installation, active, active.version, audited, meter, keep_going) if batch else []

    with installation.db.writing() as conn:
        meter.add_to_today(conn)
        past = history.load(conn, pipelines.by_id(conn, pipeline_id))
        for audit, (confidence, wrong, answer) in zip(batch, results, strict=True):
            # A version that learned a deleted sample may repeat it.
            shown = None if active.version.training_id in past.deleted or past.pipeline.deleted_at else answer
            audits.record(conn, audit, active.guard.basis, confidence, wrong, shown)
    caught_up, fitted_to = (
        len(waiting) <= _BATCH_SIZE,
        max((fit.last_seq for fit in active.guard.fits.values()), default=0),
    )
    # A fit is out of date if feedback changed one of its audits, or if it was made before all of them were scored.
    revised = any(
        audit.seq <= fitted_to and (audit.wrong != result[1] if audit.basis == active.guard.basis else caught_up)
        for audit, result in zip(batch, results, strict=True)
    )
    _update_guard(installation, active, caught_up=caught_up, revised=revised)
    return not caught_up


def _waiting(conn: Connection, active: ActiveTakeover) -> list[Audit]:
    return [audit for audit in audits.window(conn, active.audit_scope)[::-1] if not _is_scored(audit, active.guard)]


def _is_scored(audit: Audit, guard: Guard) -> bool:
    if audit.basis != guard.basis or audit.scored_feedback_id != audit.feedback_id or audit.scored_at is None:
        return False
    judge_was_silent = audit.confidence is not None and audit.wrong is None and audit.feedback_id is None
    return not judge_was_silent or clock.now() < audit.scored_at + _ASK_AGAIN_AFTER


def _answer(
    installation: Installation,
    active: ActiveTakeover,
    version: Served,
    samples: Sequence[Sample],
    meter: Meter,
    keep_going: Callable[[], bool],
) -> list[_Result]:
    examples = [sample.example(sample.feedback[-1].id if sample.feedback else None) for sample in samples]
    results = attempt(installation, active, version, examples, meter.add_tokens, keep_going)
    # To repeat an answer marked bad is wrong. Any other answer may be right or wrong.
    return [
        (confidence, (True if wrong is False else None) if sample.feedback_status == "bad" else wrong, answer)
        for sample, (confidence, wrong, answer) in zip(samples, results, strict=True)
    ]


def attempt(
    installation: Installation,
    active: ActiveTakeover,
    version: Served,
    examples: Sequence[Example],
    usage: judge_setup.Usage = lambda *_: None,
    keep_going: Callable[[], bool] = lambda: True,
) -> list[_Result]:
    """For each example, the version's confidence, whether the judge fails it, and its answer. None if it is unsound."""
    replies = installation.engine.answer_all(
        version.weights, [one.prompt for one in examples], Sampling(active.max_tokens), keep_going
    )
    rules = active.pipeline.settings.test.fields
    sound = {
        index: reply
        for index, reply in enumerate(replies)
        if isinstance(reply, Reply) and not reply_checks.flaw(examples[index].prompt, reply, rules)
    }
    judge = judge_setup.default_judge(
        installation,
        active.pipeline.workspace_id,
        replace(judge_setup.criteria_of(installation, version.training_id), rules=rules),
        usage,
        Retries(keep_going),
    )
    cases = [Case(examples[index].prompt, [examples[index].answer]) for index in sound]
    results: list[_Result] = [(None, None, None)] * len(examples)
    for (index, reply), score in zip(
        sound.items(), judge.score(cases, [one.answer for one in sound.values()]), strict=True
    ):
        results[index] = (reply.logprob, None if score is None else not score.passed, reply.answer)
    return results


def _update_guard(installation: Installation, seen: ActiveTakeover, *, caught_up: bool, revised: bool) -> None:
    with installation.db.reading() as conn:
        scored = [audit for audit in audits.window(conn, seen.audit_scope) if audit.basis == seen.guard.basis]
    guard = seen.guard
    if (calm_seq := guards.drifted_after(guard, scored)) is not None:
        _raise_alarm(installation, seen, replace(guard, fits={}, retired_seq=calm_seq))
        return
    # Half of the window will do where audits come faster than they can be scored.
    if caught_up or revised or len(scored) >= audits.WINDOW // 2:
        guard = guards.refit(guard, scored, afresh=revised)
    if seen.takeover.mode != "shadow":
        guard = replace(guard, alarm=None)
    with installation.db.writing() as conn:
        routing.save_guard(conn, seen.pipeline, guard)


def _raise_alarm(installation: Installation, seen: ActiveTakeover, guard: Guard) -> None:
    why = (
        f"On {clock.now():%Y-%m-%d} audits showed {seen.version and seen.version.label} erring nearer to "
        f"{2 * guard.max_error:.1%} of the time than to its bound of {guard.max_error:.1%}, so {seen.takeover.model} "
        "answers every call. Look at the newest audits, then set the mode again."
    )
    with installation.db.writing() as conn:
        pipeline = pipelines.by_id(conn, seen.pipeline.id)
        if (pipeline.live_id, pipeline.settings.takeover) != (seen.pipeline.live_id, seen.takeover):
            return
        routing.save_guard(conn, pipeline, replace(guard, alarm=why))
        pipelines.revise(conn, pipeline, SYSTEM, takeover=seen.takeover.model_copy(update={"mode": "shadow"}))
        webhooks.enqueue(installation, conn, "drift", pipeline, why)
