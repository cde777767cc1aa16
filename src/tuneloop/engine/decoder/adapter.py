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
from tuneloop.engine.disk import write_whole
from tuneloop.engine.faults import is_out_of_memory
from tuneloop.models.architecture import Architecture
from tuneloop.models.interface import Base
from tuneloop.store import checksums

_CONFIG, _WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_HEADER_BYTES = 256  # For each tensor. About half is to spare, for the configuration.

# For a layer and a projection, the way down to the narrow states and the way up.
Pairs = dict[tuple[int, str], tuple[Linear, Linear]]


@dataclass(frozen=True)
class Factors:
    """The low-rank factors of the modules of one projection, stacked."""

    down: Tensor  # [modules * rank, inputs]
    up: Tensor  # [outputs of all modules, rank]
    widths: list[int]

    def add_to(self, outputs: Tensor, inputs: Tensor, scale: float) -> Tensor:
        """Adds the adapter's share in place, and returns the narrow states between the factors."""
        narrow = inputs @ self.down.T
        parts = outputs.split(self.widths, 1), narrow.chunk(len(self.widths), 1), self.up.split(self.widths)
        for output, states, up in zip(*parts, strict=True):
            output.addmm_(states, up.T, alpha=scale)
        return narrow


class Adapter:
    def __init__(self, shape: Architecture, rank: int, alpha: float, flat: Tensor) -> None:
        self.shape, self.rank, self.alpha, self.flat = shape, rank, alpha, flat
        self.scale = alpha / rank
        self.factors: dict[tuple[int, str], Factors] = {}
        rest = flat
        for layer in range(shape.layers):
            for name, (inputs, modules) in shape.projections.items():
                sizes = [len(modules) * rank * inputs, sum(modules.values()) * rank]
                down, up, rest = rest.split([*sizes, len(rest) - sum(sizes)])
                self.factors[layer, name] = Factors(down.view(-1, inputs), up.view(-1, rank), list(modules.values()))

    @classmethod
    def fresh(cls, shape: Architecture, rank: int, alpha: float, seed: int) -> Self:
        """It changes nothing yet, and is drawn as PEFT draws one."""
        adapter = cls(shape, rank, alpha, torch.zeros(shape.adapter_parameters(rank)))
        generator = torch.Generator().manual_seed(seed % 2**63)
        for factors in adapter.factors.values():
            bound = factors.down.shape[1] ** -0.5
            factors.down.uniform_(-bound, bound, generator=generator)
        return adapter

    @classmethod
    def load(cls, folder: Path, shape: Architecture) -> Self:
        checksums.verify(folder)
        try:
            config = json.loads((folder / _CONFIG).read_bytes())
            rank, alpha = config["r"], config["lora_alpha"]
            # Mapped, a file that is cut short meanwhile would kill the process.
            stored = load_file(folder / _WEIGHTS, backend="pread")
            # Before anything is allocated, or a damaged rank would pass for a lack of memory.
            if sum(each.numel() for each in stored.values()) != shape.adapter_parameters(rank) or not 0 < alpha < inf:
                raise checksums.damaged(folder)
            adapter = cls(shape, rank, alpha, torch.empty(shape.adapter_parameters(rank)))
            for name, tensor in adapter.named_tensors():
                tensor.copy_(stored[name].view_as(tensor))
        except (OSError, ValueError, TypeError, KeyError, ArithmeticError, RuntimeError, SafetensorError) as error:
            if is_out_of_memory(error):
                raise
            raise checksums.damaged(folder) from None
        if not adapter.flat.isfinite().all():
            raise checksums.damaged(folder)
        return adapter

    def save(self, folder: Path, base: Base, beside: Mapping[str, bytes] = {}) -> None:
        """`beside` holds further files, by name, without which the adapter must not appear."""
        config = {
            "peft_type": "LORA",
            "task_type": "CAUSAL_LM",
            "base_model_name_or_path": base.path or base.id,
            "revision": None if base.path else base.revision,
            "r": self.rank,
            "lora_alpha": self.alpha,
            "target_modules": [name.split(".")[1] for _, names in self.shape.projections.values() for name in names],
        }
        tensors = {name: tensor.to("cpu", copy=True) for name, tensor in self.named_tensors()}
        own = {_WEIGHTS: save(tensors, {"format": "pt"}), _CONFIG: json.dumps(config, indent=2).encode()}
        write_whole(folder, {**beside, **own})

    @property
    def file_bytes(self) -> int:
        """At least what `save` writes."""
        return self.flat.nbytes + _HEADER_BYTES * sum(1 for _ in self.named_tensors())

    def holding(self, flat: Tensor) -> "Adapter":
        """The same layout over other numbers."""
        return Adapter(self.shape, self.rank, self.alpha, flat)

    def with_alpha(self, alpha: float) -> "Adapter":
        """An adapter that computes the same under another alpha."""
        changed = Adapter(self.shape, self.rank, alpha, self.flat.clone())
        for factors in changed.factors.values():
            factors.up.mul_(self.alpha / alpha)
        return changed

    def for_serving(self, decoder: Decoder) -> Pairs:
        """A step has few rows, so calls cost more than sums: the zeros of one wide product beat several narrow ones."""
        return {
            place: (
                decoder.linear(each.down),
                decoder.linear(torch.block_diag(*each.up.split(each.widths)) * self.scale),
            )
            for place, each in self.factors.items()
        }

    def across_layers(self) -> Iterator[Tensor]:
        """Each module's factors, as views of [layer, rank, width]."""
        rest = self.flat.view(self.shape.layers, -1)
        for inputs, modules in self.shape.projections.values():
            for _ in modules:
                yield rest[:, : self.rank * inputs].unflatten(1, (self.rank, inputs))
                rest = rest[:, self.rank * inputs :]
            for outputs in modules.values():
                yield rest[:, : self.rank * outputs].unflatten(1, (outputs, self.rank)).mT
                rest = rest[:, self.rank * outputs :]

    def named_tensors(self) -> Iterator[tuple[str, Tensor]]:
        for (layer, name), factors in self.factors.items():
            parts = self.shape.projections[name][1], factors.down.split(self.rank), factors.up.split(factors.widths)
            for module, down, up in zip(*parts, strict=True):
                yield f"base_model.model.model.layers.{layer}.{module}.lora_A.weight", down
                yield f"base_model.model.model.layers.{layer}.{module}.lora_B.weight", up


class Learning:
    """Projects through an adapter. The backward pass adds the adapter's gradient to `gradient`."""

    def __init__(self, adapter: Adapter, gradient: Adapter) -> None:
        self._adapter, self._gradient = adapter, gradient

    def __call__(self, layer: Layer, name: str, inputs: Tensor) -> Tensor:
        place = layer.number, name
        factors, gradient = self._adapter.factors[place], self._gradient.factors[place]
        if torch.is_grad_enabled() and not inputs.requires_grad:
            inputs = inputs.detach().requires_grad_()  # Or autograd would never reach the first projection.
        parts = layer.linears[name], factors, gradient, self._adapter.scale
        outputs: Tensor = _Projection.apply(inputs, *parts)  # type: ignore[no-untyped-call]
        return outputs


class _Projection(torch.autograd.Function):
    """Written out, so that each sum is made inside a matrix product and not in a pass of its own."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, linear: Linear, factors: Factors, gradient: Factors, scale: float) -> Tensor:
        outputs = linear(inputs)
        ctx.save_for_backward(inputs, factors.add_to(outputs, inputs, scale))
        ctx.parts = linear, factors, gradient, scale
        return outputs

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor, None, None, None, None]:
        (inputs, narrow), (linear, factors, gradient, scale) = ctx.saved_tensors, ctx.parts
        slopes, widths = slope.split(factors.widths, 1), factors.widths
        for up, part, states in zip(gradient.up.split(widths), slopes, narrow.chunk(len(widths), 1), strict=True):
            up.add_((states.T @ part).T, alpha=scale)
        narrow_slope = torch.cat([part @ up for part, up in zip(slopes, factors.up.split(widths), strict=True)], 1)
        gradient.down.add_(narrow_slope.T @ inputs, alpha=scale)
        return (slope @ linear.weight).addmm_(narrow_slope, factors.down, alpha=scale), None, None, None, None
