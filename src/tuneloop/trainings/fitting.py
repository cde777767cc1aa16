"""The first step of a training: the engine fits an adapter to its rows."""

import time
from contextlib import suppress

from tuneloop.errors import Unavailable
from tuneloop.models.interface import Step, TrainingJob, Weights
from tuneloop.store.rows import to_json
from tuneloop.trainings import curves, records, rows, weights
from tuneloop.trainings.costs import Meter
from tuneloop.trainings.records import Progress, Result
from tuneloop.trainings.shift import Shift

_REPORT_SECONDS = 1.0


def run(shift: Shift) -> None:
    site, plan = shift.site, shift.training.plan
    if shift.training.result:
        return
    with shift.writing() as (conn, training):
        resumed = training.state == "training"
        reason = "It resumed after an interruption." if resumed else f"It is learning from {plan.rows:,} samples."
        records.move(conn, training, "training", reason)
        start = weights.of(site, records.by_id(conn, plan.parent_id)) if plan.parent_id else Weights(plan.base)
        to_train, to_practise = (rows.of_training(conn, training.id, use) for use in ("train", "practice"))
        steps = {step.number: step for step in curves.load(conn, training.id)}
    job = TrainingJob(
        start,
        rows.examples(site.db, to_train),
        rows.examples(site.db, to_practise),
        plan.recipe,
        site.artifacts.checkpoints(training.id),
        site.artifacts.adapter(training.id),
    )
    meter = Meter(site.settings.prices, training.pipeline_id, "training", training_id=training.id).start_clock()
    reported = 0.0

    def on_step(step: Step) -> None:
        nonlocal reported
        steps[step.number] = step
        if time.monotonic() - reported >= _REPORT_SECONDS:
            reported = time.monotonic()
            # Progress is not worth a training: one that cannot be written is skipped.
            with suppress(Unavailable):
                shift.report(Progress("training", step.number, step.of, step.train_loss), meter)
                with shift.writing(quiet=True) as (conn, _):
                    curves.save(conn, training.id, list(steps.values()))

    try:
        trained = site.engine.train(job, on_step, shift.keep_going)
    finally:
        with site.db.writing(quiet=True) as conn:
            meter.save(conn)
    loss = next((step.practice_loss for step in trained.steps if step.number == trained.kept_step), None)
    result = Result(len(trained.steps), trained.kept_step, loss)
    with shift.writing() as (conn, training):
        curves.save(conn, training.id, trained.steps)
        reason = f"It trained for {result.steps:,} steps and kept step {result.kept_step:,}."
        records.move(conn, training, "trained", reason, result=to_json(result), has_weights=True, progress=None)
    site.artifacts.delete_checkpoints(training.id)
