"""Reads one row, of whatever shape, as a prompt, an answer and a person's verdict."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

from tuneloop.conversation import Answer, Prompt
from tuneloop.errors import Invalid
from tuneloop.samples.importing import columns as names
from tuneloop.samples.importing import labels, turns
from tuneloop.samples.importing.columns import Columns
from tuneloop.samples.importing.turns import Turn

_REQUEST_FIELDS = {
    "tools": "tools",
    "functions": "functions",
    "toolchoice": "tool_choice",
    "responseformat": "response_format",
}


@dataclass(frozen=True, slots=True)
class Example:
    shape: str
    prompt: Prompt
    answer: Answer
    verdict: Literal["good", "bad", "corrected", "gold"] | None = None
    right_answer: Answer | None = None
    reason: str | None = None
    conversation_id: str | None = None
    model: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    weightless: bool = False  # OpenAI's `weight: 0`: whoever wrote the file did not want this answer learned.
    read: tuple[str, ...] = ()  # Columns.
    unread: tuple[str, ...] = ()
    objecting: tuple[str, ...] = ()  # The unread ones that may say that the answer is bad.


@dataclass(slots=True)
class _Asked:
    """The side of a row that asks."""

    shape: str
    turns: list[Turn]
    request: dict[str, Any] = field(default_factory=dict)
    last_turn: Turn | None = None  # The answer, where it stood at the end of the same list.


@dataclass(frozen=True, slots=True)
class _Neighbours:
    """What only the other rows can tell about a row's label."""

    on_a_scale: bool
    beside_answers: set[tuple[str, ...]]
    counting: set[str]  # The columns in which 0 is a number like any other.


def read_examples(rows: list[Any]) -> list[Example | Invalid]:
    """Each row's example, or why it has none."""
    tables = [_as_columns(row) for row in rows]
    readable = [columns for columns in tables if columns]
    neighbours = _Neighbours(
        labels.are_a_scale(label for columns in readable for label in columns.all(*names.VERDICT)),
        {_class_layout(columns) for columns in readable if columns.has(*names.ANSWERING)},
        _counting_columns(readable),
    )
    read: list[Example | Invalid] = []
    for columns in tables:
        try:
            read.append(_read_example(columns, neighbours))
        except Invalid as fault:
            read.append(Invalid(fault.message, "BAD_MESSAGES" if fault.code == Invalid.default_code else fault.code))
    return read


def _as_columns(row: Any) -> Columns | None:
    if turns.are_turns(row):
        return Columns({"messages": row})
    return Columns(row) if isinstance(row, dict) else None


def _counting_columns(tables: list[Columns]) -> set[str]:
    cells = defaultdict(list)
    for columns in tables:
        for name, cell in columns.row.items():
            if isinstance(cell, int | float) or (isinstance(cell, str) and cell[-1:].isdigit()):
                cells[name].append(cell)
    return {name for name in cells if names.fold(name) in names.ROW_NUMBER or labels.are_a_scale(cells[name])}


def _objecting(columns: Columns, neighbours: _Neighbours) -> tuple[str, ...]:
    if _is_langfuse(columns):  # Its own flags, such as `public`, are not about the answer.
        return ()
    bad = (name for name in columns.unread() if labels.is_bad(columns.row[name]))
    return tuple(name for name in bad if not (name in neighbours.counting and labels.as_number(columns.row[name])))


def _class_layout(columns: Columns) -> tuple[str, ...]:
    return columns.first(*_question_columns(columns)) + columns.first(*names.CLASS)


def _read_example(columns: Columns | None, neighbours: _Neighbours) -> Example:
    if columns is None:
        raise Invalid("A row must be an object, such as one with a question and an answer.", "NOT_AN_OBJECT")
    asked = _read_asked(columns)
    answered, right = _read_answers(columns, asked)
    label = columns.get(*names.VERDICT)
    lacks_its_answer = columns.has(*names.CLASS) and _class_layout(columns) in neighbours.beside_answers
    if not (answered or lacks_its_answer or columns.has(*names.ANSWERING, *names.GOLD, *names.CORRECTION)):
        answered, label = _read_class(columns, asked), None
    if neighbours.on_a_scale and labels.as_number(label):
        raise labels.on_a_scale()
    verdict: Any = labels.read_verdict(label)
    answer = turns.read_answer(answered[-1]) if answered else Answer()
    right_answer = (turns.read_answer(right[-1]) or None) if right else None
    is_rejected = columns.get(*names.REJECTED) is not None
    if right_answer:
        verdict = "corrected" if is_rejected or columns.get(*names.CORRECTION) is not None else "gold"
    elif is_rejected:
        verdict = "bad"
    elif answered and columns.get(*names.CHOSEN) is not None:
        verdict = verdict or "good"
    if verdict == "good" and not answer:
        verdict = None

    prompt = _read_prompt(columns, asked, answered[:-1] or right[:-1])
    metadata = columns.get("metadata")
    return Example(
        _name_shape(columns, asked, answered),
        prompt,
        answer,
        verdict,
        right_answer,
        reason=_optional_text(columns.get("feedbackreason")),
        conversation_id=_optional_text(columns.get(*columns.first(*names.CONVERSATION_ID))),
        model=_optional_text(columns.get("model") or asked.request.get("model")),
        metadata=metadata if isinstance(metadata, dict) else {},
        weightless=bool(answered) and answered[-1].get("weight") == 0,
        read=tuple(name for name in columns.row if name in columns.read),
        unread=tuple(columns.unread()),
        objecting=_objecting(columns, neighbours),
    )


def _read_asked(columns: Columns) -> _Asked:
    if _is_saved_by_column(columns):
        raise Invalid(
            'This is a whole table, saved column by column. Save it by rows: in pandas, to_json(orient="records").',
            "SAVED_BY_COLUMN",
        )
    chat = columns.get(*names.CHAT)
    if chat is None and not columns.has(*names.QUESTION, *names.INSTRUCTION):
        loose = columns.first(*names.LOOSE_CHAT)
        if any(turns.are_turns(turns.unwrapped(cell)) for cell in columns.all(*loose)):
            chat = columns.get(*loose)
    if chat is not None:
        return _read_chat(turns.parsed(chat, "The messages cell"))

    if (instruction := columns.get(*names.INSTRUCTION)) is not None:
        parts = [turns.as_text(part) for part in (instruction, columns.get(*names.QUESTION)) if part is not None]
        return _Asked("alpaca", [*_read_history(columns), {"role": "user", "content": "\n\n".join(parts)}])

    cell = turns.unwrapped(_langfuse_cell(columns, columns.get(*_question_columns(columns))))
    if turns.is_request(cell) or turns.are_turns(cell):
        return _read_chat(cell, may_hold_answer=not columns.has(*names.ANSWERING))
    # An `input` can be an app's own object. Under other names, that is a table that was saved column by column.
    if isinstance(cell, list | dict) and not columns.has("input", "inputs"):
        raise Invalid("The question must be text or a list of messages. Give each question a row of its own.")
    return _Asked("question_answer", [] if cell is None else [{"role": "user", "content": turns.as_text(cell)}])


def _is_saved_by_column(columns: Columns) -> bool:
    cells = columns.row.values()
    return bool(cells) and all(isinstance(cell, dict) and cell and all(map(str.isdigit, cell)) for cell in cells)


def _read_chat(chat: Any, may_hold_answer: bool = True) -> _Asked:
    request = chat if turns.is_request(chat) else {}
    listed = request.get("messages", chat)
    said = turns.read_turns(listed)
    is_sharegpt = bool(listed) and "from" in map(names.fold, listed[0])
    last_turn = said.pop() if may_hold_answer and said and said[-1]["role"] == "assistant" else None
    return _Asked("sharegpt" if is_sharegpt else "openai_chat", said, request, last_turn)


def _question_columns(columns: Columns) -> tuple[str, ...]:
    if columns.has(*names.QUESTION, *names.INSTRUCTION):
        return names.QUESTION
    # Beside anything but an assistant's column, `user` says who asked.
    return columns.first(*names.LOOSE_QUESTION, *names.TEXT, *(["user"] if columns.has("assistant", "bot") else []))


def _answer_columns(columns: Columns) -> tuple[str, ...]:
    if columns.has(*names.ANSWER):
        return names.ANSWER
    # Without a Q, an A is more often the first of several choices.
    return columns.first(*names.LOOSE_ANSWER, *(["a"] if columns.has("q") else []))


def _read_history(columns: Columns) -> list[Turn]:
    history = turns.parsed(columns.get("history"), "The history cell") or []
    if turns.are_turns(history):
        return turns.read_turns(history)
    if not isinstance(history, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in history):
        raise Invalid("history must be a list of pairs, each a question and its answer.")
    roles = ("user", "assistant")
    return [{"role": role, "content": text} for pair in history for role, text in zip(roles, pair, strict=True)]


def _read_answers(columns: Columns, asked: _Asked) -> tuple[list[Turn], list[Turn]]:
    """The turns of the answer that was given, and those of the right one where that is another."""

    def turns_of(*rivals: str) -> list[Turn]:
        cell = _langfuse_cell(columns, columns.get(*rivals))
        if isinstance(cell, list | dict) and cell is columns.get("answers", "responses", "ideal"):
            raise Invalid("The row lists several answers. Give it one, as text.", "SEVERAL_ANSWERS")
        return [] if cell is None else turns.answer_turns(cell)

    given = [asked.last_turn] if asked.last_turn else []
    given = given or turns_of(*_answer_columns(columns))
    if not asked.last_turn and (calls := turns.parsed(columns.get("toolcalls"), "The tool_calls cell")):
        given = [*given[:-1], (given[-1] if given else {"role": "assistant"}) | {"tool_calls": calls}]
    chosen, rejected = turns_of(*names.CHOSEN), turns_of(*names.REJECTED)
    if not rejected:
        return chosen or given, turns_of(*names.CORRECTION) or turns_of(*names.GOLD)
    chosen = chosen or given
    if chosen and chosen[:-1] != rejected[:-1]:
        raise Invalid("The chosen and the rejected conversation must differ only in their last answer.")
    if chosen and turns.read_answer(chosen[-1]) == turns.read_answer(rejected[-1]):
        raise Invalid("The chosen and the rejected answer are the same, so the row prefers neither.", "NO_PREFERENCE")
    return rejected, chosen


def _read_class(columns: Columns, asked: _Asked) -> list[Turn]:
    """Where a row has no place for an answer, a label has nothing to judge, and is the answer itself."""
    if not asked.turns:
        return []
    is_plain = asked.shape == "question_answer"
    is_text = is_plain and bool(set(_question_columns(columns)) & set(names.TEXT))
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
    asked.shape = "classification"
    return [{"role": "assistant", "content": turns.as_text(value)}]


def _read_prompt(columns: Columns, asked: _Asked, leading_up: list[Turn]) -> Prompt:
    # Preference sets often repeat the whole conversation before each answer.
    repeats_the_prompt = any(turn["role"] == "user" for turn in leading_up)
    said = leading_up if repeats_the_prompt else asked.turns + leading_up
    if all(names.is_blank(turn.get("content")) and not {"tool_calls", "omitted"} & set(turn) for turn in said):
        raise _no_question(columns)
    if not any(turn["role"] in ("system", "developer") for turn in said):
        system = asked.request.get("system") or columns.get(*names.SYSTEM) or columns.get("defaultsystem")
        said = [{"role": "system", "content": system}, *said] if system else said
    is_plain = asked.shape in ("question_answer", "classification", "alpaca")
    if is_plain and (context := columns.get(*names.CONTEXT)) is not None:
        lead = [turns.as_text(said[0]["content"])] if said[0]["role"] == "system" else []
        said = [{"role": "system", "content": "\n\n".join([*lead, turns.as_text(context)])}, *said[len(lead) :]]
    request = {name: value for name, value in asked.request.items() if name != "system"}
    for column, name in _REQUEST_FIELDS.items():
        if (cell := columns.get(column)) is not None:
            is_word = column == "toolchoice" and isinstance(cell, str) and not cell.lstrip().startswith("{")
            request[name] = cell if is_word else turns.parsed(cell, f"The {name} cell")
    if turns.is_anthropic(request, said):
        asked.shape = "anthropic"
    return turns.read_prompt(request, said)


def _no_question(columns: Columns) -> Invalid:
    if columns.has(*names.CHAT, *names.INSTRUCTION) or columns.has(*_question_columns(columns)):
        return Invalid("The question is empty.", "EMPTY_QUESTION")
    return Invalid(
        f"No column holds a question: the row has {names.listed(columns.row)}. Call the columns question and answer, "
        "or name them with --question and --answer.",
        "NO_QUESTION",
    )


def _is_langfuse(columns: Columns) -> bool:
    marked = columns.has("traceid", "projectid", "datasetid", "observations") or "GENERATION" in columns.all("type")
    return marked and columns.has("input")


def _langfuse_cell(columns: Columns, cell: Any) -> Any:
    """Langfuse's exports encode every input and output as JSON once more, plain text included."""
    if isinstance(cell, str) and (cell.startswith('"') or cell == "null") and _is_langfuse(columns):
        try:
            return turns.parsed(cell, "The cell")
        except Invalid:
            return cell
    return cell


def _name_shape(columns: Columns, asked: _Asked, answered: list[Turn]) -> str:
    if _is_langfuse(columns):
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
    if asked.shape == "openai_chat" and (has_anthropic_marks or turns.is_anthropic({}, answered)):
        return "anthropic"
    return asked.shape


def _optional_text(value: Any) -> str | None:
    return None if value is None or isinstance(value, list | dict) else turns.as_text(value).strip()
