"""A penalty that keeps an answer's tokens from becoming attention sinks.

A model has a circuit that makes its first token's state a hundred times the size of the others. A step can set it off
in an answer too. The norms then hide all else about that token, and the loss has no gradient to find the way back.
"""

import torch
from torch import Tensor

# Sinks arise in the first half of the layers, and last until the final few.
WATCHED_DEPTH = 2 / 3
_MAX_NORM_RATIO = 4  # Times the median size. Other tokens stay within about twice.


def penalize(states: Tensor, answers: Tensor, weight: float) -> None:
    """Adds the gradient of log(norm) for each answer token whose hidden state is an outlier."""
    norms = torch.linalg.vector_norm(states.detach(), dim=1, dtype=torch.float32)
    outliers = answers[norms[answers] > _MAX_NORM_RATIO * norms.median()]
    if len(outliers):
        grads = (weight * states.detach()[outliers] / norms[outliers, None] ** 2).to(states.dtype)
        states.register_hook(lambda grad: grad.index_add(0, outliers, grads))
