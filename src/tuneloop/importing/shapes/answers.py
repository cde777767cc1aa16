"""Finds a row's answer: the one given, the right one, or a class."""

import re

from tuneloop.base.errors import Invalid
from tuneloop.importing.dialects import tools
from tuneloop.importing.shapes import columns as names
from tuneloop.importing.shapes import conversations, labels
from tuneloop.importing.shapes.columns import Columns
from tuneloop.importing.shapes.conversations import Turn
from tuneloop.importing.shapes.questions import Question, question_columns

_ANSWER_ENDINGS = ("answer", "answers", "response", "output", "completion", "reply", "solution")
_SURE_CLASS = ("label", "intent", "sentiment")
_REFERENCE_NUMBER = re.compile(r"(?=\D*\d)\S+")


def read_answers(columns: Columns, question: Question) -> tuple[list[Turn], list[Turn]]:
    """The turns of the answer that was given, and those of the right one where that is another."""

    def turns_of(*synonyms: str) -> list[Turn]:
        cell = columns.decoded(*synonyms)
        if isinstance(cell, list | dict) and (
            cell is columns.get("answers", "responses", "ideal")
            or (isinstance(cell, list) and "references" in synonyms)
        ):
            raise Invalid("The row lists several answers. Give it one, as text.", "SEVERAL_ANSWERS")
        return [] if cell is None else conversations.answer_turns(cell)

    given = [question.last_turn] if question.last_turn else []
    given = given or turns_of(*_answer_columns(columns))
    has_calls_apart = not (question.last_turn or columns.has("toolcallnames"))  # Langfuse's only index its output.
    if has_calls_apart and (calls := conversations.parsed(columns.get("toolcalls"), "The tool_calls cell")):
        given = [*given[:-1], (given[-1] if given else {"role": "assistant"}) | {"tool_calls": tools.read_calls(calls)}]
    chosen, rejected = turns_of(*names.CHOSEN), turns_of(*names.REJECTED)
    if not rejected:
        return chosen or given, turns_of(*names.CORRECTION) or turns_of(*gold_columns(columns))
    chosen = chosen or given
    if chosen and chosen[:-1] != rejected[:-1]:
        raise Invalid("The chosen and the rejected conversation must differ only in their last answer.")
    if chosen and conversations.read_answer(chosen[-1]) == conversations.read_answer(rejected[-1]):
        raise Invalid("The chosen and the rejected answer are the same, so the row prefers neither.", "NO_PREFERENCE")
    return rejected, chosen


def read_class(columns: Columns, question: Question) -> list[Turn]:
    """Reads the label as the answer, in a row that has no answer column for it to be a verdict on."""
    if not question.turns or gold_columns(columns):
        return []
    is_plain = question.shape == "question_answer"
    is_text = is_plain and _is_text(columns)
    value = columns.get(*(names.CLASS if is_plain else ["label"]))
    if value is None:
        if is_text and not columns.has(*names.CLASS):
            raise Invalid(
                "This is prose, not a conversation. If each text is a question, name its column with --question. "
                f"The row's columns are {names.listed(columns.row)}.",
                "PROSE",
            )
        return []
    if columns.get("label") is not None and (labels.is_true_or_false if is_text else labels.is_verdict)(value):
        raise Invalid(
            "The label could be a verdict on an answer that is missing, or the answer itself. Add the answer, or "
            "name its column with --answer.",
            "AMBIGUOUS_LABEL",
        )
    others = [name for name in columns.unread() if names.fold(name).endswith(_ANSWER_ENDINGS)]
    if others and not is_text and columns.get("category") is not None:
        raise Invalid(
            f"The answer could be the category, or be in {names.listed(others)}. Name its column with --answer.",
            "AMBIGUOUS_COLUMNS",
        )
    question.shape = "classification"
    return [{"role": "assistant", "content": conversations.as_text(value)}]


def gold_columns(columns: Columns) -> tuple[str, ...]:
    """The names under which this row has its right answer, if any."""
    if columns.has(*names.GOLD):
        return names.GOLD
    if named := columns.first(*names.OTHER_GOLD):
        return () if _is_flag(columns, named) else named
    # Beside an answer or a label, a reference is more often its source, except in the rows of Ragas.
    if columns.has(*names.ANSWERING, *names.CHAT, *_SURE_CLASS) and not columns.has("retrievedcontexts"):
        return ()
    if _is_flag(columns, columns.first(*names.LOOSE_GOLD)):
        return ()
    # Beside a text and its class, it may be the number of a ticket.
    is_number = any(_REFERENCE_NUMBER.fullmatch(str(cell)) for cell in columns.all("reference"))
    return () if is_number and _is_text(columns) and columns.has(*names.CLASS) else columns.first(*names.LOOSE_GOLD)


def _is_flag(columns: Columns, named: tuple[str, ...]) -> bool:
    """Whether a column such as `expected` holds true or false, beside an answer or a class that is neither."""
    given = [cell for cell in columns.all(*names.ANSWERING, *names.CHAT, *names.CLASS) if not names.is_blank(cell)]
    is_open = bool(given) and not any(map(labels.is_true_or_false, given))
    return is_open and any(map(labels.is_true_or_false, columns.all(*named)))


def _is_text(columns: Columns) -> bool:
    return bool(set(question_columns(columns)) & set(names.TEXT))


def _answer_columns(columns: Columns) -> tuple[str, ...]:
    if columns.has(*names.ANSWER):
        return names.ANSWER
    # Without a Q, an A is more often the first of several choices.
    return columns.first(*names.LOOSE_ANSWER, *(["a"] if columns.has("q") else []))
