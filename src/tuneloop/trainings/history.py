"""A pipeline together with every training that it has made."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from tuneloop.models.interface import Base
from tuneloop.pipelines.records import Pipeline
from tuneloop.store.database import Connection
from tuneloop.store.tables import training_rows
from tuneloop.trainings import records
from tuneloop.trainings.records import Training


@dataclass(frozen=True)
class History:
    pipeline: Pipeline
    trainings: list[Training]  # Oldest first.
    # When each sample was deleted that a training learned, itself or through the versions that it continues.
    deleted: dict[str, dict[str, datetime]]

    def __getitem__(self, training_id: str) -> Training:
        return next(training for training in self.trainings if training.id == training_id)

    def find(self, training_id: str | None) -> Training | None:
        return self[training_id] if training_id else None

    @property
    def live(self) -> Training | None:
        return self.find(self.pipeline.live_id)

    @property
    def open(self) -> Training | None:
        return next((training for training in self.trainings if training.open), None)

    @property
    def versions(self) -> list[Training]:
        return sorted((one for one in self.trainings if one.version), key=lambda one: one.version or 0)

    @property
    def complete(self) -> bool:
        limit = self.pipeline.settings.max_versions
        return limit is not None and len(self.versions) >= limit

    @property
    def owes_rebuild(self) -> bool:
        return self.pipeline.live_id in self.deleted

    @property
    def last_main(self) -> Training | None:
        return next((training for training in reversed(self.trainings) if not training.is_second), None)

    @property
    def second_is_live(self) -> bool:
        """Only beside an automatic model. A named one swaps roles with it."""
        settings, live = self.pipeline.settings, self.live
        return settings.model is None and live is not None and live.plan.base == settings.second_model

    @property
    def main_version(self) -> Training | None:
        """The version that the main model's next training follows."""
        if not self.second_is_live:
            return self.live
        second = self.pipeline.settings.second_model
        return next(
            (one for one in reversed(self.versions) if one.plan.base != second and one.state == "version"), None
        )

    def line(self, head: Training | None) -> list[Training]:
        """`head` and the versions that it continues, oldest first."""
        line = []
        while head:
            line.append(head)
            head = self.find(head.plan.parent_id)
        return line[::-1]

    def latest_version_of(self, base: Base | None) -> Training | None:
        return next((one for one in reversed(self.versions) if one.plan.base == base and one.state == "version"), None)


def load(conn: Connection, pipeline: Pipeline) -> History:
    made = records.of_pipeline(conn, pipeline.id)
    query = sa.select(*training_rows.c["training_id", "sample_id", "deleted_at"]).where(
        training_rows.c.training_id.in_([one.id for one in made]),
        training_rows.c.deleted_at.is_not(None),
        training_rows.c.use != "test",
    )
    deleted: dict[str, dict[str, datetime]] = defaultdict(dict)
    for training_id, sample_id, deleted_at in conn.execute(query):
        deleted[training_id][sample_id] = deleted_at
    for training in made:
        if training.plan.parent_id and training.plan.parent_id in deleted:
            deleted[training.id] |= deleted[training.plan.parent_id]
    return History(pipeline, made, dict(deleted))
