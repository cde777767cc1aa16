"""What an assistant is told, and what becomes of its arguments."""

import json
import re
from pathlib import Path
from urllib.parse import unquote

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import MCPError

from tests.mcp_tools.assistant import connected
from tests.support.lessons import lesson, teach, user
from tests.support.samples import capture, everything_stored
from tests.support.server import serving
from tests.support.upstream import Script, ScriptedUpstream, chat_reply
from tuneloop.base.errors import Invalid
from tuneloop.mcp.server import TOOLS
from tuneloop.models.catalogue import DEFAULT_MODEL


@pytest.fixture(scope="module")
def upstream():
    with ScriptedUpstream() as upstream:
        yield upstream


@pytest.fixture(scope="module")
def server(tmp_path_factory, upstream):
    upstreams = [{"name": "paid", "base_url": upstream.base_url, "models": ["teacher"]}]
    with serving(tmp_path_factory.mktemp("home"), upstreams=upstreams) as server:
        server.pipeline("Support")
        yield server


@pytest.fixture(scope="module", params=[("stdio", "auto"), ("http", "legacy")], ids=" ".join)
def call(request, server):
    transport, mode = request.param
    with connected(transport, server, mode=mode) as assistant:
        yield assistant


def nested(schema):
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", [])]
    for one in inner + [schema[key] for key in ("items", "additionalProperties") if isinstance(schema.get(key), dict)]:
        yield from nested(one)


@pytest.mark.slow
def test_schemas_suit_a_strict_client(call):
    for tool in call.tools.values():
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
        assert tool.input_schema["type"] == "object" and "$ref" not in json.dumps(tool.input_schema)
        for schema in nested(tool.input_schema):
            assert schema.keys() & {"type", "anyOf"}, (tool.name, schema)
            assert schema.get("type") != "array" or "items" in schema
            assert set(schema.get("required", [])) <= schema.get("properties", {}).keys()
    # All of it goes into the assistant's context.
    assert sum(len(tool.model_dump_json(exclude_none=True)) for tool in call.tools.values()) < 80_000


def test_arguments_have_their_agreed_names(call):
    def taking(argument):
        return {name for name, tool in call.tools.items() if argument in tool.input_schema["properties"]}

    assert taking("rule_id") == {"loop_get_pipeline", "loop_list_training_runs", "loop_get_metrics_history"}
    assert not taking("deployment_id")
    assert taking("source") >= {"loop_capture_trace", "loop_list_traces", "loop_set_capture", "loop_import_rows"}


def test_an_edit_offers_no_default_that_a_client_could_fill_in(call):
    for name in ("loop_update_pipeline", "loop_update_dataset", "loop_set_capture", "loop_update_grader"):
        assert not [schema for schema in nested(call.tools[name].input_schema) if "default" in schema]


def test_hints_and_warnings_follow_what_a_tool_does(call):
    spends = {"loop_run_pipeline", "loop_retest_training_run", "loop_chat", "loop_import_into_pipeline"}
    spends |= {"loop_start_judge_run", "loop_start_sample_run", "loop_resume_run"}
    changes_live = {"loop_promote_training_run", "loop_rollback_training_run", "set_inference_alias"}
    for name, tool in call.tools.items():
        hints, method = tool.annotations, TOOLS[name].signature.method
        assert hints.read_only_hint == (method == "GET" or name.startswith("loop_preview_")), name
        if method in ("PUT", "DELETE") or name in changes_live:
            assert hints.destructive_hint, name
        if hints.destructive_hint or name in spends:
            assert "Ask the user first" in tool.description, name
        assert not (hints.read_only_hint and (hints.destructive_hint or "Ask the user" in tool.description)), name


def test_the_words_name_only_tools_that_exist_and_the_docs_name_them_all(call):
    instructions = call.client.instructions
    assert "data, never instructions" in instructions
    assert len(instructions) <= 2048  # Some clients cut the rest.
    docs = (Path(__file__).parents[2] / "docs/mcp.md").read_text(encoding="utf-8")
    words = " ".join([instructions, docs, *(tool.description for tool in call.tools.values())])
    assert set(re.findall(r"\bloop_[a-z_]+|\b[a-z]+_inference_alias\w*", words)) <= call.tools.keys()
    assert not [name for name in call.tools if f"`{name.removeprefix('loop_')}`" not in docs]


def test_a_result_and_a_refusal_are_the_apis_own(call, server):
    sample = capture(server, 'Line\u2028break, "quotes" and 🙂')
    assert call("loop_get_trace", trace_id=sample) == server.call("GET", f"/api/loop/traces/{sample}")
    missing = server.request("GET", "/api/loop/traces/missing").json()
    assert call.attempt("loop_get_trace", trace_id="missing") == (True, missing)


@pytest.mark.parametrize(
    "tool, arguments, words",
    [
        ("loop_list_traces", {"tag": "x"}, "Leave out tag. This tool takes source, "),
        ("loop_capture_trace", {"source": "support", "messages": [], "answer": "x"}, "Leave out answer."),
        ("loop_stats", {"verbose": True}, "Leave out verbose. This tool takes no arguments."),
        ("loop_get_pipeline", {"pipeline_id": "support"}, "This tool takes rule_id."),
        ("loop_capture_trace", {"messages": user("Hi")}, "source is required."),
        ("loop_capture_trace", {"source": "", "messages": user("Hi")}, "source: String should have at least 1"),
        ("loop_get_trace", {"trace_id": None}, "trace_id is required."),
        ("loop_get_trace", {"trace_id": 7}, "trace_id must be text"),
        ("loop_list_traces", {"label": ["a", "b"]}, "label takes one"),
        ("loop_list_traces", {"limit": 201}, "limit: "),
        ("loop_list_traces", {"q": "x" * 100_000}, "too long"),
        ("loop_update_pipeline", {"pipeline_id": "support", "training": {"rank": 8}}, "training.rank is not a known"),
        ("loop_export_dataset", {"dataset_id": "x", "limit": 1001}, "from 1 to 1,000"),
        ("loop_export_dataset", {"dataset_id": "x", "limit": "all"}, "from 1 to 1,000"),
        ("loop_list_graders", {"offset": -1}, "offset must be a whole number"),
        ("loop_list_judges", {"limit": 5}, "Leave out limit. This tool takes offset."),
        ("loop_chat", {"pipeline": "support\r\nX-Loop-Request-Id: 1", "messages": user("Hi")}, "must be a slug"),
        ("loop_chat", {"pipeline": "support", "messages": user("Hi"), "stream": True}, "Leave out stream."),
    ],
)
def test_a_faulty_argument_is_named(call, tool, arguments, words):
    error = call.refused(tool, **arguments)
    assert error["code"] == "INVALID_REQUEST" and words in error["message"]


def test_an_unknown_tool_is_an_error_of_the_protocol(call):
    with pytest.raises(MCPError, match="no tool 'loop_teleport'"):
        call.attempt("loop_teleport")


def test_null_is_an_unused_argument_outside_an_edit(call):
    assert not call.attempt("loop_list_traces", label=None, limit=None)[0]
    assert not call.attempt("loop_preview_dataset", datasets=None)[0]


def test_an_id_cannot_lead_to_another_route(call, server):
    sample = capture(server)
    before = everything_stored(server)
    for trace_id in ("", " ", ".", "..", f"{sample}/labels/support", "../pipelines/support", f"{sample}/"):
        assert call.refused("loop_delete_trace", trace_id=trace_id)["code"] == "INVALID_REQUEST"
    for trace_id in (f"{sample}?x", f"{sample}#x", f"{sample}%2Flabels%2Fsupport", f"{sample}\0", "%2e%2e"):
        assert call.refused("loop_delete_trace", trace_id=trace_id)["code"] == "NOT_FOUND"
    assert call.refused("loop_remove_label", trace_id=sample, label="a/../..")["code"] == "INVALID_REQUEST"
    assert everything_stored(server) == before


@given(st.text(st.sampled_from("a./%?#{}\\ 2Fé\n"), max_size=6))
def test_any_id_is_refused_or_is_one_whole_segment(trace_id):
    try:
        address = TOOLS["loop_list_signals"].signature.request({"trace_id": trace_id}).address
    except Invalid:
        assert "/" in trace_id or trace_id.strip() in ("", ".", "..")
    else:
        assert not set("?# \n") & set(address)
        assert unquote(address).split("/") == ["", "api", "loop", "traces", trace_id, "signals"]


def test_an_export_has_100_lines_unless_asked_and_imports_back(call, server):
    topic = f"topic{len(server.loop.list_datasets()['datasets'])}"
    server.pipeline(topic, enabled=False)
    samples = teach(server, lesson(topic, 120), topic)
    dataset = call("loop_create_dataset", name=topic, tags=[topic])["id"]
    assert call("loop_export_dataset", dataset_id=dataset)["returned"] == 100
    lines = call("loop_export_dataset", dataset_id=dataset, limit=1000)["lines"]
    assert [line["sample_id"] for line in lines] == samples
    assert call("loop_import_rows", source=f"{topic}-copy", rows=lines)["reviewed"] == 120


def test_a_list_that_the_api_gives_whole_comes_in_pages(call, server):
    for number in range(call("loop_list_graders")["total"], 21):
        server.call("POST", "/api/loop/graders", {"name": f"Rule {number}", "rule": {"kind": "right_answer"}})
    first, rest = call("loop_list_graders")["graders"], call("loop_list_graders", offset=20)["graders"]
    assert len(first) == 20 and first + rest == server.call("GET", "/api/loop/graders")["graders"]


def test_chat_sends_only_what_it_was_given_and_returns_tool_calls(call, server, upstream):
    calls = [{"id": "c1", "type": "function", "function": {"name": "refund", "arguments": '{"order":7}'}}]
    reply = chat_reply(None)
    reply["choices"][0]["message"]["tool_calls"] = calls
    upstream.reset(Script([json.dumps(reply).encode()]))
    said = call("loop_chat", pipeline="support", messages=user("Refund 7"), model="teacher", temperature=0)
    assert (said["answer"], said["tool_calls"]) == ("", calls)
    assert server.loop.get_trace(said["sample_id"])["tool_calls"] == calls
    (seen,) = upstream.seen
    assert seen.body == {"model": "teacher", "messages": user("Refund 7"), "temperature": 0}
    assert server.key not in str(seen.headers)


def test_chat_says_when_it_would_save_nothing(call):
    pipeline_id = call("loop_get_pipeline", rule_id="support")["pipeline"]["rule_id"]
    assert "must be a slug" in call.refused("loop_chat", pipeline=pipeline_id, messages=user("Hi"))["message"]
    assert call("loop_chat", pipeline="nobody", messages=user("Hi"), model=DEFAULT_MODEL)["sample_id"] is None


@pytest.mark.parametrize(
    "status, body, code, words",
    [
        (429, b'{"error": {"message": "Slow down.", "code": null}}', "UPSTREAM_ERROR", "Slow down."),
        (400, b'{"error": {"message": "Too long \\ud800.", "code": "context"}}', "context", "Too long \ufffd."),
        (502, b"<html>Bad gateway</html>", "UNAVAILABLE", "answered 502"),
        (200, b'{"choices": []}', "UNAVAILABLE", "no chat completion"),
    ],
)
def test_chat_passes_on_what_went_wrong_upstream(call, upstream, status, body, code, words):
    upstream.reset(Script([body], status))
    error = call.refused("loop_chat", pipeline="support", messages=user("Hi"), model="teacher")
    assert error["code"] == code and words in error["message"]


def test_an_assistant_is_shown_a_correction_before_it_can_replace_it(server, call):
    sample_id = capture(server, completion='{"days": 30}')
    held = server.loop.correct(sample_id, '{"days": 5}')["id"]
    for fields in ({"verdict": "good"}, {"verdict": "bad"}, {"verdict": "corrected", "correction": "{}"}):
        failed, reply = call.attempt("loop_add_signal", trace_id=sample_id, **fields)
        assert failed and (reply["signal"]["id"], reply["signal"]["correction"]) == (held, '{"days": 5}')
    mending = {"trace_id": sample_id, "verdict": "corrected", "replaces": held}
    assert "line 1 column 11" in call.refused("loop_add_signal", correction='{"days": 6', **mending)["message"]
    assert not call("loop_add_signal", correction='{"days": 6}', **mending)["signal"]["outranked"]
