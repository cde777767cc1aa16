"""Keeps an answer's tokens from becoming attention sinks.

A model has a circuit that makes its first token's state a hundred times the size of the others. A step can set it off
in an answer too. The norms then hide all else about that token, and the loss has no gradient to find the way back.
"""

import torch
from torch import Tensor

# Sinks arise in the first half of the layers, and last until the final few.
WATCHED_DEPTH = 2 / 3
_RUNAWAY = 4  # Times the median size. Other tokens stay within about twice.


def push_back(states: Tensor, answers: Tensor, weight: float) -> None:
    """Adds the gradient of the logarithm of each runaway state's size. Where there is none, nothing changes."""
    sizes = torch.linalg.vector_norm(states.detach(), dim=1, dtype=torch.float32)
    runaway = answers[sizes[answers] > _RUNAWAY * sizes.median()]
    if len(runaway):
        slopes = (weight * states.detach()[runaway] / sizes[runaway, None] ** 2).to(states.dtype)
        states.register_hook(lambda slope: slope.index_add(0, runaway, slopes))
