"""Walks the routes that the application has, so that a new one is covered or fails here."""

import pytest

from tests.support.routes import MARK, all_routes, furnish, good_request, names_in
from tests.support.samples import error_of, everything_stored, with_key
from tests.support.server import serving
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.trainings.planning import next_step

OPEN_TO_ALL = {"/healthz", "/readyz", "/openapi.json"}
SCOPES = ("inference", "loop:read", "loop:write")
# Each workspace has its own sources of any name.
NOT_IDS = {"source"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, serving(tmp_path_factory.mktemp("home")) as server:
        patch.setattr(next_step, "REBUILD_DELAY", next_step.REBUILD_DELAY * 0)
        yield server


@pytest.fixture(scope="module")
def routes(server):
    found = [(method, path) for method, path in all_routes(server) if path not in OPEN_TO_ALL]
    assert len(found) > 70
    return found


@pytest.fixture(scope="module")
def theirs(server):
    return furnish(server, with_key(server, "admin", workspace="theirs"))


@pytest.fixture(scope="module")
def stranger(server):
    client = with_key(server, "admin", workspace="strangers")
    client.ids = furnish(server, client, "own")
    return client


def scopes_for(method, path):
    if path.startswith("/v1/"):
        return {"inference"}
    if path.startswith("/api/keys"):
        return set()
    if (method, path) == ("POST", "/api/loop/traces/{trace_id}/signals"):
        return {"inference", "loop:write"}
    return {"loop:read" if method == "GET" or path.endswith("/preview") else "loop:write"}


@pytest.mark.slow
def test_every_route_refuses_no_key_a_revoked_key_and_too_small_a_scope(server, routes, theirs):
    keys = {scope: with_key(server, scope, workspace="theirs").key for scope in SCOPES}
    revoked = with_key(server, "admin", workspace="theirs")
    assert revoked.loop.stats()["traces"] == 90
    server.call("DELETE", f"/api/keys/{revoked.key_id}")
    before = everything_stored(server)
    for method, path in routes:
        request = good_request(method, path, theirs)
        for key in (None, revoked.key):
            assert error_of(server.request(**request, headers={"X-API-Key": key})) == (401, "UNAUTHORIZED"), path
        for scope in keys.keys() - scopes_for(method, path):
            assert error_of(server.request(**request, key=keys[scope])) == (403, "INSUFFICIENT_SCOPE"), (path, scope)
    assert everything_stored(server) == before


def test_no_route_takes_another_workspaces_ids(server, routes, theirs, stranger):
    """Each ID is swapped by itself, in the path, the query and the body, and then all of them together."""
    before, tried = everything_stored(server), set()
    swaps = [{name: theirs[name]} for name in theirs.keys() - NOT_IDS] + [theirs | {"source": "own"}]
    for method, path in routes:
        own = good_request(method, path, stranger.ids)
        for swap in swaps:
            request = good_request(method, path, stranger.ids | swap)
            # Any name can be given to an alias, and an exported file's name is nobody's own.
            is_no_id = swap.keys() == {"name"} and method != "DELETE"
            if request != own and not is_no_id:
                reply = stranger.request(**request)
                assert error_of(reply)[0] == 404, (request, reply.text)
                tried.add((method, path))
    assert tried >= {(method, path) for method, path in routes if set(names_in(path)) - NOT_IDS}
    assert everything_stored(server) == before


def test_no_filter_takes_another_workspaces_ids(server, theirs, stranger):
    meanings = {"rule_id": "pipeline_id", "pipeline": "pipeline_id", "dataset": "dataset_id", "attempt": "run_id"}
    tried = 0
    for path, operations in server.call("GET", "/openapi.json")["paths"].items():
        for name in {one["name"] for one in operations.get("get", {}).get("parameters", [])} & meanings.keys():
            for ids, status in ((stranger.ids, 200), (theirs, 404)):
                request = good_request("GET", path, stranger.ids)
                request["params"] = {name: ids[meanings[name]]} | ({"split": "train"} if name == "attempt" else {})
                assert stranger.request(**request).status_code == status, request
            tried += 1
    assert tried >= 7
    moved = stranger.request("PUT", "/api/loop/pipelines/own", {"workspace_id": theirs["workspace_id"]})
    assert moved.status_code == 404


def test_what_a_workspace_reads_shows_nothing_of_another(server, routes, theirs, stranger):
    reader = with_key(server, "loop:read", "inference", workspace="strangers")
    secrets = [MARK, *(value for name, value in theirs.items() if name.endswith("_id"))]
    for method, path in routes:
        # The scripted engine has no weights to export, and the metrics are the default workspace's.
        if method == "GET" and "{pipeline_id}/export" not in path and path != "/metrics":
            client = stranger if path == "/api/keys" else reader
            reply = client.request(**good_request(method, path, stranger.ids))
            assert reply.ok, (path, reply.text)
            assert not [secret for secret in secrets if secret in reply.text], path
    assert reader.loop.stats()["traces"] == reader.loop.preview_dataset()["samples"] == 90
    assert reader.loop.list_traces(q=MARK)["total"] == reader.loop.list_traces(label=MARK)["total"] == 0
    assert reader.loop.get_config(MARK)["enabled"] is False


def test_an_apps_key_saves_a_call_and_gives_feedback_without_reading_the_prompt(server):
    app, admin = (with_key(server, scope, workspace="shop") for scope in ("inference", "admin"))
    admin.pipeline("Shop")
    reply = app.loop.chat("shop", [{"role": "user", "content": "saffron heron"}], model=DEFAULT_MODEL)
    assert "saffron" not in str(reply.correct("Monday."))
    assert admin.loop.get_trace(reply.sample_id)["feedback"] == "corrected"
    assert app.request("GET", f"/api/loop/traces/{reply.sample_id}").status_code == 403
