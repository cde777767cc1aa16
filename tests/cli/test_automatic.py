"""The automatic model, the task and the rules for fields."""

import shlex

import pytest

from tests.support.lessons import SECOND_MODEL, lesson, teach
from tests.support.triage import report_trials, tickets
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.models.encoder.bases import AUTOMATIC


def edited(cli, *flags):
    return cli.json("pipelines", "edit", "support", *flags)["pipeline"]


@pytest.mark.slow
def test_the_model_is_automatic_unless_it_is_named(server, cli):
    assert "chooses its own model" in cli("pipelines", "create", "Support").out
    teach(server, lesson("cards", 50) + lesson("loans", 50))
    shown = cli("pipelines", "show", "support")
    assert shown.row("task")[1:] == ["label,", "one", "of", "2"] and AUTOMATIC.id in shown.out
    assert shown.row("base model")[-1] == "automatic"
    assert cli.json("alternatives", "generate", "support")["run"]["generation"]["model"] == DEFAULT_MODEL
    for back in (("--model", "automatic"), ("--reset", "model")):
        edited(cli, "--model", SECOND_MODEL)
        assert edited(cli, "--use-case", "Replies")["base_model_id"] == SECOND_MODEL
        assert edited(cli, *back)["model_automatic"]


def test_one_fields_rule_changes_without_the_others(server, cli):
    cli("pipelines", "create", "Support", "--field", "why=ignore", "--field", "a=b = Any-Order")
    assert edited(cli, "--field", "id=exact")["test"]["fields"] == {"why": "ignore", "a=b": "any_order", "id": "exact"}
    assert edited(cli, "--field", "a=b=automatic", "--field", "id=meaning")["test"]["fields"] == {
        "why": "ignore",
        "id": "meaning",
    }
    assert edited(cli, "--reset", "field")["test"]["fields"] == {}


def test_the_advised_command_leads_to_an_encoder_whose_trials_are_shown(server, cli):
    report_trials(server)
    cli("pipelines", "create", "Support")
    teach(server, tickets())
    (advised,) = [line for line in cli("status").err.splitlines() if "--field" in line]
    cli(*shlex.split(advised.partition("tuneloop ")[2]))
    assert cli("pipelines", "show", "support").row("reason") == ["reason", "free", "text", "ignore"]

    server.work()
    shown = cli("trainings", "show", "support")
    assert shown.row("all-MiniLM-L6-v2,")[1:] == ["frozen", "87.5%", "70", "3.0", "chosen"]
    assert "time budget" in " ".join(shown.row("Not tried")) and shown.row("kind of model")[-1] == "encoder"
    assert "rank" not in shown.row("recipe") and "None" not in shown.out
