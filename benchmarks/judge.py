"""How far the built-in judge agrees with people (nq301), and whether it tells a rewording from a changed fact (e2e)."""

import csv
import json
import random
import re
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from tuneloop.backends.local_engine import LocalEngine
from tuneloop.base.settings import EngineSettings
from tuneloop.evaluation.judges.builtin import BuiltInJudge
from tuneloop.evaluation.judges.exact import ExactJudge
from tuneloop.evaluation.judges.interface import Case, Judge, Score, winner_of
from tuneloop.prompts.conversation import Answer, Message, Prompt

RESTAURANTS = 150
_FACT = re.compile(r"(\w[\w ]*)\[(.*?)\]")


@dataclass(frozen=True)
class Judged:
    case: Case
    answer: Answer
    correct: bool

    @property
    def held_out(self) -> bool:
        """Whether its question is in the half that played no part in designing the judge."""
        return zlib.crc32(self.case.prompt.question.encode()) % 2 == 1


def run(data: Path) -> dict[str, Any]:
    with closing(LocalEngine(EngineSettings())) as engine:
        engine.entailment([("The model is loaded.", "Loading is not timed.")])
        judge = BuiltInJudge(engine.entailment)
        return {"nq301": against_people(judge, read_nq301(data)), "e2e": on_descriptions(judge, *read_e2e(data))}


def against_people(judge: Judge, rows: Sequence[Judged]) -> dict[str, Any]:
    cases, answers = [row.case for row in rows], [row.answer for row in rows]
    started = time.perf_counter()
    scores = _scores(judge, cases, answers)
    seconds = time.perf_counter() - started

    def agreement(scores: list[Score], counts: Callable[[Judged], bool]) -> dict[str, float]:
        return _agreement([(row.correct, score.passed) for row, score in zip(rows, scores, strict=True) if counts(row)])

    return {
        "whole": agreement(scores, lambda _: True),
        "design_half": agreement(scores, lambda row: not row.held_out),
        "held_out_half": agreement(scores, lambda row: row.held_out),
        "exact_judge": agreement(_scores(ExactJudge(), cases, answers), lambda _: True),
        "answers_per_second": round(len(rows) / seconds, 1),
    }


def on_descriptions(judge: Judge, cases: list[Case], answers: dict[str, list[Answer]]) -> dict[str, Any]:
    started = time.perf_counter()
    scores = {kind: _scores(judge, cases, of_kind) for kind, of_kind in answers.items()}
    result: dict[str, Any] = {
        "cases": len(cases),
        "answers_per_second": round(len(cases) * len(answers) / (time.perf_counter() - started), 1),
    }
    for kind, of_kind in scores.items():
        winners = [winner_of(a.value, b.value) for a, b in zip(scores["same_facts"], of_kind, strict=True)]
        result[kind] = {
            "passed": round(fmean(score.passed for score in of_kind), 3),
            "mean_score": round(fmean(score.value for score in of_kind), 3),
            "loses_to_same_facts": round(winners.count("candidate") / len(winners), 3),
        }
    return result


def read_nq301(data: Path) -> list[Judged]:
    with (data / "nq301" / "verdicts.jsonl").open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    return [Judged(_case(row["question"], row["reference"]), Answer(row["answer"]), row["correct"]) for row in rows]


def read_e2e(data: Path, held_out: bool = True) -> tuple[list[Case], dict[str, list[Answer]]]:
    """Cases with one description as the right answer, and for each kind of answer, one to every case."""
    descriptions: dict[str, set[str]] = defaultdict(set)
    with (data / "e2e" / "devset.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            descriptions[row["mr"]].add(row["ref"])
    values: dict[str, set[str]] = defaultdict(set)
    for name, value in _FACT.findall(" ".join(descriptions)):
        values[name].add(value)

    draw = random.Random(0)
    half = [facts for facts in descriptions if zlib.crc32(facts.encode()) % 2 == held_out]
    cases: list[Case] = []
    answers: dict[str, list[Answer]] = defaultdict(list)
    for facts in draw.sample(half, len(half)):
        if len(descriptions[facts]) < 2 or len(cases) == RESTAURANTS:
            continue
        right, other = draw.sample(sorted(descriptions[facts]), 2)
        changed, changed_right = _change(other, facts, values, draw), _change(right, facts, values, draw)
        if changed and changed_right:
            cases.append(_case(facts, [right]))
            answers["same_facts"].append(Answer(other))
            answers["changed_fact"].append(Answer(changed))
            answers["right_answer_with_changed_fact"].append(Answer(changed_right))
            answers["copied_question"].append(Answer(facts))
    return cases, answers


def _change(description: str, facts: str, values: dict[str, set[str]], draw: random.Random) -> str | None:
    """`description` with one value that it spells out swapped for another of the same field, if it spells out any."""
    swaps = []
    for name, value in _FACT.findall(facts):
        spelt = re.compile(rf"(?<!\w){re.escape(value)}(?!\w)", re.IGNORECASE)
        others = sorted(other for other in values[name] if _level(other) != _level(value))
        if name != "familyFriendly" and others and spelt.search(description):
            swaps.append(spelt.sub(draw.choice(others), description))
    return draw.choice(swaps) if swaps else None


def _level(value: str) -> str:
    """The data has two scales for price and for rating, and a swap between them would change no fact."""
    on_scale = {"less than £20": "cheap", "£20-25": "moderate", "more than £30": "high"}
    return (on_scale | {"1 out of 5": "low", "3 out of 5": "average", "5 out of 5": "high"}).get(value, value)


def _case(question: str, right_answers: list[str]) -> Case:
    return Case(Prompt([Message(role="user", content=question)]), [Answer(text) for text in right_answers])


def _scores(judge: Judge, cases: Sequence[Case], answers: Sequence[Answer]) -> list[Score]:
    return [score or Score(0.0, "Unscored.") for score in judge.score(cases, answers)]


def _agreement(verdicts: list[tuple[bool, bool]]) -> dict[str, float]:
    people, judge = (fmean(side) for side in zip(*verdicts, strict=True))
    observed = fmean(theirs == ours for theirs, ours in verdicts)
    by_chance = people * judge + (1 - people) * (1 - judge)
    kappa = (observed - by_chance) / (1 - by_chance)
    return {"rows": len(verdicts), "accuracy": round(observed, 3), "kappa": round(kappa, 3)}
