"""The loss of rows that are packed into one sequence: no padding, each prefix once, and logits only at the answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch.nn import functional

from tuneloop.engine import attention, sinks
from tuneloop.engine.decoder import Decoder, Project
from tuneloop.engine.hardware import Hardware
from tuneloop.engine.team import ALONE, Team
from tuneloop.engine.tree import Items, Tree, shared_length
from tuneloop.models import memory
from tuneloop.models.architecture import Architecture

_LOGIT_ROWS = 256


@dataclass(frozen=True)
class Row:
    tokens: Items  # The prompt's, the answer's, and the end token.
    answer_length: int

    @property
    def inputs(self) -> Items:
        return self.tokens[:-1]


@dataclass(frozen=True)
class PackLimits:
    """In tokens."""

    branches: int  # Beyond a pack's first row. Attention under a mask costs the square of it.
    kept: int  # In a larger pack each layer is computed twice, instead of being kept for the backward pass.
    total: int

    @classmethod
    def within(cls, hardware: Hardware, shape: Architecture, rank: int, longest: int, model_id: str) -> Self:
        """Refuses a training whose longest row cannot fit the budget."""
        size, budget = hardware.dtype.itemsize, hardware.budgets.training
        branches = 512 if hardware.is_cpu else 4096
        # The adapter, its gradient, its momentum, the best so far, and their copies while a checkpoint is written.
        fixed = memory.RUNTIME_BYTES + shape.parameters * size + shape.adapter_parameters(rank) * 4 * 7
        fixed += 3 * _LOGIT_ROWS * shape.vocabulary * 4
        layer = (4 * shape.width + 4 * shape.inner_width + 6 * shape.heads * shape.head_width) * size
        if hardware.is_cpu:
            layer += shape.heads * attention.MOST_PLAIN_TOKENS // 2 * size
        mask = branches * shape.heads // shape.key_heads * (size + 2)
        recomputed = 3 * layer + shape.layers * shape.width * size + mask
        if fixed + longest * recomputed > budget:
            raise memory.shortage("training", model_id, fixed + longest * recomputed, budget)
        room = budget - fixed
        return cls(branches, min(room // (shape.layers * layer + recomputed), 4 * branches), room // recomputed)


def packs(rows: Sequence[Row], limits: PackLimits) -> Iterator[list[Row]]:
    pack: list[Row] = []
    size = 0
    for row in sorted(rows, key=lambda row: row.inputs.tobytes()):
        added = len(row.inputs) - (shared_length(pack[-1].inputs, row.inputs) if pack else 0)
        if pack and size + added > min(len(pack[0].inputs) + limits.branches, limits.total):
            yield pack
            pack, size, added = [], 0, len(row.inputs)
        pack.append(row)
        size += added
    if pack:
        yield pack


def mean_loss(decoder: Decoder, project: Project, rows: Sequence[Row], limits: PackLimits, team: Team = ALONE) -> float:
    """The loss for each answer token. Unless gradients are switched off, this process's backward pass is run too."""
    weight = 1 / sum(row.answer_length for row in rows)
    # Dealt out by length, so that the processes finish together.
    own = rows if team.size == 1 else sorted(rows, key=lambda row: -len(row.tokens))[team.rank :: team.size]
    return team.total(sum(_pack_loss(decoder, project, pack, weight, limits) for pack in packs(own, limits)))


def _pack_loss(decoder: Decoder, project: Project, pack: list[Row], weight: float, limits: PackLimits) -> float:
    tree = Tree.of([row.inputs for row in pack])
    size = len(tree.items)
    positions = np.empty(size, np.int32)
    for place in tree.places:
        positions[place] = np.arange(len(place))
    wanted = np.concatenate([place[-row.answer_length :] for row, place in zip(pack, tree.places, strict=True)])
    targets = np.concatenate([row.tokens[-row.answer_length :] for row in pack])
    attend = attention.for_training(tree, decoder.shape.heads // decoder.shape.key_heads, decoder.device, decoder.dtype)

    learning = torch.is_grad_enabled()
    inputs = decoder.indexes(tree.items), decoder.indexes(positions), decoder.indexes(wanted)

    def watch(number: int, states: torch.Tensor) -> None:
        if states.requires_grad and number == int(sinks.WATCHED_DEPTH * decoder.shape.layers):
            sinks.push_back(states, inputs[2], weight)

    hidden = decoder.hidden(*inputs, attend, project, learning and size > limits.kept, watch)
    # Logits are the widest tensors by far, so they are made and dropped a few rows at a time.
    answers = hidden.detach().requires_grad_(learning)
    total = 0.0
    for states, expected in zip(answers.split(_LOGIT_ROWS), decoder.indexes(targets).split(_LOGIT_ROWS), strict=True):
        loss = functional.cross_entropy(decoder.logits(states), expected, reduction="sum") * weight
        if learning:
            loss.backward()
        total += loss.item()
    if learning:
        hidden.backward(answers.grad)
    return total
