"""Trainings, their verdicts and their answers."""

from collections.abc import Sequence
from statistics import fmean

from rich.text import Text

from tuneloop.cli.api import Api, Json
from tuneloop.cli.screen import Cell, Screen, styled
from tuneloop.cli.views import graders, progress, tasks, words

_OUTCOMES = {"became_version": "went live", "waiting_for_review": "needs you"}
_LEVELS = "▁▂▃▄▅▆▇█"
_CURVE_WIDTH = 40

HEADERS = ("#", "outcome", "version", "method", "samples", "score", "change", "started")


def outcome(training: Json) -> Text:
    if training["state"] in ("rolled_back", "cancelled") or training["decision"] == "rejected":
        return words.coloured(training["state"].replace("_", " "))
    return words.coloured(_OUTCOMES.get(training["outcome"], training["outcome"].replace("_", " ")))


def row(training: Json) -> list[Cell]:
    scores = words.score(training["candidate_mean"]), words.score(training["mean_delta"], "+")
    about = str(training["attempt"]), outcome(training), words.version(training["version"]), training["method"]
    return [*about, training["train_rows"], *scores, words.when(training["created_at"])]


def show_title(screen: Screen, slug: str, training: Json) -> None:
    screen.say(f"Training #{training['attempt']} of {slug}", style="bold")
    screen.say(
        f"{training['base_model_id']} on {words.counted(training['train_rows'], 'sample')}, "
        f"with {training['holdout_rows']:,} held back for the test.\n"
    )


def show_history(screen: Screen, detail: Json) -> None:
    run, recipe, lineage = detail["run"], detail["run"]["recipe"], detail["run"]["lineage"]
    screen.table(("when", "what"), [(words.when(event["ts"]), event["reason"]) for event in detail["timeline"]])
    screen.console.print()
    mix = ", ".join(f"{lineage[f'{kind}_samples']:,} {kind}" for kind in ("new", "carried", "replayed"))
    screen.fields(
        {
            "ID": run["id"],
            "builds on": words.version(detail["builds_on_version"]) or "the base model",
            "samples": mix,
            "task": tasks.summary(run),
            "kind of model": run["model_kind"],
            "method": recipe["method"],
            "recipe": recipe["description"],
            "cost": words.money(run["cost_cents"]) if run["cost_cents"] else None,
        }
    )
    tasks.show_fields(screen, run)
    screen.console.print()


def show_answers(screen: Screen, items: Sequence[Json]) -> None:
    def answer(side: Json) -> Text:
        return styled(
            words.said(side["completion"], side["tool_calls"], words.CELL), "green" if side["passed"] else "red"
        )

    screen.table(
        ("question", "right answer", "before", "after"),
        [
            (
                words.question(item["prompt"]),
                words.right_answer(item),
                answer(item["incumbent"]),
                answer(item["candidate"]),
            )
            for item in items
        ],
        empty="No question matches.",
    )


def show_answers_in_full(screen: Screen, items: Sequence[Json]) -> None:
    for item in items:
        screen.heading(f"Question {item['ordinal']}")
        sides: dict[str, Cell] = {}
        for name, side in (("before", item["incumbent"]), ("after", item["candidate"])):
            sides[name] = words.said(side["completion"], side["tool_calls"])
            why = side["judge"] and f"{words.score(side['score'])}: {side['judge']['reason']}"
            sides[f"score {name}"] = why and styled(why, "green" if side["passed"] else "red")
        asked = {"question": words.question(item["prompt"], None), "right answer": words.right_answer(item, None)}
        screen.fields({"sample": item.get("trace_id"), **asked, **sides, "not scored": item["error"]})


def show_verdict(screen: Screen, detail: Json) -> None:
    if bars := detail["verdict_checks"]:
        screen.table(("bar", "needs", "got", ""), [_bar(one) for one in bars])
        screen.console.print()
    screen.say(f"{detail['explanation']['headline']}.", detail["explanation"]["detail"])


def show_result(screen: Screen, api: Api, slug: str, detail: Json) -> None:
    """The loss, the test and the verdict, then what can be done. As JSON, the training with its test and curve."""
    run = detail["run"]
    curve = api.get("training-runs", run["id"], "training-curve")
    test = api.get("evaluations", run["evaluation_id"]) if detail["verdict_checks"] else None
    screen.json(detail | {"evaluation": test, "curve": curve})
    tasks.show_trials(screen, run["trials"])
    figures: dict[str, Cell] = {"now": run["progress"] and progress.line(run["progress"]), "loss": _loss(screen, curve)}
    if test and test["rows_scored"]:
        opponent = "the base model" if detail["compared_with"] == "original" else test["incumbent_ref"]["name"]
        ours, theirs = (words.percent(test[f"{side}_pass_rate"]) for side in ("candidate", "incumbent"))
        figures["passed"] = f"{ours} of {test['rows_scored']:,} questions, against {theirs} for {opponent}"
        if test["baseline"] and detail["compared_with"] == "original":
            figures["passed"] = (
                f"{figures['passed']} and {words.percent(test['baseline']['pass_rate'])} for the commonest answer"
            )
    figures["rubric"] = f"{test['judge_name']}, by {test['judge_model']}" if test and test["judge_id"] else None
    screen.fields(figures)
    screen.console.print()
    graders.show_frozen(screen, test["graders"] if test else [])
    show_verdict(screen, detail)
    for measured in detail["promotion"]["measurements"]:
        screen.say(measured["reason"] if measured["kind"] == "benchmark" else None)
    if test:
        screen.say(test["against_model"] and test["against_model"]["summary"])
        screen.warn(warning["message"] for warning in test["warnings"])
        show_got_worse(screen, test)
    screen.say(detail["explanation"]["next"])
    _suggest(screen, slug, detail)


def show_got_worse(screen: Screen, test: Json) -> None:
    if test["got_worse"]:
        screen.heading("What got worse")
        fields = ("kind", "name", "questions", "incumbent_passed", "candidate_passed")
        rows = [[one[field] for field in fields] for one in test["got_worse"]]
        screen.table(("kind", "name", "questions", "passed before", "passed after"), rows)
        screen.console.print()


def _suggest(screen: Screen, slug: str, detail: Json) -> None:
    run, can = detail["run"], detail["available_actions"]
    named = (slug, run["attempt_no"])
    if detail["promotion"]["outcome"] == "running":
        screen.suggest("Follow it", "watch", *named)
    if run["tested"]:
        screen.suggest("Read its answers", "trainings", "answers", *named)
    if can["promote"]:
        screen.suggest("Put it live", "trainings", "promote", *named, *["--force"] * detail["promote_needs_force"])
    if can["reject"]:
        screen.suggest("Or turn it down", "trainings", "reject", *named)
    if can["retest"] and run["finished_at"]:
        screen.suggest("Test it again", "trainings", "retest", *named)
    if run["state"] == "promoted":
        screen.suggest("Ask the live version", "ask", slug, "QUESTION")
    elif run["finished_at"]:
        screen.suggest("See what the next training needs", "status", slug)


def _bar(bar: Json) -> list[Cell]:
    figures = ["" if n is None else f"{n:,.0f}" if n >= 100 else f"{n:.3g}" for n in (bar["needed"], bar["got"])]
    return [bar["label"], *figures, words.coloured("met" if bar["met"] else "missed")]


def _loss(screen: Screen, curve: Json) -> str | None:
    losses = [point["train_loss"] for point in curve["points"] if point["train_loss"] is not None]
    if not losses:
        return None
    stride, top = -(-len(losses) // _CURVE_WIDTH), max(losses) or 1
    means = [fmean(losses[start : start + stride]) for start in range(0, len(losses), stride)]
    drawn = "".join(_LEVELS[round(mean / top * (len(_LEVELS) - 1))] for mean in means)
    kept = f", kept step {curve['kept_step']:,} of {curve['trained_steps']:,}" if curve["kept_step"] else ""
    return f"{'' if screen.console.options.ascii_only else drawn} {losses[0]:.3f} to {losses[-1]:.3f}{kept}".strip()
