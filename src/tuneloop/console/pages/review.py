"""The review page: the list of samples, and the card that shows one."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter
from fastapi.responses import Response
from pydantic import ValidationError

from tuneloop.base.errors import Invalid
from tuneloop.console.forms import Fields
from tuneloop.console.visits import Visit, Visitor
from tuneloop.operations import review_queue, sample_search
from tuneloop.operations.review_queue import HARD_ROUTES, Cursor
from tuneloop.operations.sample_search import SearchScope
from tuneloop.pipelines import records as pipelines
from tuneloop.prompts import inference, labels
from tuneloop.samples import datasets, filters, records, sources, tags
from tuneloop.samples.filters import Search
from tuneloop.samples.records import Sample
from tuneloop.store.queries import Page

router = APIRouter()

MAX_AT_ONCE = 1000  # Samples in one bulk action.
_ROWS_AT_A_TIME = 50
_SAMPLES_READ_FOR_LABELS = 500
_FEWEST_ALIKE = 20
_SEARCH_FIELDS = {"q": "text", "model": "model", **{name: name for name in ("tag", "source", "origin", "route")}}
_SEARCH_FIELDS |= {"from": "since", "to": "until", "conversation": "conversation_id"}


def _filter(by: Fields) -> tuple[Search, SearchScope]:
    """With no word on feedback, those that wait for review."""
    given: dict[str, Any] = {field: by.text(name) for name, field in _SEARCH_FIELDS.items()}
    feedback = by.text("feedback") or "unreviewed"
    given |= {
        "feedback": [] if feedback in ("any", "reviewed") else [feedback],
        "reviewed": feedback == "reviewed" or None,
    }
    try:
        search = Search(**given)
    except ValidationError as error:
        fault = error.errors()[0]
        raise Invalid(f"The filter {fault['loc'][0]} is wrong: {fault['msg'].removeprefix('Value error, ')}.") from None
    within = SearchScope(by.text("pipeline"), by.text("dataset"), by.text("training"), by.get("side") == "held_back")
    return search, within


def _first_rows(visit: Visit) -> tuple[Page[Sample], list[str] | None]:
    """With the IDs of the others that were counted, so that "select all" means these. None if they are too many."""
    by = (visit.installation, visit.workspace_id, *_filter(visit.query))
    found = review_queue.queue(*by, _ROWS_AT_A_TIME)
    if found.total > MAX_AT_ONCE:
        return found, None
    if found.total <= len(found.items):
        return found, []
    others = set(sample_search.sample_ids(*by, MAX_AT_ONCE + 1)) - {sample.id for sample in found.items}
    total = len(found.items) + len(others)
    return Page(found.items, total), sorted(others) if total <= MAX_AT_ONCE else None


@router.get("/review")
def review_page(visit: Visitor) -> Response:
    with visit.installation.db.reading() as conn:
        choices = {
            "pipelines": pipelines.of_workspace(conn, visit.workspace_id),
            "datasets": datasets.named_like(conn, visit.workspace_id, ""),
            "sources": sources.list_all(conn, visit.workspace_id),
            "tags": [use.value for use in tags.in_use(conn, visit.workspace_id) if use.key == tags.TAG],
        }
    try:
        (found, others), fault = _first_rows(visit), None
    except Invalid as refusal:
        found, others, fault = Page([], 0), [], refusal.message
    listed = {"found": found, "other_ids": others, "most": MAX_AT_ONCE, "hard": HARD_ROUTES}
    return visit.page("review/page", 400 if fault else 200, fault=fault, **listed, **choices)


@router.get("/review/more")
def more_rows(visit: Visitor, after: str = "", hard: bool = False) -> Response:
    place = Cursor(after, hard) if after else None
    found = review_queue.queue(visit.installation, visit.workspace_id, *_filter(visit.query), _ROWS_AT_A_TIME, place)
    return visit.page("review/_rows", found=found, hard=HARD_ROUTES)


@router.get("/samples/{sample_id}")
def sample_page(visit: Visitor, sample_id: str) -> Response:
    with visit.installation.db.reading() as conn:
        sample = records.get(conn, visit.workspace_id, sample_id)
    return visit.page("review/sample", found=Page([sample], 1), hard=HARD_ROUTES)


@router.get("/samples/{sample_id}/card")
def card(visit: Visitor, sample_id: str) -> Response:
    with visit.installation.db.reading() as conn:
        return visit.page("review/_card", sample=records.get(conn, visit.workspace_id, sample_id), hard=HARD_ROUTES)


@router.get("/samples/{sample_id}/use")
def use_in_pipelines(visit: Visitor, sample_id: str) -> Response:
    """Apart from the card, because each verdict makes a large pipeline count its samples again."""
    return visit.page("review/_use", uses=sample_search.pipelines_of(visit.installation, visit.workspace_id, sample_id))


@router.get("/samples/{sample_id}/usual-answers")
def usual_answers(visit: Visitor, sample_id: str) -> list[str]:
    """The labels among the answers of this sample's source, the commonest first, to correct it with."""
    with visit.installation.db.reading() as conn:
        sample = records.get(conn, visit.workspace_id, sample_id)
        search = filters.Search(source=sample.source, feedback=["good", "corrected", "unreviewed"])
        recent = records.newest(
            conn, visit.workspace_id, search.where(visit.workspace_id), limit=_SAMPLES_READ_FOR_LABELS
        )
    # A source may serve several jobs, and the instruction tells them apart unless it changes with every call.
    alike = [one for one in recent if one.prompt.messages[0] == sample.prompt.messages[0]]
    return (len(alike) >= _FEWEST_ALIKE and _labels_of(alike)) or _labels_of(recent)


def _labels_of(samples: Sequence[Sample]) -> list[str]:
    examples = [(one.prompt, (one.feedback and one.feedback[-1].correction) or one.answer) for one in samples]
    if inference.infer(examples).kind != "label":
        return []
    texts = [answer.text for _, answer in examples]
    spellings = labels.without_strays(texts)
    return [spellings[key] for key, _ in Counter(map(labels.key, texts)).most_common() if key in spellings]
