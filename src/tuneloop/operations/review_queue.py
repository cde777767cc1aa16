"""The order in which samples are offered for review: the calls that a takeover passed on, then the rest."""

from dataclasses import dataclass

import sqlalchemy as sa

from tuneloop.installation import Installation
from tuneloop.operations import sample_search
from tuneloop.operations.sample_search import SearchScope
from tuneloop.samples.filters import Search, Where, in_workspace
from tuneloop.samples.records import Sample
from tuneloop.store.queries import Page
from tuneloop.store.tables import samples
from tuneloop.takeover.daily_totals import Route

# In these the call itself was too much for the version. In the others it was never asked, or the engine failed.
HARD_ROUTES: tuple[Route, ...] = ("unsure", "unfamiliar", "cut_off", "malformed", "changed_context", "unsupported")


@dataclass(frozen=True)
class Cursor:
    """The last sample that was offered. An offset would not do: each verdict takes a sample out of the list."""

    sample_id: str
    hard: bool


class _QueuePart(Search):
    hard: bool
    older_than: str | None

    def where(self, workspace_id: str) -> Where:
        is_hard = sa.func.coalesce(samples.c.route, "").in_(HARD_ROUTES)
        where = super().where(workspace_id) & (is_hard if self.hard else ~is_hard)
        if self.older_than is None:
            return where
        order = (samples.c.created_at, samples.c.seq)
        last = sa.select(*order).where(in_workspace(workspace_id), samples.c.id == self.older_than)
        return where & (sa.tuple_(*order) < last.correlate(None).scalar_subquery())


def queue(
    installation: Installation,
    workspace_id: str,
    search: Search,
    scope: SearchScope,
    limit: int,
    after: Cursor | None = None,
) -> Page[Sample]:
    """Newest first within each kind. The total is of those that come after `after`."""
    offered: list[Sample] = []
    total = 0
    for hard in (False,) if after and not after.hard else (True, False):
        older_than = after.sample_id if after and after.hard == hard else None
        part = _QueuePart(**dict(search), hard=hard, older_than=older_than)
        page = sample_search.samples(installation, workspace_id, part, scope, max(1, limit - len(offered)), 0)
        offered += [sample for sample, _ in page.items]
        total += page.total
    return Page(offered[:limit], total)
