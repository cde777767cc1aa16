"""RMS normalisation for training on a CPU, where torch makes many passes in fp32, and more on the way back."""

from typing import Any

import torch
from torch import Tensor


def rms_norm(states: Tensor, weight: Tensor | None, epsilon: float) -> Tensor:
    normed: Tensor = _RMSNorm.apply(states, epsilon)  # type: ignore[no-untyped-call]
    return normed if weight is None else normed * weight


class _RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, epsilon: float) -> Tensor:
        norms = torch.linalg.vector_norm(states, dim=-1, keepdim=True, dtype=torch.float32)
        factor = norms.square_().div_(states.shape[-1]).add_(epsilon).rsqrt_().to(states.dtype)
        normed: Tensor = states * factor
        ctx.save_for_backward(normed, factor)
        return normed

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        normed, factor = ctx.saved_tensors
        projection = (grad * normed).sum(-1, keepdim=True)
        return torch.addcmul(grad, normed, projection, value=-1 / normed.shape[-1]).mul_(factor), None
