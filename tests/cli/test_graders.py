"""Graders, alternatives, and the methods that learn from them."""

import json
from typing import get_args

import pytest

from tests.support.lessons import lesson, row, teach
from tuneloop.cli import graders as graders_command
from tuneloop.evaluation.grader_rules import Rule
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.operations import background_tasks

pytestmark = pytest.mark.slow

SCHEMA = {"type": "object", "required": ["größe"]}


@pytest.fixture
def schema(tmp_path):
    file = tmp_path / "schema.json"
    file.write_text(json.dumps(SCHEMA, indent=2, ensure_ascii=False), encoding="utf-8-sig", newline="\r\n")
    return file


def test_every_kind_of_rule_is_made_and_put_in_words(server, cli, schema):
    made = {
        'says "a" and says "b" and does not say "c"': ["--require", "a", "--require", "b", "--forbid", "c"],
        "matches ^a, where the question matches b": ["--pattern", "^a", "--when", "b"],
        "does not match a+ in any case": ["--not-pattern", "a+", "--ignore-case"],
        "is JSON that keeps to a schema": ["--schema", schema],
        "gives 0, within 0.5": ["--number", 0, "--tolerance", 0.5],
        "gives the right answer's number, within 5%": ["--number", "right", "--tolerance-percent", 5],
        "calls refund, with arguments that keep to a schema": ["--tool", "refund", "--arguments-schema", schema],
        "is the right answer": ["--right-answer"],
    }
    for number, (words, flags) in enumerate(made.items()):
        assert words in cli("graders", "create", f"rule {number}", *flags).out
    rules = [one["rule"] for one in cli.json("graders", "list")["graders"]]
    kinds = {get_args(kind.model_fields["kind"].annotation)[0] for kind in get_args(get_args(Rule)[0])}
    assert {rule["kind"] for rule in rules} == kinds == set(graders_command._KINDS)
    assert rules[3]["schema"] == rules[6]["arguments_schema"] == SCHEMA
    assert "größe" in cli("graders", "show", "RULE 3").out


def test_a_wrong_rule_says_what_to_type(server, cli, tmp_path):
    files = {"broken": b'{\n"type": }', "list": b"[]", "latin": b'{\n"\xe9": 1}', "wide": "{}".encode("utf-16-le")}
    for name, content in (files | {"empty": b"\n"}).items():
        (tmp_path / name).write_bytes(content)
    for words, flags in {
        "--require, --forbid": [],
        "different kinds": ["--require", "a", "--tolerance", 1],
        "--tolerance needs --number": ["--tolerance", 1],
        "one pattern": ["--pattern", "a", "--not-pattern", "b"],
        "at character 2": ["--pattern", "a(b"],
        "such as 1234.5": ["--number", "1,5"],
        "such as 1234.5,": ["--number", "nan"],
        "No such file": ["--schema", tmp_path / "none"],
        "line 2 column 9": ["--schema", tmp_path / "broken"],
        "a JSON object": ["--schema", tmp_path / "list"],
        "not UTF-8 text at line 2": ["--schema", tmp_path / "latin"],
        "NUL bytes": ["--schema", tmp_path / "wide"],
        "is empty": ["--schema", tmp_path / "empty"],
    }.items():
        ran = cli.run("graders", "create", "Rule", *flags)
        assert (ran.code, ran.out) == (1, "") and words in ran.err
    assert "no grader yet" in cli("graders", "list").err


def test_a_grader_is_previewed_edited_and_deleted(server, cli):
    server.pipeline()
    good, bad = teach(server, [row("cards one", "about_cards"), row("loans one", "So sorry.")])
    ran = cli("graders", "preview", "support", "--forbid", "so sorry")
    assert (ran.row(good)[1], ran.row(bad)[1]) == ("passed", "failed") and "1 passed, 1 failed" in ran.out
    assert "tuneloop graders create NAME --forbid 'so sorry'" in ran.err
    cli("graders", "create", "Polite", "--forbid", "sorry", "--when", "cards", "--tag", "support", "--weight", 2)
    assert cli("graders", "preview", "--grader", "polite", "--sample", bad).row(bad)[1] == "skipped"
    assert "nothing was written" in cli("samples", "grade", bad).out

    now = cli.json("graders", "edit", "polite", "--require", "about", "--reset", "when", "--reset", "tag")["grader"]
    assert now["rule"] == {"kind": "phrases", "required": ["about"], "forbidden": ["sorry"]}
    assert (now["when"], now["tags"], now["weight"]) == (None, [], 2)
    assert cli("samples", "grade", bad).row("Polite") == ["Polite", "failed"]
    assert '0.000 by the graders. Polite: It lacks "about".' in cli("samples", "show", bad).out
    assert cli.json("graders", "edit", "polite", "--reset", "forbid")["grader"]["rule"]["forbidden"] == []
    assert cli.json("graders", "edit", "polite", "--right-answer")["grader"]["rule"] == {"kind": "right_answer"}

    cli("pipelines", "edit", "support", "--grader", "polite")
    assert "--reset" in cli.run("graders", "delete", "polite", "--yes").err
    cli("pipelines", "edit", "support", "--reset", "grader")
    cli("graders", "delete", "polite", "--yes")
    assert cli.run("graders", "show", "polite").code == 4


def test_alternatives_make_pairs_that_export_for_dpo(server, cli, tmp_path):
    server.pipeline()
    first, second, _ = server.loop.import_into_pipeline("support", lesson("cards", 3))["trace_ids"]
    cli("datasets", "create", "All")
    out = tmp_path / "pairs.jsonl"
    refused = cli.run("datasets", "export", "all", "--format", "dpo", "--out", out)
    assert refused.code == 1 and "3 samples left out" in refused.err and not out.exists()

    assert "No grader applies" in cli("alternatives", "add", first, "-", piped="Go away.\n").out
    cli("graders", "create", "Topic", "--require", "about")
    cli("alternatives", "score", "--sample", first)
    cli("pipelines", "edit", "support", "--grader", "topic")
    assert DEFAULT_MODEL in cli("alternatives", "generate", "support", "--sample", second, "--count", 2).out
    background_tasks.work_on_runs(server.installation)
    assert cli("runs", "items").row("1")[1:6] == [second, "too", "low", "unreviewed", "0.000"]
    (worse,) = cli.json("alternatives", "list", first)["candidates"]
    assert f"prefer its own answer to {worse['id']}" in cli("alternatives", "list", first).out
    assert "Go away." in cli("samples", "show", first).out

    ran = cli("datasets", "export", "all", "--format", "dpo")
    rejected = {json.loads(line)["rejected"][0]["content"] for line in ran.out.splitlines()}
    assert rejected == {"Go away.", "I am not sure."} and "1 sample left out. They have no correction" in ran.err
    saved = cli.json("datasets", "export", "all", "--format", "dpo", "--out", out, "--limit", 1)
    assert (saved["samples"], saved["rows"], saved["left_out"][0]["code"]) == (3, 1, "no_pair")

    assert cli.run("alternatives", "delete", second, worse["id"], "--yes").code == 4
    assert "0.25" in cli("alternatives", "rate", first, worse["id"], 0.25).out
    cli("alternatives", "delete", first, worse["id"], "--yes")
    added = cli.json("alternatives", "add", first, "--call", 'refund={"order": 7}', "--score", 0)["candidate"]
    assert (added["rating"]["source"], added["tool_calls"][0]["function"]["name"]) == ("human", "refund")
    assert len(cli.json("alternatives", "list", first)["candidates"]) == 1


def test_the_method_that_suits_is_suggested_and_trained_by(server, cli):
    server.pipeline()
    server.loop.import_into_pipeline("support", lesson("cards", 100))
    cli("graders", "create", "Topic", "--require", "about")
    assert "--grader NAME" in cli("pipelines", "edit", "support", "--method", "grpo").err
    cli("pipelines", "edit", "support", "--reset", "method", "--grader", "topic")
    ran = cli("status", "support")
    assert "sft 0, dpo 0, kto 0, grpo 100" in ran.out and ran.row("suits best")[2] == "grpo."
    assert "tuneloop pipelines edit support --method grpo" in ran.err
    cli("pipelines", "edit", "support", "--method", "grpo")
    server.work()
    ran = cli("trainings", "show", "support")
    assert ran.row("method") == ["method", "grpo"] and ran.row("Topic") == ["Topic", "says", '"about"', "1"]
