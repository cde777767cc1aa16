"""Sampling one caller's answer, token by token."""

from collections import Counter

import torch
from torch import Tensor

from tuneloop.engine.decoder.scheduler import ScheduledSequence
from tuneloop.models import protocol
from tuneloop.models.interface import GREEDY_BELOW, Reply, Sampling
from tuneloop.models.partial_answer import PartialAnswer


class Sampler:
    """Chooses tokens from logits. It has its own generator, so a seed's answer does not depend on the batch."""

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
        token = int(logits.numpy().argmax()) if sampling.temperature < GREEDY_BELOW else self._sample(logits)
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


class Generation(PartialAnswer, ScheduledSequence):
    """One request in the batch: its answer so far, its cache slots and its sampler."""

    def __init__(self, number: int, request: protocol.Generate) -> None:
        """Refuses a request that cannot be answered."""
        PartialAnswer.__init__(self, request.weights, request.prompt, request.sampling)
        ScheduledSequence.__init__(self, self.tokens, request.weights.adapter or "", request.live)
        self.number, self.base = number, request.weights.base
        self._sampler = Sampler(request.sampling)

    def advance(self, logits: Tensor) -> tuple[str, Reply | None]:
        """Samples the next token. Returns the text that can now be streamed, and the reply if it is complete."""
        allowed = self.allowed(int(logits.numpy().argmax()))
        held = logits if allowed is None else logits.masked_fill(torch.from_numpy(~allowed), -torch.inf)
        token = self._sampler.choose(held)
        return self.add(token, float(logits[token] - logits.logsumexp(0)))
