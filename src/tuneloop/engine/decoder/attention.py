"""Attention over a prefix tree of tokens. Queries, keys and values are [token, head, head_dim]."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

IntArray = NDArray[np.int32]
# On a CPU, plain products are up to three times faster than torch's kernel, but keep the weight of every pair.
MAX_EAGER_TOKENS = 1280
_BLOCK_TOKENS = 128


def common_prefix_length(first: IntArray, second: IntArray) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length


@dataclass(frozen=True)
class PrefixTree:
    """Several sequences (paths) in one flat array, depth first, with each shared prefix held once."""

    items: IntArray
    path_indexes: list[IntArray]  # For each path, where its items lie.
    ends: IntArray  # The items that descend from item i are those from i up to ends[i].

    @classmethod
    def of(cls, paths: Sequence[IntArray]) -> Self:
        """`paths` are sorted, so that those which begin alike are neighbours."""
        previous = place = np.empty(0, np.int32)
        ends = np.empty(sum(map(len, paths)), np.int32)
        branches, path_indexes, size = [], [], 0
        for path in paths:
            shared = common_prefix_length(previous, path)
            branches.append(path[shared:])
            place = np.concatenate([place[:shared], np.arange(size, size + len(path) - shared, dtype=np.int32)])
            size += len(path) - shared
            ends[place] = size
            path_indexes.append(place)
            previous = path
        return cls(np.concatenate(branches), path_indexes, ends[:size])

    def padded_to(self, multiple: int) -> Self:
        """Adds padding that lies on no path and attends only to itself."""
        added = np.arange(len(self.items), len(self.items) + -len(self.items) % multiple, dtype=np.int32)
        return replace(self, items=np.append(self.items, added * 0), ends=np.append(self.ends, added + 1))

    def mask(self, queries: IntArray, queries_per_kv: int, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
        """Lets each of `queries`, repeated, attend to itself and its ancestors."""
        query_indexes = np.repeat(queries, queries_per_kv)[:, None]
        hidden = (np.arange(len(self.items)) > query_indexes) | (self.ends <= query_indexes)
        mask = torch.zeros(hidden.shape, device=device, dtype=dtype)
        return mask.masked_fill_(torch.from_numpy(hidden).to(device), -torch.inf)


def for_training(
    tree: PrefixTree, queries_per_kv: int, device: torch.device, dtype: torch.dtype
) -> Callable[[int, Tensor, Tensor, Tensor], Tensor]:
    """The attention function for a pack, in which each token attends to itself and its ancestors."""
    size, first = len(tree.items), len(tree.path_indexes[0])
    if device.type == "cpu" and size <= MAX_EAGER_TOKENS:
        blocks = np.array_split(np.arange(size, dtype=np.int32), -(-size // _BLOCK_TOKENS))
        masks = [tree.mask(block, queries_per_kv, device, dtype)[:, : block[-1] + 1] for block in blocks]
        return lambda _, queries, keys, values: _ungroup(
            _BlockAttention.apply(_group_by_kv_head(queries, keys), _by_head(keys), _by_head(values), masks),  # type: ignore[no-untyped-call]
            size,
        )
    mask = tree.mask(np.arange(first, size, dtype=np.int32), queries_per_kv, device, dtype)

    def attend(_layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        # The first row, which holds any long shared prefix, is plainly causal and needs no mask.
        if first == size:
            return _causal(queries, keys, values)
        leading, others = queries.split([first, size - first])
        return torch.cat([_causal(leading, keys[:first], values[:first]), masked(others, keys, values, mask)])

    return attend


def masked(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    grouped = _group_by_kv_head(queries, keys)[None]
    keys, values = keys.transpose(0, 1)[None], values.transpose(0, 1)[None]
    return _ungroup(functional.scaled_dot_product_attention(grouped, keys, values, mask)[0], len(queries))


def _causal(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    queries_per_kv = queries.shape[1] // keys.shape[1]
    keys, values = keys.repeat_interleave(queries_per_kv, 1), values.repeat_interleave(queries_per_kv, 1)
    queries, keys, values = (tensor.transpose(0, 1)[None] for tensor in (queries, keys, values))
    attended = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
    return attended.squeeze(0).transpose(0, 1).flatten(1)


def _by_head(states: Tensor) -> Tensor:
    return states.transpose(0, 1).contiguous()


def _group_by_kv_head(queries: Tensor, keys: Tensor) -> Tensor:
    """Makes the query heads that share a KV head its rows, so that it is read once."""
    count, num_kv_heads, head_dim = len(queries), keys.shape[1], keys.shape[2]
    return queries.view(count, num_kv_heads, -1, head_dim).transpose(0, 1).reshape(num_kv_heads, -1, head_dim)


def _ungroup(attended: Tensor, count: int) -> Tensor:
    return attended.reshape(len(attended), count, -1).transpose(0, 1).reshape(count, -1)


class _BlockAttention(torch.autograd.Function):
    """Eager attention by blocks of queries. A block's mask ends at the last key that it can see."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, values: Tensor, masks: list[Tensor]) -> Tensor:
        queries = queries * queries.shape[-1] ** -0.5
        weights, attended = [], []
        for block, mask in zip(queries.split([len(mask) for mask in masks], 1), masks, strict=True):
            seen = mask.shape[1]
            weights.append((block @ keys[:, :seen].mT).add_(mask).softmax(-1))
            attended.append(weights[-1] @ values[:, :seen])
        ctx.save_for_backward(queries, keys, values, *weights)
        return torch.cat(attended, 1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        queries, keys, values, *weights = ctx.saved_tensors
        sizes = [tensor.shape[1] for tensor in weights]
        query_grads, key_grad, value_grad = [], torch.zeros_like(keys), torch.zeros_like(values)
        for block, part, weight in zip(queries.split(sizes, 1), grad.split(sizes, 1), weights, strict=True):
            seen = weight.shape[2]
            score_grad = torch._softmax_backward_data(part @ values[:, :seen].mT, weight, -1, weight.dtype)
            query_grads.append(score_grad @ keys[:, :seen])
            key_grad[:, :seen] += score_grad.mT @ block
            value_grad[:, :seen] += weight.mT @ part
        return torch.cat(query_grads, 1).mul_(queries.shape[-1] ** -0.5), key_grad, value_grad, None
