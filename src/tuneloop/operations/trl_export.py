"""A dataset as the rows that TRL's trainer for a method takes."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.evaluation import benchmarks
from tuneloop.models.interface import Example, Method
from tuneloop.pipelines import methods
from tuneloop.prompts.conversation import Answer, Message
from tuneloop.samples import pairs, records, unusable_answers
from tuneloop.samples.datasets import Dataset
from tuneloop.samples.records import Sample
from tuneloop.store.database import Database
from tuneloop.store.queries import batches

SkipReason = Literal["no_right_answer", "no_pair", "no_verdict", "media", "benchmark", "unusable_answer"]

SENTENCES: dict[SkipReason, str] = {
    "no_right_answer": "Nobody marked them good or corrected them.",
    "no_pair": "They have no correction of an answer, and no alternatives that score differently.",
    "no_verdict": "Nobody marked their answers good or bad, or corrected them.",
    "media": "They have an image, audio or a file, which was not kept.",
    "benchmark": "Their questions are in a benchmark, and a model must not be trained on what measures it.",
    "unusable_answer": "The answer to teach is cut short, is broken JSON, or breaks their schema or tools.",
}
_NOTHING_TO_TEACH: dict[Method, SkipReason] = {"sft": "no_right_answer", "dpo": "no_pair", "kto": "no_verdict"}

Row = dict[str, Any]


@dataclass(frozen=True)
class ExportSummary:
    """How many rows an export has, and what it leaves out."""

    samples: int
    rows: int  # For kto a correction makes two.
    left_out: Counter[SkipReason]


def rows(db: Database, dataset: Dataset, method: Method) -> Iterator[Row]:
    """Oldest first."""
    for result in _by_sample(db, dataset, method):
        yield from [] if isinstance(result, str) else result


def summary(db: Database, dataset: Dataset, method: Method) -> ExportSummary:
    samples, written, left_out = 0, 0, Counter[SkipReason]()
    for result in _by_sample(db, dataset, method):
        samples += 1
        if isinstance(result, str):
            left_out[result] += 1
        else:
            written += len(result)
    return ExportSummary(samples, written, left_out)


def _by_sample(db: Database, dataset: Dataset, method: Method) -> Iterator[list[Row] | SkipReason]:
    with db.reading() as conn:
        benchmarked = benchmarks.question_keys(conn, dataset.workspace_id)
    for batch in batches(records.oldest_first(db, dataset.workspace_id, dataset.where), 200):
        with db.reading() as conn:
            paired = pairs.of_samples(conn, [sample.id for sample in batch]) if method == "dpo" else {}
        for sample in batch:
            if sample.prompt.has_media:
                yield "media"
            elif sample.question_key in benchmarked:
                yield "benchmark"
            elif unusable_answers.would_be_taught(sample, paired.get(sample.id)):
                yield "unusable_answer"
            else:
                taught = methods.standalone_example(method, sample, paired.get(sample.id))
                yield _rows_of(sample, method, taught) or _NOTHING_TO_TEACH[method]


def _rows_of(sample: Sample, method: Method, taught: Example) -> list[Row]:
    right, wrong = taught.answer, taught.rejected
    own: list[Row]
    match method:
        case "sft":
            own = [{"completion": _turn(right)}] if right else []
        case "dpo":
            own = [{"chosen": _turn(right), "rejected": _turn(wrong)}] if right and wrong else []
        case "kto":
            own = [{"completion": _turn(answer), "label": answer is right} for answer in (right, wrong) if answer]
        case "grpo":
            own = [{"right_answer": strict_json.dump(_turn(right)[0]) if right.tool_calls else right.text}]
    # Tools are JSON text, which TRL reads: as objects they would differ in type from row to row.
    shared = {"tools": strict_json.dump(taught.prompt.tools or []), "sample_id": sample.id}
    return [{"prompt": [_message(message) for message in taught.prompt.messages], **row, **shared} for row in own]


def _turn(answer: Answer) -> list[Row]:
    return [_message(answer.to_message())]


def _message(message: Message) -> Row:
    """Chat templates take a call's arguments as an object."""
    calls = [call | {"function": dict(call["function"])} for call in map(Row, message.get("tool_calls", []))]
    for function in (call["function"] for call in calls):
        with suppress(Invalid):
            function["arguments"] = strict_json.parse(function["arguments"])
    return {**message, "tool_calls": calls} if calls else {**message}
