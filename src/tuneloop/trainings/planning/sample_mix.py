"""Which samples a training gets, and which of them are its validation set. These rules are pure."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tuneloop.pipelines.selection import CandidateSample
from tuneloop.trainings.records import Training
from tuneloop.trainings.rows import TrainingRow

VALIDATION_PERCENT = 5
MAX_VALIDATION_ROWS = 200

# The hash of the target that was last trained on, by subject.
Targets = dict[str, str]


@dataclass(frozen=True)
class Mix:
    """A training's samples, in the groups that `records.Plan` counts."""

    new: list[CandidateSample]
    carried: list[CandidateSample]
    replayed: list[CandidateSample]
    no_room_for: int

    @property
    def samples(self) -> list[CandidateSample]:
        return [*self.new, *self.carried, *self.replayed]

    def carries(self, training: Training, trained_on: Mapping[str, list[TrainingRow]]) -> bool:
        """Whether any of the carried samples come from this training."""
        targets = trained_targets([training], trained_on) if self.carried else {}
        return any(knows(targets, sample) for sample in self.carried)


def trained_targets(trainings: Iterable[Training], trained_on: Mapping[str, list[TrainingRow]]) -> Targets:
    return {row.subject: row.answer_key for training in trainings for row in trained_on.get(training.id, ())}


def knows(targets: Targets, candidate: CandidateSample) -> bool:
    return targets.get(candidate.subject) == candidate.target_key


def mix(
    pool: Sequence[CandidateSample], had: Targets, learned: Targets, replay_percent: int, max_rows: int, seed: int
) -> Mix:
    """New samples and a share of replays. `learned` is what the parent adapter learned, `had` what any training has."""
    known = sorted((sample for sample in pool if knows(learned, sample)), key=_order)
    fresh = sorted((sample for sample in pool if not knows(learned, sample)), key=_priority, reverse=True)
    replays = min(len(known), len(fresh) * replay_percent // (100 - replay_percent), max_rows * replay_percent // 100)
    fresh, left_over = fresh[: max_rows - replays], fresh[max_rows - replays :]
    return _mix(fresh, had, random.Random(seed).sample(known, replays), len(left_over))


def from_scratch(pool: Sequence[CandidateSample], had: Targets, learned: Targets, max_rows: int) -> Mix:
    """Every sample, for a model that continues no version. `learned` is what its last version knows."""
    ranked = sorted(pool, key=_priority, reverse=True)
    by_answer = defaultdict(list)
    for sample in ranked:
        by_answer[sample.target_key].append(sample)
    # Half of the room is shared out among the answers, so that a flood of new samples pushes no old label out.
    share = max_rows // (2 * len(by_answer) or 1)
    assured = {sample.id for alike in by_answer.values() for sample in alike[:share]}
    taken = sorted(ranked, key=lambda one: one.id not in assured)[:max_rows]
    fresh = [sample for sample in taken if not knows(learned, sample)]
    return _mix(fresh, had, [sample for sample in taken if knows(learned, sample)], len(pool) - len(taken))


def split(
    chosen: Mix, seed: int, conversation_of: Mapping[int, str]
) -> tuple[list[CandidateSample], list[CandidateSample]]:
    """The training rows and the validation rows, in an order that depends only on their content and the seed.

    The samples of a conversation or question are next to each other, so that at most one of those is in both.
    """
    rows = sorted(chosen.samples, key=_order)
    random.Random(seed).shuffle(rows)
    groups = defaultdict(list)
    for row in rows:
        groups[conversation_of[row.seq]].append(row)
    together = list(groups.values())
    if len(together) < len(rows):  # Or the largest would come first.
        random.Random(seed).shuffle(together)
    rows = [row for group in together for row in group]
    validation = min(max(len(rows) * VALIDATION_PERCENT // 100, len(rows) > 1), MAX_VALIDATION_ROWS)
    return rows[validation:], rows[:validation]


def _mix(fresh: list[CandidateSample], had: Targets, replayed: list[CandidateSample], no_room_for: int) -> Mix:
    carried = [sample for sample in fresh if knows(had, sample)]
    return Mix([sample for sample in fresh if not knows(had, sample)], carried, replayed, no_room_for)


def _order(candidate: CandidateSample) -> tuple[str, int]:
    return candidate.links.order_key or candidate.subject, candidate.seq


def _priority(candidate: CandidateSample) -> tuple[bool, int]:
    return candidate.feedback_id is not None, candidate.seq
