"""Routes for a pipeline's takeover."""

from datetime import datetime
from typing import Annotated

from pydantic import Field, StrictFloat
from typing_extensions import TypedDict

from tuneloop.api.common import Body, CanRead, CanWrite, Limit, Offset, RouteContext, Total, new_router
from tuneloop.api.views import From, View, about, same
from tuneloop.jobs import adoption
from tuneloop.pipelines import records as pipelines
from tuneloop.prompts.conversation import ToolCall
from tuneloop.store.database import Connection
from tuneloop.takeover import audit_list, interception, status
from tuneloop.takeover.audit_list import ListedAudit
from tuneloop.takeover.routing import ActiveTakeover

router = new_router("/api/loop/pipelines/{pipeline_id}/takeover", "takeover")

_listed = From[ListedAudit]()
_audit, _sample = _listed.part(lambda one: one.audit), _listed.part(lambda one: one.sample)
_answer, _correction = _listed.optional(lambda one: one.answer), _listed.optional(lambda one: one.correction)


class Audit(View[ListedAudit]):
    """What a version made of a call that the takeover's model answered."""

    trace_id: str = _sample(lambda s: s.id)
    created_at: datetime = _sample(lambda s: s.created_at)
    variant_id: str = _audit(lambda a: a.variant, "The variant of the template that the call fits.")
    question: str = _sample(lambda s: s.prompt.question, "The user's last message. The sample has the rest.")
    model_completion: str = _sample(lambda s: s.answer.text, "The paid model's answer.")
    model_tool_calls: list[ToolCall] | None = _sample(lambda s: s.answer.tool_calls or None)
    correction: str | None = _correction(lambda a: a.text, "A person's, which then counts as the right answer.")
    correction_tool_calls: list[ToolCall] | None = _correction(lambda a: a.tool_calls or None)
    version: str = same("Such as v2.")
    completion: str | None = _answer(lambda a: a.text, "The version's answer.")
    tool_calls: list[ToolCall] | None = _answer(lambda a: a.tool_calls or None)
    confidence: float | None = _audit(lambda a: a.confidence, "The answer's summed log-probability.")
    wrong: bool | None = _audit(lambda a: a.wrong)
    would_keep: bool = same()


class AuditPage(TypedDict):
    audits: list[Audit]
    total: Total


class StartBody(Body):
    model: Annotated[
        str | None, Field(min_length=1, max_length=256, description="By default, that of most of its later samples.")
    ] = None
    max_error: Annotated[StrictFloat | None, Field(ge=0.002, lt=0.5)] = None


class StartedTakeover(TypedDict):
    own_tag: str
    model: Annotated[str | None, about("The paid model. Null if the samples name none, and there is no takeover.")]
    samples: int
    audits: Annotated[int, about("Of its samples, those that serve as audits.")]
    notes: list[str]


@router.post("")
def start_takeover(ctx: CanWrite, pipeline_id: str, body: StartBody | None = None) -> StartedTakeover:
    """Start a takeover in shadow from logged calls, and switch the pipeline on.

    It intercepts, and learns from the model. Before the first training, a fair draw of the calls becomes its audits.
    A takeover that the pipeline has already keeps its settings.
    """
    with ctx.db.reading() as conn:
        pipeline = pipelines.get(conn, ctx.workspace_id, pipeline_id)
    made = adoption.start_takeover(ctx.installation, pipeline, **dict(body or StartBody()), actor=ctx.caller.name)
    takeover = made.pipeline.settings.takeover
    return {
        "own_tag": pipeline.slug,
        "model": takeover.model if takeover else None,
        "samples": made.samples,
        "audits": made.audits,
        "notes": made.notes,
    }


@router.get("")
def get_takeover(ctx: CanRead, pipeline_id: str) -> status.Status:
    """Read a takeover's state, share, audited error and savings."""
    with ctx.db.reading() as conn:
        return status.of(ctx.installation, conn, _takeover(ctx, conn, pipeline_id))


@router.get("/audits")
def list_audits(
    ctx: CanRead, pipeline_id: str, wrong: bool | None = None, limit: Limit = 50, offset: Offset = 0
) -> AuditPage:
    """List a takeover's newest audits."""
    with ctx.db.reading() as conn:
        page = audit_list.page(conn, _takeover(ctx, conn, pipeline_id), wrong, limit, offset)
    return {"audits": [Audit(one) for one in page.items], "total": page.total}


@router.post("/adoption")
def adopt_near_misses(ctx: CanWrite, pipeline_id: str) -> status.Status:
    """Save the next near misses as the pipeline's calls, to learn their prompt."""
    with ctx.db.writing() as conn:
        interception.adopt(conn, _takeover(ctx, conn, pipeline_id), ctx.caller.name)
    return get_takeover(ctx, pipeline_id)


@router.delete("/adoption")
def stop_adopting(ctx: CanWrite, pipeline_id: str) -> status.Status:
    """Stop saving near misses. Those that were saved stay."""
    with ctx.db.writing() as conn:
        interception.stop_adopting(conn, _takeover(ctx, conn, pipeline_id))
    return get_takeover(ctx, pipeline_id)


def _takeover(ctx: RouteContext, conn: Connection, pipeline_id: str) -> ActiveTakeover:
    return status.require_takeover(ctx.installation, conn, pipelines.get(conn, ctx.workspace_id, pipeline_id))
