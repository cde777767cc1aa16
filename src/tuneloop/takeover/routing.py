"""A pipeline that stands in front of a paid model, with all that routing one call takes."""

from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from tuneloop.base import clock
from tuneloop.evaluation import reports
from tuneloop.installation import Installation
from tuneloop.pipelines import aliases
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines.model_names import Served
from tuneloop.pipelines.records import Pipeline
from tuneloop.pipelines.settings import Takeover
from tuneloop.samples import hashes, sources
from tuneloop.samples.sources import Source
from tuneloop.store import tables
from tuneloop.store.database import Connection
from tuneloop.store.queries import from_json, to_json, upsert
from tuneloop.takeover import audits, gates
from tuneloop.takeover.audits import Counting
from tuneloop.takeover.gates import Gate
from tuneloop.trainings import records as trainings
from tuneloop.trainings import weights

EARLY_AUDIT_SHARE = 0.25


@dataclass(frozen=True)
class Front:
    pipeline: Pipeline
    takeover: Takeover
    source: Source
    version: Served | None
    max_tokens: int  # As in the version's test. A longer answer counts as cut off.
    gate: Gate
    counting: Counting
    audit_share: float


def by_model_name(installation: Installation, workspace_id: str) -> dict[str, Front]:
    return installation.db.cached(("fronts", workspace_id), partial(_read_all, installation, workspace_id))


def load(installation: Installation, conn: Connection, pipeline: Pipeline) -> Front | None:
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
    stored = stored_gate(conn, pipeline)
    gate = gates.brought_up_to_date(stored, basis, takeover.max_error, takeover.mode, audits.newest_seq(conn))
    source = sources.get(conn, pipeline.workspace_id, pipeline.slug)
    counting = Counting(pipeline.id, takeover.model, gate.retired_seq, clock.now() - timedelta(days=source.days))
    few = audits.count(conn, counting, most=audits.WINDOW) < audits.WINDOW
    share = max(EARLY_AUDIT_SHARE if few else 0, takeover.audit_percent / 100)
    return Front(pipeline, takeover, source, version, max_tokens, gate, counting, share)


def stored_gate(conn: Connection, pipeline: Pipeline) -> Gate:
    row = conn.execute(tables.gates.select().where(tables.gates.c.pipeline_id == pipeline.id)).first()
    return from_json(Gate, row.state) if row else Gate()


def save_gate(conn: Connection, pipeline: Pipeline, gate: Gate) -> None:
    upsert(conn, tables.gates, {"pipeline_id": pipeline.id, "state": to_json(gate)})


def _read_all(installation: Installation, workspace_id: str, conn: Connection) -> dict[str, Front]:
    shadowed = {alias.name for alias in aliases.list_all(conn, workspace_id)}
    found = (load(installation, conn, pipeline) for pipeline in pipelines.of_workspace(conn, workspace_id))
    return {front.pipeline.model_name: front for front in found if front and front.pipeline.model_name not in shadowed}
