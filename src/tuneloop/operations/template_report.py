"""A pipeline's template as people see it: each variant's constant text and slots, and what has changed."""

from collections import Counter
from dataclasses import dataclass
from itertools import zip_longest

from tuneloop.installation import Installation
from tuneloop.pipelines import selection, templates
from tuneloop.pipelines.records import Pipeline
from tuneloop.prompts import template_diff
from tuneloop.prompts.template_diff import PromptChange
from tuneloop.prompts.templates import PARTS, Part, Pattern, SlotKind, Template
from tuneloop.samples import records
from tuneloop.store.database import Connection
from tuneloop.store.tables import samples
from tuneloop.takeover import audits, guards, routing, variants
from tuneloop.takeover.routing import ActiveTakeover


@dataclass(frozen=True)
class TemplatePiece:
    """Constant text, or, if `slot` is set, a place that varies. A slot's `text` is only a placeholder."""

    text: str
    slot: SlotKind | None


@dataclass(frozen=True)
class TemplatePart:
    """`user` is the user's last message, and `turns` are the others, such as examples or a chat so far."""

    part: Part
    pieces: list[TemplatePiece]


@dataclass(frozen=True)
class VariantTakeover:
    """What a takeover's audits show of one variant. `expected_share` is of that variant's calls."""

    audits: int
    threshold: float | None
    expected_share: float | None
    audited_error: float | None


@dataclass(frozen=True)
class TemplateVariant:
    """One wording of the prompt. A part that is in neither `parts` nor `unknown` is empty in all its calls."""

    id: str
    parts: list[TemplatePart]
    unknown: list[Part]  # Logs left them out, so anything fits until live calls supply them.
    distinctive: bool
    recent_share: float
    takeover: VariantTakeover | None


@dataclass(frozen=True)
class TemplateReport:
    """The variants, with the one that was called last first. Shares are of the last 15 calls or samples."""

    variants: list[TemplateVariant]
    recent_misfit_share: float
    differences: list[PromptChange]


def of(installation: Installation, conn: Connection, pipeline: Pipeline) -> TemplateReport:
    if active := routing.load(installation, conn, pipeline):
        known, recent = active.templates, variants.recent_calls(conn, active)
        calls, differences = recent.by_variant, variants.differences(active, recent)
    else:
        known = templates.of_pipeline(conn, pipeline.id)
        calls, differences = _newest_samples(conn, pipeline, known)
    total = max(1, calls.total())
    listed = [
        TemplateVariant(
            key,
            [TemplatePart(part, pieces) for part in PARTS if (pieces := _pieces(template.parts.get(part)))],
            [part for part in PARTS if part not in template.parts],
            template.is_distinctive,
            calls[key] / total,
            _takeover(conn, active, key) if active else None,
        )
        for key, template in known.items()
    ]
    return TemplateReport(listed, calls[None] / total if known else 0, differences)


def _newest_samples(
    conn: Connection, pipeline: Pipeline, known: dict[str, Template]
) -> tuple[Counter[str | None], list[PromptChange]]:
    """How many each variant has, and how the newest differs if it fits none or its variant has replaced another."""
    where = selection.where(conn, pipeline), ~samples.c.has_media
    newest = records.newest(conn, pipeline.workspace_id, *where, limit=variants.RECENT_CALLS) if known else []
    texts = [templates.texts_of(sample) for sample in newest]
    keys = [templates.key_of(known, one) for one in texts]
    if not keys:
        return Counter(), []
    if keys[0] is None:
        return Counter(keys), template_diff.from_prompt(next(iter(known.values())), texts[0])
    replaced = next((template for key, template in known.items() if key not in keys), None)
    return Counter(keys), template_diff.between(replaced, known[keys[0]]) if replaced else []


def _pieces(pattern: Pattern | None) -> list[TemplatePiece]:
    found = []
    for constant, slot in zip_longest(pattern.constants, pattern.slots) if pattern else ():
        found += [TemplatePiece(constant, None)] if constant else []
        found += [TemplatePiece(str(slot), slot.kind)] if slot else []
    return found


def _takeover(conn: Connection, active: ActiveTakeover, key: str) -> VariantTakeover:
    own = variants.audits_of(conn, active, key)
    share = 0.0 if active.source.saves_nothing else own.expected_share
    return VariantTakeover(len(own.window), own.fitted_threshold, share, guards.error_rate(audits.results(own.kept)))
