"""Trainings as they go on the wire, where one is an attempt or a run, and its opponent is the incumbent."""

from dataclasses import asdict

from tuneloop.api import task_views
from tuneloop.api.common import Json
from tuneloop.costs.meter import Spent
from tuneloop.evaluation.policies import BenchmarkResult
from tuneloop.evaluation.reports import Report
from tuneloop.evaluation.verdict import Verdict
from tuneloop.models import kinds
from tuneloop.models.interface import Base
from tuneloop.operations.overview import TrainingDetails
from tuneloop.trainings import action_rules
from tuneloop.trainings.records import SYSTEM, Plan, Result, State, Training

STATES: dict[State, str] = {
    "queued": "built",
    "training": "training",
    "trained": "checkpoint_ready",
    "testing": "evaluating",
    "waiting": "awaiting_review",
    "version": "promoted",
    "rolled_back": "rolled_back",
    "turned_down": "rejected",
    "rejected": "rejected",
    "expired": "expired",
    "superseded": "superseded",
    "cancelled": "cancelled",
    "over_limit": "budget_stopped",
    "failed": "failed",
}
_DECISIONS = {
    "turned_down": "auto_rejected",
    "rejected": "rejected",
    "expired": "expired",
    "rolled_back": "rolled_back",
}
_ATTEMPT_TRIGGERS = {"samples": "data", "second_model": "challenger"}
_RUN_TRIGGERS = {"samples": "rows", "schedule": "cadence", "second_model": "challenger"}
_FROM_BASE = {
    "second_model": "challenger",
    "changed_settings": "model_cannot_build_on",
    "never_continues": "model_cannot_build_on",
}
_FIGURES = {
    "rows_scored": "rows_scored",
    "rows_failed": "rows_failed",
    "wins": "wins",
    "losses": "losses",
    "ties": "ties",
    "win_rate": "win_rate",
    "incumbent_mean": "opponent_mean",
    "candidate_mean": "candidate_mean",
    "judge_incumbent_mean": "opponent_mean",
    "judge_candidate_mean": "candidate_mean",
    "mean_delta": "mean_change",
    "incumbent_passed": "opponent_passed",
    "candidate_passed": "candidate_passed",
}
# Nothing is rented, so nothing is queued for, booked, estimated or given back.
_NO_RENTAL: Json = {
    "billed_candidate_up_to": False,
    "cost_up_to": False,
    "cost_includes_candidate_ceiling": False,
    "comparison_returned_cents": 0,
}
_NEVER_SET = (
    *("recipe_note", "recipe_of_version", "next_poll_at", "train_dataset_id", "holdout_dataset_id", "job_status"),
    *("queue_deadline_at", "candidate_name", "candidate_status", "candidate_deadline_at", "candidate_cleanup_at"),
    "auto_promote_at",
)


def figures(verdict: Verdict | None) -> Json:
    found = {wire: getattr(verdict, name) if verdict else None for wire, name in _FIGURES.items()}
    for side in ("incumbent", "candidate"):
        found[f"{side}_pass_rate"] = found[f"{side}_passed"] / found["rows_scored"] if found["rows_scored"] else None
    return found


def cost(spent: Spent) -> Json:
    parts = {
        "training_cents": round(spent.cents["training"]),
        "comparison_cents": round(spent.cents["testing"]),
        "scoring_cents": round(spent.cents["judging"]),
        "benchmark_cents": round(spent.cents["benchmark"]),
        "sample_scoring_cents": round(spent.cents["scoring"]),
    }
    return parts | {"total_cents": sum(parts.values()), "up_to": False, "comparison_returned_cents": 0}


def serving(name: str, version: Training | None) -> Json:
    return {
        "kind": "deployment" if version else "serverless_slug",
        "name": name,
        "deployment_id": version and version.id,
    }


def decision(training: Training) -> str | None:
    if training.state == "version":
        return "auto_promoted" if training.decided_by == SYSTEM else "promoted"
    return _DECISIONS.get(training.state)


def lineage(entry: TrainingDetails) -> Json:
    plan = entry.training.plan
    return {
        "trained_from": "versions" if plan.parent_id else "base",
        "built_on": plan.built_on,
        "served_as": "adapter",
        "new_samples": plan.new,
        "carried_samples": plan.carried,
        "carried_from_attempts": plan.carried_from,
        "replayed_samples": plan.replayed,
        "learned_before": plan.learned_before,
        "rebuild": plan.trigger == "rebuild",
        "learned_deleted_conversation": entry.training.id in entry.history.deleted,
        "from_base_reason": plan.from_base and _FROM_BASE.get(plan.from_base, plan.from_base),
    }


def standing(entry: TrainingDetails) -> Json:
    """Which model it trained, on which version, against which, and the bar that it missed."""
    plan, verdict, opponent = entry.training.plan, entry.verdict, entry.opponent
    missed = verdict.first_missed if verdict else None
    return {
        "model_role": "second" if entry.training.is_second else "main",
        "builds_on_version": plan.built_on[-1] if plan.built_on else None,
        "compared_with": entry.test and _opponent_kind(entry.test),
        "compared_with_version": opponent and opponent.version,
        "missed_bar": verdict
        and missed
        and {"key": missed.key, "what": verdict.reason, "needed": missed.needed, "got": missed.got},
        "explanation": asdict(entry.explanation),
    }


def attempt(entry: TrainingDetails) -> Json:
    training, plan, spent = entry.training, entry.training.plan, entry.spent
    return {
        **_shared(entry),
        **standing(entry),
        **figures(entry.verdict),
        "attempt": training.number,
        "run_id": training.id,
        "trigger": _ATTEMPT_TRIGGERS.get(plan.trigger, plan.trigger),
        "method": plan.recipe.method,
        "outcome": entry.outcome,
        "version": training.version,
        "reason": training.reason,
        "sample_scored": spent.scored,
        "sample_picked": spent.picked,
        "train_rows_by_judge": plan.unreviewed,
    }


def active_run(entry: TrainingDetails) -> Json:
    training = entry.training
    return attempt(entry) | {
        "since": training.state_since,
        "started_at": training.created_at,
        "will_be_version": len(entry.history.versions) + 1,
        "competed": training.tested,
    }


def version(entry: TrainingDetails, primary_benchmark_id: str | None) -> Json:
    training = entry.training
    run = entry.reports.get(primary_benchmark_id) if primary_benchmark_id else None
    return attempt(entry) | {
        "deployment_id": training.id if training.has_weights else None,
        "is_live": training == entry.history.live,
        "promoted_at": training.live_at,
        "compared_at": entry.test and entry.test.created_at,
        "benchmark_score": run and run.whole and run.whole.candidate_mean,
        "benchmark_rows": run and run.verdict and run.verdict.rows_scored,
        "benchmark_rows_total": run and run.size,
        "benchmark_status": run and run.status,
        "benchmark_comparable": bool(run and run.whole),
    }


def run(entry: TrainingDetails) -> Json:
    training, plan, result, pipeline = (
        entry.training,
        entry.training.plan,
        entry.training.result,
        entry.history.pipeline,
    )
    parts, replaced = cost(entry.spent), entry.history.find(training.replaced_id)
    return {
        **dict.fromkeys(_NEVER_SET),
        **_shared(entry),
        "id": training.id,
        "rule_id": pipeline.id,
        "rule_name": pipeline.settings.name,
        "workspace_id": training.workspace_id,
        "rule_revision": plan.revision,
        "trigger": _RUN_TRIGGERS.get(plan.trigger, plan.trigger),
        "model_role": "second" if training.is_second else "main",
        **task_views.task(plan.task),
        "recipe": _recipe(plan),
        "trials": trials(result),
        "fired_reason": plan.why,
        "state_entered_at": training.state_since,
        "updated_at": training.state_since,
        "attempts": training.lease,
        "error_code": training.error_code,
        "error_next_step": training.error_code and entry.explanation.next,
        "billed_training_cents": parts["training_cents"],
        "billed_candidate_cents": parts["comparison_cents"],
        "spent_eval_cents": parts["scoring_cents"],
        "benchmark_spent_cents": parts["benchmark_cents"],
        "training_job_id": training.id,
        "attempt_no": training.number,
        "checkpoint_step": result and result.kept_step,
        "training_eval_loss": result and result.practice_loss,
        "trained_steps": result and result.steps,
        "training_summary": result and result.summary(plan.rows),
        "candidate_deployment_id": training.id if training.version else None,
        "candidate_seq": 0,
        "benchmark_run_id": next((report.id for report in entry.reports.values() if report.benchmark_id), None),
        "alias_name": pipeline.model_name if training.version else None,
        "alias_written_at": training.live_at,
        "serving_before": replaced and serving(pipeline.model_name, replaced),
        "rollback_available_until": replaced and action_rules.rollback_deadline(training),
        "decided_by": training.decided_by,
        "review_deadline_at": action_rules.review_deadline(training),
    }


def _recipe(plan: Plan) -> Json:
    kind = kinds.of(plan.base)
    values = kind.values(plan.recipe)
    return {
        **{name: values[name] for name in ("learning_rate", "lora_rank", "lora_alpha", "seed")},
        "num_train_epochs": values["epochs"],
        "method": plan.recipe.method,
        "custom": plan.custom_recipe,
        "description": kind.describe(plan.recipe),
    }


def trials(result: Result | None) -> list[Json]:
    """The candidates that a training chose among."""
    return [asdict(trial) for trial in result.trials] if result else []


def promotion(entry: TrainingDetails) -> Json | None:
    assessment, verdict = entry.training.assessment, entry.verdict
    if not (assessment and verdict):
        return None
    test = dict.fromkeys(("benchmark_id", "benchmark_name", "benchmark_run_id", "items_digest", "priority")) | {
        "kind": "holdout",
        "weight": 1.0,
        "delta": verdict.mean_change,
        "outcome": "worse" if verdict.worse else verdict.outcome,
        "reason": verdict.reason,
    }
    measurements = [
        {
            "kind": "benchmark",
            "benchmark_id": result.id,
            "benchmark_name": result.name,
            "benchmark_run_id": entry.reports[result.id].id if result.id in entry.reports else None,
            "items_digest": None,
            "priority": result.priority,
            "weight": result.weight,
            "delta": result.change,
            "outcome": result.outcome,
            "reason": benchmark_sentence(result),
            "within_chance": result.within_chance,
        }
        for result in assessment.benchmarks
    ]
    return {
        "policy": assessment.policy,
        "k": assessment.k,
        "verdict": verdict.outcome,
        "decided_by": assessment.policy,
        "reason": assessment.ruling.reason,
        "auto_promote_allowed": assessment.ruling.action == "go_live",
        "weighted_delta": assessment.ruling.weighted_change,
        "measurements": [test, *measurements],
    }


def benchmark_sentence(result: BenchmarkResult) -> str:
    if result.change is None:
        return f"{result.name} has no score. {result.note or 'Not every question of it was scored.'}"
    luck = ", which is within chance" if result.within_chance else ""
    tally = f"{result.wins} won and {result.losses} lost"
    return (
        f"On {result.name} the score changed by {result.change:+.3f}, with {tally}{luck}. {result.note or ''}".strip()
    )


def model_ref(base: Base) -> Json:
    return {"id": base.id, "revision": base.revision}


def _opponent_kind(test: Report) -> str:
    return "version" if test.opponent_id else "commonest_answer" if test.faces_commonest else "original"


def _shared(entry: TrainingDetails) -> Json:
    training, plan, parts = entry.training, entry.training.plan, cost(entry.spent)
    untested = None if training.open else "not_evaluated"
    return {
        **_NO_RENTAL,
        "seq": training.number,
        "state": STATES[training.state],
        "progress": training.progress and asdict(training.progress),
        "base_model_id": plan.base.id,
        "model_kind": plan.base.kind,
        "model_family": plan.family,
        "train_rows": plan.rows,
        "holdout_rows": plan.held_back,
        "lineage": lineage(entry),
        "trained_on": plan.selection,
        "tested": training.tested,
        "verdict": entry.verdict.outcome if entry.verdict and training.tested else untested,
        "evaluation_id": entry.test and entry.test.id,
        "checkpoint_id": training.id if training.has_weights else None,
        "decision": decision(training),
        "decided_at": training.decided_at,
        "version_no": training.version,
        "last_reason": training.reason,
        "last_error": training.error_code and training.reason,
        "gpu_seconds": round(entry.spent.seconds),
        "cost_cents": parts["total_cents"],
        "sample_scoring_cents": parts["sample_scoring_cents"],
        "created_at": training.created_at,
        "finished_at": None if training.open else training.live_at or training.state_since,
    }
