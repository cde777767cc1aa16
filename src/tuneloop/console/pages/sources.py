"""Sources: where samples may come from, and how long they are kept."""

from fastapi import APIRouter
from fastapi.responses import Response

from tuneloop.console.visits import Form, Visitor, done
from tuneloop.errors import Invalid
from tuneloop.samples import missed, sources

router = APIRouter(prefix="/sources")


@router.get("")
def sources_page(visit: Visitor) -> Response:
    with visit.site.db.reading() as conn:
        listed, misses = sources.list_all(conn, visit.workspace_id), missed.recent(conn, visit.workspace_id)
    blank = sources.Source(visit.workspace_id, "", enabled=True)
    return visit.page("sources", sources=listed, blank=blank, misses=misses, days=sources.DEFAULT_RETENTION_DAYS)


@router.post("")
async def set_source(visit: Visitor, form: Form) -> Response:
    if not (name := form.text("name")):
        raise Invalid("Give the source a name.")
    body = {
        "enabled": form.ticked("enabled"),
        "retention_days": form.number("retention_days"),
        "keep_reviewed": form.ticked("keep_reviewed"),
        "sample_rate": form.share("sample_rate"),
        "tags": form.words("tags"),
    }
    saved = (await visit.api("PUT", f"loop/configs/{name}", body))["config"]
    return done(saved.get("note") or "Saved.")
