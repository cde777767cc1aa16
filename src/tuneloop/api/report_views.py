"""Reports as they go on the wire, where a test is an evaluation and a right answer is a reference."""

from dataclasses import asdict

from tuneloop.api import task_views, training_views
from tuneloop.api.common import Json
from tuneloop.evaluation import benchmarks, report_search, verdict
from tuneloop.evaluation.benchmarks import Question
from tuneloop.evaluation.judges.interface import JudgeSpec, Preference, Winner
from tuneloop.evaluation.report_search import ReportItem
from tuneloop.evaluation.reports import PaidModelComparison, Report, ScoredAnswer
from tuneloop.operations import comparisons
from tuneloop.operations.overview import TrainingDetails
from tuneloop.samples.scores import PASS, passes
from tuneloop.store.database import Connection
from tuneloop.store.queries import to_json

_FAULTS = {
    "deleted": ("unreadable", "Its sample was deleted, so it is left out."),
    "learned": ("unprepared", "One of the two models had learned this question, so it is left out."),
    "candidate_unanswered": ("candidate_unanswered", "The new model could not answer it."),
    "opponent_unanswered": ("incumbent_unanswered", "The opponent could not answer it."),
    "unscored": ("scorer_failed", "The judge gave no score that could be read."),
    "not_finished": ("run_ended", "The training ended before it was asked."),
}


def evaluation(conn: Connection, entry: TrainingDetails, report: Report) -> Json:
    found, result, terms = report.verdict, entry.training.result, report.terms
    items = report_search.items(conn, report)
    margin = {
        "promote_margin": verdict.MEAN_CHANGE,
        "promote_min_win_rate": verdict.MIN_WIN_RATE,
        "min_holdout_rows": verdict.MIN_ROWS,
    }
    return {
        **_shared(entry, report),
        **judge(report.yardstick, report.max_tokens),
        **training_views.figures(found),
        **_rows_done(report),
        **({"judge_id": terms.rubric_id, "judge_name": terms.rubric.name} if terms.rubric_id and terms.rubric else {}),
        "graders": to_json(terms)["graders"],
        "rows_left_out": terms.left_out,
        "split": "holdout",
        "against_model": report.against_model and _against_model(report.against_model),
        "baseline": found and found.baseline and _baseline(found.baseline),
        "rows_selected": report.size,
        "trainer_eval_loss": result and result.practice_loss,
        **task_views.task(entry.training.plan.task),
        "trials": training_views.trials(result),
        "warnings": _warnings(entry, report, items),
        "got_worse": [
            {"kind": one.kind, "name": one.name, "questions": one.questions}
            | {"incumbent_passed": one.opponent_passed, "candidate_passed": one.candidate_passed}
            for one in report_search.regressions(report, items, entry.training.plan.task)
        ],
        "verdict": found and (found.outcome if found.rows_scored else "not_evaluated"),
        "verdict_reason": found and found.reason,
        "margin_used": margin | {"mean_change_needed": found and found.mean_change_needed},
        "last_error": entry.training.reason if report.status == "failed" else None,
    }


def benchmark_run(conn: Connection, entry: TrainingDetails, report: Report) -> Json:
    benchmark = benchmarks.get(conn, report.workspace_id, report.benchmark_id or "")
    return {
        **_shared(entry, report),
        **benchmark_scores(report),
        "benchmark_id": benchmark.id,
        "benchmark_name": benchmark.name,
        "items_digest": benchmark.digest,
        "learned_by_version": comparisons.questions_learned(conn, entry, benchmark.id),
    }


def benchmark_scores(report: Report) -> Json:
    figures = training_views.figures(report.whole)
    return {
        **figures,
        **_rows_done(report),
        "rows_total": report.size,
        "candidate_score": figures["candidate_mean"],
        "incumbent_score": figures["incumbent_mean"],
        "score_delta": figures["mean_delta"],
        "status": "failed" if report.status == "done" and not report.whole else report.status,
        "status_reason": report.why_no_score,
        "rows_learned": report.summary.learned if report.summary else 0,
        "rows_deleted": report.summary.deleted if report.summary else 0,
        "note": report.note,
    }


def judge(yardstick: JudgeSpec, max_tokens: int) -> Json:
    return {
        "judge_id": None,
        "judge_name": yardstick.name,
        "judge_model": yardstick.model,
        "judge_instructions": yardstick.instructions,
        "judge_dimensions": [{"key": key, "description": text} for key, text in yardstick.dimensions.items()],
        "decoding": {"temperature": 0.0, "max_tokens": max_tokens, "stream": False},
    }


def question(asked: Question | None) -> Json:
    answer = asked.right_answer if asked else None
    kind = {"corrected": "correction", "gold": "gold"}.get((asked and asked.vouched_by) or "", "good")
    reference = {
        "answer": answer and answer.text,
        "tool_calls": (answer and answer.tool_calls) or None,
        "kind": kind,
        # If not, it is a model's own answer, and to pass is only to agree with it.
        "reviewed": bool(asked and asked.vouched_by),
    }
    return {
        "prompt": asked.prompt.messages if asked else [],
        "tools": asked and asked.prompt.tools,
        "reference": reference if answer else None,
    }


def item(found: ReportItem) -> Json:
    row, content = found.row, found.row.content
    code, sentence = _FAULTS[row.fault] if row.fault else (None, None)
    sample_id = row.sample_id if found.sample_exists else None
    if found.frozen_id is None:
        origin: Json = {
            "dataset_item_id": row.position,
            "trace_id": sample_id,
            "trace_url": None,
            "human_verdict": None,
        }
    else:
        origin = {"benchmark_item_id": found.frozen_id, "source_trace_id": sample_id, "source_trace_url": None}
    return {
        **origin,
        **question(found.question),
        "id": row.id,
        "ordinal": row.position,
        "incumbent": _side(content.opponent if content else ScoredAnswer(), row.opponent_score),
        "candidate": _side(content.candidate if content else ScoredAnswer(), row.candidate_score),
        "pairwise": content and _pairwise(content.opponent_first, content.candidate_first, row.winner),
        "winner": _winner(row.winner),
        "status": row.status,
        "error": (content and content.why_unscored) or sentence,
        "error_code": code,
    }


def _shared(entry: TrainingDetails, report: Report) -> Json:
    training, opponent = entry.training, entry.history.find(report.opponent_id)
    dimensions = report.summary.dimensions if report.summary else {}
    return {
        "id": report.id,
        "run_id": training.id,
        "workspace_id": report.workspace_id,
        "incumbent_ref": training_views.serving(report.opponent_name, opponent)
        | ({"kind": "commonest_answer"} if report.faces_commonest else {})
        | {"model_version": opponent and report.opponent_name},
        "candidate_ref": training_views.serving(f"training #{training.number}", training)
        | {"model_version": training.version and f"v{training.version}"},
        "pass_threshold": PASS,
        "per_dimension": [
            {"dimension": name, "incumbent": theirs, "candidate": ours, "delta": ours - theirs}
            for name, (theirs, ours) in dimensions.items()
        ],
        "prompt_tokens": report.prompt_tokens,
        "completion_tokens": report.completion_tokens,
        "spent_cents": round(entry.spent.by_report[report.id]),
        "status": report.status,
        "created_at": report.created_at,
        "finished_at": report.finished_at,
    }


def _against_model(found: PaidModelComparison) -> Json:
    rates = {
        f"{side}_pass_rate": passed / found.questions if found.questions else None
        for side, passed in (("model", found.model_passed), ("candidate", found.candidate_passed))
    }
    return asdict(found) | rates | {"summary": found.sentence}


def _baseline(found: verdict.Baseline) -> Json:
    figures = {name: getattr(found, name) for name in ("reason", "rows_scored", "mean", "passed", "wins", "losses")}
    pass_rate = found.passed / found.rows_scored if found.rows_scored else None
    return figures | {"verdict": found.outcome, "pass_rate": pass_rate}


def _rows_done(report: Report) -> Json:
    found = report.verdict
    return {"rows_scored": found.rows_scored if found else 0, "rows_failed": found.rows_failed if found else 0}


def _warnings(entry: TrainingDetails, report: Report, items: list[ReportItem]) -> list[Json]:
    codes = {"rows_scored": "holdout_too_small", "failures": "many_failures"}
    bars = report.verdict.bars if report.verdict else []
    found = [
        (codes[bar.key], f"{bar.label} {bar.needed:.0f}; this test had {bar.got:.0f}.")
        for bar in bars
        if bar.key in codes and not bar.met
    ]
    if report.unscored:
        found.append(("rows_unscored", report.unscored))
    plan = entry.training.plan
    if plan.unreviewed and plan.recipe.method != "grpo":  # That learns no stored answer.
        sentence = f"No person reviewed {plan.unreviewed:,} of the samples that it trained on."
        found.append(("judge_labelled_training_rows", sentence))
    if (result := entry.training.result) and result.shortfall:
        found.append(("training_rows_left_out", result.shortfall))
    if left_out := report.terms.left_out:
        sentence = f"{left_out:,} held-back questions were left out: they have no right answer, grader or rubric."
        found.append(("rows_left_out", sentence))
    cases = [item.case for item in items if item.case]
    if idle := [one.name for one in report.terms.graders if not any(map(one.applies, cases))]:
        found.append(("graders_not_applied", f"These graders apply to none of the questions: {', '.join(idle)}."))
    results = entry.training.assessment.benchmarks if entry.training.assessment else []
    found += [("holdout_too_small", training_views.benchmark_sentence(one)) for one in results if one.within_chance]
    return [{"code": code, "message": message} for code, message in found]


def _side(side: ScoredAnswer, score: float | None) -> Json:
    answer, judged = side.answer, side.score
    return {
        "completion": None if answer is None else answer.text,
        "tool_calls": (answer.tool_calls or None) if answer else None,
        "judge": judged and {"overall": judged.value, "dimensions": judged.dimensions, "reason": judged.reason},
        "score": score,
        "passed": None if score is None else passes(score),
        "model_version": None,
    }


def _pairwise(
    opponent_first: Preference | None, candidate_first: Preference | None, winner: Winner | None
) -> Json | None:
    if not (opponent_first and candidate_first and winner):
        return None
    orders = {"incumbent_first": opponent_first, "candidate_first": candidate_first}
    shown = {name: asdict(order) | {"winner": _winner(order.winner)} for name, order in orders.items()}
    return shown | {"winner": _winner(winner), "agreed": opponent_first.winner == candidate_first.winner}


def _winner(winner: Winner | None) -> str | None:
    return "incumbent" if winner == "opponent" else winner
