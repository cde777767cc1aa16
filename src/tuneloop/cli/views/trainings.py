"""Trainings, their verdicts and their answers, and two of them side by side."""

from collections.abc import Sequence
from statistics import fmean

from rich.text import Text

from tuneloop.base.wording import counted
from tuneloop.cli.api import Api, Json
from tuneloop.cli.output import Cell, Output, styled
from tuneloop.cli.views import formats, graders, progress, tasks

_OUTCOMES = {"became_version": "went live", "waiting_for_review": "needs you"}
_LEVELS = "▁▂▃▄▅▆▇█"
_CURVE_WIDTH = 40

HEADERS = ("#", "outcome", "version", "method", "samples", "score", "change", "started")


def outcome(training: Json) -> Text:
    if training["state"] in ("rolled_back", "cancelled") or training["decision"] == "rejected":
        return formats.coloured(training["state"].replace("_", " "))
    return formats.coloured(_OUTCOMES.get(training["outcome"], training["outcome"].replace("_", " ")))


def row(training: Json) -> list[Cell]:
    scores = formats.score(training["candidate_mean"]), formats.score(training["mean_delta"], "+")
    about = str(training["attempt"]), outcome(training), formats.version(training["version"]), training["method"]
    return [*about, training["train_rows"], *scores, formats.when(training["created_at"])]


def show_title(output: Output, slug: str, training: Json) -> None:
    output.say(f"Training #{training['attempt']} of {slug}", style="bold")
    output.say(
        f"{training['base_model_id']} on {counted(training['train_rows'], 'sample')}, "
        f"with {training['holdout_rows']:,} held back for the test.\n"
    )


def show_history(output: Output, detail: Json) -> None:
    run, recipe, lineage = detail["run"], detail["run"]["recipe"], detail["run"]["lineage"]
    output.table(("when", "what"), [(formats.when(event["ts"]), event["reason"]) for event in detail["timeline"]])
    output.console.print()
    mix = ", ".join(f"{lineage[f'{kind}_samples']:,} {kind}" for kind in ("new", "carried", "replayed"))
    output.fields(
        {
            "ID": run["id"],
            "builds on": formats.version(detail["builds_on_version"]) or "the base model",
            "samples": mix,
            "task": tasks.summary(run),
            "kind of model": run["model_kind"],
            "method": recipe["method"],
            "recipe": recipe["description"],
            "cost": formats.spent(run, "cost_cents"),
        }
    )
    tasks.show_fields(output, run)
    output.console.print()


def show_answers(output: Output, items: Sequence[Json]) -> None:
    def answer(side: Json) -> Text:
        return styled(
            formats.said(side["completion"], side["tool_calls"], formats.CELL), "green" if side["passed"] else "red"
        )

    output.table(
        ("question", "right answer", "before", "after"),
        [
            (
                formats.question(item["prompt"]),
                formats.right_answer(item),
                answer(item["incumbent"]),
                answer(item["candidate"]),
            )
            for item in items
        ],
        empty="No question matches.",
    )


def show_answers_in_full(output: Output, items: Sequence[Json]) -> None:
    for item in items:
        output.heading(f"Question {item['ordinal']}")
        sides: dict[str, Cell] = {}
        for name, side in (("before", item["incumbent"]), ("after", item["candidate"])):
            sides[name] = formats.said(side["completion"], side["tool_calls"])
            why = side["judge"] and f"{formats.score(side['score'])}: {side['judge']['reason']}"
            sides[f"score {name}"] = why and styled(why, "green" if side["passed"] else "red")
        asked = {"question": formats.question(item["prompt"], None), "right answer": formats.right_answer(item, None)}
        output.fields({"sample": item.get("trace_id"), **asked, **sides, "not scored": item["error"]})


def show_verdict(output: Output, detail: Json) -> None:
    if bars := detail["verdict_checks"]:
        output.table(("bar", "needs", "got", ""), [_bar(bar) for bar in bars])
        output.console.print()
    output.say(f"{detail['explanation']['headline']}.", detail["explanation"]["detail"])


def show_result(output: Output, api: Api, slug: str, detail: Json) -> None:
    """The loss, the test and the verdict, then what can be done. As JSON, the training with its test and curve."""
    run = detail["run"]
    curve = api.get("training-runs", run["id"], "training-curve")
    test = api.get("evaluations", run["evaluation_id"]) if detail["verdict_checks"] else None
    output.json(detail | {"evaluation": test, "curve": curve})
    tasks.show_trials(output, run["trials"])
    figures: dict[str, Cell] = {"now": run["progress"] and progress.line(run["progress"]), "loss": _loss(output, curve)}
    if test and test["rows_scored"]:
        opponent = "the base model" if detail["compared_with"] == "original" else test["incumbent_ref"]["name"]
        ours, theirs = (formats.percent(test[f"{side}_pass_rate"]) for side in ("candidate", "incumbent"))
        figures["passed"] = f"{ours} of {test['rows_scored']:,} questions, against {theirs} for {opponent}"
        if test["baseline"] and detail["compared_with"] == "original":
            figures["passed"] = (
                f"{figures['passed']} and {formats.percent(test['baseline']['pass_rate'])} for the commonest answer"
            )
    figures["rubric"] = f"{test['judge_name']}, by {test['judge_model']}" if test and test["judge_id"] else None
    output.fields(figures)
    output.console.print()
    graders.show_frozen(output, test["graders"] if test else [])
    show_verdict(output, detail)
    for measured in detail["promotion"]["measurements"]:
        output.say(measured["reason"] if measured["kind"] == "benchmark" else None)
    if test:
        output.say(test["against_model"] and test["against_model"]["summary"])
        output.warn(warning["message"] for warning in test["warnings"])
        show_got_worse(output, test)
    output.say(detail["explanation"]["next"])
    _suggest(output, slug, detail)


def show_got_worse(output: Output, test: Json) -> None:
    if test["got_worse"]:
        output.heading("What got worse")
        fields = ("kind", "name", "questions", "incumbent_passed", "candidate_passed")
        rows = [[group[field] for field in fields] for group in test["got_worse"]]
        output.table(("kind", "name", "questions", "passed before", "passed after"), rows)
        output.console.print()


def _suggest(output: Output, slug: str, detail: Json) -> None:
    run, can = detail["run"], detail["available_actions"]
    named = (slug, run["attempt_no"])
    if detail["promotion"]["outcome"] == "running":
        output.suggest("Follow it", "watch", *named)
    if run["tested"]:
        output.suggest("Read its answers", "trainings", "answers", *named)
    if can["promote"]:
        output.suggest("Put it live", "trainings", "promote", *named, *["--force"] * detail["promote_needs_force"])
    if can["reject"]:
        output.suggest("Or turn it down", "trainings", "reject", *named)
    if can["retest"] and run["finished_at"]:
        output.suggest("Test it again", "trainings", "retest", *named)
    if run["state"] == "promoted":
        output.suggest("Ask the live version", "ask", slug, "QUESTION")
    elif run["finished_at"]:
        output.suggest("See what the next training needs", "status", slug)


def _bar(bar: Json) -> list[Cell]:
    figures = ["" if n is None else f"{n:,.0f}" if n >= 100 else f"{n:.3g}" for n in (bar["needed"], bar["got"])]
    return [bar["label"], *figures, formats.coloured("met" if bar["met"] else "missed")]


def _loss(output: Output, curve: Json) -> str | None:
    losses = [point["train_loss"] for point in curve["points"] if point["train_loss"] is not None]
    if not losses:
        return None
    stride, top = -(-len(losses) // _CURVE_WIDTH), max(losses) or 1
    means = [fmean(losses[start : start + stride]) for start in range(0, len(losses), stride)]
    drawn = "".join(_LEVELS[round(mean / top * (len(_LEVELS) - 1))] for mean in means)
    kept = f", kept step {curve['kept_step']:,} of {curve['trained_steps']:,}" if curve["kept_step"] else ""
    return f"{'' if output.console.options.ascii_only else drawn} {losses[0]:.3f} to {losses[-1]:.3f}{kept}".strip()


def show_comparison(output: Output, found: Json) -> None:
    shared, sides = found["shared_sample"], (found["a"], found["b"])
    over = [shared["a"] or {}, shared["b"] or {}]
    output.table(
        ("", *map(_name, sides)),
        [
            ("outcome", *map(outcome, sides)),
            ("base model", *(side["base_model_id"] for side in sides)),
            ("samples", *(side["train_rows"] for side in sides)),
            ("score on shared questions", *(formats.score(side.get("mean")) for side in over)),
            ("passed of them", *(formats.percent(side.get("pass_rate")) for side in over)),
            *(
                (benchmark["name"], formats.score(benchmark["a_score"]), formats.score(benchmark["b_score"]))
                for benchmark in found["benchmarks"]
                if benchmark["comparable"]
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


def show_compared_questions(output: Output, api: Api, found: Json) -> None:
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
