"""The prefix tree by which both training and serving compute a shared prefix once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

IntArray = NDArray[np.int32]


def common_prefix_length(first: IntArray, second: IntArray) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length


@dataclass(frozen=True)
class PrefixTree:
    """Several sequences (paths) in one flat array, in depth-first order."""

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
