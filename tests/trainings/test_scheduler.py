from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from tests.support.lessons import (
    ask,
    ids_in,
    learn_again,
    learn_nothing,
    lesson,
    refusal,
    row,
    said,
    state_of,
    teach,
    train_on,
    trainings,
    user,
)
from tuneloop.base import clock
from tuneloop.trainings.planning import scheduler

pytestmark = pytest.mark.slow


def test_the_first_training_starts_at_the_floor(server):
    server.pipeline()
    teach(server, lesson("cards", 69))
    short = refusal(server.loop.run_pipeline, "support")
    assert (short.status, short.code, short.body["have"], short.body["need"]) == (422, "NOT_ENOUGH_SAMPLES", 69, 70)
    assert server.loop.get_pipeline("support")["next_reason"] == short.message
    assert (server.start_trainings(), ask(server, "cards").status_code) == ([], 404)

    teach(server, lesson("cards", 1, start=69))
    server.work()
    (training,) = trainings(server)
    assert (training["version"], training["train_rows"], training["holdout_rows"]) == (1, 40, 30)
    assert not ids_in(server, training, "train") & ids_in(server, training, "held_back")
    (job,) = server.engine.jobs
    assert (len(job.rows), len(job.validation)) == (38, 2)
    assert said(ask(server, "cards again")) == "about_cards"


def test_a_later_training_continues_the_live_version_with_replay(server):
    server.pipeline(holdout={"percent": 20})
    first = train_on(server, "cards")
    teach(server, lesson("loans", 20))
    assert [refusal(server.loop.run_pipeline, "support").body[name] for name in ("have", "need")] == [16, 20]
    second = train_on(server, "loans", 50)
    lineage = second["lineage"]
    assert (second["version"], lineage["built_on"], lineage["new_samples"], lineage["replayed_samples"]) == (
        2,
        [1],
        40,
        40,
    )
    assert server.engine.jobs[1].start.adapter == str(
        server.installation.artifacts.adapter(trainings(server)[0]["run_id"])
    )
    assert ids_in(server, first, "held_back") < ids_in(server, second, "held_back")
    assert second["holdout_rows"] == 40


def test_samples_of_a_training_that_did_not_go_live_are_carried(server):
    server.pipeline(holdout={"percent": 20}, training={"replay_percent": 0})
    train_on(server, "cards")
    learn_nothing(server)
    lost = train_on(server, "loans", 50)
    assert (lost["outcome"], lost["decision"], lost["missed_bar"]["key"]) == (
        "not_better",
        "auto_rejected",
        "mean_change",
    )
    assert state_of(server, min(ids_in(server, lost, "train")))["state"] == "trained"
    learn_again(server)
    lineage = train_on(server, "fees", 50)["lineage"]
    assert [lineage[f"{kind}_samples"] for kind in ("new", "carried", "replayed")] == [40, 40, 0]
    assert lineage["carried_from_attempts"] == [2]


def test_a_changed_rank_starts_from_the_base_on_everything(server):
    server.pipeline(holdout={"percent": 20})
    train_on(server, "cards")
    server.loop.update_pipeline("support", training={"lora_rank": 8, "epochs": 2, "learning_rate": 1e-4})
    second = train_on(server, "loans", 50)
    assert (second["lineage"]["trained_from"], second["train_rows"], second["compared_with_version"]) == (
        "base",
        110,
        1,
    )
    job = server.engine.jobs[-1]
    assert (job.start.adapter, job.recipe.lora_rank, job.recipe.epochs, job.recipe.learning_rate) == (None, 8, 2, 1e-4)


def test_the_same_rows_and_seed_give_the_same_job(server):
    for name, order in (("a", 1), ("b", -1)):
        server.pipeline(name, training={"seed": 7})
        teach(server, lesson("cards", 80)[::order], name)
    server.work()
    a, b = server.engine.jobs
    assert (a.rows, a.validation, a.recipe) == (b.rows, b.validation, b.recipe)


def test_a_training_takes_at_most_max_train_rows(serve):
    server = serve(max_train_rows=50)
    server.pipeline()
    assert train_on(server, "cards", 90)["train_rows"] == 50


def test_every_sample_has_a_state_and_a_sentence(server):
    server.pipeline()
    training = train_on(server, "cards")
    learned, held = (min(ids_in(server, training, split)) for split in ("train", "held_back"))
    question = {key: server.loop.get_trace(key)["messages"][0]["content"] for key in (learned, held)}
    image = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]

    def capture(messages, verdict="good", answer="about_cards", **rest):
        feedback = verdict and {"verdict": verdict}
        return server.loop.capture("support", "teacher", messages, answer, feedback=feedback, **rest)["trace_id"]

    older_copy = capture(user("asked twice"))
    expected = {
        learned: ("learned", "v1 learned it"),
        held: ("held_back", "Training #1"),
        older_copy: ("left_out", "newer feedback"),
        capture(user("Asked   TWICE")): ("waiting", "ready"),
        capture(user(question[held].upper())): ("held_back", "question or conversation"),
        capture([*row(question[held], "about_cards")["messages"], *user("and then?")]): ("held_back", "conversation"),
        capture(user(question[learned])): ("left_out", "already had"),
        capture(user("unseen"), None): ("left_out", "Nobody has reviewed"),
        capture(user("unanswered"), None, ""): ("left_out", "no answer"),
        capture(user("wrong"), "bad"): ("left_out", "marked bad"),
        capture(user("long " * 2000)): ("left_out", "too long"),
        capture(image): ("left_out", "image"),
        server.loop.chat("support", user("cards, live")).sample_id: ("left_out", "own version"),
    }
    for sample_id, (state, words) in expected.items():
        found = state_of(server, sample_id)
        assert (found["state"], words in found["reason"]) == (state, True), (words, found)
    server.loop.correct(learned, "about_something_else")
    assert "has changed" in state_of(server, learned)["reason"]


def test_turns_of_a_conversation_stay_together_and_vote_once(server):
    server.pipeline()
    for number, one in enumerate(lesson("cards", 100)):
        feedback, conversation = {"verdict": "good"}, f"c{number // 10}"
        server.loop.capture(
            "support", "m", one["messages"][:1], "about_cards", conversation_id=conversation, feedback=feedback
        )
    server.work()
    (training,) = trainings(server)
    sides = [
        {server.loop.get_trace(key)["conversation_id"] for key in ids_in(server, training, split)}
        for split in ("train", "held_back")
    ]
    assert (len(sides[0]), len(sides[1]), sides[0] & sides[1]) == (7, 3, set())
    assert (training["verdict"], training["missed_bar"]["key"]) == ("inconclusive", "beyond_chance")


def test_marks_become_made_up_values_that_agree(server):
    server.pipeline()
    teach(
        server, [row(f"mail case {n} to person{n}@corp.example", f"Sent to person{n}@corp.example") for n in range(70)]
    )
    server.work()
    for example in server.engine.jobs[0].rows:
        address = example.prompt.question.split()[-1]
        assert (example.answer.text, "@" in address, "corp.example" in address) == (f"Sent to {address}", True, False)
    assert not [prompt for _, prompt, _ in server.engine.asked if "[redacted" in prompt.question]


def test_moving_conditions_from_retires_old_answers_from_replay_and_test(server, wait):
    server.pipeline()
    train_on(server, "cards")
    wait(hours=1)
    server.loop.update_pipeline("support", conditions={"from": clock.now().isoformat()})
    second = train_on(server, "loans", 60)
    assert (second["train_rows"], second["holdout_rows"]) == (30, 30)
    assert {example.answer.text for example in server.engine.jobs[-1].rows} == {"about_loans"}


def test_a_schedule_holds_training_until_its_slot_but_not_train_now(server, wait):
    slot = clock.now() + timedelta(hours=5)
    server.pipeline(holdout={"percent": 20}, train_when={"schedule": {"every": "day", "hour_utc": slot.hour}})
    teach(server, lesson("cards", 100))
    assert (server.start_trainings(), "schedule" in server.loop.get_pipeline("support")["next_reason"]) == ([], True)
    wait(hours=5)
    server.work()
    train_on(server, "loans")
    assert [one["trigger"] for one in trainings(server)] == ["schedule"]
    assert server.loop.run_pipeline("support")["pipeline"]["active_run"]["trigger"] == "manual"


def test_train_now_says_paused_busy_or_complete_before_short(server):
    server.pipeline(enabled=False, max_versions=1)
    assert refusal(server.loop.run_pipeline, "support").code == "RULE_PAUSED"
    teach(server, lesson("cards", 100))
    assert server.start_trainings() == []
    server.loop.update_pipeline("support", enabled=True)
    server.loop.run_pipeline("support")
    assert refusal(server.loop.run_pipeline, "support").code == "RUN_ACTIVE"
    server.work()
    assert refusal(server.loop.run_pipeline, "support").code == "VERSION_LIMIT_REACHED"
    assert (train_on(server, "loans")["attempt"], server.loop.get_pipeline("support")["status"]) == (1, "complete")


def test_racing_starts_make_one_training(server):
    pipeline_id = server.pipeline()["rule_id"]
    teach(server, lesson("cards", 100))
    with ThreadPoolExecutor(6) as pool:
        refusals = list(
            pool.map(lambda _: scheduler.start_if_due(server.installation, pipeline_id, "tester"), range(6))
        )
    assert (refusals.count(None), len(trainings(server))) == (1, 1)


def test_samples_that_a_training_had_no_room_for_start_no_other(serve):
    server = serve(max_train_rows=50)
    server.pipeline()
    learn_nothing(server)
    assert train_on(server, "cards", 200)["attempt"] == 1
    assert train_on(server, "loans", 30)["attempt"] == 2


def test_going_back_to_what_the_live_version_knows_is_nothing_new(server):
    server.pipeline()
    learned = sorted(ids_in(server, train_on(server, "cards"), "train"))[:25]
    learn_nothing(server)
    for verdict, correction in (("corrected", "about_theft"), ("good", None)):
        for sample_id in learned:
            server.loop.signal(sample_id, verdict, correction=correction)
        server.work()
    assert [one["outcome"] for one in trainings(server)] == ["became_version", "not_better"]
