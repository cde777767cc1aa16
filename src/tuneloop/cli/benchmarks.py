"""`tuneloop benchmarks`."""

from itertools import islice
from typing import Annotated, Literal

import typer

from tuneloop.base.errors import Invalid
from tuneloop.cli import completion, lookup
from tuneloop.cli.api import Json, given
from tuneloop.cli.options import AnySlug, Limit, Offset, Slug, Yes
from tuneloop.cli.output import Output
from tuneloop.cli.sample_options import SampleFilters
from tuneloop.cli.session import CommandGroup, Session
from tuneloop.cli.views import formats

app = CommandGroup(help="Freeze questions, and measure every training on them.")

_MIN_QUESTIONS = 20

Name = Annotated[str, typer.Argument(help="The benchmark's name or ID.", autocompletion=completion.benchmarks)]


@app.command()
def create(
    session: Session,
    filters: SampleFilters,
    name: Annotated[str, typer.Argument(help="A name for it.")],
    slug: AnySlug = None,
    size: Annotated[int, typer.Option(min=_MIN_QUESTIONS, max=200, help="The most questions.")] = 50,
    sample: Annotated[list[str] | None, typer.Option(metavar="ID", help="These samples. Repeatable.")] = None,
    check: Annotated[Literal["judge", "exact"], typer.Option(help="How answers are scored.")] = "judge",
) -> None:
    """Freeze the newest matching samples that have a right answer, and that the pipeline does not use yet."""
    api, output = session.api, session.output
    query = filters.query(api, slug)
    if sample and query:
        raise Invalid("--sample names the questions itself. Leave out the pipeline and the filters.")
    if not sample:
        matching = api.each("traces", "traces", **query, signalled=filters.feedback is None)
        sample = [sample["id"] for sample in islice(filter(_is_usable_question, matching), size)]
        if slug and len(sample) < _MIN_QUESTIONS:
            raise Invalid(
                f"A benchmark needs {_MIN_QUESTIONS} samples with a right answer that {slug} neither trains nor is "
                f"tested on, and there are {len(sample)}. Import or review more, or name them with --sample."
            )
    reply = api.post("benchmarks", body={"name": name, "source": {"trace_ids": sample}, "check": check})
    output.json(reply)
    made = reply["benchmark"]
    output.say(f"Froze {made['item_count']} questions as {made['name']}. No pipeline trains on them from now on.")
    output.warn(made["notes"])
    output.suggest("Measure a pipeline on it", "benchmarks", "attach", made["name"], slug or "SLUG")


@app.command("list")
def list_benchmarks(session: Session, slug: AnySlug = None) -> None:
    """List the benchmarks, or those attached to a pipeline."""
    if slug is not None:
        _show_attached(session.output, session.api.get("pipelines", slug, "benchmarks"))
        return
    every = list(session.api.each("benchmarks", "benchmarks"))
    session.output.json({"benchmarks": every, "total": len(every)})
    rows = [
        (one["name"], one["item_count"], one["check"], one["status"], formats.when(one["created_at"])) for one in every
    ]
    session.output.table(("benchmark", "questions", "check", "state", "made"), rows, empty="There is no benchmark yet.")


@app.command()
def show(session: Session, benchmark: Name, limit: Limit = 20, offset: Offset = 0) -> None:
    """Show each training's score on a benchmark, newest first."""
    output, found = session.output, lookup.benchmark(session.api, benchmark)
    page = session.api.some("points", "benchmarks", found["id"], "history", limit=limit, offset=offset)
    output.json({"benchmark": found} | page)
    output.say(found["name"], style="bold")
    output.fields(
        {"ID": found["id"], "questions": found["item_count"], "check": found["check"], "state": found["status"]}
    )
    output.warn(found["notes"])
    output.console.print()
    output.table(
        ("pipeline", "#", "version", "score", "opponent", "change"),
        [
            (
                point["rule_name"],
                str(point["attempt_no"]),
                formats.version(point["version"]),
                formats.score(point["candidate_score"]) or point["status_reason"],
                formats.score(point["incumbent_score"]),
                formats.score(point["score_delta"], "+"),
            )
            for point in page["points"]
        ],
        empty="No training has been measured on it yet.",
    )
    output.warn(f"{one['rule_name']} #{one['attempt_no']}: {one['note']}" for one in page["points"] if one["note"])
    output.more(len(page["points"]), page["total"])


@app.command()
def questions(session: Session, benchmark: Name, limit: Limit = 200, offset: Offset = 0) -> None:
    """List a benchmark's questions and their right answers."""
    found = lookup.benchmark(session.api, benchmark)
    page = session.api.some("items", "benchmarks", found["id"], "items", limit=limit, offset=offset)
    session.output.json(page)
    rows = [
        (one["ordinal"], formats.question(one["prompt"]) if one["prompt"] else "(erased)", formats.right_answer(one))
        for one in page["items"]
    ]
    session.output.table(("", "question", "right answer"), rows)
    session.output.more(len(rows), page["total"])


@app.command()
def attach(
    session: Session,
    benchmark: Name,
    slug: Slug,
    priority: Annotated[int | None, typer.Option(min=1, help="1 is the primary.", show_default="last")] = None,
) -> None:
    """Measure a pipeline's later trainings on a benchmark, or move one that is attached to another --priority."""
    api, route = session.api, ("pipelines", slug, "benchmarks")
    chosen = lookup.benchmark(api, benchmark)["id"]
    if priority and any(one["attached"] and one["benchmark_id"] == chosen for one in api.get(*route)["benchmarks"]):
        reply = api.put(*route, chosen, body={"priority": priority})
    else:
        reply = api.post(*route, body=given(benchmark_id=chosen, priority=priority))
    _show_attached(session.output, reply)
    if reply["promotion_policy"]["policy"] == "holdout":
        session.output.suggest("Let it decide what goes live too", "pipelines", "edit", slug, "--policy", "all")


@app.command()
def detach(session: Session, benchmark: Name, slug: Slug) -> None:
    """Stop measuring a pipeline on a benchmark. Its scores stay."""
    chosen = lookup.benchmark(session.api, benchmark)["id"]
    _show_attached(session.output, session.api.delete("pipelines", slug, "benchmarks", chosen))


@app.command()
def retire(session: Session, benchmark: Name, yes: Yes = False) -> None:
    """Take a benchmark out of use for good. Its scores stay."""
    found = lookup.benchmark(session.api, benchmark)
    session.output.confirm(f"This retires {found['name']} for good, and takes it off every pipeline.", yes=yes)
    session.output.json(session.api.post("benchmarks", found["id"], "retire"))
    session.output.say(f"Retired {found['name']}.")


def _is_usable_question(sample: Json) -> bool:
    is_in_use = sample.get("state", {}).get("state") in ("learned", "trained", "held_back")
    return sample["feedback"] != "bad" and not is_in_use


def _show_attached(output: Output, reply: Json) -> None:
    output.json(reply)
    rows = [
        (benchmark["priority"], benchmark["name"], benchmark["item_count"], benchmark["check"])
        for benchmark in reply["benchmarks"]
        if benchmark["attached"]
    ]
    output.table(("priority", "benchmark", "questions", "check"), rows, empty="No benchmark is attached.")
