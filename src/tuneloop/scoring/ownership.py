"""Which graders grade a sample. One that a pipeline names never grades the samples of another."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tuneloop.evaluation.graders import records as graders
from tuneloop.evaluation.graders.grading import Grader
from tuneloop.evaluation.graders.records import ScopedGrader
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines import selection
from tuneloop.samples import filters, records
from tuneloop.samples.records import Sample
from tuneloop.store.database import Connection


@dataclass(frozen=True)
class OwnedGrader(ScopedGrader):
    pipelines: list[str] = field(default_factory=list)  # The IDs of those that name it for their test.


def choose(conn: Connection, workspace_id: str, ids_or_names: Sequence[str] | None) -> list[OwnedGrader]:
    """Those named, for any sample; or else all, for `of_sample` to pick from."""
    if ids_or_names is not None:
        return [OwnedGrader(**vars(one)) for one in graders.named(conn, workspace_id, ids_or_names)]
    everyone = pipelines.of_workspace(conn, workspace_id)
    return [
        OwnedGrader(
            **vars(saved.content), pipelines=[one.id for one in everyone if saved.id in one.settings.test.graders]
        )
        for saved in graders.shelf.all(conn, workspace_id)
    ]


def of_sample(conn: Connection, chosen: Sequence[OwnedGrader], sample: Sample) -> list[Grader]:
    """A grader of no pipeline joins the sample's own only where it asks for one of the sample's tags."""
    owners = _owners(conn, sample, {pipeline_id for one in chosen for pipeline_id in one.pipelines})
    free = [one for one in chosen if not one.pipelines and one.covers(sample)]
    own = [one for one in chosen if owners.intersection(one.pipelines)]
    return [*own, *(one for one in free if one.tags or not own)]


def _owners(conn: Connection, sample: Sample, pipeline_ids: set[str]) -> set[str]:
    """A sample has one grade. So the pipeline that it was sent to comes before one that selects it among others."""
    known = [one for one in pipelines.of_workspace(conn, sample.workspace_id) if one.id in pipeline_ids]
    sent_to = {one.id for one in known if records.matches(conn, sample.id, filters.with_any_tag([one.slug]))}
    return sent_to or {one.id for one in known if records.matches(conn, sample.id, selection.where(conn, one))}
