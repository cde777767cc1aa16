"""Pipelines with an LLM judge: automatic scoring, what it costs, and the monthly limit."""

import pytest

from tests.support.lessons import lesson, refusal, row, state_of, teach, train_on, trainings, user
from tests.support.upstream import Script
from tuneloop.operations import background_tasks

# The scripted upstream counts 7 tokens in and 3 out, which makes one cent a call.
A_CENT_A_CALL = {"judge": {"input": 100_000, "output": 100_000}}


def prose(topic, count, manner="gladly"):
    return [
        row(f"{topic} case {n}", f"We will {manner} look into {topic} matter number {n} for you today.")
        for n in range(count)
    ]


def score_all(server):
    while server.loop.get_pipeline("support")["auto_scoring"]["status"] == "scoring":
        background_tasks.score_samples(server.installation)


def test_without_an_llm_judge_nothing_is_scored(server):
    assert server.pipeline()["auto_scoring"] is None


@pytest.mark.slow
def test_a_short_pipeline_trains_on_what_the_judge_picks(judged):
    server = judged(cents_per_million_tokens=A_CENT_A_CALL)
    server.pipeline()
    rows = prose("cards", 80) + prose("rude", 3, "grudgingly") + prose("odd", 2, "garbled")
    *_, picked, _, _, low, _, unreadable = server.loop.import_into_pipeline("support", rows)["trace_ids"]
    score_all(server)
    scoring = server.loop.get_pipeline("support")["auto_scoring"]
    assert [scoring[name] for name in ("status", "picked", "below_bar", "unscored")] == ["waiting", 70, 3, 12]
    assert [server.loop.get_trace(one)["judge"] for one in (low, unreadable)] == [{"score": 0.3, "picked": False}, None]
    assert server.loop.list_traces(unsignalled=True)["total"] == 85

    server.loop.downvote(picked)
    server.loop.upvote(low)
    assert [state_of(server, one)["state"] for one in (picked, low)] == ["left_out", "waiting"]
    server.work()
    (training,) = trainings(server)
    assert (training["version"], training["sample_scored"], training["sample_scoring_cents"]) == (1, 73, 75)
    report = server.loop.get_evaluation(training["evaluation_id"])
    assert (report["judge_model"], report["spent_cents"]) == ("judge", training["cost_cents"] - 75)
    assert server.loop.list_evaluation_items(report["id"], orders="agreed")["total"] >= 29


@pytest.mark.slow
def test_after_v1_unreviewed_samples_start_one_training_a_day_and_own_answers_none(judged, wait):
    server = judged()
    server.pipeline()
    for topic in ("cards", "loans"):
        server.loop.import_into_pipeline("support", prose(topic, 70))
        score_all(server)
        server.work()
    assert (len(trainings(server)), "one training a day" in server.loop.get_pipeline("support")["next_reason"]) == (
        1,
        True,
    )
    wait(days=1)
    server.work()
    assert len(trainings(server)) == 2
    own = server.loop.chat("support", user("cards, please")).sample_id
    score_all(server)
    assert server.loop.get_trace(own)["judge"] is None


def test_a_judge_that_is_down_gives_no_score_and_no_version(judged, judge):
    judge.answer = Script([b"{}"], status=400)
    server = judged()
    server.pipeline()
    teach(server, prose("cards", 70))
    server.work()
    assert trainings(server)[0]["outcome"] == "not_tested"


def test_a_pipeline_says_when_the_judge_left_samples_unscored(judged, judge, caplog):
    judge.answer = Script([b"{}"], status=401)
    server = judged()
    server.pipeline()
    server.loop.import_into_pipeline("support", prose("cards", 3))
    score_all(server)
    assert "The judge failed" in server.loop.get_pipeline("support")["auto_scoring"]["message"]
    assert "answered 401" in caplog.text


def test_at_the_monthly_limit_scoring_pauses_until_next_month(judged, wait):
    server = judged(cents_per_million_tokens=A_CENT_A_CALL, monthly_limit_cents=20)
    server.pipeline()
    server.loop.import_into_pipeline("support", prose("cards", 70))
    score_all(server)
    scoring = server.loop.get_pipeline("support")["auto_scoring"]
    assert (scoring["status"], scoring["picked"] < 70, scoring["held_until"][8:]) == ("held", True, "01T00:00:00Z")
    wait(days=32)
    assert server.loop.get_pipeline("support")["auto_scoring"]["status"] == "scoring"


@pytest.mark.slow
@pytest.mark.parametrize("prices", [{"compute_cents_per_hour": 1e6}, {"cents_per_million_tokens": A_CENT_A_CALL}])
def test_a_training_that_could_pass_the_limit_does_not_start(judged, prices):
    server = judged(**prices, monthly_limit_cents=50)
    server.pipeline()
    teach(server, lesson("cards", 100))
    refused = refusal(server.loop.run_pipeline, "support")
    assert (refused.status, refused.code, refused.body["resumes_at"][8:]) == (
        409,
        "MONTHLY_LIMIT_REACHED",
        "01T00:00:00Z",
    )
    assert (server.start_trainings(), server.loop.get_pipeline("support")["next_reason"]) == ([], refused.message)


def test_a_training_stops_when_the_limit_is_reached_under_it(judged):
    server = judged(cents_per_million_tokens=A_CENT_A_CALL, monthly_limit_cents=1e9)
    server.pipeline()
    teach(server, prose("cards", 70))
    server.start_trainings()
    server.installation.settings.prices.__dict__["monthly_limit_cents"] = 0
    server.work()
    assert [(one["state"], one["outcome"]) for one in trainings(server)] == [("budget_stopped", "stopped")]


@pytest.mark.slow
def test_seconds_are_priced_and_the_parts_add_up(serve):
    server = serve(prices={"compute_cents_per_hour": 3.6e7})
    server.pipeline()
    training = train_on(server, "cards")
    cost = server.loop.get_training_run(training["run_id"])["cost"]
    assert min(cost["training_cents"], cost["comparison_cents"]) > 0
    assert (
        cost["training_cents"] + cost["comparison_cents"]
        == server.loop.get_pipeline("support")["totals"]["spent_cents"]
    )


def test_a_judge_without_a_price_is_counted_and_the_limit_warns_of_it(judged):
    server = judged(monthly_limit_cents=20)
    server.pipeline()
    server.loop.import_into_pipeline("support", prose("cards", 5))
    score_all(server)
    pipeline = server.loop.get_pipeline("support")
    assert pipeline["totals"]["unpriced_calls"] == 5
    assert any("leaves out 5 calls" in warning for warning in pipeline["warnings"])
