"""What happens to a sample in a pipeline, and the sentence that says why."""

from dataclasses import dataclass
from typing import Literal

from tuneloop.samples.filters import PICK_SCORE
from tuneloop.samples.reading import Sample
from tuneloop.trainings.history import History
from tuneloop.trainings.records import Training
from tuneloop.trainings.survey import Survey, knows

_FLAWS = {
    "bad": "It is marked bad, which teaches nothing. Give the right answer as a correction to use it.",
    "copy": "Another sample asks the same question and has newer feedback, so that one counts.",
    "media": "It has an image, audio or a file, which a local model cannot be trained on.",
    "benchmark": "Its question is in a benchmark, and a model must not be trained on what measures it.",
    "too_long": "It is too long for the model to train on, and cutting it could remove the answer.",
}
_BRIDGE = "It would link a held-back conversation with one that is trained on, which would spoil the test."


@dataclass(frozen=True)
class SampleState:
    state: Literal["held_back", "learned", "trained", "waiting", "left_out"]
    reason: str
    training_number: int | None = None
    version: int | None = None


class States:
    def __init__(self, history: History, survey: Survey) -> None:
        self._history, self._survey = history, survey
        self._held_back, self._bridges = set(survey.division.held_back), set(survey.division.bridges)
        self._taught: dict[str, tuple[Training, str]] = {}
        live_line = {training.id for training in history.line(history.live)}
        for training in history.trainings:
            if training.used_its_samples or training.running:
                for row in survey.rows.get(training.id, ()):
                    before = self._taught.get(row.sample_id)
                    # The version that first learned this answer keeps the credit through later replays.
                    if not (before and before[0].id in live_line and before[1] == row.answer_key):
                        self._taught[row.sample_id] = (training, row.answer_key)

    def of(self, sample: Sample) -> SampleState:
        survey = self._survey
        placed, usable = survey.placed.get(sample.id), survey.usable.get(sample.id)
        if placed and placed.held_back:
            reason = f"Training #{placed.training_number} held it back to test on, so it is never trained on."
            return SampleState("held_back", reason, placed.training_number)
        if sample.id in self._held_back:
            return SampleState("held_back", "Its question or conversation is held back to test on, so it is too.")
        if taught := self._taught.get(sample.id):
            if usable and usable.answer_key != taught[1]:
                return SampleState("waiting", "Its right answer has changed, and the next training learns the new one.")
            return _taught_by(taught[0], still_usable=usable is not None)
        if usable and knows(survey.had, usable):
            return SampleState("left_out", "A training has already had the same question with the same answer.")
        if usable:
            return SampleState("waiting", "It is ready. The next training learns it, or holds it back to test on.")
        return SampleState("left_out", self._why_unusable(sample))

    def _why_unusable(self, sample: Sample) -> str:
        pipeline = self._history.pipeline
        if flaw := self._survey.flaws.get(sample.id):
            return _FLAWS[flaw]
        if sample.route == "audit":
            return "It is an audit, which measures the live version, so it is never trained on or held back."
        if sample.id in self._bridges:
            return _BRIDGE
        if sample.feedback:
            return "The pipeline does not select it: see its tags, datasets and conditions."
        if not sample.answer:
            return "It has no answer yet. Give the right one as a correction."
        if sample.model == pipeline.model_name or any(one.id == sample.answered_by for one in self._history.trainings):
            return "This pipeline's own version answered it, so it is used only after a person has reviewed it."
        if sample.judgement and sample.judgement.score < PICK_SCORE:
            return f"The judge scored it {sample.judgement.score:.2f}, below {PICK_SCORE}. Feedback overrides that."
        return "Nobody has reviewed it yet. Mark it good, or correct it."


def _taught_by(training: Training, *, still_usable: bool) -> SampleState:
    later = "" if still_usable else " It is no longer usable, so no later training has it."
    if training.state == "version":
        return SampleState("learned", f"v{training.version} learned it.{later}", training.number, training.version)
    if training.open:
        return SampleState(
            "trained", f"Training #{training.number} has it, and is not decided yet.{later}", training.number
        )
    reason = f"Training #{training.number} trained on it but is not live.{later or ' The next training has it again.'}"
    return SampleState("trained", reason, training.number)
