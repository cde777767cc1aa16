"""From an empty install to a live version and back, by MCP alone, through every tool."""

import pytest

from tests.mcp_tools.assistant import connected
from tests.support import mixed_jobs
from tests.support.lessons import lesson, user
from tests.support.scripted_engine import IGNORANT
from tests.support.templated import ASKING, teach_template
from tuneloop.base.errors import Unavailable
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.operations import background_tasks

pytestmark = pytest.mark.slow

SUPPORT = {"pipeline_id": "support"}


# `legacy` opens with the initialize handshake, as most clients do; `auto` takes the newest protocol.
@pytest.mark.parametrize("transport, mode", [("stdio", "legacy"), ("http", "auto")])
def test_every_tool_does_its_part(server, transport, mode):
    with connected(transport, server, mode=mode) as call:
        begin(call)
        review(call)
        organise(call)
        grade(call)
        judge(call)
        make_pairs(call, server)
        samples = call("loop_import_into_pipeline", **SUPPORT, rows=lesson("refund", 100), default_feedback="good")
        benchmark = freeze(call, samples["trace_ids"][:20])
        first = go_live(call, server)
        read_the_results(call, first, benchmark)
        decide(call, server, first)
        take_over(call, server)
        tidy_up(call, benchmark)
        find_jobs(call, server)
        assert call.succeeded == call.tools.keys()


def begin(call):
    assert call("loop_list_pipelines")["total"] == 0
    assert DEFAULT_MODEL in [model["id"] for model in call("loop_list_models")["models"]]
    assert call("loop_create_pipeline", name="Support", model={"id": DEFAULT_MODEL})["pipeline"]["own_tag"] == "support"
    failed, short = call.attempt("loop_run_pipeline", **SUPPORT)
    assert (failed, short["error"]["code"], short["have"], short["need"]) == (True, "NOT_ENOUGH_SAMPLES", 0, 70)
    assert call.refused("loop_chat", pipeline="support", messages=user("Hi"))["code"] == "MODEL_NOT_FOUND"


def review(call):
    said = call("loop_chat", pipeline="support", messages=user("Größe? 你好"), model=DEFAULT_MODEL, max_tokens=20)
    assert said == {"answer": IGNORANT, "tool_calls": [], "sample_id": said["sample_id"]}
    sample = {"trace_id": said["sample_id"]}
    assert [one["id"] for one in call("loop_list_traces", unsignalled=True, q="größe")["traces"]] == [said["sample_id"]]
    call("loop_add_signal", **sample, verdict="corrected", correction="Groß.")
    assert call("loop_get_trace", **sample)["trace"]["feedback"] == "corrected"
    assert [one["correction"] for one in call("loop_list_signals", **sample)["signals"]] == ["Groß."]
    assert call("loop_get_trace_pipelines", **sample)["pipelines"][0]["state"] == "waiting"

    call("loop_label_trace", **sample, labels=["sizes"], attributes={"page": "a/b?c#d", "language": "de"})
    assert call("loop_list_traces", attr=["page:a/b?c#d", "language:de"])["total"] == 1
    call("loop_remove_label", **sample, label="a/b?c#d", key="page")
    assert {one["label"] for one in call("loop_list_labels")["labels"]} == {"support", "sizes", "de"}
    assert call("loop_delete_trace", **sample)["deleted"]
    assert call("loop_stats")["stats"]["traces"] == 0


def organise(call):
    captured = {"source": "shop/eu", "messages": user("Open on Sundays?"), "completion": "No."}
    assert not call("loop_capture_trace", **captured)["captured"]
    call("loop_set_capture", source="shop/eu", enabled=True, tags=["shop"], retention_days=7)
    assert call("loop_set_capture", source="shop/eu", retention_days=None)["config"]["retention_is_default"]
    assert "shop/eu" in [one["deployment_id"] for one in call("loop_list_capture_settings")["configs"]]
    sample = call("loop_capture_trace", **captured)["trace_id"]
    assert call("loop_import_rows", source="file", rows=lesson("hours", 2), labels=["shop"])["imported"] == 2
    assert call("loop_list_traces", source="shop/eu")["total"] == 1
    assert call("loop_preview_capture", source="shop/eu", retention_days=1)["erases_later"] == 1

    assert call("loop_preview_dataset", tags=["shop"])["samples"] == 3
    dataset = {"dataset_id": call("loop_create_dataset", name="Shop", tags=["shop"], **{"from": "2020-01-01"})["id"]}
    call("loop_update_dataset", **dataset, origin="captured")
    assert call("loop_get_dataset", **dataset)["samples"] == 1
    exported = call("loop_export_dataset", **dataset)
    assert ([line["sample_id"] for line in exported["lines"]], exported["returned"]) == ([sample], 1)
    call("loop_delete_dataset", **dataset)
    assert call("loop_list_datasets")["total"] == 0


def grade(call):
    failed, said = call.attempt("loop_create_grader", name="Hours", rule={"kind": "pattern", "pattern": "(a"})
    assert (failed, said["error"]["code"], said["place"]) == (True, "BAD_PATTERN", "rule.pattern")
    rule, grader = {"kind": "phrases", "required": ["hours"]}, {"grader_id": "Hours"}
    tried = call("loop_preview_grader", rule=rule, samples={"tags": ["shop"]})
    assert (tried["passed"], tried["failed"]) == (2, 1)
    call("loop_create_grader", name="Hours", rule=rule, when="never")
    call("loop_update_grader", **grader, when=None)
    assert call("loop_list_graders") == {"graders": [call("loop_get_grader", **grader)["grader"]], "total": 1}
    assert call("loop_grade_trace", trace_id=tried["samples"][0]["trace_id"])["grade"]["passed"]
    edited = call("loop_update_pipeline", **SUPPORT, training={"method": "grpo"}, test={"graders": ["Hours"]})
    assert edited["pipeline"]["training"]["method"] == "grpo"
    assert call.refused("loop_delete_grader", **grader)["code"] == "IN_USE"
    call("loop_update_pipeline", **SUPPORT, training=None, test=None)


def judge(call):
    rubric = {"judge_id": "Tone"}
    call("loop_create_judge", name="Tone", dimensions=[{"key": "tone", "description": "It is kind."}])
    call("loop_update_judge", **rubric, instructions="Be strict.")
    assert call("loop_list_judges", offset=1) == {"judges": [call("loop_get_judge", **rubric)["judge"]], "total": 2}
    run = {"scoring_run_id": call("loop_start_judge_run", **rubric, worker="outside")["run"]["id"]}
    assert call("loop_stop_run", **run)["run"]["status"] == "stopped"
    call("loop_resume_run", **run)
    (prompt,) = call("loop_list_run_work", **run, limit=1)["items"]
    assert "Be strict." in prompt["messages"][0]["content"]
    call("loop_post_verdicts", **run, verdicts=[{"item_id": prompt["item_id"], "reply": '{"tone": 9}'}])
    assert [one["score"] for one in call("loop_list_run_items", **run, status="done")["items"]] == [0.9]
    assert call("loop_list_runs")["runs"] == [call("loop_get_run", **run)["run"]]
    call("loop_add_signal", trace_id=prompt["trace_id"], verdict="bad")
    assert call("loop_get_judge_agreement", **rubric)["only_judge_passed"] == 1
    assert call("loop_delete_judge", **rubric)["deleted"]


def make_pairs(call, server):
    sample = {"trace_id": call("loop_list_traces", source="shop/eu")["traces"][0]["id"]}
    best = call("loop_add_candidate", **sample, completion="Our hours are 9 to 5.")["candidate"]["id"]
    call("loop_start_sample_run", model=DEFAULT_MODEL, count=1, samples={"trace_ids": [*sample.values()]})
    background_tasks.work_on_runs(server.installation)
    assert call("loop_list_runs")["runs"][0]["done"] == 1
    assert call("loop_list_candidates", **sample)["pair"]["chosen"] == best
    pairs = {"dataset_id": call("loop_create_dataset", name="Pairs", tags=["shop"])["id"], "format": "dpo"}
    assert call("loop_get_export_summary", **pairs)["rows"] == 1
    assert call("loop_export_dataset", **pairs)["lines"][0]["chosen"][0]["content"] == "Our hours are 9 to 5."
    assert call("loop_score_candidate", **sample, candidate_id=best, score=0)["candidate"]["rating"]["score"] == 0
    assert call("loop_delete_candidate", **sample, candidate_id=best)["deleted"]
    assert call("loop_delete_grader", grader_id="Hours")["deleted"]


def freeze(call, samples):
    made = call("loop_create_benchmark", name="Core", source={"trace_ids": samples}, check="exact")
    benchmark = {"benchmark_id": made["benchmark"]["id"]}
    assert call("loop_list_benchmarks", status="active")["total"] == 1
    assert call("loop_get_benchmark", **benchmark)["benchmark"]["item_count"] == 20
    assert len(call("loop_list_benchmark_items", **benchmark, limit=3)["items"]) == 3
    call("loop_attach_pipeline_benchmark", **SUPPORT, **benchmark)
    call("loop_move_pipeline_benchmark", **SUPPORT, **benchmark, priority=1)
    assert call("loop_list_pipeline_benchmarks", **SUPPORT)["benchmarks"][0]["primary"]
    return benchmark


def go_live(call, server):
    run_id = call("loop_run_pipeline", **SUPPORT)["pipeline"]["active_run"]["run_id"]
    server.work()
    assert call("loop_get_pipeline", rule_id="support")["pipeline"]["live_version"] == 1
    assert call("loop_chat", pipeline=" Support ", messages=user("refund please"))["answer"] == "about_refund"
    return call("loop_get_training_run", run_id=run_id)["run"]


def read_the_results(call, run, benchmark):
    assert call("loop_get_training_curve", run_id=run["id"])["trained_steps"] == 3
    test = {"evaluation_id": run["evaluation_id"]}
    assert call("loop_get_evaluation", **test)["verdict"] == "better"
    assert call("loop_list_evaluation_items", **test, candidate_passed=True)["total"] == 30
    assert call("loop_list_evaluation_items", **test, candidate_passed=False)["total"] == 0
    (point,) = call("loop_get_benchmark_history", **benchmark)["points"]
    measured = {"benchmark_run_id": point["benchmark_run_id"]}
    assert call("loop_get_benchmark_run", **measured)["benchmark_run"]["run_id"] == run["id"]
    assert call("loop_list_benchmark_run_items", **measured, winner="candidate")["total"] == 20
    assert call("loop_benchmark_questions", **benchmark, pipeline="support")["items"][0]["results"][0]["passed"]
    assert run["id"] in str(call("loop_get_metrics_history", rule_id="support"))


def decide(call, server, first):
    def train_on(topic):
        call("loop_import_into_pipeline", **SUPPORT, rows=lesson(topic, 200), default_feedback="good")
        return {"run_id": call("loop_run_pipeline", **SUPPORT)["pipeline"]["active_run"]["run_id"]}

    call("loop_update_pipeline", **SUPPORT, promotion={"policy": "manual"})
    assert call("loop_cancel_training_run", **train_on("parcel"), reason="Not now.")["run"]["state"] == "cancelled"
    rejected = train_on("invoice")
    server.work()
    assert call("loop_list_training_runs", rule_id="support", state="awaiting_review")["total"] == 1
    assert call("loop_reject_training_run", **rejected)["run"]["state"] == "rejected"

    second = train_on("login")
    server.engine.script = lambda weights, prompt: Unavailable("The engine is away.")
    server.work()
    server.engine.script = lambda weights, prompt: None
    call("loop_retest_training_run", **second)
    server.work()
    assert call("loop_promote_training_run", **second)["run"]["state"] == "promoted"
    assert call("loop_chat", pipeline="support", messages=user("login please"))["answer"] == "about_login"
    assert call("loop_list_pipeline_attempts", **SUPPORT, result="became_version")["total"] == 2
    assert len(call("loop_compare_versions", **SUPPORT, a=1, b=2)["versions"]) == 2
    assert call("loop_compare_attempts", **SUPPORT, a=first["id"], b=second["run_id"], filter="lower")["total"] == 0

    call("set_inference_alias", name="team/stable", target_inference_id=first["id"])
    assert [one["name"] for one in call("list_inference_aliases")["aliases"]] == ["team/stable"]
    assert call("loop_chat", pipeline="support", messages=user("login"), model="team/stable")["answer"] == IGNORANT
    assert call("delete_inference_alias", name="team/stable")["deleted"]
    call("loop_rollback_training_run", **second)
    assert call("loop_get_pipeline", rule_id="support")["pipeline"]["live_version"] == 1


def take_over(call, server):
    call("loop_update_pipeline", **SUPPORT, takeover={"model": DEFAULT_MODEL, "intercept": True})
    teach_template(server, server.installation)
    assert call("loop_get_takeover", **SUPPORT)["state"] == "too_few_audits"
    assert call("loop_list_audits", **SUPPORT, wrong=True)["total"] == 0
    assert call("loop_get_template", **SUPPORT)["variants"][0]["parts"][0]["pieces"] == [{"text": ASKING, "slot": None}]
    assert call("loop_adopt_near_misses", **SUPPORT)["interception"]["adopting"]
    assert not call("loop_stop_adopting", **SUPPORT)["interception"]["adopting"]


def tidy_up(call, benchmark):
    assert not call("loop_remove_pipeline_benchmark", **SUPPORT, **benchmark)["benchmarks"][0]["attached"]
    assert call("loop_retire_benchmark", **benchmark)["benchmark"]["status"] == "retired"
    call("loop_delete_pipeline", **SUPPORT)
    assert call("loop_list_pipelines")["total"] == 0


def find_jobs(call, server):
    mixed = {"pipeline_id": call("loop_create_pipeline", name="Mixed")["pipeline"]["own_tag"]}
    call("loop_import_into_pipeline", **mixed, rows=mixed_jobs.rows(mixed_jobs.calls(90)), default_feedback="good")
    background_tasks.infer_templates(server.installation)
    assert call("loop_scan_jobs", pipeline="mixed")["scan"]["state"] == "running"
    background_tasks.work_on_scans(server.installation)
    routing = mixed_jobs.job_with(call("loop_list_jobs"), mixed_jobs.ROUTING)
    assert call("loop_adopt_job", job=routing["key"], name="Routing", model="paid")["samples"] == 30
    planned = [job["name"] for job in call("loop_preview_split", **mixed)["jobs"]]
    assert [one["own_tag"] for one in call("loop_split_pipeline", **mixed)["pipelines"]] == planned and len(
        planned
    ) == 3
