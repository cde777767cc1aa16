"""`tuneloop rubrics`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from tuneloop.base.errors import Invalid
from tuneloop.cli import completion, inputs, lookup, runs
from tuneloop.cli.api import Json, given
from tuneloop.cli.options import AnySlug, RunSize, WatchRun, Yes, resets
from tuneloop.cli.output import Output
from tuneloop.cli.sample_options import RunSampleOptions
from tuneloop.cli.session import CommandGroup, Session
from tuneloop.cli.views import formats

app = CommandGroup(help="Tell the LLM judge what to look for, and check it against people.")

Name = Annotated[
    str, typer.Argument(help="Its name or ID. The stock one is `default`.", autocompletion=completion.rubrics)
]

_REVIEWED = ("--feedback", "good", "--feedback", "corrected", "--feedback", "bad")


@dataclass(frozen=True)
class RubricOptions:
    """A rubric as command-line options."""

    dimension: Annotated[
        list[str] | None, typer.Option(metavar="KEY=TEXT", help="What gets a mark, and what it means. Repeatable.")
    ] = None
    instructions: Annotated[str | None, typer.Option(metavar="TEXT", help="What else the judge is told.")] = None
    instructions_file: Annotated[Path | None, typer.Option(metavar="FILE", help="The same, from a file.")] = None
    model: Annotated[str | None, typer.Option(help="The judge's model.", show_default="judge.model")] = None

    def body(self) -> Json:
        if self.instructions_file and self.instructions is not None:
            raise Invalid("Give --instructions or --instructions-file, not both.")
        return given(
            dimensions=self.dimension and [_dimension(dimension) for dimension in self.dimension],
            instructions=inputs.text(self.instructions_file) if self.instructions_file else self.instructions,
            model=self.model,
        )


@app.command()
def create(
    session: Session, name: Annotated[str, typer.Argument(help="A name for it.")], options: RubricOptions
) -> None:
    """Save a rubric: one to ten dimensions, and any instructions."""
    if not options.dimension:
        raise Invalid("A rubric needs a dimension, as in --dimension 'tone=It is warm and brief.'")
    reply = session.api.post("judges", body={"name": name} | options.body())
    _show(session.output, reply)
    _suggest_scoring(session.output, reply["judge"])


@app.command("list")
def list_rubrics(session: Session) -> None:
    """List the rubrics."""
    reply = session.api.get("judges")
    session.output.json(reply)
    rows = [
        (one["name"], ", ".join(each["key"] for each in one["dimensions"]), one["model_used"], formats.users(one))
        for one in reply["judges"]
    ]
    session.output.table(("rubric", "dimensions", "model", "used by"), rows)


@app.command()
def show(session: Session, rubric: Name) -> None:
    """Show a rubric's instructions, dimensions and uses."""
    found = lookup.rubric(session.api, rubric)
    _show(session.output, {"judge": found})
    session.output.suggest("See how far it agrees with people", "rubrics", "agreement", found["name"])


@app.command()
def edit(
    session: Session,
    rubric: Name,
    options: RubricOptions,
    name: Annotated[str | None, typer.Option(help="A new name.")] = None,
    reset: Annotated[list[str] | None, typer.Option(metavar="OPTION", help="Drop `model` or `instructions`.")] = None,
) -> None:
    """Change a rubric. Dimensions are replaced together. But for a new name, its agreement starts afresh."""
    body, defaults = given(name=name) | options.body(), {"model": None, "instructions": ""}
    body |= {option: defaults[option] for option in resets(reset, list(defaults), body)}
    if not body:
        raise Invalid("Name something to change. `tuneloop rubrics edit --help` lists the options.")
    reply = session.api.put("judges", lookup.rubric(session.api, rubric)["id"], body=body)
    _show(session.output, reply)
    if body.keys() != {"name"}:
        _suggest_scoring(session.output, reply["judge"])


@app.command()
def delete(session: Session, rubric: Name, yes: Yes = False) -> None:
    """Delete a rubric that no pipeline names."""
    found = lookup.rubric(session.api, rubric)
    session.output.confirm(f"This deletes the rubric {found['name']}.", yes=yes)
    session.output.json(session.api.delete("judges", found["id"]))
    session.output.say(f"Deleted {found['name']}.")


@app.command()
def score(
    session: Session,
    choice: RunSampleOptions,
    rubric: Name,
    slug: AnySlug = None,
    limit: RunSize = None,
    outside: Annotated[bool, typer.Option("--outside", help="A program of yours asks the judge.")] = False,
    watch: WatchRun = False,
) -> None:
    """Start a run that scores the newest matching samples' answers."""
    api = session.api
    body = {"samples": choice.samples(api, slug, limit), "worker": "outside" if outside else "server"}
    runs.started(session, api.post("judges", lookup.rubric(api, rubric)["id"], "runs", body=body), watch=watch)


@app.command()
def agreement(session: Session, rubric: Name) -> None:
    """Show how often the judge says what people said, where both have spoken."""
    output, chosen = session.output, lookup.rubric(session.api, rubric)
    found = session.api.get("judges", chosen["id"], "agreement")
    output.json(found)
    output.say(found["summary"])
    if found["pairs"]:
        output.console.print()
        rows = [
            ("judge passed", found["both_passed"], found["only_judge_passed"]),
            ("judge failed", found["only_person_passed"], found["both_failed"]),
        ]
        output.table(("", "people passed", "people failed"), rows)
    if not found["enough_pairs"]:
        _suggest_scoring(output, chosen)
        return
    share, low, high = (formats.percent(found[f"agreement{end}"]) for end in ("", "_low", "_high"))
    output.console.print()
    output.fields({"agreement": f"{share}, with a 95% interval of {low} to {high}", "kappa": f"{found['kappa']:.2f}"})
    if not chosen["used_by"]:
        output.suggest("Test a pipeline with it", "pipelines", "edit", "SLUG", "--rubric", chosen["name"])


def _dimension(typed: str) -> Json:
    key, _, description = typed.partition("=")
    if not description.strip():
        raise Invalid(f"The dimension {key[:80]!r} needs a meaning, as in --dimension 'tone=It is warm and brief.'")
    return {"key": key, "description": description}


def _show(output: Output, reply: Json) -> None:
    rubric = reply["judge"]
    output.json(reply)
    output.say(rubric["name"], style="bold")
    model = rubric["model_used"] or "none, so only a program of yours can score with it"
    output.fields(
        {"ID": rubric["id"], "model": model, "instructions": rubric["instructions"], "used by": formats.users(rubric)}
    )
    output.console.print()
    output.table(("dimension", "means"), [(one["key"], one["description"]) for one in rubric["dimensions"]])


def _suggest_scoring(output: Output, rubric: Json) -> None:
    how = "--watch" if rubric["model_used"] else "--outside"
    output.suggest("Score what people have reviewed", "rubrics", "score", rubric["name"], *_REVIEWED, how)
