"""A pretrained encoder, which gives a vector for each token of a piece."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import AutoModel
from transformers.utils import logging

from tuneloop.engine.hardware import Hardware
from tuneloop.models import files
from tuneloop.models.encoder.runtime.pieces import SHAPES, Chunk, Chunker
from tuneloop.models.interface import Base

_BATCH_TOKENS = 2048
_LENGTH_STEP = 4  # Few shapes, because oneDNN prepares itself for each.


class Body(nn.Module):
    def __init__(self, base: Base, hardware: Hardware, *, copies: bool = False) -> None:
        super().__init__()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        self.base, self.hardware = base, hardware
        self.tokenizer_file = files.full_folder(base) / "tokenizer.json"
        self.chunker = Chunker(Tokenizer.from_file(str(self.tokenizer_file)), copies=copies)
        self.model = AutoModel.from_pretrained(self.tokenizer_file.parent, dtype=torch.float32, use_safetensors=True)
        self.model.pooler = None
        if hardware.is_cpu:
            self.model.set_attn_implementation("eager")  # For short pieces, the fused kernel's gradient is slower.
        self.model.get_input_embeddings().requires_grad_(False)
        self.hidden_size: int = self.model.config.hidden_size
        self.shapes = nn.Embedding(SHAPES, self.model.get_input_embeddings().embedding_dim)
        nn.init.zeros_(self.shapes.weight)
        self.to(hardware.device).eval()

    def forward(self, ids: Tensor, shapes: Tensor, mask: Tensor | None = None) -> Tensor:
        embedded = self.model.get_input_embeddings()(ids) + self.shapes(shapes)
        states: Tensor = self.model(inputs_embeds=embedded, attention_mask=mask).last_hidden_state
        return states

    def encode(self, chunks: Sequence[Chunk], *, with_words: bool = False) -> tuple[Tensor, Tensor]:
        """The mean vector of each piece, and the vector of each of their words if those are wanted."""
        device, order, vectors = self.hardware.device, [], []
        words = [torch.zeros(0, self.hidden_size, device=device)] * len(chunks)
        for batch in _batches(chunks):
            length = -(-len(chunks[batch[-1]].ids) // _LENGTH_STEP) * _LENGTH_STEP
            padded = np.zeros((3, len(batch), length), np.int64)
            for row, index in enumerate(batch):
                ids = chunks[index].ids
                padded[:, row, : len(ids)] = ids, chunks[index].shapes, np.ones_like(ids)
            inputs = torch.from_numpy(padded).to(device)
            with torch.autocast(device.type, torch.bfloat16, enabled=self.hardware.dtype == torch.bfloat16):
                states = self(*inputs).float()
            mask = inputs[2].unsqueeze(-1)
            vectors.append((states * mask).sum(1) / mask.sum(1))
            order += batch
            if with_words:
                for index, own in zip(batch, states.unbind(), strict=True):
                    words[index] = own[chunks[index].word_tokens]
        return torch.cat(vectors)[np.argsort(order)], torch.cat(words if with_words else words[:1])


def _batches(chunks: Sequence[Chunk]) -> Iterator[list[int]]:
    """Pieces of like length go together, because a batch is padded to its longest."""
    batch: list[int] = []
    for index in sorted(range(len(chunks)), key=lambda index: len(chunks[index].ids)):
        length = len(chunks[index].ids)
        if batch and ((len(batch) + 1) * length > _BATCH_TOKENS or length > 2 * len(chunks[batch[0]].ids) + 16):
            yield batch
            batch = []
        batch.append(index)
    yield batch
