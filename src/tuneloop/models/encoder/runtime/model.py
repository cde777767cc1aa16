"""A trained encoder, loaded from its folder."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from . import ngrams
from .chunks import Chunk, Chunker
from .decoding import Decoded, Scores, decode
from .familiarity import Familiarity
from .forms import Forms
from .hashing import Array
from .reading import SharedText

FORMAT = 1
MANIFEST, HASHES, HEAD = "encoder.json", "hashes.npz", "head.onnx"
BODY, TOKENIZER = "body.onnx", "tokenizer.json"  # N-grams alone have neither.


class Encoder:
    """Safe to call from several threads."""

    def __init__(self, folder: Path) -> None:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] != FORMAT:
            raise ValueError(f"{MANIFEST} is in format {manifest['format']}, and this code reads format {FORMAT}.")
        self.forms = Forms.from_json(manifest["forms"])
        self.saw_tools: bool = manifest["saw_tools"]
        with np.load(folder / HASHES, allow_pickle=False) as arrays:
            self._shared = SharedText.from_arrays(
                arrays, keeps_cues=bool(self.forms.tags), reads_system=manifest["reads_system"]
            )
            self._vocabulary = ngrams.Vocabulary(arrays["ngrams"], arrays["ngram_idf"])
            self._familiarity = Familiarity.from_arrays(arrays)
        self._head = _session(folder / HEAD)
        self._head_inputs = [node.name for node in self._head.get_inputs()]
        self._head_outputs = [node.name for node in self._head.get_outputs()]
        self._body = _session(folder / BODY) if manifest["model"] else None
        tokenizer = Tokenizer.from_file(str(folder / TOKENIZER)) if manifest["model"] else None
        self._chunker = Chunker(tokenizer, copies=bool(self.forms.tags)) if tokenizer else None

    def answer(self, messages: Sequence[Mapping[str, Any]], tools: Collection[str] | None = None) -> Decoded:
        """`messages` are as in Chat Completions, with strings for content. `tools` limits what may be called."""
        turns = self._shared.read(messages)
        inputs: dict[str, Array] = {}
        chunks = self._chunker.cut(turns) if self._chunker else []
        if chunks:
            inputs = self._encode(chunks)
        if "ngram_ids" in self._head_inputs:
            inputs["ngram_ids"], inputs["ngram_weights"] = self._vocabulary.weigh(*ngrams.count(turns))
        results = self._head.run(None, {name: inputs[name] for name in self._head_inputs})
        outputs = dict(zip(self._head_outputs, results, strict=True))
        decoded = decode(self.forms, Scores(outputs["choices"], outputs.get("tags")), turns, chunks, tools)
        is_unfamiliar = bool(self._familiarity and self._familiarity.is_unfamiliar(turns, outputs.get("pooled")))
        return replace(decoded, is_unfamiliar=is_unfamiliar)

    def _encode(self, chunks: Sequence[Chunk]) -> dict[str, Array]:
        assert self._body
        vectors, words = [], []
        for chunk in chunks:  # One at a time: padding costs more than a batch saves.
            states = self._body.run(None, {"ids": chunk.ids[None], "shapes": chunk.shapes[None]})[0][0]
            vectors.append(states.mean(0))
            words.append(states[chunk.word_tokens if self.forms.tags else []])
        return {
            "vectors": np.stack(vectors),
            "lengths": np.array([len(chunk.ids) for chunk in chunks], np.float32),
            "places": np.stack([chunk.place for chunk in chunks]),
            "words": np.concatenate(words),
        }


def _session(path: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Calls run side by side instead.
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
