"""Stored answers that must not be taught as right: those that came unchecked, or were kept only as wrong ones."""

from tuneloop.providers.formats.broken_answers import why_broken
from tuneloop.providers.formats.reasoning import without_reasoning
from tuneloop.redaction import surrogates
from tuneloop.samples import answer_validation
from tuneloop.samples.pairs import Pair
from tuneloop.samples.records import Sample


def would_be_taught(sample: Sample, pair: Pair | None) -> bool:
    """As its own answer, as an early correction, or as an alternative that `pair` prefers."""
    if sample.broken and (pair.chosen == sample.given_key if pair else sample.standing in ("good", "unreviewed")):
        return True
    taught = [one.answer for one in sample.alternatives if pair and one.key == pair.chosen]
    taught += [one.correction for one in sample.feedback[-1:] if one.correction and one.given_by is None]
    return not all(
        one and answer_validation.is_usable(sample.prompt, sample.answer, one) for one in map(without_reasoning, taught)
    )


def looks_broken(sample: Sample) -> bool:
    """As far as its text and metadata show, since its finish reason is not stored."""
    answer = surrogates.fill_answer(sample.answer, sample.answer_marks, sample.id, sample.prompt_marks)
    return why_broken(sample.prompt, answer, sample.metadata) is not None
