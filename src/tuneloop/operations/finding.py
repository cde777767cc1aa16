"""Finds samples by what pipelines and trainings make of them."""

from dataclasses import dataclass

from tuneloop.installation import Installation
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines import selection
from tuneloop.pipelines.records import Pipeline
from tuneloop.samples import datasets, filters, reading
from tuneloop.samples.filters import Search
from tuneloop.samples.reading import Sample
from tuneloop.store.database import Connection
from tuneloop.store.rows import Page
from tuneloop.trainings import history, survey
from tuneloop.trainings import records as trainings
from tuneloop.trainings.sample_states import SampleState, States


@dataclass(frozen=True)
class Within:
    pipeline: str | None = None
    dataset_id: str | None = None
    training_id: str | None = None
    held_back: bool = False  # Which side of the training.


def samples(
    site: Installation, workspace_id: str, search: Search, within: Within, limit: int, offset: int
) -> Page[tuple[Sample, SampleState | None]]:
    """Within a pipeline, each sample comes with its state there."""
    conditions, states = [search.where(workspace_id)], None
    with site.db.reading() as conn:
        if within.pipeline:
            pipeline = pipelines.get(conn, workspace_id, within.pipeline)
            conditions.append(selection.where(conn, pipeline))
            states = _states(site, conn, pipeline)
        if within.dataset_id:
            conditions.append(datasets.get(conn, workspace_id, within.dataset_id).where)
        if within.training_id:
            training = trainings.get(conn, workspace_id, within.training_id)
            conditions.append(filters.in_training(training.id, tested=within.held_back))
        page = reading.page(conn, workspace_id, *conditions, limit=limit, offset=offset)
    return Page([(sample, states.of(sample) if states else None) for sample in page.items], page.total)


def pipelines_of(site: Installation, workspace_id: str, sample_id: str) -> list[tuple[Pipeline, SampleState]]:
    with site.db.reading() as conn:
        sample = reading.get(conn, workspace_id, sample_id)
        return [
            (pipeline, _states(site, conn, pipeline).of(sample))
            for pipeline in pipelines.of_workspace(conn, workspace_id)
            if reading.matches(conn, sample_id, selection.where(conn, pipeline))
        ]


def _states(site: Installation, conn: Connection, pipeline: Pipeline) -> States:
    past = history.load(conn, pipeline)
    return States(past, survey.take(site, conn, past))
