"""A takeover's audits as people read them: the question, and both answers."""

from dataclasses import dataclass

from tuneloop.prompts.conversation import Answer
from tuneloop.samples import records
from tuneloop.samples.records import Sample
from tuneloop.store.database import Connection
from tuneloop.store.queries import Page
from tuneloop.takeover import audits, guards, variants
from tuneloop.takeover.audits import Audit
from tuneloop.takeover.routing import ActiveTakeover


@dataclass(frozen=True)
class ListedAudit:
    """An audit, with its sample and what the version that keeps its variant's calls made of it."""

    audit: Audit
    sample: Sample  # It holds the paid model's answer.
    version: str
    answer: Answer | None  # None where the version had none, or it was erased.
    would_keep: bool

    @property
    def correction(self) -> Answer | None:
        """A person's, which the version's answer is then judged against."""
        return self.sample.feedback[-1].correction if self.sample.feedback else None


def page(conn: Connection, active: ActiveTakeover, wrong: bool | None, limit: int, offset: int) -> Page[ListedAudit]:
    """Those of every variant that a version has answered, newest first."""
    by_variant = {key: variants.audits_of(conn, active, key) for key in active.templates}
    matching = (audit for own in by_variant.values() for audit in own.scored if wrong in (None, audit.wrong))
    shown = Page.of(sorted(matching, key=lambda audit: -audit.seq), limit, offset)
    samples, listed = records.by_ids(conn, [audit.sample_id for audit in shown.items]), []
    for key, own in by_variant.items():
        if own.version and (its := [audit for audit in shown.items if audit.variant == key]):
            answers, label = audits.answers(conn, own.version.guard, its), own.version.served.label
            for audit in its:
                would_keep = guards.keeps(own.threshold, audit.confidence)
                listed.append(ListedAudit(audit, samples[audit.sample_id], label, answers.get(audit.seq), would_keep))
    return Page(sorted(listed, key=lambda one: -one.audit.seq), shown.total)
