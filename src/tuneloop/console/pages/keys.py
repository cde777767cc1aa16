"""Keys."""

from fastapi import APIRouter, Response

from tuneloop.access import keys
from tuneloop.console.context import Context, Form, done

router = APIRouter(prefix="/keys")


@router.get("")
def keys_page(ctx: Context) -> Response:
    ctx.caller.require("admin")
    with ctx.db.reading() as conn:
        return ctx.page("keys/list", keys=keys.visible_to(conn, ctx.caller))


@router.post("")
async def create(ctx: Context, form: Form) -> Response:
    """The secret is in this one answer, and in no address, cookie or stored message."""
    body = {"name": form.get("name", ""), "scopes": form.getlist("scopes"), "workspace": form.text("workspace")}
    made = await ctx.api("POST", "keys", body)
    return done(html=ctx.html("keys/_secret", name=made["key"]["name"], secret=made["secret"]))


@router.post("/{key_id}/revoke")
async def revoke(ctx: Context, key_id: str) -> Response:
    await ctx.api("DELETE", f"keys/{key_id}")
    return done("The key is revoked.")
