"""The rules for creating and editing a pipeline, and for deleting what pipelines use."""

from collections.abc import Callable, Mapping
from typing import Any

from tuneloop.base import clock
from tuneloop.base.errors import Conflict, Invalid, NotFound, Unprocessable
from tuneloop.base.ids import new_id
from tuneloop.evaluation import grading as graders
from tuneloop.evaluation import policies, rubrics
from tuneloop.installation import Installation
from tuneloop.models import kinds
from tuneloop.models.catalogue import Catalogue
from tuneloop.models.interface import Base
from tuneloop.pipelines import attachments, declarations, model_choice, model_names, records
from tuneloop.pipelines.declared import Takeover
from tuneloop.pipelines.records import Pipeline
from tuneloop.pipelines.settings import PipelineSettings, slug_of
from tuneloop.prompts.tasks import Task
from tuneloop.samples import datasets, hashes, sources
from tuneloop.store.database import Connection
from tuneloop.store.queries import count
from tuneloop.store.tables import pipelines

# A create or an edit, under the names of `PipelineSettings`, with models as their IDs and groups as mappings.
# An absent setting is kept, and None returns it to its default.
Changes = Mapping[str, Any]


def pin(catalogue: Catalogue, model_id: str, present: PipelineSettings | None = None) -> Base:
    """Finds a model and its revision. One that the pipeline has already keeps the revision that it has."""
    had = [present.model, present.second_model] if present else []
    return next((base for base in had if base and base.id.lower() == model_id.lower()), None) or catalogue.pin(model_id)


def with_changes(installation: Installation, present: PipelineSettings | None, changes: Changes) -> PipelineSettings:
    """The settings after a create or an edit, checked as far as they can be without the database."""
    values = declarations.merge(PipelineSettings, present, changes)
    if changes.keys() & {"policy", "k"}:
        policy = values.get("policy", "holdout")
        values["k"] = values.get("k") if policy == "k_of_n" else None
        policies.check(policy, values["k"], benchmarks=None)
    if changes.get("datasets"):
        values["datasets"] = list(dict.fromkeys(values["datasets"]))
    model_ids = {name: values.pop(name) for name in ("model", "second_model") if changes.get(name) is not None}
    if model_ids.get("model", "").lower() == "automatic":
        del model_ids["model"]

    settings = PipelineSettings(**values)
    _check_feedback(settings)
    if settings.takeover and "takeover" in changes:
        _check_takeover(installation, settings.takeover, present.takeover if present else None)
    pinned = {name: pin(installation.catalogue, model_id, present) for name, model_id in model_ids.items()}
    return settings.model_copy(update=pinned)


def with_test_ids(
    installation: Installation, conn: Connection, workspace_id: str, settings: PipelineSettings
) -> PipelineSettings:
    """Replaces the names of the test's graders and rubric with their IDs."""
    test = settings.test
    grader_ids = list(dict.fromkeys(graders.table.get(conn, workspace_id, name).id for name in test.graders))
    rubric_id, rubric = rubrics.find(conn, workspace_id, test.rubric or rubrics.DEFAULT_ID)
    if test.rubric or test.min_agreement:
        rubrics.require_model(rubric, installation.settings)
    test = test.model_copy(update={"graders": grader_ids, "rubric": test.rubric and rubric_id})
    return settings.model_copy(update={"test": test})


def create(conn: Connection, workspace_id: str, settings: PipelineSettings, actor: str) -> Pipeline:
    """Stores a pipeline, and sets up the source that is named after its slug."""
    pipeline_id, slug, now = new_id("pl"), slug_of(settings.name), clock.now()
    _check_models(settings)
    policies.check(settings.policy, settings.k, benchmarks=0)
    _check_name(conn, workspace_id, pipeline_id, settings.name)
    if count(conn, pipelines, pipelines.c.workspace_id == workspace_id, pipelines.c.slug == slug):
        raise Conflict(f"This name makes the slug {slug}, which another pipeline has. Choose another.", "OWN_TAG_TAKEN")
    datasets.get_all(conn, workspace_id, settings.datasets)
    names = {"id": pipeline_id, "workspace_id": workspace_id, "slug": slug, "folded_name": hashes.fold(settings.name)}
    times = {"created_at": now, "scheduled_at": now, "updated_at": now}
    stored = settings.model_dump(mode="json")
    conn.execute(pipelines.insert().values(**names, **times, setup=stored, revision=1, updated_by=actor))
    source = sources.get(conn, workspace_id, slug)
    unless_switched_off = source.enabled or source.switched_at is None
    sources.change(conn, workspace_id, slug, actor, enabled=unless_switched_off, tags=[slug, *source.tags])
    return records.by_id(conn, pipeline_id)


def edit(
    installation: Installation,
    pipeline: Pipeline,
    changes: Changes,
    actor: str,
    *,
    expected_revision: int | None,
    task: Task | None,
    is_training: Callable[[Connection, Pipeline], bool],
) -> None:
    """Saves the changes as the next revision. `task` is the pipeline's before the edit, if it is known."""
    # Pinning a model may ask the hub, and is cached: do that before the write lock is taken.
    with_changes(installation, pipeline.settings, changes)
    with installation.db.writing() as conn:
        pipeline = records.get(conn, pipeline.workspace_id, pipeline.id)
        before, after = pipeline.settings, with_changes(installation, pipeline.settings, changes)
        if "test" in changes:
            after = with_test_ids(installation, conn, pipeline.workspace_id, after)
        _check_models(after)
        # Other samples may have another task.
        if task and (after.tags, after.datasets, after.conditions) == (before.tags, before.datasets, before.conditions):
            _check_task(before, after, task)
        if expected_revision not in (None, pipeline.revision):
            raise Conflict("The pipeline has changed since you read it. Read it again, then edit.", "REVISION_MISMATCH")
        if (after.model, after.second_model) != (before.model, before.second_model) and is_training(conn, pipeline):
            raise Conflict("The models cannot change during a training. Cancel it, or wait for it.", "RUN_ACTIVE")
        if (after.policy, after.k) != (before.policy, before.k):
            policies.check(after.policy, after.k, len(attachments.attached(conn, pipeline)))
        _check_name(conn, pipeline.workspace_id, pipeline.id, after.name)
        datasets.get_all(conn, pipeline.workspace_id, after.datasets)
        records.revise(conn, pipeline, actor, **dict(after))
        records.update(conn, pipeline, folded_name=hashes.fold(after.name))


def using_dataset(conn: Connection, dataset: datasets.Dataset) -> list[Pipeline]:
    return [one for one in records.of_workspace(conn, dataset.workspace_id) if dataset.id in one.settings.datasets]


def delete_dataset(conn: Connection, dataset: datasets.Dataset, actor: str) -> list[Pipeline]:
    """Returns the pipelines that it was taken off."""
    users = using_dataset(conn, dataset)
    for pipeline in users:
        records.revise(conn, pipeline, actor, datasets=[one for one in pipeline.settings.datasets if one != dataset.id])
    datasets.delete(conn, dataset)
    return users


def testing_with(conn: Connection, workspace_id: str, grader_or_rubric_id: str) -> list[Pipeline]:
    everyone = records.of_workspace(conn, workspace_id)
    return [one for one in everyone if grader_or_rubric_id in (*one.settings.test.graders, one.settings.test.rubric)]


def require_unused(conn: Connection, workspace_id: str, grader_or_rubric_id: str) -> None:
    """Refuses while a pipeline tests with it: removing it there would quietly make that test easier."""
    if users := testing_with(conn, workspace_id, grader_or_rubric_id):
        names = ", ".join(pipeline.slug for pipeline in users)
        raise Conflict(f"It is named for the test of {names}. Take it off there first.", "IN_USE")


def require_paid_model(name: str) -> None:
    if name.lower().startswith(sources.MODEL_PREFIX):
        message = f"takeover.model names a pipeline, {name}. Name the model that the app pays for."
        raise Unprocessable(message, "TAKEOVER_MODEL_UNKNOWN")


def _check_feedback(settings: PipelineSettings) -> None:
    method, selected = settings.training.method, settings.conditions.feedback
    needed = {"sft": ["good", "corrected"], "kto": ["good", "corrected", "bad"]}.get(method)
    if needed and selected and not set(needed) & set(selected):
        raise Invalid(f"conditions.feedback must include {' or '.join(needed)}, or {method} could learn nothing.")


def _check_takeover(installation: Installation, takeover: Takeover, before: Takeover | None) -> None:
    require_paid_model(takeover.model)
    if before and takeover.mode == "shadow" and not model_names.is_served(installation, before.model):
        return  # It was adopted from logs, and has no upstream yet.
    try:
        model_names.outside_pipelines(installation, takeover.model)
    except NotFound as unknown:
        raise Unprocessable(f"takeover.model: {unknown.message}", "TAKEOVER_MODEL_UNKNOWN") from None


def _check_models(settings: PipelineSettings) -> None:
    if settings.model and settings.second_model and settings.second_model.id == settings.model.id:
        raise Unprocessable("The second model must differ from the main one. Choose another.", "MODEL_NOT_TRAINABLE")
    for model in filter(None, (settings.model, settings.second_model)):
        if why := kinds.of(model).why_not(None, settings.training.method):
            raise model_choice.unsuited(model, why)


def _check_task(before: PipelineSettings, settings: PipelineSettings, task: Task) -> None:
    """Only what the edit itself makes impossible is refused, so that a pipeline that holds can still be edited."""

    def why_not(model: Base, within: PipelineSettings) -> str | None:
        return kinds.of(model).why_not(task.with_rules(within.test.fields), within.training.method)

    for model, was in ((settings.model, before.model), (settings.second_model, before.second_model)):
        if model and (why := why_not(model, settings)) and not (model == was and why_not(model, before)):
            raise model_choice.unsuited(model, why)


def _check_name(conn: Connection, workspace_id: str, pipeline_id: str, name: str) -> None:
    others = (pipelines.c.workspace_id == workspace_id, pipelines.c.id != pipeline_id)
    if count(conn, pipelines, *others, pipelines.c.folded_name == hashes.fold(name)):
        raise Conflict("A pipeline has this name, or had it until deleted. Choose another.", "PIPELINE_NAME_TAKEN")
