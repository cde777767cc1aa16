"""Graders' rules in words, and what they make of samples."""

import json
from collections.abc import Sequence

from tuneloop.cli.api import Json
from tuneloop.cli.screen import Screen
from tuneloop.cli.views import words


def rule(grader: Json) -> str:
    """What the answer does, to pass."""
    return _demand(grader["rule"]) + (f", where the question matches {grader['when']}" if grader["when"] else "")


def show(screen: Screen, reply: Json) -> None:
    grader = reply["grader"]
    schema = grader["rule"].get("schema", grader["rule"].get("arguments_schema"))
    screen.json(reply)
    screen.say(grader["name"], style="bold")
    screen.fields(
        {
            "ID": grader["id"],
            "the answer": rule(grader),
            "schema": None if schema is None else json.dumps(schema, indent=2, ensure_ascii=False),
            "weight": f"{grader['weight']:g}",
            "for tags": ", ".join(grader["tags"]),
            "used by": words.users(grader),
        }
    )


def show_preview(screen: Screen, found: Json) -> None:
    screen.table(
        ("sample", "result", "feedback", "question", "answer", "why"),
        [
            (
                one["trace_id"],
                words.coloured(one["result"]),
                words.coloured(one["feedback"]),
                words.said(one["question"], most=words.CELL),
                words.said(one["completion"], one["tool_calls"], words.CELL),
                one["reason"] if one["result"] == "failed" else "",
            )
            for one in found["samples"]
        ],
        empty="No sample with an answer matches.",
    )
    if found["samples"]:
        skipped = f", and it does not apply to {found['skipped']:,}" if found["skipped"] else ""
        screen.say(f"\n{found['passed']:,} passed, {found['failed']:,} failed{skipped}.")


def show_frozen(screen: Screen, graders: Sequence[Json]) -> None:
    if graders:
        rows = [(one["name"], rule(one), f"{one['weight']:g}") for one in graders]
        screen.table(("grader", "the answer", "weight"), rows)
        screen.console.print()


def _demand(rule: Json) -> str:
    match rule["kind"]:
        case "phrases":
            said = [f'says "{one}"' for one in rule["required"]]
            return " and ".join(said + [f'does not say "{one}"' for one in rule["forbidden"]])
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
