"""What a person does with a training."""

from collections.abc import Iterator
from contextlib import contextmanager

from tuneloop.access.keys import Caller
from tuneloop.base import clock
from tuneloop.base.errors import Conflict
from tuneloop.costs.meter import spent_by_training
from tuneloop.evaluation import reports
from tuneloop.installation import Installation
from tuneloop.pipelines import records as pipelines
from tuneloop.store.database import Connection
from tuneloop.trainings import action_rules, history, records, transitions, weights
from tuneloop.trainings.action_rules import Action
from tuneloop.trainings.history import History
from tuneloop.trainings.planning import cost_estimate
from tuneloop.trainings.records import Training


def refusal(
    installation: Installation, conn: Connection, past: History, training: Training, action: Action
) -> Conflict | None:
    refused = action_rules.REFUSALS[action](training, past, clock.now())
    if not refused and action == "retest" and not training.running:
        spent = sum(spent_by_training(conn, training.pipeline_id)[training.id].cents.values())
        return cost_estimate.limit_error(conn, installation.settings.prices, max(0, training.plan.most_cents - spent))
    return refused


def available(installation: Installation, conn: Connection, past: History, training: Training) -> dict[Action, bool]:
    return {action: refusal(installation, conn, past, training, action) is None for action in action_rules.REFUSALS}


def promote(
    installation: Installation, caller: Caller, training_id: str, expected_revision: int | None, force: bool
) -> None:
    _check_weights_for("promote", installation, caller, training_id)
    with _doing("promote", installation, caller, training_id) as (conn, past, training):
        if expected_revision not in (None, past.pipeline.revision):
            raise Conflict("The pipeline has changed since you read it. Read it again, then decide.", "CONSENT_CHANGED")
        verdict = reports.of_trainings(conn, [training.id])[training.id][None].verdict
        forced = action_rules.needs_force(training, verdict)
        if forced and not force:
            message = "It was not shown to be better, or the policy did not pass it. Send force to put it live anyway."
            raise Conflict(message, "INCONCLUSIVE_REQUIRES_FORCE")
        reason = "A person put it live against the results." if forced else "A person put it live."
        transitions.go_live(installation, conn, past, training, reason, caller.name)
    weights.sweep(installation)


def reject(installation: Installation, caller: Caller, training_id: str, why: str | None) -> None:
    with _doing("reject", installation, caller, training_id) as (conn, _, training):
        transitions.settle(conn, training, "rejected", _reason(installation, "rejected it", why), caller.name)


def cancel(installation: Installation, caller: Caller, training_id: str, why: str | None) -> None:
    with _doing("cancel", installation, caller, training_id) as (conn, _, training):
        transitions.end(conn, training, "cancelled", _reason(installation, "cancelled it", why), caller.name)


def roll_back(installation: Installation, caller: Caller, training_id: str, why: str | None) -> None:
    _check_weights_for("rollback", installation, caller, training_id)
    with _doing("rollback", installation, caller, training_id) as (conn, past, training):
        transitions.roll_back(
            installation, conn, past, training, _reason(installation, "rolled it back", why), caller.name
        )
    weights.sweep(installation)


def retest(installation: Installation, caller: Caller, training_id: str) -> None:
    with _doing("retest", installation, caller, training_id) as (conn, _, training):
        if not training.running:
            reports.delete(conn, [training.id])
            again = {"retested": True, "lease": training.lease + 1, "assessment": None, "unneeded_since": None}
            records.move(conn, training, "trained", "A person asked for another test.", caller.name, None, **again)


def expire_overdue(installation: Installation) -> None:
    with installation.db.reading() as conn:
        overdue = _overdue(conn)
    if overdue:
        with installation.db.writing() as conn:
            for training in _overdue(conn):
                reason = f"Nobody decided within {action_rules.REVIEW_TIME.days} days."
                transitions.settle(conn, training, "expired", reason, records.SYSTEM)


def _overdue(conn: Connection) -> list[Training]:
    return [
        one for one in records.in_states(conn, "waiting") if one.state_since + action_rules.REVIEW_TIME <= clock.now()
    ]


def _check_weights_for(action: Action, installation: Installation, caller: Caller, training_id: str) -> None:
    """Those that would answer afterwards. Outside the write, since they may have to be fetched."""
    with installation.db.reading() as conn:
        past, training = _permitted(action, installation, conn, caller, training_id)
    if successor := training if action == "promote" else past.find(training.replaced_id):
        weights.check(installation, successor)


def _permitted(
    action: Action, installation: Installation, conn: Connection, caller: Caller, training_id: str
) -> tuple[History, Training]:
    training = records.get(conn, caller.workspace_id, training_id)
    past = history.load(conn, pipelines.by_id(conn, training.pipeline_id))
    if refused := refusal(installation, conn, past, training, action):
        raise refused
    return past, training


@contextmanager
def _doing(
    action: Action, installation: Installation, caller: Caller, training_id: str
) -> Iterator[tuple[Connection, History, Training]]:
    with installation.db.writing() as conn:
        yield conn, *_permitted(action, installation, conn, caller, training_id)


def _reason(installation: Installation, deed: str, why: str | None) -> str:
    return f"A person {deed}: {installation.redactor.json(why).value}" if why else f"A person {deed}."
