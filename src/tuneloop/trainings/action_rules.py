"""What a person may do with a training. The actions and `available` ask the same pure rules, so they cannot differ."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Literal

from tuneloop.base.errors import Conflict
from tuneloop.evaluation.verdict import Verdict
from tuneloop.pipelines import model_choice
from tuneloop.trainings.history import History
from tuneloop.trainings.records import Training

Action = Literal["promote", "reject", "rollback", "cancel", "retest"]

REVIEW_TIME = timedelta(days=7)
ROLLBACK_TIME = timedelta(days=30)


def review_deadline(training: Training) -> datetime | None:
    return training.state_since + REVIEW_TIME if training.state == "waiting" else None


def rollback_deadline(training: Training) -> datetime | None:
    return training.live_at + ROLLBACK_TIME if training.live_at and training.state == "version" else None


def needs_force(training: Training, verdict: Verdict | None) -> bool:
    met = training.assessment is not None and training.assessment.ruling.met
    better = verdict is not None and verdict.outcome == "better"
    return not met or (not better and training.plan.trigger != "rebuild")


def awaits_a_test(training: Training, history: History, now: datetime) -> bool:
    """Whether it can be retested: it has weights and no scores, and a test would still mean something."""
    settings = history.pipeline.settings
    return (
        training.state in ("failed", "cancelled", "over_limit")
        and training.has_weights
        and not training.tested
        and training.plan.held_back > 0
        and training.id not in history.deleted
        and model_choice.may_use(settings, training.plan.base)
        # Its questions say nothing of what a later version has learned, and a rebuild needs something to undo.
        and not any(version.number > training.number for version in history.versions)
        and (history.needs_rebuild or training.plan.trigger != "rebuild")
        and now < training.state_since + REVIEW_TIME
    )


def _promote(training: Training, history: History, now: datetime) -> Conflict | None:
    if not training.open and not training.tested:
        return Conflict("It has no scores, and nothing untested goes live. Test it again first.", "NOT_TESTED")
    return _reject(training, history, now) or _within_version_limit(training, history)


def _reject(training: Training, history: History, now: datetime) -> Conflict | None:
    deadline = review_deadline(training)
    if deadline and now < deadline:
        return None
    why = "it is still under way" if training.running else "it has ended"
    return Conflict(f"Training #{training.number} does not wait for a decision: {why}.", "NOT_AWAITING_REVIEW")


def _cancel(training: Training, history: History, now: datetime) -> Conflict | None:
    return None if training.open else Conflict(f"Training #{training.number} has ended already.", "RUN_FINISHED")


def _rollback(training: Training, history: History, now: datetime) -> Conflict | None:
    deadline, before = rollback_deadline(training), history.find(training.replaced_id)
    if deadline is None:
        return Conflict(f"Training #{training.number} is not live, so there is nothing to roll back.", "NOT_PROMOTED")
    if training != history.live:
        return Conflict("A later version is live. Roll that one back instead.", "ROLLBACK_SUPERSEDED")
    if now >= deadline:
        return Conflict(f"A version can be rolled back for {ROLLBACK_TIME.days} days only.", "ROLLBACK_WINDOW_CLOSED")
    if before and before.id in history.deleted:
        message = f"v{before.version} learned a deleted sample, so it never answers again."
        return Conflict(message, "ROLLBACK_DELETED_DATA")
    # Before its first version, a takeover's model answered.
    if not (before.has_weights if before else history.pipeline.settings.takeover):
        message = "No earlier version is there to put back. Call your previous model instead."
        return Conflict(message, "NOTHING_TO_RESTORE")
    if history.open and history.open.running:
        return Conflict(f"Training #{history.open.number} faces this version. Cancel it first.", "RUN_ACTIVE")
    return None


def _retest(training: Training, history: History, now: datetime) -> Conflict | None:
    if training.running and training.retested:
        return None  # Asking twice changes nothing.
    if not awaits_a_test(training, history, now):
        return Conflict(
            f"Only a training that has trained, has no scores and learned no deleted sample can be tested again, "
            f"for {REVIEW_TIME.days} days or until a later one goes live.",
            "CANNOT_TEST_AGAIN",
        )
    if not history.pipeline.settings.enabled:
        return Conflict("The pipeline is switched off. Switch it on first.", "RULE_PAUSED")
    if history.open:
        return Conflict(f"Training #{history.open.number} comes first. Wait for it, or decide on it.", "RUN_ACTIVE")
    return _within_version_limit(training, history)


def _within_version_limit(training: Training, history: History) -> Conflict | None:
    if history.complete and training.plan.trigger != "rebuild":
        return Conflict("The pipeline has made all of its versions. Raise max_versions first.", "VERSION_LIMIT_REACHED")
    return None


CHECKS: dict[Action, Callable[[Training, History, datetime], Conflict | None]] = {
    "promote": _promote,
    "reject": _reject,
    "rollback": _rollback,
    "cancel": _cancel,
    "retest": _retest,
}
