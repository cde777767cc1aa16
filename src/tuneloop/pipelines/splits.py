"""Which pipelines were split into others, and which of those a call belongs to."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from tuneloop.pipelines import templates
from tuneloop.prompts.templates import PromptTexts, Template
from tuneloop.store.database import Connection
from tuneloop.store.tables import pipelines, splits

_PARENT = pipelines.alias("parent")
# A split lasts for as long as both pipelines do.
_SPLITS = (
    sa.select(splits, pipelines.c.slug, pipelines.c.live_id, _PARENT.c.slug.label("parent_slug"))
    .add_columns(pipelines.c.setup["takeover", "model"].as_string().label("paid_model"))
    .join_from(splits, pipelines, pipelines.c.id == splits.c.pipeline_id)
    .join(_PARENT, _PARENT.c.id == splits.c.parent_id)
    .where(pipelines.c.deleted_at.is_(None), _PARENT.c.deleted_at.is_(None))
    .order_by(pipelines.c.slug)
)
PARENT_IDS = _SPLITS.with_only_columns(splits.c.parent_id).order_by(None).correlate(None)


class Child(NamedTuple):
    """A pipeline that was made for one of another's jobs."""

    slug: str
    can_answer: bool  # Under its own model name.


@dataclass(frozen=True)
class Successors:
    """The templates of a split pipeline's children, their own and its, with the most constant text first."""

    owners: list[tuple[Template, Child]]

    def of(self, texts: PromptTexts) -> Child | None:
        """None for a call that stays with the parent."""
        return next((child for template, child in self.owners if template.fits(texts)), None)


def descendant(by_slug: Mapping[str, Successors], slug: str, texts: PromptTexts, *, must_answer: bool = False) -> str:
    """The pipeline that takes a call which names `slug`. A child may itself have been split."""
    found = slug
    while slug in by_slug and (child := by_slug[slug].of(texts)):
        slug = child.slug
        if child.can_answer or not must_answer:
            found = slug
    return found


def add(conn: Connection, pipeline_id: str, parent_id: str, template_keys: Sequence[str]) -> None:
    row = {"pipeline_id": pipeline_id, "parent_id": parent_id, "template_keys": list(template_keys), "last_seq": 0}
    conn.execute(splits.insert(), row)


def children(conn: Connection, parent_id: str) -> list[str]:
    """Their slugs."""
    return [row.slug for row in conn.execute(_SPLITS.where(splits.c.parent_id == parent_id))]


def progress(conn: Connection) -> dict[str, int]:
    """The `seq` up to which each parent's samples have been handed on, by its ID."""
    return {row.parent_id: row.last_seq for row in conn.execute(_SPLITS)}


def advance(conn: Connection, parent_id: str, seq: int) -> None:
    conn.execute(splits.update().where(splits.c.parent_id == parent_id, splits.c.last_seq < seq).values(last_seq=seq))


def successors(workspace_id: str, conn: Connection) -> dict[str, Successors]:
    """By the parent's slug."""
    by_parent = defaultdict(list)
    for row in conn.execute(_SPLITS.where(pipelines.c.workspace_id == workspace_id)):
        by_parent[row.parent_id, row.parent_slug].append(row)
    found = {}
    for (parent_id, slug), rows in by_parent.items():
        of_parent, owners = templates.of_pipeline(conn, parent_id), list[tuple[Template, Child]]()
        for row in rows:
            inherited = [of_parent[key] for key in row.template_keys if key in of_parent]
            child = Child(row.slug, bool(row.live_id or row.paid_model))
            owners += [(one, child) for one in (*inherited, *templates.of_pipeline(conn, row.pipeline_id).values())]
        found[slug] = Successors(sorted(owners, key=lambda owned: -owned[0].constant_chars))
    return found
