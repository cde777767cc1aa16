"""The judge that needs no API key: exact matching where that can decide, and a small local model for prose.

Prose is scored by an entailment (NLI) model read in both directions, and by word overlap. Each covers for the other.
The model knows synonyms and contradictions, but calls "George Barnes" no answer for "George Warren Barnes" and can miss
one changed name in a long sentence; overlap is the reverse.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, zip_longest
from statistics import harmonic_mean

from tuneloop.evaluation.judges import evasions
from tuneloop.evaluation.judges.exact import CORRECTNESS, exact_score, rules_with
from tuneloop.evaluation.judges.interface import NO_TASK, Case, Criteria, Judge, JudgeSpec, Score
from tuneloop.evaluation.judges.matching import Match, Prose, match_case
from tuneloop.evaluation.judges.text import FUNCTION_WORDS, coded_tokens, is_title, stem, stems, terms, wording, words
from tuneloop.models.encoder.bases import ENTAILMENT_MODEL
from tuneloop.models.interface import Entailment
from tuneloop.prompts.conversation import Answer
from tuneloop.samples.scores import passes

Entail = Callable[[Sequence[tuple[str, str]]], list[Entailment]]


# Part of the judge's spec. Raise the number with any change that moves scores, so that old reports are not compared.
_PROSE_RULES = "Prose is scored by entailment in both directions and by shared words (method 2)."

_MAX_CHARACTERS = 20_000
_MODEL_CHARACTERS = 2_000
_QUESTION_WORDS = 40
_SHORT_TERMS, _SHORT_TERMS_OF_SENTENCE = 7, 4
_FREE_WORDS, _HALVING_WORDS = 20, 200
_EVASION_SCORE = 0.3
_CONTRADICTION_COST = 0.7
_WORDS_ALONE = 0.65
# The model was trained on sentences, and reads a bare phrase less well.
_PHRASE_LEAD = "The reason is: "


class BuiltInJudge(Judge):
    """Scores an answer against each right answer, and keeps the best. `entailment` runs the NLI model."""

    def __init__(self, entailment: Entail, criteria: Criteria = NO_TASK) -> None:
        self._entailment = entailment
        self._criteria = criteria
        self.spec = JudgeSpec(
            "built-in",
            f"{ENTAILMENT_MODEL.id}@{ENTAILMENT_MODEL.revision}",
            f"{rules_with(criteria)} {_PROSE_RULES}",
            {CORRECTNESS: "Whether the answer says what a right answer says."},
        )

    def score(self, cases: Sequence[Case], answers: Sequence[Answer]) -> list[Score | None]:
        rows = [
            (case.prompt.question, match_case(case, answer, self._criteria, allow_prose=True))
            for case, answer in zip(cases, answers, strict=True)
        ]
        left_over = [(question, prose) for question, matches in rows for match in matches for prose in match.prose]
        prose_scores = _score_prose(left_over, self._entailment)
        scores = ([_score_match(question, match, prose_scores) for match in matches] for question, matches in rows)
        return [max(options, key=lambda score: score.value, default=None) for options in scores]


def _score_match(question: str, match: Match, prose_scores: dict[tuple[str, Prose], Score]) -> Score:
    if not match.prose:
        return exact_score(match)
    # Every field must pass, so the answer gets its weakest field's score.
    weakest = min(match.prose, key=lambda prose: prose_scores[question, prose].value)
    score = prose_scores[question, weakest]
    reason = f"In {weakest.field}: {score.reason}" if str(weakest.field or "") else score.reason
    return Score(score.value, reason, {CORRECTNESS: score.value})


def _score_prose(rows: Sequence[tuple[str, Prose]], entail: Entail) -> dict[tuple[str, Prose], Score]:
    """The score of each piece of prose, given with its question."""
    texts = {(question, prose): _Texts.of(question, prose) for question, prose in rows}
    undecided = (text for text in texts.values() if text.wanted and text.said and not text.is_verbatim)
    pairs = list(dict.fromkeys(chain.from_iterable(text.pairs for text in undecided)))
    found = dict(zip(pairs, entail(pairs), strict=True)) if pairs else {}
    return {row: _score(text, found) for row, text in texts.items()}


@dataclass(frozen=True)
class _Texts:
    """A question, its right answer and the given answer. `asked`, `wanted` and `said` are their terms."""

    question: str
    right: str
    given: str
    is_field: bool

    @classmethod
    def of(cls, question: str, prose: Prose) -> "_Texts":
        question, right = question[-_MAX_CHARACTERS:], prose.right[:_MAX_CHARACTERS]
        whole = cls(question, right, prose.given[:_MAX_CHARACTERS], prose.field is not None)
        # A short field may well be in the question's own words.
        if whole.is_phrase and len(whole.said) <= _SHORT_TERMS:
            return whole
        return replace(whole, given=evasions.without_question(question, right, whole.given))

    @cached_property
    def asked(self) -> set[str]:
        return set(terms(self.question))

    @cached_property
    def wanted(self) -> set[str]:
        return set(terms(self.right))

    @cached_property
    def said(self) -> set[str]:
        return set(terms(self.given))

    @cached_property
    def is_verbatim(self) -> bool:
        return wording(self.given) == wording(self.right)

    @cached_property
    def is_short(self) -> bool:
        """Whether the right answer is one name, date or phrase, and not a text of several facts."""
        is_sentence = self.right.rstrip().endswith((".", "!", "?"))
        return len(self.wanted) <= (_SHORT_TERMS_OF_SENTENCE if is_sentence else _SHORT_TERMS)

    @property
    def is_phrase(self) -> bool:
        """Whether it is a field's short value, which is no answer to the question by itself."""
        return self.is_field and self.is_short

    @cached_property
    def pairs(self) -> list[tuple[str, str]]:
        """The answer as a premise for the right answer, and the other way round."""
        if self.is_phrase:
            given, right = (
                f"{_PHRASE_LEAD}{text[:_MODEL_CHARACTERS].rstrip('. ')}." for text in (self.given, self.right)
            )
            return [(given, right), (right, given)]
        lead = " ".join(evasions.sentences(self.question)[-1].split()[-_QUESTION_WORDS:]).rstrip("?")
        # "Paris" states nothing without its question. But a question that holds the right answer would entail it.
        lead = f"{lead}? " if lead and self.is_short and not self.wanted <= set(terms(lead)) else ""
        given, right = ((lead + text)[:_MODEL_CHARACTERS] for text in (self.given, self.right))
        return [(given, right), (right, given)]

    def swaps(self, pick: Callable[[str], set[str]]) -> bool:
        """Whether, of the terms that `pick` finds, the answer lacks a right one and has one of its own."""
        lacks = (pick(self.right) | pick(self.question)) & self.wanted - self.said
        return bool(lacks and pick(self.given) - self.wanted - self.asked)


def _score(texts: _Texts, found: dict[tuple[str, str], Entailment]) -> Score:
    if not texts.said:
        return Score(0.0, "It says nothing, or only repeats the question.")
    if not texts.wanted:
        return Score(0.0, "The right answer has no words, and this is not the same text.")
    if texts.is_verbatim:
        return Score(1.0, "It has the right answer's very words.")
    forward, backward = (found[pair] for pair in texts.pairs)
    scorer = _score_phrase if texts.is_phrase else _score_short if texts.is_short else _score_long
    value, reason = scorer(texts, forward, backward)
    if texts.is_field and _changes_a_detail(texts):
        value, reason = min(value, _EVASION_SCORE), "It has another name, number or code than the right answer."
    padding = max(0, len(words(texts.given)) - 2 * len(words(texts.right)) - _FREE_WORDS)
    padded = value / (1 + padding / _HALVING_WORDS)
    if passes(padded):
        reason = "It says what the right answer says."
    elif passes(value):
        reason = "It buries the right answer in a much longer text."
    return Score(round(padded, 4), reason)


def _score_phrase(texts: _Texts, forward: Entailment, backward: Entailment) -> tuple[float, str]:
    """Shared words earn nothing here: "Card lost" and "Card expired" share half of theirs."""
    if evasions.loops(texts.given) or evasions.hedges(texts.right, texts.given):
        return _EVASION_SCORE * forward.entails, "It repeats itself, or gives several answers."
    # "Duplicate charge" sums up "The customer was charged twice". "Charge" and "A problem" follow from it too.
    sums_up = 1 < len(texts.said) < len(texts.wanted) and texts.said & texts.wanted and texts.said - texts.wanted
    value = max(forward.entails, backward.entails if sums_up else 0)
    return value * (1 - max(forward.contradicts, backward.contradicts)), "It says something else than the right answer."


def _score_short(texts: _Texts, forward: Entailment, backward: Entailment) -> tuple[float, str]:
    """The score, and what to say if it does not pass."""
    shared = texts.wanted & texts.said
    if shared and evasions.lists_guesses(texts.question, texts.right, texts.given):
        return _EVASION_SCORE, "It lists several answers instead of giving one."
    if evasions.loops(texts.given):
        return _EVASION_SCORE * forward.entails, "It repeats itself."
    if evasions.denies(texts.question, texts.right, texts.given):
        return _EVASION_SCORE * (1 - forward.contradicts), "It denies the right answer."
    if not shared & (texts.wanted - texts.asked or texts.wanted):
        # Only a synonym can be right now. Read backward, the model finds "Unknown" entailed by anything.
        value = forward.entails * (1 - backward.contradicts)
    elif texts.wanted <= texts.said:
        value = 1 - min(forward.contradicts, backward.contradicts)
    else:
        overlap = max(len(shared) / len(texts.wanted), len(shared) / len(shared | (texts.said - texts.asked)))
        by_words = 0.0 if texts.swaps(_numbers) else overlap**0.5 * (1 - forward.contradicts)
        value = max(forward.entails, backward.entails, by_words)
    return value, "It gives another answer than the right one."


def _score_long(texts: _Texts, forward: Entailment, backward: Entailment) -> tuple[float, str]:
    """The score, and what to say if it does not pass."""
    said, wanted = Counter(terms(texts.given)), Counter(terms(texts.right))
    # A text cannot well entail one of more than twice its content, whatever the model says.
    size = said.total() / wanted.total()
    covered = max(forward.entails * min(1, 2 * size), len(texts.wanted & texts.said) / len(texts.wanted))
    supported = said & (wanted + Counter(texts.asked))
    faithful = max(backward.entails * min(1, 2 / size), supported.total() / said.total())
    # Shared words alone never pass: the one word that differs may be the one that matters.
    entailed = max(forward.entails, backward.entails)
    value = harmonic_mean([covered, faithful]) * (_WORDS_ALONE + (1 - _WORDS_ALONE) * entailed)
    contradicts = max(forward.contradicts, backward.contradicts)
    if contradicts > 0.5:
        return value * (1 - _CONTRADICTION_COST * contradicts), "It contradicts the right answer."
    if texts.swaps(_details):
        return value / 2, "It has another name or number than the right answer."
    if covered < faithful:
        return value, "It leaves out much of what the right answer says."
    return value, "It says much that the right answer does not."


def _changes_a_detail(texts: _Texts) -> bool:
    """Whether each text has a number, date, code or name that the other lacks, even one that the question holds."""
    right, given = coded_tokens(texts.right), coded_tokens(texts.given)
    if right - given and given - right:
        return True
    # In a title, or at the start, a capital marks no name.
    are_titles = is_title(texts.right) and is_title(texts.given)
    if not are_titles and _details(texts.right) - texts.said and _details(texts.given) - texts.wanted:
        return True
    # There, a name shows by being the one word that changed.
    pairs = zip_longest(words(texts.right), words(texts.given), fillvalue="")
    changed = [(old, new) for old, new in pairs if stem(old) != stem(new)]
    names = _details(texts.right) | _details(texts.question)
    return len(changed) == 1 and all(word[:1].isupper() for word in changed[0]) and stem(changed[0][0]) in names


def _numbers(text: str) -> set[str]:
    """With their signs and currencies."""
    return {term for term in stems(text) if not term.isalpha()}


def _details(text: str) -> set[str]:
    """The numbers, and the words that have a capital though they start no sentence."""
    return _numbers(text) | {
        stem(word)
        for sentence in evasions.sentences(text)
        for place, word in enumerate(words(sentence))
        if place and word[0].isupper() and word.casefold() not in FUNCTION_WORDS
    }
