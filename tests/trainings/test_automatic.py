"""A pipeline that names no model, and the encoders that it or a person chooses."""

from dataclasses import replace
from datetime import timedelta

import pytest

from tests.support import triage
from tests.support.lessons import SECOND_MODEL, ask, ids_in, lesson, refusal, row, said, teach, trainings
from tests.support.scripted_engine import IGNORANT
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.models.encoder.bases import AUTOMATIC, ENGLISH, MULTILINGUAL
from tuneloop.pipelines import selection
from tuneloop.prompts.conversation import Answer
from tuneloop.store.queries import from_json, to_json
from tuneloop.trainings import records
from tuneloop.trainings.planning import next_step

PIPELINE = "/api/loop/pipelines/support"


def labels(count, start=0, topics=("cards", "loans", "fees")):
    return [lesson(topics[number % len(topics)], 1, number)[0] for number in range(start, start + count)]


def prose(count, start=0):
    return [
        row(f"topic{n % 3} case {n}", f"Dear customer {n}, we have looked into this and will write again on day {n}.")
        for n in range(start, start + count)
    ]


def automatic(server, **settings):
    return server.call("POST", "/api/loop/pipelines", {"name": "Support", **settings})["pipeline"]


def shown(server):
    return server.call("GET", PIPELINE)["pipeline"]


def learn(server, rows):
    teach(server, rows)
    server.work()
    return trainings(server)


def stored(server):
    with server.installation.db.reading() as conn:
        return records.of_pipeline(conn, shown(server)["rule_id"])


def everything(job):
    return {one.prompt.question for one in [*job.rows, *job.validation]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "settings", "model", "why"),
    [
        (labels(5), {}, DEFAULT_MODEL, "too few right answers"),
        (labels(60), {}, AUTOMATIC.id, "set of labels"),
        (prose(60), {}, DEFAULT_MODEL, "answers are free text"),
        (triage.tickets(60), {}, DEFAULT_MODEL, "field reason is free text"),
        (triage.tickets(60), {"test": {"fields": {"reason": "ignore"}}}, AUTOMATIC.id, "chosen or copied"),
        (labels(60), {"training": {"method": "kto"}}, DEFAULT_MODEL, "kto needs a decoder"),
        (labels(60), {"model": {"id": SECOND_MODEL}}, SECOND_MODEL, "names it"),
        (labels(60), {"training": {"lora_rank": 8}}, AUTOMATIC.id, "no use for training.lora_rank"),
    ],
)
def test_the_model_follows_the_task(server, rows, settings, model, why):
    automatic(server, **settings)
    teach(server, rows)
    pipeline = shown(server)
    assert (pipeline["base_model_id"], why in pipeline["model_reason"]) == (model, True)


def test_a_training_freezes_its_task_and_keeps_its_trials(server):
    triage.report_trials(server)
    automatic(server, test={"fields": {"reason": "ignore"}})
    learn(server, triage.tickets())
    server.call("PUT", PIPELINE, {"test": None})
    (training,), (job,) = stored(server), server.engine.jobs
    assert (job.task, job.start.base, job.recipe) == (training.plan.task, AUTOMATIC, training.plan.recipe)
    assert {one.name: one.rule for one in job.task.fields} == {"team": None, "reason": "ignore"}
    assert list(training.result.trials) == triage.TRIALS
    with server.installation.db.reading() as conn:
        (trained,) = [event.reason for event in records.timeline(conn, training) if event.state == "trained"]
    assert trained.startswith("It tried 2 of 3 candidates on 70 samples")
    assert shown(server)["base_model_id"] == DEFAULT_MODEL


def test_the_automatic_encoder_takes_the_operators_folder(serve, tmp_path):
    folder = tmp_path / "english"
    folder.mkdir()
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        (folder / name).write_text('{"model_type": "bert"}')
    server = serve(models=[{"id": ENGLISH.id, "path": folder}])
    automatic(server)
    learn(server, labels(100))
    (job,) = server.engine.jobs
    assert (job.recipe.english.path, job.recipe.multilingual) == (str(folder), MULTILINGUAL)


def test_a_wrong_folder_for_the_automatic_encoder_is_told(serve, tmp_path):
    server = serve(models=[{"id": MULTILINGUAL.id, "path": tmp_path / "mistyped"}])
    automatic(server)
    assert learn(server, labels(100)) == []
    assert "correct its path under [[models]]" in shown(server)["next_reason"]


def test_what_the_last_release_stored_still_loads(server):
    server.pipeline()
    learn(server, labels(100))
    plan = stored(server)[0].plan
    old = to_json(plan)
    del old["task"], old["base"]["kind"]
    loaded = from_json(records.Plan, old)
    assert (loaded.base, loaded.recipe, loaded.task) == (plan.base, plan.recipe, None)
    with server.installation.db.writing() as conn:
        records.update(conn, stored(server)[0], plan=old)
    second = learn(server, labels(60, 100, ["rates"]))[-1]
    assert (second["lineage"]["built_on"], shown(server)["revision"]) == ([1], 1)


def test_an_encoder_learns_every_sample_each_time(server):
    automatic(server, holdout={"percent": 20}, training={"replay_percent": 0})
    learn(server, labels(100))
    server.engine.script = lambda weights, prompt: Answer(IGNORANT)
    learn(server, labels(50, 100, ["rates"]))
    server.engine.script = lambda weights, prompt: None
    lineage = learn(server, labels(50, 150, ["limits"]))[-1]["lineage"]
    first, second, third = server.engine.jobs
    assert everything(first) < everything(second) < everything(third)
    assert third.start.adapter is None
    assert [lineage[f"{which}_samples"] for which in ("new", "carried", "replayed")] == [40, 40, 70]
    assert (lineage["carried_from_attempts"], lineage["built_on"], lineage["trained_from"]) == ([2], [], "base")
    assert lineage["from_base_reason"] == "model_cannot_build_on"
    assert [said(ask(server, topic)) for topic in ("cards", "limits")] == ["about_cards", "about_limits"]


def test_an_encoder_is_rebuilt_without_a_deleted_sample(server):
    automatic(server)
    (first,) = learn(server, labels(100))
    server.loop.delete_trace(min(ids_in(server, first, "train")))
    server.work()
    before, after = server.engine.jobs
    assert (after.start.base, len(everything(before) - everything(after))) == (AUTOMATIC, 1)
    assert shown(server)["live_version"] == 2


def test_the_kind_changes_with_the_task(server):
    automatic(server)
    learn(server, labels(100))
    last = learn(server, prose(100))[-1]
    assert [job.start.base.id for job in server.engine.jobs] == [AUTOMATIC.id, DEFAULT_MODEL]
    assert (server.engine.jobs[1].start.adapter, last["lineage"]["trained_from"]) == (None, "base")


def test_a_sample_too_long_for_a_decoder_is_used_by_an_encoder(server):
    server.engine.fits = lambda base, example: base.kind == "encoder" or len(example.prompt.question) < 700
    automatic(server)
    teach(server, labels(40) + [row(f"cards {n} " + "and more " * 100, "about_cards") for n in range(10)])
    counts = [shown(server)["minimums"]["have"]]
    for model in ({"id": DEFAULT_MODEL}, {"id": ENGLISH.id}):
        counts.append(server.call("PUT", PIPELINE, {"model": model})["pipeline"]["minimums"]["have"])
    assert counts == [50, 40, 50]


def test_looking_reads_no_sample_until_many_have_changed(serve, monkeypatch):
    server = serve(floors={"first_train": 5000})
    automatic(server)
    teach(server, labels(400))
    assert shown(server)["base_model_id"] == AUTOMATIC.id
    read, examples = [], selection.examples
    monkeypatch.setattr(selection, "examples", lambda *given: read.append(len(given[2])) or examples(*given))
    for start, count, expected in ((400, 19, []), (419, 1, [420])):
        teach(server, labels(count, start))
        server.start_trainings()
        server.start_trainings()
        assert read == expected


def test_an_untrained_encoder_does_not_answer(server):
    listed = {one["id"] for one in server.call("GET", "/v1/models")["data"]}
    assert (DEFAULT_MODEL in listed, listed & {AUTOMATIC.id, ENGLISH.id}) == (True, set())
    reply = ask(server, "cards", model=ENGLISH.id)
    assert (reply.status_code, "only once it is trained" in reply.text) == (404, True)


@pytest.mark.parametrize("role", ["model", "challenger_model"])
def test_an_encoder_is_refused_where_a_decoder_is_known_to_be_needed(server, role):
    encoder = {role: {"id": ENGLISH.id}}
    by_dpo = server.request("POST", "/api/loop/pipelines", {"name": "B", "training": {"method": "dpo"}} | encoder)
    assert (by_dpo.status_code, "dpo needs a decoder" in by_dpo.text) == (422, True)
    automatic(server)
    teach(server, triage.tickets(60))
    assert "field reason is free text" in server.request("PUT", PIPELINE, encoder).text
    server.call("PUT", PIPELINE, encoder | {"test": {"fields": {"reason": "ignore"}}})
    assert server.request("PUT", PIPELINE, {"test": None}).status_code == 422


def test_a_named_encoder_holds_once_the_task_proves_to_be_text(server):
    automatic(server, model={"id": ENGLISH.id})
    assert learn(server, prose(100)) == []
    refused = refusal(server.loop.run_pipeline, "support")
    assert (refused.code, refused.message) == ("MODEL_NOT_TRAINABLE", shown(server)["next_reason"])
    assert "free text, which needs a decoder" in refused.message
    server.call("PUT", PIPELINE, {"use_case": "It can still be edited."})
    server.call("PUT", PIPELINE, {"model": None})
    assert len(server.start_trainings()) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("second", "why"), [(ENGLISH.id, "needs a decoder"), (DEFAULT_MODEL, "only repeat")])
def test_a_second_model_that_is_of_no_use_sits_out(server, second, why):
    automatic(server, challenger_model={"id": second})
    assert len(learn(server, prose(100))) == 1
    state = shown(server)["second_model"]
    assert (state["state"], why in state["reason"]) == ("skipped", True)


@pytest.mark.slow
def test_a_winning_second_model_leaves_the_main_one_automatic(server):
    automatic(server, challenger_model={"id": SECOND_MODEL})

    def encoders_miss_cards(weights, prompt):
        return Answer(IGNORANT) if weights.base.kind == "encoder" and "cards" in prompt.question else None

    server.engine.script = encoders_miss_cards
    main, second = learn(server, labels(100))
    pipeline = shown(server)
    assert (main["version"], second["version"], pipeline["revision"]) == (1, 2, 1)
    assert (pipeline["base_model_id"], pipeline["challenger_model"]["id"]) == (AUTOMATIC.id, SECOND_MODEL)
    assert learn(server, labels(60, 100))[-1]["lineage"]["built_on"] == [2]

    server.loop.delete_trace(min(ids_in(server, second, "train")))
    server.work()
    assert [job.start.base.id for job in server.engine.jobs[2:]] == [AUTOMATIC.id, SECOND_MODEL, SECOND_MODEL]


@pytest.mark.slow
def test_without_floors_labels_train_at_300_and_at_each_30_percent_more(serve):
    server = serve(floors={})
    assert "If its answers prove to be labels or fields, 300 are enough." in automatic(server)["next_reason"]
    have, held = 0, []
    for done, due in enumerate((300, 390, 507)):
        assert len(learn(server, labels(due - have - 1, have))) == done
        assert shown(server)["minimums"]["short"] == 1
        held.append(learn(server, labels(1, due - 1))[done]["holdout_rows"])
        have = due
    assert held == [100, 127, 162]


def test_whole_conversations_do_not_delay_the_first_training(serve):
    server = serve(floors={})
    automatic(server)
    assert len(learn(server, [one | {"conversation_id": f"c{n // 15}"} for n, one in enumerate(labels(300))])) == 1
    assert trainings(server)[0]["holdout_rows"] == 105


@pytest.mark.slow
@pytest.mark.parametrize(
    ("floors", "settings", "rows", "need"),
    [
        ({"first_train": 1000}, {}, labels(60), 1100),
        ({"held_back": 30}, {}, labels(60), 230),
        ({"new_samples": 5}, {}, labels(60), 300),
        ({}, {}, prose(60), 1100),
        ({}, {"model": {"id": DEFAULT_MODEL}}, labels(60), 1100),
    ],
)
def test_a_floor_that_is_set_holds_and_a_decoder_keeps_its_own(serve, floors, settings, rows, need):
    server = serve(floors=floors)
    automatic(server, **settings)
    teach(server, rows)
    assert shown(server)["minimums"]["needed"] == need


@pytest.mark.slow
@pytest.mark.parametrize(("floors", "made"), [({}, 2), ({"new_samples": 20}, 1)])
def test_growth_and_not_the_day_paces_what_a_paid_model_teaches(serve, judge, floors, made):
    upstreams = [{"name": "paid", "base_url": judge.base_url, "models": ["teacher"]}]
    server = serve(floors=floors | {"first_train": 40, "held_back": 30}, upstreams=upstreams)
    automatic(server, takeover={"model": "teacher", "learn_from_model": True})
    for start, count in ((0, 70), (70, 30)):
        server.loop.import_into_pipeline("support", labels(count, start), model="teacher")
        server.work()
    assert len(trainings(server)) == made


def test_a_low_floor_waits_for_the_next_page(serve, monkeypatch, wait):
    monkeypatch.setattr(next_step, "PAGE_DELAY", timedelta(hours=1))
    server = serve(floors={"held_back": 30})
    automatic(server)
    assert learn(server, labels(230)) == []
    assert shown(server)["next_reason"] == "A training starts once the imports stop."
    wait(hours=1)
    assert len(server.start_trainings()) == 1


def test_a_feed_of_imports_that_never_stops_does_not_hold_a_training_for_ever(serve, monkeypatch, wait):
    monkeypatch.setattr(next_step, "PAGE_DELAY", timedelta(hours=1))
    monkeypatch.setattr(next_step, "LONGEST_PAGING", timedelta(hours=2))
    server = serve(floors={"held_back": 30})
    automatic(server)
    teach(server, labels(230))
    started = []
    for page in range(3):
        wait(minutes=50)
        teach(server, labels(1, 230 + page))
        started.append(len(server.start_trainings()))
    assert started == [0, 0, 1]


def test_samples_that_a_training_had_no_time_for_are_told(server):
    train = server.engine.train
    server.engine.train = lambda *given: replace(train(*given), no_time_for=20)
    automatic(server)
    (training,) = learn(server, labels(100))
    summary = stored(server)[0].result.summary(70)
    assert ("over 50 samples" in summary, "no time for 20 of its samples" in summary) == (True, True)
    warnings = server.loop.get_evaluation(training["evaluation_id"])["warnings"]
    assert "training_rows_left_out" in [one["code"] for one in warnings]


def test_a_training_that_the_last_release_planned_is_given_its_task(server):
    server.pipeline()
    teach(server, labels(100))
    server.start_trainings()
    (queued,) = stored(server)
    with server.installation.db.writing() as conn:
        records.update(conn, queued, plan=to_json(queued.plan) | {"task": None})
    server.work()
    assert (server.engine.jobs[0].task.kind, shown(server)["live_version"]) == ("label", 1)


def test_a_search_finds_a_pipeline_by_its_automatic_model(server):
    automatic(server)
    learn(server, labels(100))
    assert [server.call("GET", f"/api/loop/pipelines?q={q}")["total"] for q in ("encoder", "smol")] == [1, 0]
