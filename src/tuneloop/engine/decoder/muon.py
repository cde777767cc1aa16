"""The Muon optimizer: a step along each matrix's orthogonalized momentum.

A few directions dominate an adapter's gradient, and Adam spends a short training on those alone.
"""

import torch
from torch import Tensor

from tuneloop.engine.decoder.adapter import Adapter

MOMENTUM = 0.9
# A step's root mean square over the learning rate. With it, the rates that suit Adam suit this too.
STEP_SIZE = 0.6
# Keller Jordan's Newton-Schulz polynomial, which takes singular values to between 0.7 and 1.2.
_A, _B, _C = 3.4445, -4.7750, 2.0315
_ITERATIONS = 5


def step(weights: Adapter, momentum: Tensor, gradient: Adapter, lr: float) -> None:
    """Updates `weights` and `momentum` in place, and overwrites `gradient`."""
    momentum.lerp_(gradient.flat, 1 - MOMENTUM)
    gradient.flat.lerp_(momentum, MOMENTUM)
    for matrices, grads in zip(weights.stacked_by_layer(), gradient.stacked_by_layer(), strict=True):
        matrices.sub_(_orthogonalizer(grads) @ grads, alpha=lr * STEP_SIZE * max(grads.shape[1:]) ** 0.5)


def _orthogonalizer(grads: Tensor) -> Tensor:
    """The matrix that orthogonalizes `grads`: Newton-Schulz on their Gram matrix, which is only rank by rank."""
    gram = grads @ grads.mT
    size = gram.diagonal(dim1=1, dim2=2).sum(1).clamp_min(1e-14)[:, None, None]
    identity = torch.eye(gram.shape[1], device=gram.device)
    gram, product = gram / size, identity * size.rsqrt()
    for _ in range(_ITERATIONS):
        factor = _A * identity + _B * gram + _C * gram @ gram
        gram, product = factor @ gram @ factor, factor @ product
    return product
