"""Keys."""

from fastapi import APIRouter
from fastapi.responses import Response

from tuneloop.access import keys
from tuneloop.console.visits import Form, Visitor, done

router = APIRouter(prefix="/keys")


@router.get("")
def keys_page(visit: Visitor) -> Response:
    visit.caller.require("admin")
    with visit.installation.db.reading() as conn:
        return visit.page("keys/list", keys=keys.visible_to(conn, visit.caller))


@router.post("")
async def create(visit: Visitor, form: Form) -> Response:
    """The secret is in this one answer, and in no address, cookie or stored message."""
    body = {"name": form.get("name", ""), "scopes": form.getlist("scopes"), "workspace": form.text("workspace")}
    made = await visit.api("POST", "keys", body)
    return done(html=visit.html("keys/_secret", name=made["key"]["name"], secret=made["secret"]))


@router.post("/{key_id}/revoke")
async def revoke(visit: Visitor, key_id: str) -> Response:
    await visit.api("DELETE", f"keys/{key_id}")
    return done("The key is revoked.")
