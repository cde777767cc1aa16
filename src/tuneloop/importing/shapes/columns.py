"""The names that people give their columns, and finding a row's values by them."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid

# Names are written as `fold` leaves them. The columns of one tuple are synonyms: a row may fill only one of them.
CHAT = ("messages", "conversations")
QUESTION = ("question", "prompt", "query", "input", "usermessage", "userinput", "userprompt")
INSTRUCTION = ("instruction",)
ANSWER = ("answer", "completion", "response", "output", "reply", "assistant", "assistantmessage", "assistantresponse")
CHOSEN = ("chosen", "preferredoutput", "chosenresponse", "chosenmessages")
REJECTED = ("rejected", "nonpreferredoutput", "rejectedresponse", "rejectedmessage", "rejectedmessages")
CORRECTION = ("correction", "correctedanswer")
GOLD = ("groundtruth", "expectedoutput", "expectedanswer", "goldanswer", "correctanswer", "rightanswer", "ideal")
VERDICT = ("label", "verdict", "feedback", "thumbs", "correct", "iscorrect", "ktotag")
SYSTEM = ("system", "systemprompt", "systemmessage")
CONTEXT = ("context",)

# These often mean something else too, so each counts only in a row that has no column of a surer name.
LOOSE_CHAT = ("conversation", "chat", "dialog", "dialogue", "turns")
LOOSE_QUESTION = (
    "questions",
    "prompts",
    "inputs",
    "q",
    "problem",
    "request",
    "params",
    "human",
    "textinput",
    "inputtext",
)
TEXT = ("text", "utterance", "sentence", "message", "body")
LOOSE_ANSWER = ("answers", "responses", "outputs", "solution", "target", "targets", "bot", "outputtext")
OTHER_GOLD = (
    *("referenceanswer", "referenceoutput", "referenceoutputs", "referenceresponse", "expectedresponse", "expected"),
    *("expectedcompletion", "idealanswer", "idealresponse", "idealoutput", "goldenanswer", "goldresponse"),
    *("groundtruthanswer", "targetanswer", "trueanswer", "bestanswer"),
)
LOOSE_GOLD = ("reference", "references", "gold", "golden", "truth")
CLASS = ("label", "intent", "category", "class", "sentiment")
CONVERSATION_ID = ("conversationid", "sessionid", "threadid")

ASKING = frozenset((*CHAT, *QUESTION, *INSTRUCTION, *LOOSE_CHAT, *LOOSE_QUESTION, *TEXT, "user", "contents"))
ANSWERING = frozenset((*ANSWER, *LOOSE_ANSWER, *CHOSEN, *REJECTED, "toolcalls"))
KNOWN = ASKING | ANSWERING | {*CORRECTION, *GOLD, *VERDICT, *SYSTEM, *CONTEXT, *CLASS, *CONVERSATION_ID, "tools"}
KNOWN |= {*OTHER_GOLD, *LOOSE_GOLD, "tooldefinitions"}
SURE = frozenset((*CHAT, *QUESTION, *INSTRUCTION, *ANSWER, *CHOSEN, *REJECTED, *CORRECTION, *GOLD, *VERDICT, *SYSTEM))
ROW_NUMBER = ("id", "idx", "index", "unnamed0")

_MAX_LISTED = 20
_MAX_NAME_LENGTH = 200


def fold(name: str) -> str:
    """One spelling for `Ground Truth`, `ground_truth` and `groundTruth`."""
    return _fold(name) if len(name) <= _MAX_NAME_LENGTH else name


@lru_cache(maxsize=1024)
def _fold(name: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name)).casefold() or name.strip()


def is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else value in (None, [], {})


def listed(names: Iterable[str]) -> str:
    """Names in quotes for a message, shortened and made printable."""
    shown = ("".join(letter if letter.isprintable() else " " for letter in name.strip()[:40]) for name in names)
    quoted = [f'"{name}"' for name in shown if name]
    return ", ".join(quoted[:_MAX_LISTED]) + (" and more" if len(quoted) > _MAX_LISTED else "") or "none"


def decode_once(cell: Any) -> Any:
    """Langfuse's exports encode every input and output as JSON once more, plain text included."""
    is_encoded = isinstance(cell, str) and (cell.startswith('"') or cell == "null")
    return strict_json.parse_or(cell, cell) if is_encoded else cell


def _as_object(cell: Any) -> dict[str, Any]:
    value = strict_json.parse_or(cell, None) if isinstance(cell, str) and cell.startswith("{") else cell
    return value if isinstance(value, dict) else {}


class Columns:
    """A row's values by folded name."""

    def __init__(self, row: dict[str, Any]) -> None:
        self.row = row
        self.read: dict[str, None] = {}  # The columns whose value `get` has given out.
        self._spellings: dict[str, list[str]] = {}
        for name in row:
            self._spellings.setdefault(fold(name), []).append(name)

    def has(self, *names: str) -> bool:
        return any(name in self._spellings for name in names)

    def first(self, *names: str) -> tuple[str, ...]:
        """The first of `names` that the row has, if any."""
        return next(((name,) for name in names if name in self._spellings), ())

    def all(self, *names: str) -> list[Any]:
        return [self.row[spelled] for name in names for spelled in self._spellings.get(name, ())]

    def get(self, *synonyms: str) -> Any:
        """The value of the one column among `synonyms` that is filled, or None."""
        filled = [
            name for folded in synonyms for name in self._spellings.get(folded, ()) if not is_blank(self.row[name])
        ]
        if any(self.row[name] != self.row[filled[0]] for name in filled[1:]):
            raise Invalid(
                f"The columns {listed(filled)} could mean the same thing, but they differ. Rename one, or name the "
                "columns to read with --question and --answer.",
                "AMBIGUOUS_COLUMNS",
            )
        self.read |= dict.fromkeys(filled)
        return self.row[filled[0]] if filled else None

    @property
    def is_langfuse(self) -> bool:
        marked = self.has("traceid", "projectid", "datasetid", "observations") or "GENERATION" in self.all("type")
        return marked and self.has("input")

    def decoded(self, *synonyms: str) -> Any:
        """As `get`, without what Langfuse's exports and LangSmith's examples put around an input or an output."""
        cell = self.get(*synonyms)
        if self.is_langfuse:
            return decode_once(cell)
        if synonyms in (("inputs",), ("outputs",), ("referenceoutputs",)) and any(map(_as_object, self.all("inputs"))):
            match list(_as_object(cell).items()):
                case [(name, inner)] if fold(name) in (ASKING if synonyms == ("inputs",) else ANSWERING | set(GOLD)):
                    return inner
        return cell

    def unread(self) -> list[str]:
        return [name for name, value in self.row.items() if name not in self.read and not is_blank(value)]
