"""Digests that tell copies and turns of a conversation apart without reading their text."""

import hashlib
import json
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from tuneloop import jsontext
from tuneloop.conversation import Answer, Prompt, ToolCall
from tuneloop.errors import Invalid

_MAX_REMEMBERED_LENGTH = 50_000


@dataclass(frozen=True, slots=True)
class PromptKeys:
    question: str  # The whole prompt.
    turn: str  # Its messages alone.
    earlier: list[str]  # The turn keys of the samples that this one continues, whether they exist or not.


def fold(text: str) -> str:
    """`text` without letter case, in any script."""
    if text.isascii():
        return text.lower()
    # Turkish has two i's, and case folding alone keeps each apart from its own capital.
    return unicodedata.normalize("NFC", text.casefold().replace("i\u0307", "i").replace("ı", "i"))


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=10).hexdigest()


def prompt_keys(prompt: Prompt) -> PromptKeys:
    running, earlier = hashlib.blake2b(digest_size=10), []
    for message in prompt.messages:
        if message["role"] == "assistant":
            earlier.append(running.hexdigest())
        content = message["content"]
        recurs = message["role"] == "system" and len(content) <= _MAX_REMEMBERED_LENGTH
        said = _normalised_again(content) if recurs else _normalised(content)
        running.update(f"{message['role']}\0{said}\0{_calls(message.get('tool_calls', []))}\0".encode())
    turn = running.hexdigest()
    if prompt.tools or prompt.response_format:
        running.update(json.dumps([prompt.tools, prompt.response_format], sort_keys=True).encode())
    return PromptKeys(running.hexdigest(), turn, earlier)


def answer_key(answer: Answer) -> str | None:
    return digest(f"{answer.text.strip()}\0{_calls(answer.tool_calls)}") if answer else None


def _normalised(text: str) -> str:
    return " ".join(fold(text).split())


# An app sends the same system prompt with every call.
_normalised_again = lru_cache(maxsize=64)(_normalised)


def _calls(calls: list[ToolCall]) -> str:
    """Call IDs and the spelling of arguments differ between copies, so neither counts."""
    return "\0".join(f"{call['function']['name']}\0{_arguments(call['function']['arguments'])}" for call in calls)


def _arguments(text: str) -> str:
    try:
        return json.dumps(jsontext.parse(text), sort_keys=True)
    except Invalid:
        return text
