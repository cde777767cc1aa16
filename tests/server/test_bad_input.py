"""What is refused, is refused in the documented shape and changes nothing."""

import json
import random
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.support.lessons import user
from tests.support.routes import MARK, all_routes, furnish, good_request
from tests.support.samples import capture, error_of, everything_stored, listed, with_key
from tests.support.server import serving
from tuneloop.base import http, strict_json
from tuneloop.trainings.planning import next_step

TRACES = "/api/loop/traces"
SAMPLE = {"deployment_id": MARK, "messages": user("Hello")}
ODD_TEXTS = ["", " ", "\0", "\ud800", "é" * 300, "%_\\'", "a:b", "-1", "9" * 30, "1e999", "nan", "0000-00-00"]
ODD_TEXTS += ["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "9999-12-31", "../..", MARK]
ODD_VALUES = [*ODD_TEXTS, None, True, 0, -1, 1, 2**31 - 1, 2**63, 10**400, 1e308, 0.5, [], {}, [None], [[]], [{}]]
ODD_VALUES += [["\0"], {"\0": "\udc00"}, {"role": "user"}, [{"function": {"name": "f", "arguments": "{"}}]]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, serving(tmp_path_factory.mktemp("home")) as server:
        patch.setattr(next_step, "REBUILD_DELAY", next_step.REBUILD_DELAY * 0)
        server.ids = furnish(server, with_key(server, "admin"))
        yield server


@pytest.fixture
def unchanged(server):
    before = everything_stored(server)
    yield
    assert everything_stored(server) == before


def nested(levels):
    return [nested(levels - 1)] if levels else 0


@pytest.mark.slow
@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_is_refused_before_it_has_all_arrived(server, unchanged, chunked):
    with closing(HTTPConnection(server.url.removeprefix("http://"), timeout=60)) as connection:
        size = {"Transfer-Encoding": "chunked"} if chunked else {"Content-Length": str(http.MAX_BODY_BYTES + 1)}
        connection.request("POST", TRACES, headers={"X-API-Key": server.key} | size)
        for _ in range(chunked * (http.MAX_BODY_BYTES // 2**20 + 1)):
            connection.send(b"100000\r\n" + b" " * 2**20 + b"\r\n")
        reply = connection.getresponse()
        assert (reply.status, json.load(reply)["error"]["code"]) == (413, "TOO_LARGE")


def test_malformed_json(server, unchanged):
    for raw in (b"{", b"\xff\xfe{", b'{"a": NaN}', b'{"a": 1e999}', b"9" * 5000, b"{} {}", b'"\xff"'):
        assert error_of(server.request("POST", TRACES, data=raw)) == (400, "INVALID_JSON"), raw
    for raw in (b"", b"null", b"[]", b"7"):
        assert error_of(server.request("POST", TRACES, data=raw)) == (400, "INVALID_REQUEST"), raw
    assert error_of(server.request("POST", TRACES, data=b"[" * 100_000)) == (400, "TOO_DEEP")


def test_limits_of_a_sample_and_its_feedback(server, unchanged):
    many = [f"t{n}" for n in range(33)]
    for fields, expected in (
        ({"metadata": {"a": nested(strict_json.MAX_DEPTH - 1)}}, (400, "TOO_DEEP")),
        ({"completion": "é" * 2**19}, (413, "TOO_LARGE")),
        ({"feedback": {"verdict": "gold", "correction": "é" * 2**19}}, (413, "TOO_LARGE")),
        ({"labels": many}, (400, "TOO_MANY_TAGS")),
        ({"labels": many[:16], "attributes": dict.fromkeys(many[:16], "x")}, (400, "TOO_MANY_TAGS")),
        ({"attributes": {"note": "x" * 201}}, (400, "INVALID_REQUEST")),
        ({"model": "m" * 257}, (400, "INVALID_REQUEST")),
        ({"latency_ms": 2**63}, (400, "INVALID_REQUEST")),
    ):
        assert error_of(server.request("POST", TRACES, SAMPLE | fields)) == expected, list(fields)


def test_limits_of_a_listing(server):
    queries = ["limit=0", "limit=201", "offset=-1", f"offset={2**63}", "q=x", "q=" + "x" * 201, "origin=both"]
    queries += ["from=2026", "to=20260131", "to=1790000000", "to=2026-02-30", "from=2026-02-02&to=2026-02-01"]
    queries += ["attr=bare", "attr=a:1&attr=A:2", "&".join(f"attr=k{n}:v" for n in range(1200)), "split=train"]
    for query in queries:
        assert error_of(server.request("GET", f"{TRACES}?{query}")) == (400, "INVALID_REQUEST"), query


def test_an_unknown_field_is_refused_by_name(server, unchanged):
    for method, path in all_routes(server):
        request = good_request(method, path, server.ids)
        if request["body"] and path.startswith("/api/") and path != TRACES:
            reply = server.request(**request | {"body": request["body"] | {"colour": 1}})
            assert reply.status_code == 400 and "colour" in reply.text, path
    flood = server.request("POST", "/api/loop/datasets", dict.fromkeys(map(str, range(1000))))
    assert "more than 100 fields" in flood.text


def test_a_wrong_address_or_method(server):
    for path in ("/nowhere", "/api/loop/nowhere", f"{TRACES}/%00%ff", "/v1/nowhere"):
        assert error_of(server.request("GET", path)) == (404, "NOT_FOUND")
    assert error_of(server.request("PATCH", TRACES)) == (405, "METHOD_NOT_ALLOWED")


def test_what_cannot_be_stored_is_replaced_and_the_deepest_body_reads_back(server):
    odd, replaced, deep = "a\0b\ud800c", "a\ufffdb\ufffdc", nested(strict_json.MAX_DEPTH - 2)
    fields = {"completion": odd, "model": odd, "conversation_id": odd, "metadata": {odd: deep, "n": 10**30}}
    sample_id = capture(server, odd, MARK, **fields, feedback={"verdict": "gold", "correction": odd, "reason": odd})
    sample = server.loop.get_trace(sample_id)
    (given,) = sample["signals"]
    texts = [sample["messages"][0]["content"], sample["completion"], given["correction"], given["reason"]]
    assert set(texts) == {replaced} and sample["metadata"] == {replaced: deep, "n": 10**30}
    assert listed(server, model=replaced, conversation_id=replaced) == [sample_id]


def odd_body(dice, schema, schemas, good):
    """The good body with one field, at any depth, set to an odd value."""
    for option in schema.get("anyOf", [schema]):
        fields = schemas[option["$ref"].rsplit("/", 1)[1]].get("properties") if "$ref" in option else None
        if fields and dice.random() < 0.95:
            name, good = dice.choice(sorted(fields)), good or {}
            return good | {name: odd_body(dice, fields[name], schemas, good.get(name))}
    return dice.choice(ODD_VALUES)


@pytest.mark.slow
def test_no_odd_value_is_a_fault_of_the_server(server):
    dice, document = random.Random(0), server.call("GET", "/openapi.json")
    requests = []
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            good = good_request(method.upper(), path, server.ids)
            names = [one["name"] for one in operation.get("parameters", []) if one["in"] == "query"]
            for name in names:
                texts = [text.encode(errors="surrogatepass") for text in ("9" * 30, dice.choice(ODD_TEXTS))]
                requests += [good | {"params": good["params"] | {name: text}} for text in texts]
            if body := operation.get("requestBody"):
                schema, schemas = body["content"]["application/json"]["schema"], document["components"]["schemas"]
                requests += [good | {"body": odd_body(dice, schema, schemas, good["body"])} for _ in range(12)]
    faults = [request for request in requests if server.request(**request).status_code >= 500]
    assert len(requests) > 300 and not faults
    for path in (TRACES, "/api/loop/datasets", "/api/loop/pipelines", "/api/loop/configs"):
        assert server.request("GET", path).ok, "what was accepted can be read back"
