"""Which samples a training has, and which of them are practice questions. These rules are pure."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tuneloop.pipelines.selection import CandidateSample
from tuneloop.trainings.records import Training
from tuneloop.trainings.rows import TrainingRow

PRACTICE_PERCENT = 5
MAX_PRACTICE = 200

# The hash of the target that was last trained on, by subject.
Targets = dict[str, str]


@dataclass(frozen=True)
class Mix:
    new: list[CandidateSample]
    carried: list[CandidateSample]
    replayed: list[CandidateSample]
    no_room_for: int

    @property
    def everyone(self) -> list[CandidateSample]:
        return [*self.new, *self.carried, *self.replayed]


def trained_targets(trainings: Iterable[Training], trained_on: Mapping[str, list[TrainingRow]]) -> Targets:
    return {row.subject: row.answer_key for training in trainings for row in trained_on.get(training.id, ())}


def knows(taught: Targets, candidate: CandidateSample) -> bool:
    return taught.get(candidate.subject) == candidate.target_key


def mix(
    pool: Sequence[CandidateSample], had: Targets, learned: Targets, replay_percent: int, max_rows: int, seed: int
) -> Mix:
    """`learned` is what the adapter to be continued knows, and `had` what any training has had."""
    known = sorted((one for one in pool if knows(learned, one)), key=_order)
    fresh = sorted((one for one in pool if not knows(learned, one)), key=_worth, reverse=True)
    replays = min(len(known), len(fresh) * replay_percent // (100 - replay_percent), max_rows * replay_percent // 100)
    fresh, left_over = fresh[: max_rows - replays], fresh[max_rows - replays :]
    return Mix(
        new=[one for one in fresh if not knows(had, one)],
        carried=[one for one in fresh if knows(had, one)],
        replayed=random.Random(seed).sample(known, replays),
        no_room_for=len(left_over),
    )


def afresh(pool: Sequence[CandidateSample], had: Targets, learned: Targets, max_rows: int) -> Mix:
    """Every sample, for a model that continues no version. `learned` is what its last version knows."""
    ranked = sorted(pool, key=_worth, reverse=True)
    by_answer = defaultdict(list)
    for one in ranked:
        by_answer[one.target_key].append(one)
    # Half of the room is shared out among the answers, so that a flood of new samples pushes no old label out.
    share = max_rows // (2 * len(by_answer) or 1)
    assured = {one.id for alike in by_answer.values() for one in alike[:share]}
    taken = sorted(ranked, key=lambda one: one.id not in assured)[:max_rows]
    fresh = [one for one in taken if not knows(learned, one)]
    return Mix(
        new=[one for one in fresh if not knows(had, one)],
        carried=[one for one in fresh if knows(had, one)],
        replayed=[one for one in taken if knows(learned, one)],
        no_room_for=len(pool) - len(taken),
    )


def split(chosen: Mix, seed: int) -> tuple[list[CandidateSample], list[CandidateSample]]:
    """The rows to train on and the practice questions, in an order that depends on their content and the seed."""
    rows = sorted(chosen.everyone, key=_order)
    random.Random(seed).shuffle(rows)
    practice = min(max(len(rows) * PRACTICE_PERCENT // 100, len(rows) > 1), MAX_PRACTICE)
    return rows[practice:], rows[:practice]


def _order(candidate: CandidateSample) -> tuple[str, int]:
    return candidate.links.order_key or candidate.subject, candidate.seq


def _worth(candidate: CandidateSample) -> tuple[bool, int]:
    return candidate.feedback_id is not None, candidate.seq
