"""One caller's answer, token by token."""

import torch
from torch import Tensor

from tuneloop.engine.decoder.sampler import Sampler
from tuneloop.engine.decoder.scheduler import ScheduledSequence
from tuneloop.models import protocol
from tuneloop.models.draft import PartialAnswer
from tuneloop.models.interface import Reply


class Generation(PartialAnswer, ScheduledSequence):
    def __init__(self, number: int, request: protocol.Generate) -> None:
        """Refuses a request that cannot be answered."""
        PartialAnswer.__init__(self, request.weights, request.prompt, request.sampling)
        ScheduledSequence.__init__(self, self.tokens, request.weights.adapter or "", request.live)
        self.number, self.base = number, request.weights.base
        self._sampler = Sampler(request.sampling)

    def advance(self, logits: Tensor) -> tuple[str, Reply | None]:
        """Chooses the next token. Returns the text that it frees, and the reply if the answer is over."""
        allowed = self.allowed(int(logits.numpy().argmax()))
        held = logits if allowed is None else logits.masked_fill(torch.from_numpy(~allowed), -torch.inf)
        token = self._sampler.choose(held)
        return self.add(token, float(logits[token] - logits.logsumexp(0)))
