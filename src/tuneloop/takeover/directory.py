"""Finds the takeovers that a call's model name stands for, from caches that a busy workspace does not keep reloading.

The list of takeovers is one narrow query. A takeover itself is loaded only when it is called, and again only when
what it was made from has changed.
"""

import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from tuneloop.installation import Installation
from tuneloop.pipelines import aliases, splits
from tuneloop.pipelines import records as pipelines
from tuneloop.samples.sources import MODEL_PREFIX
from tuneloop.store import tables
from tuneloop.store.database import Connection
from tuneloop.takeover import routing
from tuneloop.takeover.routing import ActiveTakeover

_MAX_AGE_SECONDS = 60  # An earlier version's weights expire with time alone.

_MODEL = tables.pipelines.c.setup["takeover", "model"].as_string()
_LISTED = sa.select(
    *tables.pipelines.c["id", "slug", "revision", "live_id"],
    _MODEL,
    tables.pipelines.c.setup["takeover", "intercept"].as_boolean(),
).where(tables.pipelines.c.deleted_at.is_(None), _MODEL.is_not(None))
_TEMPLATES = sa.select(*tables.templates.c["pipeline_id", "key"], sa.cast(tables.templates.c.content, sa.Text))
_INPUTS = sa.union_all(
    sa.select(sa.cast(tables.changes.c.count, sa.Text)),
    sa.select(sa.cast(tables.takeover_states.c.state, sa.Text)).filter_by(pipeline_id=sa.bindparam("id")),
    sa.select(tables.templates.c.key + sa.cast(tables.templates.c.content, sa.Text)).where(
        tables.templates.c.pipeline_id == sa.bindparam("id")
    ),
)


class Listed(NamedTuple):
    """A pipeline that has a takeover."""

    id: str
    slug: str
    revision: int
    live_id: str | None
    model: str
    intercept: bool | None


class StoredTemplate(NamedTuple):
    pipeline_id: str
    key: str
    content: str  # JSON, which is parsed only if it has changed.


@dataclass(frozen=True)
class Listing:
    """A workspace's takeovers. An alias comes before either kind of name."""

    by_name: dict[str, Listed]  # loop-<slug>
    intercepting: dict[str, dict[str, Listed]]  # By the paid model's name, and then by slug.
    by_id: dict[str, Listed]


class _Loaded(NamedTuple):
    inputs: object
    at: float
    active: ActiveTakeover | None


class Directory:
    """What the gateway reads of takeovers. Each method raises `Unavailable` if it has nothing to serve in an outage."""

    def __init__(self, installation: Installation) -> None:
        self._installation, self._db = installation, installation.db
        self._loaded: dict[str, _Loaded] = {}

    def listing(self, workspace_id: str) -> Listing:
        return self._db.cached(("takeovers", workspace_id), partial(_read_listing, workspace_id))

    def active(self, listed: Listed) -> ActiveTakeover | None:
        """None if it has just ceased to be a takeover."""
        key, load = ("takeover", listed.id), partial(self._load, listed.id)
        read = partial(self._db.cached, key, load, may_lag=[tables.audits, tables.changes])
        found = read()
        if not found or (found.pipeline.revision, found.pipeline.live_id) != (listed.revision, listed.live_id):
            self._db.forget(key)  # Or an outage would bring back settings from when it was last called.
            return read()
        return found

    def templates(self, workspace_id: str, model: str) -> list[StoredTemplate]:
        """Those of every takeover of the model, whether or not it intercepts, but for those that were split."""
        return self._db.cached(("templates", workspace_id, model), partial(_read_templates, workspace_id, model))

    def _load(self, pipeline_id: str, conn: Connection) -> ActiveTakeover | None:
        stored = list(conn.execute(_INPUTS, {"id": pipeline_id}).scalars())
        inputs, now = (stored, self._installation.engine.fingerprint()), time.monotonic()
        loaded = self._loaded.get(pipeline_id)
        if loaded is None or loaded.inputs != inputs or now - loaded.at > _MAX_AGE_SECONDS:
            active = routing.load(self._installation, conn, pipelines.by_id(conn, pipeline_id))
            loaded = self._loaded[pipeline_id] = _Loaded(inputs, now, active)
        return loaded.active


def _read_listing(workspace_id: str, conn: Connection) -> Listing:
    query = _LISTED.where(tables.pipelines.c.workspace_id == workspace_id)
    listed = list(map(Listed._make, conn.execute(query.order_by(tables.pipelines.c.created_at.desc())).all()))
    shadowed = {alias.name for alias in aliases.list_all(conn, workspace_id)}
    intercepting: dict[str, dict[str, Listed]] = defaultdict(dict)
    for one in listed:
        if one.intercept and one.model not in shadowed:
            intercepting[one.model][one.slug] = one
    by_name = {name: one for one in listed if (name := MODEL_PREFIX + one.slug) not in shadowed}
    return Listing(by_name, dict(intercepting), {one.id: one for one in listed})


def _read_templates(workspace_id: str, model: str, conn: Connection) -> list[StoredTemplate]:
    query = _TEMPLATES.join(tables.pipelines).where(tables.pipelines.c.workspace_id == workspace_id, model == _MODEL)
    query = query.where(tables.pipelines.c.id.not_in(splits.PARENT_IDS))
    return sorted(map(StoredTemplate._make, conn.execute(query).all()))
