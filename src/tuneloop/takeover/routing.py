"""Loads and caches the state that routing a call to a takeover needs."""

from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from tuneloop.base import clock
from tuneloop.evaluation import reports
from tuneloop.installation import Installation
from tuneloop.pipelines import aliases
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines.declared import Takeover
from tuneloop.pipelines.model_names import Served
from tuneloop.pipelines.records import Pipeline
from tuneloop.samples import hashes, sources
from tuneloop.samples.sources import Source
from tuneloop.store import tables
from tuneloop.store.database import Connection
from tuneloop.store.queries import from_json, to_json, upsert
from tuneloop.takeover import audits, guards
from tuneloop.takeover.audits import AuditScope
from tuneloop.takeover.guards import Guard
from tuneloop.trainings import records as trainings
from tuneloop.trainings import weights

EARLY_AUDIT_SHARE = 0.25


@dataclass(frozen=True)
class ActiveTakeover:
    """A pipeline that has a takeover, with its live version and guard."""

    pipeline: Pipeline
    takeover: Takeover
    source: Source
    version: Served | None
    max_tokens: int  # As in the version's test. A longer answer counts as cut off.
    guard: Guard
    audit_scope: AuditScope
    audit_share: float


def by_model_name(installation: Installation, workspace_id: str) -> dict[str, ActiveTakeover]:
    # Every call adds to these two tables, and they are only counted here.
    counted = (tables.samples, tables.audits)
    return installation.db.cached(
        ("takeovers", workspace_id), partial(_read_all, installation, workspace_id), may_lag=counted
    )


def load(installation: Installation, conn: Connection, pipeline: Pipeline) -> ActiveTakeover | None:
    if (takeover := pipeline.settings.takeover) is None or pipeline.deleted_at:
        return None
    version, max_tokens = None, 0
    if pipeline.live_id:
        live = trainings.by_id(conn, pipeline.live_id)
        version = Served(weights.of(installation, live), f"v{live.version}", live.id)
        max_tokens = reports.of_trainings(conn, [live.id])[live.id][None].max_tokens
    scored_with = (
        pipeline.live_id,
        installation.engine.fingerprint(),
        installation.settings.judge.model,
        takeover.model,
    )
    basis = hashes.digest(repr((*scored_with, *sorted(pipeline.settings.test.fields.items()))))
    stored = stored_guard(conn, pipeline)
    guard = guards.for_settings(stored, basis, takeover.max_error, takeover.mode, audits.newest_seq(conn))
    source = sources.get(conn, pipeline.workspace_id, pipeline.slug)
    audit_scope = AuditScope(pipeline.id, takeover.model, guard.retired_seq, clock.now() - timedelta(days=source.days))
    few = audits.count(conn, audit_scope, limit=audits.WINDOW) < audits.WINDOW
    share = max(EARLY_AUDIT_SHARE if few else 0, takeover.audit_percent / 100)
    return ActiveTakeover(pipeline, takeover, source, version, max_tokens, guard, audit_scope, share)


def stored_guard(conn: Connection, pipeline: Pipeline) -> Guard:
    row = conn.execute(tables.gates.select().where(tables.gates.c.pipeline_id == pipeline.id)).first()
    return from_json(Guard, row.state) if row else Guard()


def save_guard(conn: Connection, pipeline: Pipeline, guard: Guard) -> None:
    upsert(conn, tables.gates, {"pipeline_id": pipeline.id, "state": to_json(guard)})


def _read_all(installation: Installation, workspace_id: str, conn: Connection) -> dict[str, ActiveTakeover]:
    shadowed = {alias.name for alias in aliases.list_all(conn, workspace_id)}
    found = (load(installation, conn, pipeline) for pipeline in pipelines.of_workspace(conn, workspace_id))
    return {
        active.pipeline.model_name: active for active in found if active and active.pipeline.model_name not in shadowed
    }
