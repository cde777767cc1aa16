"""The variants of a takeover's prompt: which one the app sends now, and what the audits show of each."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from statistics import median

from tuneloop.pipelines import selection, templates
from tuneloop.prompts import template_diff
from tuneloop.prompts.template_diff import PromptChange
from tuneloop.prompts.template_inference import MANY
from tuneloop.samples import records
from tuneloop.samples.records import Sample
from tuneloop.store.database import Connection
from tuneloop.store.tables import samples
from tuneloop.takeover import audits, guards
from tuneloop.takeover.audits import Audit
from tuneloop.takeover.guards import Fit
from tuneloop.takeover.routing import KEEPS_ALL, ActiveTakeover, Version

RECENT_CALLS = 15
_UNANSWERABLE = ("unsupported", "engine")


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
    def fitted_threshold(self) -> float | None:
        """In the mode `full`, which uses none, the one that `guarded` would use."""
        return self.fit.threshold if self.threshold == KEEPS_ALL else self.threshold

    @property
    def scored(self) -> list[Audit]:
        return [audit for audit in self.window if audit.scored_at]

    @property
    def kept(self) -> list[Audit]:
        return [audit for audit in self.window if guards.keeps(self.threshold, audit.confidence)]

    @property
    def expected_share(self) -> float | None:
        """Of this variant's calls."""
        return len(self.kept) / len(self.scored) if self.scored else None


@dataclass(frozen=True)
class RecentCalls:
    """What the app has been sending."""

    by_variant: Counter[str | None]
    newest_misfit: Sample | None
    newest: list[Sample]  # Newest first, with those that no version can answer.

    @property
    def variant(self) -> str | None:
        return next((key for key, _ in self.by_variant.most_common(1)), None)

    @property
    def unanswered(self) -> int:
        """How many were passed on at any confidence, if that is most of them. Audits show a smaller part."""
        found = sum(sample.route in _UNANSWERABLE for sample in self.newest)
        return found if found >= MANY and 2 * found > len(self.newest) else 0

    def share_of(self, key: str | None) -> float:
        return self.by_variant[key] / max(1, self.by_variant.total())

    def had_stopped_by(self, moment: datetime) -> bool:
        """Whether several more would have come by then, at their usual pace."""
        gaps = [(one.created_at - before.created_at).total_seconds() for one, before in pairwise(self.newest)]
        return not gaps or (moment - self.newest[0].created_at).total_seconds() > MANY * median(gaps)


def audits_of(conn: Connection, active: ActiveTakeover, key: str | None) -> VariantAudits:
    version, threshold = active.keeper(key) or (next(iter(active.versions), None), None)
    stored_as = key or audits.NO_VARIANT
    window = audits.windows(conn, active.audit_scope, [stored_as], version.guard if version else None)[stored_as]
    return VariantAudits(key, version, threshold, window)


def recent_calls(conn: Connection, active: ActiveTakeover) -> RecentCalls:
    """Until there are calls, the variant that the samples end with stands for them."""
    where, routed = selection.where(conn, active.pipeline), samples.c.route.is_not(None)
    newest = records.newest(conn, active.pipeline.workspace_id, where, routed, limit=RECENT_CALLS)
    matched = [sample for sample in newest if sample.route != "unsupported"]
    keys = [templates.key_of(active.templates, templates.texts_of(sample)) for sample in matched]
    misfit = next((sample for sample, key in zip(matched, keys, strict=True) if key is None), None)
    return RecentCalls(Counter(keys or list(active.templates)[:1]), misfit, newest)


def differences(active: ActiveTakeover, recent: RecentCalls) -> list[PromptChange]:
    """How a prompt that has no threshold yet differs from the variant that has had the most audits.

    A variant that few of the recent calls have is left out, as it is more likely a side job than an edit.
    """
    if not active.templates:
        return []
    usual = max(active.templates, key=lambda key: active.state.audits.get(key, 0))
    for key, calls in recent.by_variant.most_common():
        if key is None and recent.newest_misfit:
            return template_diff.from_prompt(active.templates[usual], templates.texts_of(recent.newest_misfit))
        if key and key != usual and (calls >= MANY or key == recent.variant) and not active.keeper(key):
            return template_diff.between(active.templates[usual], active.templates[key])
    return []
