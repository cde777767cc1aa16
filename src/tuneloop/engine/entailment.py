"""The natural language inference model behind the built-in judge."""

from collections.abc import Sequence

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from tuneloop.base import strict_json
from tuneloop.models.encoder.bases import ENTAILMENT_MODEL
from tuneloop.models.files import full_folder
from tuneloop.models.interface import Entailment

MAX_TOKENS = 512
_BATCH_TOKENS = 1024


class EntailmentModel:
    """Scores whether one text follows from another."""

    def __init__(self, device: torch.device) -> None:
        folder = full_folder(ENTAILMENT_MODEL)
        # A "[SEP]" in someone's text is text.
        self._tokenizer = AutoTokenizer.from_pretrained(folder, split_special_tokens=True)
        model = AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32)
        self._model = model.to(device).eval()
        self._columns = [model.config.label2id[label] for label in ("entailment", "contradiction")]

    @torch.inference_mode()
    def compare(self, pairs: Sequence[tuple[str, str]]) -> list[Entailment]:
        """For each premise and hypothesis. Of a pair that is too long, the longer text is cut."""
        if not pairs:
            return []
        premises, hypotheses = (strict_json.storable(list(texts)) for texts in zip(*pairs, strict=True))
        tokens = self._tokenizer(premises, hypotheses, truncation=True, max_length=MAX_TOKENS)["input_ids"]
        # Pairs of like length share a batch, so that little of it is padding.
        waiting = sorted(range(len(pairs)), key=lambda index: len(tokens[index]))
        found: dict[int, Entailment] = {}
        while waiting:
            batch = waiting[-(_BATCH_TOKENS // len(tokens[waiting[-1]])) :]
            del waiting[-len(batch) :]
            inputs = self._tokenizer.pad({"input_ids": [tokens[index] for index in batch]}, return_tensors="pt")
            probabilities = self._model(**inputs.to(self._model.device)).logits.softmax(-1)[:, self._columns]
            found.update((index, Entailment(*row)) for index, row in zip(batch, probabilities.tolist(), strict=True))
        return [found[index] for index in range(len(pairs))]
