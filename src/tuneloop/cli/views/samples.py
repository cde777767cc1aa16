"""Samples, in a list and one at a time."""

from collections.abc import Sequence

from tuneloop.cli.api import Json
from tuneloop.cli.output import Cell, Output
from tuneloop.cli.views import formats

_VERDICTS = {"accepted": "good", "rejected": "bad", "edited": "corrected", "gold": "gold"}


def show_list(output: Output, samples: Sequence[Json]) -> None:
    in_pipeline = any("state" in sample for sample in samples)
    output.table(
        ("ID", "feedback", *["state"] * in_pipeline, "question", "answer"),
        [
            (
                sample["id"],
                formats.coloured(sample["feedback"]),
                *([sample["state"]["state"].replace("_", " ")] if in_pipeline else []),
                formats.question(sample["messages"]),
                _current_answer(sample),
            )
            for sample in samples
        ],
        empty="No sample matches.",
    )


def show(output: Output, sample: Json) -> None:
    output.say(sample["id"], style="bold")
    output.fields(
        {
            "saved": f"{formats.when(sample['created_at'])}, {sample['origin']}, from {sample['deployment_id']}",
            "model": sample["model"],
            "route": sample["route"] and sample["route"].replace("_", " "),
            "tags": tags(sample["labels"]),
            "tools": ", ".join(tool.get("function", tool).get("name", "") for tool in sample["tools"] or []),
            "grade": sample["grade"] and formats.rating(sample["grade"]),
            "redacted": formats.listed(sample["redaction_report"] or {}),
        }
    )
    for message in sample["messages"]:
        omitted = "".join(f"\n({kind}, not kept)" for kind in message.get("omitted", []))
        _turn(output, message["role"], formats.said(message["content"], message.get("tool_calls")) + omitted, "bold")
    _turn(output, "answer", formats.said(sample["completion"], sample["tool_calls"]) or "(none)", "bold cyan")
    if sample["signals"]:
        output.heading("Feedback, oldest first")
        output.table(("when", "feedback", "right answer", "reason"), map(_feedback, sample["signals"]))
    if sample["candidates"]:
        output.heading("Alternatives")
        show_alternatives(output, sample["candidates"], None)


def show_alternatives(output: Output, alternatives: Sequence[Json], max_chars: int | None = formats.CELL) -> None:
    output.table(
        ("ID", "from", "answer", "score"),
        [
            (
                alternative["id"],
                alternative["model"] or alternative["origin"],
                formats.said(alternative["completion"], alternative["tool_calls"], max_chars),
                alternative["rating"] and formats.rating(alternative["rating"]),
            )
            for alternative in alternatives
        ],
        empty="It has no alternative.",
    )


def current_correction(sample: Json) -> Json | None:
    """The correction that the sample teaches, if it teaches one."""
    if sample["feedback"] != "corrected":
        return None
    correction: Json = [signal for signal in sample["signals"] if not signal.get("outranked")][-1]
    return correction


def correction_text(correction: Json, max_chars: int | None = None) -> str:
    return formats.said(correction["correction"], correction["correction_tool_calls"], max_chars)


def tags(labels: Sequence[Json]) -> str:
    return ", ".join(one["label"] if one["key"] == "tag" else f"{one['key']}={one['label']}" for one in labels)


def _turn(output: Output, speaker: str, text: str, style: str) -> None:
    output.say(f"\n{speaker}", style=style)
    # Indented, so that no line of a sample can pass for a heading.
    output.indented(text)


def _current_answer(sample: Json) -> str:
    if correction := current_correction(sample):
        return correction_text(correction, formats.CELL)
    return formats.said(sample["completion"], sample["tool_calls"], formats.CELL)


def _feedback(given: Json) -> list[Cell]:
    by_judge = given["source"] == "judge"
    verdict = f"judged {given['score']:.2f}" if by_judge else _VERDICTS[given["verdict"]]
    right = formats.said(given.get("correction"), given.get("correction_tool_calls"))
    shown = f"{verdict} (outranked)" if given.get("outranked") else formats.coloured(verdict)
    return [formats.when(given["created_at"]), shown, right, given["reason"]]
