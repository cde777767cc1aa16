"""Where a training's weights and checkpoints are kept."""

import shutil
from pathlib import Path


class Artifacts:
    def __init__(self, root: Path) -> None:
        self._root = root

    def adapter(self, training_id: str) -> Path:
        return self._root / training_id / "adapter"

    def checkpoints(self, training_id: str) -> Path:
        return self._root / training_id / "checkpoints"

    def training_ids(self) -> list[str]:
        return [folder.name for folder in self._root.glob("*") if folder.is_dir()]

    def size(self, training_id: str) -> int:
        return sum(file.stat().st_size for file in self.adapter(training_id).glob("*"))

    def delete_checkpoints(self, training_id: str) -> None:
        shutil.rmtree(self.checkpoints(training_id), ignore_errors=True)

    def delete(self, training_id: str) -> None:
        # What cannot be removed now is still listed, and so is tried again.
        shutil.rmtree(self._root / training_id, ignore_errors=True)
