"""`tuneloop graders`."""

from typing import Annotated

import typer

from tuneloop.base.errors import Invalid
from tuneloop.cli import completion, grader_options, lookup
from tuneloop.cli.api import given
from tuneloop.cli.grader_options import GraderOptions
from tuneloop.cli.options import AnySlug, Yes, resets
from tuneloop.cli.sample_options import RunSampleOptions
from tuneloop.cli.session import CommandGroup, Session
from tuneloop.cli.views import formats
from tuneloop.cli.views import graders as views

app = CommandGroup(help="Write rules that score an answer without calling a model.")

Name = Annotated[str, typer.Argument(help="Its name or ID.", autocompletion=completion.graders)]
Tags = Annotated[
    list[str] | None,
    typer.Option(
        help="While no pipeline names it, it grades only samples with this tag. Repeatable.",
        autocompletion=completion.tags,
    ),
]

_RESETTABLE = ["when", "tag", "require", "forbid", "arguments-schema"]


@app.command()
def create(
    session: Session,
    name: Annotated[str, typer.Argument(help="A name for it.")],
    options: GraderOptions,
    tag: Tags = None,
) -> None:
    """Save a rule of one kind: phrases, a pattern, a schema, a number, a tool call or the right answer."""
    reply = session.api.post("graders", body=given(name=name, tags=tag) | options.body())
    views.show(session.output, reply)
    session.output.suggest("Test a pipeline with it", "pipelines", "edit", "SLUG", "--grader", reply["grader"]["name"])


@app.command()
def preview(
    session: Session,
    choice: RunSampleOptions,
    options: GraderOptions,
    slug: AnySlug = None,
    grader: Annotated[
        str | None, typer.Option(metavar="NAME", help="Start from this saved one.", autocompletion=completion.graders)
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, max=200, metavar="N", help="The newest this many.", show_default="20")
    ] = None,
) -> None:
    """Try a rule on the newest samples' answers. Nothing is saved."""
    api, output = session.api, session.output
    saved = {} if grader is None else lookup.grader(api, grader)
    body = given(when=saved.get("when"), tags=saved.get("tags")) | options.body(saved.get("rule"))
    found = api.post("graders", "preview", body=body | {"samples": choice.samples(api, slug, limit)})
    output.json(found)
    views.show_preview(output, found)
    if options.chosen:
        saving = ("edit", saved["name"]) if saved else ("create", "NAME")
        output.suggest("Save it", "graders", *saving, *options.as_typed())


@app.command("list")
def list_graders(session: Session) -> None:
    """List the graders."""
    reply = session.api.get("graders")
    session.output.json(reply)
    rows = [(one["name"], views.rule(one), f"{one['weight']:g}", formats.users(one)) for one in reply["graders"]]
    session.output.table(("grader", "the answer", "weight", "used by"), rows, empty="There is no grader yet.")


@app.command()
def show(session: Session, grader: Name) -> None:
    """Show a grader's rule and uses."""
    found = lookup.grader(session.api, grader)
    views.show(session.output, {"grader": found})
    session.output.suggest("Try it on samples", "graders", "preview", "--grader", found["name"])


@app.command()
def edit(
    session: Session,
    grader: Name,
    options: GraderOptions,
    tag: Tags = None,
    name: Annotated[str | None, typer.Option(help="A new name.")] = None,
    reset: Annotated[list[str] | None, typer.Option(metavar="OPTION", help="Drop one, as in --reset when.")] = None,
) -> None:
    """Change a grader. What is not named is kept; a list is replaced, and so is a rule by one of another kind."""
    chosen = options.chosen | given(name=name, tag=tag)
    cleared = resets(reset, _RESETTABLE, chosen)
    if not (chosen or cleared):
        raise Invalid("Name something to change. `tuneloop graders edit --help` lists the options.")
    present = lookup.grader(session.api, grader)
    body = given(name=name, tags=[] if "tag" in cleared else tag) | options.body(present["rule"])
    for option in cleared:
        body["rule"].pop(grader_options.FIELDS.get(option, option), None)
    body |= {"expected_revision": present["revision"]} | ({"when": None} if "when" in cleared else {})
    views.show(session.output, session.api.put("graders", present["id"], body=body))


@app.command()
def delete(session: Session, grader: Name, yes: Yes = False) -> None:
    """Delete a grader that no pipeline names. The grades that it gave stay."""
    found = lookup.grader(session.api, grader)
    session.output.confirm(f"This deletes the grader {found['name']}.", yes=yes)
    session.output.json(session.api.delete("graders", found["id"]))
    session.output.say(f"Deleted {found['name']}.")
