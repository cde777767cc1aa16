"""A pipeline as it goes on the wire, where it is a rule and its slug is `own_tag`."""

from collections import Counter
from dataclasses import asdict
from typing import get_args

from tuneloop.api import tasks
from tuneloop.api.common import Json
from tuneloop.api.samples.replies import Unsaved
from tuneloop.api.trainings.replies import Cost, OpenTraining, TrainingSummary, Version, VersionBenchmark
from tuneloop.api.views import to_wire
from tuneloop.base import clock
from tuneloop.costs.meter import Spent, spent_by_training
from tuneloop.evaluation import grading as graders
from tuneloop.evaluation import rubrics
from tuneloop.installation import Installation
from tuneloop.models import recipe
from tuneloop.operations import overview
from tuneloop.operations.overview import TrainingDetails
from tuneloop.pipelines import attachments, methods, selection
from tuneloop.pipelines.settings import DEFAULT_REPLAY_PERCENT, TestSettings
from tuneloop.samples import counts, datasets, missed_calls
from tuneloop.samples.filters import PICK_SCORE, Where
from tuneloop.store.database import Connection
from tuneloop.trainings import advice
from tuneloop.trainings.explanations import Outcome
from tuneloop.trainings.history import History
from tuneloop.trainings.planning import auto_scoring, next_step, scheduler
from tuneloop.trainings.planning.scheduler import Readiness

_TRAINING_DEFAULTS = {
    "lora_rank": recipe.DEFAULT_RANK,
    "lora_alpha": recipe.DEFAULT_ALPHA,
    "replay_percent": DEFAULT_REPLAY_PERCENT,
    "min_epochs": recipe.MIN_EPOCHS,
    "max_epochs": recipe.MAX_EPOCHS,
}
_SPENT_PARTS = {
    "training_cents": "training_cents",
    "test_machine_cents": "comparison_cents",
    "grading_cents": "scoring_cents",
    "benchmark_cents": "benchmark_cents",
    "sample_scoring_cents": "sample_scoring_cents",
}


def pipeline(installation: Installation, conn: Connection, past: History, *, brief: bool = False) -> Json:
    """`brief` is for a list, and has fewer trainings and versions."""
    readiness, entries = scheduler.readiness_of(installation, conn, past), overview.entries(conn, past)
    where, live = selection.where(conn, past.pipeline), past.live
    primary = next((benchmark.id for benchmark in attachments.attached(conn, past.pipeline)), None)
    versions = [entries[training.number - 1] for training in past.versions]
    shown = [entry for entry in versions if not brief or entry in versions[-5:] or entry.training == live]
    misses = missed_calls.recent(conn, past.pipeline.workspace_id)
    stored = [training.weights_bytes or 0 for training in past.trainings if training.has_weights]
    return {
        **_setup(conn, past),
        **_model(readiness),
        **to_wire(tasks.WithTask(readiness.task)),
        **_status(readiness),
        "field_advice": [
            tasks.field_advice(one, past.pipeline.settings.test.fields)
            for one in advice.on_fields(installation, conn, past, readiness.task)
        ],
        "warnings": overview.warnings(installation, conn, past),
        "capture": Unsaved([one for one in misses if one.slug in past.pipeline.tags or one.reason == "no_pipeline"]),
        "methods": asdict(advice.on_methods(installation, conn, past.pipeline, readiness.floors.first_train))
        | {"needs": methods.NEEDS},
        "samples_total": counts.total(conn, where),
        "samples_recent": counts.recent(conn, where),
        "auto_scoring": _auto_scoring(installation, conn, readiness, where),
        "live_version": live and live.version,
        "live_deployment": live and _deployment(installation, live.id),
        "active_run": past.open and OpenTraining(entries[past.open.number - 1]),
        "versions_made": len(versions),
        "versions_total": len(versions),
        "versions": [
            Version(entry, benchmark=VersionBenchmark(entry.reports.get(primary) if primary else None))
            for entry in shown
        ],
        "attempts_total": len(entries),
        "attempts": [TrainingSummary(entry) for entry in entries[-5 if brief else -20 :]],
        "storage": storage(sum(stored), len(stored)),
        "totals": _totals(past, entries, spent_by_training(conn, past.pipeline.id)[None]),
    }


def _deployment(installation: Installation, training_id: str) -> Json:
    status = "failed" if training_id in installation.artifacts.errors else "serving"
    return {"status": status, "checked_at": clock.now(), "deployment_id": training_id}


def storage(size: int, objects: int) -> Json:
    return {"bytes": size, "objects": objects, "where": "platform" if objects else None, "billed": False}


def _setup(conn: Connection, past: History) -> Json:
    pipeline, settings = past.pipeline, past.pipeline.settings
    added = datasets.get_all(conn, pipeline.workspace_id, settings.datasets)
    return {
        **settings.model_dump(
            mode="json", include={"enabled", "max_versions", "use_case", "training", "conditions", "takeover"}
        ),
        "rule_id": pipeline.id,
        "rule_name": settings.name,
        "workspace_id": pipeline.workspace_id,
        "revision": pipeline.revision,
        "own_tag": pipeline.slug,
        "serving_name": pipeline.model_name,
        "tags": pipeline.tags,
        "datasets": [{"id": dataset.id, "name": dataset.name} for dataset in added],
        "challenger_model": settings.second_model
        and {"id": settings.second_model.id, "revision": settings.second_model.revision},
        "train_when": {"schedule": settings.schedule and settings.schedule.model_dump()},
        "promotion": {"policy": settings.policy, "k": settings.k},
        "test": _test(conn, pipeline.workspace_id, settings.test),
        "training_defaults": {"learning_rate": recipe.LEARNING_RATES[settings.training.method]} | _TRAINING_DEFAULTS,
        "created_at": pipeline.created_at,
        **dict.fromkeys(("serving_taken_over_by", "paused_reason", "scoring_capped_until")),
    }


def _test(conn: Connection, workspace_id: str, test: TestSettings) -> Json:
    named = [{"id": one, "name": graders.shelf.get(conn, workspace_id, one).content.name} for one in test.graders]
    rubric = test.rubric and {"id": test.rubric, "name": rubrics.find(conn, workspace_id, test.rubric)[1].name}
    return {"graders": named, "rubric": rubric, "min_agreement": test.min_agreement, "fields": test.fields}


def _model(readiness: Readiness) -> Json:
    return {
        "base_model_id": readiness.model.id,
        "base_model_revision": readiness.model.revision,
        "model_kind": readiness.model.kind,
        "model_automatic": readiness.history.pipeline.settings.model is None,
        "model_reason": readiness.model_reason,
    }


def _status(readiness: Readiness) -> Json:
    past, sample_counts, need, step = readiness.history, readiness.sample_counts, readiness.need, readiness.step
    percent, floor = past.pipeline.settings.held_back_percent, readiness.floors.held_back
    held = sample_counts.held_back + sample_counts.drawn.samples
    return {
        "status": step.status,
        "next_reason": " ".join(filter(None, [overview.deleted_data_notice(past), step.reason])),
        "next_due_at": step.until if isinstance(step, next_step.Hold) else None,
        "last_checked_at": clock.now(),
        "holdout": {"percent": percent, "min_rows": floor, "rows": held, "held_before": sample_counts.held_before},
        "holdout_size": held,
        "minimums": {
            "basis": "first_version" if need.first else "new_rows",
            "needed": need.need,
            "have": need.have,
            "short": need.short,
            "message": next_step.shortage(past.pipeline, need) if need.short else "There are enough samples to train.",
            "picked_by_judge": 0 if selection.teacher_of(past.pipeline) else need.unreviewed,
        },
        "chain": _chain(readiness),
        "second_model": _second_model(readiness),
    }


def _chain(readiness: Readiness) -> Json | None:
    past, sample_counts = readiness.history, readiness.sample_counts
    if not past.live:
        return None
    line, deleted = past.lineage(past.live), past.deleted.get(past.live.id)
    return {
        "versions": [training.version for training in line],
        "live_version": past.live.version,
        "learned_samples": sample_counts.learned,
        "not_learned_samples": sample_counts.not_learned,
        "rebuild": deleted
        and {"reason": "conversation_deleted", "conversations": len(deleted), "since": min(deleted.values())},
    }


def _second_model(readiness: Readiness) -> Json | None:
    past, base = readiness.history, readiness.history.pipeline.settings.second_model
    if base is None:
        return None
    state, about, reason = overview.second_model_state(readiness)
    latest = past.latest_version_of(base)
    return {
        "model_id": base.id,
        "state": state,
        "for_training": about and about.number,
        "last_training": max(
            (one.number for one in past.trainings if one.plan.base == base and not one.open), default=None
        ),
        "own_latest_version": latest.version if latest and latest.has_weights else None,
        "reason": reason,
    }


def _auto_scoring(installation: Installation, conn: Connection, readiness: Readiness, where: Where) -> Json | None:
    if installation.settings.judge.model is None:
        return None
    enabled = readiness.history.pipeline.settings.auto_scoring
    status = asdict(auto_scoring.status(installation, conn, readiness))
    return {"enabled": enabled, "threshold": PICK_SCORE, **status, **counts.by_judgement(conn, where)}


def _totals(past: History, entries: list[TrainingDetails], unassigned: Spent) -> Json:
    pending = to_wire(Cost(unassigned))
    parts = [pending, *(to_wire(Cost(entry.spent)) for entry in entries)]
    outcomes, seconds = Counter(entry.outcome for entry in entries), sum(one.is_second for one in past.trainings)
    return {
        "trainings": len(entries),
        "trainings_finished": sum(not one.open for one in past.trainings),
        "trainings_untested": sum(bool(one.result) and not one.open and not one.tested for one in past.trainings),
        "trainings_by_result": {outcome: outcomes[outcome] for outcome in get_args(Outcome)},
        "trainings_by_model": {"main": len(entries) - seconds, "second": seconds},
        "versions": len(past.versions),
        "spent_cents": sum(part["total_cents"] for part in parts),
        "spent_up_to": False,
        "spent_so_far": past.open is not None,
        "scoring_not_yet_in_a_training_cents": pending["total_cents"],
        "spent_parts": {wire: sum(part[name] for part in parts) for wire, name in _SPENT_PARTS.items()},
        "gpu_seconds": sum(round(entry.spent.seconds) for entry in entries),
        "first_training_at": past.trainings[0].created_at if entries else None,
        "last_training_at": past.trainings[-1].created_at if entries else None,
    }
