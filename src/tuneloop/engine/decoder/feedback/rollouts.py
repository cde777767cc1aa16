"""Answers from the model that is being trained, made by the code that will serve it."""

from collections.abc import Sequence
from dataclasses import replace

from tuneloop.engine.decoder.batcher import MAX_CACHE_TOKENS, Batcher
from tuneloop.engine.decoder.generation import Generation
from tuneloop.engine.decoder.lessons import TokenizedExample
from tuneloop.engine.decoder.objective import TrainableModel
from tuneloop.engine.faults import diverged
from tuneloop.models import protocol
from tuneloop.models.closed_set import Tokens
from tuneloop.models.grammar import ClosedSetConstraint
from tuneloop.models.interface import Sampling, Weights
from tuneloop.prompts.conversation import Answer

_MAX_BATCH = 64
_ADAPTER_NAME = "in training"


class Rollout(Generation):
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
                raise diverged("The model's output stopped being a number")
            if reply := generation.advance(logits)[1]:
                generation.answer = reply.answer
                batcher.remove(generation)
