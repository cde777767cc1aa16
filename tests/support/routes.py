"""Every route of the application, and a workspace that has one of everything for them to name."""

import re

from fastapi.routing import iter_route_contexts

from tests.support.lessons import lesson, teach, trainings, user
from tuneloop.api.app import App
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.providers.formats.apis import API_FORMATS

# In every name and text of a furnished workspace.
MARK = "walrus"
DIMENSIONS = [{"key": "tone", "description": "It is kind."}]


def all_routes(server):
    """Method and path. Routes left out of /openapi.json are among them."""
    registered = iter_route_contexts(App(server.installation).api.routes)
    found = [(method, route.path_format) for route in registered for method in route.methods - {"HEAD"}]
    found += [("POST", f"/v1/{api.path}") for api in API_FORMATS]
    found += [("POST", "/v1/traces"), ("POST", "/v1/litellm")]
    return [*found, ("GET", "/v1/models"), ("GET", "/v1/models/{model}")]


def furnish(server, client, mark=MARK):
    """Gives the client's workspace a live version, and returns a real value for each name that a route takes."""
    pipeline = client.pipeline(mark, takeover={"model": DEFAULT_MODEL})
    samples = teach(client, lesson(mark, 90), mark)
    benchmark = client.loop.create_benchmark(mark, {"kind": "traces", "trace_ids": samples[:20]}, check="exact")
    client.loop.attach_pipeline_benchmark(mark, benchmark["id"])
    server.work()
    (training,) = trainings(client, mark)
    run = client.loop.get_training_run(training["run_id"])["run"]
    client.call("PUT", f"/api/inference/aliases/{mark}", {"target_inference_id": run["id"]})
    grader = client.call("POST", "/api/loop/graders", {"name": mark, "rule": {"kind": "phrases", "required": [mark]}})
    judge = client.call("POST", "/api/loop/judges", {"name": mark, "instructions": mark, "dimensions": DIMENSIONS})
    scoring = client.call("POST", f"/api/loop/judges/{mark}/runs", {"worker": "outside"})
    alternative = client.call("POST", f"/api/loop/traces/{samples[-1]}/candidates", {"completion": mark})
    return {
        "grader_id": grader["grader"]["id"],
        "judge_id": judge["judge"]["id"],
        "scoring_run_id": scoring["run"]["id"],
        "candidate_id": alternative["candidate"]["id"],
        "workspace_id": client.workspace_id,
        "key_id": client.key_id,
        "trace_id": samples[-1],
        "trace_ids": samples[20:40],
        "dataset_id": client.loop.create_dataset(mark, tags=[mark])["id"],
        "pipeline_id": pipeline["rule_id"],
        "run_id": run["id"],
        "evaluation_id": run["evaluation_id"],
        "benchmark_id": benchmark["id"],
        "benchmark_run_id": run["benchmark_run_id"],
        "model": f"loop-{mark}",
        **dict.fromkeys(("label", "source", "name"), mark),
    }


def names_in(path):
    return re.findall(r"{(\w+)}", path)


def good_request(method, path, ids):
    """The options of a request that passes validation. A new route that needs a body or a query gets a line here."""
    rows = {"rows": [{"question": "Why?", "answer": "So."}]}
    asked = {"model": ids["model"], "messages": user("Hello"), "max_tokens": 5}
    chosen = {"pipeline_id": ids["pipeline_id"], "datasets": [ids["dataset_id"]], "trace_ids": ids["trace_ids"]}
    rule, test = {"kind": "right_answer"}, {"graders": [ids["grader_id"]]}
    bodies = {
        "POST /graders": {"name": "New", "rule": rule},
        "POST /graders/preview": {"rule": rule, "samples": chosen},
        "POST /grade": {"grader_ids": [ids["grader_id"]]},
        "POST /candidates": {"completion": "Perhaps."},
        "PUT /candidates/{candidate_id}": {"score": 1},
        "POST /judges": {"name": "New", "dimensions": DIMENSIONS},
        "POST }/runs": {"worker": "outside", "samples": chosen},
        "POST /sample-runs": {"samples": chosen, "grader_ids": [ids["grader_id"]]},
        "POST /verdicts": {"verdicts": [{"item_id": 1, "dimensions": {"tone": 1}}]},
        "POST /v1/traces": {"resourceSpans": []},
        "POST /v1/litellm": {"status": "failure"},
        "POST /traces": {"deployment_id": ids["source"], "messages": user("Hello"), "feedback": {"verdict": "bad"}},
        "POST /signals": {"verdict": "corrected", "correction": "No."},
        "POST /labels": {"labels": ["new"]},
        "POST /datasets": {"name": "New"},
        "POST }/preview": {"retention_days": 7},
        "POST /preview": {"datasets": [ids["dataset_id"]]},
        "POST /pipelines": {"name": "New", "model": {"id": DEFAULT_MODEL}, "datasets": [ids["dataset_id"]]},
        "PUT /pipelines/{pipeline_id}": {"datasets": [ids["dataset_id"]], "test": test},
        "POST /live/deployment": {"deployment_id": ids["run_id"]},
        "POST /loop/import": rows | {"source": "file"},
        "POST }/import": rows,
        "POST /loop/benchmarks": {"name": "New", "source": {"trace_ids": ids["trace_ids"]}},
        "POST }/benchmarks": {"benchmark_id": ids["benchmark_id"]},
        "PUT /benchmarks/{benchmark_id}": {"priority": 1},
        "PUT /aliases/{name}": {"target_inference_id": ids["run_id"]},
        "POST /jobs/scan": {"pipeline": ids["pipeline_id"]},
        "POST /jobs/adopt": {"job": "none"},
        "POST /keys": {"name": "New"},
        "POST /completions": asked,
        "POST /messages": asked,
        "POST /responses": {"model": ids["model"], "input": "Hello"},
    }
    queries = {
        "GET /export/summary": {"format": "dpo"},
        "GET /attempts/compare": {"a": ids["run_id"], "b": ids["run_id"]},
        "GET /questions": {"pipeline": ids["pipeline_id"]},
    }

    def pick(table):
        return next((v for k, v in table.items() if k.startswith(method) and path.endswith(k.split()[1])), {})

    body = pick(bodies) if method in ("POST", "PUT") else None
    return {"method": method, "path": path.format_map(ids), "body": body, "params": pick(queries)}
