"""The last step: the policy puts the training live, turns it down, or asks a person."""

from dataclasses import replace

from tuneloop import webhooks
from tuneloop.evaluation import policies, reports
from tuneloop.evaluation.benchmarks import Benchmark
from tuneloop.evaluation.policies import BenchmarkResult
from tuneloop.evaluation.reports import Report
from tuneloop.pipelines import attachments
from tuneloop.pipelines import records as pipelines
from tuneloop.store.queries import to_json
from tuneloop.trainings import history, judge_setup, records, transitions, weights
from tuneloop.trainings.records import SYSTEM, Assessment
from tuneloop.trainings.run.context import RunContext

_UNTESTED = "No held-back question could be scored. Check the judge and the engine, then test it again."
_NOTHING_TO_SCORE_BY = (
    "No held-back question has a right answer. Name graders or a rubric for the pipeline's test, then test it again."
)
_NOTHING_TO_ASK = "No held-back sample is left to test it on. Add samples, then use Train now."
_PART_OF_AN_IMPORT = (
    "{:,} of its samples came with an import that never ended. It may know only the first part of a file, and its "
    "test cannot show that, so a person decides. Reject it and run the import again, or put it live as it is."
)


def run(context: RunContext) -> None:
    installation = context.installation
    weights.check(installation, context.training)
    with context.writing() as (conn, training):
        past = history.load(conn, pipelines.by_id(conn, training.pipeline_id))
        settings, made = past.pipeline.settings, reports.of_trainings(conn, [training.id])[training.id]
        verdict = made[None].verdict
        if verdict is None or not verdict.rows_scored:
            why = _UNTESTED if made[None].size else _NOTHING_TO_SCORE_BY if training.plan.held_back else _NOTHING_TO_ASK
            transitions.fail(installation, conn, training, f"{why} {made[None].unscored or ''}".strip(), "NOT_TESTED")
            return
        results = [
            _result(benchmark, priority, made.get(benchmark.id))
            for priority, benchmark in enumerate(attachments.attached(conn, past.pipeline), 1)
        ]
        if training.plan.trigger == "rebuild":
            ruling = policies.apply_to_rebuild(settings.policy, verdict)
        else:
            ruling = policies.apply(settings.policy, settings.k, verdict, results)
            if ruling.action == "go_live" and past.complete:
                ruling = replace(ruling, action="wait", reason="The pipeline has reached max_versions meanwhile.")
            elif ruling.action == "go_live" and training.plan.abandoned:
                ruling = replace(ruling, action="wait", reason=_PART_OF_AN_IMPORT.format(training.plan.abandoned))
        if ruling.met and (doubt := judge_setup.doubt(conn, past.pipeline, made[None].terms)):
            ruling = replace(ruling, action="wait", met=False, reason=f"{doubt} So a person decides.")
        assessment = Assessment(settings.policy, settings.k, ruling, results)
        records.update(conn, training, tested=True, progress=None, assessment=to_json(assessment))
        if ruling.action == "go_live":
            transitions.go_live(installation, conn, past, training, ruling.reason, SYSTEM)
        elif ruling.action == "turn_down":
            transitions.settle(conn, training, "turned_down", ruling.reason, SYSTEM)
        elif not transitions.drop_if_it_holds_deleted(conn, past, training):
            records.move(conn, training, "waiting", ruling.reason)
            message = f"Training #{training.number} waits for a person. {ruling.reason}"
            webhooks.post(
                installation,
                conn,
                "needs_review",
                past.pipeline,
                message,
                training=training.number,
                training_id=training.id,
            )
    weights.sweep(installation)


def _result(benchmark: Benchmark, priority: int, report: Report | None) -> BenchmarkResult:
    figures = report.whole if report else None
    scores = (figures.mean_change, figures.wins, figures.losses) if figures else (None, 0, 0)
    note = " ".join(filter(None, [report.left_out, report.why_no_score])) if report else None
    return BenchmarkResult(benchmark.id, benchmark.name, priority, *scores, note or None)
