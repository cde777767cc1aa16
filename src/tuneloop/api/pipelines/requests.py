"""What a pipeline's create and edit take. An absent field is kept, and null returns it to its default."""

from collections.abc import Callable
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    StrictBool,
    StrictInt,
    StringConstraints,
    ValidationError,
    create_model,
    model_validator,
)

from tuneloop.api.common import Body, Count, Name, few_fields
from tuneloop.base.errors import Invalid
from tuneloop.evaluation.grading import MAX_NAMED
from tuneloop.pipelines import declarations, declared
from tuneloop.pipelines.actions import Changes
from tuneloop.pipelines.declarations import Group
from tuneloop.pipelines.settings import DEFAULT_HELD_BACK_PERCENT, MAX_DATASETS, MAX_HELD_BACK_PERCENT, Schedule
from tuneloop.prompts.tasks import FieldRule
from tuneloop.samples.filters import Conditions, Tags

B = TypeVar("B", bound=Body)

# The wire's objects that only wrap settings, with the setting that each of their fields stands for.
_WRAPPERS = {
    "model": {"id": "model"},
    "challenger_model": {"id": "second_model"},
    "train_when": {"schedule": "schedule"},
    "promotion": {"policy": "policy", "k": "k"},
    "holdout": {"percent": "held_back_percent"},
    "auto_scoring": {"enabled": "auto_scoring"},
}
_MAX_RULES = 100
_FieldName = Annotated[str, StringConstraints(min_length=1, max_length=256)]


def _declared_fields(group: type[Group], written_out: type[Body] = Body) -> dict[str, Any]:
    """An optional field for each declared setting of the group, and for each group in it."""
    fields: dict[str, Any] = {}
    for name, field in group.model_fields.items():
        if name in written_out.model_fields:
            continue
        if about := declarations.about_of(field):
            fields[name] = (declarations.type_of(field) | None, Field(None, description=about.description))
        elif inner := declarations.group_of(field):
            fields[name] = (create_model(inner.__name__, __base__=Body, **_declared_fields(inner)) | None, None)
    return fields


def _with_declared(group: type[Group]) -> Callable[[type[B]], type[B]]:
    """A class decorator that adds the group's declared settings to a body."""
    return lambda body: create_model(body.__name__, __base__=body, **_declared_fields(group, body))


class ModelChoice(Body):
    id: str
    revision: Annotated[str | None, Field(description="Ignored: the catalogue pins the revision.")] = None


class TrainWhen(Body):
    schedule: Schedule | None = None


class Promotion(Body):
    policy: str | None = None
    k: Count | None = None


class Holdout(Body):
    percent: Annotated[StrictInt, Field(ge=DEFAULT_HELD_BACK_PERCENT, le=MAX_HELD_BACK_PERCENT)] | None = None


def _few_rules(rules: Any) -> Any:
    if isinstance(rules, dict) and len(rules) > _MAX_RULES:
        raise Invalid(f"test.fields takes up to {_MAX_RULES} rules. One rule on an object covers all of its fields.")
    return rules


@_with_declared(declared.TestSettings)
class TestBody(Body):
    graders: Annotated[list[str], Field(max_length=MAX_NAMED, description="IDs or names.")] | None = None
    rubric: Annotated[str | None, Field(description="An ID or a name. The stock one is `default`.")] = None
    fields: Annotated[
        dict[_FieldName, FieldRule] | None,
        BeforeValidator(_few_rules),
        Field(description="How fields of the answer count, by name. It replaces all earlier rules."),
    ] = None


@_with_declared(declared.TrainingSettings)
class TrainingSettingsBody(Body):
    @model_validator(mode="wrap")
    @classmethod
    def _out_of_range_is_422(cls, body: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """A training's setting that is out of range has a code of its own, where any other gives a plain 400."""
        try:
            return validate(body)
        except ValidationError as invalid:
            errors = invalid.errors()
            if any(error["type"] not in ("greater_than_equal", "less_than_equal") for error in errors):
                raise
            setting = declared.DECLARED[".".join(["training", *map(str, errors[0]["loc"])])]
            if setting.minimum is None or setting.maximum is None:
                raise
            raise declared.training_out_of_range(setting.name, f"from {setting.minimum} to {setting.maximum}") from None


class AutoScoring(Body):
    enabled: StrictBool | None = None


@_with_declared(declared.DeclaredSettings)
class _Fields(Body):
    workspace_id: str | None = None
    model: Annotated[ModelChoice | None, Field(description="Null, or the ID `automatic`, lets the task choose.")] = None
    challenger_model: ModelChoice | None = None
    tags: Tags | None = None
    datasets: Annotated[list[str], Field(max_length=MAX_DATASETS)] | None = None
    conditions: Annotated[Conditions, BeforeValidator(few_fields)] | None = None
    train_when: TrainWhen | None = None
    promotion: Promotion | None = None
    holdout: Holdout | None = None
    training: TrainingSettingsBody | None = None
    test: TestBody | None = None
    auto_scoring: AutoScoring | None = None

    def changes(self) -> Changes:
        changes = self.model_dump(exclude_unset=True, exclude={"workspace_id", "expected_revision"})
        for wrapper, names in _WRAPPERS.items():
            if wrapper in changes:
                inner = changes.pop(wrapper)
                given = dict.fromkeys(names) if inner is None else inner
                changes |= {name: given[field] for field, name in names.items() if field in given}
        return changes


class PipelineCreateBody(_Fields):
    name: Name


class PipelineEditBody(_Fields):
    name: Name = ""  # It has no default to return to, so null is refused, and this value is never read.
    expected_revision: Count | None = None
