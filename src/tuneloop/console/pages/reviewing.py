"""What a reviewer does to samples: feedback, tags and deleting, for one or for many."""

from typing import Any, Literal
from urllib.parse import quote

from fastapi import APIRouter
from fastapi.responses import Response

from tuneloop.base.errors import Conflict, Invalid, RequestError, TooLarge
from tuneloop.console.forms import Fields
from tuneloop.console.pages.review import MAX_AT_ONCE
from tuneloop.console.visits import Form, Visit, Visitor, done
from tuneloop.console.wording import count
from tuneloop.samples.feedback import AlreadyCorrected

router = APIRouter()

Deed = Literal["good", "bad", "corrected", "tag", "untag", "delete"]
_DONE: dict[Deed, str] = {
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


def chosen(form: Fields) -> list[str]:
    """Always by ID. A filter that was run again could match samples that nobody counted."""
    ids = list(dict.fromkeys(form.getlist("id")))
    if len(ids) > MAX_AT_ONCE:
        raise TooLarge(f"At most {MAX_AT_ONCE:,} samples can be changed at once. Narrow the list with a filter.")
    if not ids:
        raise Invalid("No sample is selected. Tick some first.")
    return ids


@router.post("/review/{deed}")
async def act(visit: Visitor, deed: Deed, form: Form) -> Response:
    """Each sample is a change of its own, so one that is refused does not hold up the others."""
    method, ending, body = _request(visit, deed, form)
    changed, refusals, unerased, corrected = [], [], 0, 0
    notes: dict[str, None] = {}
    for sample_id in chosen(form):
        try:
            reply = await visit.api(method, f"loop/traces/{quote(sample_id, safe='')}{ending}", body)
        except RequestError as refusal:
            if refusal.code == AlreadyCorrected.default_code:
                corrected += 1
            else:
                refusals.append(refusal)
            continue
        changed.append(sample_id)
        unerased += reply.get("erased") is False
        notes |= dict.fromkeys(f"{one['pipeline_name']} will be rebuilt." for one in reply.get("rebuilds", ()))
        notes |= dict.fromkeys(reply.get("warnings", ()))
        notes |= dict.fromkeys(
            f"Erased from the benchmark {one['name']} too." for one in reply.get("erased_from_benchmarks", ())
        )
    left = [f"Refused {len(refusals):,}: {refusals[0].message}"] if refusals else []
    if corrected:
        left.append(f"Left {count(corrected, 'corrected sample')} unchanged. Open one to replace its correction.")
    if not changed:
        raise Conflict(" ".join(left), AlreadyCorrected.default_code) if corrected else refusals[0]
    said = _NOT_ERASED.format(count(len(changed), "sample"), unerased) if unerased else None
    return done(" ".join([said or _DONE[deed].format(count(len(changed), "sample")), *notes, *left]), changed=changed)


def _request(visit: Visit, deed: Deed, form: Fields) -> tuple[str, str, Any]:
    match deed:
        case "delete":
            return "DELETE", "", None
        case "tag":
            return "POST", "/labels", {"labels": form.words("tag")}
        case "untag":
            return "DELETE", f"/labels/{form.text('tag') or ''}", None
    feedback: dict[str, Any] = {"verdict": deed, "author": visit.caller.name, "reason": form.text("reason")}
    feedback["replaces"] = form.get("replaces", "")
    if deed == "corrected":
        feedback["correction"] = {"content": form.get("text", ""), "tool_calls": form.tool_calls()}
    return "POST", "/signals", feedback
