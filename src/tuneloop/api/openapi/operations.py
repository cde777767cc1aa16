"""What each route is called in the document, what it does, and what it answers with."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tuneloop.api import (
    aliases,
    alternatives,
    benchmarks,
    comparisons,
    dataset_exports,
    datasets,
    exports,
    graders,
    imports,
    keys,
    pipelines,
    reports,
    rubrics,
    runs,
    samples,
    stats,
    takeover,
    trainings,
)
from tuneloop.api.openapi.replies import benchmarks as benchmark
from tuneloop.api.openapi.replies import common, scoring
from tuneloop.api.openapi.replies import comparisons as comparison
from tuneloop.api.openapi.replies import datasets as dataset
from tuneloop.api.openapi.replies import pipelines as pipeline
from tuneloop.api.openapi.replies import reports as report
from tuneloop.api.openapi.replies import samples as sample
from tuneloop.api.openapi.replies import stats as totals
from tuneloop.api.openapi.replies import trainings as training
from tuneloop.takeover.status import Status


class Operation(NamedTuple):
    summary: str
    reply: Any  # The type of its JSON, or the media type of anything else.
    id: str | None = None  # Where the function's name would not do.


# fmt: off
OPERATIONS: dict[Callable[..., Any], Operation] = {
    samples.capture: Operation("Save a sample, if its source is on", sample.Captured, "capture_sample"),
    samples.list_samples: Operation("List and search samples, newest first", sample.SamplePage),
    samples.get_sample: Operation("Read a sample with its feedback and tags", sample.SampleReply),
    samples.delete_sample: Operation("Erase a sample, and rebuild the versions that learned it", sample.DeletedSample),
    samples.list_pipelines_of_sample: Operation("Say what each pipeline does with a sample", sample.SampleUses),
    samples.give_feedback: Operation("Mark a sample good, bad, corrected or gold", sample.FeedbackReply),
    samples.list_feedback: Operation("List a sample's feedback, oldest first", sample.FeedbackList),
    samples.add_tags: Operation("Add tags and attributes to a sample", sample.SampleTags),
    samples.remove_tag: Operation("Take a tag or an attribute off a sample", sample.RemovedTag),
    samples.list_tags: Operation("List the tags and attributes in use", sample.TagList),


    datasets.create_dataset: Operation("Save a filter as a dataset", dataset.Dataset),
    datasets.list_datasets: Operation("List the datasets", dataset.DatasetPage),
    datasets.preview_dataset: Operation("Count what a filter would select, without saving it", dataset.Preview),
    datasets.get_dataset: Operation("Read a dataset and its counts", dataset.Dataset),
    datasets.edit_dataset: Operation("Rename a dataset or change its filter", dataset.Dataset),
    datasets.delete_dataset: Operation("Delete a dataset; its samples stay", dataset.DeletedDataset),

    imports.import_into_source: Operation("Import rows as samples of a source", dataset.Imported),
    imports.import_into_pipeline: Operation("Import rows as samples of a pipeline", dataset.Imported),
    dataset_exports.export_dataset: Operation("Download a dataset, also for TRL", "application/x-ndjson"),
    dataset_exports.summarise_export: Operation("Count what a TRL export has and lacks", dataset.ExportSummary),

    pipelines.list_models: Operation("List the base models that can be trained, and the floors", pipeline.Catalogue),
    pipelines.create_pipeline: Operation("Create a pipeline", pipeline.PipelineReply),
    pipelines.list_pipelines: Operation("List the pipelines", pipeline.PipelinePage),
    pipelines.get_pipeline: Operation("Read a pipeline and what it needs next", pipeline.PipelineReply),
    pipelines.edit_pipeline: Operation("Edit a pipeline: an absent field is kept, null resets", pipeline.PipelineReply),
    pipelines.delete_pipeline: Operation("Delete a pipeline with its reports and weights", pipeline.DeletedPipeline),
    pipelines.train_now: Operation("Start a training now, if there are enough samples", pipeline.PipelineReply),
    pipelines.list_live_deployments: Operation("Name the deployment of the live version", pipeline.Deployments),
    pipelines.use_live_deployment: Operation("Confirm the deployment of the live version", pipeline.PipelineReply),

    trainings.list_trainings_of_pipeline: Operation("List a pipeline's trainings", training.TrainingSummaryPage),
    trainings.list_trainings: Operation("List the trainings of every pipeline, newest first", training.TrainingPage),
    trainings.get_training: Operation("Read a training, its timeline and what can be done", training.TrainingDetail),
    trainings.get_curve: Operation("Read a training's loss curve", training.Curve, "get_training_curve"),
    trainings.promote: Operation("Put a waiting training live", training.Decided, "promote_training"),
    trainings.reject: Operation("Turn a waiting training down", training.Decided, "reject_training"),
    trainings.cancel: Operation("Stop a running training", training.Decided, "cancel_training"),
    trainings.roll_back: Operation("Put back what answered before a version", training.Decided, "roll_back_training"),
    trainings.retest: Operation("Give an untested training another test", training.Decided, "retest_training"),

    reports.get_test: Operation("Read the report of a training's test", report.Report),
    reports.list_test_rows: Operation("List a test's questions with both answers", report.ReportRowPage),
    reports.get_benchmark_run: Operation("Read a training's result on a benchmark", report.BenchmarkRunReply),
    reports.list_benchmark_run_rows: Operation("List a benchmark run's answers", report.BenchmarkRunRowPage),

    benchmarks.create_benchmark: Operation("Freeze samples as a benchmark", benchmark.BenchmarkReply),
    benchmarks.list_benchmarks: Operation("List the benchmarks", benchmark.BenchmarkPage),
    benchmarks.get_benchmark: Operation("Read a benchmark", benchmark.BenchmarkReply),
    benchmarks.retire_benchmark: Operation("Retire a benchmark for good", benchmark.BenchmarkReply),
    benchmarks.list_questions: Operation("List a benchmark's questions", benchmark.QuestionPage),
    benchmarks.get_history: Operation("List a benchmark's runs", benchmark.BenchmarkHistory, "get_benchmark_history"),
    benchmarks.list_results_by_question: Operation("Follow each question by training", benchmark.QuestionResultsPage),
    benchmarks.list_attached: Operation("List a pipeline's benchmarks", benchmark.Attachments, "list_attachments"),
    benchmarks.attach: Operation("Attach a benchmark to a pipeline", benchmark.Attachments, "attach_benchmark"),
    benchmarks.move: Operation("Change an attached benchmark's priority", benchmark.Attachments, "move_benchmark"),
    benchmarks.detach: Operation("Take a benchmark off a pipeline", benchmark.Attachments, "detach_benchmark"),

    graders.create_grader: Operation("Save a weighted rule as a grader", scoring.GraderReply),
    graders.list_graders: Operation("List the graders", scoring.GraderList),
    graders.preview_grader: Operation("Try a grader on real samples, without saving it", scoring.GraderPreview),
    graders.get_grader: Operation("Read a grader", scoring.GraderReply),
    graders.edit_grader: Operation("Edit a grader: an absent field is kept", scoring.GraderReply),
    graders.delete_grader: Operation("Delete a grader that no pipeline names", common.Deleted),
    graders.grade_sample: Operation("Grade a sample's answer and its alternatives", scoring.Graded),

    rubrics.create_rubric: Operation("Save instructions and dimensions for the LLM judge", scoring.RubricReply),
    rubrics.list_rubrics: Operation("List the rubrics, the stock one first", scoring.RubricList),
    rubrics.get_rubric: Operation("Read a rubric", scoring.RubricReply),
    rubrics.edit_rubric: Operation("Edit a rubric: an absent field is kept", scoring.RubricReply),
    rubrics.delete_rubric: Operation("Delete a rubric that no pipeline names", common.Deleted),
    rubrics.get_agreement: Operation("Measure how often a rubric's judge agrees with people", scoring.Agreement),

    runs.start_scoring_run: Operation("Start scoring samples by a rubric", scoring.RunReply),
    runs.list_scoring_runs: Operation("List a rubric's scoring runs, newest first", scoring.RunPage),
    runs.start_alternatives_run: Operation("Start generating and scoring alternatives", scoring.RunReply),
    runs.list_alternatives_runs: Operation("List the runs that generate alternatives, newest first", scoring.RunPage),
    runs.list_runs: Operation("List the runs of both kinds, newest first", scoring.RunPage),
    runs.get_run: Operation("Read a run of either kind", scoring.RunReply),
    runs.list_run_items: Operation("List a run's samples with their scores", scoring.RunItemPage),
    runs.list_run_work: Operation("List the prompts that an outside program has still to score", scoring.Work),
    runs.post_verdicts: Operation("Post an outside program's scores", scoring.VerdictsTaken),
    runs.stop_run: Operation("Stop a run, keeping what it has done", scoring.RunReply),
    runs.resume_run: Operation("Go on with a run, and try again what failed", scoring.RunReply),

    alternatives.add_alternative: Operation("Post another answer to a sample's question", scoring.AlternativeReply),
    alternatives.list_alternatives: Operation("List a sample's alternatives and its pair", scoring.AlternativeList),
    alternatives.score_alternative: Operation("Give an alternative your own score", scoring.AlternativeReply),
    alternatives.delete_alternative: Operation("Delete an alternative", common.Deleted),

    comparisons.compare_versions: Operation("Put a pipeline's versions side by side", comparison.VersionComparison),
    comparisons.compare_trainings: Operation("Compare two trainings by question", comparison.TrainingComparison),

    exports.get_export: Operation("List the files of a version's export", pipeline.ExportReply),
    exports.get_export_file: Operation("Download one file of a version's export", "application/octet-stream"),

    stats.get_stats: Operation("Count the workspace's samples, feedback and pipelines", totals.StatsReply),
    stats.get_history: Operation("Follow trainings, samples and feedback over time", totals.History),

    takeover.get_takeover: Operation("Read a takeover's share, audited error and savings", Status),
    takeover.list_audits: Operation("List a takeover's newest audits", pipeline.AuditPage),

    aliases.list_aliases: Operation("List the aliases", common.AliasList),
    aliases.set_alias: Operation("Point a model name at a version's deployment", common.AliasReply),
    aliases.delete_alias: Operation("Delete an alias", common.Deleted),

    keys.create_key: Operation("Make a key, and show it once", common.NewKey),
    keys.list_keys: Operation("List the keys, without their secrets", common.KeyList),
    keys.revoke_key: Operation("Revoke a key", common.KeyReply),
}
# fmt: on

# By name, wherever one is a parameter.
PARAMETERS = {
    "pipeline_id": "A pipeline's ID or slug.",
    "rule_id": "A pipeline's ID or slug.",
    "pipeline": "A pipeline's ID or slug.",
    "trace_id": "A sample's ID.",
    "run_id": "A training's ID.",
    "scoring_run_id": "The ID of a scoring run, or of one that generates alternatives.",
    "grader_id": "A grader's ID or name.",
    "judge_id": "A rubric's ID or name. The stock one is `default`.",
    "candidate_id": "An alternative's ID.",
    "evaluation_id": "A test's ID.",
    "deployment_id": "A source's name.",
    "dataset": "A dataset's ID.",
    "attempt": "A training's ID. It goes with split.",
    "split": "Which side of the training that attempt names.",
    "label": "A tag.",
    "key": "With it, label is the value of this attribute.",
    "attr": "An attribute as key:value. Repeat it for several.",
    "unlabelled": "Only samples without a tag.",
    "signal": "What a person's newest feedback says.",
    "signalled": "Only samples that have feedback.",
    "unsignalled": "Only samples that have none.",
    "route": "What a takeover did with the call.",
    "from": "A date, or a date and time; UTC unless it says otherwise.",
    "to": "As from. A date takes in the whole day.",
    "q": "Text to look for, literally and in any case.",
    "limit": "The most to return.",
    "offset": "How many to skip.",
}
