"""The forward pass of Llama, Mistral, Qwen2 and Qwen3, over a flat run of tokens with no batch dimension.

Training and serving differ in what they give as `attend` and `project`.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from numpy.typing import ArrayLike
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from tuneloop.engine.hardware import Hardware
from tuneloop.models import files
from tuneloop.models.architecture import Architecture
from tuneloop.models.errors import not_trainable


@dataclass(frozen=True)
class Linear:
    """A frozen linear layer, or several that read the same input, fused."""

    weight: Tensor
    bias: Tensor | None

    def __call__(self, inputs: Tensor) -> Tensor:
        if self.weight.is_mkldnn:
            product: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")
            return product
        return functional.linear(inputs, self.weight, self.bias)


@dataclass(frozen=True)
class Layer:
    """A transformer layer's frozen weights."""

    number: int
    linears: dict[str, Linear]
    norms: dict[str, Tensor]


# A layer's number, queries, keys and values as [token, head, head_dim]. It gives [token, heads * head_dim].
Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]
# A layer, the name of one of its projections, and the input.
Project = Callable[[Layer, str, Tensor], Tensor]


class Decoder:
    """A base model's frozen weights, and its forward pass."""

    def __init__(self, folder: Path, arch: Architecture, hardware: Hardware, *, forward_only: bool) -> None:
        self.arch, self.device, self.dtype = arch, hardware.device, hardware.dtype
        # oneDNN's own layout is read twice as fast by the few rows of a decoding step, but has no transpose.
        self._reorder = forward_only and hardware.is_cpu and _onednn_multiplies(self.dtype)
        self._trains_on_cpu = hardware.is_cpu and not forward_only
        try:
            self._load(folder)
        except (KeyError, SafetensorError):
            raise not_trainable(str(folder), "its weights are damaged or incomplete; fetch them again") from None
        self._frequencies, self._rope_scale = _rope(folder, arch)
        self._frequencies = self._frequencies.to(self.device)

    def hidden(
        self,
        tokens: Tensor,
        positions: Tensor,
        output_indexes: Tensor,
        attend: Attend,
        project: Project,
        recompute: bool = False,
        on_layer_input: Callable[[int, Tensor], None] = lambda number, states: None,
    ) -> Tensor:
        """The final hidden states at `output_indexes`. After the last attention, only those rows are computed.

        With `recompute`, the backward pass runs each layer again instead of keeping its activations.
        """
        angles = positions[:, None, None].float() * self._frequencies
        cosine, sine = ((wave * self._rope_scale).to(self.dtype) for wave in (angles.cos(), angles.sin()))
        rotary = torch.cat([cosine, cosine], -1), torch.cat([-sine, sine], -1)
        states = self._embedding[tokens].to(self.dtype)
        for layer in self.layers:
            on_layer_input(layer.number, states)
            arguments = layer, states, rotary, output_indexes if layer is self.layers[-1] else None, attend, project
            states = checkpoint(self._layer, *arguments, use_reentrant=False) if recompute else self._layer(*arguments)
        return self._norm(states, self._final_norm)

    def indexes(self, numbers: ArrayLike) -> Tensor:
        return torch.as_tensor(numbers, dtype=torch.long, device=self.device)

    def linear(self, weight: Tensor, bias: Tensor | None = None) -> Linear:
        weight = weight.to(self.device, self.dtype)
        return Linear(torch.ops.mkldnn._reorder_linear_weight(weight, 32) if self._reorder else weight, bias)

    def logits(self, hidden: Tensor) -> Tensor:
        return self._head(hidden).float()

    def _layer(
        self,
        layer: Layer,
        states: Tensor,
        rotary: tuple[Tensor, Tensor],
        output_indexes: Tensor | None,
        attend: Attend,
        project: Project,
    ) -> Tensor:
        num_heads, num_kv_heads, head_dim = self.arch.num_heads, self.arch.num_kv_heads, self.arch.head_dim
        qkv = project(layer, "qkv", self._norm(states, layer.norms["input_layernorm"]))
        qk, values = qkv.unflatten(1, (-1, head_dim)).split([num_heads + num_kv_heads, num_kv_heads], 1)
        if "qk_norm" in layer.norms:
            qk = self._norm(qk, None) * layer.norms["qk_norm"]
        rotated = torch.addcmul(qk * rotary[0], qk.roll(head_dim // 2, -1), rotary[1])
        queries, keys = rotated.split([num_heads, num_kv_heads], 1)
        attended = attend(layer.number, queries, keys, values.contiguous())
        if output_indexes is not None:
            states, attended = states[output_indexes], attended[output_indexes]
        states = states + project(layer, "o", attended)
        gate, up = project(layer, "gate_up", self._norm(states, layer.norms["post_attention_layernorm"])).chunk(2, 1)
        return states + project(layer, "down", functional.silu(gate) * up)

    def _norm(self, states: Tensor, weight: Tensor | None) -> Tensor:
        if self._trains_on_cpu:
            return rms_norm(states, weight, self.arch.rms_norm_eps)
        return functional.rms_norm(states, states.shape[-1:], weight, self.arch.rms_norm_eps)

    def _load(self, folder: Path) -> None:
        with ExitStack() as stack:
            opened = [
                stack.enter_context(safe_open(path, "pt", backend="pread")) for path in files.weight_files(folder)
            ]
            file_of = {name: file for file in opened for name in file.keys()}  # noqa: SIM118

            def read(*names: str) -> Tensor:
                return torch.cat([file_of[name].get_tensor(name) for name in names]).to(self.device, self.dtype)

            def linear(*modules: str) -> Linear:
                weight = read(*(f"{module}.weight" for module in modules))
                bias = read(*(f"{module}.bias" for module in modules)) if f"{modules[0]}.bias" in file_of else None
                return self.linear(weight, bias)

            def layer(number: int) -> Layer:
                prefix, arch = f"model.layers.{number}.", self.arch
                norms = {
                    name: read(f"{prefix}{name}.weight") for name in ("input_layernorm", "post_attention_layernorm")
                }
                if arch.family == "qwen3":
                    each_head = ["q_norm"] * arch.num_heads + ["k_norm"] * arch.num_kv_heads
                    weights = read(*(f"{prefix}self_attn.{name}.weight" for name in each_head))
                    norms["qk_norm"] = weights.view(len(each_head), -1)
                linears = {
                    name: linear(*(prefix + module for module in modules))
                    for name, (_, modules) in arch.projections.items()
                }
                return Layer(number, linears, norms)

            self._head = linear("model.embed_tokens" if self.arch.tied_embeddings else "lm_head")
            embedding = "model.embed_tokens.weight"
            shared = self.arch.tied_embeddings and not self._reorder
            self._embedding: Tensor = (
                self._head.weight if shared else file_of[embedding].get_tensor(embedding).to(self.device)
            )
            self._final_norm = read("model.norm.weight")
            self.layers = [layer(number) for number in range(self.arch.num_layers)]


def _onednn_multiplies(dtype: torch.dtype) -> bool:
    if not (torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2")):
        return False
    return dtype == torch.float32 or bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _rope(folder: Path, arch: Architecture) -> tuple[Tensor, float]:
    """The rotary embedding's inverse frequencies, and its attention scale."""
    if arch.rope_type == "default":
        return 1.0 / arch.rope_theta ** (torch.arange(0, arch.head_dim, 2).float() / arch.head_dim), 1.0
    # Importing transformers takes seconds and hundreds of megabytes, so only models with scaled positions do.
    from transformers import AutoConfig
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    return ROPE_INIT_FUNCTIONS[arch.rope_type](AutoConfig.from_pretrained(folder))


def rms_norm(states: Tensor, weight: Tensor | None, epsilon: float) -> Tensor:
    """RMSNorm for training on a CPU, where torch's makes many passes in fp32, and more on the way back."""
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
