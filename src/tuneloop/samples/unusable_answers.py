"""Stored answers that must not be taught as right: those that came unchecked, or were kept only as wrong ones."""

from tuneloop.providers.formats.broken_answers import why_broken
from tuneloop.providers.formats.reasoning import without_reasoning
from tuneloop.redaction import surrogates
from tuneloop.samples import answer_validation
from tuneloop.samples.pairs import Pair
from tuneloop.samples.records import Sample


def would_be_taught(sample: Sample, pair: Pair | None) -> bool:
    """Whether training would learn an unusable answer: its own, an unchecked correction, or the chosen alternative."""
    teaches_its_own = pair.chosen == sample.given_key if pair else sample.feedback_status in ("good", "unreviewed")
    if sample.broken and teaches_its_own:
        return True
    taught = [other.answer for other in sample.alternatives if pair and other.key == pair.chosen]
    taught += [last.correction for last in sample.feedback[-1:] if last.correction and last.given_by is None]
    answers = map(without_reasoning, taught)
    return not all(answer and answer_validation.is_usable(sample.prompt, sample.answer, answer) for answer in answers)


def looks_broken(sample: Sample) -> bool:
    """Whether its answer is broken, as far as its text and metadata show: the finish reason is not stored."""
    answer = surrogates.fill_answer(sample.answer, sample.answer_marks, sample.id, sample.prompt_marks)
    return why_broken(sample.prompt, answer, sample.metadata) is not None
