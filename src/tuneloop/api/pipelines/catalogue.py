"""The route for the catalogue of base models, with the samples that each kind needs."""

from typing import Annotated, get_args

from typing_extensions import TypedDict

from tuneloop.api.common import CanRead, Sentence, new_router
from tuneloop.api.views import From, Payload, View, about, same
from tuneloop.models import kinds
from tuneloop.models.catalogue import ModelInfo
from tuneloop.models.interface import KindName
from tuneloop.pipelines import held_back
from tuneloop.pipelines.settings import DEFAULT_HELD_BACK_PERCENT, MAX_HELD_BACK_PERCENT
from tuneloop.trainings.planning import floors

router = new_router("/api/loop", "pipelines")
_floors = From[floors.PipelineFloors]()


class _Model(View[ModelInfo]):
    id: str = same()
    name: str = same()
    family: str = same()
    kind: KindName = same()


class BaseModel(_Model):
    author: str = same()
    params_b: float = From[ModelInfo]()(lambda m: m.params_b or 0.0, "Billions of parameters; 0 if unknown.")
    revision: str | None = same()
    recommended: bool = same()


class UnavailableModel(_Model):
    reason_code: str
    reason: Sentence


class HeldBackFloor(Payload):
    min_rows: int
    default_percent: int = DEFAULT_HELD_BACK_PERCENT
    max_percent: int = MAX_HELD_BACK_PERCENT
    scored_rows: int = held_back.MAX_TEST_QUESTIONS


class Floors(TypedDict):
    first_version_samples: Annotated[int, about("With those that are held back.")]
    new_samples: int
    held_back: HeldBackFloor


class KindFloors(View[floors.PipelineFloors]):
    first_version_samples: int = _floors(
        lambda f: f.first_need(DEFAULT_HELD_BACK_PERCENT), "With those that are held back."
    )
    new_samples: int | None = same("For each later training. Null where growth_percent decides.")
    growth_percent: int | None = _floors(
        lambda f: None if f.new_samples else floors.GROWTH_PERCENT,
        "It trains again once it has this many percent more samples.",
    )


class Catalogue(TypedDict):
    models: list[BaseModel]
    unavailable: list[UnavailableModel]
    floors: Annotated[Floors, about("A decoder's.")]
    floors_by_kind: dict[KindName, KindFloors]


@router.get("/models")
def list_models(ctx: CanRead) -> Catalogue:
    """List the base models that can be trained, and the floors."""
    models = sorted(ctx.installation.catalogue.entries, key=lambda model: not model.recommended)
    configured = ctx.installation.settings.floors
    by_kind = {name: KindFloors(floors.in_force(configured, kinds.named(name))) for name in get_args(KindName)}
    return {
        "models": [BaseModel(model) for model in models if not model.unavailable],
        "unavailable": [
            UnavailableModel(model, reason_code=why[0], reason=why[1]) for model in models if (why := model.unavailable)
        ],
        "floors": {
            "first_version_samples": by_kind["decoder"].first_version_samples,
            "new_samples": by_kind["decoder"].new_samples or 0,
            "held_back": HeldBackFloor(min_rows=configured.held_back),
        },
        "floors_by_kind": by_kind,
    }
