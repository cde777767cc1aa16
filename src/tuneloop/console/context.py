"""What every page needs: who is signed in, whether the request is really theirs, and the ways to answer."""

import secrets
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Query, Request
from fastapi.responses import JSONResponse, Response

from tuneloop.access import sessions
from tuneloop.api.common import RouteContext
from tuneloop.base import http
from tuneloop.base.errors import Forbidden, TooLarge
from tuneloop.console import rendering
from tuneloop.console.forms import Fields
from tuneloop.console.forwarding import Reply, forward
from tuneloop.pipelines import records as pipelines

# Room for the largest sample with every byte escaped. Decoding a form can take 50 times its size.
MAX_FORM_BYTES = 4 * 2**20
MAX_FORM_FIELDS = 20_000
PAGE_SIZE = 20
PageNumber = Annotated[int, Query(ge=1, le=10**6)]
_STORING_NOTHING = ("/sign-out", "/dataset-preview", "/grader-preview", "/pipelines/{slug}/playground")


@dataclass(frozen=True)
class PageContext(RouteContext):
    """One request of a signed-in person."""

    request: Request
    token: str

    @property
    def query(self) -> Fields:
        return Fields(self.request.scope["query_string"])

    @property
    def origin(self) -> str:
        return f"{'https' if is_https(self.request) else 'http'}://{self.request.url.netloc}"

    def pipeline(self, slug: str) -> pipelines.Pipeline:
        with self.db.reading() as conn:
            return pipelines.get(conn, self.workspace_id, slug)

    def html(self, template: str, **shown: Any) -> str:
        return rendering.render(template, ctx=self, proof=sessions.proof(self.token), page_size=PAGE_SIZE, **shown)

    def page(self, template: str, status: int = 200, /, **shown: Any) -> Response:
        return rendering.response(self.html(template, **shown), status)

    async def forward(self, method: str, path: str, body: object = None) -> Reply:
        return await forward(self.request.app.state.api, self.caller, method, path, body)

    async def api(self, method: str, path: str, body: object = None) -> Any:
        """Calls a route under /api as this person, and returns its JSON."""
        return (await self.forward(method, f"/api/{path}", body)).json


def done(say: str | None = None, go: str | None = None, **more: Any) -> Response:
    """The answer to a form: a sentence to show, and where to go next. Without `go` or `html`, the page is reloaded."""
    return JSONResponse({"say": say, "go": go, **more})


def cookie_name(request: Request) -> str:
    """Browsers share a host's cookies among its ports, and two installations must not sign each other out."""
    return f"tuneloop-session-{request.url.port or 0}"


def is_https(request: Request) -> bool:
    """TLS ends at a proxy. Neither header can do more than make a cookie stricter."""
    headers = request.headers
    return headers.get("x-forwarded-proto", "").startswith("https") or headers.get("origin", "").startswith("https:")


def require_own_page(request: Request, proof: str) -> None:
    """The CSRF check. No browser lets another site set a header here, since the console allows no other origin."""
    sent = request.headers.get("x-csrf-token", "")
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin" or not secrets.compare_digest(
        sent.encode(), proof.encode()
    ):
        raise Forbidden("This did not come from a page of this session. Reload the page and try again.", "CSRF_FAILED")


def signed_in(request: Request) -> PageContext:
    """Checks the session. One without loop:write is read-only here, whatever else its key may do in the API."""
    installation, token = request.app.state.installation, request.cookies.get(cookie_name(request), "")
    ctx = request.state.ctx = PageContext(installation, sessions.authenticate(installation.db, token), request, token)
    if request.method == "GET":
        ctx.caller.require("loop:read")
    else:
        require_own_page(request, sessions.proof(token))
        if request.scope["route"].path not in _STORING_NOTHING:
            ctx.caller.require("loop:write")
    return ctx


async def body_of(request: Request, max_bytes: int | None = None) -> bytes:
    return await http.read_body(dict(request.scope["headers"]), request.receive, max_bytes)


async def fields_of(request: Request) -> Fields:
    body = await body_of(request, MAX_FORM_BYTES)
    if body.count(b"&") >= MAX_FORM_FIELDS:
        raise TooLarge(f"The form has more than {MAX_FORM_FIELDS:,} fields. Send less at a time.")
    return Fields(body)


Context = Annotated[PageContext, Depends(signed_in)]


async def _form(ctx: Context) -> Fields:
    return await fields_of(ctx.request)


Form = Annotated[Fields, Depends(_form)]
