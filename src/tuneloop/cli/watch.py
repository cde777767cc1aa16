"""`tuneloop train` and `tuneloop watch`."""

import time
from typing import Annotated

import typer

from tuneloop.cli import names
from tuneloop.cli.api import Json
from tuneloop.cli.exits import Exit
from tuneloop.cli.options import AnySlug, Slug, Which
from tuneloop.cli.session import Session, command
from tuneloop.cli.views import pipelines, progress, trainings

# From the moment that a training is due, to the moment that it is listed.
_POLLS_TO_START = 10


@command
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
    session.screen.json(reply)
    session.screen.say(f"Started training #{training['attempt']} of {pipeline['own_tag']}.")
    session.screen.suggest("Follow it", "watch", pipeline["own_tag"])


@command
def watch(
    session: Session,
    slug: AnySlug = None,
    training: Which = None,
    upcoming: Annotated[bool, typer.Option("--next", help="If none is running, wait until one starts.")] = False,
) -> None:
    """Follow a training to its verdict. The exit code is 0 only if it went live."""
    slug, training = names.split(names.likeliest_slug(session.api) if slug is None else slug, training)
    if training is None and not names.is_training_id(slug):
        training = _await_start(session, slug, upcoming)
    _follow(session, *names.training(session.api, slug, training))


def _await_start(session: Session, slug: str, however_long: bool) -> str | None:
    """The number of the training that starts, if one does. After an import that takes a few seconds."""
    pipeline = names.pipeline(session.api, slug)
    before, patience, reason = pipeline["attempts_total"], 0, None
    while pipeline["status"] != "running" and pipeline["attempts_total"] == before:
        patience = _POLLS_TO_START if however_long or pipelines.starts_soon(pipeline) else patience - 1
        if patience < 0:
            if before and pipeline["status"] != "needs_review":
                session.screen.remark(f"No training is running, so this is the latest. {pipeline['next_reason']}")
            return None
        if reason != (reason := pipeline["next_reason"]):
            session.screen.remark(reason)
        time.sleep(progress.POLL_SECONDS)
        pipeline = names.pipeline(session.api, slug)
    return str(min(before + 1, pipeline["attempts_total"]))


def _follow(session: Session, pipeline: Json, training: Json) -> None:
    api, screen, slug = session.api, session.screen, pipeline["own_tag"]
    trainings.show_title(screen, slug, training)
    try:
        detail = progress.follow(screen.console, api, training["run_id"])
    except KeyboardInterrupt:
        screen.suggest("The training goes on. To stop it", "trainings", "cancel", slug, training["attempt"])
        raise
    trainings.show_result(screen, api, slug, detail)
    if detail["run"]["state"] != "promoted":
        raise typer.Exit(Exit.NEEDS_A_DECISION if detail["run"]["state"] == "awaiting_review" else Exit.NOT_LIVE)
