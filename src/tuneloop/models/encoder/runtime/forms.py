"""The answers that an encoder can give: which head chooses each value, and which tag marks each span."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

LEFT_OUT = {"left_out": True}  # In place of a value. No field's own value is an object with keys.


@dataclass(frozen=True)
class Slot:
    """One field of an answer."""

    path: list[str]
    # `choices` has a yes-or-no head for each value. `constant` is always `empty`.
    # An `object` holds the slots that follow it with longer paths, and is `empty` when they all are.
    kind: Literal["choice", "choices", "span", "spans", "constant", "object"]
    empty: Any  # What stands there when nothing is chosen or found.
    head: int = 0  # Its first head, for a choice.
    values: list[Any] = field(default_factory=list)  # A `choice` may have one more score, for `empty`.
    tag: int = 0  # Of a span's first word. The next tag is that of its other words, and 0 is outside any.
    required: bool = False  # Wherever the object around it is filled, so is it.
    is_number: bool = False
    counts: bool = True  # Whether it is part of the answer's log-probability.

    def is_inside(self, other: Self) -> bool:
        return len(self.path) > len(other.path) and self.path[: len(other.path)] == other.path


@dataclass(frozen=True)
class Form:
    """A label, a JSON object, or a call of one tool."""

    label: str | None = None
    tool: str | None = None
    slots: list[Slot] = field(default_factory=list)


@dataclass(frozen=True)
class Forms:
    """An encoder's whole output space."""

    forms: list[Form]  # Head 0 chooses among them.
    head_sizes: list[int]
    tags: int  # 0 where nothing is copied.

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        forms = [Form(**form | {"slots": [Slot(**slot) for slot in form["slots"]]}) for form in stored["forms"]]
        return cls(forms, stored["head_sizes"], stored["tags"])
