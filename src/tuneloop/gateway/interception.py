"""Decides whether a call to a paid model's own name is a pipeline's, though it names none in a header."""

import asyncio
import json
import logging
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import NamedTuple

from tuneloop.base.errors import Invalid, Unavailable
from tuneloop.gateway.call import Call
from tuneloop.prompts.template_index import Search, TemplateIndex
from tuneloop.prompts.templates import PromptTexts, Template
from tuneloop.store.database import Database
from tuneloop.store.queries import from_json
from tuneloop.takeover import adoptions, interception
from tuneloop.takeover.daily_totals import NearMiss
from tuneloop.takeover.directory import Directory, Listed, Listing, StoredTemplate

# More than this is indexed in a thread, and the index before it serves meanwhile.
_INLINE_CHARS = 32_000

_log = logging.getLogger(__name__)


class _Variant(NamedTuple):
    pipeline_id: str
    key: str


@dataclass(frozen=True)
class Intercepted:
    takeover: Listed
    adopted: bool = False  # It is a near miss, which a person has consented to take.


@dataclass
class _ModelIndex:
    """The index of the templates of one model's takeovers."""

    stored: list[StoredTemplate] = field(default_factory=list)  # What it is, or is being, built from.
    index: TemplateIndex[_Variant] = field(default_factory=lambda: TemplateIndex([]))
    is_building: bool = False


class Interceptor:
    """Matches calls against the distinctive templates of the pipelines that replace their model."""

    def __init__(self, db: Database, directory: Directory) -> None:
        self._db, self._directory = db, directory
        self._indexes: dict[tuple[str, str], _ModelIndex] = {}
        # The stored count of an adoption's calls lags behind those in flight.
        self._adopted: Counter[tuple[str, datetime]] = Counter()

    def prepare(self, workspace_id: str, model: str) -> None:
        """Builds a model's index at once, however large."""
        stored = self._directory.templates(workspace_id, model)
        self._indexes[workspace_id, model] = _ModelIndex(stored, _build(stored))

    def match(self, listing: Listing, call: Call) -> Intercepted | NearMiss | None:
        """Never raises: a call that cannot be matched is relayed like any other."""
        try:
            return self._match(listing, call.model, self._index(call).search(PromptTexts(call.prompt())))
        except (Invalid, Unavailable):
            return None
        except Exception as error:
            _log.error("A call could not be matched, and was relayed: %s", type(error).__name__)
            return None

    def _match(self, listing: Listing, model: str, search: Search[_Variant]) -> Intercepted | NearMiss | None:
        fitting = search.fitting()
        if first := next(fitting, None):
            is_shared = any(other.pipeline_id != first.pipeline_id for other in fitting)
            return None if is_shared or not (owner := _interceptor(listing, model, first)) else Intercepted(owner)
        nearest = [(variant, miss.lacks) for miss in search.near_misses() for variant in miss.owners]
        if not nearest or any(variant.pipeline_id != nearest[0][0].pipeline_id for variant, _ in nearest):
            return None
        variant, lacks = nearest[0]
        if not (owner := _interceptor(listing, model, variant)):
            return None
        if self._adopts(owner):
            return Intercepted(owner, adopted=True)
        return NearMiss(owner.id, [interception.passage_id(variant.key, place) for place in lacks])

    def _adopts(self, owner: Listed) -> bool:
        adoption = self._db.cached(("adoption", owner.id), partial(adoptions.get, pipeline_id=owner.id))
        if not (adoption and (active := self._directory.active(owner)) and adoption.is_open(active.templates)):
            return False
        self._adopted[owner.id, adoption.until] += 1
        return self._adopted[owner.id, adoption.until] <= adoption.max_calls

    def _index(self, call: Call) -> TemplateIndex[_Variant]:
        stored = self._directory.templates(call.workspace_id, call.model)
        if (known := self._indexes.get((call.workspace_id, call.model))) is None:
            known = self._indexes[call.workspace_id, call.model] = _ModelIndex()
        if stored is not known.stored and not known.is_building:
            has_changed, known.stored = stored != known.stored, stored
            if has_changed and sum(len(one.content) for one in stored) <= _INLINE_CHARS:
                known.index = _build(stored)
            elif has_changed:
                known.is_building = True
                asyncio.get_running_loop().run_in_executor(None, _rebuild, known)
        return known.index


def _interceptor(listing: Listing, model: str, variant: _Variant) -> Listed | None:
    listed = listing.by_id.get(variant.pipeline_id)
    return listed if listed and listed.intercept and listed.model == model else None


def _rebuild(known: _ModelIndex) -> None:
    try:
        known.index = _build(known.stored)
    finally:
        known.is_building = False


def _build(stored: list[StoredTemplate]) -> TemplateIndex[_Variant]:
    parsed = ((_Variant(one.pipeline_id, one.key), from_json(Template, json.loads(one.content))) for one in stored)
    return TemplateIndex((variant, template) for variant, template in parsed if template.is_distinctive)
