"""As much of an answer as can be compared without a model, and the prose that is left over for one."""

from functools import partial
from typing import Any

from tuneloop.evaluation.judges import evasions
from tuneloop.evaluation.judges.criteria import Criteria
from tuneloop.evaluation.judges.matches import Match, Place, Prose, in_any_order, joined
from tuneloop.evaluation.judges.quantities import Quantity, read_quantity, stated_quantity
from tuneloop.evaluation.judges.scores import Case
from tuneloop.evaluation.judges.text import normalised
from tuneloop.evaluation.judges.values import Comparer
from tuneloop.prompts import labels
from tuneloop.prompts.conversation import Answer, ToolCall
from tuneloop.prompts.fields import read_json


def match_case(case: Case, answer: Answer, criteria: Criteria, *, leaves_prose: bool) -> list[Match]:
    """One exact match if there is one; else every match that prose may yet decide; else the first fault.

    The list is empty only if there is no right answer.
    """
    comparer = Comparer(case.prompt, criteria, leaves_prose and not criteria.wants_labels)
    matches = [_match(comparer, right, answer) for right in case.right_answers if right]
    exact = sorted((match for match in matches if match.is_exact), key=lambda match: match.wordy)
    return exact[:1] or [match for match in matches if match.prose] or matches[:1]


def _match(comparer: Comparer, right: Answer, given: Answer) -> Match:
    if not given:
        return Match("The answer is empty.")
    if right.tool_calls:
        return _match_calls(comparer, right.tool_calls, given.tool_calls)
    if given.tool_calls:
        return Match("It calls a tool, and the right answer calls none.")
    if (right_json := read_json(right.text)) is not None:
        if (given_json := read_json(given.text)) is None:
            return Match("The right answer is JSON, and this is not.")
        return comparer.match(right_json, given_json, Place())
    return _match_text(comparer, right.text, given.text)


def _match_text(comparer: Comparer, right: str, given: str) -> Match:
    is_label = comparer.criteria.is_label(right)
    if normalised(right) == normalised(given) or (is_label and labels.key(right) == labels.key(given)):
        return Match()
    may_reword = comparer.leaves_prose and not is_label
    # In a closed set a number is a name: section 1.1 is not section 1.10.
    if not comparer.criteria.wants_labels and (number := read_quantity(right)):
        if given_number := read_quantity(given):
            return Match(None if number.matches(given_number) else "The number or its unit differs.")
        if number.is_plain and may_reword:
            return _match_stated(comparer.prompt.question, number, right, given)
        if number.is_plain:
            return Match("The right answer is a number, and this is not.")
    if is_label:
        return Match("It is not the right label.")
    # NO_ANSWER shares a word with "No one", and means nothing like it.
    if not may_reword or (comparer.criteria.is_label(given) and labels.key(given) != labels.key(right)):
        return Match("The text differs.")
    return Match(prose=(Prose(right, given),))


def _match_stated(question: str, number: Quantity, right: str, given: str) -> Match:
    stated = stated_quantity(given, question)
    if (
        not stated
        or not number.matches(stated)
        or evasions.denies(question, right, given)
        or evasions.hedges(right, given)
    ):
        return Match("It does not give the right number.")
    return Match(wordy=True)


def _match_calls(comparer: Comparer, right: list[ToolCall], given: list[ToolCall]) -> Match:
    if not given:
        return Match(f"It calls no tool, and the right answer calls {right[0]['function']['name']}.")
    if len(right) != len(given):
        return Match(f"The number of tool calls is {len(given)}, not {len(right)}.")
    wanted, made = [_read_call(call) for call in right], [_read_call(call) for call in given]
    return joined(in_any_order(wanted, made, partial(_match_call, comparer)))


def _match_call(comparer: Comparer, right: tuple[str, Any], given: tuple[str, Any]) -> Match:
    if right[0] != given[0]:
        return Match(f"A call of {right[0]} is missing.")
    return comparer.match(right[1], given[1], Place(right[0]))


def _read_call(call: ToolCall) -> tuple[str, Any]:
    function = call["function"]
    arguments = read_json(function["arguments"])
    return function["name"], function["arguments"] if arguments is None else arguments
