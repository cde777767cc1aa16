"""Learning from a reward by GRPO: of several answers to a question, those that score higher become likelier."""

import random
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch
from trl import GRPOConfig, GRPOTrainer

from tuneloop.engine.decoder.feedback import rollouts, trl_setup
from tuneloop.engine.decoder.lessons import Lesson
from tuneloop.engine.decoder.objective import Student
from tuneloop.models.closed_set import Tokens
from tuneloop.models.interface import Sampling, TrainingJob
from tuneloop.models.recipe import BATCH_ROWS
from tuneloop.models.renderer import Renderer

ANSWERS = 8
# With no penalty for drift, there is no reference model to run.
SETTINGS: dict[str, Any] = {
    "beta": 0.0,
    "num_generations": ANSWERS,
    "per_device_train_batch_size": BATCH_ROWS * ANSWERS,
}


class _GrpoTrainer(trl_setup.Stepwise, GRPOTrainer):
    pass


class Grpo:
    """Its loss is the reward that is missed. TRL's own is near zero at every step, and so tells nothing."""

    def __init__(self, student: Student, renderer: Renderer, job: TrainingJob, closed: list[Tokens] | None) -> None:
        assert job.reward
        self._student, self._start, self._score, self._closed = student, job.start, job.reward.score, closed
        self._sampled: list[rollouts.Rollout] = []
        self._trainer = _GrpoTrainer(
            reward_funcs=lambda reward, **_: reward,
            rollout_func=lambda prompts, trainer: {
                "prompt_ids": [each.tokens[: each.prompt_length] for each in self._sampled],
                "completion_ids": [each.tokens[each.prompt_length :] for each in self._sampled],
                "logprobs": None,
            },
            args=GRPOConfig(**SETTINGS, **trl_setup.SETTINGS),
            **trl_setup.arguments(student, renderer),
        )

    def learn(self, batch: Sequence[Lesson], seed: int) -> float:
        chance = random.Random(seed)
        torch.manual_seed(seed)  # TRL shuffles the answers.
        asked = [(each, Sampling(temperature=1, seed=chance.getrandbits(63))) for each in batch for _ in range(ANSWERS)]
        self._sampled, rewards = self._answer(asked)
        self._trainer.step([{"prompt": "", "reward": reward} for reward in rewards])
        return 1 - fmean(rewards)

    def check(self, validation: Sequence[Lesson]) -> float:
        return 1 - fmean(self._answer([(lesson, Sampling()) for lesson in validation])[1])

    def _answer(self, asked: list[tuple[Lesson, Sampling]]) -> tuple[list[rollouts.Rollout], list[float]]:
        made = [rollouts.Rollout(self._start, lesson, sampling, self._closed) for lesson, sampling in asked]
        rollouts.finish(self._student, made)
        return made, [self._score(lesson.example, each.answer) for (lesson, _), each in zip(asked, made, strict=True)]
