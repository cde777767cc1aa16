"""A pipeline whose samples are several jobs."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.lessons import ids_in, teach, trainings
from tests.support.mixed_jobs import MOOD, ROUTING, SUMMARY, WORDS, calls, rows, store
from tests.support.samples import error_of
from tests.support.spans import export, genai, span
from tests.support.templated import prompted
from tests.support.upstream import ScriptedUpstream
from tuneloop.gateway import takeover
from tuneloop.jobs import splitting
from tuneloop.jobs.several_jobs import CalledVariant, group
from tuneloop.operations import background_tasks
from tuneloop.prompts.conversation import Answer
from tuneloop.prompts.templates import Pattern, Template

SUPPORT = "/api/loop/pipelines/support"
EDITED = f"{ROUTING} Prefer cards when in doubt."
REWRITTEN = "Which department should handle this inquiry? Output its identifier."
ANSWERS = {
    "teams": lambda draw: draw.choice(["cards", "loans", "accounts"]),
    "moods": lambda draw: draw.choice(["happy", "angry", "neutral"]),
    "many": lambda draw: f"intent_{draw.randrange(77)}",
    "yes": lambda draw: draw.choice(["yes", "no"]),
    "prose": lambda draw: " ".join(draw.sample(WORDS, 9)),
    "teams in JSON": lambda draw: json.dumps({"team": draw.choice(["cards", "loans", "accounts"])}),
    "a name in JSON": lambda draw: json.dumps({"name": str(draw.random()), "city": str(draw.random())}),
}
# Whether the call at this place, of 400, is the second variant's.
TIMING = {
    "together": lambda draw, place: draw.random() < 0.5,
    "a canary": lambda draw, place: draw.random() < 0.05,
    "in turn": lambda draw, place: place + draw.randrange(-15, 15) > 200,
    "rolled back": lambda draw, place: 150 < place < 250,
}


@settings(max_examples=10)
@given(seed=st.integers())
@pytest.mark.parametrize(
    ("first", "second", "timing", "jobs"),
    [
        ((ROUTING, "teams"), (EDITED, "teams"), "together", 1),
        ((ROUTING, "teams"), (REWRITTEN, "teams"), "together", 1),
        ((ROUTING, "teams"), (REWRITTEN, "teams in JSON"), "together", 1),
        ((ROUTING, "many"), (REWRITTEN, "many"), "a canary", 1),
        ((ROUTING, "teams"), (EDITED, "moods"), "in turn", 1),
        ((ROUTING, "teams"), (EDITED, "moods"), "rolled back", 1),
        ((SUMMARY, "prose"), (f"{SUMMARY} Be brief.", "prose"), "together", 1),
        ((SUMMARY, "prose"), (REWRITTEN, "prose"), "in turn", 1),
        ((ROUTING, "teams"), (MOOD, "moods"), "together", 2),
        ((ROUTING, "teams"), (MOOD, "moods"), "in turn", 2),
        ((ROUTING, "teams"), (EDITED, "a name in JSON"), "together", 2),
        ((ROUTING, "yes"), (MOOD, "yes"), "together", 2),
        ((SUMMARY, "prose"), (MOOD, "prose"), "together", 2),
    ],
)
def test_an_edit_or_an_ab_test_is_one_job(first, second, timing, jobs, seed):
    draw, answers = random.Random(seed), ({}, {})
    for place in range(400):
        which = TIMING[timing](draw, place)
        answers[which][place] = Answer(ANSWERS[(first, second)[which][1]](draw))
    variants = [
        CalledVariant(system, Template({"system": Pattern((system,))}), own)
        for (system, _), own in zip((first, second), answers, strict=True)
    ]
    assert len(group(variants)) == jobs


def mixed(server, count=60, **settings):
    """Returns the IDs of the two jobs' samples."""
    server.pipeline(**settings)
    ids = teach(server, rows(calls(count, [ROUTING, MOOD])))
    background_tasks.infer_templates(server.installation)
    return ids[::2], ids[1::2]


def split(server):
    jobs = server.call("GET", f"{SUPPORT}/split")["jobs"]
    names = {job["name"]: "routing" if job["template"]["system"] == ROUTING else "mood" for job in jobs}
    return server.call("POST", f"{SUPPORT}/split", {"names": names})["pipelines"]


def ids_of(server, tag):
    return {one["id"] for one in server.loop.list_traces(label=tag, limit=200)["traces"]}


def warnings(server, slug="support"):
    return " ".join(server.call("GET", f"/api/loop/pipelines/{slug}")["pipeline"]["warnings"])


@pytest.mark.slow
def test_an_edited_prompt_is_not_offered_a_split(server):
    server.pipeline()
    teach(server, rows((EDITED if n % 2 else s, q, a) for n, (s, q, a) in enumerate(calls(60, [ROUTING]))))
    background_tasks.infer_templates(server.installation)
    assert len(server.call("GET", f"{SUPPORT}/template")["variants"]) == 2 and "jobs" not in warnings(server)
    assert error_of(server.request("POST", f"{SUPPORT}/split"))[0] == 409


@pytest.mark.slow
def test_a_split_keeps_every_sample_and_what_was_held_back(server, monkeypatch):
    monkeypatch.setattr(splitting, "_READ_AT_A_TIME", 70)
    routing, mood = mixed(server, 200)
    server.work()
    held = ids_in(server, trainings(server)[0], "held_back")
    assert "2 different jobs" in warnings(server)
    first = server.call("GET", f"{SUPPORT}/split")["jobs"][-1]["name"]
    assert error_of(server.request("POST", f"{SUPPORT}/split", {"names": {first: "support"}}))[0] == 409
    assert server.call("GET", "/api/loop/pipelines")["total"] == 1

    assert [one["samples_total"] for one in split(server)] == [100, 100]
    assert (ids_of(server, "routing"), ids_of(server, "mood")) == (set(routing), set(mood))
    assert "split into mood, routing" in warnings(server) and "jobs" not in warnings(server, "mood")
    assert error_of(server.request("POST", f"{SUPPORT}/split"))[0] == 409

    def answered_by(system):
        asked = {"model": "loop-support", "messages": prompted("cards please", system)}
        return server.call("POST", "/v1/chat/completions", asked)["model"]

    assert answered_by(ROUTING) == "loop-support"
    server.work()
    assert [answered_by(system) for system in (ROUTING, MOOD, SUMMARY)] == ["loop-routing", "loop-mood", "loop-support"]
    assert len(trainings(server)) == 1
    for slug, own in (("routing", routing), ("mood", mood)):
        (training,) = trainings(server, slug)
        assert held & set(own) <= ids_in(server, training, "held_back") and not held & ids_in(server, training, "train")

    later = store(server, "support", calls(3, seed=1))
    background_tasks.follow_splits(server.installation)
    assert (ids_of(server, "routing") - set(routing), ids_of(server, "mood") - set(mood)) == ({later[0]}, {later[1]})


@pytest.mark.slow
def test_the_apps_calls_reach_the_new_takeovers_however_they_named_the_old_one(serve, monkeypatch):
    monkeypatch.setattr(takeover, "draw", lambda: 0.999)
    with ScriptedUpstream(lambda body: "cards") as upstream:
        server = serve(upstreams=[{"name": "one", "base_url": upstream.base_url, "models": ["paid"]}])
        mixed(server, takeover={"model": "paid", "intercept": True})
        split(server)

        def source_of(system, model, **headers):
            asked = {"model": model, "messages": prompted("Help me", system)}
            reply = server.request("POST", "/v1/chat/completions", asked, headers=headers)
            return server.loop.get_trace(reply.headers["X-Loop-Sample-Id"])["deployment_id"]

        header = {"X-Loop-Pipeline": "support"}
        for system, slug in ((ROUTING, "routing"), (MOOD, "mood")):
            ways = source_of(system, "paid"), source_of(system, "paid", **header), source_of(system, "loop-support")
            assert ways == (slug,) * 3
        assert source_of(SUMMARY, "paid", **header) == "support"
        assert server.call("GET", "/api/loop/pipelines/mood/takeover")["interception"]["state"] == "on"
        assert len(ids_of(server, "support")) == 67

        def traced_to(system, question, **headers):
            server.call("POST", "/v1/traces", export(span(genai(question, "cards", system))), headers=headers)
            return [
                one["deployment_id"] for one in server.call("GET", "/api/loop/traces", params={"q": question})["traces"]
            ]

        assert traced_to(ROUTING, "Traced first") == traced_to(ROUTING, "Traced next", **header) == ["routing"]
        assert traced_to(SUMMARY, "Traced third", **header) == ["support"]
        server.call("PUT", "/api/loop/configs/mood", {"enabled": False})
        assert traced_to(MOOD, "Traced last", **header) == []


@pytest.mark.slow
def test_the_command_asks_first_and_switches_no_source_on(server):
    mixed(server)
    server.call("PUT", "/api/loop/configs/support", {"enabled": False, "retention_days": 7})
    assert "--yes" in server.cli("pipelines", "split", "support").stderr
    made = json.loads(server.cli("pipelines", "split", "support", "--yes", "--json").stdout)["pipelines"]
    sources = [server.loop.get_config(one["own_tag"]) for one in made]
    assert [(one["enabled"], one["retention_days"]) for one in sources] == [(False, 7)] * 2
