"""Graders' rules in words, and what they make of samples."""

import json
from collections.abc import Sequence

from tuneloop.cli.api import Json
from tuneloop.cli.output import Output
from tuneloop.cli.views import formats


def rule(grader: Json) -> str:
    """What the answer does, to pass."""
    return _rule_in_words(grader["rule"]) + (f", where the question matches {grader['when']}" if grader["when"] else "")


def show(output: Output, reply: Json) -> None:
    grader = reply["grader"]
    schema = grader["rule"].get("schema", grader["rule"].get("arguments_schema"))
    output.json(reply)
    output.say(grader["name"], style="bold")
    output.fields(
        {
            "ID": grader["id"],
            "the answer": rule(grader),
            "schema": None if schema is None else json.dumps(schema, indent=2, ensure_ascii=False),
            "weight": f"{grader['weight']:g}",
            "for tags": ", ".join(grader["tags"]),
            "used by": formats.users(grader),
        }
    )


def show_preview(output: Output, found: Json) -> None:
    output.table(
        ("sample", "result", "feedback", "question", "answer", "why"),
        [
            (
                sample["trace_id"],
                formats.coloured(sample["result"]),
                formats.coloured(sample["feedback"]),
                formats.said(sample["question"], max_chars=formats.CELL),
                formats.said(sample["completion"], sample["tool_calls"], formats.CELL),
                sample["reason"] if sample["result"] == "failed" else "",
            )
            for sample in found["samples"]
        ],
        empty="No sample with an answer matches.",
    )
    if found["samples"]:
        skipped = f", and it does not apply to {found['skipped']:,}" if found["skipped"] else ""
        output.say(f"\n{found['passed']:,} passed, {found['failed']:,} failed{skipped}.")


def show_frozen(output: Output, graders: Sequence[Json]) -> None:
    if graders:
        rows = [(grader["name"], rule(grader), f"{grader['weight']:g}") for grader in graders]
        output.table(("grader", "the answer", "weight"), rows)
        output.console.print()


def _rule_in_words(rule: Json) -> str:
    match rule["kind"]:
        case "phrases":
            said = [f'says "{phrase}"' for phrase in rule["required"]]
            return " and ".join(said + [f'does not say "{phrase}"' for phrase in rule["forbidden"]])
        case "pattern":
            verb = "matches" if rule["must_match"] else "does not match"
            return f"{verb} {rule['pattern']}{' in any case' if rule['ignore_case'] else ''}"
        case "json_schema":
            return "is JSON that keeps to a schema"
        case "number":
            wanted = "the right answer's number" if rule["expected"] is None else f"{rule['expected']:.15g}"
            margins = [(rule["tolerance"], ""), (rule["tolerance_percent"], "%")]
            within = " or ".join(f"{margin:.15g}{unit}" for margin, unit in margins if margin)
            return f"gives {wanted}{within and ', within '}{within}"
        case "tool_called":
            return f"calls {rule['name']}{', with arguments that keep to a schema' if rule['arguments_schema'] else ''}"
    return "is the right answer"
