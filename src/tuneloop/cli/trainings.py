"""`tuneloop trainings`."""

from typing import Annotated, Literal

import typer

from tuneloop.base.errors import NotFound
from tuneloop.cli import completion, lookup
from tuneloop.cli.api import Api, Json, given
from tuneloop.cli.options import AnySlug, Limit, Offset, Reason, Slug, TrainingRef, Yes
from tuneloop.cli.session import CommandGroup, Session
from tuneloop.cli.views import formats
from tuneloop.cli.views import trainings as views

app = CommandGroup(help="Read trainings and their tests, and decide what goes live.")

_ONLY: dict[str | None, Json] = {
    None: {},
    "better": {"winner": "candidate"},
    "worse": {"winner": "serving"},
    "tied": {"winner": "tie"},
    "wrong": {"candidate_passed": False},
    "unscored": {"status": "failed"},
}


@app.command("list")
def list_trainings(session: Session, slug: AnySlug = None, limit: Limit = 20, offset: Offset = 0) -> None:
    """List a pipeline's trainings, or every pipeline's, newest first."""
    api, output = session.api, session.output
    page = api.some("runs", "training-runs", rule_id=slug, limit=limit, offset=offset)
    output.json(page)
    slugs = {pipeline["rule_id"]: pipeline["own_tag"] for pipeline in lookup.pipelines(api)}
    rows = [[slugs.get(run["rule_id"]), *views.row(run["attempt"])] for run in page["runs"]]
    output.table(("pipeline", *views.HEADERS), rows, empty="There is no training yet.")
    output.more(len(rows), page["total"])


@app.command()
def show(session: Session, slug: Slug, training: TrainingRef = None) -> None:
    """Show its timeline, loss, verdict and what got worse."""
    api, output = session.api, session.output
    pipeline, found = lookup.training(api, slug, training)
    detail = api.get("training-runs", found["run_id"])
    views.show_title(output, pipeline["own_tag"], found)
    views.show_history(output, detail)
    views.show_result(output, api, pipeline["own_tag"], detail)


@app.command()
def answers(
    session: Session,
    slug: Slug,
    training: TrainingRef = None,
    only: Annotated[
        Literal["better", "worse", "tied", "wrong", "unscored"] | None, typer.Option(help="How the new model did.")
    ] = None,
    search: Annotated[str | None, typer.Option(metavar="TEXT", help="Only those that hold this text.")] = None,
    benchmark: Annotated[
        str | None, typer.Option(help="On this benchmark, not the test.", autocompletion=completion.benchmarks)
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Whole texts, with the scores and their reasons.")] = False,
    limit: Limit = 20,
    offset: Offset = 0,
) -> None:
    """Show both models' answers to the test's questions."""
    api, output = session.api, session.output
    pipeline, found = lookup.training(api, slug, training)
    report = _report(api, found, benchmark)
    page = api.some("items", *report, "items", q=search, **_ONLY[only], limit=limit, offset=offset)
    output.json(page)
    (views.show_answers_in_full if full and page["items"] else views.show_answers)(output, page["items"])
    output.more(len(page["items"]), page["total"])
    if found["losses"] and not (only or benchmark):
        named = pipeline["own_tag"], found["attempt"]
        output.suggest(f"The {found['losses']:,} that got worse", "trainings", "answers", *named, "--only", "worse")


@app.command()
def compare(
    session: Session,
    slug: Slug,
    first: Annotated[str, typer.Argument(help="A training's number (3), version (v2) or ID.")],
    second: TrainingRef = None,
    only: Annotated[Literal["higher", "lower", "same"] | None, typer.Option(help="List these questions.")] = None,
    limit: Limit = 20,
    offset: Offset = 0,
) -> None:
    """Compare two trainings on the questions that they share."""
    api, output = session.api, session.output
    (pipeline, a), (_, b) = lookup.training(api, slug, first), lookup.training(api, slug, second)
    route = "pipelines", pipeline["rule_id"], "attempts", "compare"
    found = api.some("items", *route, a=a["run_id"], b=b["run_id"], filter=only, limit=limit, offset=offset)
    output.json(found)
    views.show_comparison(output, found)
    if only:
        views.show_compared_questions(output, api, found)
    elif found["shared_sample"]["lower"]:
        named = pipeline["own_tag"], a["attempt"], b["attempt"]
        output.suggest("Those that fell", "trainings", "compare", *named, "--only", "lower")


@app.command()
def promote(
    session: Session,
    slug: Slug,
    training: TrainingRef = None,
    force: Annotated[bool, typer.Option("--force", help="Although it was not shown to be better.")] = False,
    yes: Yes = False,
) -> None:
    """Put a training that waits for a person live."""
    pipeline, found = lookup.training(session.api, slug, training)
    body = {"force": force, "expected_revision": pipeline["revision"]}
    _act(session, pipeline, found, "promote", body, "puts {} live against its results" if force else None, yes)


@app.command()
def reject(session: Session, slug: Slug, training: TrainingRef = None, reason: Reason = None, yes: Yes = False) -> None:
    """Turn down a training that waits for a person."""
    found = lookup.training(session.api, slug, training)
    _act(session, *found, "reject", given(reason=reason), "rejects {}, which then can never go live", yes)


@app.command()
def retest(session: Session, slug: Slug, training: TrainingRef = None) -> None:
    """Give a training that ended without scores another test."""
    _act(session, *lookup.training(session.api, slug, training), "retest")


@app.command()
def cancel(session: Session, slug: Slug, training: TrainingRef = None, reason: Reason = None, yes: Yes = False) -> None:
    """Stop a training. Its samples go into the next one."""
    _act(session, *lookup.training(session.api, slug, training), "cancel", given(reason=reason), "stops {}", yes)


@app.command()
def rollback(
    session: Session,
    slug: Slug,
    training: Annotated[str | None, typer.Argument(help="Only if this one is live: v2, or its number.")] = None,
    reason: Reason = None,
    yes: Yes = False,
) -> None:
    """Take the live version out, and put back what answered before it."""
    found = lookup.training(session.api, slug, training, default="live")
    _act(session, *found, "rollback", given(reason=reason), "takes {} out, and puts back what answered before", yes)


def _report(api: Api, training: Json, benchmark: str | None) -> tuple[str, str]:
    if benchmark is None:
        if not training["evaluation_id"]:
            raise NotFound(f"Training #{training['attempt']} has not been tested. {training['reason']}")
        return "evaluations", training["evaluation_id"]
    wanted = lookup.benchmark(api, benchmark)
    for run in api.get("training-runs", training["run_id"])["benchmark_runs"]:
        if run["benchmark_id"] == wanted["id"]:
            return "benchmark-runs", run["run_id"]
    raise NotFound(f"Training #{training['attempt']} was not measured on {wanted['name']}.")


def _act(
    session: Session,
    pipeline: Json,
    training: Json,
    action: str,
    body: Json | None = None,
    warning: str | None = None,
    yes: bool = False,
) -> None:
    api, output, slug = session.api, session.output, pipeline["own_tag"]
    version = f" ({formats.version(training['version'])})" if training["version"] else ""
    label = f"training #{training['attempt']}{version} of {slug}"
    # Nobody is asked about what the server is going to refuse.
    if warning and api.get("training-runs", training["run_id"])["available_actions"][action]:
        output.confirm(f"This {warning.format(label)}.", yes=yes)
    reply = api.post("training-runs", training["run_id"], action, body=body)
    output.json(reply)
    explanation = api.get("training-runs", training["run_id"])["explanation"]
    output.say(f"{explanation['headline']}: {label}.", explanation["next"])
    if action == "rollback":
        now = lookup.pipeline(api, slug)
        output.say(
            f"{formats.version(now['live_version']) or now['takeover']['model']} answers to {now['serving_name']}."
        )
    if action == "retest":
        output.suggest("Follow it", "watch", slug, training["attempt"])
    elif action == "promote":
        output.suggest("Ask it", "ask", slug, "QUESTION")
    else:
        output.suggest("See what comes next", "status", slug)
