"""Everything that a person can set on a pipeline, and the faults that need no database to find."""

import re
import unicodedata
from datetime import datetime, timedelta
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, StrictFloat, StrictInt, model_validator

from tuneloop.base.errors import Invalid, Unprocessable
from tuneloop.evaluation.policies import Policy
from tuneloop.models.interface import Base, Method
from tuneloop.models.kinds import RecipeOverrides
from tuneloop.prompts.tasks import FieldRule
from tuneloop.samples import hashes
from tuneloop.samples.filters import Conditions

DEFAULT_HELD_BACK_PERCENT = 5
MAX_HELD_BACK_PERCENT = 20
DEFAULT_REPLAY_PERCENT = 50
MAX_VERSIONS = 100
MAX_DATASETS = 32
RANKS = (4, 8, 16, 32, 64)
_RANGES = {
    "epochs": (1, 15),
    "learning_rate": (1e-6, 1e-2),
    "lora_alpha": (1, 512),
    "replay_percent": (0, 50),
    "seed": (0, 2**31 - 1),
}


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Schedule(Part):
    every: Literal["day", "week"]
    weekday: Annotated[StrictInt, Field(ge=0, le=6)] | None = None  # 0 is Sunday.
    hour_utc: Annotated[StrictInt, Field(ge=0, le=23)] = 0

    @model_validator(mode="after")
    def _weekday_goes_with_week(self) -> Self:
        if (self.weekday is None) == (self.every == "week"):
            raise Invalid("A weekly schedule needs a weekday, 0 (Sunday) to 6, and a daily one takes none.")
        return self

    def first_after(self, moment: datetime) -> datetime:
        slot = moment.replace(hour=self.hour_utc, minute=0, second=0, microsecond=0)
        while slot <= moment or self.weekday not in (None, slot.isoweekday() % 7):
            slot += timedelta(days=1)
        return slot


class TrainingSettings(Part):
    """None is automatic."""

    method: Annotated[Method, BeforeValidator(lambda word: "sft" if word is None else word)] = "sft"
    epochs: StrictInt | None = None
    learning_rate: StrictFloat | None = None
    lora_rank: StrictInt | None = None
    lora_alpha: StrictInt | None = None
    replay_percent: StrictInt | None = None
    seed: StrictInt | None = None

    @model_validator(mode="after")
    def _within_range(self) -> Self:
        faults = [
            f"training.{name} must be from {low} to {high}"
            for name, (low, high) in _RANGES.items()
            if getattr(self, name) is not None and not low <= getattr(self, name) <= high
        ]
        if self.lora_rank not in (None, *RANKS):
            faults.append(f"training.lora_rank must be one of {', '.join(map(str, RANKS))}")
        if faults:
            raise Unprocessable(f"{faults[0]}, or null for automatic.", "TRAINING_SETTING_OUT_OF_RANGE")
        return self

    @property
    def wishes(self) -> RecipeOverrides:
        return RecipeOverrides(self.method, self.epochs, self.learning_rate, self.lora_rank, self.lora_alpha)


class TestSettings(Part):
    graders: list[str] = []  # They are also the reward of grpo.
    rubric: str | None = None
    min_agreement: float | None = None
    fields: dict[str, FieldRule] = {}


def check_conditions(conditions: Conditions, method: Method) -> None:
    teaching = {"sft": ["good", "corrected"], "kto": ["good", "corrected", "bad"]}.get(method)
    if teaching and conditions.feedback and not set(teaching) & set(conditions.feedback):
        raise Invalid(f"conditions.feedback must include {' or '.join(teaching)}, or {method} could learn nothing.")


class Takeover(Part):
    model: Annotated[str, Field(min_length=1, max_length=256)]
    mode: Literal["shadow", "guarded", "full"] = "shadow"
    # 1,500 audits without one error could not show less, and drift is watched for at twice the bound.
    max_error: Annotated[StrictFloat, Field(ge=0.002, lt=0.5)] = 0.05
    audit_percent: Annotated[StrictFloat, Field(gt=0, le=100)] = 2
    learn_from_model: StrictBool = False


class PipelineSettings(Part):
    name: str
    model: Base | None = None  # None is automatic.
    use_case: str = ""
    second_model: Base | None = None
    tags: list[str] = []  # Beside the slug.
    datasets: list[str] = []
    conditions: Conditions = Conditions()
    schedule: Schedule | None = None
    policy: Policy = "holdout"
    k: int | None = None
    held_back_percent: int = DEFAULT_HELD_BACK_PERCENT
    max_versions: int | None = None
    enabled: bool = True
    training: TrainingSettings = TrainingSettings()
    test: TestSettings = TestSettings()
    auto_scoring: bool = True
    takeover: Takeover | None = None


def slug_of(name: str) -> str:
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", hashes.fold(name)) if not unicodedata.combining(c))
    slug = re.sub(r"[^a-z0-9._]+", "-", unaccented).strip("-._")[:63].rstrip("-._")
    # A name in another script has no Latin letters to go by.
    return slug or f"pipeline-{hashes.digest(unaccented)[:6]}"
