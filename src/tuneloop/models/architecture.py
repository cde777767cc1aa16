"""A base model's dimensions, read from its config.json. What the engine cannot compute exactly is refused here."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tuneloop.models.errors import not_trainable

FAMILIES = ("llama", "mistral", "qwen2", "qwen3")
# The other kinds change with a sequence's length, so that a cached or shared prefix would be wrong.
_FIXED_ROPE = ("default", "linear", "llama3", "yarn")


@dataclass(frozen=True)
class Architecture:
    """A decoder's dimensions and variants."""

    family: str
    num_layers: int
    hidden_size: int
    intermediate_size: int
    num_heads: int
    num_kv_heads: int
    head_dim: int
    vocab_size: int
    context_length: int
    tied_embeddings: bool
    rms_norm_eps: float
    rope_type: str
    rope_theta: float

    @classmethod
    def read(cls, folder: Path, model_id: str) -> Self:
        try:
            config = json.loads((folder / "config.json").read_bytes())
            family = config["model_type"]
            if family not in FAMILIES:
                raise not_trainable(model_id, f"its type is {family}; choose one of type {', '.join(FAMILIES)}")
            if config.get("quantization_config"):
                raise not_trainable(model_id, "its weights are quantised; choose the original model")
            if config.get("hidden_act", "silu") != "silu":
                raise not_trainable(model_id, f"its activation is {config['hidden_act']}; choose one with silu")
            rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
            rope_type = rope.get("rope_type") or rope.get("type") or "default"
            if rope_type not in _FIXED_ROPE:
                raise not_trainable(model_id, f"its {rope_type} positions change with length; choose another model")
            num_heads, context_length = config["num_attention_heads"], config["max_position_embeddings"]
            if family == "mistral" or config.get("use_sliding_window"):
                # Within its width a sliding window is plain attention.
                context_length = min(context_length, config.get("sliding_window", 4096) or context_length)
            return cls(
                family=family,
                num_layers=config["num_hidden_layers"],
                hidden_size=config["hidden_size"],
                intermediate_size=config["intermediate_size"],
                num_heads=num_heads,
                num_kv_heads=config.get("num_key_value_heads") or num_heads,
                head_dim=config.get("head_dim") or config["hidden_size"] // num_heads,
                vocab_size=config["vocab_size"],
                context_length=context_length,
                tied_embeddings=config.get("tie_word_embeddings", False),
                rms_norm_eps=config.get("rms_norm_eps", 1e-6),
                rope_type=rope_type,
                rope_theta=rope.get("rope_theta") or config.get("rope_theta", 10_000),
            )
        except (OSError, ValueError, KeyError, TypeError):
            raise not_trainable(model_id, f"{folder} has no complete config.json; check the model's files") from None

    @property
    def projections(self) -> dict[str, tuple[int, dict[str, int]]]:
        """A layer's four fused projections: the input size, and the output size of each module in it."""
        hidden, intermediate = self.hidden_size, self.intermediate_size
        queries, keys = self.num_heads * self.head_dim, self.num_kv_heads * self.head_dim
        return {
            "qkv": (hidden, {"self_attn.q_proj": queries, "self_attn.k_proj": keys, "self_attn.v_proj": keys}),
            "o": (queries, {"self_attn.o_proj": hidden}),
            "gate_up": (hidden, {"mlp.gate_proj": intermediate, "mlp.up_proj": intermediate}),
            "down": (intermediate, {"mlp.down_proj": hidden}),
        }

    @property
    def queries_per_kv(self) -> int:
        return self.num_heads // self.num_kv_heads

    @property
    def parameters(self) -> int:
        layer = sum(inputs * sum(outputs.values()) for inputs, outputs in self.projections.values())
        return self.num_layers * layer + self.vocab_size * self.hidden_size * (1 if self.tied_embeddings else 2)

    def adapter_parameters(self, rank: int) -> int:
        layer = sum(inputs * len(outputs) + sum(outputs.values()) for inputs, outputs in self.projections.values())
        return self.num_layers * layer * rank
