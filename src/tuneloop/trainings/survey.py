"""Where each of a pipeline's samples stands, and whether there are enough to train."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from tuneloop.installation import Installation
from tuneloop.pipelines import held_back, placements, selection
from tuneloop.pipelines.held_back import Division, Placed
from tuneloop.pipelines.selection import Candidate, Fits, Flaw
from tuneloop.settings import Floors
from tuneloop.store.database import Connection
from tuneloop.trainings import rows
from tuneloop.trainings.history import History
from tuneloop.trainings.records import Training
from tuneloop.trainings.rows import Row

# The answer that was last taught for each question, both as digests.
Lessons = dict[str, str]


@dataclass(frozen=True)
class Need:
    """Before the first training, `have` and `need` both count the samples to be held back."""

    first: bool
    have: int
    need: int
    unreviewed: int  # Of `have`.

    @property
    def short(self) -> int:
        return max(0, self.need - self.have)

    @property
    def rests_on_unreviewed(self) -> bool:
        return self.have - self.unreviewed < self.need


@dataclass(frozen=True)
class Survey:
    usable: dict[str, Candidate]
    flaws: dict[str, Flaw]
    placed: dict[str, Placed]
    division: Division
    rows: Mapping[str, list[Row]]  # What each training trained on.
    had: Lessons
    new: list[Candidate]  # Those that no training has had, before any are held back.
    held_before: int
    fits: Fits
    as_of: object

    def to_hold_back(self, percent: int, floor: int) -> list[str]:
        """The free samples that the next training would hold back."""
        # New turns of a conversation that is held back are so already, and count toward the share.
        following = len(self.division.held_back) - self.held_before
        return held_back.choose(
            self.division, held_back.wanted(len(self.new), percent, floor, self.held_before) - following
        )

    def need(self, history: History, floors: Floors) -> Need:
        percent = history.pipeline.setup.held_back_percent
        held = {*self.division.held_back, *self.to_hold_back(percent, floors.held_back)}
        remaining = [one for one in self.new if one.id not in held]
        if any(training.used_its_samples for training in history.trainings):
            return Need(False, len(remaining), floors.new_samples, _unreviewed(remaining))
        have, short = len(self.new) + self.held_before, floors.first_train - len(remaining)
        need = held_back.first_need(floors.first_train, percent, floors.held_back)
        # Whole conversations are held back, so a few more or fewer than the rule's count may be needed.
        need = min(need, have) if short <= 0 else need if have < need else have + short
        return Need(True, have, need, _unreviewed(self.new))


def lessons(trainings: Iterable[Training], trained_on: Mapping[str, list[Row]]) -> Lessons:
    return {row.question_key: row.answer_key for training in trainings for row in trained_on.get(training.id, ())}


def knows(taught: Lessons, candidate: Candidate) -> bool:
    return taught.get(candidate.question_key) == candidate.answer_key


def take(site: Installation, conn: Connection, history: History) -> Survey:
    """Give it a reading transaction: the result is kept until the next change."""
    pipeline, as_of = history.pipeline, selection.last_change(conn, history.pipeline)
    last: Survey | None = site.surveys.get(pipeline.id)
    if last and last.as_of == as_of:
        return last
    everyone = selection.candidates(site, conn, pipeline)
    flaws, fits = selection.flaws(everyone), last.fits if last else {}
    sound = [one for one in everyone if one.id not in flaws]
    flaws |= dict.fromkeys(selection.too_long(site, conn, pipeline.setup.model, sound, fits), "too_long")
    placed = placements.of_pipeline(conn, pipeline.id)
    division = held_back.divide([one.links for one in sound if one.id not in flaws], placed)
    usable = {one.id: one for one in sound if one.id in division.conversation_of}

    trained_on = rows.learned_in(conn, pipeline.id)
    had = lessons((training for training in history.trainings if training.used_its_samples), trained_on)
    held_turns = {one.links.turn for one in placed if one.held_back}
    held_before = {sample_id for sample_id in division.held_back if usable[sample_id].links.turn in held_turns}
    live = lessons(history.line(history.live), trained_on)
    # Samples that a full training had no room for would otherwise start one training after another.
    full_at = max(
        (one.created_at for one in history.trainings if one.used_its_samples and one.plan.no_room_for), default=None
    )
    new = [
        one
        for one in usable.values()
        if not (one.id in held_before or knows(had, one) or knows(live, one) or (full_at and one.ready_at <= full_at))
    ]
    by_id = {one.links.sample_id: one for one in placed}
    survey = Survey(usable, flaws, by_id, division, trained_on, had, new, len(held_before), fits, as_of)
    site.surveys[pipeline.id] = survey
    return survey


def _unreviewed(candidates: Iterable[Candidate]) -> int:
    return sum(one.feedback_id is None for one in candidates)
