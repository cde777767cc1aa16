"""No request that Schemathesis makes from /openapi.json, valid or not, is a fault of the server."""

import json
import logging
import random
from collections import Counter
from itertools import groupby

import pytest
import schemathesis
from hypothesis import Phase, given
from hypothesis import strategies as st
from schemathesis import GenerationMode

from tests.console.visiting import Session, console_routes
from tests.robustness import seeds
from tests.robustness.effort import SCALE, SEED, examples
from tests.robustness.mutating import mutated
from tests.support.lessons import SECOND_MODEL, ask
from tests.support.routes import MARK, all_routes, furnish, good_request
from tests.support.samples import with_key
from tests.support.upstream import ScriptedUpstream
from tuneloop.export.manifest import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from tuneloop.gateway import takeover
from tuneloop.models import files
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.operations import background_tasks
from tuneloop.providers.formats.apis import API_FORMATS

pytestmark = pytest.mark.slow

BOUNDARY_CASES = 4
# Values of the right type that a database may not take. Schemathesis seldom gets this far.
HARD = {
    int: [2**31 - 1, 2**31, 2**63 - 1, 2**63, -(2**63) - 1],
    float: [1e308, 5e-324],
    str: [
        " ",
        "\0",
        "a\0b",
        "%_\\",
        "0001-01-01T00:00:00+23:59",
        "0001-01-01",
        "9999-12-31",
        "9999-12-31T23:59:59-23:59",
    ],
}
# Text that does not compress, at the lengths that fields allow, for keys too long for an index.
HARD[str] += ["".join(map(chr, random.Random(0).sample(range(0x20000, 0x2A000), size))) for size in (80, 200, 256, 999)]


@pytest.fixture
def server(serve, monkeypatch, caplog):
    """Whatever a model is called, the name gets no further than the upstream on loopback."""
    monkeypatch.setattr(files, "_ask_hub", lambda *_: None)
    monkeypatch.setattr(takeover, "draw", random.Random(0).random)
    with ScriptedUpstream(f"about_{MARK}") as upstream:
        both = [("openai", ["paid*"]), ("anthropic", ["*"])]
        server = serve(
            upstreams=[{"name": api, "api": api, "base_url": upstream.base_url, "models": its} for api, its in both]
        )
        server.session.trust_env = False
        server.ids = furnish(server, with_key(server, "admin"))
        server.replace_weights(server.ids["run_id"], {ADAPTER_CONFIG: b"{}", ADAPTER_WEIGHTS: b""})  # For its export.
        server.call("PUT", f"/api/loop/pipelines/{MARK}", {"takeover": {"model": "paid", "mode": "full"}})
        assert all(ask(server, f"{MARK} case", f"loop-{MARK}").ok for _ in range(12))
        background_tasks.infer_templates(server.installation)
        background_tasks.run_audits(server.installation)
        yield server
    logged = [one.getMessage() for one in caplog.get_records("call") if one.levelno >= logging.ERROR]
    assert not logged


class Visitor:
    """Sends cases with real IDs and hard values mixed in, and keeps what came of them."""

    def __init__(self, server):
        self.server, self.dice = server, random.Random(SEED)
        self.statuses, self.found, self.faults = Counter(), set(), {}
        ids = server.ids
        pipelines, runs = [ids["pipeline_id"], MARK], [ids["run_id"]]
        self.real = {name: [value] for name, value in ids.items()} | {
            **dict.fromkeys(("pipeline", "rule_id", "X-Loop-Pipeline"), pipelines),
            **dict.fromkeys(("attempt", "target_inference_id"), runs),
            **dict.fromkeys(("a", "b"), (*runs, "1")),
            **dict.fromkeys(("tags", "labels"), ([MARK],)),
            "name": [MARK, "other"],
            "deployment_id": [MARK, *runs],
            "dataset": [ids["dataset_id"]],
            "datasets": [[ids["dataset_id"]]],
            "model": [ids["model"], MARK, DEFAULT_MODEL, "paid", "claude"],
            "id": [DEFAULT_MODEL, SECOND_MODEL],
            "messages": [[seeds.ASK], seeds.TURNS],
            "rows": [seeds.ROWS],
        }

    def mixed(self, value, name=None):
        if type(value) in HARD and self.dice.random() < 0.08:
            return self.dice.choice(HARD[type(value)])
        if name in self.real and not isinstance(value, dict) and self.dice.random() < 0.8:
            return self.dice.choice(self.real[name])
        if isinstance(value, dict):
            return {key: self.mixed(inner, key) for key, inner in value.items()}
        return [self.mixed(inner) for inner in value] if isinstance(value, list) else value

    def send(self, case):
        case.body, case.query = self.mixed(case.body), self.mixed(case.query)
        for name in case.path_parameters:
            if case.operation.label not in self.found or self.dice.random() < 0.7:
                case.path_parameters[name] = (
                    ADAPTER_WEIGHTS if "/export/{" + name in case.path else self.server.ids[name]
                )
        if "X-Loop-Pipeline" in case.headers and self.dice.random() < 0.8:
            case.headers["X-Loop-Pipeline"] = MARK
        options = case.as_transport_kwargs(self.server.url, {"X-API-Key": self.server.key})
        self.note(case.operation.label, self.server.session.request(**options, timeout=120, allow_redirects=False))

    def note(self, route, reply):
        self.statuses[reply.status_code] += 1
        if reply.status_code != 404:
            self.found.add(route)
        if reply.status_code >= 500:
            self.server.session.close()  # The server drops the connection after a fault.
            self.faults.setdefault(route, f"{reply.request.url[:500]} {reply.request.body!r:.1500} {reply.text}")

    def try_out(self, operation):
        modes, config = list(GenerationMode), operation.schema.config.generation
        cases = list(operation.schema.iter_coverage_cases(operation, generation_modes=modes, generation_config=config))
        cases = [case for case in cases if case.method.upper() == operation.method.upper()]
        for case in self.dice.sample(cases, min(len(cases), BOUNDARY_CASES * SCALE)):
            self.send(case)
        # Random cases are slow to make. Boundaries say most about a query, and no text is invalid as an ID.
        for mode in modes if operation.body or (operation.query and SCALE > 1) else []:

            @examples(3, phases=[Phase.generate])
            @given(operation.as_strategy(mode))
            def run(case):
                self.send(case)

            run()

    def read_everything(self, sample_ids=()):
        """What was accepted must not break whatever reads it later."""
        server, ids = self.server, self.server.ids
        server.work()
        background_tasks.infer_templates(server.installation)
        background_tasks.run_audits(server.installation)
        background_tasks.tidy(server.installation)
        for method, path in all_routes(server):
            if method == "GET":
                self.note(f"GET {path}", server.request(**good_request(method, path, ids)))
        session = Session(server)
        names = ids | {"slug": MARK, "sample_id": ids["trace_id"], "training_id": ids["run_id"]}
        names |= {"rubric_id": ids["judge_id"], "run_id": ids["scoring_run_id"]}
        pages = [path.format_map(names) for method, path in console_routes(server) if method == "GET"]
        for page in [*pages, *(f"/samples/{one}" for one in sample_ids)]:
            self.note(page, session.request("GET", page))


def turn_of(operation):
    """What takes something away comes last, so that the other routes find it."""
    path, method = operation.path, operation.method
    if method == "delete" or path.endswith(("/retire", "/rollback")):
        return 2, -len(path)
    return int(method != "get" and not path.startswith("/v1/")), method == "put"


def test_no_route_answers_500(server):
    visitor, schema = Visitor(server), schemathesis.openapi.from_dict(server.call("GET", "/openapi.json"))
    operations = sorted((found.ok() for found in schema.get_all_operations()), key=turn_of)
    for _, turn in groupby(operations, key=lambda operation: turn_of(operation)[0] == 2):
        for operation in turn:
            visitor.try_out(operation)
        unfound = {operation.label for operation in operations} - visitor.found
        visitor.read_everything()
    print(f"{visitor.statuses.total()} requests: {sorted(visitor.statuses.items())}")
    assert not visitor.faults, "\n".join(visitor.faults.values())
    assert not unfound and visitor.statuses[200] > visitor.statuses.total() / 10


def test_no_conversation_answers_500(server):
    """The schema says little about messages and rows, so these are valid ones with a few faults."""
    visitor, saved = Visitor(server), []
    asking = [
        st.tuples(st.just(f"/v1/{api.path}"), mutated([one | {"model": model} for one in seeds.REQUESTS[api]]))
        for api in API_FORMATS
        for model in (server.ids["model"], MARK)
    ]
    feedback = {"verdict": "corrected", "correction": seeds.CALLING, "metadata": {"a": 1}}
    sample = {"deployment_id": MARK, "tool_calls": [seeds.CALL], "feedback": feedback}
    capturing = st.tuples(
        st.just("/api/loop/traces"), mutated([one | sample for one in seeds.REQUESTS[API_FORMATS[0]]])
    )
    rows = st.fixed_dictionaries(
        {"rows": st.lists(mutated(seeds.ROWS), min_size=1), "default_feedback": st.just("good")}
    )

    @examples(80, phases=[Phase.generate])
    @given(st.one_of(*asking) | capturing | st.tuples(st.just(f"/api/loop/pipelines/{MARK}/import"), rows))
    def run(request):
        path, body = request
        reply = server.request("POST", path, data=json.dumps(body), headers={"X-Loop-Pipeline": MARK})
        visitor.note(path, reply)
        if reply.ok and path.startswith("/api/"):
            saved.extend(reply.json().get("trace_ids", [reply.json().get("trace_id")]))

    run()
    visitor.read_everything(saved[: 10 * SCALE])
    print(f"{visitor.statuses.total()} requests: {sorted(visitor.statuses.items())}")
    assert not visitor.faults, "\n".join(visitor.faults.values())
    assert len(saved) > 5
