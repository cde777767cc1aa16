"""One question put to two models."""

import asyncio
import json
import time
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from tuneloop.base import strict_json
from tuneloop.base.errors import Forbidden, Invalid, RequestError, Unavailable
from tuneloop.console.context import Context, Form, PageContext, done
from tuneloop.gateway.call import Call
from tuneloop.gateway.local import LocalRequest
from tuneloop.models.interface import Reply
from tuneloop.pipelines import model_choice, model_names, records, selection
from tuneloop.prompts import conversation
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.providers.formats.apis import CHAT
from tuneloop.samples import records as sample_records
from tuneloop.samples.filters import Conditions
from tuneloop.trainings import history, weights
from tuneloop.trainings.records import Training

router = APIRouter(prefix="/pipelines/{slug}/playground")


@dataclass(frozen=True)
class ModelAnswer:
    """One model's answer, or its error."""

    model: str
    answer: Answer | None = None
    cut_off: bool = False
    answered_by: str | None = None
    error: str | None = None
    seconds: float = 0


@router.get("")
def playground_page(ctx: Context, slug: str) -> Response:
    """It starts from a sample: a fine-tuned model expects the system prompt, tools and schema that it learned with."""
    pipeline, own = ctx.pipeline(slug), _own_models(ctx, slug)
    with ctx.db.reading() as conn:
        find = partial(sample_records.newest, conn, ctx.workspace_id, selection.where(conn, pipeline), limit=1)
        newest = find(Conditions(feedback=["good"]).where(ctx.workspace_id)) or find()
    prompt, takeover = newest[0].prompt if newest else Prompt([]), pipeline.settings.takeover
    before = takeover.model if takeover else model_choice.untrained(pipeline.settings).id
    models = list(dict.fromkeys([*own, before, *model_names.model_names(ctx.installation, ctx.workspace_id)]))
    live = [name for name, training in own.items() if training.id == pipeline.live_id]
    waiting = [name for name, training in own.items() if training.open]
    left, right = [before, *live, *waiting][-2:] if live or waiting else (models * 2)[:2]
    system = next((message["content"] for message in prompt.messages if message["role"] == "system"), "")
    return ctx.page(
        "pipeline/playground", pipeline=pipeline, models=models, left=left, right=right, prompt=prompt, system=system
    )


@router.post("")
async def ask(ctx: Context, slug: str, form: Form) -> Response:
    ctx.caller.require("inference")
    own = await run_in_threadpool(_own_models, ctx, slug)
    turns = {"system": form.text("system"), "user": form.text("question")}
    tools, response_format = form.text("tools"), form.text("response_format")
    given = {
        "messages": [{"role": role, "content": text} for role, text in turns.items() if text],
        "tools": tools and strict_json.parse(tools, "The list of tools"),
        "response_format": response_format and strict_json.parse(response_format, "The response format"),
        "temperature": form.number("temperature"),
        "max_tokens": form.number("max_tokens"),
    }
    body = {name: value for name, value in given.items() if value is not None}
    models = [form.text(side) or form.text(f"{side}_name") or "" for side in ("left", "right")]
    sides = await asyncio.gather(*(_ask(ctx, body | {"model": model}, own.get(model)) for model in models))
    return done(html=strict_json.storable(ctx.html("pipeline/_answers", sides=sides)))


def _own_models(ctx: PageContext, slug: str) -> dict[str, Training]:
    """The live version, the earlier ones that still have weights, and a training that waits. Newest first."""
    with ctx.db.reading() as conn:
        past = history.load(conn, records.get(conn, ctx.workspace_id, slug))
    return {
        f"v{one.version}" if one.version else f"training #{one.number}": one
        for one in reversed(past.trainings)
        if one == past.live or (one.state in ("version", "waiting") and one.has_weights and one.id not in past.deleted)
    }


async def _ask(ctx: PageContext, body: dict[str, Any], training: Training | None) -> ModelAnswer:
    """One model's error does not hide the other's answer."""
    began = time.monotonic()
    try:
        said = await (_ask_training(ctx, body, training) if training else _ask_gateway(ctx, body))
    except RequestError as error:
        return ModelAnswer(body["model"], error=error.message)
    return replace(said, seconds=time.monotonic() - began)


async def _ask_training(ctx: PageContext, body: dict[str, Any], training: Training) -> ModelAnswer:
    """Past the gateway, where a takeover would pass the call on, save it and count it."""
    request = LocalRequest(Call(ctx.workspace_id, CHAT, {}, "", json.dumps(body).encode()))
    stream = ctx.installation.engine.stream(weights.of(ctx.installation, training), request.prompt, request.sampling)
    async with aclosing(stream) as pieces:
        async for piece in pieces:
            if isinstance(piece, Reply):
                return ModelAnswer(body["model"], piece.answer, piece.finish == "length")
    raise Unavailable("The model stopped without an answer. Try again.")


async def _ask_gateway(ctx: PageContext, body: dict[str, Any]) -> ModelAnswer:
    if not ctx.caller.allows("loop:write"):
        raise Forbidden("A call to this model may be saved, so a read-only session can ask only the versions.")
    reply = await ctx.forward("POST", "/v1/chat/completions", body)
    match reply.json:
        case {"choices": [{"message": message} as choice, *_]}:
            answered_by = reply.headers.get(b"x-loop-answered-by", b"").decode()
            cut_off = choice.get("finish_reason") == "length"
            return ModelAnswer(body["model"], conversation.read_answer(message), cut_off, answered_by)
    raise Invalid("The upstream's reply holds no answer. Check its base_url.")
