"""The second step: the training and its opponent answer the same questions, and a judge scores them."""

from dataclasses import replace

from tuneloop.errors import Refusal
from tuneloop.evaluation import benchmarks, browsing, report_rows, reports
from tuneloop.evaluation.graders import grading
from tuneloop.evaluation.judges.criteria import Criteria
from tuneloop.evaluation.judges.scores import Case, Judge
from tuneloop.evaluation.report_rows import Content, Fault, ReportRow, Side
from tuneloop.evaluation.reports import Report, Terms
from tuneloop.models.interface import Reply, Sampling, Weights
from tuneloop.pipelines import attachments
from tuneloop.pipelines import records as pipelines
from tuneloop.prompts.conversation import Answer
from tuneloop.providers.retries import Retries
from tuneloop.samples import keys
from tuneloop.store.database import Database
from tuneloop.store.rows import batches
from tuneloop.trainings import against_model, field_advice, history, judging, recall, records, rows, weights
from tuneloop.trainings.costs import Meter
from tuneloop.trainings.records import Progress
from tuneloop.trainings.rows import Row
from tuneloop.trainings.shift import Shift, note_going_on

# Results are saved after this many questions, so an interrupted test loses no more.
_AT_A_TIME = 64


def run(shift: Shift) -> None:
    site, training = shift.site, shift.training
    if training.state == "trained":
        _open_reports(shift, judging.criteria_of(site, training.id), judging.room_for_answers(site, training))
    with site.db.reading() as conn:
        opened = list(reports.of_trainings(conn, [training.id])[training.id].values())
    before, total = 0, sum(report.size for report in opened)
    for report in opened:
        if report.status == "open":
            _fill(shift, report, Progress("testing", before, total))
        before += report.size


def _open_reports(shift: Shift, criteria: Criteria, max_tokens: int) -> None:
    site = shift.site
    with site.db.reading() as conn:
        terms = judging.terms_of(site, conn, pipelines.by_id(conn, shift.training.pipeline_id))
        held = rows.of_training(conn, shift.training.id, "test")
    asked = _scorable(site.db, held, terms)
    terms = replace(terms, left_out=len(held) - len(asked))
    with shift.writing() as (conn, training):
        pipeline = pipelines.by_id(conn, training.pipeline_id)
        live = records.by_id(conn, pipeline.live_id) if pipeline.live_id else None
        opponent_name = f"v{live.version}" if live else (pipeline.setup.model or training.plan.base).id
        sides = {"training_id": training.id, "opponent_id": pipeline.live_id, "opponent_name": opponent_name}
        sides["workspace_id"] = training.workspace_id
        fields = ("sample_id", "feedback_id", "question_key", "conversation")
        questions = [{name: getattr(row, name) for name in fields} | {"answer_key": row.right_key} for row in asked]
        criteria = replace(criteria, rules=terms.fields)
        yardstick = judging.by_rubric(site, training.workspace_id, terms.rubric, criteria).yardstick
        reports.open_report(conn, questions, yardstick, terms, max_tokens=max_tokens, **sides)
        for one in attachments.attached(conn, pipeline):
            questions = [
                {
                    "sample_id": frozen.sample_id,
                    "question_key": frozen.question_key,
                    "answer_key": frozen.question
                    and keys.keyed_answer(site.secret, frozen.question.right_answer or Answer()),
                    "conversation": frozen.sample_id,
                }
                for frozen in benchmarks.questions(conn, one.id)
            ]
            yardstick = judging.yardstick_for(site, one)
            reports.open_report(
                conn, questions, yardstick, Terms(), max_tokens=one.max_tokens, benchmark_id=one.id, **sides
            )
        for opened in reports.of_trainings(conn, [training.id])[training.id].values():
            if opened.benchmark_id:
                recall.leave_out_of(conn, opened)
        reason = f"It is being tested against {opponent_name} on {len(asked):,} held-back samples."
        records.move(conn, training, "testing", reason)


def _scorable(db: Database, held: list[Row], terms: Terms) -> list[Row]:
    if terms.rubric_id:
        return held
    unanswered = rows.with_samples(db, [row for row in held if terms.graders and not row.right_key])
    graded = {
        row for row, sample in unanswered if grading.applying(terms.graders, Case(sample.example(None).prompt, []))
    }
    return [row for row in held if row.right_key or row in graded]


def _fill(shift: Shift, report: Report, progress: Progress) -> None:
    site, training = shift.site, shift.training
    with site.db.reading() as conn:
        items = browsing.items(conn, report)
        if report.opponent_id:
            opponent = weights.of(site, records.by_id(conn, report.opponent_id))
        else:
            opponent = Weights(pipelines.by_id(conn, training.pipeline_id).setup.model or training.plan.base)
    criteria = judging.criteria_in(site, report)
    meter_for = {"training_id": training.id, "report_id": report.id}
    prices, on_benchmark = site.settings.prices, bool(report.benchmark_id)
    seconds = Meter(prices, training.pipeline_id, "benchmark" if on_benchmark else "testing", **meter_for).start_clock()
    tokens = Meter(prices, training.pipeline_id, "benchmark" if on_benchmark else "judging", **meter_for)
    judge = judging.frozen(site, report, criteria, tokens.add_tokens, Retries(shift.keep_going))

    pending = [item for item in items if item.row.status == "pending"]
    done = progress.done + len(items) - len(pending)
    try:
        for batch in batches(pending, _AT_A_TIME):
            shift.report(replace(progress, done=done), seconds, tokens)
            _ask(shift, report, judge, opponent, [(item.row, item.case) for item in batch if item.case])
            done += len(batch)
        against = None if on_benchmark else against_model.measure(shift, report, judge)
    finally:
        with site.db.writing(quiet=True) as conn:
            seconds.save(conn)
            tokens.save(conn)
    culprit = None if on_benchmark else field_advice.culprit_of(site, report, criteria)
    with shift.writing() as (conn, _):
        for item in pending:
            if item.question is None:
                report_rows.record(conn, item.row, None, None, "deleted")
        reports.finish(conn, report, against, culprit=culprit)


def _ask(shift: Shift, report: Report, judge: Judge, opponent: Weights, batch: list[tuple[ReportRow, Case]]) -> None:
    site, prompts = shift.site, [case.prompt for _, case in batch]
    ours, theirs = (
        site.engine.answer_all(side, prompts, Sampling(report.max_tokens), shift.keep_going)
        for side in (weights.of(site, shift.training), opponent)
    )
    answered = [
        index for index in range(len(batch)) if _answer(ours[index]) is not None and _answer(theirs[index]) is not None
    ]
    comparisons = judge.compare(
        [batch[index][1] for index in answered],
        *([_answer(replies[index]) or Answer() for index in answered] for replies in (ours, theirs)),
    )
    compared = dict(zip(answered, comparisons, strict=True))
    with shift.writing(quiet=True) as (conn, training):
        note_going_on(conn, training)
        for index, (row, case) in enumerate(batch):
            candidate, rival = _answer(ours[index]), _answer(theirs[index])
            if (found := compared.get(index)) is None:
                fault: Fault = "candidate_unanswered" if candidate is None else "opponent_unanswered"
                report_rows.record(conn, row, Content(Side(candidate), Side(rival)), None, fault)
            else:
                sides = Side(candidate, found.candidate), Side(rival, found.opponent)
                why_unscored = None if found.winner else judge.why_unscored(case).message
                content = Content(*sides, found.opponent_first, found.candidate_first, why_unscored)
                report_rows.record(conn, row, content, found.winner, None if found.winner else "unscored")
        past = history.load(conn, pipelines.by_id(conn, shift.training.pipeline_id))
        if report.opponent_id in past.deleted:
            report_rows.erase_answers(conn, report.id, candidate=False, opponent=True)
        replies = [reply for reply in (*ours, *theirs) if isinstance(reply, Reply)]
        reports.add_usage(
            conn, report, sum(r.prompt_tokens for r in replies), sum(r.completion_tokens for r in replies)
        )


def _answer(reply: Reply | Refusal) -> Answer | None:
    return reply.answer if isinstance(reply, Reply) else None
