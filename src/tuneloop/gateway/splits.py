"""Hands a call that names a pipeline that was split to the pipeline of its job."""

from contextlib import suppress
from functools import partial

from tuneloop.base.errors import Invalid, Unavailable
from tuneloop.gateway.call import Call
from tuneloop.gateway.recording import slugs_of
from tuneloop.pipelines import splits
from tuneloop.pipelines.splits import Successors
from tuneloop.prompts.templates import PromptTexts
from tuneloop.samples.sources import MODEL_PREFIX
from tuneloop.store.database import Database


def successors(db: Database, workspace_id: str) -> dict[str, Successors]:
    return db.cached(("splits", workspace_id), partial(splits.successors, workspace_id))


def forwarded(db: Database, call: Call) -> Call:
    """The call as if it had named that pipeline, in its header and, once that one can answer, as its model."""
    with suppress(Invalid, Unavailable):
        if by_slug := successors(db, call.workspace_id):
            if not by_slug.keys().isdisjoint(named := slugs_of(call)):
                slugs = [splits.descendant(by_slug, slug, PromptTexts(call.prompt())) for slug in named]
                call.headers[b"x-loop-pipeline"] = ",".join(slugs).encode()
            if call.model.startswith(MODEL_PREFIX) and (slug := call.model.removeprefix(MODEL_PREFIX)) in by_slug:
                slug = splits.descendant(by_slug, slug, PromptTexts(call.prompt()), must_answer=True)
                return call.with_model(MODEL_PREFIX + slug)
    return call
