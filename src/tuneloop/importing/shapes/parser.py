"""Parses rows, of whatever shape, into a prompt, an answer and a person's verdict."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

from tuneloop.base.errors import Invalid
from tuneloop.importing.logs import formats as log_formats
from tuneloop.importing.logs.call import CallFacts, LoggedCall
from tuneloop.importing.shapes import columns as names
from tuneloop.importing.shapes import conversations, labels
from tuneloop.importing.shapes.answers import read_answers, read_class
from tuneloop.importing.shapes.columns import Columns
from tuneloop.importing.shapes.conversations import Turn
from tuneloop.importing.shapes.questions import Question, question_columns, read_prompt, read_question
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.providers.formats import broken_answers

_SAMPLE_ID = re.compile(r"smp_[0-9a-f]{1,64}")


@dataclass(frozen=True, slots=True)
class ParsedRow:
    """Everything that one row says."""

    shape: str
    prompt: Prompt
    answer: Answer
    verdict: Literal["good", "bad", "corrected", "gold"] | None = None
    right_answer: Answer | None = None
    reason: str | None = None
    conversation_id: str | None = None
    model: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    sample_id: str | None = None  # Of the sample that the row was exported from.
    for_trainer: bool = False  # Exported for TRL, and so with made-up values and derived verdicts.
    numeric_verdict: bool = False
    broken: bool = False  # Its answer is, and the row says that it is wrong.
    weightless: bool = False  # OpenAI's `weight: 0`: whoever wrote the file did not want this answer learned.
    read: tuple[str, ...] = ()  # Columns.
    unread: tuple[str, ...] = ()
    objecting: tuple[str, ...] = ()  # The unread ones that may say that the answer is bad.
    facts: CallFacts = field(default_factory=CallFacts)


@dataclass(frozen=True, slots=True)
class _PageContext:
    """What only the other rows can tell about a row's label."""

    on_a_scale: bool
    beside_answers: set[tuple[str, ...]]  # The question and class columns of the rows that have an answer column.
    numeric_columns: set[str]  # The columns in which 0 is a number like any other.


def numeric_labels(rows: list[Any]) -> Counter[str]:
    """Counts the numbers in the verdict columns, from which ratings are told apart from verdicts."""
    tables = filter(None, map(_as_columns, rows))
    return labels.count_numbers(label for columns in tables for label in columns.all(*names.VERDICT))


def parse_rows(rows: list[Any], *, on_a_scale: bool = False) -> list[ParsedRow | Invalid]:
    """Each row parsed, or its error. `on_a_scale` says that other pages have shown the labels to be ratings."""
    tables = [_as_columns(row) for row in rows]
    readable = [columns for columns in tables if columns]
    context = _PageContext(
        on_a_scale or labels.are_a_scale(label for columns in readable for label in columns.all(*names.VERDICT)),
        {_class_layout(columns) for columns in readable if columns.has(*names.ANSWERING)},
        _numeric_columns(readable),
    )
    read: list[ParsedRow | Invalid] = []
    for columns in tables:
        try:
            read.append(_parse_row(columns, context))
        except Invalid as error:
            read.append(Invalid(error.message, "BAD_MESSAGES" if error.code == Invalid.default_code else error.code))
    return read


def _as_columns(row: Any) -> Columns | None:
    if conversations.are_turns(row):
        return Columns({"messages": row})
    return Columns(row) if isinstance(row, dict) else None


def _numeric_columns(tables: list[Columns]) -> set[str]:
    cells = defaultdict(list)
    for columns in tables:
        for name, cell in columns.row.items():
            if isinstance(cell, int | float) or (isinstance(cell, str) and cell[-1:].isdigit()):
                cells[name].append(cell)
    return {name for name in cells if names.fold(name) in names.ROW_NUMBER or labels.are_a_scale(cells[name])}


def _objecting(columns: Columns, context: _PageContext) -> tuple[str, ...]:
    """The unread columns whose value could mean that the answer is bad."""
    if columns.is_langfuse:  # Its own flags, such as `public`, are not about the answer.
        return ()
    bad = (name for name in columns.unread() if labels.is_bad(columns.row[name]))
    return tuple(name for name in bad if not (name in context.numeric_columns and labels.as_number(columns.row[name])))


def _class_layout(columns: Columns) -> tuple[str, ...]:
    return columns.first(*question_columns(columns)) + columns.first(*names.CLASS)


def _parse_row(columns: Columns | None, context: _PageContext) -> ParsedRow:
    if columns is None:
        raise Invalid("A row must be an object, such as one with a question and an answer.", "NOT_AN_OBJECT")
    if logged := log_formats.read(columns.row):
        return _from_log(logged)
    question = read_question(columns)
    answered, right = read_answers(columns, question)
    label = columns.get(*names.VERDICT)
    lacks_its_answer = columns.has(*names.CLASS) and _class_layout(columns) in context.beside_answers
    if not (answered or lacks_its_answer or columns.has(*names.ANSWERING, *names.GOLD, *names.CORRECTION)):
        answered, label = read_class(columns, question), None
    if context.on_a_scale and labels.as_number(label):
        raise labels.on_a_scale()
    verdict: Any = labels.read_verdict(label)
    answer = conversations.read_answer(answered[-1]) if answered else Answer()
    right_answer = (conversations.read_answer(right[-1]) or None) if right else None
    is_rejected = columns.get(*names.REJECTED) is not None
    if right_answer:
        verdict = "corrected" if is_rejected or columns.get(*names.CORRECTION) is not None else "gold"
    elif is_rejected:
        verdict = "bad"
    elif answered and columns.get(*names.CHOSEN) is not None:
        verdict = verdict or "good"
    if verdict == "good" and not answer:
        verdict = None

    prompt = read_prompt(columns, question, answered[:-1] or right[:-1])
    metadata, sample_id = columns.get("metadata"), _sample_id(columns)
    why_broken = None
    if answered:
        last = answered[-1]  # LangChain keeps the finish reason in a message's `response_metadata`.
        why_broken = broken_answers.why_broken(
            prompt, answer, last, last.get("responsemetadata"), columns.row, metadata
        )
    if right_answer:
        _require_whole(broken_answers.why_broken(prompt, Answer(), right[-1]))
    elif verdict != "bad":
        _require_whole(why_broken)
    return ParsedRow(
        _name_shape(columns, question, answered),
        prompt,
        answer,
        verdict,
        right_answer,
        reason=_optional_text(columns.get("feedbackreason")),
        conversation_id=_optional_text(columns.get(*columns.first(*names.CONVERSATION_ID))),
        model=_optional_text(columns.get("model") or question.request.get("model")),
        metadata=metadata if isinstance(metadata, dict) else {},
        sample_id=sample_id,
        broken=bool(why_broken),
        numeric_verdict=bool(labels.as_number(label)) and not right_answer,
        for_trainer=bool(sample_id) and any(isinstance(tools, str) for tools in columns.all("tools")),
        weightless=bool(answered) and answered[-1].get("weight") == 0,
        read=tuple(name for name in columns.row if name in columns.read),
        unread=tuple(columns.unread()),
        objecting=_objecting(columns, context),
    )


def _from_log(call: LoggedCall) -> ParsedRow:
    if call.verdict != "bad":
        _require_whole(call.why_broken)
    return ParsedRow(
        call.shape,
        call.prompt,
        call.answer,
        call.verdict,
        conversation_id=call.conversation_id,
        model=call.facts.model,
        broken=bool(call.why_broken),
        facts=call.facts,
    )


def _require_whole(why_broken: str | None) -> None:
    if why_broken:
        raise Invalid(f"{why_broken} Give the row a whole answer or a correction, or label it bad.", "BROKEN_ANSWER")


def _name_shape(columns: Columns, question: Question, answered: list[Turn]) -> str:
    if columns.is_langfuse:
        return "langfuse"
    if columns.has("preferredoutput"):
        return "openai_preference"
    if columns.get("rejectedmessage") is not None:
        return "openpipe"
    if columns.get(*names.REJECTED) is not None:
        return "preference"
    if not answered:
        return "question_only"
    has_anthropic_marks = columns.has("messages") and columns.has("system")
    if question.shape == "openai_chat" and (has_anthropic_marks or conversations.is_anthropic({}, answered)):
        return "anthropic"
    return question.shape


def _sample_id(columns: Columns) -> str | None:
    """The row's sample_id, if it is one of tuneloop's. Other tools have such a column too."""
    named = columns.all("sampleid")
    is_ours = len(named) == 1 and isinstance(named[0], str) and _SAMPLE_ID.fullmatch(named[0])
    return str(columns.get("sampleid")) if is_ours else None


def _optional_text(value: Any) -> str | None:
    return None if value is None or isinstance(value, list | dict) else conversations.as_text(value).strip()
