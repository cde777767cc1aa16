"""Learning from a reward by GRPO: of several answers to a question, those that score higher become likelier."""

import random
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import torch
from trl import GRPOConfig, GRPOTrainer

from tuneloop.engine.decoder.batcher import MAX_CACHE_TOKENS, Batcher
from tuneloop.engine.decoder.examples import TokenizedExample
from tuneloop.engine.decoder.feedback import trl_setup
from tuneloop.engine.decoder.generation import Generation
from tuneloop.engine.decoder.loss import TrainableModel
from tuneloop.models import protocol
from tuneloop.models.closed_set import Tokens
from tuneloop.models.errors import diverged
from tuneloop.models.grammar import ClosedSetConstraint
from tuneloop.models.interface import Sampling, TrainingJob, Weights
from tuneloop.models.recipe import BATCH_ROWS
from tuneloop.models.renderer import Renderer
from tuneloop.prompts.conversation import Answer

_MAX_BATCH = 64
_ADAPTER_NAME = "in training"
NUM_GENERATIONS = 8
# With no penalty for drift, there is no reference model to run.
SETTINGS: dict[str, Any] = {
    "beta": 0.0,
    "num_generations": NUM_GENERATIONS,
    "per_device_train_batch_size": BATCH_ROWS * NUM_GENERATIONS,
}


class Rollout(Generation):
    """An answer sampled from the adapter in training, by the code that will serve it."""

    answer: Answer

    def __init__(
        self, start: Weights, tokenized: TokenizedExample, sampling: Sampling, closed: list[Tokens] | None
    ) -> None:
        # The adapter in training and its closed set are in memory, not in a folder.
        super().__init__(
            0, protocol.Generate(replace(start, adapter=None), tokenized.example.prompt, sampling, live=True)
        )
        self.adapter, self.max_length = _ADAPTER_NAME, tokenized.max_length
        if closed:
            self._constraint = ClosedSetConstraint(closed, self.renderer)


def generate(trainable: TrainableModel, rollouts: Sequence[Rollout]) -> None:
    # A cached token takes less memory than one in a pack, and there is no pack meanwhile.
    batcher = Batcher(trainable.decoder, min(trainable.limits.max_tokens, MAX_CACHE_TOKENS), _MAX_BATCH)
    batcher.load_adapter(_ADAPTER_NAME, trainable.adapter)
    for rollout in rollouts:
        batcher.add(rollout)
    while batcher.scheduler.runs:
        for generation, logits in batcher.step():
            assert isinstance(generation, Rollout)
            if not logits.sum().isfinite():
                raise diverged("The model's output became NaN or infinite")
            if reply := generation.advance(logits)[1]:
                generation.answer = reply.answer
                batcher.remove(generation)


class _GrpoTrainer(trl_setup.Stepwise, GRPOTrainer):
    pass


class GrpoLoss:
    """It reports 1 minus the mean reward as its loss, because TRL's own is near zero at every step."""

    def __init__(
        self, trainable: TrainableModel, renderer: Renderer, job: TrainingJob, closed: list[Tokens] | None
    ) -> None:
        assert job.reward
        self._trainable, self._start, self._score, self._closed = trainable, job.start, job.reward.score, closed
        self._sampled: list[Rollout] = []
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

    def _answer(self, requests: list[tuple[TokenizedExample, Sampling]]) -> tuple[list[Rollout], list[float]]:
        sampled = [Rollout(self._start, tokenized, sampling, self._closed) for tokenized, sampling in requests]
        generate(self._trainable, sampled)
        return sampled, [
            self._score(tokenized.example, rollout.answer)
            for (tokenized, _), rollout in zip(requests, sampled, strict=True)
        ]
