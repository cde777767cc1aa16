"""Two trainings side by side."""

from tuneloop.base.wording import counted
from tuneloop.cli.api import Api, Json
from tuneloop.cli.output import Output
from tuneloop.cli.views import formats, trainings


def show(output: Output, found: Json) -> None:
    shared, sides = found["shared_sample"], (found["a"], found["b"])
    over = [shared["a"] or {}, shared["b"] or {}]
    output.table(
        ("", *map(_name, sides)),
        [
            ("outcome", *map(trainings.outcome, sides)),
            ("base model", *(side["base_model_id"] for side in sides)),
            ("samples", *(side["train_rows"] for side in sides)),
            ("score on shared questions", *(formats.score(side.get("mean")) for side in over)),
            ("passed of them", *(formats.percent(side.get("pass_rate")) for side in over)),
            *(
                (one["name"], formats.score(one["a_score"]), formats.score(one["b_score"]))
                for one in found["benchmarks"]
                if one["comparable"]
            ),
        ],
    )
    output.console.print()
    if shared["comparable"]:
        output.say(
            f"Of {counted(shared['rows'], 'shared question')}, {_name(sides[1])} scores higher on "
            f"{shared['higher']:,}, lower on {shared['lower']:,} and the same on {shared['same']:,}."
        )
    output.warn(
        filter(None, [shared["why"], *(one["why"] and f"{one['name']}: {one['why']}" for one in found["benchmarks"])])
    )


def show_questions(output: Output, api: Api, found: Json) -> None:
    """A comparison holds only scores, so the texts come from the two tests."""
    sides = found["a"], found["b"]
    tested = {
        item["id"]: item for side in sides for item in api.each("items", "evaluations", side["evaluation_id"], "items")
    }
    rows = []
    for pair in found["items"]:
        both = [tested[pair[side]["evaluation_item_id"]] for side in "ab"]
        said = [
            formats.said(one["candidate"]["completion"], one["candidate"]["tool_calls"], formats.CELL) for one in both
        ]
        rows.append([formats.question(both[0]["prompt"]), formats.right_answer(both[0]), *said])
    output.console.print()
    output.table(("question", "right answer", *map(_name, sides)), rows, empty="No question matches.")
    output.more(len(rows), found["total"])


def _name(training: Json) -> str:
    return f"#{training['attempt']} {formats.version(training['version'])}".strip()
