"""Parses rows, of whatever shape, into a prompt, an answer and a person's verdict."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeVar

from tuneloop.base.errors import Invalid
from tuneloop.importing.logs import formats as log_formats
from tuneloop.importing.logs import pairs
from tuneloop.importing.logs.call import CallFacts, LoggedCall, NotACall
from tuneloop.importing.shapes import columns as names
from tuneloop.importing.shapes import conversations, labels
from tuneloop.importing.shapes.answers import gold_columns, read_answers, read_class
from tuneloop.importing.shapes.columns import Columns
from tuneloop.importing.shapes.conversations import Turn
from tuneloop.importing.shapes.questions import Question, question_columns, read_prompt, read_question
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.providers.formats import broken_answers

_Parsed = TypeVar("_Parsed")

_SAMPLE_ID = re.compile(r"smp_[0-9a-f]{1,64}")
# What a person may add to any logged call, and what an app's own log may also keep apart from the request.
_ADDED_TO_A_CALL = {
    *names.VERDICT,
    *names.CORRECTION,
    *names.GOLD,
    *names.OTHER_GOLD,
    "feedbackreason",
    "defaultsystem",
}
_BESIDE_A_PAIR = {*names.SYSTEM, *names.CHOSEN, *names.REJECTED, "tools", "functions", "toolchoice", "responseformat"}
_BESIDE_A_PAIR |= {*_ADDED_TO_A_CALL, "sampleid"}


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
    from_log: bool = False


class _PageContext:
    """What only the other rows can tell about a row's label. Few rows of a log ask, so each is worked out on demand."""

    def __init__(self, rows: list[Any], on_a_scale: bool = False, keep_broken: bool = False) -> None:
        self._rows, self._known_scale, self.keep_broken = rows, on_a_scale, keep_broken

    @cached_property
    def _tables(self) -> list[Columns]:
        return list(filter(None, map(_as_columns, self._rows)))

    @cached_property
    def on_a_scale(self) -> bool:
        given = (label for columns in self._tables for label in columns.all(*names.VERDICT))
        return self._known_scale or labels.are_a_scale(given)

    @cached_property
    def beside_answers(self) -> set[tuple[str, ...]]:
        """The question and class columns of the rows that have an answer column."""
        return {_class_layout(columns) for columns in self._tables if _has_answer_column(columns)}

    @cached_property
    def numeric_columns(self) -> set[str]:
        """The columns in which 0 is a number like any other."""
        return _numeric_columns(self._tables)


def numeric_labels(rows: list[Any]) -> Counter[str]:
    """Counts the numbers in the verdict columns, from which ratings are told apart from verdicts."""
    tables = filter(None, map(_as_columns, rows))
    return labels.count_numbers(label for columns in tables for label in columns.all(*names.VERDICT))


def parse_rows(rows: list[Any], *, on_a_scale: bool = False, keep_broken: bool = False) -> list[ParsedRow | Invalid]:
    """Each row parsed, or its error. `on_a_scale` says that other pages have shown the labels to be ratings."""
    context = _PageContext(rows, on_a_scale, keep_broken)
    logged = (_or_error(_parse_log_row, row, context) for row in rows)
    return [call or _or_error(_parse_table_row, row, context) for row, call in zip(rows, logged, strict=True)]


def parse_log_row(row: Any, *, keep_broken: bool = False) -> ParsedRow | Invalid | None:
    """None if it is no log's row."""
    return _or_error(_parse_log_row, row, _PageContext([row], keep_broken=keep_broken))


def parse_table_row(row: Any) -> ParsedRow | Invalid:
    """By its columns' names, even if it is a log's row."""
    return _or_error(_parse_table_row, row, _PageContext([row]))


def _or_error(parse: Callable[[Any, _PageContext], _Parsed], row: Any, context: _PageContext) -> _Parsed | Invalid:
    try:
        return parse(row, context)
    except NotACall as error:
        return NotACall(error.message)
    except Invalid as error:  # A new one, since the traceback would keep the row alive.
        return Invalid(error.message, "BAD_MESSAGES" if error.code == Invalid.default_code else error.code)
    except RecursionError:
        return Invalid("The row is nested too deeply.", "TOO_DEEP")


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


def _objecting(row: dict[str, Any], unread: tuple[str, ...], context: _PageContext) -> tuple[str, ...]:
    """The unread columns whose value could mean that the answer is bad."""
    bad = (name for name in unread if labels.is_bad(row[name]))
    return tuple(name for name in bad if not (labels.as_number(row[name]) and name in context.numeric_columns))


def _has_answer_column(columns: Columns) -> bool:
    return columns.has(*names.ANSWERING) or bool(gold_columns(columns))


def _class_layout(columns: Columns) -> tuple[str, ...]:
    return columns.first(*question_columns(columns)) + columns.first(*names.CLASS)


def _parse_table_row(row: Any, context: _PageContext, keep_broken: bool = False) -> ParsedRow:
    if (columns := _as_columns(row)) is None:
        raise Invalid("A row must be an object, such as one with a question and an answer.", "NOT_AN_OBJECT")
    question = read_question(columns)
    answered, right = read_answers(columns, question)
    label = columns.get(*names.VERDICT)
    lacks_its_answer = columns.has(*names.CLASS) and _class_layout(columns) in context.beside_answers
    if not (answered or lacks_its_answer or columns.has(*names.ANSWERING, *names.GOLD, *names.CORRECTION)):
        answered, label = read_class(columns, question), None
    if labels.as_number(label) and context.on_a_scale:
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
    elif verdict != "bad" and not (keep_broken or context.keep_broken):
        _require_whole(why_broken)
    facts, with_facts = pairs.facts_of_table_row(columns.row, question.request)
    columns.read |= dict.fromkeys(with_facts)
    shape, reason = _name_shape(columns, question, answered), _optional_text(columns.get("feedbackreason"))
    conversation_id = _optional_text(columns.get(*columns.first(*names.CONVERSATION_ID)))
    model = _optional_text(columns.get("model") or question.request.get("model")) or facts.model
    unread = tuple(columns.unread())
    return ParsedRow(
        shape,
        prompt,
        answer,
        verdict,
        right_answer,
        reason=reason,
        conversation_id=conversation_id,
        model=model,
        metadata=metadata if isinstance(metadata, dict) else {},
        sample_id=sample_id,
        broken=bool(why_broken),
        numeric_verdict=bool(labels.as_number(label)) and not right_answer,
        for_trainer=bool(sample_id) and any(isinstance(tools, str) for tools in columns.all("tools")),
        weightless=bool(answered) and answered[-1].get("weight") == 0,
        read=tuple(name for name in columns.row if name in columns.read),
        unread=unread,
        # Langfuse's own flags, such as `public`, are not about the answer.
        objecting=() if columns.is_langfuse else _objecting(columns.row, unread, context),
        # One call's answer can be rejected in several rows, each for another.
        facts=replace(facts, id=None) if is_rejected else facts,
    )


def _parse_log_row(row: Any, context: _PageContext) -> ParsedRow | None:
    if not isinstance(row, dict) or not (call := log_formats.read(row)):
        return None
    added = {name: cell for name, cell in row.items() if _is_added(call, name, cell)}
    unread = tuple(name for name in call.unread if name not in added)
    parsed = ParsedRow(
        call.shape,
        call.prompt,
        call.answer,
        call.verdict,
        conversation_id=call.conversation_id,
        model=call.facts.model,
        metadata=call.metadata or {},
        broken=bool(call.why_broken),
        read=tuple(name for name in row if name not in unread) if call.shape == pairs.SHAPE else tuple(added),
        unread=unread,
        objecting=_objecting(row, unread, context) if unread else (),
        facts=call.facts,
        from_log=True,
    )
    if added:
        parsed = _with_columns(parsed, added, context)
    if not (parsed.verdict == "bad" or parsed.right_answer or context.keep_broken):
        _require_whole(call.why_broken)
    return parsed


def _is_added(call: LoggedCall, name: str, cell: Any) -> bool:
    if name in call.unread:
        return names.fold(name) in _BESIDE_A_PAIR
    # A tool may have an object of its own under a name such as `feedback`.
    return names.fold(name) in _ADDED_TO_A_CALL and not isinstance(cell, list | dict) and not names.is_blank(cell)


def _with_columns(call: ParsedRow, added: dict[str, Any], context: _PageContext) -> ParsedRow:
    """Reads the columns as those beside a chat are read."""
    chat = call.prompt.to_json() | {"messages": [*call.prompt.messages, call.answer.to_message()]}
    said = _parse_table_row(chat | added, context, keep_broken=True)
    return replace(
        call,
        prompt=said.prompt,
        answer=said.answer,
        verdict=said.verdict or call.verdict,
        right_answer=said.right_answer,
        reason=said.reason,
        sample_id=said.sample_id,
        numeric_verdict=said.numeric_verdict,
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
