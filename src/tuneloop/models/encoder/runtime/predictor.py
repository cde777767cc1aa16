"""The Python API and the command line of an exported encoder."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from . import messages as chat
from . import scope
from .model import Encoder

_LINES = 'Without it, each line of standard input is JSON: a string, or {"messages": [...], "tools": [...]}.'


class Predictor:
    """Answers as the server does. It is safe to call from several threads."""

    def __init__(self, folder: str | Path) -> None:
        self._encoder = Encoder(Path(folder))

    def predict(
        self,
        messages: str | list[dict[str, Any]],
        tools: list[dict[str, Any]] | None = None,
        tool_choice: str | dict[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Takes a question, or the fields of a Chat Completions request. Without `tools`, it may call any.

        Returns `logprob` with `label`, with `fields`, or with `tool` and `arguments`.
        Raises `ValueError` for a call that is malformed, too long or outside the task.
        """
        read = chat.read([{"role": "user", "content": messages}] if isinstance(messages, str) else messages)
        if sentence := scope.too_long(read):
            raise ValueError(sentence)
        encoder, forms = self._encoder, self._encoder.forms.forms
        if tools is None:
            tools = [{"name": form.tool} for form in forms if form.tool]
        if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
            raise ValueError("tools must be a list of objects.")
        if not isinstance(tool_choice, str | dict | None):
            raise ValueError("tool_choice must be a string or an object.")
        offered = [tool if "type" in tool else {"function": tool} for tool in tools]
        allowed = scope.callable_tools(encoder.forms, encoder.saw_tools, offered, tool_choice)

        decoded = encoder.answer(read, allowed or None)
        scope.check_tool(decoded.is_second_choice, tool_choice)
        if decoded.tool:
            return {"tool": decoded.tool, "arguments": json.loads(decoded.text), "logprob": decoded.logprob}
        if forms[0].label is None:
            return {"fields": json.loads(decoded.text), "logprob": decoded.logprob}
        return {"label": decoded.text, "logprob": decoded.logprob}


def main(predictor: Predictor) -> int:
    """Prints one line of JSON for each call, in order. The status is 1 if any of them is an `error`."""
    parser = argparse.ArgumentParser(description="Answer with this encoder.")
    parser.add_argument("question", nargs="?", help=_LINES)
    question = parser.parse_args().question
    status = 0
    for line in sys.stdin.buffer if question is None else [json.dumps(question).encode()]:
        if line.strip():
            result = _answer(predictor, line)
            status |= "error" in result
            sys.stdout.buffer.write(json.dumps(result, ensure_ascii=False).encode(errors="replace") + b"\n")
            sys.stdout.buffer.flush()
    return status


def _answer(predictor: Predictor, line: bytes) -> dict[str, Any]:
    try:
        call = json.loads(line)
    except (ValueError, RecursionError) as error:
        return {"error": f"The line is not valid JSON: {error}."}
    fields = call if isinstance(call, dict) else {"messages": call}
    try:
        tools = fields.get("tools") or fields.get("functions")
        return predictor.predict(fields.get("messages", []), tools, fields.get("tool_choice"))
    except ValueError as error:
        return {"error": str(error)}
