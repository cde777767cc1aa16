"""The second step: the training and its opponent answer the same questions, and a judge scores them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tuneloop.base.errors import RequestError
from tuneloop.costs.meter import Meter
from tuneloop.evaluation import benchmarks, field_errors, grading, report_search, reports
from tuneloop.evaluation.field_errors import FailingField
from tuneloop.evaluation.judges.interface import Case, Comparison, Criteria, Judge, Score, by_scores
from tuneloop.evaluation.reports import Report, ReportRow, RowContent, RowError, ScoredAnswer, ScoringSetup
from tuneloop.installation import Installation
from tuneloop.models.interface import Reply, Sampling, Weights
from tuneloop.pipelines import attachments
from tuneloop.pipelines import records as pipelines
from tuneloop.prompts.conversation import Answer
from tuneloop.providers.retries import Retries
from tuneloop.samples import hashes
from tuneloop.samples import records as samples
from tuneloop.store.database import Database
from tuneloop.store.queries import batches
from tuneloop.trainings import history, judge_setup, records, rows, weights
from tuneloop.trainings.records import Progress
from tuneloop.trainings.rows import TrainingRow
from tuneloop.trainings.run import contamination, opponents, paid_model_score
from tuneloop.trainings.run.context import RunContext, mark_resumed

# Results are saved after this many questions, so an interrupted test loses no more.
_AT_A_TIME = 64
_REFUSED = Score(0.0, "It refused the question as outside its task, which counts as a wrong answer.")
# The routes of calls that have a paid answer only because of how a version replied.
_PASSED_ON = ("unsure", "unfamiliar", "cut_off", "malformed")

# A model's reply, its refusal, or the commonest answer.
_Output = Reply | RequestError | Answer


def run(context: RunContext) -> None:
    installation, training = context.installation, context.training
    if training.state == "trained":
        _open_reports(context, judge_setup.criteria_of(installation, training.id))
    with installation.db.reading() as conn:
        opened = list(reports.of_trainings(conn, [training.id])[training.id].values())
    before, total = 0, sum(report.size for report in opened)
    test = next(report for report in opened if not report.benchmark_id)
    baseline = opponents.baseline_answer(installation, training, test)
    for report in opened:
        if report.status == "open":
            _complete_report(context, report, baseline, Progress("testing", before, total))
        before += report.size


def _open_reports(context: RunContext, criteria: Criteria) -> None:
    installation = context.installation
    with installation.db.reading() as conn:
        pipeline = pipelines.by_id(conn, context.training.pipeline_id)
        terms = judge_setup.terms_of(installation, conn, pipeline)
        opponent = opponents.choose(conn, pipeline, context.training)
        held = rows.of_training(conn, context.training.id, "test")
    max_tokens = judge_setup.max_answer_tokens(installation, context.training, opponent.base)
    asked = _scorable(installation.db, held, terms)
    terms = replace(terms, left_out=len(held) - len(asked))
    with context.writing() as (conn, training):
        pipeline = pipelines.by_id(conn, training.pipeline_id)
        opponent = opponents.choose(conn, pipeline, training)
        sides = {"training_id": training.id, "opponent_id": opponent.id, "opponent_name": opponent.name}
        sides["workspace_id"] = training.workspace_id
        fields = ("sample_id", "feedback_id", "question_key", "conversation")
        questions = [{name: getattr(row, name) for name in fields} | {"answer_key": row.right_key} for row in asked]
        criteria = replace(criteria, rules=terms.fields)
        judge_spec = judge_setup.by_rubric(installation, training.workspace_id, terms.rubric, criteria).spec
        reports.open_report(conn, questions, judge_spec, terms, max_tokens=max_tokens, **sides)
        only_fields = ScoringSetup(fields=terms.fields)  # A benchmark has its own judge, and no graders.
        for benchmark in attachments.attached(conn, pipeline):
            questions = [
                {
                    "sample_id": frozen.sample_id,
                    "question_key": frozen.question_key,
                    "answer_key": frozen.question
                    and hashes.keyed_answer(installation.secret, frozen.question.right_answer or Answer()),
                    "conversation": frozen.sample_id,
                }
                for frozen in benchmarks.questions(conn, benchmark.id)
            ]
            judge_spec = judge_setup.benchmark_spec(installation, benchmark, only_fields)
            about = {"max_tokens": benchmark.max_tokens, "benchmark_id": benchmark.id, **sides}
            reports.open_report(conn, questions, judge_spec, only_fields, **about)
        for opened in reports.of_trainings(conn, [training.id])[training.id].values():
            if opened.benchmark_id:
                contamination.leave_out_of(conn, opened)
        reason = f"It is being tested against {opponent.name} on {len(asked):,} held-back samples."
        records.move(conn, training, "testing", reason)


def _scorable(db: Database, held: list[TrainingRow], terms: ScoringSetup) -> list[TrainingRow]:
    if terms.rubric_id:
        return held
    unanswered = rows.with_samples(db, [row for row in held if terms.graders and not row.right_key])
    cases = ((row, Case(sample.example(None).prompt, [])) for row, sample in unanswered)
    graded = {row for row, case in cases if grading.applying(terms.graders, case)}
    return [row for row in held if row.right_key or row in graded]


def _complete_report(context: RunContext, report: Report, baseline: Answer | None, progress: Progress) -> None:
    """`baseline` is the commonest answer, where the training has to beat that."""
    installation, training = context.installation, context.training
    with installation.db.reading() as conn:
        items = report_search.items(conn, report)
    opponent = opponents.weights_in(installation, report, training) or baseline or Answer()
    criteria = judge_setup.criteria_in(installation, report)
    meter_for = {"training_id": training.id, "report_id": report.id}
    prices, on_benchmark = installation.settings.prices, bool(report.benchmark_id)
    seconds = Meter(prices, training.pipeline_id, "benchmark" if on_benchmark else "testing", **meter_for).start_clock()
    tokens = Meter(prices, training.pipeline_id, "benchmark" if on_benchmark else "judging", **meter_for)
    judge = judge_setup.judge_of(installation, report, criteria, tokens.add_tokens, Retries(context.keep_going))

    pending = [item for item in items if item.row.status == "pending"]
    done = progress.done + len(items) - len(pending)
    try:
        for batch in batches(pending, _AT_A_TIME):
            context.report_progress(replace(progress, done=done), seconds, tokens)
            _test_batch(context, report, judge, opponent, [(item.row, item.case) for item in batch if item.case])
            done += len(batch)
        against_baseline = None
        if baseline is not None and not on_benchmark and not report.faces_commonest:
            report_progress = partial(context.report_progress, replace(progress, done=done), seconds, tokens)
            against_baseline = opponents.against_baseline(installation, report, judge, baseline, report_progress)
        against = None if on_benchmark else paid_model_score.measure(context, report, judge)
    finally:
        with installation.db.writing() as conn:
            seconds.save(conn)
            tokens.save(conn)
    failing_field = None if on_benchmark else _failing_field(installation, report, criteria)
    with context.writing() as (conn, _):
        for item in pending:
            if item.question is None:
                reports.record_row(conn, item.row, None, None, "deleted")
        reports.finish(conn, report, against, against_baseline, failing_field)


def _test_batch(
    context: RunContext, report: Report, judge: Judge, opponent: Weights | Answer, batch: list[tuple[ReportRow, Case]]
) -> None:
    def outputs_of(side: Weights | Answer) -> Sequence[_Output]:
        if isinstance(side, Answer):
            return [side] * len(batch)
        prompts = [case.prompt for _, case in batch]
        return context.installation.engine.answer_all(side, prompts, Sampling(report.max_tokens), context.keep_going)

    ours, theirs = outputs_of(weights.of(context.installation, context.training)), outputs_of(opponent)
    compared = _compare(judge, [case for _, case in batch], ours, theirs)
    with context.installation.db.reading() as conn:
        asked = samples.by_ids(conn, [row.sample_id for row, _ in batch if not report.benchmark_id])
    passed_on = {sample.id for sample in asked.values() if report.opponent_id and sample.route in _PASSED_ON}
    with context.writing() as (conn, training):
        mark_resumed(conn, training)
        for index, (row, case) in enumerate(batch):
            candidate, other = _answer(ours[index]), _answer(theirs[index])
            if (found := compared.get(index)) is None:
                error: RowError = "candidate_unanswered" if _failed(ours[index]) else "opponent_unanswered"
                reports.record_row(conn, row, RowContent(ScoredAnswer(candidate), ScoredAnswer(other)), None, error)
            else:
                sides = ScoredAnswer(candidate, found.candidate), ScoredAnswer(other, found.opponent)
                why_unscored = None if found.winner else judge.why_unscored(case).message
                selection = row.sample_id in passed_on, _confidence(theirs[index])
                content = RowContent(*sides, found.opponent_first, found.candidate_first, why_unscored, *selection)
                reports.record_row(conn, row, content, found.winner, None if found.winner else "unscored")
        past = history.of_pipeline(conn, context.training.pipeline_id)
        if report.opponent_id in past.deleted:
            reports.erase_answers(conn, report.id, candidate=False, opponent=True)
        replies = [reply for reply in (*ours, *theirs) if isinstance(reply, Reply)]
        tokens = sum(reply.prompt_tokens for reply in replies), sum(reply.completion_tokens for reply in replies)
        reports.add_usage(conn, report, *tokens)


def _compare(
    judge: Judge, cases: list[Case], ours: Sequence[_Output], theirs: Sequence[_Output]
) -> dict[int, Comparison]:
    """The comparisons by index, for the questions on which neither side failed."""
    scorable = [index for index in range(len(cases)) if not (_failed(ours[index]) or _failed(theirs[index]))]
    both = [index for index in scorable if _answer(ours[index]) is not None and _answer(theirs[index]) is not None]
    comparisons = judge.compare(
        [cases[index] for index in both],
        *([_answer(side[index]) or Answer() for index in both] for side in (ours, theirs)),
    )
    compared = dict(zip(both, comparisons, strict=True))
    refused = [index for index in scorable if index not in compared]

    def scores_of(side: Sequence[_Output]) -> list[Score | None]:
        answers = {index: answer for index in refused if (answer := _answer(side[index])) is not None}
        scores = dict(zip(answers, judge.score([cases[index] for index in answers], [*answers.values()]), strict=True))
        return [scores.get(index, _REFUSED) for index in refused]

    return compared | dict(zip(refused, map(by_scores, scores_of(ours), scores_of(theirs)), strict=True))


def _failed(output: _Output) -> bool:
    """A refusal as outside the task is no failure but a wrong answer: leaving it unscored would flatter the model."""
    return isinstance(output, RequestError) and output.code != "OUTSIDE_TASK"


def _answer(output: _Output) -> Answer | None:
    if isinstance(output, RequestError):
        return None
    return output.answer if isinstance(output, Reply) else output


def _confidence(output: _Output) -> float | None:
    """None for a reply that a takeover would pass on at any threshold."""
    return output.logprob if isinstance(output, Reply) and output.finish != "length" and not output.unfamiliar else None


def _failing_field(installation: Installation, test: Report, criteria: Criteria) -> FailingField | None:
    """The field that causes most of the training's misses, in a test whose rows are all scored."""
    if criteria.task is None or criteria.task.kind != "fields":
        return None
    with installation.db.reading() as conn:
        items = report_search.items(conn, test)
    misses = report_search.filter_items(items, report_search.ReportFilter(candidate_passed=False))
    answered = ((item.case, item.row.content.candidate.answer) for item in misses if item.row.content)
    return field_errors.find([(case, answer) for case, answer in answered if case and answer is not None], criteria)
