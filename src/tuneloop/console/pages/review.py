"""The review page: the list of samples, the card that shows one, and what a reviewer does to one or many."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Response
from pydantic import ValidationError

from tuneloop.base.errors import Conflict, Invalid, RequestError, TooLarge
from tuneloop.base.wording import counted
from tuneloop.console.context import Context, Form, PageContext, done
from tuneloop.console.forms import Fields
from tuneloop.operations import review_queue, sample_search
from tuneloop.operations.review_queue import HARD_ROUTES, Cursor
from tuneloop.operations.sample_search import SearchScope
from tuneloop.pipelines import records as pipelines
from tuneloop.prompts import inference, labels
from tuneloop.samples import datasets, filters, records, sources, tags
from tuneloop.samples.feedback import AlreadyCorrected
from tuneloop.samples.filters import Search
from tuneloop.samples.records import Sample
from tuneloop.store.queries import Page

router = APIRouter()

MAX_AT_ONCE = 1000  # Samples in one bulk action.
_ROWS_AT_A_TIME = 50
_MIN_ALIKE = 20
_SEARCH_FIELDS = {"q": "text", "model": "model", **{name: name for name in ("tag", "source", "origin", "route")}}
_SEARCH_FIELDS |= {"from": "since", "to": "until", "conversation": "conversation_id"}
Verb = Literal["good", "bad", "corrected", "tag", "untag", "delete"]
_DONE: dict[Verb, str] = {
    "good": "Marked {} good.",
    "bad": "Marked {} bad.",
    "corrected": "Corrected {}.",
    "tag": "Tagged {}.",
    "untag": "Took the tag off {}.",
    "delete": "Deleted {}.",
}
_NOT_ERASED = (
    "Took {} out of use, but the text of {:,} is not erased yet: something still holds the files that have it. "
    "The server tries again until it is."
)


def _filter(by: Fields) -> tuple[Search, SearchScope]:
    """The search that the query asks for. By default, the samples that wait for review."""
    given: dict[str, Any] = {field: by.text(name) for name, field in _SEARCH_FIELDS.items()}
    feedback = by.text("feedback") or "unreviewed"
    given |= {
        "feedback": [] if feedback in ("any", "reviewed") else [feedback],
        "reviewed": feedback == "reviewed" or None,
    }
    try:
        search = Search(**given)
    except ValidationError as error:
        first = error.errors()[0]
        raise Invalid(f"The filter {first['loc'][0]} is wrong: {first['msg'].removeprefix('Value error, ')}.") from None
    within = SearchScope(by.text("pipeline"), by.text("dataset"), by.text("training"), by.get("side") == "held_back")
    return search, within


def _first_rows(ctx: PageContext) -> tuple[Page[Sample], list[str] | None]:
    """With the IDs of the others that were counted, so that "select all" means these. None if they are too many."""
    by = (ctx.installation, ctx.workspace_id, *_filter(ctx.query))
    found = review_queue.queue(*by, _ROWS_AT_A_TIME)
    if found.total > MAX_AT_ONCE:
        return found, None
    if found.total <= len(found.items):
        return found, []
    others = set(sample_search.sample_ids(*by, MAX_AT_ONCE + 1)) - {sample.id for sample in found.items}
    total = len(found.items) + len(others)
    return Page(found.items, total), sorted(others) if total <= MAX_AT_ONCE else None


@router.get("/review")
def review_page(ctx: Context) -> Response:
    with ctx.db.reading() as conn:
        choices = {
            "pipelines": pipelines.of_workspace(conn, ctx.workspace_id),
            "datasets": datasets.named_like(conn, ctx.workspace_id, ""),
            "sources": sources.list_all(conn, ctx.workspace_id),
            "tags": [use.value for use in tags.in_use(conn, ctx.workspace_id) if use.key == tags.TAG],
        }
    try:
        (found, others), message = _first_rows(ctx), None
    except Invalid as error:
        found, others, message = Page([], 0), [], error.message
    listed = {"found": found, "other_ids": others, "max_count": MAX_AT_ONCE, "hard": HARD_ROUTES}
    return ctx.page("review/page", 400 if message else 200, error=message, **listed, **choices)


@router.get("/review/more")
def more_rows(ctx: Context, after: str = "", hard: bool = False) -> Response:
    place = Cursor(after, hard) if after else None
    found = review_queue.queue(ctx.installation, ctx.workspace_id, *_filter(ctx.query), _ROWS_AT_A_TIME, place)
    return ctx.page("review/_rows", found=found, hard=HARD_ROUTES)


@router.get("/samples/{sample_id}")
def sample_page(ctx: Context, sample_id: str) -> Response:
    with ctx.db.reading() as conn:
        sample = records.get(conn, ctx.workspace_id, sample_id)
    return ctx.page("review/sample", found=Page([sample], 1), hard=HARD_ROUTES)


@router.get("/samples/{sample_id}/card")
def card(ctx: Context, sample_id: str) -> Response:
    with ctx.db.reading() as conn:
        return ctx.page("review/_card", sample=records.get(conn, ctx.workspace_id, sample_id), hard=HARD_ROUTES)


@router.get("/samples/{sample_id}/use")
def use_in_pipelines(ctx: Context, sample_id: str) -> Response:
    """Apart from the card, because each verdict makes a large pipeline count its samples again."""
    return ctx.page("review/_use", uses=sample_search.pipelines_of(ctx.installation, ctx.workspace_id, sample_id))


@router.get("/samples/{sample_id}/usual-answers")
def usual_answers(ctx: Context, sample_id: str) -> list[str]:
    """The labels among the answers of this sample's source, the commonest first, to correct it with."""
    with ctx.db.reading() as conn:
        sample = records.get(conn, ctx.workspace_id, sample_id)
        search = filters.Search(source=sample.source, feedback=["good", "corrected", "unreviewed"])
        recent = records.newest(conn, ctx.workspace_id, search.where(ctx.workspace_id), limit=500)
    # A source may serve several jobs, and the instruction tells them apart unless it changes with every call.
    alike = [one for one in recent if one.prompt.messages[0] == sample.prompt.messages[0]]
    return (len(alike) >= _MIN_ALIKE and _labels_of(alike)) or _labels_of(recent)


def _labels_of(samples: Sequence[Sample]) -> list[str]:
    examples = [(one.prompt, (one.feedback and one.feedback[-1].correction) or one.answer) for one in samples]
    if inference.infer(examples).kind != "label":
        return []
    texts = [answer.text for _, answer in examples]
    spellings = labels.without_strays(texts)
    return [spellings[key] for key, _ in Counter(map(labels.key, texts)).most_common() if key in spellings]


def selected_ids(form: Fields) -> list[str]:
    """The ticked samples, always by ID: a filter that was run again could match samples that nobody counted."""
    ids = list(dict.fromkeys(form.getlist("id")))
    if len(ids) > MAX_AT_ONCE:
        raise TooLarge(f"At most {MAX_AT_ONCE:,} samples can be changed at once. Narrow the list with a filter.")
    if not ids:
        raise Invalid("No sample is selected. Tick some first.")
    return ids


@router.post("/review/{bulk_action}")
async def act(ctx: Context, bulk_action: Verb, form: Form) -> Response:
    """Each sample is a change of its own, so one that is refused does not hold up the others."""
    method, ending, body = _request(ctx, bulk_action, form)
    changed, errors, unerased, corrected = [], [], 0, 0
    notes: dict[str, None] = {}
    for sample_id in selected_ids(form):
        try:
            reply = await ctx.api(method, f"loop/traces/{quote(sample_id, safe='')}{ending}", body)
        except RequestError as error:
            if error.code == AlreadyCorrected.default_code:
                corrected += 1
            else:
                errors.append(error)
            continue
        changed.append(sample_id)
        unerased += reply.get("erased") is False
        notes |= dict.fromkeys(f"{rebuild['pipeline_name']} will be rebuilt." for rebuild in reply.get("rebuilds", ()))
        notes |= dict.fromkeys(reply.get("warnings", ()))
        notes |= dict.fromkeys(
            f"Erased from the benchmark {one['name']} too." for one in reply.get("erased_from_benchmarks", ())
        )
    left = [f"Refused {len(errors):,}: {errors[0].message}"] if errors else []
    if corrected:
        left.append(f"Left {counted(corrected, 'corrected sample')} unchanged. Open one to replace its correction.")
    if not changed:
        raise Conflict(" ".join(left), AlreadyCorrected.default_code) if corrected else errors[0]
    said = _NOT_ERASED.format(counted(len(changed), "sample"), unerased) if unerased else None
    return done(
        " ".join([said or _DONE[bulk_action].format(counted(len(changed), "sample")), *notes, *left]), changed=changed
    )


def _request(ctx: PageContext, bulk_action: Verb, form: Fields) -> tuple[str, str, Any]:
    match bulk_action:
        case "delete":
            return "DELETE", "", None
        case "tag":
            return "POST", "/labels", {"labels": form.words("tag")}
        case "untag":
            return "DELETE", f"/labels/{form.text('tag') or ''}", None
    feedback: dict[str, Any] = {"verdict": bulk_action, "author": ctx.caller.name, "reason": form.text("reason")}
    feedback["replaces"] = form.get("replaces", "")
    if bulk_action == "corrected":
        feedback["correction"] = {"content": form.get("text", ""), "tool_calls": form.tool_calls()}
    return "POST", "/signals", feedback
