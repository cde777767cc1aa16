"""Reading trainings and deciding on them; benchmarks and aliases."""

import pytest

from tests.support.lessons import SECOND_MODEL, ask, learn_again, learn_nothing, lesson, teach, train_on
from tuneloop.prompts.conversation import Answer

pytestmark = pytest.mark.slow


@pytest.fixture
def two_versions(server):
    """v2 learns loans, and gets one question about cards wrong."""
    server.pipeline()
    first = train_on(server, "cards")
    spoiled = server.loop.list_evaluation_items(first["evaluation_id"])["items"][0]["prompt"][0]["content"]
    server.engine.script = lambda weights, prompt: (
        Answer("about_loans") if prompt.question == spoiled and first["run_id"] not in str(weights.adapter) else None
    )
    assert train_on(server, "loans", 400)["version"] == 2
    return spoiled


def test_a_training_is_named_as_people_see_it(cli, two_versions):
    first = cli.json("trainings", "list", "support")["runs"][-1]["id"]
    for words in (["support", 1], ["Support", "#1"], ["support#1"], ["support", "V1"], ["support", first], [first]):
        assert cli.json("trainings", "show", *words)["run"]["id"] == first
    assert cli.json("trainings", "show", "support")["run"]["attempt_no"] == 2
    for words in (["support", 3], ["support", "v0"], ["support", "x"], ["none"], [""], ["support/attempts"]):
        assert cli.run("trainings", "show", *words).code == 4
    listed = cli("trainings", "list", "--limit", 1)
    assert listed.row("support")[:5] == ["support", "2", "went", "live", "v2"] and "Showing 1 of 2" in listed.err


def test_what_got_worse(cli, two_versions):
    assert cli("trainings", "show", "support").row("label") == ["label", "about_cards", "30", "30", "29"]
    assert "--only worse" in cli("trainings", "answers", "support").err
    worse = cli("trainings", "answers", "support", "--only", "worse")
    assert worse.row("cards") == [*two_versions.split(), "about_cards", "about_cards", "about_loans"]
    assert "It is not the right label" in cli("trainings", "answers", "support", "--only", "wrong", "--full").out
    assert cli.json("trainings", "answers", "support", "--search", "LOANS CASE")["total"] == 20
    compared = cli("trainings", "compare", "support", "v1", "--only", "lower")
    assert "higher on 0, lower on 1 and the same on 29" in compared.out
    assert compared.row("cards") == [*two_versions.split(), "about_cards", "about_cards", "about_loans"]


def test_aliases_and_rolling_back(server, cli, two_versions):
    cli("aliases", "set", "shop/stable", "support")
    assert "It pointed at support v2" in cli("aliases", "set", "shop/stable", "support", "v1").out
    assert cli("aliases", "list").row("shop")[:3] == ["shop/stable", "support", "v1"]
    assert "by v1" in cli("ask", "shop/stable", "cards").err
    cli("aliases", "delete", "shop/stable", "--yes")
    assert ask(server, "cards", "shop/stable").status_code == 404

    assert "#2 (v2) of support" in cli.run("trainings", "rollback", "support").err
    assert "v1 answers to loop-support" in cli("trainings", "rollback", "support", "--yes", "--reason", "odd").out
    assert "rolled back" in cli("trainings", "list").out
    assert "No earlier version" in cli.run("trainings", "rollback", "support").err


def test_promoting_and_rejecting(server, cli):
    server.pipeline(promotion={"policy": "manual"})
    learn_nothing(server)
    train_on(server, "cards")
    assert "--force" in cli.run("trainings", "promote", "support").err
    assert "--yes" in cli.run("trainings", "promote", "support", "--force").err
    assert "Rejected: training #1" in cli("trainings", "reject", "support", "-y").out
    assert "never went live" in cli.run("aliases", "set", "mine", "support", 1).err
    train_on(server, "loans")
    assert "Went live as v1" in cli("trainings", "promote", "support", "--force", "--yes").out
    learn_again(server)
    train_on(server, "fees", 400)
    assert cli.json("trainings", "promote", "support")["run"]["version_no"] == 2


def test_cancelling_and_testing_again(server, cli):
    server.pipeline()
    teach(server, lesson("cards", 100))
    server.step(*server.start_trainings(), "train")
    assert "tuneloop watch support 1" in cli("trainings", "show", "support").err
    assert "has not been tested" in cli.run("trainings", "answers", "support").err
    cli("trainings", "cancel", "support", "--yes")
    assert "tuneloop trainings retest support 1" in cli("trainings", "show", "support").err
    cli("trainings", "retest", "support")
    server.work()
    assert "Went live as v1" in cli("watch").out


def test_benchmarks(server, cli):
    server.pipeline()
    older, newer = teach(server, lesson("cards", 25, 1000)), teach(server, lesson("cards", 20, 2000))
    cli("benchmarks", "create", "Hard ones", "support", "--size", 20)
    cli("benchmarks", "create", "Picked", "--check", "exact", *(f"--sample={one}" for one in older))
    frozen = cli.json("benchmarks", "questions", "hard ONES")["items"]
    assert {one["source_trace_id"] for one in frozen} == set(newer)
    assert "about_cards" in cli("benchmarks", "questions", "Picked").out
    for name in ("Hard ones", "Picked"):
        cli("benchmarks", "attach", name, "support")
    assert cli("benchmarks", "attach", "Picked", "support", "--priority", 1).row("1") == ["1", "Picked", "25", "exact"]

    train_on(server, "cards")
    assert cli("benchmarks", "show", "Picked").row("Support") == ["Support", "1", "v1", "1.000", "0.000", "+1.000"]
    assert "On Picked the score changed by +1.000" in cli("watch").out
    assert cli.json("trainings", "answers", "support", "--benchmark", "Picked")["total"] == 25
    assert "Picked" in cli("trainings", "compare", "support", 1, 1).out
    cli("benchmarks", "detach", "Hard ones", "support")
    cli("benchmarks", "retire", "Picked", "--yes")
    assert "No benchmark is attached" in cli("benchmarks", "list", "support").err
    assert "retired" in cli("benchmarks", "list").row("Picked")

    teach(server, lesson("cards", 25, 3000))
    cli("benchmarks", "create", "Picked", "support", "--size", 25)
    chosen = {one["source_trace_id"] for one in cli.json("benchmarks", "questions", "Picked")["items"]}
    learned = {
        one["id"]
        for one in cli.json("samples", "list", "support", "--limit", 500)["traces"]
        if one["state"]["state"] in ("learned", "held_back")
    }
    assert len(chosen) == 25 and learned and not chosen & learned


def test_a_benchmark_is_not_made_of_the_held_back_samples(server, cli):
    server.pipeline()
    train_on(server, "cards")
    refused = cli.run("benchmarks", "create", "Mine", "support")
    assert refused.code == 1 and "neither trains nor is tested on, and there are 0" in refused.err


def test_ask_keeps_the_system_prompt_of_the_good_samples_after_a_call_without_it(server, cli):
    server.pipeline()
    system = {"role": "system", "content": "Route it."}
    teach(server, [{"messages": [system, *one["messages"]]} for one in lesson("cards", 100)])
    server.work()
    cli("ask", "support", "cards please", "--system", "", "--save")
    cli("ask", "support", "cards please")
    assert server.engine.asked[-1][1].messages[0] == system


def test_a_pipeline_that_learns_from_the_model_asks_for_calls(server, cli, monkeypatch):
    cli("pipelines", "create", "Triage", "--takeover", SECOND_MODEL, "--learn-from-model")
    monkeypatch.setenv("TUNELOOP_URL", f"{server.url}/v1/")  # As an app has it.
    shown = cli("status", "triage")
    assert "Go on sending calls to loop-triage" in shown.out and "tuneloop takeover triage" in shown.err
