"""Learning from a reward by GRPO: of several answers to a question, those that score higher become likelier."""

import random
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch
from trl import GRPOConfig, GRPOTrainer

from tuneloop.engine.decoder.feedback import rollouts, trl_setup
from tuneloop.engine.decoder.lessons import TokenizedExample
from tuneloop.engine.decoder.objective import TrainableModel
from tuneloop.models.closed_set import Tokens
from tuneloop.models.interface import Sampling, TrainingJob
from tuneloop.models.recipe import BATCH_ROWS
from tuneloop.models.renderer import Renderer

NUM_GENERATIONS = 8
# With no penalty for drift, there is no reference model to run.
SETTINGS: dict[str, Any] = {
    "beta": 0.0,
    "num_generations": NUM_GENERATIONS,
    "per_device_train_batch_size": BATCH_ROWS * NUM_GENERATIONS,
}


class _GrpoTrainer(trl_setup.Stepwise, GRPOTrainer):
    pass


class GrpoLoss:
    """Its loss is the reward that is missed. TRL's own is near zero at every step, and so tells nothing."""

    def __init__(
        self, trainable: TrainableModel, renderer: Renderer, job: TrainingJob, closed: list[Tokens] | None
    ) -> None:
        assert job.reward
        self._trainable, self._start, self._score, self._closed = trainable, job.start, job.reward.score, closed
        self._sampled: list[rollouts.Rollout] = []
        self._trainer = _GrpoTrainer(
            reward_funcs=lambda reward, **_: reward,
            rollout_func=lambda prompts, trainer: {
                "prompt_ids": [rollout.tokens[: rollout.prompt_length] for rollout in self._sampled],
                "completion_ids": [rollout.tokens[rollout.prompt_length :] for rollout in self._sampled],
                "logprobs": None,
            },
            args=GRPOConfig(**SETTINGS, **trl_setup.SETTINGS),
            **trl_setup.arguments(trainable, renderer),
        )

    def backward(self, batch: Sequence[TokenizedExample], seed: int) -> float:
        rng = random.Random(seed)
        torch.manual_seed(seed)  # TRL shuffles the answers.
        questions = [question for question in batch for _ in range(NUM_GENERATIONS)]
        requests = [(question, Sampling(temperature=1, seed=rng.getrandbits(63))) for question in questions]
        self._sampled, rewards = self._answer(requests)
        self._trainer.step([{"prompt": "", "reward": reward} for reward in rewards])
        return 1 - fmean(rewards)

    def evaluate(self, validation: Sequence[TokenizedExample]) -> float:
        return 1 - fmean(self._answer([(tokenized, Sampling()) for tokenized in validation])[1])

    def _answer(self, requests: list[tuple[TokenizedExample, Sampling]]) -> tuple[list[rollouts.Rollout], list[float]]:
        sampled = [rollouts.Rollout(self._start, tokenized, sampling, self._closed) for tokenized, sampling in requests]
        rollouts.generate(self._trainable, sampled)
        return sampled, [
            self._score(tokenized.example, rollout.answer)
            for (tokenized, _), rollout in zip(requests, sampled, strict=True)
        ]
