"""Continuous batching: each step computes the scheduled tokens of all of a base model's callers at once."""

from collections import OrderedDict
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from tuneloop.engine.decoder import attention
from tuneloop.engine.decoder.adapter import Adapter, ServingWeights
from tuneloop.engine.decoder.attention import IntArray, PrefixTree, common_prefix_length
from tuneloop.engine.decoder.generation import Generation
from tuneloop.engine.decoder.model import Decoder, Layer
from tuneloop.engine.decoder.scheduler import KVCacheSlots, Scheduler
from tuneloop.engine.hardware import Hardware
from tuneloop.models.architecture import Architecture

MAX_ADAPTERS = 8
MAX_CACHE_TOKENS = 131_072
_SPARE_TOKENS = 4096
# What an attention call, and fetching a key for it, cost in pairs of a query and a key.
_CALL_COST, _FETCH_COST = 4000, 8


def cache_bytes_per_token(arch: Architecture, hardware: Hardware) -> int:
    return arch.num_layers * 2 * arch.num_kv_heads * arch.head_dim * hardware.dtype.itemsize


class Batcher:
    """A served base model, with its KV cache, its scheduler and its loaded adapters."""

    def __init__(self, decoder: Decoder, cache_tokens: int, max_batch: int) -> None:
        self._decoder, arch = decoder, decoder.arch
        # A step is as long as a new caller has to wait.
        step_tokens = max(256 if decoder.device.type == "cpu" else 2048, max_batch)
        self.scheduler = Scheduler[Generation](KVCacheSlots(cache_tokens, _SPARE_TOKENS), max_batch, step_tokens)
        self._adapters: OrderedDict[str, ServingWeights] = OrderedDict()
        self._unloading: set[str] = set()
        empty = torch.empty(0, 2 * arch.num_kv_heads, arch.head_dim, device=decoder.device, dtype=decoder.dtype)
        self._cache = [empty] * arch.num_layers

    def load_adapter(self, name: str, adapter: Adapter) -> None:
        self._adapters[name] = adapter.for_serving(self._decoder)

    def add(self, generation: Generation) -> None:
        if path := generation.adapter:
            if path not in self._adapters:
                self.load_adapter(path, Adapter.load(Path(path), self._decoder.arch))
            self._adapters.move_to_end(path)
        self.scheduler.add(generation)

    def remove(self, generation: Generation) -> None:
        self.scheduler.remove(generation)
        self._evict_adapters()

    def unload(self, adapter: str) -> None:
        self._unloading.add(adapter)
        self._evict_adapters()

    def _evict_adapters(self) -> None:
        """Drops the adapters that were unloaded or are too many, once their calls have finished."""
        in_use = {run.adapter for run in self.scheduler.runs}
        if unloaded := self._unloading - in_use:
            self._unloading -= unloaded
            self.scheduler.slots.trim(0)
        for path in (unloaded | set(list(self._adapters)[:-MAX_ADAPTERS])) - in_use:
            self._adapters.pop(path, None)

    @torch.inference_mode()
    def step(self) -> list[tuple[Generation, Tensor]]:
        """The logits of the next token, for the generations that have reached it."""
        planned = sorted(self.scheduler.plan(), key=lambda item: (item[0].adapter, item[0].slots))
        self._grow_cache()
        decoder = self._decoder
        tokens: list[int] = []
        positions: list[int] = []
        slots: list[int] = []
        for run, count in planned:
            done = len(run.slots)
            tokens += run.tokens[done - count : done]
            positions += range(done - count, done)
            slots += run.slots[-count:]
        written, groups = decoder.indexes(slots), list(self._attention_groups(planned))
        ends = list(accumulate(count for _, count in planned))

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            # Writing first lets a caller read the prefix that another computes in this very step.
            cache = self._cache[layer].index_copy_(0, written, torch.cat([keys, values], 1))
            attended = []
            for rows, read, mask in groups:
                keys, values = cache.index_select(0, read).chunk(2, 1)
                attended.append(attention.masked(queries[rows], keys, values, mask))
            return torch.cat(attended)

        adapters = [run.adapter for run, _ in planned]
        changes = [0, *(at for at in range(1, len(planned)) if adapters[at] != adapters[at - 1]), len(planned)]
        spans = [(self._adapters[adapters[start]], start, end) for start, end in pairwise(changes) if adapters[start]]

        def project(layer: Layer, name: str, inputs: Tensor) -> Tensor:
            outputs = layer.linears[name](inputs)
            starts = range(len(planned) + 1) if len(inputs) == len(planned) else [0, *ends]
            for adapter, first, last in spans:
                rows = slice(starts[first], starts[last])
                down, up = adapter[layer.number, name]
                outputs[rows].add_(up(down(inputs[rows])))
            return outputs

        last_tokens = decoder.indexes(ends) - 1
        hidden = decoder.hidden(decoder.indexes(tokens), decoder.indexes(positions), last_tokens, attend, project)
        return [
            (run, row) for (run, _), row in zip(planned, decoder.logits(hidden).cpu(), strict=True) if run.caught_up
        ]

    def _attention_groups(self, planned: list[tuple[Generation, int]]) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Rows of the step, the slots that they read and their mask. Neighbours share a call where that is cheaper."""
        groups: list[list[tuple[IntArray, int]]] = []
        keys = queries = 0
        adapter = None
        for run, count in planned:
            path = np.array(run.slots, np.int32)
            added = len(path) - (common_prefix_length(groups[-1][-1][0], path) if groups else 0)
            separate_cost = _CALL_COST + keys * (queries + _FETCH_COST) + len(path) * (count + _FETCH_COST)
            # A mask does not hide a NaN, so one adapter's overflow would reach the others' callers.
            if run.adapter != adapter or (keys + added) * (queries + count + _FETCH_COST) > separate_cost:
                groups.append([])
                keys, queries, added = 0, 0, len(path)
            groups[-1].append((path, count))
            keys, queries, adapter = keys + added, queries + count, run.adapter
        decoder, start = self._decoder, 0
        for group in groups:
            tree = PrefixTree.of([path for path, _ in group])
            query_indexes = np.concatenate(
                [place[-count:] for place, (_, count) in zip(tree.path_indexes, group, strict=True)]
            )
            mask = tree.mask(query_indexes, decoder.arch.queries_per_kv, decoder.device, decoder.dtype)
            yield slice(start, start + len(query_indexes)), decoder.indexes(tree.items), mask
            start += len(query_indexes)

    def _grow_cache(self) -> None:
        slots = self.scheduler.slots
        if slots.allocated > len(self._cache[0]):
            for layer, old in enumerate(self._cache):
                self._cache[layer] = old.new_empty(min(2 * slots.allocated, slots.capacity), *old.shape[1:])
                self._cache[layer][: len(old)] = old
