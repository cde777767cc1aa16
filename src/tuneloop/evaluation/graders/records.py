"""A workspace's graders."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tuneloop.base import user_regex
from tuneloop.evaluation.graders.grading import Grader
from tuneloop.samples import tags
from tuneloop.samples.records import Sample
from tuneloop.store import tables
from tuneloop.store.database import Connection
from tuneloop.store.named_records import Shelf

MAX_NAMED = 32


@dataclass(frozen=True)
class ScopedGrader(Grader):
    tags: list[str] = field(default_factory=list)  # While no pipeline names it, it grades only samples with one.

    def check(self) -> None:
        self.rule.check("rule")
        if self.when is not None:
            user_regex.check(self.when, "when")

    def covers(self, sample: Sample) -> bool:
        its_tags = {name for tag in sample.tags if tag.key == tags.TAG for name in (tag.value, tag.parent)}
        return not self.tags or not its_tags.isdisjoint(self.tags)

    def frozen(self) -> Grader:
        return Grader(self.name, self.rule, self.weight, self.when)


shelf = Shelf(tables.graders, ScopedGrader, "grader", "gr")


def named(conn: Connection, workspace_id: str, ids_or_names: Sequence[str]) -> list[Grader]:
    found = {saved.id: saved for saved in (shelf.get(conn, workspace_id, one) for one in ids_or_names)}
    return [saved.content.frozen() for saved in found.values()]
