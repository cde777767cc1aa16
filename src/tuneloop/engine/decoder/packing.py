"""Sequence packing, and the loss over it: each shared prefix is computed once, and logits only at the answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from tuneloop.engine.decoder import attention, attention_sinks
from tuneloop.engine.decoder.attention import IntArray, PrefixTree, common_prefix_length
from tuneloop.engine.decoder.data_parallel import SINGLE_PROCESS, ProcessGroup
from tuneloop.engine.decoder.model import Decoder, Project
from tuneloop.engine.hardware import Hardware
from tuneloop.models import memory
from tuneloop.models.architecture import Architecture

_LOGIT_ROWS = 256
# In bf16, oneDNN compiles a kernel for each shape of product. Packs of a few sizes can use them again.
_SIZE_STEP = 32


@dataclass(frozen=True)
class TokenRow:
    """A tokenized prompt, followed by its answer."""

    tokens: IntArray  # The prompt's, the answer's, and the end token.
    answer_length: int

    @classmethod
    def of(cls, prompt: ArrayLike, answer: list[int]) -> Self:
        return cls(np.concatenate([prompt, answer], dtype=np.int32), len(answer))

    @property
    def inputs(self) -> IntArray:
        return self.tokens[:-1]

    @property
    def key(self) -> tuple[bytes, int]:
        return self.tokens.tobytes(), self.answer_length

    @property
    def prompt(self) -> IntArray:
        return self.tokens[: -self.answer_length]

    @property
    def answer(self) -> IntArray:
        return self.tokens[-self.answer_length :]


@dataclass(frozen=True)
class PackLimits:
    """How many tokens a pack may hold within the memory budget."""

    max_branch_tokens: int  # Beyond a pack's first row. Attention under a mask costs the square of it.
    # In a larger pack each layer is computed twice, instead of being kept for the backward pass.
    max_without_recompute: int
    max_tokens: int

    @classmethod
    def within(
        cls, hardware: Hardware, arch: Architecture, rank: int, max_length: int, model_id: str, reserved: int = 0
    ) -> Self:
        """Refuses a training whose longest row cannot fit the budget, of which `reserved` bytes are taken."""
        size, budget = hardware.dtype.itemsize, hardware.budgets.training
        max_branch_tokens = 512 if hardware.is_cpu else 4096
        # The adapter, its gradient, its momentum, the best so far, and their copies while a checkpoint is written.
        fixed = memory.RUNTIME_BYTES + arch.parameters * size + arch.adapter_parameters(rank) * 4 * 7
        fixed += 3 * _LOGIT_ROWS * arch.vocab_size * 4 + reserved
        layer = (4 * arch.hidden_size + 4 * arch.intermediate_size + 6 * arch.num_heads * arch.head_dim) * size
        if hardware.is_cpu:
            layer += arch.num_heads * attention.MAX_EAGER_TOKENS // 2 * size
        mask = max_branch_tokens * arch.num_heads // arch.num_kv_heads * (size + 2)
        recomputed = 3 * layer + arch.num_layers * arch.hidden_size * size + mask
        if fixed + max_length * recomputed > budget:
            raise memory.over_budget("training", model_id, fixed + max_length * recomputed, budget)
        free = budget - fixed
        return cls(
            max_branch_tokens,
            min(free // (arch.num_layers * layer + recomputed), 4 * max_branch_tokens),
            free // recomputed,
        )


def pack_rows(rows: Sequence[TokenRow], limits: PackLimits) -> Iterator[list[TokenRow]]:
    """Groups rows into packs, sorted so that those which share a prefix go together."""
    pack: list[TokenRow] = []
    size = 0
    for row in sorted(rows, key=lambda row: row.inputs.tobytes()):
        added = len(row.inputs) - (common_prefix_length(pack[-1].inputs, row.inputs) if pack else 0)
        if pack and size + added > min(len(pack[0].inputs) + limits.max_branch_tokens, limits.max_tokens):
            yield pack
            pack, size, added = [], 0, len(row.inputs)
        pack.append(row)
        size += added
    if pack:
        yield pack


def mean_loss(
    decoder: Decoder,
    project: Project,
    rows: Sequence[TokenRow],
    limits: PackLimits,
    group: ProcessGroup = SINGLE_PROCESS,
) -> float:
    """The mean loss per answer token. Unless gradients are switched off, this process's backward pass is run too."""
    weight = 1 / sum(row.answer_length for row in rows)
    if group.world_size > 1:  # Dealt out by length, so that the processes finish together.
        rows = sorted(rows, key=lambda row: -len(row.tokens))[group.rank :: group.world_size]
    total = 0.0
    for pack in pack_rows(rows, limits):
        weights = torch.full([sum(row.answer_length for row in pack)], weight) if torch.is_grad_enabled() else None
        total += _pack_losses(decoder, project, pack, weights, limits).double().sum().item()
    return group.sum_loss(total * weight)


def token_losses(
    decoder: Decoder, project: Project, rows: Sequence[TokenRow], limits: PackLimits, weights: Tensor | None = None
) -> Tensor:
    """The loss of every answer token, row after row. With a weight for each, the backward pass is run too."""
    lengths = [row.answer_length for row in rows]
    # Sampled answers often repeat, and each is computed once.
    distinct = {row.key: row for row in rows}
    summed = {key: torch.zeros(row.answer_length) for key, row in distinct.items()}
    if weights is not None:
        for row, own in zip(rows, weights.split(lengths), strict=True):
            summed[row.key] += own
    losses: dict[tuple[bytes, int], Tensor] = {}
    for pack in pack_rows(list(distinct.values()), limits):
        in_pack = None if weights is None else torch.cat([summed[row.key] for row in pack])
        found = _pack_losses(decoder, project, pack, in_pack, limits).split([row.answer_length for row in pack])
        losses |= {row.key: own for row, own in zip(pack, found, strict=True)}
    return torch.cat([losses[row.key] for row in rows])


def _pack_losses(
    decoder: Decoder, project: Project, pack: list[TokenRow], weights: Tensor | None, limits: PackLimits
) -> Tensor:
    tree = PrefixTree.of([row.inputs for row in pack])
    if decoder.device.type == "cpu" and decoder.dtype == torch.bfloat16:
        tree = tree.padded_to(_SIZE_STEP)
    size = len(tree.items)
    positions = np.zeros(size, np.int32)
    for indexes in tree.path_indexes:
        positions[indexes] = np.arange(len(indexes))
    output_indexes = np.concatenate(
        [indexes[-row.answer_length :] for row, indexes in zip(pack, tree.path_indexes, strict=True)]
    )
    targets = np.concatenate([row.answer for row in pack])
    attend = attention.for_training(tree, decoder.arch.queries_per_kv, decoder.device, decoder.dtype)

    with_gradients = weights is not None
    inputs = decoder.indexes(tree.items), decoder.indexes(positions), decoder.indexes(output_indexes)

    def penalize_sinks(number: int, states: Tensor) -> None:
        watched_layer = int(attention_sinks.WATCHED_DEPTH * decoder.arch.num_layers)
        if weights is not None and states.requires_grad and number == watched_layer:
            attention_sinks.penalize(states, inputs[2], weights.abs().mean().item())

    hidden = decoder.hidden(
        *inputs, attend, project, with_gradients and size > limits.max_without_recompute, penalize_sinks
    )
    # Logits are the widest tensors by far, so they are made and dropped a few rows at a time.
    answers = hidden.detach().requires_grad_(with_gradients)
    expected, losses = decoder.indexes(targets), []
    for start in range(0, len(targets), _LOGIT_ROWS):
        part = slice(start, start + _LOGIT_ROWS)
        loss = functional.cross_entropy(decoder.logits(answers[part]), expected[part], reduction="none")
        if weights is not None:
            loss.backward(weights[part].to(loss.device))
        losses.append(loss.detach())
    if with_gradients:
        hidden.backward(answers.grad)
    return torch.cat(losses).cpu()
