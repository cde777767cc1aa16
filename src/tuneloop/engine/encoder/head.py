"""The encoder's head."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tuneloop.models.encoder.runtime.chunks import POSITION_FEATURES, Chunk
from tuneloop.models.encoder.runtime.forms import Forms

_ATTENTION_SCALE = 10  # A unit vector's numbers are small beside those of `place`.


@dataclass(frozen=True)
class EncodedChunks:
    """The vectors and features of the chunks of several rows."""

    vectors: Tensor
    lengths: Tensor
    places: Tensor
    rows: Tensor  # The row of each chunk.

    @classmethod
    def of(cls, vectors: Tensor, rows: Sequence[Sequence[Chunk]]) -> Self:
        chunks = [chunk for row in rows for chunk in row]
        return cls(
            vectors,
            torch.tensor([len(chunk.ids) for chunk in chunks]).to(vectors),
            torch.from_numpy(np.stack([chunk.place for chunk in chunks])).to(vectors),
            torch.from_numpy(np.repeat(np.arange(len(rows)), [len(row) for row in rows])).to(vectors.device),
        )


class Head(nn.Module):
    """Pools a conversation's chunks by attention, whitens the result, and scores choices and tags."""

    center: Tensor
    whitening: Tensor

    def __init__(self, hidden_size: int, forms: Forms) -> None:
        super().__init__()
        self.attention = nn.Linear(hidden_size + POSITION_FEATURES, 1, bias=False)
        self.choices = nn.Linear(hidden_size, sum(forms.head_sizes))
        self.tags = nn.Linear(hidden_size, max(forms.tags, 1))
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        self.register_buffer("center", torch.zeros(hidden_size))
        self.register_buffer("whitening", torch.eye(hidden_size))

    def attention_logits(self, vectors: Tensor, lengths: Tensor, places: Tensor) -> Tensor:
        """Each chunk's pooling logit. Untrained, it weights chunks by their length."""
        features = torch.cat([_ATTENTION_SCALE * functional.normalize(vectors, dim=1), places], 1)
        attention_logits: Tensor = lengths.log() + self.attention(features)[:, 0]
        return attention_logits

    def pool(self, encoded: EncodedChunks) -> Tensor:
        """A unit vector for each row."""
        attention_logits, count = (
            self.attention_logits(encoded.vectors, encoded.lengths, encoded.places),
            int(encoded.rows[-1]) + 1,
        )
        maxima = attention_logits.new_full((count,), -torch.inf).scatter_reduce(
            0, encoded.rows, attention_logits.detach(), "amax"
        )
        weighted = (attention_logits - maxima[encoded.rows]).exp()[:, None] * functional.normalize(
            encoded.vectors, dim=1
        )
        return functional.normalize(weighted.new_zeros(count, weighted.shape[1]).index_add(0, encoded.rows, weighted))

    def pool_one(self, vectors: Tensor, lengths: Tensor, places: Tensor) -> Tensor:
        """`pool` for a single row, in operators that ONNX has."""
        weights = self.attention_logits(vectors, lengths, places).softmax(0)
        return functional.normalize(weights[None] @ functional.normalize(vectors, dim=1))

    def features(self, pooled: Tensor) -> Tensor:
        return functional.normalize((pooled - self.center) @ self.whitening)

    def forward(self, pooled: Tensor) -> Tensor:
        scores: Tensor = self.choices(self.features(pooled))
        return scores


def choice_loss(scores: Tensor, targets: Tensor, sizes: Sequence[int]) -> Tensor:
    """Cross-entropy, summed over heads and rows. A negative target is unknown."""
    losses = (
        functional.cross_entropy(own, head, ignore_index=-1, reduction="sum")
        for own, head in zip(scores.split(list(sizes), 1), targets.T, strict=True)
    )
    return torch.stack(list(losses)).sum()
