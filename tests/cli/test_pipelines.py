"""Pipelines, sources and the takeover."""

from dataclasses import fields
from typing import get_args

import pytest

from tests.support.lessons import SECOND_MODEL, ask, train_on
from tests.support.samples import capture
from tests.support.templated import ASKING, EDITED, send, teach_template
from tests.support.upstream import ScriptedUpstream
from tests.takeover.conftest import App, paid_answer
from tuneloop.cli import options, pipeline_settings
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.models.interface import Method
from tuneloop.pipelines.declared import TrainingSettings
from tuneloop.samples.feedback import FeedbackStatus
from tuneloop.scoring import selection

EVERY_SETTING = f"""--second-model {SECOND_MODEL} --use-case routing --tag a --tag b --dataset recent --feedback good
--origin imported --answered-by gpt --since 2026-01-01 --until 2030-01-01 --no-auto-scoring --off --schedule monday
--hour 3 --max-versions 4 --epochs 2 --learning-rate 1e-4 --rank 8 --alpha 9 --replay 10 --seed 0 --policy manual
--held-back 20 --takeover {DEFAULT_MODEL} --mode full --max-error 0.1 --audit-percent 5 --learn-from-model
--intercept --method kto --grader polite --rubric tone --min-agreement 0.8 --field why=ignore""".split()
SETTINGS = (
    *("challenger_model", "use_case", "tags", "datasets", "conditions", "enabled", "train_when", "max_versions"),
    *("training", "promotion", "holdout", "takeover", "test"),
)


def test_the_options_keep_up_with_the_server():
    assert get_args(options.Method) == get_args(Method)
    assert options.MAX_RUN_SIZE == selection.MAX_SAMPLES
    assert set(options.Feedback) == set(get_args(FeedbackStatus))
    assert {f"training.{name}" for name in TrainingSettings.model_fields} <= pipeline_settings.OPTION_OF_FIELD.keys()
    assert {one.name for one in fields(pipeline_settings.PipelineOptions)} == {*pipeline_settings._PLACES, "hour"}


def test_every_setting_is_set_shown_and_reset(server, cli):
    cli("datasets", "create", "Recent")
    cli("graders", "create", "Polite", "--forbid", "sorry")
    cli("rubrics", "create", "Tone", "--dimension", "tone=Warm.", "--model", DEFAULT_MODEL)
    made = cli.json("pipelines", "create", "Support", *EVERY_SETTING)["pipeline"]
    training = {"epochs": 2, "learning_rate": 1e-4, "lora_rank": 8, "lora_alpha": 9, "replay_percent": 10, "seed": 0}
    takeover = {"model": DEFAULT_MODEL, "mode": "full", "max_error": 0.1, "audit_percent": 5, "learn_from_model": True}
    takeover["intercept"] = True
    assert (made["training"], made["takeover"]) == (training | {"method": "kto"}, takeover)
    shown = cli("pipelines", "show", "support").out
    for words in (SECOND_MODEL, "routing", "support, a, b", "Recent", "answered by gpt, since 2026-01-01", "seed 0"):
        assert words in shown
    assert all(words in shown for words in ("kto", "Polite", "Tone", "80.0%", "why=ignore"))
    assert "every Monday at 03:00 UTC" in cli("pipelines", "edit", "support", "--on").out

    resets = [word for name in pipeline_settings.RESETTABLE for word in ("--reset", name)]
    after, fresh = cli.json("pipelines", "edit", "support", *resets)["pipeline"], server.pipeline("Fresh")
    assert {name: after[name] for name in SETTINGS} == {name: fresh[name] for name in SETTINGS} | {"tags": ["support"]}


def test_an_edit_keeps_what_it_does_not_name(server, cli):
    cli("pipelines", "create", "Support", "--origin", "imported", "--epochs", 2, "--schedule", "friday", "--hour", 3)
    now = cli.json("pipelines", "edit", "support", "--since", "2026-02-01", "--rank", 8, "--hour", 0)["pipeline"]
    assert (now["conditions"]["origin"], now["conditions"]["from"][:10]) == ("imported", "2026-02-01")
    assert (now["training"]["epochs"], now["training"]["lora_rank"]) == (2, 8)
    assert now["train_when"]["schedule"] == {"every": "week", "weekday": 5, "hour_utc": 0}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "Name something"),
        (["--epochs", 99], "training.epochs is --epochs"),
        (["--mode", "full"], "takeover.model is --takeover"),
        (["--hour", 3], "--schedule daily"),
        (["--schedule", "sometimes"], "--schedule daily"),
        (["--reset", "colour"], "--reset takes"),
        (["--reset", "seed", "--seed", 1], "both"),
        (["--model", "nobody/none"], "tuneloop models"),
        (["--field", "reason"], "NAME=RULE"),
        (["--field", "reason=skip"], "any_order"),
        (["--field", "=ignore"], "NAME=RULE"),
        (["--max-error", "nan"], "JSON"),
    ],
)
def test_a_wrong_edit_says_what_to_type(server, cli, flags, words):
    server.pipeline()
    ran = cli.run("pipelines", "edit", "support", *flags)
    assert (ran.code, ran.out) == (1, "") and words in ran.err
    assert server.loop.get_pipeline("support")["revision"] == 1


def test_status_and_models(server, cli):
    server.pipeline()
    train_on(server, "cards")
    body = {"model": "loop-support", "messages": [{"role": "user", "content": "cards"}]}
    server.call("POST", "/v1/chat/completions", body, headers={"X-Loop-Pipeline": "support, suport"})
    ran = cli("status")
    assert ran.row("support")[:5] == ["support", "waiting", "v1", "1.000", "101"]
    assert "100 good, 1 unreviewed" in ran.out and "1 call for suport could not be saved" in ran.out
    assert "Review 1 sample: tuneloop review support" in ran.err
    assert "v1, as the model loop-support" in cli("status", "support").out
    assert cli.json("status")["pipelines"][0]["live_version"] == 1
    assert cli("models").row(DEFAULT_MODEL)[1:] == ["decoder", "0.135B", "recommended"]
    assert "first trains at 70 samples" in cli("models").out


def test_deleting_asks_first(server, cli):
    server.pipeline()
    train_on(server, "cards")
    unasked, declined = (
        cli.run("pipelines", "delete", "support"),
        cli.run("pipelines", "delete", "support", typed="n\n"),
    )
    assert (unasked.code, declined.code) == (1, 1)
    assert "--yes" in unasked.err and "loop-support stops answering" in declined.err
    assert ask(server, "cards").ok
    cli("pipelines", "delete", "support", typed="y\n")
    assert cli.json("pipelines", "list")["pipelines"] == []


def test_sources(server, cli, wait):
    name = "vendor/model 1"
    assert "this added it" in cli("sources", "set", name, "--on").out
    assert "this added it" not in cli("sources", "set", name, "--tag", "shop").out
    for days in (8, 1, 1):
        capture(server, source=name)
        wait(days=days)
    refused = cli.run("sources", "set", name, "--retention", 7, typed="n\n")
    assert "erases 1 sample now" in refused.err and refused.code == 1
    assert "2 samples will be erased at 7 days old" in " ".join(refused.err.split())
    assert "Add --yes" in cli.run("sources", "set", name, "--retention", 7).err
    assert server.loop.get_config(name)["retention_is_default"]
    assert "erases 1 sample now" in cli("sources", "set", name, "--retention", 7, "--no-keep-reviewed", "--yes").out
    cli("sources", "set", name, "--retention", 9, "--sample-rate", 0.5)
    assert cli("sources", "list").row("vendor")[2:7] == ["on", "50%", "9", "days", "shop"]
    source = cli.json("sources", "set", name, "--reset", "retention", "--reset", "tag", "--yes")["config"]
    assert (source["enabled"], source["retention_is_default"], source["tags"]) == (True, True, [])


@pytest.mark.slow
def test_the_takeover(serve, cli, monkeypatch):
    with ScriptedUpstream(paid_answer) as upstream:
        server = serve(upstreams=[{"name": "paid", "base_url": upstream.base_url, "models": ["paid"]}])
        app = App(server, upstream, monkeypatch).go_live(mode="shadow")
        assert "--mode guarded" in cli("takeover", "support").err
        cli("pipelines", "edit", "support", "--mode", "guarded")
        assert [app.call(topic)[0] for topic in ("hard", "easy")] == ["paid", "v1"]
        assert cli("ask", "support", "easy").out == "about_easy\n"

    ran = cli("takeover", "support")
    assert "v1 answers the 67% of calls" in ran.out and ran.row("audits") == ["audits", "30"]
    assert ran.row("100.0%") == ["100.0%", "33.3%", "-3.000"] and "--intercept" in ran.err
    assert all("v1 answers the 67% of calls" in cli("status", *slug).out for slug in ([], ["support"]))
    failed = cli("takeover", "support", "--wrong").out
    assert [failed.count(words) for words in ("hard case", "about_hard", "about_easy")] == [10] * 3
    assert cli("takeover", "support", "--audits", "--limit", 30).out.count("passed") == 20
    assert "tuneloop review support" in ran.err
    monkeypatch.setattr("typer.getchar", lambda: "q")
    assert "hard case" in cli("review", "support", typed="").out
    cli("pipelines", "edit", "support", "--reset", "takeover")
    assert "--takeover MODEL" in cli.run("takeover", "support").err


def test_the_template_and_adopting_near_misses(serve, cli):
    with ScriptedUpstream("other") as upstream:
        server = serve(upstreams=[{"name": "paid", "base_url": upstream.base_url, "models": ["paid"]}])
        made = cli("pipelines", "create", "Support", "--takeover", "paid", "--intercept")
        assert "the model paid, as today, and the header X-Loop-Pipeline: support" in made.out
        assert "no template yet" in cli("template", "support").out
        teach_template(server, server.installation, f"[bold]\x1b[2J {ASKING}")
        assert f"[bold]\\x1b[2J {ASKING}" in cli("template", "support").out
        for model in ("paid", "loop-support"):
            send(server, "Where is it", f"[bold]\x1b[2J {EDITED}", model)
    shown = cli("status", "support")
    assert ["system", "100", "5000"] in map(str.split, shown.out.splitlines())
    assert "1 call that nearly fit" in shown.out and "tuneloop takeover support --adopt" in shown.err
    assert "Up to 200 more" in cli("takeover", "support", "--adopt").out
    assert cli.json("takeover", "support", "--stop-adopting")["interception"]["adopting"] is None
