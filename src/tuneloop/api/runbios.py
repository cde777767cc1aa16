"""Constant fields that mean nothing here, and that programs written for runbios-sdk read. Replies inherit them."""

from typing import Annotated, Literal

from tuneloop.api.views import Payload, about

_UNUSED = about("It has no meaning here, and is kept for programs written for runbios-sdk.")
Null = Annotated[None, _UNUSED]
Zero = Annotated[Literal[0], _UNUSED]
Off = Annotated[Literal[False], _UNUSED]
Empty = Annotated[tuple[int, ...], _UNUSED]


class Pipeline(Payload):
    serving_taken_over_by: Null = None
    paused_reason: Null = None
    scoring_capped_until: Null = None


class Totals(Payload):
    spent_up_to: Off = False


class Storage(Payload):
    billed: Off = False


class Alias(Payload):
    shadows_inference_id: Null = None


class TrainingCharges(Payload):
    billed_candidate_up_to: Off = False
    cost_up_to: Off = False
    cost_includes_candidate_ceiling: Off = False
    comparison_returned_cents: Zero = 0


class Training(Payload):
    candidate_seq: Zero = 0
    recipe_note: Null = None
    recipe_of_version: Null = None
    next_poll_at: Null = None
    train_dataset_id: Null = None
    holdout_dataset_id: Null = None
    job_status: Null = None
    queue_deadline_at: Null = None
    candidate_name: Null = None
    candidate_status: Null = None
    candidate_deadline_at: Null = None
    candidate_cleanup_at: Null = None
    auto_promote_at: Null = None


class Links(Payload):
    training_job_url: Null = None
    candidate_url: Null = None
    evaluation_url: Null = None
    benchmark_url: Null = None


class TrainingDetail(Payload):
    links: Links = Links()
    verdict_checks_withheld: Null = None
    traces_filter_attempt: Literal[True] = True


class Cost(Payload):
    up_to: Off = False
    comparison_returned_cents: Zero = 0


class Curve(Payload):
    keeps_last: Off = False


class Measurement(Payload):
    items_digest: Null = None


class Decoding(Payload):
    stream: Off = False


class Answered(Payload):
    model_version: Null = None


class ReportRow(Payload):
    trace_url: Null = None
    human_verdict: Null = None


class Question(Payload):
    source_trace_url: Null = None


class SharedQuestions(Payload):
    answer_unknown: Zero = 0


class Imported(Payload):
    not_saved: Zero = 0
    not_saved_rows: Empty = ()
    verdicts_not_saved: Zero = 0
    verdicts_not_saved_rows: Empty = ()
