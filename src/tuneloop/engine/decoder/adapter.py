"""A LoRA adapter on every linear module. It lives in one flat tensor, and is stored in PEFT's layout."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from tuneloop.engine.decoder.model import Decoder, Layer, Linear
from tuneloop.engine.disk import write_atomically
from tuneloop.engine.errors import is_out_of_memory
from tuneloop.models.architecture import Architecture
from tuneloop.models.interface import Base
from tuneloop.store import checksums

_CONFIG, _WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_HEADER_BYTES = 256  # For each tensor. About half is to spare, for the configuration.

# LoRA's A and B matrices, by layer and projection.
ServingWeights = dict[tuple[int, str], tuple[Linear, Linear]]


@dataclass(frozen=True)
class LoraWeights:
    """The A and B matrices of the modules of one fused projection, stacked."""

    down: Tensor  # A: [modules * rank, inputs]
    up: Tensor  # B: [outputs of all modules, rank]
    output_sizes: list[int]

    def add_to(self, outputs: Tensor, inputs: Tensor, scale: float) -> Tensor:
        """Adds the LoRA update to `outputs` in place, and returns the low-rank activations."""
        low_rank = inputs @ self.down.T
        parts = (
            outputs.split(self.output_sizes, 1),
            low_rank.chunk(len(self.output_sizes), 1),
            self.up.split(self.output_sizes),
        )
        for output, states, up in zip(*parts, strict=True):
            output.addmm_(states, up.T, alpha=scale)
        return low_rank


class Adapter:
    """A LoRA adapter, whose matrices are views of `flat`. A gradient has the same layout."""

    def __init__(self, arch: Architecture, rank: int, alpha: float, flat: Tensor) -> None:
        self.arch, self.rank, self.alpha, self.flat = arch, rank, alpha, flat
        self.scale = alpha / rank
        self.lora: dict[tuple[int, str], LoraWeights] = {}
        rest = flat
        for layer in range(arch.num_layers):
            for name, (inputs, modules) in arch.projections.items():
                sizes = [len(modules) * rank * inputs, sum(modules.values()) * rank]
                down, up, rest = rest.split([*sizes, len(rest) - sum(sizes)])
                self.lora[layer, name] = LoraWeights(down.view(-1, inputs), up.view(-1, rank), list(modules.values()))

    @classmethod
    def initialize(cls, arch: Architecture, rank: int, alpha: float, seed: int) -> Self:
        """A new adapter, initialized as PEFT does: A is random and B is zero."""
        adapter = cls(arch, rank, alpha, torch.zeros(arch.adapter_parameters(rank)))
        generator = torch.Generator().manual_seed(seed % 2**63)
        for lora in adapter.lora.values():
            bound = lora.down.shape[1] ** -0.5
            lora.down.uniform_(-bound, bound, generator=generator)
        return adapter

    @classmethod
    def load(cls, folder: Path, arch: Architecture) -> Self:
        checksums.verify(folder)
        try:
            config = json.loads((folder / _CONFIG).read_bytes())
            rank, alpha = config["r"], config["lora_alpha"]
            # Mapped, a file that is cut short meanwhile would kill the process.
            stored = load_file(folder / _WEIGHTS, backend="pread")
            # Before anything is allocated, or a damaged rank would pass for a lack of memory.
            if (
                sum(tensor.numel() for tensor in stored.values()) != arch.adapter_parameters(rank)
                or not 0 < alpha < inf
            ):
                raise checksums.damaged(folder)
            adapter = cls(arch, rank, alpha, torch.empty(arch.adapter_parameters(rank)))
            for name, tensor in adapter.named_tensors():
                tensor.copy_(stored[name].view_as(tensor))
        except (OSError, ValueError, TypeError, KeyError, ArithmeticError, RuntimeError, SafetensorError) as error:
            if is_out_of_memory(error):
                raise
            raise checksums.damaged(folder) from None
        if not adapter.flat.isfinite().all():
            raise checksums.damaged(folder)
        return adapter

    def save(self, folder: Path, base: Base, extra_files: Mapping[str, bytes] = {}) -> None:
        """`extra_files` are written atomically with the adapter."""
        config = {
            "peft_type": "LORA",
            "task_type": "CAUSAL_LM",
            "base_model_name_or_path": base.path or base.id,
            "revision": None if base.path else base.revision,
            "r": self.rank,
            "lora_alpha": self.alpha,
            "target_modules": [name.split(".")[1] for _, names in self.arch.projections.values() for name in names],
        }
        tensors = {name: tensor.to("cpu", copy=True) for name, tensor in self.named_tensors()}
        own = {_WEIGHTS: save(tensors, {"format": "pt"}), _CONFIG: json.dumps(config, indent=2).encode()}
        write_atomically(folder, {**extra_files, **own})

    @property
    def file_bytes(self) -> int:
        """At least what `save` writes."""
        return self.flat.nbytes + _HEADER_BYTES * sum(1 for _ in self.named_tensors())

    def with_weights(self, flat: Tensor) -> "Adapter":
        """An adapter of the same layout over another tensor."""
        return Adapter(self.arch, self.rank, self.alpha, flat)

    def with_alpha(self, alpha: float) -> "Adapter":
        """An adapter that computes the same under another alpha."""
        changed = Adapter(self.arch, self.rank, alpha, self.flat.clone())
        for lora in changed.lora.values():
            lora.up.mul_(self.alpha / alpha)
        return changed

    def for_serving(self, decoder: Decoder) -> ServingWeights:
        """Fuses each projection's B matrices: with a step's few rows, one product beats several small ones."""
        return {
            key: (
                decoder.linear(lora.down),
                decoder.linear(torch.block_diag(*lora.up.split(lora.output_sizes)) * self.scale),
            )
            for key, lora in self.lora.items()
        }

    def stacked_by_layer(self) -> Iterator[Tensor]:
        """Each module's A and transposed B, as views of [layer, rank, features]."""
        rest = self.flat.view(self.arch.num_layers, -1)
        for inputs, modules in self.arch.projections.values():
            for _ in modules:
                yield rest[:, : self.rank * inputs].unflatten(1, (self.rank, inputs))
                rest = rest[:, self.rank * inputs :]
            for outputs in modules.values():
                yield rest[:, : self.rank * outputs].unflatten(1, (outputs, self.rank)).mT
                rest = rest[:, self.rank * outputs :]

    def named_tensors(self) -> Iterator[tuple[str, Tensor]]:
        for (layer, name), lora in self.lora.items():
            parts = self.arch.projections[name][1], lora.down.split(self.rank), lora.up.split(lora.output_sizes)
            for module, down, up in zip(*parts, strict=True):
                yield f"base_model.model.model.layers.{layer}.{module}.lora_A.weight", down
                yield f"base_model.model.model.layers.{layer}.{module}.lora_B.weight", up


class LoraProjection:
    """Applies a linear layer with its LoRA update. The backward pass accumulates into `gradient`."""

    def __init__(self, adapter: Adapter, gradient: Adapter) -> None:
        self._adapter, self._gradient = adapter, gradient

    def __call__(self, layer: Layer, name: str, inputs: Tensor) -> Tensor:
        key = layer.number, name
        lora, gradient = self._adapter.lora[key], self._gradient.lora[key]
        if torch.is_grad_enabled() and not inputs.requires_grad:
            inputs = inputs.detach().requires_grad_()  # Or autograd would never reach the first projection.
        parts = layer.linears[name], lora, gradient, self._adapter.scale
        outputs: Tensor = _Projection.apply(inputs, *parts)  # type: ignore[no-untyped-call]
        return outputs


class _Projection(torch.autograd.Function):
    """Written out, so that each sum is made inside a matrix product and not in a pass of its own."""

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, linear: Linear, lora: LoraWeights, gradient: LoraWeights, scale: float
    ) -> Tensor:
        outputs = linear(inputs)
        ctx.save_for_backward(inputs, lora.add_to(outputs, inputs, scale))
        ctx.parts = linear, lora, gradient, scale
        return outputs

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None, None]:
        (inputs, low_rank), (linear, lora, gradient, scale) = ctx.saved_tensors, ctx.parts
        grads, output_sizes = grad.split(lora.output_sizes, 1), lora.output_sizes
        for up, part, states in zip(
            gradient.up.split(output_sizes), grads, low_rank.chunk(len(output_sizes), 1), strict=True
        ):
            up.add_((states.T @ part).T, alpha=scale)
        low_rank_grad = torch.cat([part @ up for part, up in zip(grads, lora.up.split(output_sizes), strict=True)], 1)
        gradient.down.add_(low_rank_grad.T @ inputs, alpha=scale)
        return (grad @ linear.weight).addmm_(low_rank_grad, lora.down, alpha=scale), None, None, None, None
