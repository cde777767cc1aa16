"""The first step of a training: the engine fits a model to its rows."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from tuneloop.base.errors import Unavailable
from tuneloop.costs.meter import Meter
from tuneloop.evaluation import grading
from tuneloop.models.interface import AnyRecipe, Reward, Step, TrainingJob, TrainingOutcome, Weights
from tuneloop.prompts.tasks import Task
from tuneloop.store.artifacts import StagedAdapter
from tuneloop.store.queries import to_json
from tuneloop.trainings import judge_setup, records, rows, weights
from tuneloop.trainings.records import Progress, Result
from tuneloop.trainings.run.context import RunContext, mark_resumed

_REPORT_SECONDS = 1.0


def run(context: RunContext) -> None:
    if context.training.result:
        return
    installation, training = context.installation, context.training
    job = _job(context)
    with suppress(Unavailable):  # Without them it starts again, which is better than not at all.
        installation.artifacts.fetch_checkpoints(training.id)
    meter = Meter(installation.settings.prices, training.pipeline_id, "training", training_id=training.id).start_clock()
    try:
        trained = installation.engine.train(job, _reporter(context, meter), context.keep_going)
    finally:
        with suppress(Unavailable), installation.db.writing() as conn:
            meter.save(conn)
    # Retried here, since starting the step again would repeat all of the work.
    staged = context.retrying(lambda: installation.artifacts.stage(training.id, job.output))
    context.retrying(lambda: _record(context, trained, staged))
    installation.artifacts.delete_checkpoints(training.id)


def _job(context: RunContext) -> TrainingJob[AnyRecipe]:
    installation, plan = context.installation, context.training.plan
    with context.writing() as (conn, training):
        if not training.held_up:
            resumed = training.state == "training"
            reason = "It resumed after an interruption." if resumed else f"It is learning from {plan.rows:,} samples."
            records.move(conn, training, "training", reason)
        start = weights.of(installation, records.by_id(conn, plan.parent_id)) if plan.parent_id else Weights(plan.base)
        to_train, to_validate = (rows.of_training(conn, training.id, use) for use in ("train", "practice"))
    method, reward = plan.recipe.method, None
    if method == "grpo":
        max_tokens = judge_setup.max_answer_tokens(installation, context.training)
        reward = Reward(partial(grading.reward, plan.graders), max_tokens)
    return TrainingJob(
        start,
        rows.examples(installation.db, method, to_train),
        rows.examples(installation.db, method, to_validate),
        plan.recipe,
        installation.artifacts.checkpoints(training.id),
        installation.artifacts.draft(training.id, training.lease),
        reward,
        # A plan from before tasks has none, and its version must not lose its closed set for that.
        plan.task or judge_setup.criteria_of(installation, training.id).task or Task("text"),
    )


def _reporter(context: RunContext, meter: Meter) -> Callable[[Step], None]:
    with context.installation.db.reading() as conn:
        steps = {step.number: step for step in records.loss_curve(conn, context.training.id)}
    reported, furthest = 0.0, max(steps, default=0)

    def on_step(step: Step) -> None:
        nonlocal reported
        steps[step.number] = step
        if time.monotonic() - reported >= _REPORT_SECONDS:
            # Progress is not worth a training: one that cannot be written is skipped.
            with suppress(Unavailable):
                context.report_progress(Progress("training", step.number, step.of, step.train_loss), meter)
                with context.writing() as (conn, training):
                    records.save_loss_curve(conn, training.id, list(steps.values()))
                    if step.number > furthest:
                        mark_resumed(conn, training)
                context.installation.artifacts.share_checkpoints(training.id)
            reported = time.monotonic()

    return on_step


def _record(context: RunContext, trained: TrainingOutcome, staged: StagedAdapter) -> None:
    loss = next((step.practice_loss for step in trained.steps if step.number == trained.kept_step), None)
    result = Result(len(trained.steps), trained.kept_step, loss, tuple(trained.trials), trained.no_time_for)
    with context.writing() as (conn, training):
        if training.result:  # An earlier try was committed, though its answer was lost.
            return
        context.installation.artifacts.adopt(training.id, staged)
        records.save_loss_curve(conn, training.id, trained.steps)
        reason = result.summary(training.plan.rows)
        stored: dict[str, Any] = {"has_weights": True, "weights_digest": staged.digest, "weights_bytes": staged.size}
        records.move(conn, training, "trained", reason, result=to_json(result), progress=None, **stored)
