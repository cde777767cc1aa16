"""The options that choose samples for a dataset, a run or a preview."""

from dataclasses import asdict, dataclass
from typing import Annotated, Literal

import typer

from tuneloop.cli import completion, names
from tuneloop.cli.api import Api, Json, given
from tuneloop.cli.options import AnsweredBy, Origin, Since, Standings, Until, resets

_FIELDS = {"tag": "tags", "answered_by": "model", "since": "from", "until": "to"}
_FIELDS |= {"dataset": "datasets", "sample": "trace_ids"}


@dataclass(frozen=True)
class Definition:
    tag: Annotated[
        list[str] | None, typer.Option(help="Samples with this tag. Repeatable.", autocompletion=completion.tags)
    ] = None
    match: Annotated[Literal["any", "all"] | None, typer.Option(help="Of the tags.", show_default="any")] = None
    feedback: Standings = None
    origin: Origin = None
    answered_by: AnsweredBy = None
    since: Since = None
    until: Until = None

    def body(self, reset: list[str] | None = None) -> Json:
        chosen = given(**asdict(self))
        cleared = resets(reset, [name.replace("_", "-") for name in asdict(self)], chosen)
        return {_FIELDS.get(name, name): value for name, value in (chosen | dict.fromkeys(cleared)).items()}


@dataclass(frozen=True)
class SampleChoice(Definition):
    dataset: Annotated[
        list[str] | None, typer.Option(help="Samples in this dataset. Repeatable.", autocompletion=completion.datasets)
    ] = None
    sample: Annotated[list[str] | None, typer.Option(metavar="ID", help="Only these. Repeatable.")] = None

    def samples(self, api: Api, slug: str | None, limit: int | None) -> Json:
        datasets = [names.dataset(api, name)["id"] for name in self.dataset or []]
        return self.body() | given(datasets=datasets, pipeline_id=slug, limit=limit)
