"""The model behind the built-in judge: the engine runs it, and the judge's rubric names it."""

from tuneloop.models.interface import Base

ENTAILMENT_MODEL = Base("cross-encoder/nli-deberta-v3-small", "fa2804872c3b4bd748f38c0185cc85775361e735")
