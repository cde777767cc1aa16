"""What a pipeline's create and edit take. An absent field is kept, and null returns it to its default."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StrictBool, StrictFloat, StrictInt, StringConstraints

from tuneloop.api.common import Body, Count, Name, few_fields
from tuneloop.base.errors import Invalid
from tuneloop.evaluation import policies
from tuneloop.evaluation.grading import MAX_NAMED
from tuneloop.installation import Installation
from tuneloop.pipelines import actions
from tuneloop.pipelines.settings import (
    DEFAULT_HELD_BACK_PERCENT,
    MAX_DATASETS,
    MAX_HELD_BACK_PERCENT,
    MAX_VERSIONS,
    PipelineSettings,
    Schedule,
    Takeover,
    TestSettings,
    TrainingSettings,
    check_conditions,
)
from tuneloop.prompts.tasks import FieldRule
from tuneloop.samples.filters import Conditions, Tags

_SAME_NAME = ("name", "use_case", "tags", "datasets", "conditions", "max_versions", "enabled")
_MAX_RULES = 100
_FieldName = Annotated[str, StringConstraints(min_length=1, max_length=256)]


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


class TestBody(Body):
    graders: Annotated[list[str], Field(max_length=MAX_NAMED, description="IDs or names.")] | None = None
    rubric: Annotated[str | None, Field(description="An ID or a name. The stock one is `default`.")] = None
    min_agreement: Annotated[StrictFloat, Field(ge=0.5, le=1)] | None = None
    fields: Annotated[
        dict[_FieldName, FieldRule] | None,
        BeforeValidator(_few_rules),
        Field(description="How fields of the answer count, by name. It replaces all earlier rules."),
    ] = None

    def over(self, present: TestSettings) -> TestSettings:
        merged = present.model_dump() | self.model_dump(exclude_unset=True)
        return TestSettings(**{name: value for name, value in merged.items() if value is not None})


class AutoScoring(Body):
    enabled: StrictBool | None = None


class TakeoverBody(Body):
    """`Takeover` has the ranges, and checks these fields together with those that are kept."""

    model: str | None = None
    mode: str | None = None
    max_error: StrictFloat | None = None
    audit_percent: StrictFloat | None = None
    learn_from_model: StrictBool | None = None

    def over(self, present: Takeover | None) -> Takeover:
        merged = (present.model_dump() if present else {}) | self.model_dump(exclude_unset=True)
        return _TakeoverField(takeover={name: value for name, value in merged.items() if value is not None}).takeover


class _TakeoverField(Body):
    """So that a fault is named `takeover.max_error`, as the caller wrote it."""

    takeover: Takeover


class _Fields(Body):
    workspace_id: str | None = None
    model: Annotated[ModelChoice | None, Field(description="Null, or the ID `automatic`, lets the task choose.")] = None
    use_case: Annotated[str, StringConstraints(max_length=2000)] | None = None
    challenger_model: ModelChoice | None = None
    tags: Tags | None = None
    datasets: Annotated[list[str], Field(max_length=MAX_DATASETS)] | None = None
    conditions: Annotated[Conditions, BeforeValidator(few_fields)] | None = None
    train_when: TrainWhen | None = None
    promotion: Promotion | None = None
    holdout: Holdout | None = None
    max_versions: Annotated[StrictInt, Field(ge=1, le=MAX_VERSIONS)] | None = None
    enabled: StrictBool | None = None
    training: Annotated[TrainingSettings, BeforeValidator(few_fields)] | None = None
    test: TestBody | None = None
    auto_scoring: AutoScoring | None = None
    takeover: TakeoverBody | None = None

    def changes(self, installation: Installation, present: PipelineSettings | None) -> dict[str, Any]:
        """The fields of `PipelineSettings` that this body sets."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        changes = {name: given[name] for name in _SAME_NAME if name in given}
        if changes.get("datasets"):
            changes["datasets"] = list(dict.fromkeys(changes["datasets"]))
        for part, names in (
            ("train_when", {"schedule": "schedule"}),
            ("promotion", {"policy": "policy", "k": "k"}),
            ("holdout", {"percent": "held_back_percent"}),
            ("auto_scoring", {"enabled": "auto_scoring"}),
        ):
            if part in given and given[part] is None:
                changes |= dict.fromkeys(names.values())
            elif part in given:
                changes |= {names[name]: getattr(given[part], name) for name in given[part].model_fields_set}
        if "training" in given:
            kept = present.training if present else TrainingSettings()
            changes["training"] = self.training and kept.model_copy(update=self.training.model_dump(exclude_unset=True))
        if "test" in given:
            changes["test"] = self.test and self.test.over(present.test if present else TestSettings())
        changes = {
            name: PipelineSettings.model_fields[name].default if value is None else value
            for name, value in changes.items()
        }
        after: dict[str, Any] = {"conditions": Conditions(), "training": TrainingSettings()}
        after |= dict(present or ()) | changes
        check_conditions(after["conditions"], after["training"].method)

        if "takeover" in given:
            changes["takeover"] = self.takeover and self.takeover.over(present.takeover if present else None)
            if changes["takeover"]:
                actions.check_takeover(installation, changes["takeover"])
        if "promotion" in given:
            policy = changes.get("policy", present.policy if present else "holdout")
            changes["k"] = changes.get("k", present and present.k) if policy == "k_of_n" else None
            policies.check(policy, changes["k"], benchmarks=None)
        if self.model and self.model.id.lower() == "automatic":
            given["model"] = None
        for wire, name in (("model", "model"), ("challenger_model", "second_model")):
            if wire in given:
                changes[name] = given[wire] and actions.pin(installation.catalogue, given[wire].id, present)
        return changes


class CreateBody(_Fields):
    name: Name


class EditBody(_Fields):
    name: Name = ""  # It has no default to return to, so null is refused, and this value is never read.
    expected_revision: Count | None = None
