"""Several sequences laid end to end, with every shared beginning held once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

Items = NDArray[np.int32]


def shared_length(one: Items, other: Items) -> int:
    length = min(len(one), len(other))
    differences = np.flatnonzero(one[:length] != other[:length])
    return int(differences[0]) if len(differences) else length


@dataclass(frozen=True)
class Tree:
    items: Items
    places: list[Items]  # For each path, where its items lie.
    ends: Items  # The items that descend from item i are those from i up to ends[i].

    @classmethod
    def of(cls, paths: Sequence[Items]) -> Self:
        """`paths` are sorted, so that those which begin alike are neighbours."""
        previous = place = np.empty(0, np.int32)
        ends = np.empty(sum(map(len, paths)), np.int32)
        branches, places, size = [], [], 0
        for path in paths:
            shared = shared_length(previous, path)
            branches.append(path[shared:])
            place = np.concatenate([place[:shared], np.arange(size, size + len(path) - shared, dtype=np.int32)])
            size += len(path) - shared
            ends[place] = size
            places.append(place)
            previous = path
        return cls(np.concatenate(branches), places, ends[:size])

    def filled_to(self, multiple: int) -> Self:
        """Adds items that lie on no path and see only themselves."""
        added = np.arange(len(self.items), len(self.items) + -len(self.items) % multiple, dtype=np.int32)
        return replace(self, items=np.append(self.items, added * 0), ends=np.append(self.ends, added + 1))

    def mask(self, queries: Items, repeats: int, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
        """Lets each of `queries`, repeated, attend to itself and its ancestors."""
        asking = np.repeat(queries, repeats)[:, None]
        hidden = (np.arange(len(self.items)) > asking) | (self.ends <= asking)
        mask = torch.zeros(hidden.shape, device=device, dtype=dtype)
        return mask.masked_fill_(torch.from_numpy(hidden).to(device), -torch.inf)
