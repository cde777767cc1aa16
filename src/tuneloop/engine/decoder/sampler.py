"""Chooses a token from logits."""

from collections import Counter

import torch
from torch import Tensor

from tuneloop.models.interface import Sampling

_GREEDY_BELOW = 1e-5


class Sampler:
    """It has a generator of its own, so that a seed gives the same answer whoever else is in the batch."""

    def __init__(self, sampling: Sampling) -> None:
        self._sampling = sampling
        self._chosen: Counter[int] = Counter()
        self._generator = torch.Generator()
        if sampling.seed is None:
            self._generator.seed()
        else:
            self._generator.manual_seed(sampling.seed % 2**63)

    def choose(self, logits: Tensor) -> int:
        sampling = self._sampling
        if self._chosen and (sampling.presence_penalty or sampling.frequency_penalty):
            counts = torch.tensor(list(self._chosen.values()), dtype=logits.dtype)
            penalties = sampling.presence_penalty + sampling.frequency_penalty * counts
            logits = logits.index_add(0, torch.tensor(list(self._chosen)), -penalties)
        token = int(logits.numpy().argmax()) if sampling.temperature < _GREEDY_BELOW else self._sample(logits)
        self._chosen[token] += 1
        return token

    def _sample(self, logits: Tensor) -> int:
        sampling, tokens = self._sampling, None
        top_k = min(sampling.top_k, len(logits)) if sampling.top_k and sampling.top_k > 0 else None
        if top_k or sampling.top_p < 1:
            logits, tokens = logits.topk(top_k or len(logits))
        cumulative = (logits.double() / sampling.temperature).softmax(0).cumsum(0)
        last = int(torch.searchsorted(cumulative, cumulative[-1] * min(sampling.top_p, 1)))
        point = (1 - torch.rand((), dtype=cumulative.dtype, generator=self._generator)) * cumulative[last]
        at = int(torch.searchsorted(cumulative, point))
        return at if tokens is None else int(tokens[at])
