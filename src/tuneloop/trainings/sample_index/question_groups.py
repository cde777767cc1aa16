"""Gives each sample the key of its question, which it shares with the other askings and with near-duplicates."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from tuneloop.prompts import near_duplicates, questions
from tuneloop.prompts.questions import QuestionFinder
from tuneloop.samples import hashes, records
from tuneloop.store.database import Connection
from tuneloop.store.queries import batches
from tuneloop.trainings.sample_index import splits
from tuneloop.trainings.sample_index.index import SampleIndex

# Near-duplicates are compared only with the first wording of a group, and it takes no more than this: no chains form.
MAX_WORDINGS = 20
_LEARNED_FROM, _NEWEST = 400, 200
_MAX_BYTES = 1_000_000
_FEW_PROMPTS = 100  # So many are read however long they are.
_CHEAP_TO_REGROUP = 5000
_STALE_PERCENT = 25
_CHANGED_PERCENT = 3
_AT_A_TIME = 200


@dataclass
class LearnedFinder:
    """How a job's questions are found, as that was last learned."""

    finder: QuestionFinder | None = None
    candidates: int = 0  # How many the index had then.
    changes: int = 0  # To them, since.
    to_train: bool = False  # It was learned for a training.

    def is_stale(self, *, to_train: bool) -> bool:
        if to_train:
            return self.changes > 0 or not self.to_train
        return self.changes * 100 > self.candidates * _STALE_PERCENT


@dataclass(frozen=True)
class QuestionGroups:
    """Reads samples' questions from the database into an index."""

    conn: Connection
    index: SampleIndex
    finder: QuestionFinder | None

    def add(self, sample_ids: Iterable[str]) -> None:
        """Call it before they are linked. One whose text is gone keeps the key that it has."""
        if not self.finder:
            return
        for batch in batches(sample_ids, _AT_A_TIME):
            unread = self.index.unread_questions(batch)
            prompts = records.prompts(self.conn, unread)
            for sample_id in unread:
                if sample_id in prompts:
                    self._add(sample_id, self.finder.find(prompts[sample_id]))

    def relearned(self, *, to_train: bool) -> LearnedFinder:
        """Learns the job's common text from a bounded sample, and groups all samples again if that matters."""
        prompts = list(records.prompts(self.conn, self._sample()).values())
        old, new = self.finder, questions.learn(prompts)
        kept = LearnedFinder(old, self.index.sample_count(), 0, to_train)
        if old == new:
            return kept
        # A training's draw should not depend on how its samples arrived.
        if old and new and not (to_train and kept.candidates <= _CHEAP_TO_REGROUP):
            changed = sum(old.find(prompt) != new.find(prompt) for prompt in prompts)
            if changed * 100 < len(prompts) * _CHANGED_PERCENT:
                return kept
        self.index.revision += 1
        self.index.reset_questions(keep_placed=new is not None)
        for members in self.index.all_members(_AT_A_TIME):
            QuestionGroups(self.conn, self.index, new).add(members.values())
            splits.link_questions(self.index, members)
        return replace(kept, finder=new)

    def _add(self, sample_id: str, words: list[str]) -> None:
        index, wording = self.index, hashes.digest("".join(words)) if words else ""
        if not words or (known := index.question_worded(wording)):
            index.set_question(sample_id, wording, known if words else None)
            return
        sketch = near_duplicates.sketch(words)
        bands = near_duplicates.bands(sketch)
        alike = [(near_duplicates.similarity(sketch, other), key) for key, other in index.sketches_in(bands)]
        for similarity, question in sorted(alike, reverse=True):
            if similarity >= near_duplicates.MIN_SIMILARITY and index.wording_count(question) < MAX_WORDINGS:
                index.set_question(sample_id, wording, question)
                return
        index.set_question(sample_id, wording, wording, sketch, bands)

    def _sample(self) -> list[str]:
        """The newest are among them, so that an edit of the prompt is soon known."""
        sample_ids: list[str] = []
        room = _MAX_BYTES
        for sample_id, size in self.index.prompt_sizes(_LEARNED_FROM, _NEWEST):
            room -= size
            if room < 0 and len(sample_ids) >= _FEW_PROMPTS:
                break
            sample_ids.append(sample_id)
        return sample_ids
