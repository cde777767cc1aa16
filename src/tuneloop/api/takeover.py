"""Routes for a pipeline's takeover."""

from dataclasses import asdict

from fastapi import APIRouter

from tuneloop.api.common import CurrentInstallation, Json, Limit, Offset, Reader
from tuneloop.pipelines import records as pipelines
from tuneloop.store.queries import Page
from tuneloop.takeover import audits, status

router = APIRouter(prefix="/api/loop/pipelines/{pipeline_id}/takeover", tags=["takeover"])


@router.get("")
def get_takeover(installation: CurrentInstallation, caller: Reader, pipeline_id: str) -> Json:
    with installation.db.reading() as conn:
        active = status.require_takeover(installation, conn, pipelines.get(conn, caller.workspace_id, pipeline_id))
        return asdict(status.of(installation, conn, active))


@router.get("/audits")
def list_audits(
    installation: CurrentInstallation,
    caller: Reader,
    pipeline_id: str,
    wrong: bool | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Json:
    """What the live version made of the newest audits."""
    with installation.db.reading() as conn:
        active = status.require_takeover(installation, conn, pipelines.get(conn, caller.workspace_id, pipeline_id))
        scored = [one for one in audits.window(conn, active.audit_scope)[::-1] if one.basis == active.guard.basis]
        page = Page.of([one for one in scored if wrong in (None, one.wrong)], limit, offset)
        answers = audits.answers(conn, page.items)
    listed = [
        {
            "trace_id": one.sample_id,
            "completion": answers[one.seq].text if one.seq in answers else None,
            "tool_calls": (answers[one.seq].tool_calls or None) if one.seq in answers else None,
            "confidence": one.confidence,
            "wrong": one.wrong,
            "would_keep": active.guard.keeps(one.context, one.confidence),
        }
        for one in page.items
    ]
    return {"audits": listed, "total": page.total}
