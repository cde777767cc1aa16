"""Explains to a user what became of a training."""

from dataclasses import dataclass
from typing import Literal

from tuneloop.base import clock
from tuneloop.evaluation.verdict import Verdict
from tuneloop.models import kinds
from tuneloop.trainings import action_rules
from tuneloop.trainings.history import History
from tuneloop.trainings.records import Training

Outcome = Literal[
    "became_version", "not_better", "inconclusive", "not_tested", "stopped", "failed", "running", "waiting_for_review"
]

_HEADLINES = {
    "queued": "Waiting to start",
    "training": "Training",
    "trained": "Trained, and about to be tested",
    "testing": "Being tested",
    "waiting": "Waiting for your decision",
    "rolled_back": "Rolled back",
    "turned_down": "Not put live",
    "rejected": "Rejected",
    "expired": "Expired without a decision",
    "superseded": "Set aside",
    "cancelled": "Cancelled",
    "over_limit": "Stopped at the monthly limit",
    "failed": "Failed",
}


@dataclass(frozen=True)
class Explanation:
    """What became of a training, and what to do next."""

    headline: str
    detail: str
    next: str | None


def outcome(training: Training, verdict: Verdict | None) -> Outcome:
    if training.version:
        return "became_version"
    if training.open:
        return "running" if training.running else "waiting_for_review"
    if training.state == "failed":
        return "not_tested" if training.result else "failed"
    fell_short = training.tested and verdict is not None and verdict.outcome != "better"
    if training.state == "turned_down" or (training.state in ("expired", "superseded") and fell_short):
        return "inconclusive" if verdict and verdict.outcome == "inconclusive" else "not_better"
    return "stopped"


def explain(training: Training, history: History, verdict: Verdict | None) -> Explanation:
    headline = _HEADLINES.get(training.state) or f"Went live as v{training.version}"
    detail = f"{verdict.reason} {training.reason}" if verdict and training.tested else training.reason
    return Explanation(headline, detail, _next(training, history))


def _next(training: Training, history: History) -> str | None:
    if training.state == "queued":
        return "It starts when a worker is free. Each worker runs one training at a time, of any pipeline."
    if training.running:
        return "It is tested on samples that it has not seen, and goes live only if the policy is met."
    if deadline := action_rules.review_deadline(training):
        return f"Read its test, then put it live or reject it. It expires on {deadline:%Y-%m-%d}."
    if training == history.live:
        if history.needs_rebuild:
            return "It learned a sample that has been deleted, and answers only until a rebuild goes live."
        does = "builds on it" if kinds.of(training.plan.base).continues_versions else "learns from that too"
        return f"It answers to {history.pipeline.model_name}. Go on giving feedback, and the next training {does}."
    if training.state == "version":
        return None
    if action_rules.awaits_a_test(training, history, clock.now()):
        return "Its weights are kept for a week, so it can be tested again."
    return "Nothing is lost: its samples go into the next training."
