"""TRACER's side, run by its own interpreter in a folder that holds the traces and vectors. It writes `routed.json`."""

import json
import sys
from pathlib import Path

import numpy as np
import tracer  # type: ignore[import-not-found]


def main(agreement: float) -> None:
    vectors = np.load("vectors.npz")
    # Other targets would not change this one's result. `FitConfig` advises against `gbt` for many classes.
    config = tracer.FitConfig(
        target_teacher_agreement=agreement, frontier_targets=(agreement,), skip_candidates=("gbt",), verbose=False
    )
    chosen = tracer.fit("traces.jsonl", "fitted", embeddings=vectors["paid"], config=config).manifest.selected_method
    unseen = vectors["unseen"]
    labels = tracer.load_router("fitted").predict_batch(unseen)["labels"] if chosen else [None] * len(unseen)
    Path("routed.json").write_text(json.dumps({"chosen": chosen, "labels": labels}))


if __name__ == "__main__":
    main(float(sys.argv[1]))
