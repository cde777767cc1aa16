import pytest

from tests.support.lessons import (
    SECOND_MODEL,
    ask,
    learn_again,
    learn_nothing,
    lesson,
    refusal,
    teach,
    train_on,
    trainings,
)
from tuneloop.base.errors import Invalid, Unavailable
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.operations import background_tasks
from tuneloop.prompts.conversation import Answer

pytestmark = pytest.mark.slow


def actions(server, training):
    return {name for name, can in server.loop.get_training_run(training["run_id"])["available_actions"].items() if can}


def break_training(server, *faults):
    faults = list(faults)

    def before_training(job):
        if faults:
            raise faults.pop(0)

    server.engine.before_training = before_training


def test_under_manual_a_person_decides_and_force_is_needed_against_the_test(server):
    revision = server.pipeline(promotion={"policy": "manual"}, holdout={"percent": 20})["revision"]
    first = train_on(server, "cards")
    assert (first["outcome"], actions(server, first)) == ("waiting_for_review", {"promote", "reject", "cancel"})
    assert refusal(server.loop.promote_training_run, first["run_id"], revision + 1).code == "CONSENT_CHANGED"
    assert refusal(server.loop.update_pipeline, "support", model={"id": SECOND_MODEL}).code == "RUN_ACTIVE"
    assert server.loop.promote_training_run(first["run_id"], revision)["run"]["decision"] == "promoted"

    learn_nothing(server)
    second = train_on(server, "loans")
    assert refusal(server.loop.promote_training_run, second["run_id"]).code == "INCONCLUSIVE_REQUIRES_FORCE"
    assert server.loop.promote_training_run(second["run_id"], force=True)["run"]["version_no"] == 2

    third = train_on(server, "fees")
    run = server.loop.reject_training_run(third["run_id"], "ask ada@corp.example")["run"]
    assert (run["decision"], run["last_reason"]) == ("rejected", "A person rejected it: ask [redacted:email]")
    assert refusal(server.loop.promote_training_run, third["run_id"], force=True).code == "NOT_AWAITING_REVIEW"


def test_a_waiting_training_is_superseded_after_a_day_and_expires_after_seven(server, wait):
    server.pipeline(promotion={"policy": "manual"})
    train_on(server, "cards")
    assert train_on(server, "loans")["attempt"] == 1
    wait(days=1)
    server.work()
    assert [one["state"] for one in trainings(server)] == ["superseded", "awaiting_review"]
    wait(days=7)
    background_tasks.tidy(server.installation)
    last = trainings(server)[-1]
    assert (last["decision"], last["outcome"], actions(server, last)) == ("expired", "stopped", set())


def test_rollback_puts_back_what_answered_before_and_numbers_only_rise(server, wait):
    server.pipeline(holdout={"percent": 20})
    first, second = train_on(server, "cards"), train_on(server, "loans", 50)
    rollback = server.loop.rollback_training_run
    assert refusal(rollback, first["run_id"]).code == "ROLLBACK_SUPERSEDED"
    assert rollback(second["run_id"])["serving"]["deployment_id"] == first["run_id"]
    assert ask(server, "loans").headers["X-Loop-Answered-By"] == "v1"
    assert [refusal(rollback, one["run_id"]).code for one in (first, second)] == ["NOTHING_TO_RESTORE", "NOT_PROMOTED"]

    third = train_on(server, "fees", 50)
    assert (third["version"], third["lineage"]["built_on"], third["lineage"]["carried_samples"]) == (3, [1], 40)
    teach(server, lesson("rates", 50))
    server.start_trainings()
    assert refusal(rollback, third["run_id"]).code == "RUN_ACTIVE"
    wait(days=30)
    assert refusal(rollback, third["run_id"]).code == "ROLLBACK_WINDOW_CLOSED"


def test_weights_go_a_day_after_nothing_can_use_them(server, wait):
    server.pipeline(holdout={"percent": 20})
    first, second = train_on(server, "cards"), train_on(server, "loans")
    learn_nothing(server)
    lost = train_on(server, "fees")
    for days, kept in ((0.5, [first, second, lost]), (1, [first, second]), (29, [first, second]), (1, [second])):
        wait(days=days)
        background_tasks.tidy(server.installation)
        assert sorted(server.installation.artifacts.training_ids()) == sorted(one["run_id"] for one in kept)


def test_a_cancelled_training_stops_and_is_not_started_again_at_once(server):
    server.pipeline()
    server.engine.before_training = lambda job: server.loop.cancel_training_run(trainings(server)[-1]["run_id"])
    cancelled = train_on(server, "cards")
    assert (cancelled["attempt"], cancelled["state"], server.engine.asked) == (1, "cancelled", [])
    assert "was cancelled" in server.loop.get_pipeline("support")["next_reason"]
    assert server.loop.run_pipeline("support")["pipeline"]["active_run"]["train_rows"] == 70


def test_a_failed_training_says_why_and_is_tried_again_later(server, wait):
    server.pipeline()
    break_training(server, Unavailable("The model cannot be downloaded.", "MODEL_UNAVAILABLE"), KeyError("a bug"))
    failed = train_on(server, "cards")
    assert (failed["outcome"], failed["explanation"]["detail"]) == ("failed", "The model cannot be downloaded.")
    for minutes, outcomes in ((10, ["failed"]), (10, ["failed"]), (10, ["failed", "became_version"])):
        wait(minutes=minutes)
        server.work()
        assert [one["outcome"] for one in trainings(server)[1:]] == outcomes


def test_a_crash_of_the_engine_resumes_under_the_same_number(server):
    server.pipeline()
    break_training(server, Unavailable("It was killed.", "ENGINE_FAULT"))
    training = train_on(server, "cards")
    assert (training["attempt"], training["version"], server.engine.jobs[0] == server.engine.jobs[1]) == (1, 1, True)


def test_nothing_untested_goes_live_and_retest_gives_it_a_test(server):
    server.pipeline()
    server.engine.script = lambda weights, prompt: Invalid("Too long.")
    untested = train_on(server, "cards")
    assert (untested["outcome"], untested["tested"], actions(server, untested)) == ("not_tested", False, {"retest"})
    assert refusal(server.loop.promote_training_run, untested["run_id"], force=True).code == "NOT_TESTED"
    learn_again(server)
    assert [server.loop.retest_training_run(untested["run_id"])["run"]["state"] for _ in range(2)] == [
        "checkpoint_ready"
    ] * 2
    server.work()
    assert ([one["version"] for one in trainings(server)], len(server.engine.jobs)) == ([1], 1)
    assert refusal(server.loop.retest_training_run, untested["run_id"]).code == "CANNOT_TEST_AGAIN"


@pytest.mark.parametrize("second_knows_more", [False, True])
def test_the_second_model_follows_and_swaps_roles_if_it_wins(server, second_knows_more):
    def script(weights, prompt):
        stumped = prompt.question.startswith("loans") and not (second_knows_more and weights.base.id == SECOND_MODEL)
        return Answer("no_idea") if stumped else None

    server.engine.script = script
    server.pipeline(challenger_model={"id": SECOND_MODEL}, holdout={"percent": 20})
    teach(server, lesson("cards", 60) + lesson("rates", 60))  # With one of them, v1 would be no better than a constant.
    second = train_on(server, "loans", 60)
    assert (second["model_role"], second["compared_with_version"], second["train_rows"]) == ("second", 1, 144)
    pipeline = server.loop.get_pipeline("support")
    models = [pipeline["base_model_id"], pipeline["challenger_model"]["id"]]
    if not second_knows_more:
        assert (models, pipeline["second_model"]["state"]) == ([DEFAULT_MODEL, SECOND_MODEL], "tested")
        return
    assert (models, second["version"]) == ([SECOND_MODEL, DEFAULT_MODEL], 2)
    train_on(server, "fees", 50)
    assert [(one["base_model_id"], one["lineage"]["built_on"]) for one in trainings(server)[2:]] == [
        (SECOND_MODEL, [2]),
        (DEFAULT_MODEL, [1]),
    ]
    for number in (2, 1):
        server.loop.rollback_training_run(trainings(server)[number]["run_id"])
    assert server.loop.get_pipeline("support")["base_model_id"] == DEFAULT_MODEL


def test_a_second_model_that_fails_is_tried_once_more(server):
    def before_training(job):
        if job.start.base.id == SECOND_MODEL:
            raise Unavailable("There is not enough memory.", "NOT_ENOUGH_MEMORY")

    server.engine.before_training = before_training
    server.pipeline(challenger_model={"id": SECOND_MODEL})
    train_on(server, "cards")
    assert [one["outcome"] for one in trainings(server)] == ["became_version", "failed", "failed"]
    assert server.loop.get_pipeline("support")["second_model"]["state"] == "skipped"
