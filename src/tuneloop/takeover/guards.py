"""Which calls the live version may keep: a confidence threshold for each context. These rules are pure."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tuneloop.takeover import contexts, drift, threshold
from tuneloop.takeover.audits import WINDOW, Audit
from tuneloop.takeover.threshold import Outcome


@dataclass(frozen=True)
class Fit:
    """A threshold, and the audits that it was fitted on."""

    threshold: float | None
    audits: int
    last_seq: int


_UNFITTED = Fit(None, 0, 0)


@dataclass(frozen=True)
class Guard:
    """What the audits have shown of the live version."""

    basis: str = ""  # A digest of the version, engine, judge and model that the audits were scored with.
    max_error: float = 0
    shared: list[bool] = field(default_factory=lambda: [True] * len(contexts.PARTS))
    fits: dict[str, Fit] = field(default_factory=dict)
    mode: str = ""
    watched_from: int = 0  # Drift is looked for in the audits after this one: those made in this mode.
    retired_seq: int = 0  # Audits up to this one are from before a drift, and no longer count.
    alarm: str | None = None

    def fit_for(self, context: str) -> Fit | None:
        return self.fits.get(contexts.narrowed(context, self.shared))

    def knows(self, context: str) -> bool:
        """Without audits, there is no context for a call to differ from."""
        return not self.fits or self.fit_for(context) is not None

    def keeps(self, context: str, confidence: float | None) -> bool:
        """In shadow, whether `guarded` would keep it."""
        if confidence is None:
            return False
        if self.mode == "full":
            return self.knows(context)
        fit = self.fit_for(context)
        return fit is not None and fit.threshold is not None and confidence >= fit.threshold


def for_settings(guard: Guard, basis: str, max_error: float, mode: str, newest_seq: int) -> Guard:
    """Where the stored gate no longer applies, one that keeps nothing until it is fitted."""
    if (guard.basis, guard.max_error) != (basis, max_error):
        return replace(
            guard,
            basis=basis,
            max_error=max_error,
            fits=dict.fromkeys(guard.fits, _UNFITTED),
            mode=mode,
            watched_from=newest_seq,
        )
    return guard if guard.mode == mode else replace(guard, mode=mode, watched_from=newest_seq)


def drifted_after(guard: Guard, scored: Sequence[Audit]) -> int | None:
    """The last audit before a drift, if there is one. All are weighed anew, since feedback can change any of them."""
    evidence, calm = 0.0, guard.watched_from
    for audit in (one for one in scored if one.seq > guard.watched_from and guard.mode != "shadow"):
        if audit.wrong is not None and guard.keeps(audit.context, audit.confidence):
            evidence = drift.step(evidence, audit.wrong, guard.max_error)
        if drift.alarmed(evidence):
            return calm
        calm = calm if evidence else audit.seq
    return None


def refit(guard: Guard, scored: Sequence[Audit], *, afresh: bool = False) -> Guard:
    """Each look is a chance to pass by luck, so a context is fitted again only when its audits have doubled."""
    shared = contexts.shared_parts([audit.context for audit in scored])
    before = {} if afresh or shared != guard.shared else guard.fits
    groups = by_context(scored, shared)
    fits = {}
    for context, audits in groups.items():
        fit = before.get(context)
        if not missing(fit, audits, guard.max_error):
            usable = [
                Outcome(one.confidence, one.wrong)
                for one in audits
                if one.confidence is not None and one.wrong is not None
            ]
            fit = Fit(threshold.fit(usable, guard.max_error), len(audits), audits[-1].seq)
        # Where none has enough audits, the commonest context still shows what the app sends.
        if fit or len(audits) == max(map(len, groups.values())):
            fits[context] = fit or _UNFITTED
    return replace(guard, shared=shared, fits=fits)


def missing(fit: Fit | None, audits: Sequence[Audit], max_error: float) -> int:
    """How many more audits of a context it takes to fit it, or to fit it again."""
    if fit is None or not fit.audits:
        return max(0, threshold.min_audits(max_error) - len(audits))
    return max(0, min(fit.audits, WINDOW // 2) - sum(audit.seq > fit.last_seq for audit in audits))


def by_context(audits: Sequence[Audit], shared: Sequence[bool]) -> dict[str, list[Audit]]:
    groups = defaultdict(list)
    for audit in audits:
        groups[contexts.narrowed(audit.context, shared)].append(audit)
    return groups
