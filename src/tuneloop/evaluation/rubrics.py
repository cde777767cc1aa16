"""Rubrics: a user's own instructions and dimensions for the LLM judge."""

import re
from dataclasses import dataclass, replace

from tuneloop.base import strict_json
from tuneloop.base.errors import Unprocessable
from tuneloop.base.settings import Settings
from tuneloop.samples import hashes
from tuneloop.store import tables
from tuneloop.store.database import Connection
from tuneloop.store.named_records import NamedRecords

MAX_DIMENSIONS = 10
MAX_INSTRUCTIONS_LENGTH = 8000
DEFAULT_ID = "default"

_KEY = re.compile(r"[^\W\d_][\w-]{0,39}")
_RESERVED = ("reason", "winner")  # The other fields of the judge's reply.


@dataclass(frozen=True)
class Dimension:
    """One quality that the judge marks, such as correctness."""

    key: str
    description: str


@dataclass(frozen=True)
class Rubric:
    """What an LLM judge is told to look for, and which model it is."""

    name: str
    instructions: str
    dimensions: list[Dimension]
    model: str | None = None  # None: that of `[judge]`.

    @property
    def is_default(self) -> bool:
        return self.name == DEFAULT_ID

    @property
    def key(self) -> str:
        """A hash of all that affects the scores. Agreement is measured under it, so an edit starts afresh."""
        return hashes.digest(strict_json.dump([self.model, self.instructions, list(map(vars, self.dimensions))]))

    def pinned(self, settings: Settings) -> "Rubric":
        """A copy that names its model, by default that of `[judge]`."""
        return replace(self, model=self.model or settings.judge.model)

    @property
    def unpinned(self) -> "Rubric":
        """A copy without a model, for an outside program, whose scores say nothing of the model that judges a test."""
        return replace(self, model=None)

    def check(self) -> None:
        if names_default(self.name):
            raise _bad("name", "is that of the stock rubric. Choose another")
        seen = set()
        for index, key in enumerate(dimension.key for dimension in self.dimensions):
            place = f"dimensions.{index}.key"
            if not _KEY.fullmatch(key):
                raise _bad(place, "must be one word of up to 40 letters, digits, _ and -, starting with a letter")
            if key in _RESERVED:
                raise _bad(place, f"cannot be {key}, which the judge's reply uses for something else")
            if key in seen:
                raise _bad(place, f"repeats {key}")
            seen.add(key)


DEFAULT = Rubric(
    DEFAULT_ID,
    "",
    [
        Dimension(
            "correctness", "Everything that it states is true, and agrees with the right answer if one is given."
        ),
        Dimension("completeness", "It gives all that the user needs, and all that matters in the right answer."),
        Dimension(
            "style", "It follows the conversation's instructions on tone, language, length and format, without padding."
        ),
    ],
)

table = NamedRecords(tables.rubrics, Rubric, "rubric", "jd")


def names_default(id_or_name: str) -> bool:
    return id_or_name.strip().casefold() == DEFAULT_ID


def find(conn: Connection, workspace_id: str, id_or_name: str) -> tuple[str, Rubric]:
    """The rubric and its ID. The default rubric is found too."""
    if names_default(id_or_name):
        return DEFAULT_ID, DEFAULT
    saved = table.get(conn, workspace_id, id_or_name)
    return saved.id, saved.content


def require_model(rubric: Rubric, settings: Settings, otherwise: str = "") -> str:
    model = rubric.pinned(settings).model
    if model is None:
        remedy = "use a rubric of your own that names one" if rubric.is_default else "name one on the rubric"
        message = f"The rubric {rubric.name} has no model to ask. Set judge.model, or {remedy}{otherwise}."
        raise Unprocessable(message, "NO_JUDGE_MODEL")
    return model


def _bad(place: str, problem: str) -> Unprocessable:
    return Unprocessable(f"{place} {problem}.", "BAD_RUBRIC", place=place)
