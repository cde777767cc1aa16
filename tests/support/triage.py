"""A job of JSON answers that only its free-text reason keeps from an encoder, and an engine that reports trials."""

import json
from dataclasses import replace

from tests.support.lessons import row
from tuneloop.models.encoder.bases import ENGLISH, MULTILINGUAL
from tuneloop.models.interface import Trial

TRIALS = [
    Trial("n-grams", None, score=0.75, loss=0.9, rows=70, seconds=0.25),
    Trial("frozen", ENGLISH.id, score=0.875, loss=0.4, rows=70, seconds=3.0, chosen=True),
    Trial("tuned", MULTILINGUAL.id, skipped="It would not fit in the time budget."),
]


def tickets(count=100):
    def ticket(number):
        team = ("billing", "shipping")[number % 2]
        answer = {"team": team, "reason": f"By rule {number + 1000}, I think."}
        return row(f"{team.upper()[:4]}: case {number}", json.dumps(answer))

    return [ticket(number) for number in range(count)]


def report_trials(server):
    """From now on an encoder's training ends as a frozen one does: with `TRIALS`, and no steps."""
    train = server.engine.train

    def choose(job, on_step, keep_going):
        if job.start.base.kind != "encoder":
            return train(job, on_step, keep_going)
        return replace(train(job, lambda step: None, keep_going), steps=[], kept_step=0, trials=TRIALS)

    server.engine.train = choose
