"""Creating and changing a pipeline: the checks that depend on what is stored."""

from collections.abc import Mapping
from typing import Any

from tuneloop.base import clock
from tuneloop.base.errors import Conflict, NotFound, Unprocessable
from tuneloop.base.ids import new_id
from tuneloop.base.settings import Settings
from tuneloop.evaluation import grading as graders
from tuneloop.evaluation import policies, rubrics
from tuneloop.installation import Installation
from tuneloop.models import kinds
from tuneloop.models.catalogue import Catalogue
from tuneloop.models.interface import Base
from tuneloop.pipelines import attachments, model_choice, model_names, records
from tuneloop.pipelines.records import Pipeline
from tuneloop.pipelines.settings import PipelineSettings, Takeover, TestSettings, slug_of
from tuneloop.prompts.tasks import Task
from tuneloop.samples import datasets, hashes, sources
from tuneloop.store.database import Connection
from tuneloop.store.queries import count
from tuneloop.store.tables import pipelines


def pin(catalogue: Catalogue, model_id: str, present: PipelineSettings | None = None) -> Base:
    """A model that the pipeline has already keeps its revision."""
    had = [present.model, present.second_model] if present else []
    return next((base for base in had if base and base.id.lower() == model_id.lower()), None) or catalogue.pin(model_id)


def check_takeover(installation: Installation, takeover: Takeover) -> None:
    if takeover.model.lower().startswith(sources.MODEL_PREFIX):
        message = f"takeover.model names a pipeline, {takeover.model}. Name the model that the app pays for."
        raise Unprocessable(message, "TAKEOVER_MODEL_UNKNOWN")
    try:
        model_names.outside_pipelines(installation, takeover.model)
    except NotFound as unknown:
        raise Unprocessable(f"takeover.model: {unknown.message}", "TAKEOVER_MODEL_UNKNOWN") from None


def resolve_test(conn: Connection, server: Settings, workspace_id: str, test: TestSettings) -> TestSettings:
    """With IDs in place of names."""
    grader_ids = list(dict.fromkeys(graders.shelf.get(conn, workspace_id, one).id for one in test.graders))
    rubric_id, rubric = rubrics.find(conn, workspace_id, test.rubric or rubrics.DEFAULT_ID)
    if test.rubric or test.min_agreement:
        rubrics.require_model(rubric, server)
    return test.model_copy(update={"graders": grader_ids, "rubric": test.rubric and rubric_id})


def create(conn: Connection, workspace_id: str, settings: PipelineSettings, actor: str) -> Pipeline:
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
    conn: Connection,
    pipeline: Pipeline,
    changes: Mapping[str, Any],
    actor: str,
    *,
    expected_revision: int | None,
    busy: bool,
    task: Task | None,
) -> Pipeline:
    """`task` is the pipeline's before the edit, if it is known."""
    before, settings = pipeline.settings, pipeline.settings.model_copy(update=changes)
    _check_models(settings)
    # Other samples may have another task.
    if task and (settings.tags, settings.datasets, settings.conditions) == (
        before.tags,
        before.datasets,
        before.conditions,
    ):
        _check_task(before, settings, task)
    if expected_revision not in (None, pipeline.revision):
        raise Conflict("The pipeline has changed since you read it. Read it again, then edit.", "REVISION_MISMATCH")
    if busy and (settings.model, settings.second_model) != (before.model, before.second_model):
        raise Conflict("The models cannot change during a training. Cancel it, or wait for it.", "RUN_ACTIVE")
    if (settings.policy, settings.k) != (before.policy, before.k):
        policies.check(settings.policy, settings.k, len(attachments.attached(conn, pipeline)))
    _check_name(conn, pipeline.workspace_id, pipeline.id, settings.name)
    datasets.get_all(conn, pipeline.workspace_id, settings.datasets)
    records.revise(conn, pipeline, actor, **changes)
    records.update(conn, pipeline, folded_name=hashes.fold(settings.name))
    return records.by_id(conn, pipeline.id)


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
    """Taking it off them would quietly make their tests easier."""
    if users := testing_with(conn, workspace_id, grader_or_rubric_id):
        names = ", ".join(one.slug for one in users)
        raise Conflict(f"It is named for the test of {names}. Take it off there first.", "IN_USE")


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
