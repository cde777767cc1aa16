"""Turns the rows of one export into redacted samples, under the gateway's consent. It runs off the event loop."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid, TooLarge, Unavailable
from tuneloop.gateway.recording import Reason, redacted_slug, slugs_in, storable_id
from tuneloop.gateway.tracing.takeovers import Takeovers
from tuneloop.importing.logs import formats, identity
from tuneloop.importing.logs.call import LoggedCall, NotACall
from tuneloop.importing.logs.spans import names
from tuneloop.importing.logs.spans.reader import SPAN_ID_PREFIX
from tuneloop.installation import Installation
from tuneloop.operations.call_records import MissedCall
from tuneloop.samples import capture, duplicate_calls, sources
from tuneloop.samples.capture import MAX_NAME_LENGTH, NewSample, SampleRows
from tuneloop.samples.schema_0001 import prompts as schema_0001
from tuneloop.samples.sources import Consent
from tuneloop.takeover.daily_totals import RoutedCall

LITELLM_TAG = "tuneloop:"
_MAX_CAUSES = 5
_MAX_CAUSE_LENGTH = 300

_log = logging.getLogger(__name__)


class Taken(NamedTuple):
    sample: SampleRows
    routing: RoutedCall | None
    if_lost: list[MissedCall]


@dataclass
class Outcome:
    """What becomes of an export. A row that is no call, or that no source consents to, leaves nothing here."""

    taken: list[Taken] = field(default_factory=list)
    misses: list[MissedCall] = field(default_factory=list)
    causes: Counter[str] = field(default_factory=Counter)  # Of the rows that were refused.

    @property
    def accepted(self) -> int:
        return len(self.taken)

    @property
    def refused(self) -> int:
        return self.causes.total()

    @property
    def message(self) -> str:
        return " ".join(f"{rows} not saved: {cause}" for cause, rows in self.causes.most_common(_MAX_CAUSES))


class Intake:
    def __init__(self, installation: Installation, takeovers: Takeovers, workspace_id: str, slugs: list[str]) -> None:
        self._installation, self._takeovers, self._workspace_id = installation, takeovers, workspace_id
        self._slugs = slugs  # Those of the header.
        self._unknown: set[str] = set()  # Each lookup of an unknown slug empties the gateway's caches.
        self._outcome = Outcome()

    def read(self, rows: Iterable[Any]) -> Outcome:
        for row in rows:
            try:
                self._read_row(row)
            except Unavailable:
                raise
            except Exception as error:  # One row must not lose the others.
                _log.error("A traced call could not be read: %s", type(error).__name__)  # It might quote the text.
                self._outcome.causes["The row could not be read."] += 1
        return self._outcome

    def _read_row(self, row: Any) -> None:
        slugs = _slugs_of(row) or self._slugs
        try:
            call = formats.read(row) if isinstance(row, dict) else None
            if call is None:
                raise Invalid("The row is not a logged call.")
        except NotACall:
            return
        except Invalid as error:
            # As at the gateway, a call that failed had no answer to lose.
            if error.code != "FAILED_CALL":
                self._refuse(_counted_under(self._consent(slugs, None)), "unreadable", error.message)
            return
        if self._takeovers.may_be_own_answer(call):
            return
        consent = self._consent(self._takeovers.owners(call, slugs), call)
        if consent.source:
            self._take(call, consent.source, consent)
        elif consent.unknown_slugs:
            self._outcome.causes["No pipeline has the slug that the call names."] += 1

    def _take(self, call: LoggedCall, source: str, consent: Consent) -> None:
        counted_under = _counted_under(consent)
        if call.why_broken or not call.answer:
            self._refuse(counted_under, "incomplete", call.why_broken or "The answer is empty.")
            return
        routing = self._takeovers.routing(call, consent.slugs)
        try:
            sample = self._prepare(call, source, consent.tags, routing)
        except TooLarge as error:
            self._refuse(counted_under, "too_large", error.message)
        except Invalid as error:
            self._refuse(counted_under, "unreadable", error.message)
        else:
            self._outcome.taken.append(Taken(sample, routing, self._misses(counted_under, "spool_full")))

    def _prepare(self, call: LoggedCall, source: str, tags: list[str], routing: RoutedCall | None) -> SampleRows:
        installation, facts = self._installation, call.facts
        ids = self._ids(call, source)
        has_reply_id = facts.id and not facts.id.startswith(SPAN_ID_PREFIX)
        new = NewSample(
            self._workspace_id,
            source,
            call.prompt,
            call.answer,
            id=ids[0] if ids else None,
            model=facts.model,
            model_version=_short(facts.model_version),
            route=routing.route if routing else None,
            conversation_id=storable_id(call.conversation_id),
            request_id=storable_id(facts.id),
            called_at=facts.called_at,
            job_name=_short(facts.job_name),
            usage=facts.usage,
            latency_ms=facts.latency_ms,
            tags=tags,
            traced_by=call.shape if has_reply_id else f"{call.shape} without IDs",
        )
        if installation.has_keys_0001:
            new = schema_0001.with_old_keys(installation, new)
        sample = capture.prepare(installation.redactor, installation.secret, new)
        return replace(sample, repeat_id=None, former_ids=ids[1:])

    def _ids(self, call: LoggedCall, source: str) -> list[str]:
        """The same for a retry, for an import of the call's log, and for another instrumentation."""
        if not call.facts.id:
            return []
        same_call = identity.of_call(call.facts.id, call.prompt, call.answer)
        return duplicate_calls.ids_for(self._installation.secret, self._workspace_id, source, same_call)

    def _consent(self, slugs: list[str], call: LoggedCall | None) -> Consent:
        """It counts the slugs that no pipeline has."""
        about = (call.facts.model or "", storable_id(call.conversation_id), call.prompt) if call else ("", None, None)
        to_look_up = [slug for slug in slugs if slug not in self._unknown]
        consent = sources.gateway_consent(self._installation.db, self._workspace_id, to_look_up, *about)
        self._unknown.update(consent.unknown_slugs)
        consent = replace(consent, unknown_slugs=[slug for slug in slugs if slug in self._unknown])
        unknown = [redacted_slug(self._installation, slug) for slug in consent.unknown_slugs]
        self._outcome.misses += self._misses(unknown, "no_pipeline")
        return consent

    def _refuse(self, slugs: list[str], reason: Reason, cause: str) -> None:
        self._outcome.misses += self._misses(slugs, reason)
        self._outcome.causes[strict_json.storable(cause[:_MAX_CAUSE_LENGTH])] += 1

    def _misses(self, slugs: list[str], reason: Reason) -> list[MissedCall]:
        return [(self._workspace_id, slug, reason) for slug in slugs]


def _slugs_of(row: Any) -> list[str]:
    """The pipelines that a span's attribute or LiteLLM's request tags name."""
    match row:
        case {"request_tags": list(tags)}:
            named = [tag.removeprefix(LITELLM_TAG) for tag in tags if str(tag).startswith(LITELLM_TAG)]
        case {"attributes": dict(attributes)}:
            found: Any = next(filter(None, map(attributes.get, names.PIPELINE)), [])
            named = found if isinstance(found, list) else [found]
        case _:
            named = []
    return slugs_in(strict_json.storable(",".join(map(str, named))))


def _counted_under(consent: Consent) -> list[str]:
    return consent.slugs or ([consent.source] if consent.source else [])


def _short(name: str | None) -> str | None:
    return name and name[:MAX_NAME_LENGTH]
