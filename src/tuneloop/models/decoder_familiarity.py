"""What lies beside a decoder's adapter to tell an unfamiliar question: hashes of n-grams, and no text."""

import io
import zipfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from tuneloop.models.encoder.runtime.familiarity import Familiarity
from tuneloop.models.encoder.runtime.reading import SharedText
from tuneloop.prompts.conversation import Prompt
from tuneloop.store import checksums

FILE = "familiarity.npz"


@dataclass(frozen=True)
class KnownQuestions:
    """The measure, and the shared text that is removed from a prompt before it is measured."""

    shared: SharedText
    familiarity: Familiarity

    def is_unfamiliar(self, prompt: Prompt) -> bool:
        return self.familiarity.is_unfamiliar(self.shared.read(prompt.messages))

    def to_bytes(self) -> bytes:
        file, arrays = io.BytesIO(), self.shared.arrays() | self.familiarity.arrays()
        np.savez(file, allow_pickle=False, reads_system=self.shared.reads_system, **arrays)
        return file.getvalue()


def read(adapter: Path) -> KnownQuestions | None:
    """None for an adapter that was saved without the file."""
    try:
        return _load(adapter / FILE, (adapter / FILE).stat().st_mtime_ns)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise checksums.damaged(adapter) from None


@lru_cache(maxsize=16)
def _load(path: Path, _written_at: int) -> KnownQuestions | None:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        shared = SharedText.from_arrays(arrays, keeps_cues=False, reads_system=bool(arrays["reads_system"]))
        familiarity = Familiarity.from_arrays(arrays)
    return KnownQuestions(shared, familiarity) if familiarity else None
