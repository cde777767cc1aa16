"""The pretrained encoders, pinned."""

from tuneloop.models.interface import Base

ENGLISH = Base("sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41", kind="encoder")
MULTILINGUAL = Base(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    kind="encoder",
)
LARGE_ENGLISH = Base(
    "sentence-transformers/all-mpnet-base-v2", "e8c3b32edf5434bc2275fc9bab85f82640a19130", kind="encoder"
)

# It has no files of its own: each training chooses among n-grams, `ENGLISH` and `MULTILINGUAL`.
AUTOMATIC = Base("automatic-encoder", "1", kind="encoder")
# The built-in judge's: the engine runs it, and the judge's rubric names it.
ENTAILMENT_MODEL = Base("cross-encoder/nli-deberta-v3-small", "fa2804872c3b4bd748f38c0185cc85775361e735")
