"""What a person should know after an import."""

from collections.abc import Iterator, Mapping


def notes(by_shape: Mapping[str, int], reviewed: int, needs_review: int, needs_answer: int) -> Iterator[str]:
    if reviewed:
        yield f"Verdicts recorded: {reviewed:,}."
    if unjudged := needs_review - needs_answer:
        yield (
            f"Waiting for review: {unjudged:,}. If these answers are all good, send the rows again with --good "
            "(default_feedback in the API)."
        )
    if needs_answer:
        yield f"Waiting for an answer: {needs_answer:,}. If a column holds the answers, name it with --answer."
    if classified := by_shape.get("classification"):
        yield f"Rows whose label or category was read as the answer, since they have no other: {classified:,}."
