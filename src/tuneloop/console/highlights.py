"""Cuts text into pieces for a template to mark up. Nothing here makes HTML, so a sample's text stays text."""

import json
import re
from collections.abc import Callable
from difflib import SequenceMatcher
from typing import Any

from tuneloop.base import strict_json
from tuneloop.prompts.conversation import Answer, Prompt

Pieces = list[tuple[str, bool]]  # Each with whether it is marked.

# Comparing is quadratic, and past this many words a page of answers would take seconds.
_MAX_WORDS_COMPARED = 1500
_WORD = re.compile(r"\w+\s*|[^\w\s]\s*|\s+")


def differences(left: Answer | None, right: Answer | None) -> tuple[Pieces, Pieces]:
    """Both answers, with the words marked that the other lacks."""
    texts = as_text(left), as_text(right)
    a, b = (_WORD.findall(text) for text in texts)
    if not (a and b) or max(len(a), len(b)) > _MAX_WORDS_COMPARED:
        return [(texts[0], False)], [(texts[1], False)]
    edits = SequenceMatcher(None, [word.strip() for word in a], [word.strip() for word in b]).get_opcodes()
    return (
        [("".join(a[start:end]), kind != "equal") for kind, start, end, _, _ in edits if start < end],
        [("".join(b[start:end]), kind != "equal") for kind, _, _, start, end in edits if start < end],
    )


def as_text(answer: Answer | None) -> str:
    if answer is None:
        return ""
    calls = [f"{call['function']['name']}({indented(call['function']['arguments'])})" for call in answer.tool_calls]
    return "\n".join(filter(None, [indented(answer.text), *calls]))


def indented(text: str) -> str:
    """A JSON object or list is laid out in lines. Any other text is left alone."""
    value = _parsed(text)
    return laid_out(value) if value and isinstance(value, dict | list) else text


def laid_out(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)


def arguments(text: str) -> dict[str, str] | None:
    """A tool call's arguments by name, each as JSON. None where they are no object."""
    value = _parsed(text)
    return {name: laid_out(inner) for name, inner in value.items()} if isinstance(value, dict) else None


def tool_names(prompt: Prompt) -> list[str]:
    described = [tool.get("function", tool) for tool in prompt.tools or ()]
    return [str(tool["name"]) for tool in described if isinstance(tool, dict) and "name" in tool]


def _parsed(text: str) -> Any:
    return strict_json.storable(strict_json.parse_or(text, None)) if text.lstrip().startswith(("{", "[")) else None


def _splitter(pattern: str) -> Callable[[str], Pieces]:
    return lambda text: [(piece, bool(index % 2)) for index, piece in enumerate(re.split(pattern, text))]


FILTERS: dict[str, Callable[..., Any]] = {
    "redactions": _splitter(r"(\[redacted:\w+\])"),
    "code_spans": _splitter(r"`([^`\n]+)`"),
    **{function.__name__: function for function in (differences, as_text, indented, laid_out, arguments, tool_names)},
}
