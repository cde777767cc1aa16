"""The options that narrow a list of samples."""

from dataclasses import dataclass
from typing import Annotated, Literal

import typer

from tuneloop.cli import completion, names
from tuneloop.cli.api import Api, Json, given
from tuneloop.cli.options import AnsweredBy, Origin, Since, Standing, Until


@dataclass(frozen=True)
class SampleFilters:
    feedback: Annotated[Standing | None, typer.Option(help="Only with this feedback.")] = None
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
            dataset=None if self.dataset is None else names.dataset(api, self.dataset)["id"],
            deployment_id=self.source,
            origin=self.origin,
            model=self.answered_by,
            to=self.until,
            judge=self.judge,
            **{"from": self.since},
        )
