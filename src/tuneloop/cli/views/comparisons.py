"""Two trainings side by side."""

from tuneloop.cli.api import Api, Json
from tuneloop.cli.screen import Screen
from tuneloop.cli.views import trainings, words


def show(screen: Screen, found: Json) -> None:
    shared, sides = found["shared_sample"], (found["a"], found["b"])
    over = [shared["a"] or {}, shared["b"] or {}]
    screen.table(
        ("", *map(_name, sides)),
        [
            ("outcome", *map(trainings.outcome, sides)),
            ("base model", *(side["base_model_id"] for side in sides)),
            ("samples", *(side["train_rows"] for side in sides)),
            ("score on shared questions", *(words.score(side.get("mean")) for side in over)),
            ("passed of them", *(words.percent(side.get("pass_rate")) for side in over)),
            *(
                (one["name"], words.score(one["a_score"]), words.score(one["b_score"]))
                for one in found["benchmarks"]
                if one["comparable"]
            ),
        ],
    )
    screen.console.print()
    if shared["comparable"]:
        screen.say(
            f"Of {words.counted(shared['rows'], 'shared question')}, {_name(sides[1])} scores higher on "
            f"{shared['higher']:,}, lower on {shared['lower']:,} and the same on {shared['same']:,}."
        )
    screen.warn(
        filter(None, [shared["why"], *(one["why"] and f"{one['name']}: {one['why']}" for one in found["benchmarks"])])
    )


def show_questions(screen: Screen, api: Api, found: Json) -> None:
    """A comparison holds only scores, so the texts come from the two tests."""
    sides = found["a"], found["b"]
    tested = {
        item["id"]: item for side in sides for item in api.each("items", "evaluations", side["evaluation_id"], "items")
    }
    rows = []
    for pair in found["items"]:
        both = [tested[pair[side]["evaluation_item_id"]] for side in "ab"]
        said = [words.said(one["candidate"]["completion"], one["candidate"]["tool_calls"], words.CELL) for one in both]
        rows.append([words.question(both[0]["prompt"]), words.right_answer(both[0]), *said])
    screen.console.print()
    screen.table(("question", "right answer", *map(_name, sides)), rows, empty="No question matches.")
    screen.more(len(rows), found["total"])


def _name(training: Json) -> str:
    return f"#{training['attempt']} {words.version(training['version'])}".strip()
