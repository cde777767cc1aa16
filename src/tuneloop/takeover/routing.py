"""Loads the state that routing a call to a takeover needs."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from tuneloop.base import clock
from tuneloop.evaluation import reports
from tuneloop.evaluation.reports import ScoringSetup
from tuneloop.installation import Installation
from tuneloop.pipelines import templates
from tuneloop.pipelines.declared import Takeover
from tuneloop.pipelines.model_names import Served
from tuneloop.pipelines.records import Pipeline
from tuneloop.prompts.templates import Template
from tuneloop.samples import hashes, sources
from tuneloop.samples.sources import Source
from tuneloop.store.database import Connection
from tuneloop.store.queries import to_json
from tuneloop.takeover import audits, guards, state, threshold
from tuneloop.takeover.audits import AuditScope
from tuneloop.takeover.guards import Fit, Guard
from tuneloop.takeover.state import TakeoverState
from tuneloop.trainings import history, judge_setup, weights
from tuneloop.trainings import records as trainings
from tuneloop.trainings.records import Training

KEEPS_ALL = float("-inf")


@dataclass(frozen=True)
class Version:
    """A version that may answer a takeover's calls."""

    served: Served
    max_tokens: int  # As in its test. A longer answer counts as cut off.
    guard: Guard


@dataclass(frozen=True)
class ActiveTakeover:
    """A pipeline that has a takeover, with its templates and the versions that may answer."""

    pipeline: Pipeline
    takeover: Takeover
    source: Source
    templates: dict[str, Template]  # By the key of each variant.
    versions: list[Version]  # The live one first, if there is one.
    state: TakeoverState
    scoring: ScoringSetup
    audit_scope: AuditScope

    @cached_property
    def has_marks(self) -> bool:
        """Whether a template has a redaction mark."""
        patterns = (pattern for template in self.templates.values() for pattern in template.parts.values())
        return any(slot.mark for pattern in patterns for slot in pattern.slots)

    def audit_share(self, variant: str | None) -> float:
        """The chance that a call is drawn as an audit. `variant` is None for one that fits no template."""
        least = 0 if self.templates else guards.MAX_AUDIT_SHARE
        if variant:
            fits = [version.guard.fits.get(variant, Fit()) for version in self.versions]
            audited, max_error = self.state.audits.get(variant, 0), self.takeover.max_error
            keeps_all, rests_on_logs = self.is_unguarded(variant), variant in self.state.rests_on_logs
            least = guards.audit_share(fits, audited, max_error, keeps_all=keeps_all, rests_on_logs=rests_on_logs)
        return max(least, self.takeover.audit_percent / 100)

    def keeper(self, variant: str | None) -> tuple[Version, float] | None:
        """The version that keeps a variant's calls, and its threshold. In shadow, the one that `guarded` would use."""
        if variant is None:
            return None
        if self.takeover.mode == "full":
            return (self.versions[0], KEEPS_ALL) if self.is_unguarded(variant) else None
        found = ((version, version.guard.threshold(variant)) for version in self.versions)
        return next(((version, least) for version, least in found if least is not None), None)

    def is_unguarded(self, variant: str) -> bool:
        """Whether `full` keeps its calls. An edited prompt first needs some audits, so that a person can see them."""
        enough = min(threshold.min_audits(self.takeover.max_error), max(self.state.audits.values(), default=0))
        return self.takeover.mode == "full" and bool(self.versions) and self.state.audits.get(variant, 0) >= enough


def load(installation: Installation, conn: Connection, pipeline: Pipeline) -> ActiveTakeover | None:
    if (takeover := pipeline.settings.takeover) is None or pipeline.deleted_at:
        return None
    stored = state.load(conn, pipeline.id)
    scoring = judge_setup.terms_of(installation, conn, pipeline)
    scored_with = repr((installation.engine.fingerprint(), takeover.model, to_json(scoring)))
    allowed = {training.id: training for training in _may_answer(conn, pipeline, stored)}
    current = stored.for_settings(takeover, audits.newest_seq(conn))
    current = current.for_versions({training_id: hashes.digest(training_id + scored_with) for training_id in allowed})
    versions = [_version(installation, conn, allowed[guard.training_id], guard) for guard in current.guards]
    source = sources.get(conn, pipeline.workspace_id, pipeline.slug)
    scope = AuditScope(pipeline.id, takeover.model, current.retired_seq, clock.now() - timedelta(days=source.days))
    known = templates.of_pipeline(conn, pipeline.id)
    return ActiveTakeover(pipeline, takeover, source, known, versions, current, scoring, scope)


def _may_answer(conn: Connection, pipeline: Pipeline, stored: TakeoverState) -> list[Training]:
    """The live version, then earlier ones with a guard, unless they were rolled back or learned a deleted sample."""
    if not pipeline.live_id:
        return []
    live = trainings.by_id(conn, pipeline.live_id)
    if not (others := {guard.training_id for guard in stored.guards} - {live.id}):
        return [live]
    past = history.load(conn, pipeline)
    others &= weights.needed(past, clock.now())
    earlier = (one for one in past.versions[: past.versions.index(live)] if one.state == "version" and one.has_weights)
    return [live, *(one for one in earlier if one.id in others)]


def _version(installation: Installation, conn: Connection, training: Training, guard: Guard) -> Version:
    served = Served(weights.of(installation, training), f"v{training.version}", training.id)
    return Version(served, reports.of_trainings(conn, [training.id])[training.id][None].max_tokens, guard)
