"""One question put to two models, through the gateway."""

import asyncio
import time
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter
from fastapi.responses import Response
from starlette.concurrency import run_in_threadpool

from tuneloop import conversation, jsontext
from tuneloop.console.pages.pipelines import named
from tuneloop.console.visits import Form, Visit, Visitor, done
from tuneloop.conversation import Answer, Prompt
from tuneloop.errors import Invalid, Refusal
from tuneloop.pipelines import selection, serving
from tuneloop.samples import reading

router = APIRouter(prefix="/pipelines/{slug}/playground")


@dataclass(frozen=True)
class Said:
    model: str
    answer: Answer | None = None
    refusal: str | None = None
    answered_by: str | None = None
    seconds: float = 0
    cut_off: bool = False


@router.get("")
def playground_page(visit: Visitor, slug: str) -> Response:
    """It starts from the newest sample: a fine-tuned model expects the system prompt and tools that it learned with."""
    pipeline = named(visit, slug)
    with visit.site.db.reading() as conn:
        newest = reading.newest(conn, visit.workspace_id, selection.where(conn, pipeline), limit=1)
    prompt, takeover = newest[0].prompt if newest else Prompt([]), pipeline.setup.takeover
    left = takeover.model if takeover else pipeline.setup.model.id
    models = list(dict.fromkeys([left, *serving.model_names(visit.site, visit.workspace_id)]))
    right = pipeline.model_name if pipeline.live_id else next((name for name in models if name != left), left)
    system = next((message["content"] for message in prompt.messages if message["role"] == "system"), "")
    return visit.page(
        "pipeline/playground", pipeline=pipeline, models=models, left=left, right=right, prompt=prompt, system=system
    )


@router.post("")
async def ask(visit: Visitor, slug: str, form: Form) -> Response:
    visit.caller.require("inference")
    await run_in_threadpool(named, visit, slug)
    turns = {"system": form.text("system"), "user": form.text("question")}
    tools = form.text("tools")
    given = {
        "messages": [{"role": role, "content": text} for role, text in turns.items() if text],
        "tools": tools and jsontext.parse(tools, "The list of tools"),
        "temperature": form.number("temperature"),
        "max_tokens": form.number("max_tokens"),
    }
    body = {name: value for name, value in given.items() if value is not None}
    sides = await asyncio.gather(*(_ask(visit, form.text(side) or "", body) for side in ("left", "right")))
    return done(html=jsontext.storable(visit.html("pipeline/_answers", sides=sides, question=turns["user"])))


async def _ask(visit: Visit, model: str, body: dict[str, Any]) -> Said:
    """One model's refusal does not hide the other's answer."""
    began = time.monotonic()
    try:
        reply = await visit.forward("POST", "/v1/chat/completions", body | {"model": model})
        match reply.json:
            case {"choices": [{"message": message} as choice, *_]}:
                answer, cut_off = conversation.read_answer(message), choice.get("finish_reason") == "length"
            case _:
                raise Invalid("The upstream's reply holds no answer. Check its base_url.")
    except Refusal as refusal:
        return Said(model, refusal=refusal.message)
    answered_by = reply.headers.get(b"x-loop-answered-by", b"").decode()
    return Said(model, answer, None, answered_by, time.monotonic() - began, cut_off)
