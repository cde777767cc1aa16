"""Samples, reviewing, datasets and asking."""

import json
import sys

import pytest

from tests.support.lessons import lesson, row, teach, train_on
from tests.support.scripted_engine import IGNORANT
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.prompts.conversation import Answer, tool_call

TOOL = {"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}


@pytest.fixture
def unreviewed(server):
    """Newest first, as they are listed."""
    server.pipeline()
    return server.loop.import_into_pipeline("support", lesson("cards", 5))["trace_ids"][::-1]


def newest_feedback(server, sample_id):
    return server.loop.get_trace(sample_id)["signals"][-1]


def test_listing_filters_searches_and_pages(server, cli, unreviewed):
    teach(server, lesson("loans", 250))
    assert cli("samples", "list", "--feedback", "unreviewed").row(unreviewed[0])[1:] == [
        *("unreviewed", "cards", "case", "4", "about_cards")
    ]
    assert [one["id"] for one in cli.json("samples", "search", "CARDS case 4", "support")["traces"]] == unreviewed[:1]
    page = cli.json("samples", "list", "--limit", 230, "--offset", 25)["traces"]
    assert len({one["id"] for one in page}) == 230 and page[-1]["id"] == unreviewed[-1]
    assert "No sample matches" in cli("samples", "list", "--since", "2099-01-01").err


def test_feedback_and_tags(server, cli, unreviewed):
    one = unreviewed[0]
    cli("samples", "feedback", one, "corrected", "-", "--reason", "typo", "--tag", "hard", piped="two\nlines\n")
    assert newest_feedback(server, one)["correction"] == "two\nlines"
    cli("samples", "feedback", one, "gold", "--call", 'refund={"order": 7}')
    shown = cli("samples", "show", one).out
    assert 'refund({"order":7})' in shown.replace('": ', '":') and "typo" in shown and "waiting" in shown
    assert "--call" in cli.run("samples", "feedback", one, "gold", "--call", "refund={").err
    assert "ANSWER" in cli.run("samples", "feedback", one, "corrected").err

    assert "topic=a/b" in cli("samples", "tag", one, "Urgent", "topic=a/b").out
    assert cli("samples", "tags").row("urgent") == ["urgent", "1"]
    assert cli("samples", "untag", one, "urgent", "hard", "topic=a/b").out == "Its tags: support.\n"


def test_feedback_shows_the_correction_that_it_would_replace(server, cli, unreviewed):
    one, marking = unreviewed[0], ("samples", "feedback", unreviewed[0], "good")
    held = server.loop.correct(one, "the right one")["id"]
    refused, declined = cli.run(*marking), cli.run(*marking, typed="n\n")
    assert refused.code == declined.code == 1 and f"--replaces {held}" in refused.err
    assert "the right one" in refused.err and "the right one" in declined.err
    assert "outranks it" in cli("samples", "feedback", one, "bad").out
    assert "the right one" in cli("samples", "list").out and "bad (outranked)" in cli("samples", "show", one).out
    cli(*marking, "--replaces", held)
    server.loop.correct(one, "another")
    assert "another" in cli("samples", "feedback", one, "corrected", "a third", typed="y\n").err
    assert newest_feedback(server, one)["correction"] == "a third"


def test_one_wrong_id_deletes_nothing(server, cli, unreviewed):
    assert cli.run("samples", "delete", *unreviewed, "smp_none", "--yes").code == 4
    assert cli.run("samples", "delete", *unreviewed).code == 1
    assert len(cli.json("samples", "delete", *unreviewed[:2], unreviewed[0], "--yes")["deleted"]) == 2
    assert server.loop.stats()["traces"] == 3


@pytest.fixture
def review(cli, monkeypatch):
    def run(keys, lines=""):
        pressed = iter(keys)
        monkeypatch.setattr("typer.getchar", lambda: next(pressed))
        return cli("review", "support", typed=lines)

    return run


def test_a_review(server, cli, unreviewed, review):
    assert "needs a terminal" in cli.run("review").err
    ran = review("xgbpgtcsq", "not ok!\nthe right one\n")
    by_feedback = [server.loop.get_trace(one)["feedback"] for one in unreviewed]
    assert by_feedback == ["good", "good", "corrected", "unreviewed", "unreviewed"]
    assert "Reviewed 3 samples: 2 good, 1 corrected" in ran.out
    assert "No sample is left" in review("sG").out


def test_a_review_shows_a_correction_before_it_drops_one(server, cli, unreviewed, monkeypatch):
    def keys():
        server.loop.correct(unreviewed[0], "theirs")
        yield from "g"  # The sample on the screen is stale.
        yield from "gn"
        assert server.loop.get_trace(unreviewed[0])["feedback"] == "corrected"
        yield from "gyq"

    monkeypatch.setattr("typer.getchar", keys().__next__)
    shown = cli("review", "support", typed="").out
    assert "has just corrected" in shown and shown.count("theirs") == 3
    assert server.loop.get_trace(unreviewed[0])["feedback"] == "good"


def test_a_refused_correction_is_kept_for_the_editor(server, review, monkeypatch):
    server.pipeline()
    (one,) = server.loop.import_into_pipeline("support", [row("When?", '{"days": 30}')])["trace_ids"]
    edit = "import sys; open(sys.argv[1], 'a').write('}')"
    monkeypatch.setenv("EDITOR", f'{sys.executable} -c "{edit}"')
    shown = review("ce", '{"days": 5\n').out
    assert "line 1 column 11" in shown and "What you wrote is kept" in shown
    assert newest_feedback(server, one)["correction"] == '{"days": 5}'


def test_a_review_outlasts_its_batches(server, unreviewed, review, monkeypatch):
    monkeypatch.setattr("tuneloop.cli.review._BATCH_SIZE", 2)
    assert "3 samples: 3 good" in review("sgsgg").out


def test_a_tool_call_is_corrected_in_an_editor(server, review, monkeypatch, tmp_path):
    server.pipeline()
    chat = row("refund it", None, tools=[TOOL])
    chat["messages"][-1]["tool_calls"] = [tool_call("refund", {"order": 7}, "c1")]
    (one,) = server.loop.import_into_pipeline("support", [chat])["trace_ids"]
    monkeypatch.setenv("EDITOR", str(tmp_path / "missing"))
    assert "Set EDITOR" in review("eq").out
    edit = "import sys, pathlib; file = pathlib.Path(sys.argv[1]); file.write_text(file.read_text().replace('7', '8'))"
    monkeypatch.setenv("EDITOR", f'{sys.executable} -c "{edit}"')
    review("e")
    (call,) = newest_feedback(server, one)["correction_tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"order": 8}


def test_a_dataset_exports_and_imports_back(server, cli, unreviewed, tmp_path):
    teach(server, lesson("größe", 3))
    assert cli.json("datasets", "preview", "--feedback", "good")["samples"] == 3
    cli("datasets", "create", "Best", "--tag", "support", "--feedback", "good", "--since", "2099-01-01")
    assert "3 samples: 3 good" in cli("datasets", "edit", "best", "--reset", "since", "--name", "Good ones").out
    assert (
        "tag support, feedback good" in cli("datasets", "list").out
        and "3 good" in cli("datasets", "show", "good ones").out
    )

    out = tmp_path / "good.jsonl"
    assert cli.json("datasets", "export", "Good ones", "--out", out)["samples"] == 3
    assert cli("datasets", "export", "Good ones").out == out.read_text()
    assert "File exists" in cli.run("datasets", "export", "Good ones", "--out", out).err and out.stat().st_size
    server.pipeline("Other")
    summary = cli.json("import", "other", out)
    assert (summary["imported"], summary["reviewed"], summary["refused_reasons"]) == (3, 3, [])
    cli("datasets", "delete", "Good ones", "--yes")
    assert cli.run("datasets", "show", "Good ones").code == 4


def test_a_version_is_asked_under_the_system_prompt_that_it_learned(server, cli):
    server.pipeline()
    assert cli.run("ask", "support", "cards").code == 4
    system = {"role": "system", "content": "Route it."}
    teach(server, [{"messages": [system, *one["messages"]]} for one in lesson("cards", 100)])
    server.work()

    def last_asked():
        return [message["content"] for message in server.engine.asked[-1][1].messages]

    assert cli("ask", "loop-support", "-", piped="cards?\tcards\n").out == f"{IGNORANT}\n"
    assert last_asked() == ["Route it.", "cards?\tcards"]
    assert cli("chat", "support", "--system", "", piped="cards\n\ncards two\n").out == "about_cards\n" * 2
    assert last_asked() == ["cards", "about_cards", "cards two"]
    assert cli("ask", DEFAULT_MODEL, "cards").out == cli("ask", "support", "cards", "--model", DEFAULT_MODEL).out
    assert server.loop.stats()["traces"] == 100
    saved = cli.json("ask", "support", "cards", "--save")
    assert (saved["answered_by"], server.loop.get_trace(saved["sample_id"])["completion"]) == ("v1", "about_cards")


def test_an_apps_key_can_ask_and_tool_calls_are_shown(server, cli, monkeypatch):
    server.pipeline()
    train_on(server, "cards")
    teach(server, [row("refund it", "Done.", tools=[TOOL])])
    server.engine.script = lambda weights, prompt: Answer("", [tool_call("refund", {}, "c1")]) if prompt.tools else None
    assert cli("ask", "support", "refund it").out == "refund({})\n"
    monkeypatch.setenv("TUNELOOP_API_KEY", cli("keys", "create", "app").out.strip())
    assert cli("ask", "loop-support", "cards").out == "about_cards\n"
