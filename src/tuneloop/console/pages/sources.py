"""Sources: where samples may come from, and how long they are kept."""

from fastapi import APIRouter, Response

from tuneloop.base.errors import Invalid
from tuneloop.console.context import Context, Form, done
from tuneloop.samples import missed_calls, sources

router = APIRouter(prefix="/sources")


@router.get("")
def sources_page(ctx: Context) -> Response:
    with ctx.db.reading() as conn:
        listed, misses = sources.list_all(conn, ctx.workspace_id), missed_calls.recent(conn, ctx.workspace_id)
    blank = sources.Source(ctx.workspace_id, "", enabled=True)
    return ctx.page("sources", sources=listed, blank=blank, misses=misses, days=sources.DEFAULT_RETENTION_DAYS)


@router.post("")
async def set_source(ctx: Context, form: Form) -> Response:
    """The form for a new source has no revision, and so changes none that exists."""
    revision = form.number("revision") or 0
    if not (name := form.get("name") if revision else form.text("name")):
        raise Invalid("Give the source a name.")
    spares = form.text("spares") or "imported"
    body = {
        "expected_revision": revision,
        "enabled": form.ticked("enabled"),
        "retention_days": form.number("retention_days"),
        "keep_reviewed": spares != "none",
        "keep_imported": spares not in ("none", "reviewed"),
        "sample_rate": form.share("sample_rate"),
        "tags": form.words("tags"),
    }
    if not form.ticked("confirmed"):
        cost = await ctx.api("POST", f"loop/configs/{name}/preview", body)
        if cost["warning"]:
            return done(ask=f"{cost['warning']} Go on?")
    saved = (await ctx.api("PUT", f"loop/configs/{name}", body))["config"]
    return done(" ".join(filter(None, ["Saved.", saved["warning"], saved.get("note")])))
