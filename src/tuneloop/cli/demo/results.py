"""A test's answers and its verdict, as tables."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_ANSWERS_SHOWN = 5
_WIDTH = 60


def show_answers(console: Console, items: list[dict[str, Any]]) -> None:
    """The test's first questions, whoever won them."""
    table = Table("question", "right answer", "before", "after", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for item in items[:_ANSWERS_SHOWN]:
        right = _said(item["reference"]["answer"], item["reference"]["tool_calls"])
        answers = [
            Text(_said(side["completion"], side["tool_calls"]), style="green" if side["passed"] else "red")
            for side in (item["incumbent"], item["candidate"])
        ]
        table.add_row(_said(item["prompt"][-1]["content"], None), right, *answers)
    console.print(table)


def show_verdict(console: Console, detail: dict[str, Any]) -> None:
    table = Table("bar", "needs", "got", "", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for bar in detail["verdict_checks"]:
        met = Text("met", style="green") if bar["met"] else Text("missed", style="red")
        table.add_row(bar["label"], *("" if n is None else f"{n:.3g}" for n in (bar["needed"], bar["got"])), met)
    console.print(table)
    console.print(f"\n{detail['explanation']['headline']}. {detail['explanation']['detail']}")


def _said(text: str | None, tool_calls: list[dict[str, Any]] | None) -> str:
    calls = [f"{call['function']['name']}({call['function']['arguments']})" for call in tool_calls or []]
    # Control characters in a sample must not reach the terminal.
    line = " ".join("".join(c if c.isprintable() else " " for c in " ".join([text or "", *calls])).split())
    return line if len(line) <= _WIDTH else line[: _WIDTH - 3] + "..."
