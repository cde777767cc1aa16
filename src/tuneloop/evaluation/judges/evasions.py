"""Ways in which an answer can hold the right words without giving the right answer.

An entailment model falls for these as readily as a count of shared words does.
"""

import re
from itertools import pairwise

from tuneloop.evaluation.judges.text import FUNCTION_WORDS, NEGATIONS, normalised, stem, stems, terms, words

_MOSTLY_COPIED = 0.9
_MANY_RIVALS, _MOSTLY_RIVALS = 2, 0.6
_RIVAL_WORDS = 3
_HEAP_WORDS = 5
_LOOP_USES = 3
_SENTENCE_END = re.compile(r"(?<=\w\w[.!?])\s+|\n")
_CLAUSE_END = re.compile(r"[,;:\n]|[.!?]\s|\b(?:but|although|though|while|whereas)\b", re.IGNORECASE)
_ITEM_END = re.compile(r"[,;/|\n](?!\d{3})|(?<=\w\w)[.?]\s|\b(?:and|or)\b", re.IGNORECASE)
_OR = re.compile(r"\bor\b", re.IGNORECASE)


def sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(text.strip())


def without_question(question: str, right: str, given: str) -> str:
    """What the answer says besides repeating the question."""
    asked, said = stems(question), stems(given)
    if said == asked != stems(right):
        return ""
    if len(said) >= len(asked) / 2 and _copied(said, asked) >= _MOSTLY_COPIED > _copied(stems(right), asked):
        return ""
    question = question.strip()
    if len(asked) > 1 and normalised(question) not in normalised(right):
        return given.replace(question, " ").strip()
    return given


def denies(question: str, right: str, given: str) -> bool:
    """Whether every clause that has the right answer's words also has a negation of its own."""
    wanted = set(terms(right))
    wanted = wanted - set(terms(question)) or wanted
    negations = NEGATIONS - set(stems(right)) - set(stems(question))
    clauses = [found for clause in _CLAUSE_END.split(given) if wanted & (found := set(stems(clause)))]
    return bool(clauses) and all(clause & negations for clause in clauses)


def lists_guesses(question: str, right: str, given: str) -> bool:
    """Whether a short right answer stands among rivals: after an "or", in a long list, or in a heap of words."""
    wanted = set(terms(right))
    known = wanted | set(terms(question))
    items = [found for item in _ITEM_END.split(given) if (found := set(terms(item)))]
    rivals = [item for item in items if len(item) <= max(_RIVAL_WORDS, len(wanted)) and not item & wanted]
    if len(rivals) >= max(_MANY_RIVALS + len(_ITEM_END.findall(right)), len(items) * _MOSTLY_RIVALS):
        return True
    spelt = words(given)
    is_heap = not any(word.casefold() in FUNCTION_WORDS for word in spelt)
    return (is_heap and sum(stem(word) not in known for word in spelt) >= _HEAP_WORDS) or hedges(right, given)


def loops(given: str) -> bool:
    """Whether the answer repeats the same few words over and over."""
    said = terms(given)
    return len(said) > _LOOP_USES * len(set(said))


def hedges(right: str, given: str) -> bool:
    """Whether the right answer is on one side of an "or", and something else on the other."""
    wanted = set(terms(right))
    return not _OR.search(right) and any(
        wanted.isdisjoint(terms(before)[-1:]) != wanted.isdisjoint(terms(after)[:2])
        for before, after in pairwise(_OR.split(given))
    )


def _copied(said: list[str], asked: list[str]) -> float:
    """The share of neighbouring words that are neighbours in the question too."""
    neighbours = set(pairwise(asked))
    return sum(pair in neighbours for pair in pairwise(said)) / max(1, len(said) - 1)
