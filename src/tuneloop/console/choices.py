"""What a workspace has, for forms to offer."""

from typing import Any

from tuneloop.console.context import PageContext
from tuneloop.evaluation import grading as graders
from tuneloop.evaluation import rubrics
from tuneloop.pipelines import model_names
from tuneloop.pipelines import records as pipelines
from tuneloop.samples import datasets


def of(ctx: PageContext) -> dict[str, list[Any]]:
    """The options of each list, as pairs of a value and its name. A model's value is its name."""
    workspace_id = ctx.workspace_id
    models = model_names.model_names(ctx.installation, workspace_id)
    with ctx.db.reading() as conn:
        own_rubrics = [(rubric.id, rubric.content.name) for rubric in rubrics.table.all(conn, workspace_id)]
        return {
            "pipelines": [(found.slug, found.settings.name) for found in pipelines.of_workspace(conn, workspace_id)],
            "datasets": [(dataset.id, dataset.name) for dataset in datasets.named_like(conn, workspace_id, "")],
            "graders": [(grader.id, grader.content.name) for grader in graders.table.all(conn, workspace_id)],
            "rubrics": [(rubrics.DEFAULT_ID, "The stock rubric"), *own_rubrics],
            "models": models,
        }
