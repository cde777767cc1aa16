"""Our share of a real LLM's calls over TRACER's, at 95% agreement, where each has the same 2,500 paid answers."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from benchmarks import public_data, takeover
from benchmarks.peers import peer_python
from benchmarks.public_data import Row, intent_of, question_of
from tuneloop.models import files
from tuneloop.models.encoder.bases import ENGLISH

PEER = "tracer-llm==0.3.3"
PAID_ANSWERS = 2500
AUDITS = PAID_ANSWERS // 4
# Too few of these become audits for the threshold to be fitted again.
MEASURED = 2000
_BATCH = 64


def run(data: Path) -> dict[str, Any]:
    python = peer_python("tracer", [PEER])
    traffic = public_data.draw(public_data.banking77_llm(data), PAID_ANSWERS + MEASURED)
    paid, unseen = traffic[:PAID_ANSWERS], traffic[PAID_ANSWERS:]
    ours = takeover.take_over(paid[:-AUDITS], paid[-AUDITS:], unseen)
    print(ours.figures, file=sys.stderr)
    peer = tracer(python, paid, ours.offered)
    ratio = round(ours.figures["share"] / peer["share"], 2) if peer["share"] else None
    return {"paid_answers": len(paid), "tuneloop": ours.figures, "tracer": peer, "peer": PEER, "ratio": ratio}


def tracer(python: Path, paid: list[Row], unseen: list[Row]) -> dict[str, Any]:
    """Fits TRACER on the paid answers, and routes the unseen calls. It is not shown their answers."""
    began = time.monotonic()
    vectors = _embed([question_of(row) for row in paid + unseen])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        traces = (json.dumps({"input": question_of(row), "teacher": intent_of(row)}) + "\n" for row in paid)
        (folder / "traces.jsonl").write_text("".join(traces))
        np.savez(folder / "vectors.npz", paid=vectors[: len(paid)], unseen=vectors[len(paid) :])
        # Its variables are all that would make it call its cloud.
        offline = {key: value for key, value in os.environ.items() if not key.startswith("TRACER_")}
        command = [str(python), "-I", str(Path(__file__).with_name("against_tracer_peer.py"))]
        subprocess.run([*command, str(1 - takeover.MAX_ERROR)], cwd=folder, env=offline, check=True, stdout=sys.stderr)
        routed = json.loads((folder / "routed.json").read_bytes())
    labels = zip(routed["labels"], unseen, strict=True)
    kept = [label == intent_of(row) for label, row in labels if label is not None]
    about = {"chosen": routed["chosen"], "seconds": round(time.monotonic() - began)}
    return about | takeover.share_and_error(kept, len(unseen))


@torch.inference_mode()
def _embed(texts: list[str]) -> np.ndarray:
    """Mean-pooled unit vectors, as sentence-transformers makes them."""
    folder = files.full_folder(ENGLISH)
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder).eval()
    vectors = torch.empty(len(texts), model.config.hidden_size)
    for batch in torch.tensor([len(text) for text in texts]).argsort().split(_BATCH):
        tokens = tokenizer([texts[index] for index in batch], padding=True, return_tensors="pt")
        summed = (model(**tokens).last_hidden_state * tokens["attention_mask"].unsqueeze(-1)).sum(1)
        vectors[batch] = torch.nn.functional.normalize(summed, dim=-1)
    return vectors.numpy()
