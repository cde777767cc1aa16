"""What a workspace has, for forms to offer."""

from dataclasses import dataclass

from tuneloop.console.context import PageContext
from tuneloop.evaluation import grading as graders
from tuneloop.evaluation import rubrics
from tuneloop.pipelines import model_names
from tuneloop.pipelines import records as pipelines
from tuneloop.samples import datasets

Options = list[tuple[str, str]]  # Each a value and its name.


@dataclass(frozen=True)
class Choices:
    """The options of a form's lists."""

    pipelines: Options
    datasets: Options
    graders: Options
    rubrics: Options
    models: list[str]


def of(ctx: PageContext) -> Choices:
    workspace_id = ctx.workspace_id
    models = model_names.model_names(ctx.installation, workspace_id)
    with ctx.installation.db.reading() as conn:
        own_rubrics = [(rubric.id, rubric.content.name) for rubric in rubrics.shelf.all(conn, workspace_id)]
        return Choices(
            [(pipeline.slug, pipeline.settings.name) for pipeline in pipelines.of_workspace(conn, workspace_id)],
            [(dataset.id, dataset.name) for dataset in datasets.named_like(conn, workspace_id, "")],
            [(grader.id, grader.content.name) for grader in graders.shelf.all(conn, workspace_id)],
            [(rubrics.DEFAULT_ID, "The stock rubric"), *own_rubrics],
            models,
        )
