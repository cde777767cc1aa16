"""The way back from a drift alarm: what is set aside, the training that follows, and the new threshold."""

import json
from dataclasses import replace
from itertools import count

import pytest

from tests.encoder.engines import TrainingHere, added
from tests.support import errands
from tests.support.lessons import ask, ids_in, said, state_of, trainings
from tests.support.tiny_encoder import make_tiny_encoder
from tests.takeover.conftest import TAKEOVER
from tuneloop.models.catalogue import DEFAULT_MODEL

TOPICS = ("cards", "loans", "fees", "rates")


class Job:
    """A takeover whose paid model answers by a table, and whose versions learn that table by heart."""

    def __init__(self, app, **settings):
        self.app, self.server = app, app.server
        self.answers = {topic: f"about_{topic}" for topic in TOPICS}
        app.upstream.answer = lambda body: self.answers[body["messages"][-1]["content"].split()[0]]
        app.server.engine.script = lambda weights, prompt: None
        app.server.call("POST", "/api/loop/pipelines", {"name": "Support", "takeover": TAKEOVER, **settings})
        app.audit_all(False)
        self.send(20)
        self.server.work()
        app.send_audits(*TOPICS * 6)
        assert app.status()["state"] == "keeping"

    def send(self, each, topics=TOPICS):
        for topic in topics * each:
            self.app.call(topic)
        self.app.score_audits()

    def drift(self, **answers):
        self.answers |= answers
        self.app.send_audits(*(list(answers) * 14)[:14])
        assert self.app.status()["state"] == "drifted"

    def ids(self, topic):
        """Oldest first, without audits."""
        found = self.server.call("GET", f"/api/loop/traces?q={topic}+case&limit=200")["traces"]
        return [one["id"] for one in reversed(found) if one["route"] != "audit"]

    def set_aside(self):
        """The topics whose oldest sample is."""
        return {topic for topic in TOPICS if "set aside" in state_of(self.server, self.ids(topic)[0])["reason"]}

    def switch_back(self):
        self.app.send_audits(*TOPICS * 3)
        assert self.app.status()["state"] == "recovered"
        self.app.set(mode="guarded")
        self.app.score_audits()


@pytest.mark.slow
def test_a_decoder_recovers_from_swapped_labels_and_then_from_a_second_drift(app):
    job, server = Job(app, model={"id": DEFAULT_MODEL}), app.server
    old_cards, reviewed = job.ids("cards"), min(set(job.ids("loans")) & ids_in(server, trainings(server)[0], "train"))
    server.loop.upvote(reviewed)
    job.drift(cards="about_loans", loans="about_cards")
    assert "waits for answers since the drift" in app.status()["advice"]

    job.send(10)
    server.work()
    assert len(trainings(server)) == 1
    assert {state_of(server, one)["state"] for one in old_cards} == {"left_out"}
    assert state_of(server, reviewed)["state"] == "learned"
    advice = app.status()["advice"]
    assert (
        "39 older answers" in advice
        and "contradict 1." in advice
        and "needs 50 new answers that show it, and has 20" in advice
    )

    server.loop.correct(old_cards[0], "about_loans")
    assert "set aside" not in state_of(server, old_cards[0])["reason"]
    job.send(15)
    server.work()
    _, second = trainings(server)
    assert (second["version"], server.engine.jobs[-1].start.adapter) == (2, None)
    used = ids_in(server, second, "train") | ids_in(server, second, "held_back")
    audits = {one["id"] for one in server.call("GET", "/api/loop/traces?route=audit&limit=200")["traces"]}
    assert used & {*old_cards, *audits} == {old_cards[0]}
    server.engine.script = lambda weights, prompt: None
    job.switch_back()
    assert app.call("cards") == ("v2", "about_loans")

    job.drift(fees="about_charges")
    job.send(50, ("fees",))
    server.work()
    job.switch_back()
    assert (app.call("fees"), app.call("cards")) == (("v3", "about_charges"), ("v3", "about_loans"))


@pytest.mark.slow
def test_a_new_format_sets_all_aside_and_waits_for_as_many_samples_as_a_first_training(app):
    job = Job(app)
    job.drift(**{topic: json.dumps({"team": topic}) for topic in TOPICS})
    job.send(13, TOPICS[:2] * 2)
    app.server.work()
    assert (job.set_aside(), len(trainings(app.server))) == (set(TOPICS), 1)
    assert "needs 70 new samples and has 52" in app.status()["advice"]
    job.send(9, TOPICS[2:])
    app.server.work()
    job.switch_back()
    assert app.call("rates") == ("v2", '{"team": "rates"}')


@pytest.mark.slow
def test_new_questions_set_nothing_aside_and_are_learned(app):
    job, server = Job(app), app.server
    learned = server.engine.reply

    def takes_theft_for_cards(weights, prompt, sampling):
        if len(server.engine.jobs) == 1 or weights.adapter == first:
            prompt = replace(prompt, messages=[{"role": "user", "content": prompt.question.replace("theft", "cards")}])
        return learned(weights, prompt, sampling)

    first, server.engine.reply = server.engine.asked[-1][0].adapter, takes_theft_for_cards
    job.drift(theft="about_theft")
    job.send(50, ("theft",))
    server.work()
    assert (job.set_aside(), trainings(server)[-1]["version"]) == (set(), 2)
    job.switch_back()
    assert said(ask(server, "theft case")) == "about_theft"


def test_a_false_alarm_brings_the_samples_back_and_trains_nothing(app):
    job = Job(app)
    job.drift(cards="about_outage")
    job.send(4)
    assert job.set_aside() == {"cards"}
    job.answers["cards"] = "about_cards"
    job.send(4)
    app.send_audits(*TOPICS * 25)
    assert (app.status()["state"], job.set_aside()) == ("recovered", set())
    app.set(mode="guarded")
    assert app.call("cards") == ("v1", "about_cards")


@pytest.mark.slow
def test_a_real_encoder_comes_back_from_a_drift(start, tmp_path):
    models = added(make_tiny_encoder(tmp_path / "tiny"))
    app, numbers = start(engine=TrainingHere(), models=models), count()
    server, answers = app.server, {topic: f"about_{topic}" for topic in errands.TOPICS}
    app.upstream.answer = lambda body: next(
        answers[word] for word in answers if word in body["messages"][-1]["content"]
    )

    def send(each, *, audits=False):
        app.audit_all(audits)
        replies = [ask(server, errands.question(topic, next(numbers))) for topic in errands.TOPICS * each]
        app.score_audits()
        server.work()
        return [(reply.headers["X-Loop-Answered-By"], said(reply)) for reply in replies]

    server.pipeline(model={"id": "tiny"}, takeover=TAKEOVER)
    send(45)
    send(10, audits=True)
    assert app.status()["state"] == "keeping"

    answers |= {"card": "about_loan", "loan": "about_card"}
    send(12, audits=True)
    assert (app.status()["state"], app.status()["mode"]) == ("drifted", "shadow")
    send(10)
    assert "older answers, which are set aside" in app.status()["advice"]
    send(25)
    assert [one["version"] for one in trainings(server)] == [1, 2]
    send(5, audits=True)
    assert app.status()["state"] == "recovered"

    app.set(mode="guarded")
    replies = send(10)
    right = [answer == answers[topic] for (_, answer), topic in zip(replies, errands.TOPICS * 10, strict=True)]
    assert sum(by == "v2" for by, _ in replies) >= 15 and sum(right) >= 27
