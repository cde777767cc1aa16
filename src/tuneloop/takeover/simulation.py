"""Simulates a takeover on questions whose right answers are known. Nothing is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tuneloop.installation import Installation
from tuneloop.models.interface import Example
from tuneloop.pipelines.declared import Takeover
from tuneloop.pipelines.records import Pipeline
from tuneloop.takeover import audit_scoring, routing, threshold
from tuneloop.takeover.threshold import Outcome


@dataclass(frozen=True)
class Simulation:
    """What guarded mode would have done with the calls."""

    max_error: float
    threshold: float | None
    kept: int
    kept_wrong: int
    right: int  # Of all the calls, with no threshold.


def simulate(
    installation: Installation, pipeline: Pipeline, audits: Sequence[Example], calls: Sequence[Example]
) -> Simulation:
    """Fits the live version's threshold on `audits`, and applies it to `calls`. It must have learned neither."""
    takeover = pipeline.settings.takeover or Takeover(model="the paid model")
    with installation.db.reading() as conn:
        active = routing.load(
            installation, conn, replace(pipeline, settings=pipeline.settings.model_copy(update={"takeover": takeover}))
        )
    assert active and active.versions
    results = audit_scoring.attempt(installation, active, active.versions[0], [*audits, *calls])
    audited, asked = (
        [Outcome(confidence, wrong) for confidence, wrong, _ in part if confidence is not None and wrong is not None]
        for part in (results[: len(audits)], results[len(audits) :])
    )
    least = threshold.fit(audited, takeover.max_error, first=True)
    kept = [one for one in asked if least is not None and one.confidence >= least]
    right = sum(not one.wrong for one in asked)
    return Simulation(takeover.max_error, least, len(kept), sum(one.wrong for one in kept), right)
