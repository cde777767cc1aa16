"""Routes for a pipeline's takeover."""

from typing import Annotated

from typing_extensions import TypedDict

from tuneloop.api.common import CanRead, Limit, Offset, Total, new_router
from tuneloop.api.views import about
from tuneloop.pipelines import records as pipelines
from tuneloop.prompts.conversation import ToolCall
from tuneloop.store.queries import Page
from tuneloop.takeover import audits, guards, status, variants

router = new_router("/api/loop/pipelines/{pipeline_id}/takeover", "takeover")


class Audit(TypedDict):
    """What the live version made of a call that the takeover's model answered."""

    trace_id: str
    completion: str | None
    tool_calls: list[ToolCall] | None
    confidence: Annotated[float | None, about("The answer's summed log-probability.")]
    wrong: bool | None
    would_keep: bool


class AuditPage(TypedDict):
    audits: list[Audit]
    total: Total


@router.get("")
def get_takeover(ctx: CanRead, pipeline_id: str) -> status.Status:
    """Read a takeover's share, audited error and savings."""
    with ctx.db.reading() as conn:
        active = status.require_takeover(ctx.installation, conn, pipelines.get(conn, ctx.workspace_id, pipeline_id))
        return status.of(ctx.installation, conn, active)


@router.get("/audits")
def list_audits(
    ctx: CanRead, pipeline_id: str, wrong: bool | None = None, limit: Limit = 50, offset: Offset = 0
) -> AuditPage:
    """List a takeover's newest audits."""
    with ctx.db.reading() as conn:
        active = status.require_takeover(ctx.installation, conn, pipelines.get(conn, ctx.workspace_id, pipeline_id))
        own = variants.audits_of(conn, active, variants.recent_calls(conn, active).variant)
        page = Page.of([audit for audit in own.scored[::-1] if wrong in (None, audit.wrong)], limit, offset)
        answers = audits.answers(conn, own.version.guard, page.items) if own.version else {}
    listed: list[Audit] = [
        {
            "trace_id": audit.sample_id,
            "completion": answers[audit.seq].text if audit.seq in answers else None,
            "tool_calls": (answers[audit.seq].tool_calls or None) if audit.seq in answers else None,
            "confidence": audit.confidence,
            "wrong": audit.wrong,
            "would_keep": guards.keeps(own.threshold, audit.confidence),
        }
        for audit in page.items
    ]
    return {"audits": listed, "total": page.total}
