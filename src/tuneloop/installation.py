"""The parts of one running installation, handed to the operations that need more than a transaction."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from tuneloop.models.catalogue import Catalogue
from tuneloop.models.interface import Engine
from tuneloop.redaction.redactor import Redactor
from tuneloop.settings import Settings
from tuneloop.store.artifacts import Artifacts
from tuneloop.store.database import Database
from tuneloop.store.schema import open_database


@dataclass(frozen=True, eq=False)
class Installation:
    home: Path
    settings: Settings
    engine: Engine
    catalogue: Catalogue
    redactor: Redactor
    db: Database
    artifacts: Artifacts
    # Each pipeline's register of its samples, by the pipeline's ID.
    registers: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def open(cls, home: Path, settings: Settings, engine: Engine) -> Self:
        catalogue, redactor = Catalogue(settings), Redactor(settings.redaction)
        db = open_database(home / "tuneloop.db")
        return cls(home, settings, engine, catalogue, redactor, db, Artifacts(home / "weights"))

    def close(self) -> None:
        self.engine.close()
        for register in list(self.registers.values()):
            register.close()
        self.db.close()
