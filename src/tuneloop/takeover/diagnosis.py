"""Says where a takeover stands for the prompt that the app sends now, and what would help. These rules are pure."""

from typing import Literal, NamedTuple

from tuneloop.prompts.template_inference import MANY
from tuneloop.takeover import audits, guards, monitoring, trade_off
from tuneloop.takeover.routing import ActiveTakeover
from tuneloop.takeover.variants import VariantAudits

State = Literal[
    "keeping",
    "unguarded",
    "ready",
    "recovered",
    "drifted",
    "too_few_audits",
    "too_weak",
    "prompt_changed",
    "no_version",
    "source_off",
]


class Diagnosis(NamedTuple):
    state: State
    reason: str
    advice: str | None = None


def audits_missing(active: ActiveTakeover, own: VariantAudits) -> int:
    """How many more it takes before a threshold is tried, or tried again."""
    if own.threshold is not None:
        return 0
    results = [audit.result for audit in own.window]
    return guards.missing(own.fit, results, active.takeover.max_error, first=not active.state.has_passed)


def of(active: ActiveTakeover, own: VariantAudits) -> Diagnosis:
    model, mode, alarm = active.takeover.model, active.takeover.mode, active.state.alarm
    if active.source.saves_nothing:
        return Diagnosis(
            "source_off",
            f"The source {active.source.name} saves no calls, so there are no new audits. The takeover keeps no calls, "
            f"and {model} answers them all, until the source is on with a sample rate above 0.",
        )
    if own.version is None:
        return Diagnosis("no_version", f"There is no version yet, so {model} answers every call.")
    label, bound = own.version.served.label, _percent(active.takeover.max_error)
    if own.key is None and active.templates:
        return Diagnosis(
            "prompt_changed",
            f"The newest calls do not fit the job's template, so {model} answers them.",
            f"An edited prompt becomes a variant after {MANY} calls, and then earns a threshold of its own.",
        )
    if own.threshold is None:
        return _without_threshold(active, own, label)
    if mode == "full":
        return Diagnosis(
            "unguarded", f"{label} answers every call that it can, audits aside, with no bound on its errors."
        )
    error = guards.error_rate(audits.results(own.kept)) or 0
    if error > active.takeover.max_error:
        reason = (
            f"{label} has erred on {error:.1%} of the audits above its threshold, which is past the bound of {bound}."
        )
        return Diagnosis("too_weak", reason, "The threshold is about to be fitted again.")
    share = len(own.kept) / max(1, len(own.scored))
    keeps = f"the {share:.0%} of calls that it is surest of, and errs on at most {bound} of those"
    if mode == "shadow":
        reason = f"{model} answers every call. In guarded mode, {label} takes {keeps}."
        if alarm:
            return Diagnosis("recovered", reason, monitoring.recovery_notice(active))
        return Diagnosis("ready", reason, "Set the mode to guarded to let it.")
    live = active.versions[0].served.label
    waiting = f"{live} is live, and takes over from {label} once it has a threshold." if live != label else None
    return Diagnosis("keeping", f"{label} answers {keeps}; {model} answers the rest.", waiting)


def _without_threshold(active: ActiveTakeover, own: VariantAudits, label: str) -> Diagnosis:
    max_error, results, alarm = active.takeover.max_error, audits.results(own.window), active.state.alarm
    error = guards.error_rate(results)
    so_far = "" if error is None else f" So far it errs on {error:.1%} of all {len(results):,} audits."
    if alarm and not alarm.is_over:
        return Diagnosis("drifted", f"{alarm.reason}{so_far}", _retraining(active, "The status says when it is ready."))
    if trade_off.is_too_weak(results, max_error) and len(results) == len(own.window):
        reason = f"{label} is too weak for a bound of {_percent(max_error)}: it errs too often even where it is surest."
        looser = trade_off.looser_bound(results, max_error)
        option = f"With max_error {looser[0]:g} it would keep about {looser[1]:.0%} now." if looser else ""
        return Diagnosis("too_weak", reason + so_far, _retraining(active, option))
    missing, behind = audits_missing(active, own), len(own.window) - len(results)
    waits = f"{missing:,} more audits are needed" if missing else f"It is still answering {behind:,} audits"
    reason = f"{label} keeps no call until audits show that it errs on at most {_percent(max_error)} of them. {waits}."
    advice = f"Go on sending calls: {active.audit_share(own.key):.0%} of them are audited."
    return Diagnosis("too_few_audits", reason + so_far, advice)


def _retraining(active: ActiveTakeover, then: str) -> str:
    if active.takeover.learn_from_model:
        how = f"Go on sending calls: it trains again on the answers of {active.takeover.model}."
    else:
        how = "Review or import more samples, or set learn_from_model, so that it trains again."
    return f"{how} The failed audits show where it goes wrong. {then}".strip()


def _percent(share: float) -> str:
    return f"{share * 100:g}%"
