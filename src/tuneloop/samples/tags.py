"""Tags and attributes on samples."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from tuneloop.base.errors import Invalid, NotFound
from tuneloop.redaction.redactor import Redactor, SampleRedactor
from tuneloop.samples import writes
from tuneloop.store import tables
from tuneloop.store.database import Connection
from tuneloop.store.queries import batches, insert_all, upsert
from tuneloop.store.tables import is_attribute, sample_tags

TAG = "tag"
MAX_TAGS = 32
MAX_ATTRIBUTE_LENGTH = 200
SLUG = re.compile(r"[a-z0-9][a-z0-9._-]{0,62}")


@dataclass(frozen=True, slots=True)
class Tag:
    """A tag, or with another `key` an attribute."""

    value: str
    key: str = TAG
    parent: str | None = None  # When adding: None keeps the present parent, and "" removes it.


@dataclass(frozen=True)
class TagUse:
    """How many samples have a tag or an attribute, in all and under each parent."""

    key: str
    value: str
    samples: int
    parents: dict[str, int]


def clean(name: str) -> str:
    cleaned = name.strip().lower()
    if not SLUG.fullmatch(cleaned):
        raise Invalid(
            f"{name[:80]!r} cannot be a tag. Use up to 63 of a-z, 0-9, dot, dash and underscore, "
            "and start with a letter or digit."
        )
    return cleaned


def clean_all(names: Iterable[str]) -> list[str]:
    cleaned = list(dict.fromkeys(map(clean, names)))
    _check_count(len(cleaned))
    return cleaned


def read(
    redactor: Redactor | SampleRedactor, names: Sequence[str], attributes: Mapping[str, str], parent: str | None = None
) -> list[Tag]:
    """Tags and attributes as someone sent them, checked and ready to store."""
    if parent and not names:
        raise Invalid("parent groups tags, so send at least one tag with it.")
    _check_count(len(attributes))
    parent = parent and parent.strip() and clean(parent)
    tags = [Tag(name, parent=parent) for name in clean_all(names)]
    for key, value in {clean(key): value.strip() for key, value in attributes.items()}.items():
        if key == TAG or not 0 < len(value) <= MAX_ATTRIBUTE_LENGTH:
            raise Invalid(f"An attribute needs a key other than {TAG!r}, and 1 to {MAX_ATTRIBUTE_LENGTH} characters.")
        (redacted,) = redactor.json({key: value}).value.values()
        tags.append(Tag(redacted, key))
    _check_count(len(tags))
    return tags


def as_row(workspace_id: str, sample_id: str, tag: Tag) -> dict[str, Any]:
    return {
        "workspace_id": workspace_id,
        "sample_id": sample_id,
        "key": tag.key,
        "value": tag.value,
        "parent": tag.parent or None,
    }


def summary(tags: Sequence[Tag]) -> str:
    """Such as ", refund billing , urgent ,": each tag and its parent between spaces. Attributes alone leave a comma."""
    named = sorted(f"{tag.value} {tag.parent or ''}".strip() for tag in tags if tag.key == TAG)
    return "".join(f", {names} " for names in named) + "," if tags else ""


def add(conn: Connection, workspace_id: str, sample_id: str, tags: Sequence[Tag]) -> None:
    of_sample = sample_tags.c.sample_id == sample_id
    for tag in tags:
        if tag.key != TAG:
            conn.execute(sample_tags.delete().where(of_sample, sample_tags.c.key == tag.key))
        parent = sample_tags.c.parent if tag.parent is None else tag.parent or None
        upsert(conn, sample_tags, as_row(workspace_id, sample_id, tag), parent=parent)
    if tags:
        _summarise(conn, sample_id)


def add_to_all(conn: Connection, sample_ids: Sequence[str], *, workspace_id: str, name: str) -> None:
    """Passes over the samples that have it, are gone, or have no room for another tag."""
    own = (tables.samples.c.id.in_(sample_ids), tables.samples.c.workspace_id == workspace_id)
    present, tag = of_samples(conn, sample_ids), Tag(name)
    lacking = [
        sample_id
        for sample_id in conn.execute(sa.select(tables.samples.c.id).where(*own)).scalars()
        if len(present[sample_id]) < MAX_TAGS and tag not in (Tag(one.value, one.key) for one in present[sample_id])
    ]
    insert_all(conn, sample_tags, [as_row(workspace_id, sample_id, tag) for sample_id in lacking])
    writes.update_each(conn, {sample_id: {"tags": summary([*present[sample_id], tag])} for sample_id in lacking})


def remove(conn: Connection, sample_id: str, value: str, key: str | None) -> None:
    key = (key or TAG).strip().lower()
    value = value.strip().lower() if key == TAG else value.strip()
    which = (sample_tags.c.sample_id == sample_id, sample_tags.c.key == key, sample_tags.c.value == value)
    if not conn.execute(sample_tags.delete().where(*which)).rowcount:
        raise NotFound("The sample does not have this tag. Read the sample to see its tags.")
    _summarise(conn, sample_id)


def of_samples(conn: Connection, sample_ids: Iterable[str]) -> dict[str, list[Tag]]:
    found = defaultdict(list)
    for batch in batches(sample_ids):
        for row in conn.execute(sample_tags.select().where(sample_tags.c.sample_id.in_(batch))):
            found[row.sample_id].append(Tag(row.value, row.key, row.parent))
    return found


def in_use(conn: Connection, workspace_id: str) -> list[TagUse]:
    by_parent: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    of_groups = sa.select(tables.sample_groups.c.tags, tables.sample_groups.c.samples).where(
        tables.sample_groups.c.workspace_id == workspace_id
    )
    for summarised, samples in conn.execute(of_groups):
        for names in filter(None, summarised.split(",")):
            value, _, parent = names.strip().partition(" ")
            by_parent[TAG, value][parent] += samples
    pair = (sample_tags.c.key, sample_tags.c.value)
    attributes = sa.select(*pair, sa.func.count()).where(sample_tags.c.workspace_id == workspace_id, is_attribute)
    for key, value, samples in conn.execute(attributes.group_by(*pair)):
        by_parent[key, value][""] = samples
    return [
        TagUse(key, value, counts.total(), {parent: n for parent, n in sorted(counts.items()) if parent})
        for (key, value), counts in sorted(by_parent.items())
    ]


def _summarise(conn: Connection, sample_id: str) -> None:
    present = of_samples(conn, [sample_id])[sample_id]
    _check_count(len(present))
    writes.update(conn, sample_id, {"tags": summary(present)})


def _check_count(tags: int) -> None:
    if tags > MAX_TAGS:
        raise Invalid(
            f"At most {MAX_TAGS} tags and attributes are allowed together; this makes {tags}.", "TOO_MANY_TAGS"
        )
