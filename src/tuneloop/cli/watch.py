"""`tuneloop train` and `tuneloop watch`."""

import time
from typing import Annotated

import typer

from tuneloop.cli import lookup
from tuneloop.cli.api import Json
from tuneloop.cli.exits import ExitCode
from tuneloop.cli.options import AnySlug, Slug, TrainingRef
from tuneloop.cli.session import Session
from tuneloop.cli.views import pipelines, progress, trainings

# From the moment that a training is due, to the moment that it is listed.
_POLLS_TO_START = 10


def train(
    session: Session,
    slug: Slug,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Follow it to its end, as watch does.")] = False,
) -> None:
    """Start a training now, without waiting for the schedule."""
    reply = session.api.post("pipelines", slug, "run")
    pipeline = reply["pipeline"]
    training = pipeline["attempts"][-1]
    if watch:
        _follow(session, pipeline, training)
        return
    session.output.json(reply)
    session.output.say(f"Started training #{training['attempt']} of {pipeline['own_tag']}.")
    session.output.suggest("Follow it", "watch", pipeline["own_tag"])


def watch(
    session: Session,
    slug: AnySlug = None,
    training: TrainingRef = None,
    upcoming: Annotated[bool, typer.Option("--next", help="If none is running, wait until one starts.")] = False,
) -> None:
    """Follow a training to its verdict. The exit code is 0 only if it went live."""
    slug, training = lookup.split(lookup.likeliest_slug(session.api) if slug is None else slug, training)
    if training is None and not lookup.is_training_id(slug):
        training = _await_start(session, slug, upcoming)
    _follow(session, *lookup.training(session.api, slug, training))


def _await_start(session: Session, slug: str, however_long: bool) -> str | None:
    """The number of the training that starts, if one does. After an import that takes a few seconds."""
    pipeline = lookup.pipeline(session.api, slug)
    before, patience, reason = pipeline["attempts_total"], 0, None
    while pipeline["status"] != "running" and pipeline["attempts_total"] == before:
        patience = _POLLS_TO_START if however_long or pipelines.starts_soon(pipeline) else patience - 1
        if patience < 0:
            if before and pipeline["status"] != "needs_review":
                session.output.remark(f"No training is running, so this is the latest. {pipeline['next_reason']}")
            return None
        if reason != (reason := pipeline["next_reason"]):
            session.output.remark(reason)
        time.sleep(progress.POLL_SECONDS)
        pipeline = lookup.pipeline(session.api, slug)
    return str(min(before + 1, pipeline["attempts_total"]))


def _follow(session: Session, pipeline: Json, training: Json) -> None:
    api, output, slug = session.api, session.output, pipeline["own_tag"]
    trainings.show_title(output, slug, training)
    try:
        detail = progress.follow(output.console, api, training["run_id"])
    except KeyboardInterrupt:
        output.suggest("The training goes on. To stop it", "trainings", "cancel", slug, training["attempt"])
        raise
    trainings.show_result(output, api, slug, detail)
    if detail["run"]["state"] != "promoted":
        raise typer.Exit(
            ExitCode.NEEDS_A_DECISION if detail["run"]["state"] == "awaiting_review" else ExitCode.NOT_LIVE
        )
