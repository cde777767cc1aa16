"""Takes a workspace through every state, reads every route on the way, and holds each reply to its schema."""

import json
from contextlib import ExitStack

import pytest

from tests.api.contract import Contract, operations_of
from tests.support.lessons import SECOND_MODEL, ask, learn_again, lesson, row, teach, trainings, user
from tests.support.mixed_jobs import MOOD, ROUTING, calls, rows, scanned
from tests.support.routes import MARK, furnish, good_request
from tests.support.samples import capture, with_key
from tests.support.spans import export, genai, span
from tests.support.templated import EDITED, send, teach_template
from tests.support.triage import report_trials, tickets
from tests.support.upstream import ScriptedUpstream
from tuneloop.base.errors import Invalid, Unavailable
from tuneloop.gateway import takeover
from tuneloop.jobs import forecast
from tuneloop.jobs.report import CurvePoint, Forecast
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.models.interface import Step
from tuneloop.operations import background_tasks, version_export
from tuneloop.prompts.conversation import Answer

pytestmark = pytest.mark.slow

LOOP = "/api/loop"
PIPELINE = f"{LOOP}/pipelines/{MARK}"
CALL = {"id": "c1", "type": "function", "function": {"name": "track", "arguments": "{}"}}
RULES = [
    {"kind": "pattern", "pattern": "."},
    {"kind": "json_schema", "schema": {}},
    {"kind": "number"},
    {"kind": "tool_called", "name": "track"},
    {"kind": "right_answer"},
]


def judge(body):
    marks = {"correctness": 9, "completeness": 9, "style": 9} if "gladly" in str(body) else {"correctness": 2}
    return json.dumps({"reason": "As it reads.", "winner": "a", "completeness": 2, "style": 2} | marks)


@pytest.fixture
def server(serve):
    with ExitStack() as stack:
        upstream = stack.enter_context(ScriptedUpstream(judge))
        server = serve(
            upstreams=[{"name": "provider", "base_url": upstream.base_url, "models": ["judge"]}],
            judge={"model": "judge"},
            prices={"monthly_limit_cents": 10**9, "compute_cents_per_hour": 3600},
            models=[{"id": "gone", "path": "no-such-folder"}],
        )
        server.contract = Contract(server.call("GET", "/openapi.json"))
        server.session.hooks["response"].append(server.contract.check)
        yield server


def read_all(server, ids, about=""):
    """Every GET whose path has `about` in it. A refusal is a reply too, and has its own schema."""
    for method, path, operation in operations_of(server.contract.document):
        if method == "GET" and any(word in path for word in about.split() or [""]):
            request = good_request(method, path, ids)
            if "limit" in [one["name"] for one in operation.get("parameters", [])]:
                request["params"] = request["params"] | {"limit": 3}
            server.request(**request)


def read_newest_training(server, ids):
    run = server.loop.get_training_run(trainings(server, MARK)[-1]["run_id"])["run"]
    newest = {name: run[name] or ids[name] for name in ("evaluation_id", "benchmark_run_id")} | {"run_id": run["id"]}
    read_all(server, ids | newest, "{run_id} training-runs attempts evaluations benchmark-runs questions")
    server.call("GET", PIPELINE)
    return run


def act(server, run, action, body=None):
    return server.call("POST", f"{LOOP}/training-runs/{run['id']}/{action}", body)


def samples_of_every_kind(server, ids):
    picture = {"role": "user", "name": "ann", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}
    used = [{"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "tool_call_id": "c1", "content": "Sent."}]
    tools = {"tools": [{"type": "function", "function": {"name": "track"}}], "tool_choice": "auto"}
    sample = capture(server, source=MARK, messages=[picture, *used], tool_calls=[CALL], **tools, metadata={"a": 1})
    server.call("POST", f"{LOOP}/traces/{sample}/signals", {"verdict": "gold", "correction_tool_calls": [CALL]})
    server.request("POST", f"{LOOP}/traces/{sample}/signals", {"verdict": "bad", "replaces": ""})
    server.call("POST", f"{LOOP}/traces/{sample}/labels", {"labels": ["eu"], "parent": "all", "attributes": {"a": "b"}})
    assert capture(server, source="off") is None
    server.call("POST", f"{PIPELINE}/import", {"rows": [row("Who?", "We gladly will."), "Prose."]})
    server.request("POST", f"{PIPELINE}/import", {"rows": []})
    background_tasks.score_samples(server.installation)
    server.call("GET", f"{LOOP}/traces", params={"pipeline": MARK, "q": "gladly"})
    server.call("PUT", f"{LOOP}/configs/{MARK}", {"keep_imported": False})
    server.call("POST", f"{LOOP}/configs/{MARK}/preview", {"retention_days": 1, "keep_reviewed": False})
    for slug in (MARK, "unknown"):
        asked = {"model": DEFAULT_MODEL, "messages": user("Hi"), "stream": slug == MARK}
        assert server.request("POST", "/v1/chat/completions", asked, headers={"X-Loop-Pipeline": slug}).ok
    read_all(server, ids | {"trace_id": sample}, "traces labels stats")


def trainings_in_every_state(server, ids):
    settings = {
        "promotion": {"policy": "manual"},
        "datasets": [ids["dataset_id"]],
        "conditions": {"from": "2020-01-01"},
    }
    server.call("PUT", f"{LOOP}/graders/{MARK}", {"when": "never asked"})
    settings["test"] = {"graders": [MARK]}
    server.call("PUT", PIPELINE, settings | {"train_when": {"schedule": {"every": "week", "weekday": 1}}})

    def start(topic, answer=None):
        teach(server, [row(f"{topic} case {n}", (answer or f"about_{topic}").format(n)) for n in range(40)], MARK)
        server.call("POST", f"{PIPELINE}/run")
        return read_newest_training(server, ids)

    def finish():
        server.work()
        return read_newest_training(server, ids)

    assert server.request("POST", f"{PIPELINE}/run").json()["need"]
    assert act(server, start("queued"), "cancel")["run"]["state"] == "cancelled"

    train = server.engine.train

    def fail_halfway(job, on_step, keep_going):
        on_step(Step(1, 2, 0.5))
        assert read_newest_training(server, ids)["progress"]
        raise Unavailable("There is not enough memory.", "NOT_ENOUGH_MEMORY")

    server.engine.train = fail_halfway
    start("failing")
    assert finish()["error_code"] == "NOT_ENOUGH_MEMORY"
    server.engine.train = train

    server.engine.script = lambda weights, prompt: Invalid("Too long.")
    start("untested")
    act(server, finish(), "retest")
    learn_again(server)
    assert act(server, finish(), "reject")["run"]["decision"] == "rejected"

    # It forgets what v1 knew, so that a label gets worse; and prose brings in the LLM judge.
    teach(server, [row(f"prose case {n}", f"We will gladly see to matter {n} today.") for n in range(99)], MARK)
    live = server.installation.artifacts.adapter(ids["run_id"])
    forgot = lambda weights, prompt: weights.adapter != str(live) and prompt.question.startswith(MARK)  # noqa: E731
    server.engine.script = lambda *asked: Answer("about_nothing") if forgot(*asked) else None
    start("worse")
    second = finish()
    assert second["state"] == "awaiting_review"
    server.call("GET", f"{LOOP}/evaluations/{second['evaluation_id']}/items", params={"q": "prose", "limit": 2})
    act(server, second, "promote", {"force": True})
    server.call("GET", f"{PIPELINE}/versions/compare", params={"a": 1, "b": 2})
    server.call("GET", f"{PIPELINE}/attempts/compare", params={"a": ids["run_id"], "b": second["id"], "limit": 2})
    act(server, second, "rollback")
    learn_again(server)


def graders_rubrics_and_runs(server, ids):
    sample = capture(server, f"{MARK} scored", MARK, completion="We gladly will.")
    server.call("POST", f"{LOOP}/traces/{sample}/grade")
    server.call("POST", f"{LOOP}/traces/{sample}/candidates", {"completion": MARK})
    writing = {"samples": {"trace_ids": [sample]}, "model": DEFAULT_MODEL, "count": 1}
    run = server.call("POST", f"{LOOP}/sample-runs", writing)["run"]
    background_tasks.work_on_runs(server.installation)
    assert server.request("POST", f"{LOOP}/graders/preview", {"rule": RULES[0] | {"pattern": "("}}).status_code == 422
    server.call(
        "POST",
        f"{LOOP}/runs/{ids['scoring_run_id']}/verdicts",
        {"verdicts": [{"item_id": 2, "dimensions": {"tone": 1}}]},
    )
    for rule in RULES:
        server.call("POST", f"{LOOP}/graders", {"name": rule["kind"], "rule": rule})
    server.call("PUT", PIPELINE, {"test": {"graders": [MARK], "rubric": MARK}})
    read_all(server, ids | {"trace_id": sample, "scoring_run_id": run["id"]}, "traces graders judges /runs sample-runs")
    server.call("GET", PIPELINE)
    server.call("PUT", PIPELINE, {"test": None})


def an_encoder(server):
    report_trials(server)
    server.pipeline("Triage", model=None, auto_scoring={"enabled": False})
    teach(server, tickets(), "triage")
    (advice,) = server.call("GET", f"{LOOP}/pipelines/triage")["pipeline"]["field_advice"]
    server.call("PUT", f"{LOOP}/pipelines/triage", advice["setting"])
    server.work()
    run = server.call("GET", f"{LOOP}/training-runs", params={"rule_id": "triage"})["runs"][0]
    for path in (f"training-runs/{run['id']}/training-curve", f"evaluations/{run['evaluation_id']}"):
        server.call("GET", f"{LOOP}/{path}")
    server.call("DELETE", f"{LOOP}/pipelines/triage")


def audits_and_exports(server, ids, monkeypatch):
    monkeypatch.setattr(takeover, "draw", lambda: 0.0)
    ask(server, f"{MARK} case 1000", ids["model"])
    background_tasks.infer_templates(server.installation)
    background_tasks.run_audits(server.installation)
    server.replace_weights(ids["run_id"], {version_export.ADAPTER_CONFIG: b"{}", version_export.ADAPTER_WEIGHTS: b"{}"})
    read_all(server, ids | {"name": version_export.ADAPTER_WEIGHTS}, "takeover template export")


def near_misses(server):
    path = f"{LOOP}/pipelines/edited"
    server.pipeline("Edited", takeover={"model": "judge", "intercept": True}, auto_scoring={"enabled": False})
    teach_template(server, server.installation, slug="edited")
    for model in ("judge", "loop-edited"):
        send(server, "Where is it", EDITED, model)
    server.call("GET", f"{path}/takeover")
    server.call("POST", f"{path}/takeover/adoption")
    server.call("DELETE", path)


def several_jobs(server, monkeypatch):
    measured = Forecast("measured", "Measured.", 0.5, 0.4, 0.6, curve=[CurvePoint(0.5, 0.01)])
    monkeypatch.setattr(forecast, "forecast", lambda *_: measured)
    server.pipeline("Mixed", auto_scoring={"enabled": False})
    teach(server, rows(calls(60, [ROUTING, MOOD])), "mixed")
    background_tasks.infer_templates(server.installation)
    job = scanned(server, pipeline="mixed")["jobs"][0]
    made = [server.call("POST", f"{LOOP}/jobs/adopt", {"job": job["key"]})["pipeline"]]
    server.call("GET", f"{LOOP}/pipelines/mixed/split")
    for pipeline in made + server.call("POST", f"{LOOP}/pipelines/mixed/split")["pipelines"]:
        server.call("DELETE", f"{LOOP}/pipelines/{pipeline['rule_id']}")


def refused_spans(server):
    for body in (export(span(genai(finish="length"))), {"spans": []}):
        server.request("POST", "/v1/traces", body, headers={"X-Loop-Pipeline": MARK})


def deletions(server, ids):
    server.call("PUT", PIPELINE, {"challenger_model": {"id": SECOND_MODEL}})
    learned = server.loop.list_traces(attempt=ids["run_id"], split="train")["traces"][0]["id"]
    frozen = server.loop.list_benchmark_items(ids["benchmark_id"])["items"][0]["source_trace_id"]
    for sample in {learned, frozen}:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(server.installation.db, "wipe_deleted", lambda: False)
            server.call("DELETE", f"{LOOP}/traces/{sample}")
    read_all(server, ids)
    teach(server, lesson("costly", 40), MARK)
    server.installation.settings.prices.__dict__["monthly_limit_cents"] = 0
    assert server.call("POST", f"{LOOP}/judges/default/runs")["run"]["held_until"]
    assert server.request("POST", f"{PIPELINE}/run").json()["resumes_at"]


def every_other_change(server, ids):
    waiting = [one for one in operations_of(server.contract.document) if one[0] != "GET"]
    ids = ids | {"key_id": with_key(server, "inference").key_id}
    removals = ["remove_tag", "delete_sample", "delete_alias", "delete_dataset", "detach_benchmark", "retire_benchmark"]
    order = ["delete_alternative", *removals, "delete_pipeline", "delete_grader", "delete_rubric"]
    server.call("DELETE", f"{PIPELINE}/benchmarks/{ids['benchmark_id']}")
    ids["trace_ids"] = teach(server, lesson("frozen", 20), MARK)
    ids["trace_id"] = ids["trace_ids"][0]
    posted = server.call("POST", f"{LOOP}/traces/{ids['trace_id']}/candidates", {"completion": "Or so."})
    ids["candidate_id"] = posted["candidate"]["id"]
    rank = {name: place for place, name in enumerate(order, 1)}
    for method, path, _ in sorted(waiting, key=lambda one: rank.get(one[2]["operationId"], 0)):
        server.request(**good_request(method, path, ids))


def test_every_reply_has_the_documented_fields_and_no_others(server, monkeypatch):
    contract = server.contract
    server.workspace_id = server.key_id = None
    ids = furnish(server, server)
    read_all(server, ids)
    an_encoder(server)
    graders_rubrics_and_runs(server, ids)
    samples_of_every_kind(server, ids)
    trainings_in_every_state(server, ids)
    audits_and_exports(server, ids, monkeypatch)
    near_misses(server)
    several_jobs(server, monkeypatch)
    refused_spans(server)
    deletions(server, ids)
    every_other_change(server, ids)
    for path in ("/v1/models", f"{LOOP}/stats"):
        assert server.request("GET", path, key="wrong").status_code == 401

    assert contract.faults == {}
    assert {one["operationId"] for *_, one in operations_of(contract.document)} - contract.answered == set()
    schemas = {name: one for name, one in contract.document["components"]["schemas"].items() if name[-4:] != "Body"}
    documented = {(name, field) for name, schema in schemas.items() for field in schema["properties"]}
    assert sorted(documented - contract.fields_seen) == [], "no reply showed these: add a step that does"
