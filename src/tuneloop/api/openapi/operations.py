"""What each route is called in the document, what it does, and what it answers with."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tuneloop.api import pipelines
from tuneloop.api.openapi.replies import pipelines as pipeline


class Operation(NamedTuple):
    summary: str
    reply: Any  # The type of its JSON, or the media type of anything else.
    id: str | None = None  # Where the function's name would not do.


# fmt: off
OPERATIONS: dict[Callable[..., Any], Operation] = {
    pipelines.list_models: Operation("List the base models that can be trained, and the floors", pipeline.Catalogue),
    pipelines.create_pipeline: Operation("Create a pipeline", pipeline.PipelineReply),
    pipelines.list_pipelines: Operation("List the pipelines", pipeline.PipelinePage),
    pipelines.get_pipeline: Operation("Read a pipeline and what it needs next", pipeline.PipelineReply),
    pipelines.edit_pipeline: Operation("Edit a pipeline: an absent field is kept, null resets", pipeline.PipelineReply),
    pipelines.delete_pipeline: Operation("Delete a pipeline with its reports and weights", pipeline.DeletedPipeline),
    pipelines.train_now: Operation("Start a training now, if there are enough samples", pipeline.PipelineReply),
    pipelines.list_live_deployments: Operation("Name the deployment of the live version", pipeline.Deployments),
    pipelines.use_live_deployment: Operation("Confirm the deployment of the live version", pipeline.PipelineReply),
}
# fmt: on
