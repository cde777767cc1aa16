"""The pipeline's settings that are declared once for all interfaces, as `declarations.py` explains. Add a new one here.

The CLI makes its options from these, so this module must not import the database or the server's settings.
"""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StrictBool, StrictFloat, StrictInt

from tuneloop.base.errors import Unprocessable
from tuneloop.models.interface import Method
from tuneloop.pipelines.declarations import About, Group, declared_in
from tuneloop.prompts.tasks import FieldRule

_RANKS = (4, 8, 16, 32, 64)


def training_out_of_range(name: str, allowed: str) -> Unprocessable:
    return Unprocessable(f"training.{name} must be {allowed}, or null for automatic.", "TRAINING_SETTING_OUT_OF_RANGE")


def _check_rank(rank: int | None) -> int | None:
    if rank not in (None, *_RANKS):
        raise training_out_of_range("lora_rank", f"one of {', '.join(map(str, _RANKS))}")
    return rank


class TrainingSettings(Group):
    """The method and the hyperparameters. None is automatic."""

    method: Annotated[
        Method, About("Method", "It learns from right answers, pairs, verdicts or graders, in this order.")
    ] = "sft"
    epochs: Annotated[StrictInt | None, Field(ge=1, le=15), About("Epochs", "Passes over the samples.")] = None
    learning_rate: Annotated[StrictFloat | None, Field(ge=1e-6, le=1e-2), About("Learning rate", "At its peak.")] = None
    lora_rank: Annotated[
        StrictInt | None,
        AfterValidator(_check_rank),
        About("LoRA rank", "The adapter's size.", option="rank", choices=_RANKS),
    ] = None
    lora_alpha: Annotated[
        StrictInt | None, Field(ge=1, le=512), About("LoRA alpha", "The adapter's scale.", option="alpha")
    ] = None
    replay_percent: Annotated[
        StrictInt | None,
        Field(ge=0, le=50),
        About("Percent replayed", "The percent of rows that were learned before.", option="replay"),
    ] = None
    seed: Annotated[StrictInt | None, Field(ge=0, le=2**31 - 1), About("Seed", "Makes a training repeatable.")] = None


class TestSettings(Group):
    """How a training's test is scored."""

    graders: list[str] = []  # They are also the reward of grpo.
    rubric: str | None = None
    min_agreement: Annotated[
        StrictFloat | None,
        Field(ge=0.5, le=1),
        About(
            "Minimum agreement with people",
            "While the judge agrees with people less often, a person decides what goes live.",
            unset="Any",
            is_share=True,
        ),
    ] = None
    fields: dict[str, FieldRule] = {}


class Takeover(Group):
    """How the live version replaces a paid model."""

    model: Annotated[
        str, Field(min_length=1, max_length=256), About("The model to replace", "The paid model that it is to replace.")
    ]
    mode: Annotated[Literal["shadow", "guarded", "full"], About("Mode", "Which of that model's calls it takes.")] = (
        "shadow"
    )
    max_error: Annotated[
        StrictFloat,
        # 1,500 audits without one error could not show less, and drift is watched for at twice the bound.
        Field(ge=0.002, lt=0.5),
        About("Bound on errors", "The share of its calls that it may get wrong.", is_share=True),
    ] = 0.05
    audit_percent: Annotated[
        StrictFloat,
        Field(gt=0, le=100),
        About("Percent of calls audited", "The least percent of calls to audit. Early on, up to 40% are."),
    ] = 2
    intercept: Annotated[
        StrictBool,
        About("Take calls under that model's name", "Also take this job's calls to that model's own name."),
    ] = False
    learn_from_model: Annotated[
        StrictBool,
        About(
            "Learn from that model's answers",
            "That model's answers count as right with no review. Check that its provider's terms allow it.",
        ),
    ] = False


class DeclaredSettings(Group):
    """The outermost group. A new setting needs a default, for the pipelines that are stored already."""

    use_case: Annotated[str, Field(max_length=2000), About("What it is for", "What it is for.")] = ""
    max_versions: Annotated[
        StrictInt | None,
        Field(ge=1, le=100),
        About("Stop after this many versions", "It trains until it has this many versions.", unset="Never"),
    ] = None
    enabled: Annotated[
        StrictBool, About("Switched on", "Off stops new trainings. The live version goes on answering.")
    ] = True
    training: TrainingSettings = TrainingSettings()
    test: TestSettings = TestSettings()
    takeover: Takeover | None = None


DECLARED = {setting.place: setting for setting in declared_in(DeclaredSettings)}
