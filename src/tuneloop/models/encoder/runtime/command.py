"""An exported encoder's command line."""

import argparse
import json
import sys
from typing import Any

from .predictor import Predictor

_LINES = 'Without it, each line of standard input is JSON: a string, or {"messages": [...], "tools": [...]}.'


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
