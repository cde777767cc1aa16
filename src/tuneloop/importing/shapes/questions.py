"""Finds a row's question, and builds its prompt."""

from dataclasses import dataclass, field, replace
from typing import Any

from tuneloop.base.errors import Invalid
from tuneloop.importing.dialects import gemini, requests, tools
from tuneloop.importing.dialects.values import loaded
from tuneloop.importing.shapes import columns as names
from tuneloop.importing.shapes import conversations
from tuneloop.importing.shapes.columns import Columns
from tuneloop.importing.shapes.conversations import Turn
from tuneloop.prompts.conversation import Prompt

_REQUEST_FIELDS = {
    "tools": "tools",
    "functions": "functions",
    "toolchoice": "tool_choice",
    "responseformat": "response_format",
}


@dataclass(slots=True)
class Question:
    """The turns of a row's question, and the request that held them, if any."""

    shape: str
    turns: list[Turn]
    request: dict[str, Any] = field(default_factory=dict)
    last_turn: Turn | None = None  # The answer, where it stood at the end of the same list.


def read_question(columns: Columns) -> Question:
    if _is_saved_by_column(columns):
        raise Invalid(
            'This is a whole table, saved column by column. Save it by rows: in pandas, to_json(orient="records").',
            "SAVED_BY_COLUMN",
        )
    chat = columns.get(*names.CHAT)
    if chat is None and not columns.has(*names.QUESTION, *names.INSTRUCTION):
        if columns.has("contents") and (request := _gemini_request(columns)):
            return replace(_read_chat(request, may_hold_answer=not columns.has(*names.ANSWERING)), shape="gemini")
        loose = columns.first(*names.LOOSE_CHAT)
        if any(conversations.are_turns(conversations.unwrapped(cell)) for cell in columns.all(*loose)):
            chat = columns.get(*loose)
    if chat is not None:
        return _read_chat(conversations.parsed(chat, "The messages cell"))

    if (instruction := columns.get(*names.INSTRUCTION)) is not None:
        parts = [
            conversations.as_text(part) for part in (instruction, columns.get(*names.QUESTION)) if part is not None
        ]
        return Question("alpaca", [*_read_history(columns), {"role": "user", "content": "\n\n".join(parts)}])

    cell = conversations.unwrapped(columns.decoded(*question_columns(columns)))
    if requests.is_request(cell) or conversations.are_turns(cell):
        return _read_chat(cell, may_hold_answer=not columns.has(*names.ANSWERING))
    # An `input` can be an app's own object. Under other names, that is a table that was saved column by column.
    if isinstance(cell, list | dict) and not columns.has("input", "inputs"):
        raise Invalid("The question must be text or a list of messages. Give each question a row of its own.")
    return Question(
        "question_answer", [] if cell is None else [{"role": "user", "content": conversations.as_text(cell)}]
    )


def question_columns(columns: Columns) -> tuple[str, ...]:
    if columns.has(*names.QUESTION, *names.INSTRUCTION):
        return names.QUESTION
    # Beside anything but an assistant's column, `user` says who asked.
    return columns.first(*names.LOOSE_QUESTION, *names.TEXT, *(["user"] if columns.has("assistant", "bot") else []))


def read_prompt(columns: Columns, question: Question, leading_up: list[Turn]) -> Prompt:
    """The whole prompt. `leading_up` are the turns that precede the answer in its own cell."""
    # Preference sets often repeat the whole conversation before each answer.
    repeats_the_prompt = any(turn["role"] == "user" for turn in leading_up)
    said = leading_up if repeats_the_prompt else question.turns + leading_up
    if all(names.is_blank(turn.get("content")) and not {"tool_calls", "omitted"} & set(turn) for turn in said):
        raise _no_question(columns)
    if not any(turn["role"] in ("system", "developer") for turn in said):
        system = question.request.get("system") or columns.get(*names.SYSTEM) or columns.get("defaultsystem")
        said = [{"role": "system", "content": system}, *said] if system else said
    is_plain = question.shape in ("question_answer", "classification", "alpaca")
    if is_plain and (context := columns.get(*names.CONTEXT)) is not None:
        lead = [conversations.as_text(said[0]["content"])] if said[0]["role"] == "system" else []
        said = [{"role": "system", "content": "\n\n".join([*lead, conversations.as_text(context)])}, *said[len(lead) :]]
    request = {name: value for name, value in question.request.items() if name != "system"}
    for column, name in _REQUEST_FIELDS.items():
        if (cell := columns.get(column)) is not None:
            is_word = column == "toolchoice" and isinstance(cell, str) and not cell.lstrip().startswith("{")
            request[name] = cell if is_word else conversations.parsed(cell, f"The {name} cell")
    # Azure's rows have `tool_definitions`. Langfuse's column of that name is only an index of its own.
    defined = request.get("tools") or (None if columns.is_langfuse else columns.get("tooldefinitions"))
    request["tools"] = tools.read_definitions(defined)
    if conversations.is_anthropic(request, said):
        question.shape = "anthropic"
    return conversations.read_prompt(request, said)


def _is_saved_by_column(columns: Columns) -> bool:
    cells = columns.row.values()
    return bool(cells) and all(isinstance(cell, dict) and cell and all(map(str.isdigit, cell)) for cell in cells)


def _read_chat(chat: Any, may_hold_answer: bool = True) -> Question:
    request = requests.read(chat)
    said = request["messages"]
    is_sharegpt = bool(said) and "from" in said[0]
    last_turn = said.pop() if may_hold_answer and said and said[-1]["role"] == "assistant" else None
    return Question("sharegpt" if is_sharegpt else "openai_chat", said, request, last_turn)


def _gemini_request(columns: Columns) -> dict[str, Any] | None:
    """A row of a Gemini tuning file is a request, with the answer as its last turn."""
    if not requests.is_request({"contents": loaded(columns.all("contents")[0])}):
        return None
    fields = ("contents", "systeminstruction", "toolconfig", "generationconfig")
    return gemini.as_request({name: loaded(columns.get(name)) for name in fields})


def _read_history(columns: Columns) -> list[Turn]:
    history = conversations.parsed(columns.get("history"), "The history cell") or []
    if conversations.are_turns(history):
        return conversations.read_turns(history)
    if not isinstance(history, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in history):
        raise Invalid("history must be a list of pairs, each a question and its answer.")
    roles = ("user", "assistant")
    return [{"role": role, "content": text} for pair in history for role, text in zip(roles, pair, strict=True)]


def _no_question(columns: Columns) -> Invalid:
    if columns.has(*names.CHAT, *names.INSTRUCTION) or columns.has(*question_columns(columns)):
        return Invalid("The question is empty.", "EMPTY_QUESTION")
    return Invalid(
        f"No column holds a question: the row has {names.listed(columns.row)}. Call the columns question and answer, "
        "or name them with --question and --answer.",
        "NO_QUESTION",
    )
