"""Samples out of a register: those of a plan, and those of a page."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from tuneloop.pipelines.selection import CandidateSample, Flaw
from tuneloop.trainings.sample_index import trained_samples
from tuneloop.trainings.sample_index.holdout import Drawn
from tuneloop.trainings.sample_index.index import AMONG, SampleIndex, counting_copy

Side = Literal["held_back", "trainable", "free", "bridge"]

_PLACED_COPIES = "FROM knots WHERE key = candidates.turn AND following = '' AND member < 0"
_IS_PLACED = f"id IN (SELECT (SELECT id FROM placed WHERE rank = -member) {_PLACED_COPIES})"
# A test of corrections alone would not show what the model has got worse at.
_HELD_FOR_ANOTHER_METHOD = f"""
flaw IN ('no_pair', 'no_grader') AND answer NOT LIKE '/%' AND seq = {counting_copy("candidates.question")}
AND id IN (SELECT id FROM placed WHERE held_back)
"""
_IN_POOL = f"(side = 'trainable' OR side = 'free' AND draw >= ? AND draw NOT IN {AMONG})"
_EVER_TAUGHT = "question IN (SELECT question FROM lessons)"
_ENTRIES = f"""
SELECT seq, side, answer, {trained_samples.HAD}, flaw, seq = {counting_copy("candidates.question")}
FROM candidates WHERE seq IN {AMONG}
"""


@dataclass(frozen=True)
class Entry:
    side: Side | None
    flaw: Flaw | None  # Why it has no side.
    answer_key: str
    had: bool  # A training has had its question with this answer.

    @property
    def usable(self) -> bool:
        return self.side not in (None, "bridge")


def entries(register: SampleIndex, seqs: list[int]) -> dict[int, Entry]:
    """Of those that are candidates."""
    return {
        seq: Entry(side, None if side else flaw or ("too_long" if counts else "copy"), answer, bool(had))
        for seq, side, answer, had, flaw, counts in register.run(_ENTRIES, seqs)
    }


def held(register: SampleIndex, drawn: Drawn) -> list[CandidateSample]:
    """Those held longest come first, and a newer copy of a question takes the older one's place."""
    seniority = f"(SELECT -max(member) {_PLACED_COPIES})"
    return [
        *register.candidates(f"side = 'held_back' OR {_HELD_FOR_ANOTHER_METHOD} ORDER BY {seniority} NULLS LAST, seq"),
        *register.candidates("side = 'free' AND draw < ? ORDER BY draw, seq", drawn.before),
        *(one for draw in drawn.also for one in register.candidates("side = 'free' AND draw = ? ORDER BY seq", draw)),
    ]


def pool(register: SampleIndex, drawn: Drawn, most: int) -> list[CandidateSample]:
    """What may be trained on. Of those that no training has had, only the `most` that a mix would prefer."""
    preferred = f"""
    SELECT seq FROM candidates NOT INDEXED WHERE {_IN_POOL} AND NOT {_EVER_TAUGHT}
    ORDER BY feedback_id IS NULL, seq DESC LIMIT ?
    """
    return [
        *register.candidates(f"{_IN_POOL} AND {_EVER_TAUGHT}", drawn.before, drawn.also),
        *register.candidates(f"seq IN ({preferred})", drawn.before, drawn.also, most),
    ]


def placed_to_train(register: SampleIndex) -> list[CandidateSample]:
    return list(register.candidates(f"side = 'trainable' AND {_IS_PLACED}"))


def conversations(register: SampleIndex, among: Iterable[CandidateSample]) -> dict[int, str]:
    query = f"SELECT seq, coalesce(conversation, conversation_key, turn) FROM candidates WHERE seq IN {AMONG}"
    return dict(register.run(query, [one.seq for one in among]))


def unplaced(register: SampleIndex, among: Sequence[CandidateSample]) -> list[CandidateSample]:
    query = f"SELECT seq FROM candidates WHERE seq IN {AMONG} AND {_IS_PLACED}"
    placed = set(register.column(query, [one.seq for one in among]))
    return [one for one in among if one.seq not in placed]
