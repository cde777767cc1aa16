"""The options that choose samples: for a list, a dataset, a run or a preview."""

from dataclasses import asdict, dataclass
from typing import Annotated, Literal

import typer

from tuneloop.cli import completion, lookup
from tuneloop.cli.api import Api, Json, given
from tuneloop.cli.options import AnsweredBy, Feedback, FeedbackFilter, Origin, Since, Until, resets

_FIELDS = {"tag": "tags", "answered_by": "model", "since": "from", "until": "to"}
_FIELDS |= {"dataset": "datasets", "sample": "trace_ids"}


@dataclass(frozen=True)
class DatasetOptions:
    """A dataset's filter."""

    tag: Annotated[
        list[str] | None, typer.Option(help="Samples with this tag. Repeatable.", autocompletion=completion.tags)
    ] = None
    match: Annotated[Literal["any", "all"] | None, typer.Option(help="Of the tags.", show_default="any")] = None
    feedback: FeedbackFilter = None
    origin: Origin = None
    answered_by: AnsweredBy = None
    since: Since = None
    until: Until = None

    def body(self, reset: list[str] | None = None) -> Json:
        chosen = given(**asdict(self))
        cleared = resets(reset, [name.replace("_", "-") for name in asdict(self)], chosen)
        return {_FIELDS.get(name, name): value for name, value in (chosen | dict.fromkeys(cleared)).items()}


@dataclass(frozen=True)
class RunSampleOptions(DatasetOptions):
    """The samples of a run or a preview."""

    dataset: Annotated[
        list[str] | None, typer.Option(help="Samples in this dataset. Repeatable.", autocompletion=completion.datasets)
    ] = None
    sample: Annotated[list[str] | None, typer.Option(metavar="ID", help="Only these. Repeatable.")] = None

    def samples(self, api: Api, slug: str | None, limit: int | None) -> Json:
        datasets = [lookup.dataset(api, name)["id"] for name in self.dataset or []]
        return self.body() | given(datasets=datasets, pipeline_id=slug, limit=limit)


@dataclass(frozen=True)
class SampleFilters:
    """What narrows a list of samples."""

    feedback: Annotated[Feedback | None, typer.Option(help="Only with this feedback.")] = None
    tag: Annotated[str | None, typer.Option(help="Only with this tag.", autocompletion=completion.tags)] = None
    dataset: Annotated[str | None, typer.Option(help="Only this dataset's.", autocompletion=completion.datasets)] = None
    source: Annotated[str | None, typer.Option(help="Only this source's.", autocompletion=completion.sources)] = None
    origin: Origin = None
    answered_by: AnsweredBy = None
    since: Since = None
    until: Until = None
    judge: Annotated[
        Literal["picked", "below_bar", "unscored"] | None, typer.Option(help="What an LLM judge made of it.")
    ] = None

    def query(self, api: Api, slug: str | None) -> Json:
        return given(
            pipeline=slug,
            signal=self.feedback,
            label=self.tag,
            dataset=None if self.dataset is None else lookup.dataset(api, self.dataset)["id"],
            deployment_id=self.source,
            origin=self.origin,
            model=self.answered_by,
            to=self.until,
            judge=self.judge,
            **{"from": self.since},
        )
