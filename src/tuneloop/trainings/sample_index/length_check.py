"""Leaves out the samples that are too long for the pipeline's model, which can change with its task."""

from dataclasses import dataclass

from tuneloop.installation import Installation
from tuneloop.models.interface import Base, Method
from tuneloop.pipelines import selection
from tuneloop.pipelines.selection import CandidateSample
from tuneloop.store.database import Connection
from tuneloop.trainings.sample_index import splits
from tuneloop.trainings.sample_index.index import AMONG, SampleIndex, counting_copy

_AT_A_TIME = 2000
_SOUND = f"flaw IS NULL AND seq = {counting_copy('candidates.question')}"
_NEXT_TO_MEASURE = f"seq > ? AND size > ? AND {_SOUND} ORDER BY seq LIMIT {_AT_A_TIME}"
_WITHOUT_A_SIDE = f"SELECT seq FROM candidates WHERE side IS NULL AND seq IN {AMONG}"


@dataclass
class Measure:
    """What a register's samples were measured against."""

    model: Base | None = None  # None: they have yet to be.
    whole: bool = True  # Otherwise the model could not be had, and samples were taken to fit it.

    def too_long(
        self, installation: Installation, conn: Connection, method: Method, among: list[CandidateSample]
    ) -> set[str]:
        """The IDs of those that do not fit."""
        if not (self.model and self.whole):
            return set()
        found = selection.too_long(installation, conn, self.model, method, among)
        self.whole = found is not None
        return found or set()


def against(
    installation: Installation, conn: Connection, register: SampleIndex, model: Base, method: Method
) -> Measure:
    """Measures every sample anew. Those that come or go are left unsettled."""
    measure, last = Measure(model), 0
    register.revision += 1
    splits.settle(register)  # After this, a sound sample without a side is one that was too long.
    while batch := list(register.candidates(_NEXT_TO_MEASURE, last, selection.surely_fits_bytes(method))):
        last, too_long = batch[-1].seq, measure.too_long(installation, conn, method, batch)
        left_out = set(register.column(_WITHOUT_A_SIDE, [one.seq for one in batch]))
        leaving = {one.seq: one.links for one in batch if one.id in too_long and one.seq not in left_out}
        entering = {one.seq: one.links for one in batch if one.id not in too_long and one.seq in left_out}
        register.run(f"UPDATE candidates SET side = NULL WHERE seq IN {AMONG}", list(leaving))
        splits.relink(register, leaving, entering)
    return measure
