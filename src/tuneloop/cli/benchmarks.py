"""`tuneloop benchmarks`."""

from itertools import islice
from typing import Annotated, Literal

import typer

from tuneloop.base.errors import Invalid
from tuneloop.cli import completion, names
from tuneloop.cli.api import Json, given
from tuneloop.cli.options import AnySlug, Limit, Offset, Slug, Yes
from tuneloop.cli.sample_filters import SampleFilters
from tuneloop.cli.screen import Screen
from tuneloop.cli.session import Session, command
from tuneloop.cli.views import words

app = typer.Typer(no_args_is_help=True, help="Freeze questions, and measure every training on them.")

_FEWEST = 20

Name = Annotated[str, typer.Argument(help="The benchmark's name or ID.", autocompletion=completion.benchmarks)]


@app.command()
@command
def create(
    session: Session,
    filters: SampleFilters,
    name: Annotated[str, typer.Argument(help="A name for it.")],
    slug: AnySlug = None,
    size: Annotated[int, typer.Option(min=_FEWEST, max=200, help="The most questions.")] = 50,
    sample: Annotated[list[str] | None, typer.Option(metavar="ID", help="These samples. Repeatable.")] = None,
    check: Annotated[Literal["judge", "exact"], typer.Option(help="How answers are scored.")] = "judge",
) -> None:
    """Freeze the newest matching samples that have a right answer, and that the pipeline does not use yet."""
    api, screen = session.api, session.screen
    query = filters.query(api, slug)
    if sample and query:
        raise Invalid("--sample names the questions itself. Leave out the pipeline and the filters.")
    if not sample:
        matching = api.each("traces", "traces", **query, signalled=filters.feedback is None)
        sample = [one["id"] for one in islice(filter(_fit_to_ask, matching), size)]
        if slug and len(sample) < _FEWEST:
            raise Invalid(
                f"A benchmark needs {_FEWEST} samples with a right answer that {slug} neither trains nor is tested "
                f"on, and there are {len(sample)}. Import or review more, or name them with --sample."
            )
    reply = api.post("benchmarks", body={"name": name, "source": {"trace_ids": sample}, "check": check})
    screen.json(reply)
    made = reply["benchmark"]
    screen.say(f"Froze {made['item_count']} questions as {made['name']}. No pipeline trains on them from now on.")
    screen.warn(made["notes"])
    screen.suggest("Measure a pipeline on it", "benchmarks", "attach", made["name"], slug or "SLUG")


@app.command("list")
@command
def list_benchmarks(session: Session, slug: AnySlug = None) -> None:
    """List the benchmarks, or those attached to a pipeline."""
    if slug is not None:
        _show_attached(session.screen, session.api.get("pipelines", slug, "benchmarks"))
        return
    every = list(session.api.each("benchmarks", "benchmarks"))
    session.screen.json({"benchmarks": every, "total": len(every)})
    rows = [
        (one["name"], one["item_count"], one["check"], one["status"], words.when(one["created_at"])) for one in every
    ]
    session.screen.table(("benchmark", "questions", "check", "state", "made"), rows, empty="There is no benchmark yet.")


@app.command()
@command
def show(session: Session, benchmark: Name, limit: Limit = 20, offset: Offset = 0) -> None:
    """Show each training's score on a benchmark, newest first."""
    screen, found = session.screen, names.benchmark(session.api, benchmark)
    page = session.api.some("points", "benchmarks", found["id"], "history", limit=limit, offset=offset)
    screen.json({"benchmark": found} | page)
    screen.say(found["name"], style="bold")
    screen.fields(
        {"ID": found["id"], "questions": found["item_count"], "check": found["check"], "state": found["status"]}
    )
    screen.warn(found["notes"])
    screen.console.print()
    screen.table(
        ("pipeline", "#", "version", "score", "opponent", "change"),
        [
            (
                one["rule_name"],
                str(one["attempt_no"]),
                words.version(one["version"]),
                words.score(one["candidate_score"]) or one["status_reason"],
                words.score(one["incumbent_score"]),
                words.score(one["score_delta"], "+"),
            )
            for one in page["points"]
        ],
        empty="No training has been measured on it yet.",
    )
    screen.warn(f"{one['rule_name']} #{one['attempt_no']}: {one['note']}" for one in page["points"] if one["note"])
    screen.more(len(page["points"]), page["total"])


@app.command()
@command
def questions(session: Session, benchmark: Name, limit: Limit = 200, offset: Offset = 0) -> None:
    """List a benchmark's questions and their right answers."""
    found = names.benchmark(session.api, benchmark)
    page = session.api.some("items", "benchmarks", found["id"], "items", limit=limit, offset=offset)
    session.screen.json(page)
    rows = [
        (one["ordinal"], words.question(one["prompt"]) if one["prompt"] else "(erased)", words.right_answer(one))
        for one in page["items"]
    ]
    session.screen.table(("", "question", "right answer"), rows)
    session.screen.more(len(rows), page["total"])


@app.command()
@command
def attach(
    session: Session,
    benchmark: Name,
    slug: Slug,
    priority: Annotated[int | None, typer.Option(min=1, help="1 is the primary.", show_default="last")] = None,
) -> None:
    """Measure a pipeline's later trainings on a benchmark, or move one that is attached to another --priority."""
    api, route = session.api, ("pipelines", slug, "benchmarks")
    chosen = names.benchmark(api, benchmark)["id"]
    if priority and any(one["attached"] and one["benchmark_id"] == chosen for one in api.get(*route)["benchmarks"]):
        reply = api.put(*route, chosen, body={"priority": priority})
    else:
        reply = api.post(*route, body=given(benchmark_id=chosen, priority=priority))
    _show_attached(session.screen, reply)
    if reply["promotion_policy"]["policy"] == "holdout":
        session.screen.suggest("Let it decide what goes live too", "pipelines", "edit", slug, "--policy", "all")


@app.command()
@command
def detach(session: Session, benchmark: Name, slug: Slug) -> None:
    """Stop measuring a pipeline on a benchmark. Its scores stay."""
    chosen = names.benchmark(session.api, benchmark)["id"]
    _show_attached(session.screen, session.api.delete("pipelines", slug, "benchmarks", chosen))


@app.command()
@command
def retire(session: Session, benchmark: Name, yes: Yes = False) -> None:
    """Take a benchmark out of use for good. Its scores stay."""
    found = names.benchmark(session.api, benchmark)
    session.screen.confirm(f"This retires {found['name']} for good, and takes it off every pipeline.", yes=yes)
    session.screen.json(session.api.post("benchmarks", found["id"], "retire"))
    session.screen.say(f"Retired {found['name']}.")


def _fit_to_ask(sample: Json) -> bool:
    return sample["feedback"] != "bad" and sample.get("state", {}).get("state") not in (
        "learned",
        "trained",
        "held_back",
    )


def _show_attached(screen: Screen, reply: Json) -> None:
    screen.json(reply)
    rows = [
        (one["priority"], one["name"], one["item_count"], one["check"])
        for one in reply["benchmarks"]
        if one["attached"]
    ]
    screen.table(("priority", "benchmark", "questions", "check"), rows, empty="No benchmark is attached.")
