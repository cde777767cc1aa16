"""Walks the console's routes, so that a new one is covered or fails here."""

import random
import re
from pathlib import Path

import pytest
import requests

from tests.console.visiting import Session, console_routes
from tests.support.routes import MARK, furnish, names_in
from tests.support.samples import error_of, everything_stored, with_key
from tuneloop import console
from tuneloop.models.catalogue import DEFAULT_MODEL

HTML = {"Accept": "text/html"}
CHOICES = {
    "action": ["promote", "reject", "rollback", "cancel", "retest"],
    "bulk_action": ["good", "bad", "corrected", "tag", "untag", "delete"],
    "change": ["attach", "move", "detach"],
    "switch": ["stop", "resume"],
}


@pytest.fixture(scope="module")
def server(shared_server):
    return shared_server


@pytest.fixture(scope="module")
def routes(server):
    found = []
    for method, path in console_routes(server):
        choice = next((name for name in names_in(path) if name in CHOICES), None)
        found += [(method, path.replace(f"{{{choice}}}", word)) for word in CHOICES.get(choice, [""])]
    assert len(found) > 80
    return [(method, path) for method, path in found if path != "/sign-in"]


def workspace(server, name, mark):
    client = with_key(server, "admin", workspace=name)
    ids = furnish(server, client, mark)
    client.ids = {key: ids[key] for key in ("key_id", "dataset_id", "benchmark_id", "grader_id")}
    client.ids |= {"slug": ids["pipeline_id"], "sample_id": ids["trace_id"], "training_id": ids["run_id"]}
    client.ids |= {"rubric_id": ids["judge_id"], "run_id": ids["scoring_run_id"], "alternative_id": ids["candidate_id"]}
    return client


@pytest.fixture(scope="module")
def theirs(server):
    return workspace(server, "theirs", MARK)


@pytest.fixture(scope="module")
def stranger(server):
    return workspace(server, "strangers", "own")


def good_request(method, path, ids):
    """One form has the fields of them all."""
    form = {"name": "New", "model": DEFAULT_MODEL, "id": ids["sample_id"], "tag": "new", "text": "No.", "priority": 1}
    form |= {"question": "Why?", "left": "v1", "right": "v1", "scopes": "admin", "sample_rate": 100}
    form |= {"kind": "right_answer", "key": "tone", "description": "Kind.", "completion": "Yes.", "worker": "outside"}
    upload = {"data": b"question,answer\nWhy?,So.\n", "params": {"name": "a.csv"}} if "/import" in path else {}
    return {"method": method, "path": path.format_map(ids)} | ({"data": form} | upload if method == "POST" else {})


@pytest.mark.slow
def test_no_route_answers_without_a_session_that_still_holds(server, routes, theirs):
    revoked = with_key(server, "admin", workspace="theirs")
    of_revoked, signed_out, keyed = Session(revoked), Session(theirs), Session(theirs)
    server.call("DELETE", f"/api/keys/{revoked.key_id}")
    cookies = signed_out.http.cookies.copy()
    signed_out.post("/sign-out")
    signed_out.http.cookies = cookies
    keyed.http.cookies.clear()
    keyed.http.headers["X-API-Key"] = theirs.key
    before = everything_stored(server)
    for method, path in routes:
        request = good_request(method, path, theirs.ids)
        for session in (of_revoked, signed_out, keyed):
            assert error_of(session.request(**request)) == (401, "UNAUTHORIZED"), path
        if method == "GET":
            assert keyed.request(**request, headers=HTML).url.startswith(f"{server.url}/sign-in")
    assert everything_stored(server) == before


def test_no_change_is_made_without_the_sessions_own_proof(server, routes, theirs):
    session, other = Session(theirs), Session(theirs)
    forgeries = [{"X-CSRF-Token": None}, {"X-CSRF-Token": other.proof}, {"Sec-Fetch-Site": "same-site"}]
    before = everything_stored(server)
    for method, path in routes:
        for headers in forgeries if method == "POST" else ():
            reply = session.request(**good_request(method, path, theirs.ids), headers=headers)
            assert error_of(reply) == (403, "CSRF_FAILED"), path
    assert error_of(requests.post(f"{server.url}/sign-in", {"key": theirs.key})) == (403, "CSRF_FAILED")
    assert session.request("GET", "/api/keys").status_code == 401
    assert everything_stored(server) == before


@pytest.mark.slow
def test_scopes_hold_as_in_the_api_and_reading_changes_nothing(server, routes, theirs):
    reader = Session(with_key(server, "loop:read", workspace="theirs"))
    writer = Session(with_key(server, "loop:read", "loop:write", workspace="theirs"))
    keys = [with_key(server, scope).key for scope in ("inference", "loop:write")]
    before = everything_stored(server)
    for method, path in set(routes) - {("POST", "/sign-out")}:
        request = good_request(method, path, theirs.ids)
        reply = reader.request(**request)
        if (method == "GET" and path != "/keys") or path.endswith("-preview"):
            assert reply.ok, (path, reply.text)
            assert reply.headers["Cache-Control"] == "no-store"
            assert "default-src 'none'; script-src 'self'; style-src 'self'" in reply.headers["Content-Security-Policy"]
        else:
            assert error_of(reply) == (403, "INSUFFICIENT_SCOPE"), path
        if path.startswith("/keys") or (method == "POST" and path.endswith("/playground")):
            assert error_of(writer.request(**request)) == (403, "INSUFFICIENT_SCOPE"), path
    for key in keys:
        reply = requests.post(f"{server.url}/sign-in", {"key": key}, headers={"X-CSRF-Token": "signing-in"})
        assert reply.json() == server.request("GET", "/api/loop/stats", key=key).json()
    assert everything_stored(server) == before


def test_a_read_only_session_writes_nothing_though_its_key_may_call_models(server, routes, theirs):
    session = Session(with_key(server, "loop:read", "inference", workspace="theirs"))
    assert "Read only" in session.get("/")
    before = everything_stored(server)
    for method, path in set(routes) - {("POST", "/sign-out")}:
        reply = session.request(**good_request(method, path, theirs.ids))
        if method == "POST" and not path.endswith(("-preview", "/playground")):
            assert error_of(reply) == (403, "INSUFFICIENT_SCOPE"), path
    # The pipeline has a takeover, which saves every call.
    shown = session.post(f"/pipelines/{MARK}/playground", question=f"{MARK} please", left="v1", right=f"loop-{MARK}")
    assert f"about_{MARK}" in shown["html"] and "read-only session" in shown["html"]
    assert everything_stored(server) == before


@pytest.mark.slow
def test_no_route_takes_or_shows_what_is_another_workspaces(server, routes, theirs, stranger):
    session, secrets = Session(stranger), [MARK, *theirs.ids.values()]
    before = everything_stored(server)
    for method, path in routes:
        for name in names_in(path) + ["sample_id"] * (method == "POST" and path.startswith("/review/")):
            reply = session.request(**good_request(method, path, stranger.ids | {name: theirs.ids[name]}))
            assert error_of(reply)[0] == 404, (path, name)
        if method == "GET":
            text = session.get(path.format_map(stranger.ids), feedback="any")
            assert not [secret for secret in secrets if secret in text], path
    for name, meaning in (("pipeline", "slug"), ("dataset", "dataset_id"), ("training", "training_id")):
        chosen = {name: theirs.ids[meaning], "feedback": "any"}
        assert session.request("GET", "/review", params=chosen).status_code == 404
        assert session.request("GET", "/review/more", params=chosen).status_code == 404
    assert everything_stored(server) == before


def test_the_cookie_is_no_key_is_not_stored_and_expires(server, theirs, wait):
    session = Session(theirs)
    (token,) = session.http.cookies.values()
    cookie = session.signed_in.headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and "Secure" not in cookie and theirs.key not in cookie
    assert not server.holds(token) and not server.holds(theirs.key)
    assert server.request("GET", "/api/loop/stats", key=token).status_code == 401
    wait(days=6)
    assert session.request("GET", "/").ok
    wait(days=1)
    assert session.request("GET", "/").status_code == 401


@pytest.mark.parametrize("wanted", ["/review?q=ab", "//other.test", "/\\other.test", "/\t/other.test", "javascript:1"])
def test_signing_in_behind_https_leads_only_to_the_console(server, wanted):
    headers = {"X-CSRF-Token": "signing-in", "X-Forwarded-Proto": "https"}
    reply = requests.post(f"{server.url}/sign-in", {"key": server.key, "next": wanted}, headers=headers)
    assert "Secure" in reply.headers["Set-Cookie"]
    assert reply.json()["go"] == (wanted if wanted.startswith("/review") else "/")


@pytest.mark.slow
def test_odd_values_are_refused_with_a_sentence(server, routes):
    client = workspace(server, "odd", "odd")
    session, dice = Session(client), random.Random(0)
    values = ["", " ", "\0", "nan", "1e999", "-1", "9" * 30, "x" * 300, "é/../?#", "[]", "2026-13-01", b"\xff"]
    templates = "".join(path.read_text() for path in Path(console.__file__).parent.rglob("*.html"))
    names = sorted({*re.findall(r'(?:name=|ui\.\w+\("[^"]*", )"(\w+)"', templates), "page", "after", "replaces", "id"})
    for method, path in routes:
        for _ in range(0 if path.endswith(("sign-out", "delete", "reference", "revoke")) else 5):
            request = good_request(method, path, client.ids)
            part = "data" if isinstance(request.get("data"), dict) else "params"
            request[part] = request.get(part, {}) | {name: dice.choice(values) for name in dice.sample(names, 10)}
            reply = session.request(**request, headers=HTML if method == "GET" else None)
            assert reply.status_code < 500, (request, reply.text)
