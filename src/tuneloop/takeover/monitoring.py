"""Acts on newly scored audits: raises the drift alarm, or refits the thresholds and says when a drift is over."""

import heapq
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from tuneloop import webhooks
from tuneloop.base import clock
from tuneloop.installation import Installation
from tuneloop.pipelines import drifts
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines.drifts import DriftRecord
from tuneloop.store.database import Connection
from tuneloop.takeover import audits, comparisons, guards, state
from tuneloop.takeover.audits import Audit
from tuneloop.takeover.guards import Drift, Fit, Guard
from tuneloop.takeover.routing import KEEPS_ALL, ActiveTakeover, Version
from tuneloop.takeover.state import Alarm, TakeoverState
from tuneloop.trainings.records import SYSTEM

Windows = Mapping[str, Sequence[Audit]]

_RECENT_AUDITS = 7  # So that one call of a side job does not stand for what the app sends.


@dataclass(frozen=True)
class Progress:
    """How far one version has come with its audits."""

    caught_up: bool
    revised: frozenset[str] = frozenset()  # The variants whose fit rests on a result that has changed.


def update(installation: Installation, active: ActiveTakeover, progress: Sequence[Progress]) -> None:
    """`progress` has an entry for each of the takeover's versions."""
    with installation.db.reading() as conn:
        owners = [version.guard for version in active.versions]
        by_version = [audits.windows(conn, active.audit_scope, active.templates, one) for one in owners]
        by_version = by_version or [audits.windows(conn, active.audit_scope, active.templates, None)]
    for version, windows in zip(active.versions, by_version, strict=False):
        if found := _drift_of(active, version, windows):
            _after_drift(installation, active, version, *found)
            return
    refitted = [_refit(active, *each) for each in zip(owners, by_version, progress, strict=False)]
    counts = {variant: len(window) for variant, window in by_version[0].items() if window}
    passes = any(guard.threshold(variant) is not None for guard in refitted for variant in counts)
    new = replace(active.state, guards=refitted, audits=counts, has_passed=active.state.has_passed or passes)
    new = replace(new, rests_on_logs=[variant for variant, window in by_version[0].items() if _rests_on_logs(window)])
    with installation.db.writing() as conn:
        if new.alarm and not new.alarm.is_over and _has_recovered(new, by_version[0]):
            new = replace(new, alarm=replace(new.alarm, is_over=True))
            webhooks.enqueue(installation, conn, "recovered", active.pipeline, recovery_notice(active))
            if drift := drifts.newest(conn, active.pipeline.id):
                drifts.save(
                    conn, active.pipeline.id, replace(drift, passed_id=owners[0].training_id, needs_review=True)
                )
        elif new.alarm and not new.alarm.is_over and not drifts.newest(conn, active.pipeline.id):
            # An earlier release raised this alarm. The audits that still count begin where the drift did.
            window = max(by_version[0].values(), key=len, default=[])
            if window and owners and progress[0].caught_up:
                _begin_recovery(conn, active, owners[0], window, window[0])
        _save(conn, active, new)


def recovery_notice(active: ActiveTakeover) -> str:
    then = "Set the mode to guarded to switch it back." if active.takeover.mode == "shadow" else "It keeps calls again."
    return f"{active.versions[0].served.label} is within the bound on the audits since the drift. {then}"


def _rests_on_logs(window: Sequence[Audit]) -> bool:
    return sum(audit.route == "audit" for audit in window) < min(len(window), guards.MIN_LIVE_AUDITS)


def _refit(active: ActiveTakeover, guard: Guard, windows: Windows, progress: Progress) -> Guard:
    fits = {}
    for variant, window in windows.items():
        results, fit = audits.results(window), guard.fits.get(variant, Fit())
        # Half of a window will do where audits come faster than they can be scored.
        if len(results) == len(window) or fit.audits or len(results) >= guards.WINDOW // 2:
            first, afresh = not active.state.has_passed, variant in progress.revised
            fits[variant] = guards.refit(fit, results, active.takeover.max_error, first=first, afresh=afresh)
    return guard.with_fits(fits)


def _drift_of(active: ActiveTakeover, version: Version, windows: Windows) -> tuple[Drift, Sequence[Audit]] | None:
    """A drift in any variant, with that variant's audits."""
    for variant, window in windows.items():
        results, fit = audits.results(window), version.guard.fits.get(variant, Fit())
        found = guards.find_drift(fit, results, active.takeover.max_error)
        if not found and version is active.versions[0] and active.is_unguarded(variant):
            since_set = [result for result in results if result.seq > active.state.mode_since_seq]
            found = guards.find_drift(Fit(KEEPS_ALL, watched=KEEPS_ALL), since_set, active.takeover.max_error)
        if found:
            return found, window
    return None


def _has_recovered(current: TakeoverState, windows: Windows) -> bool:
    """Whether the live version has a threshold for the commonest variant of the newest audits."""
    newest = heapq.nlargest(_RECENT_AUDITS, chain.from_iterable(windows.values()), key=lambda audit: audit.seq)
    if not newest or not current.guards:
        return False
    return current.guards[0].threshold(statistics.mode(audit.variant for audit in newest)) is not None


def _after_drift(
    installation: Installation, active: ActiveTakeover, version: Version, drift: Drift, window: Sequence[Audit]
) -> None:
    """Retires the audits from before it, and with them every threshold. A change for the worse raises the alarm."""
    first = next(audit for audit in window if audit.seq == drift.first_seq)
    live = replace(active.versions[0].guard, fits={})
    new = replace(active.state, guards=[live], audits={}, retired_seq=drift.first_seq - 1, matched_to="")
    takeover = active.takeover
    # A takeover that has never kept a call has done no harm, and its guard goes on holding it back.
    to_shadow = takeover.mode == "full" or (takeover.mode == "guarded" and active.state.has_passed)
    reason = (
        f"On {clock.now():%Y-%m-%d} audits showed a drift: since {first.called_at:%Y-%m-%d %H:%M} UTC, "
        f"{version.served.label} has erred on {drift.error_rate:.0%} of the calls that it is sure of, against a bound "
        f"of {takeover.max_error:.1%}. {takeover.model} answers every call."
    )
    with installation.db.writing() as conn:
        pipeline = pipelines.by_id(conn, active.pipeline.id)
        if (pipeline.live_id, pipeline.settings.takeover) != (active.pipeline.live_id, takeover):
            return
        if drift.is_worse:
            new = replace(new, alarm=Alarm(reason, first.called_at))
            webhooks.enqueue(installation, conn, "drift", pipeline, reason)
            _begin_recovery(conn, active, version.guard, window, first)
            if to_shadow:
                pipelines.revise(conn, pipeline, SYSTEM, takeover=takeover.model_copy(update={"mode": "shadow"}))
        _save(conn, active, new)


def _begin_recovery(
    conn: Connection, active: ActiveTakeover, guard: Guard, window: Sequence[Audit], first: Audit
) -> None:
    """Stores the drift for `recovery` to follow. `guard` is of the version that drifted."""
    sure_above = guard.fits.get(first.variant, Fit()).watched
    if sure_above is None and (confidences := [one.confidence for one in window if one.confidence is not None]):
        sure_above = statistics.median_low(confidences)
    number = len(drifts.of_pipeline(conn, active.pipeline.id)) + 1
    drifts.save(conn, active.pipeline.id, DriftRecord(number, first.called_at, guard.training_id, sure_above))
    comparisons.delete(conn, active.pipeline.id)


def _save(conn: Connection, active: ActiveTakeover, new: TakeoverState) -> None:
    stored, training_ids = state.load(conn, active.pipeline.id), {guard.training_id for guard in new.guards}
    if training_ids != {guard.training_id for guard in stored.guards}:
        audits.delete_other_results(conn, active.pipeline.id, training_ids)
    if new != stored:
        state.save(conn, active.pipeline.id, new)
