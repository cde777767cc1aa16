"""What happens to a sample in a pipeline, and the sentence that says why."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from tuneloop.installation import Installation
from tuneloop.pipelines import placements, selection
from tuneloop.samples.filters import PICK_SCORE
from tuneloop.samples.records import Sample
from tuneloop.store.database import Connection
from tuneloop.trainings import rows
from tuneloop.trainings.history import History
from tuneloop.trainings.records import Training
from tuneloop.trainings.sample_index import sync
from tuneloop.trainings.sample_index.index import IndexEntry

_FLAWS = {
    "bad": "It is marked bad, which teaches sft nothing. Give the right answer as a correction, or train by kto.",
    "no_pair": "dpo needs a better and a worse answer. Correct it, or add alternatives that score differently.",
    "no_answer": "It is marked bad but has no answer, so there is nothing to unlearn.",
    "no_grader": "None of the pipeline's graders applies to its question, so grpo has no reward for it.",
    "fails_graders": "Nobody has reviewed it, and its answer fails the pipeline's graders.",
    "copy": "Another sample asks the same question and counts instead, since it has a correction, "
    "a reviewer's word against an app's, or newer feedback.",
    "unusable_answer": "The answer that it would teach is cut short, is broken JSON, or breaks its schema or tools. "
    "Correct it.",
    "set_aside": "It is set aside: nobody has reviewed it, and the paid model's answers since a drift contradict it. "
    "Mark it good or correct it to bring it back.",
    "media": "It has an image, audio or a file, which a local model cannot be trained on.",
    "benchmark": "Its question is in a benchmark, and a model must not be trained on what measures it.",
    "too_long": "It is too long for the model to train on, and cutting it could remove the answer.",
}
_AUDIT = "It is an audit, which measures the live version, so it is never trained on or held back."
_BRIDGE = "It would link a held-back question or conversation with one that is trained on, which would spoil the test."


@dataclass(frozen=True)
class SampleState:
    """Whether a pipeline has trained on a sample, held it back or left it out, and why."""

    state: Literal["held_back", "learned", "trained", "waiting", "left_out"]
    reason: str
    training_number: int | None = None
    version: int | None = None


def of(installation: Installation, conn: Connection, history: History, samples: Sequence[Sample]) -> list[SampleState]:
    with sync.opened(installation, conn, history) as index:
        entries = index.entries([sample.seq for sample in samples])
    ids = [sample.id for sample in samples]
    held_by, trained_on = placements.held_back_by(conn, history.pipeline.id, ids), rows.answers_trained_on(conn, ids)
    audited = selection.audits_among(conn, history.pipeline, ids)
    return [
        SampleState("left_out", _AUDIT)
        if one.id in audited
        else _state(history, one, entries.get(one.seq), held_by.get(one.id), trained_on[one.id])
        for one in samples
    ]


def _state(
    history: History, sample: Sample, entry: IndexEntry | None, held_by: int | None, answers: Mapping[str, str]
) -> SampleState:
    if entry and entry.flaw == "set_aside":
        return SampleState("left_out", _FLAWS[entry.flaw])
    if held_by and entry and entry.split == "bridge":
        reason = f"Training #{held_by} held it back, but its question has been trained on, so no test counts it."
        return SampleState("left_out", reason, held_by)
    if held_by:
        reason = f"Training #{held_by} held it back to test on, so it is never trained on."
        return SampleState("held_back", reason, held_by)
    if entry and entry.split == "held_back":
        return SampleState("held_back", "Its question or conversation is held back to test on, so it is too.")
    usable = entry if entry and entry.usable else None
    if credited := answers and _credited(history, answers):
        if usable and usable.target_key != answers[credited.id]:
            return SampleState("waiting", "What it teaches has changed, and the next training learns that.")
        return _trained_by(credited, still_usable=usable is not None)
    if usable and usable.had:
        return SampleState("left_out", "A training has already had the same question with the same answer.")
    if usable:
        return SampleState("waiting", "It is ready. The next training learns it, or holds it back to test on.")
    return SampleState("left_out", _why_unusable(history, sample, entry))


def _credited(history: History, answers: Mapping[str, str]) -> Training | None:
    """The last training to have had it. A replay does not count, so the version that first learned it is named."""
    live_lineage, credited = {training.id for training in history.lineage(history.live)}, None
    for training in history.trainings:
        if training.id in answers and (training.used_its_samples or training.running):
            is_replay = credited and credited.id in live_lineage and answers[credited.id] == answers[training.id]
            credited = credited if is_replay else training
    return credited


def _why_unusable(history: History, sample: Sample, entry: IndexEntry | None) -> str:
    if entry:
        return _FLAWS[entry.flaw] if entry.flaw else _BRIDGE
    method = history.pipeline.settings.training.method
    if method == "dpo" and not sample.feedback:
        return _FLAWS["no_pair"]
    if method == "grpo" and not history.pipeline.settings.test.graders:
        return _FLAWS["no_grader"]
    if sample.feedback or method == "grpo":
        return "The pipeline does not select it: see its tags, datasets and conditions."
    if not sample.answer:
        return "It has no answer yet. Give the right one as a correction."
    if sample.model == history.pipeline.model_name or any(one.id == sample.answered_by for one in history.trainings):
        return "This pipeline's own version answered it, so it is used only after a person has reviewed it."
    if method == "kto":
        return "Nobody has reviewed it yet. Mark it good or bad, or correct it."
    if sample.judgement and sample.judgement.score < PICK_SCORE:
        return f"The judge scored it {sample.judgement.score:.2f}, below {PICK_SCORE}. Feedback overrides that."
    return "Nobody has reviewed it yet. Mark it good, or correct it."


def _trained_by(training: Training, *, still_usable: bool) -> SampleState:
    later = "" if still_usable else " It is no longer usable, so no later training has it."
    if training.state == "version":
        return SampleState("learned", f"v{training.version} learned it.{later}", training.number, training.version)
    if training.open:
        return SampleState(
            "trained", f"Training #{training.number} has it, and is not decided yet.{later}", training.number
        )
    reason = f"Training #{training.number} trained on it but is not live.{later or ' The next training has it again.'}"
    return SampleState("trained", reason, training.number)
