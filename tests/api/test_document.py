"""What /openapi.json says of itself and of each route. test_replies.py holds the replies to it."""

import json
import re
import subprocess
import sys

import pytest
from fastapi.openapi.models import OpenAPI
from jsonschema import Draft202012Validator

from tests.api.contract import Contract, operations_of
from tests.support.routes import all_routes, good_request, names_in
from tests.support.samples import with_key
from tuneloop.api import app, stats

DOCUMENT = json.loads(app.openapi_json())
SCHEMAS = DOCUMENT["components"]["schemas"]


@pytest.mark.slow
def test_it_is_valid_and_every_reference_resolves():
    OpenAPI(**DOCUMENT)
    for schema in SCHEMAS.values():
        Draft202012Validator.check_schema(schema)
    used = set(re.findall(r'"#/components/(\w+)/([^"]+)"', app.openapi_json()))
    assert used == {(kind, name) for kind in ("schemas", "responses") for name in DOCUMENT["components"][kind]}
    assert [name for name in SCHEMAS if not name.isalpha()] == [], "two schemas share a name: rename one"


def test_every_route_has_a_summary_an_id_of_its_own_and_its_path_parameters(server):
    assert server.request("GET", "/openapi.json", headers={"X-API-Key": None}).json() == DOCUMENT
    operations = operations_of(DOCUMENT)
    assert {one[:2] for one in operations} == set(all_routes(server)) - {("GET", "/openapi.json")}
    assert len({one["operationId"] for *_, one in operations}) == len(operations)
    for _, path, one in operations:
        assert 0 < len(one["summary"]) <= 80, f"give {path} a docstring with a short first line"
        assert re.fullmatch("[a-z]+(_[a-z]+)+", one["operationId"])
        assert [name["name"] for name in one.get("parameters", []) if name["in"] == "path"] == names_in(path)
        assert "422" not in one["responses"]


@pytest.mark.slow
def test_the_scopes_are_those_that_the_server_asks_for(server):
    keys = {scope: with_key(server, scope).key for scope in ("inference", "loop:read", "loop:write", "admin")}
    nothing = dict.fromkeys([name for path in DOCUMENT["paths"] for name in names_in(path)], "none")
    for method, path, one in operations_of(DOCUMENT):
        request = good_request(method, path, nothing | {"trace_ids": []})
        let_in = {scope for scope, key in keys.items() if server.request(**request, key=key).status_code != 403}
        assert let_in == ({scope for way in one["security"] for scope in way.get("apiKey", [])} or set(keys)), path


@pytest.mark.parametrize(
    "reply, fault",
    [({"status": "ok", "new": 1}, "new is undocumented"), ({}, "required"), ({"status": 1}, "'ok' was expected")],
)
def test_the_check_of_replies_is_strict(reply, fault):
    assert fault in Contract(DOCUMENT).faults_of(reply, SCHEMAS["Health"])[0]


def test_a_reply_that_breaks_its_schema_still_goes_out_whole(server, monkeypatch):
    monkeypatch.setattr(stats, "Unsaved", lambda _: {"new": 1})
    assert server.call("GET", "/api/loop/stats")["stats"]["capture"] == {"new": 1}


@pytest.mark.slow
def test_a_server_does_not_load_the_schemas_until_it_is_asked():
    probe = "import sys, tuneloop.app.server; sys.exit('tuneloop.api.openapi' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe]).returncode == 0
