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

Lack = Literal["bad", "no_pair", "no_answer", "no_grader", "fails_graders"]

NEEDS: dict[Method, str] = {
    "sft": "right answers: samples marked good, or corrected",
    "dpo": "pairs: corrected answers, or alternatives of which one scores above another",
    "kto": "verdicts: samples that a person marked good or bad, or corrected",
    "grpo": "questions that one of the pipeline's graders applies to",
}


@dataclass(frozen=True)
class Teaching:
    """A pipeline's method, and the graders that it names."""

    method: Method
    graders: Sequence[Grader] = ()

    @cached_property
    def key(self) -> str:
        scoring = [to_json(replace(grader, name="")) for grader in self.graders]
        return hashes.digest(strict_json.dump([self.method, scoring]))

    def repeats(self, method: Method, reward: Sequence[Grader]) -> bool:
        """Whether a training on these terms made the same targets of the samples."""
        return method == self.method and (method != "grpo" or Teaching(method, reward).key == self.key)

    def target_key(self, row: Mapping[Any, Any], right: str, pair: Pair | None) -> tuple[str, Lack | None]:
        """A key that changes whenever the sample would teach something else. It begins with the right answer's."""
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
        """Whether `lack_in` could find anything."""
        if self.method == "grpo":
            return not any(grader.always_applies for grader in self.graders)
        return self.method == "sft" and bool(self.graders) and not reviewed

    def lack_in(self, example: Example) -> Lack | None:
        if self.method == "grpo":
            return None if grading.applying(self.graders, Case.of(example)) else "no_grader"
        # The answer is right only on a judge's or a model's word, which a grader outranks.
        graded = grading.grade(self.graders, Case(example.prompt, []), example.answer)
        return "fails_graders" if graded and not graded.passed else None


def right_key(target_key: str) -> str | None:
    return target_key.partition("/")[0] or None


def subject(question_key: str, target_key: str) -> str:
    """Of the samples with one subject, only the newest word counts. For kto each answer to a question is its own."""
    judged = target_key.partition("/kto ")[2]
    return f"{question_key}/{judged}" if judged else question_key


def example(method: Method, sample: Sample, feedback_id: str | None, target_key: str) -> Example:
    """The texts that `target_key` stands for. Those of a deleted alternative are missing."""
    vouched, pair = sample.example(feedback_id), target_key.split()[1:]
    if not right_key(target_key):
        vouched = replace(vouched, answer=Answer())
    return _with_rejected(method, sample, vouched, right_key(target_key), Pair(*pair) if len(pair) == 2 else None)


def as_it_stands(method: Method, sample: Sample, pair: Pair | None) -> Example:
    """Outside a pipeline, where only a person makes an answer right."""
    if method == "kto" and not sample.feedback:
        return sample.reviewed()
    correction_key = sample.answer_key if sample.standing == "corrected" else None
    return _with_rejected(method, sample, sample.reviewed(), correction_key, pair)


def teaches(method: Method, taught: Example) -> bool:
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
