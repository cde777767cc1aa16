"""The variants of a takeover's prompt: which one the app sends now, and what the audits show of each."""

from collections import Counter
from dataclasses import dataclass

import sqlalchemy as sa

from tuneloop.pipelines import selection, templates
from tuneloop.prompts import template_diff
from tuneloop.prompts.template_diff import Difference
from tuneloop.samples import records
from tuneloop.samples.records import Sample
from tuneloop.store.database import Connection
from tuneloop.store.tables import samples
from tuneloop.takeover import audits, guards
from tuneloop.takeover.audits import Audit
from tuneloop.takeover.guards import Fit
from tuneloop.takeover.routing import ActiveTakeover, Version

_RECENT_CALLS = 15


@dataclass(frozen=True)
class VariantAudits:
    """One variant's window of audits, with the results of the version that keeps its calls, or else the live one."""

    key: str | None  # None for the calls that fit no template.
    version: Version | None
    threshold: float | None
    window: list[Audit]

    @property
    def fit(self) -> Fit:
        return self.version.guard.fits.get(self.key or "", Fit()) if self.version else Fit()

    @property
    def scored(self) -> list[Audit]:
        return [audit for audit in self.window if audit.scored_at]

    @property
    def kept(self) -> list[Audit]:
        return [audit for audit in self.window if guards.keeps(self.threshold, audit.confidence)]


@dataclass(frozen=True)
class RecentCalls:
    """What the app has been sending."""

    by_variant: Counter[str | None]
    newest_misfit: Sample | None

    @property
    def variant(self) -> str | None:
        return next((key for key, _ in self.by_variant.most_common(1)), None)


def audits_of(conn: Connection, active: ActiveTakeover, key: str | None) -> VariantAudits:
    version, threshold = active.keeper(key) or (next(iter(active.versions), None), None)
    stored_as = key or audits.NO_VARIANT
    window = audits.windows(conn, active.audit_scope, [stored_as], version.guard if version else None)[stored_as]
    return VariantAudits(key, version, threshold, window)


def recent_calls(conn: Connection, active: ActiveTakeover) -> RecentCalls:
    """Until there are calls, the variant that the samples end with stands for them."""
    routed = samples.c.route.is_not(None) & (samples.c.route != "unsupported") & sa.not_(samples.c.has_media)
    where = selection.where(conn, active.pipeline)
    newest = records.newest(conn, active.pipeline.workspace_id, where, routed, limit=_RECENT_CALLS)
    keys = [templates.key_of(active.templates, templates.texts_of(sample)) for sample in newest]
    misfit = next((sample for sample, key in zip(newest, keys, strict=True) if key is None), None)
    return RecentCalls(Counter(keys or list(active.templates)[:1]), misfit)


def differences(active: ActiveTakeover, recent: RecentCalls) -> list[Difference]:
    """How a prompt that has no threshold yet differs from the variant that has had the most audits."""
    if not active.templates:
        return []
    usual = max(active.templates, key=lambda key: active.state.audits.get(key, 0))
    for key, _ in recent.by_variant.most_common():
        if key is None and recent.newest_misfit:
            return template_diff.from_prompt(active.templates[usual], templates.texts_of(recent.newest_misfit))
        if key and key != usual and not active.keeper(key):
            return template_diff.between(active.templates[usual], active.templates[key])
    return []
