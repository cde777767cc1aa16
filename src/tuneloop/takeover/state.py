"""What a takeover has learned from its audits, as it is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from tuneloop.pipelines.declared import Takeover
from tuneloop.store import tables
from tuneloop.store.database import Connection
from tuneloop.store.queries import from_json, to_json, upsert
from tuneloop.takeover.guards import Guard


@dataclass(frozen=True)
class Alarm:
    """A drift that has been noticed."""

    reason: str
    began_at: datetime | None  # When the first audit after the change was called. None from an earlier release.
    is_over: bool = False  # A version has a threshold again.


@dataclass(frozen=True)
class TakeoverState:
    """The guards of a takeover's versions, and what outlasts a version."""

    max_error: float = 0
    mode: str = ""
    mode_since_seq: int = 0  # The newest audit when the mode was set.
    guards: list[Guard] = field(default_factory=list)  # The live version's, then that of the one that it replaces.
    has_passed: bool = False  # Some version has had a threshold at this bound.
    audits: dict[str, int] = field(default_factory=dict)  # How many count, by variant.
    rests_on_logs: list[str] = field(default_factory=list)  # The variants that have logged audits, and few live ones.
    matched_to: str = ""  # A digest of the templates that the audits were matched against.
    retired_seq: int = 0  # Audits up to this one are from before a drift, and no longer count.
    alarm: Alarm | None = None

    def for_settings(self, takeover: Takeover, newest_seq: int) -> "TakeoverState":
        """Under another bound, nothing is kept until the thresholds are fitted again."""
        state = self
        if state.max_error != takeover.max_error:
            state = replace(state, max_error=takeover.max_error, guards=[], has_passed=False, mode_since_seq=newest_seq)
        if state.mode != takeover.mode:
            state = replace(state, mode=takeover.mode, mode_since_seq=newest_seq)
        return replace(state, alarm=None) if state.alarm and state.alarm.is_over and state.mode != "shadow" else state

    def for_versions(self, bases: Mapping[str, str]) -> "TakeoverState":
        """`bases` has the basis of each training that may answer, the live one first.

        Beside the live version, the newest that has had a threshold stays until the live one has its own.
        """
        if not bases:
            return replace(self, guards=[])
        valid = [guard for guard in self.guards if bases.get(guard.training_id) == guard.basis]
        live_id = next(iter(bases))
        live = next((guard for guard in valid if guard.training_id == live_id), Guard(live_id, bases[live_id]))
        earlier = [guard for guard in valid if guard is not live and self._is_needed(guard, live)]
        return replace(self, guards=[live, *earlier[:1]])

    def _is_needed(self, earlier: Guard, live: Guard) -> bool:
        passed = (variant for variant, fit in earlier.fits.items() if fit.watched is not None)
        return any(variant in self.audits and live.threshold(variant) is None for variant in passed)


def load(conn: Connection, pipeline_id: str) -> TakeoverState:
    row = conn.execute(tables.takeover_states.select().filter_by(pipeline_id=pipeline_id)).first()
    return from_json(TakeoverState, row.state) if row else TakeoverState()


def save(conn: Connection, pipeline_id: str, state: TakeoverState) -> None:
    upsert(conn, tables.takeover_states, {"pipeline_id": pipeline_id, "state": to_json(state)})
