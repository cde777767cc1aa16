"""Samples, in a list and one at a time."""

from collections.abc import Sequence

from tuneloop.cli import corrections
from tuneloop.cli.api import Json
from tuneloop.cli.screen import Cell, Screen
from tuneloop.cli.views import words

_VERDICTS = {"accepted": "good", "rejected": "bad", "edited": "corrected", "gold": "gold"}


def show_list(screen: Screen, samples: Sequence[Json]) -> None:
    in_pipeline = any("state" in one for one in samples)
    screen.table(
        ("ID", "feedback", *["state"] * in_pipeline, "question", "answer"),
        [
            (
                one["id"],
                words.coloured(one["feedback"]),
                *([one["state"]["state"].replace("_", " ")] if in_pipeline else []),
                words.question(one["messages"]),
                _current_answer(one),
            )
            for one in samples
        ],
        empty="No sample matches.",
    )


def show(screen: Screen, sample: Json) -> None:
    screen.say(sample["id"], style="bold")
    screen.fields(
        {
            "saved": f"{words.when(sample['created_at'])}, {sample['origin']}, from {sample['deployment_id']}",
            "model": sample["model"],
            "route": sample["route"] and sample["route"].replace("_", " "),
            "tags": tags(sample["labels"]),
            "tools": ", ".join(tool.get("function", tool).get("name", "") for tool in sample["tools"] or []),
            "grade": sample["grade"] and words.rating(sample["grade"]),
            "redacted": words.listed(sample["redaction_report"] or {}),
        }
    )
    for message in sample["messages"]:
        omitted = "".join(f"\n({kind}, not kept)" for kind in message.get("omitted", []))
        _turn(screen, message["role"], words.said(message["content"], message.get("tool_calls")) + omitted, "bold")
    _turn(screen, "answer", words.said(sample["completion"], sample["tool_calls"]) or "(none)", "bold cyan")
    if sample["signals"]:
        screen.heading("Feedback, oldest first")
        screen.table(("when", "feedback", "right answer", "reason"), map(_feedback, sample["signals"]))
    if sample["candidates"]:
        screen.heading("Alternatives")
        show_alternatives(screen, sample["candidates"], None)


def show_alternatives(screen: Screen, alternatives: Sequence[Json], most: int | None = words.CELL) -> None:
    screen.table(
        ("ID", "from", "answer", "score"),
        [
            (
                one["id"],
                one["model"] or one["origin"],
                words.said(one["completion"], one["tool_calls"], most),
                one["rating"] and words.rating(one["rating"]),
            )
            for one in alternatives
        ],
        empty="It has no alternative.",
    )


def tags(labels: Sequence[Json]) -> str:
    return ", ".join(one["label"] if one["key"] == "tag" else f"{one['key']}={one['label']}" for one in labels)


def _turn(screen: Screen, speaker: str, text: str, style: str) -> None:
    screen.say(f"\n{speaker}", style=style)
    # Indented, so that no line of a sample can pass for a heading.
    screen.indented(text)


def _current_answer(sample: Json) -> str:
    if correction := corrections.standing(sample):
        return corrections.said(correction, words.CELL)
    return words.said(sample["completion"], sample["tool_calls"], words.CELL)


def _feedback(given: Json) -> list[Cell]:
    by_judge = given["source"] == "judge"
    verdict = f"judged {given['score']:.2f}" if by_judge else _VERDICTS[given["verdict"]]
    right = words.said(given.get("correction"), given.get("correction_tool_calls"))
    shown = f"{verdict} (outranked)" if given.get("outranked") else words.coloured(verdict)
    return [words.when(given["created_at"]), shown, right, given["reason"]]
