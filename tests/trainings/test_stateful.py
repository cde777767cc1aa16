"""Random lives of a pipeline, with the hard rules checked after every step."""

import tempfile
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.support.lessons import SECOND_MODEL, ask, learn_again, learn_nothing, lesson, row, teach, trainings, user
from tests.support.server import serving
from tuneloop.base import clock
from tuneloop.base.errors import Unavailable
from tuneloop.operations import background_tasks
from tuneloop.trainings.planning import next_step
from tuneloop.trainings.run import steps

pytestmark = pytest.mark.slow

ACTIONS = ["promote", "reject", "rollback", "cancel", "retest"]
EDITS = [
    {"promotion": {"policy": "manual"}},
    {"promotion": {"policy": "holdout"}},
    {"training": {"lora_rank": 8}},
    {"holdout": {"percent": 5}},
    {"challenger_model": {"id": SECOND_MODEL}},
    {"max_versions": 2},
    {"max_versions": None, "enabled": True},
    {"enabled": False},
]
any_one = st.integers(0, 10_000)


class Crash(BaseException):
    """Like a killed process, it is caught by nothing."""


class Life(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack, self.ahead, now = ExitStack(), timedelta(0), clock.now
        self.stack.enter_context(patch.object(clock, "now", lambda: now() + self.ahead))
        self.stack.enter_context(patch.object(next_step, "REBUILD_DELAY", timedelta(0)))
        home = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.server = self.stack.enter_context(serving(home))
        self.samples, self.topics, self.versions = [], 0, {}
        self.deleted_questions, self.kept_questions = set(), set()

    def teardown(self):
        self.stack.close()

    def pick(self, items, index):
        return items[index % len(items)]

    @initialize(policy=st.sampled_from(["holdout", "holdout", "manual"]))
    def create(self, policy):
        self.server.pipeline(holdout={"percent": 20}, promotion={"policy": policy})
        self.add(80)

    @rule(count=st.sampled_from([10, 40, 40]))
    def add(self, count):
        self.topics += 1
        self.samples += teach(self.server, lesson(f"topic{self.topics}", count))

    @rule(count=st.just(40))
    def add_and_train(self, count):
        self.add(count)
        self.server.work()

    @rule(index=any_one, continued=st.booleans())
    def add_a_copy_or_a_later_turn(self, index, continued):
        sample = self.server.loop.get_trace(self.pick(self.samples, index))
        turns = [*sample["messages"], {"role": "assistant", "content": sample["completion"]}]
        self.kept_questions.add(sample["messages"][0]["content"])
        teach(self.server, [{"messages": turns + row("and then?", "more")["messages"] * continued}])

    @rule(index=any_one, verdict=st.sampled_from(["good", "bad", "corrected"]))
    def review(self, index, verdict):
        correction = "about_other" if verdict == "corrected" else None
        self.server.loop.signal(self.pick(self.samples, index), verdict, correction=correction)

    @rule(index=any_one)
    def delete(self, index):
        sample_id = self.samples.pop(index % len(self.samples))
        self.deleted_questions.add(self.server.loop.get_trace(sample_id)["messages"][0]["content"])
        self.server.loop.delete_trace(sample_id)

    @rule(edit=st.sampled_from(EDITS))
    def edit(self, edit):
        assert self.server.request("PUT", "/api/loop/pipelines/support", edit).status_code in (200, 409, 422)

    @rule()
    def train_now(self):
        assert self.server.request("POST", "/api/loop/pipelines/support/run").status_code in (200, 409, 422)

    @rule(upto=st.integers(0, 3), learns=st.booleans())
    def train(self, upto, learns):
        (learn_again if learns else learn_nothing)(self.server)
        for training in self.server.start_trainings():
            all(self.server.step(training, name) for name in list(steps.STEPS)[:upto])
        learn_again(self.server)

    @rule(fault=st.sampled_from([Crash(), Unavailable("The engine is gone.", "ENGINE_FAULT")]), in_test=st.booleans())
    def crash(self, fault, in_test):
        method = "answer_all" if in_test else "train"
        with patch.object(self.server.engine, method, side_effect=fault), suppress(Crash):
            self.server.work()

    @rule(days=st.sampled_from([1, 8, 31]))
    def let_time_pass(self, days):
        self.ahead += timedelta(days=days)
        background_tasks.tidy(self.server.installation)

    @precondition(lambda self: trainings(self.server))
    @rule(index=any_one)
    def take_an_offered_action(self, index):
        offered = [(path, action) for path, actions in self.offers().items() for action in ACTIONS if actions[action]]
        if offered:
            path, action = self.pick(offered, index)
            self.server.call("POST", f"{path}/{action}", {"force": True} if action == "promote" else {})

    def offers(self):
        paths = [f"/api/loop/training-runs/{one['run_id']}" for one in trainings(self.server)[-3:]]
        return {path: self.server.call("GET", path)["available_actions"] for path in paths}

    @invariant()
    def what_is_not_offered_is_refused(self):
        for path, actions in self.offers().items():
            for action in (name for name in ACTIONS if not actions[name]):
                body = {"force": True} if action == "promote" else {}
                assert self.server.request("POST", f"{path}/{action}", body).status_code == 409

    @invariant()
    def no_held_back_conversation_is_trained_on(self):
        engine = self.server.engine
        learned = {one.prompt.messages[0]["content"] for job in engine.jobs for one in (*job.rows, *job.validation)}
        assert not learned & {prompt.messages[0]["content"] for _, prompt, _ in engine.asked}

    @invariant()
    def trainings_and_versions_keep_their_order(self):
        made = trainings(self.server)
        assert [one["attempt"] for one in made] == list(range(1, len(made) + 1))
        assert sum(one["outcome"] in ("running", "waiting_for_review") for one in made) <= 1
        assert "fault in tuneloop" not in str([one["reason"] for one in made])
        versions = {one["version"]: one["run_id"] for one in made if one["version"]}
        assert self.versions.items() <= versions.items()
        assert sorted(versions) == list(range(1, len(versions) + 1))
        for number in versions.keys() - self.versions.keys():
            assert not self.questions_learned_by(versions[number]) & (self.deleted_questions - self.kept_questions)
        self.versions = versions

    @invariant()
    def the_live_version_answers(self):
        live, reply = self.server.loop.get_pipeline("support")["live_version"], ask(self.server, "hello")
        assert reply.headers.get("X-Loop-Answered-By") == (live and f"v{live}")
        assert reply.status_code == (200 if live else 404)
        self.server.engine.asked = [one for one in self.server.engine.asked if one[1].messages != user("hello")]

    def questions_learned_by(self, training_id):
        job = next(job for job in self.server.engine.jobs if training_id in str(job.output))
        own = {one.prompt.question for one in (*job.rows, *job.validation)}
        return own | (self.questions_learned_by(Path(job.start.adapter).parent.name) if job.start.adapter else set())


TestLife = Life.TestCase
TestLife.settings = settings(max_examples=8, stateful_step_count=25)
