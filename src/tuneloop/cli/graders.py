"""`tuneloop graders`."""

import math
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from tuneloop.base.errors import Invalid
from tuneloop.cli import completion, inputs, lookup
from tuneloop.cli.api import Json, given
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
# Of each kind: the options that make a rule, then those that only adjust one.
_KINDS = {
    "phrases": (["require", "forbid"], []),
    "pattern": (["pattern", "not_pattern"], ["ignore_case"]),
    "json_schema": (["schema"], []),
    "number": (["number"], ["tolerance", "tolerance_percent"]),
    "tool_called": (["tool"], ["arguments_schema"]),
    "right_answer": (["right_answer"], []),
}
_RULE_FIELDS = {"require": "required", "forbid": "forbidden", "tool": "name"}


@dataclass(frozen=True)
class GraderOptions:
    """A grader as command-line options."""

    require: Annotated[list[str] | None, typer.Option(metavar="PHRASE", help="It says this. Repeatable.")] = None
    forbid: Annotated[list[str] | None, typer.Option(metavar="PHRASE", help="It does not say this. Repeatable.")] = None
    pattern: Annotated[str | None, typer.Option(metavar="REGEX", help="It matches this, in RE2's syntax.")] = None
    not_pattern: Annotated[str | None, typer.Option(metavar="REGEX", help="It does not match this.")] = None
    ignore_case: Annotated[bool | None, typer.Option(help="For a pattern.")] = None
    schema: Annotated[Path | None, typer.Option(metavar="FILE", help="It is JSON that keeps to this schema.")] = None
    number: Annotated[
        str | None, typer.Option(metavar="N", help="It gives this number. `right` is the right answer's.")
    ] = None
    tolerance: Annotated[float | None, typer.Option(min=0, metavar="N", help="How far off the number may be.")] = None
    tolerance_percent: Annotated[float | None, typer.Option(min=0, metavar="N", help="The same, in percent.")] = None
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="It calls this tool, where that is offered.")] = None
    arguments_schema: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The call's arguments keep to this schema.")
    ] = None
    right_answer: Annotated[bool | None, typer.Option("--right-answer", help="It is the right answer.")] = None
    when: Annotated[str | None, typer.Option(metavar="REGEX", help="Only for questions that match this.")] = None
    weight: Annotated[float | None, typer.Option(help="Against the other graders'.", show_default="1")] = None

    @property
    def chosen(self) -> Json:
        return given(**asdict(self))

    def body(self, present: Json | None = None) -> Json:
        """The request. Options of the `present` rule's kind change that rule, and others replace it."""
        return given(rule=self._rule(present or {}), when=self.when, weight=self.weight)

    def as_typed(self) -> list[str]:
        """The chosen options as words of a command line."""
        words = []
        for name, value in self.chosen.items():
            if isinstance(value, bool):
                words += [_flag(name if value else f"no_{name}")]
            else:
                words += [
                    word for one in (value if isinstance(value, list) else [value]) for word in (_flag(name), one)
                ]
        return words

    def _rule(self, present: Json) -> Json:
        by_kind = {kind: [name for name in own + extra if name in self.chosen] for kind, (own, extra) in _KINDS.items()}
        kinds = [kind for kind, named in by_kind.items() if named]
        if not kinds and not present:
            raise Invalid(f"Give it a rule, with one of {_any_of([one for own, _ in _KINDS.values() for one in own])}.")
        if not kinds:
            return present
        if len(kinds) > 1:
            first, second = (_flag(by_kind[kind][0]) for kind in kinds[:2])
            raise Invalid(f"{first} and {second} belong to different kinds of rule. Make a grader for each.")
        if self.pattern is not None and self.not_pattern is not None:
            raise Invalid("A grader has one pattern. Make one with --pattern, and another with --not-pattern.")
        kind, named = kinds[0], by_kind[kinds[0]]
        rule = dict(present) if present.get("kind") == kind else {}
        if not rule and named[0] not in _KINDS[kind][0]:
            raise Invalid(f"{_flag(named[0])} needs {_any_of(_KINDS[kind][0])} too.")
        for name in named:
            rule |= _fields(name, self.chosen[name])
        return rule | {"kind": kind}


def _fields(option: str, value: Any) -> Json:
    match option:
        case "pattern" | "not_pattern":
            return {"pattern": value, "must_match": option == "pattern"}
        case "schema" | "arguments_schema":
            return {option: inputs.json_object(value)}
        case "number":
            return {"expected": _expected(value)}
        case "right_answer":
            return {}
    return {_RULE_FIELDS.get(option, option): value}


def _expected(typed: str) -> float | None:
    if typed.strip().lower() == "right":
        return None
    with suppress(ValueError):
        if math.isfinite(number := float(typed)):
            return number
    raise Invalid("--number takes a number such as 1234.5, or `right` for the right answer's.")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _any_of(names: list[str]) -> str:
    *first, last = map(_flag, names)
    return f"{', '.join(first)} or {last}" if first else last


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
        body["rule"].pop(_RULE_FIELDS.get(option, option), None)
    body |= {"expected_revision": present["revision"]} | ({"when": None} if "when" in cleared else {})
    views.show(session.output, session.api.put("graders", present["id"], body=body))


@app.command()
def delete(session: Session, grader: Name, yes: Yes = False) -> None:
    """Delete a grader that no pipeline names. The grades that it gave stay."""
    found = lookup.grader(session.api, grader)
    session.output.confirm(f"This deletes the grader {found['name']}.", yes=yes)
    session.output.json(session.api.delete("graders", found["id"]))
    session.output.say(f"Deleted {found['name']}.")
