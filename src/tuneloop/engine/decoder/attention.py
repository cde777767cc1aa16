"""Attention over a tree of tokens. Queries, keys and values are [token, head, width]."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tuneloop.engine.decoder.tree import Tree

# On a CPU, plain products are up to three times faster than torch's kernel, but keep the weight of every pair.
MOST_PLAIN_TOKENS = 1280
_BLOCK_TOKENS = 128


def for_training(
    tree: Tree, repeats: int, device: torch.device, dtype: torch.dtype
) -> Callable[[int, Tensor, Tensor, Tensor], Tensor]:
    """Every item attends to itself and its ancestors. `repeats` heads share a key head."""
    size, first = len(tree.items), len(tree.places[0])
    if device.type == "cpu" and size <= MOST_PLAIN_TOKENS:
        blocks = np.array_split(np.arange(size, dtype=np.int32), -(-size // _BLOCK_TOKENS))
        masks = [tree.mask(block, repeats, device, dtype)[:, : block[-1] + 1] for block in blocks]
        return lambda _, queries, keys, values: _unfolded(
            _InBlocks.apply(_folded(queries, keys), _by_head(keys), _by_head(values), masks),  # type: ignore[no-untyped-call]
            size,
        )
    mask = tree.mask(np.arange(first, size, dtype=np.int32), repeats, device, dtype)

    def attend(_layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        # The first row, which holds any long shared prefix, is plainly causal and needs no mask.
        if first == size:
            return _causal(queries, keys, values)
        leading, others = queries.split([first, size - first])
        return torch.cat([_causal(leading, keys[:first], values[:first]), masked(others, keys, values, mask)])

    return attend


def masked(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    folded, keys, values = _folded(queries, keys)[None], keys.transpose(0, 1)[None], values.transpose(0, 1)[None]
    return _unfolded(functional.scaled_dot_product_attention(folded, keys, values, mask)[0], len(queries))


def _causal(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    repeats = queries.shape[1] // keys.shape[1]
    keys, values = keys.repeat_interleave(repeats, 1), values.repeat_interleave(repeats, 1)
    queries, keys, values = (each.transpose(0, 1)[None] for each in (queries, keys, values))
    mixed = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
    return mixed.squeeze(0).transpose(0, 1).flatten(1)


def _by_head(states: Tensor) -> Tensor:
    return states.transpose(0, 1).contiguous()


def _folded(queries: Tensor, keys: Tensor) -> Tensor:
    """The heads that share a key head become its rows, so that it is read once."""
    count, key_heads, width = len(queries), keys.shape[1], keys.shape[2]
    return queries.view(count, key_heads, -1, width).transpose(0, 1).reshape(key_heads, -1, width)


def _unfolded(mixed: Tensor, count: int) -> Tensor:
    return mixed.reshape(len(mixed), count, -1).transpose(0, 1).reshape(count, -1)


class _InBlocks(torch.autograd.Function):
    """A block of queries has a mask, which ends at the last key that it can see."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, values: Tensor, masks: list[Tensor]) -> Tensor:
        queries = queries * queries.shape[-1] ** -0.5
        weights, mixed = [], []
        for block, mask in zip(queries.split([len(mask) for mask in masks], 1), masks, strict=True):
            seen = mask.shape[1]
            weights.append((block @ keys[:, :seen].mT).add_(mask).softmax(-1))
            mixed.append(weights[-1] @ values[:, :seen])
        ctx.save_for_backward(queries, keys, values, *weights)
        return torch.cat(mixed, 1)

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        queries, keys, values, *weights = ctx.saved_tensors
        sizes = [each.shape[1] for each in weights]
        of_queries, of_keys, of_values = [], torch.zeros_like(keys), torch.zeros_like(values)
        for block, part, weight in zip(queries.split(sizes, 1), slope.split(sizes, 1), weights, strict=True):
            seen = weight.shape[2]
            of_scores = torch._softmax_backward_data(part @ values[:, :seen].mT, weight, -1, weight.dtype)
            of_queries.append(of_scores @ keys[:, :seen])
            of_keys[:, :seen] += of_scores.mT @ block
            of_values[:, :seen] += weight.mT @ part
        return torch.cat(of_queries, 1).mul_(queries.shape[-1] ** -0.5), of_keys, of_values, None
