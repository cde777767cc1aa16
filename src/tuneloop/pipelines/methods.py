"""What each training method makes of a sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from tuneloop.base import strict_json
from tuneloop.evaluation import grading
from tuneloop.evaluation.grading import Grader
from tuneloop.evaluation.judges.interface import Case
from tuneloop.models.interface import Example, Method
from tuneloop.prompts.conversation import Answer
from tuneloop.samples import hashes
from tuneloop.samples.pairs import Pair
from tuneloop.samples.records import Sample
from tuneloop.store.queries import to_json

MethodFlaw = Literal["bad", "no_pair", "no_answer", "no_grader", "fails_graders"]

NEEDS: dict[Method, str] = {
    "sft": "right answers: samples marked good, or corrected",
    "dpo": "pairs: corrected answers, or alternatives of which one scores above another",
    "kto": "verdicts: samples that a person marked good or bad, or corrected",
    "grpo": "questions that one of the pipeline's graders applies to",
}


@dataclass(frozen=True)
class TargetRule:
    """Decides a sample's training target, from a pipeline's method and graders."""

    method: Method
    graders: Sequence[Grader] = ()

    @cached_property
    def key(self) -> str:
        """A hash of the method and of the graders' rules."""
        scoring = [to_json(replace(grader, name="")) for grader in self.graders]
        return hashes.digest(strict_json.dump([self.method, scoring]))

    def repeats(self, method: Method, reward: Sequence[Grader]) -> bool:
        """Whether a training with that method and reward gave the samples the same targets."""
        return method == self.method and (method != "grpo" or TargetRule(method, reward).key == self.key)

    def target_key(self, row: Mapping[Any, Any], right: str, pair: Pair | None) -> tuple[str, MethodFlaw | None]:
        """The key of a sample's target, and why it has none. The key begins with the right answer's hash."""
        bad = row["feedback"] == "bad"
        match self.method:
            case "sft":
                return right, "bad" if bad else None
            case "dpo":
                return f"{right}/dpo {' '.join(pair or ())}", None if pair else "no_pair"
            case "kto":
                return f"{right}/kto {row['given_key']}", "no_answer" if bad and not row["given_key"] else None
            case "grpo":
                return f"{right}/grpo {self.key}", None if self.graders else "no_grader"

    def must_read(self, *, reviewed: bool) -> bool:
        """Whether the sample's text is needed, because `flaw_in` could find something."""
        if self.method == "grpo":
            return not any(grader.always_applies for grader in self.graders)
        return self.method == "sft" and bool(self.graders) and not reviewed

    def flaw_in(self, example: Example) -> MethodFlaw | None:
        """What the graders find wrong with a sample."""
        if self.method == "grpo":
            return None if grading.applying(self.graders, Case.of(example)) else "no_grader"
        # The answer is right only on a judge's or a model's word, which a grader outranks.
        graded = grading.grade(self.graders, Case(example.prompt, []), example.answer)
        return "fails_graders" if graded and not graded.passed else None


def right_key(target_key: str) -> str | None:
    """The hash of the right answer in a target's key."""
    return target_key.partition("/")[0] or None


def subject(question_key: str, target_key: str) -> str:
    """What copies share, of which only the newest counts: the question, and for kto also the answer."""
    judged = target_key.partition("/kto ")[2]
    return f"{question_key}/{judged}" if judged else question_key


def example(method: Method, sample: Sample, feedback_id: str | None, target_key: str) -> Example:
    """The training example that `target_key` stands for. A deleted alternative is missing from it."""
    right, pair = sample.example(feedback_id), target_key.split()[1:]
    if not right_key(target_key):
        right = replace(right, answer=Answer())
    return _with_rejected(method, sample, right, right_key(target_key), Pair(*pair) if len(pair) == 2 else None)


def standalone_example(method: Method, sample: Sample, pair: Pair | None) -> Example:
    """A sample's training example outside any pipeline, where only a person makes an answer right."""
    if method == "kto" and not sample.feedback:
        return sample.reviewed()
    correction_key = sample.answer_key if sample.feedback_status == "corrected" else None
    return _with_rejected(method, sample, sample.reviewed(), correction_key, pair)


def teaches(method: Method, taught: Example) -> bool:
    """Whether the example has all that the method needs."""
    return method != "dpo" or bool(taught.answer and taught.rejected)


def _with_rejected(method: Method, sample: Sample, right: Example, its_key: str | None, pair: Pair | None) -> Example:
    if method == "kto" and sample.answer and hashes.answer_key(right.answer) != hashes.answer_key(sample.given):
        return replace(right, rejected=sample.given)
    if method == "dpo" and pair:
        answers: dict[str | None, Answer]
        answers = {one.key: sample.filled(one.answer, one.marks) for one in sample.alternatives}
        answers |= {sample.given_key: sample.given, its_key: right.answer}
        return Example(right.prompt, answers.get(pair.chosen, Answer()), answers.get(pair.rejected))
    return right
