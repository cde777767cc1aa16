"""A pipeline's settings: the declared ones, and those that each door handles by hand."""

import re
import unicodedata
from datetime import datetime, timedelta
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictInt, model_validator

from tuneloop.base.errors import Invalid
from tuneloop.evaluation.policies import Policy
from tuneloop.models.interface import Base
from tuneloop.models.recipe import RecipeOverrides
from tuneloop.pipelines.declared import DeclaredSettings
from tuneloop.samples import hashes
from tuneloop.samples.filters import Conditions

DEFAULT_HELD_BACK_PERCENT = 5
MAX_HELD_BACK_PERCENT = 20
DEFAULT_REPLAY_PERCENT = 50
MAX_DATASETS = 32


class Schedule(BaseModel):
    """The daily or weekly hour at which a training may start."""

    model_config = ConfigDict(extra="forbid", frozen=True)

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


class PipelineSettings(DeclaredSettings):
    """Everything that a person can set on a pipeline. It is stored as JSON."""

    name: str
    model: Base | None = None  # None is automatic.
    second_model: Base | None = None
    tags: list[str] = []  # Beside the slug.
    datasets: list[str] = []
    conditions: Conditions = Conditions()
    schedule: Schedule | None = None
    policy: Policy = "holdout"
    k: int | None = None
    held_back_percent: int = DEFAULT_HELD_BACK_PERCENT
    auto_scoring: bool = True

    @property
    def recipe_overrides(self) -> RecipeOverrides:
        chosen = self.training
        return RecipeOverrides(chosen.method, chosen.epochs, chosen.learning_rate, chosen.lora_rank, chosen.lora_alpha)


def slug_of(name: str) -> str:
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", hashes.fold(name)) if not unicodedata.combining(c))
    slug = re.sub(r"[^a-z0-9._]+", "-", unaccented).strip("-._")[:63].rstrip("-._")
    # A name in another script has no Latin letters to go by.
    return slug or f"pipeline-{hashes.digest(unaccented)[:6]}"
