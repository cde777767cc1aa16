"""Signing in with a key, and signing out."""

import re

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from tuneloop.access import keys, sessions
from tuneloop.console import context, rendering
from tuneloop.console.context import Context, done

router = APIRouter()

# There is no session to prove yet. That the header is there at all shows that no other site sent the form.
_PROOF = "signing-in"
_OWN_ADDRESS = re.compile(r"/(?![/\\])[!-~]*")


@router.get("/sign-in")
def sign_in_page(next: str = "/") -> Response:
    return rendering.response(rendering.render("sign_in", ctx=None, proof=_PROOF, next=next))


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    context.require_own_page(request, _PROOF)
    db, form = request.app.state.installation.db, await context.fields_of(request)
    caller = keys.authenticate(db, (form.text("key") or "").encode())
    caller.require("loop:read")
    wanted = form.get("next", "/")
    response = done(go=wanted if _OWN_ADDRESS.fullmatch(wanted) else "/")
    response.set_cookie(
        context.cookie_name(request),
        await run_in_threadpool(sessions.begin, db, caller),
        max_age=int(sessions.LIFETIME.total_seconds()),
        secure=context.is_https(request),
        httponly=True,
        samesite="lax",
    )
    return response


@router.post("/sign-out")
def sign_out(ctx: Context) -> Response:
    sessions.end(ctx.db, ctx.token)
    response = done("You are signed out.", "/sign-in")
    response.delete_cookie(context.cookie_name(ctx.request))
    return response
