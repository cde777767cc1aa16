"""Notices that a pipeline's samples are several jobs, and splits it into a pipeline for each.

The parent stays, and stops training. Its samples, now and later, get the tag of the child whose template they fit.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import sqlalchemy as sa

from tuneloop.base import clock
from tuneloop.base.errors import Conflict, Invalid
from tuneloop.installation import Installation
from tuneloop.jobs import names, several_jobs
from tuneloop.jobs.several_jobs import CalledVariant
from tuneloop.pipelines import actions, selection, splits, templates
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines.records import Pipeline
from tuneloop.pipelines.settings import PipelineSettings, slug_of
from tuneloop.pipelines.templates import TemplateSync
from tuneloop.prompts.conversation import Answer
from tuneloop.prompts.templates import Part, Template
from tuneloop.samples import counts, filters, group_queries, records, sources, tags
from tuneloop.samples.filters import Definition
from tuneloop.store import batched_writes, tables
from tuneloop.store.database import Connection
from tuneloop.store.queries import batches
from tuneloop.store.tables import placements, samples, set_aside_samples

_RECHECK_SECONDS = 300
_FEW_SAMPLES = 1000  # Up to here, a few more can change the answer.
_MAX_PREFIX, _MAX_NAME = 20, 58
_READ_AT_A_TIME, _TAGGED_AT_A_TIME = 2000, 100
_INHERITED = 0  # As the number of a training or a drift: it was the parent's.


@dataclass(frozen=True)
class PipelineJob:
    """One of the jobs in a pipeline's samples."""

    name: str  # That its own pipeline would get.
    template: dict[Part, str]  # Of its most called variant.
    variant_ids: list[str]
    share: float  # Of the few hundred samples that were read, most of them recent.


@dataclass(frozen=True)
class SplitPlan:
    """`jobs` is empty unless the samples are several. `split_into` has the slugs of pipelines made from it."""

    jobs: list[PipelineJob]
    split_into: list[str]


_Groups = list[tuple[list[str], float]]  # Each job's keys of templates, and its share.
# By pipeline, with what it was worked out from. It holds no text.
_checked: dict[str, tuple[object, _Groups]] = {}


def warning(conn: Connection, pipeline: Pipeline) -> str | None:
    if children := splits.children(conn, pipeline.id):
        return (
            f"It was split into {', '.join(children)}. Calls that name it go to the one whose template they fit, and "
            "the rest stay here. Have the app name the new pipelines, so that an edited prompt reaches them too."
        )
    if jobs := _groups(conn, pipeline, templates.of_pipeline(conn, pipeline.id)):
        return (
            f"Its samples look like {len(jobs)} different jobs, and a small model does best at one. "
            f"Split it into a pipeline for each: `tuneloop pipelines split {pipeline.slug}`."
        )
    return None


def can_split(conn: Connection, pipeline: Pipeline) -> bool:
    known = templates.of_pipeline(conn, pipeline.id)
    return len(known) > 1 and not splits.children(conn, pipeline.id) and bool(_groups(conn, pipeline, known))


def plan(conn: Connection, pipeline: Pipeline) -> SplitPlan:
    if children := splits.children(conn, pipeline.id):
        return SplitPlan([], children)
    known = templates.of_pipeline(conn, pipeline.id)
    groups = _groups(conn, pipeline, known)
    texts = [{part: text for part, one in known[keys[0]].parts.items() if (text := str(one))} for keys, _ in groups]
    taken, jobs = _names_in_use(conn, pipeline.workspace_id), []
    made_up = names.names([names.Unnamed(text, None) for text in texts])
    for (keys, share), template, own in zip(groups, texts, made_up, strict=True):
        name = stem = slug_of(f"{pipeline.slug[:_MAX_PREFIX]}-{own}"[:_MAX_NAME])
        number = 1
        while name in taken:
            name = f"{stem}-{(number := number + 1)}"
        taken.add(name)
        jobs.append(PipelineJob(name, template, keys, share))
    return SplitPlan(jobs, [])


def split(installation: Installation, parent: Pipeline, renamed: Mapping[str, str], actor: str) -> list[Pipeline]:
    """`renamed` gives other names for those of the plan. If it is cut short, `hand_on` finishes it."""
    with installation.db.reading() as conn:
        jobs = plan(conn, parent).jobs
    with installation.db.writing() as conn:
        parent = pipelines.get(conn, parent.workspace_id, parent.id)
        if children := splits.children(conn, parent.id):
            raise Conflict(f"It has been split already, into {', '.join(children)}.")
        if not jobs:
            raise Conflict("Its samples look like one job, so there is nothing to split.")
        if renamed.keys() - {job.name for job in jobs}:
            raise Invalid(f"The jobs that can be renamed are {', '.join(job.name for job in jobs)}.")
        made = [_create_child(conn, parent, job, renamed.get(job.name, job.name), actor) for job in jobs]
        pipelines.revise(conn, parent, actor, enabled=False)
    while hand_on(installation, parent.id):
        pass
    for child in made:
        TemplateSync(installation).follow(child.id)
    return made


def hand_on(installation: Installation, parent_id: str) -> bool:
    """Tags some of a parent's newer samples for its children. Returns whether there may be more."""
    with installation.db.reading() as conn:
        parent, last_seq = pipelines.by_id(conn, parent_id), splits.progress(conn).get(parent_id)
        newest = conn.execute(sa.select(sa.func.max(samples.c.seq))).scalar() or 0
        if last_seq is None or last_seq >= newest:
            return False
        # Without its conditions, which the children have too, and which a sample may come to meet.
        own = selection.widened(conn, parent.workspace_id, Definition(tags=parent.tags), parent.settings.datasets)
        unsorted = own & ~filters.with_any_tag(splits.children(conn, parent.id))
        query = sa.select(samples.c.id, samples.c.seq).where(unsorted, samples.c.seq.between(last_seq + 1, newest))
        rows = conn.execute(query.order_by(samples.c.seq).limit(_READ_AT_A_TIME)).all()
        successors = splits.successors(parent.workspace_id, conn)[parent.slug]
    has_more = len(rows) == _READ_AT_A_TIME
    by_child = defaultdict(list)
    for batch in batches((row.id for row in rows), _TAGGED_AT_A_TIME):
        with installation.db.reading() as conn:
            read = records.by_ids(conn, batch).values()
        for sample in read:
            if child := successors.of(templates.texts_of(sample)):
                by_child[child.slug].append(sample.id)
    for slug, ids in by_child.items():
        tag = partial(tags.add_to_all, workspace_id=parent.workspace_id, name=slug)
        batched_writes.write(installation.db, ((batch, 0) for batch in batches(ids, _TAGGED_AT_A_TIME)), tag)
    with installation.db.writing(durable=False) as conn:
        splits.advance(conn, parent.id, rows[-1].seq if has_more else newest)
    return has_more


def _groups(conn: Connection, pipeline: Pipeline, known: Mapping[str, Template]) -> _Groups:
    """Empty for one job. Only a pipeline with several variants has any sample read, and then only now and again."""
    if len(known) < 2:
        return []
    size = min(counts.total(conn, selection.where(conn, pipeline)), _FEW_SAMPLES) // several_jobs.MIN_CALLS
    inputs = (pipeline.revision, frozenset(known), size, clock.now().timestamp() // _RECHECK_SECONDS)
    if (checked := _checked.get(pipeline.id)) and checked[0] == inputs:
        return checked[1]
    read = sorted(templates.some_samples(conn, pipeline), key=lambda sample: sample.called_at)
    answers: dict[str | None, dict[int, Answer]] = defaultdict(dict)
    for place, sample in enumerate(read):
        answers[templates.key_of(known, templates.texts_of(sample))][place] = sample.answer
    jobs = several_jobs.group([CalledVariant(key, template, answers[key]) for key, template in known.items()])
    groups = [([one.key for one in job], sum(len(one.answers) for one in job) / len(read)) for job in jobs]
    _checked[pipeline.id] = inputs, groups if len(groups) > 1 else []
    return _checked[pipeline.id][1]


def _names_in_use(conn: Connection, workspace_id: str) -> set[str]:
    """A pipeline of such a name would be refused, or would take other samples."""
    names = sa.select(*tables.pipelines.c["slug", "folded_name"]).filter_by(workspace_id=workspace_id)
    tagged = group_queries.count(conn, [filters.in_workspace(workspace_id)], [samples.c.tags])
    taken = {name for row in conn.execute(names) for name in row} | {tag for (all_,) in tagged for tag in all_.split()}
    return taken | {source.name for source in sources.list_all(conn, workspace_id)}


def _create_child(conn: Connection, parent: Pipeline, job: PipelineJob, name: str, actor: str) -> Pipeline:
    """It has its parent's settings and consent, and keeps to what its parent held back or set aside."""
    if slug_of(name) in _names_in_use(conn, parent.workspace_id):
        raise Conflict(f"A pipeline, tag or source is called {slug_of(name)}. Choose another name.", "OWN_TAG_TAKEN")
    # Benchmarks stay with the parent, as their questions are of all its jobs. Without them, a person decides.
    policy = "holdout" if parent.settings.policy == "holdout" else "manual"
    own: dict[str, object] = {"name": name, "tags": [], "datasets": [], "policy": policy, "k": None}
    settings: PipelineSettings = parent.settings.model_copy(update=own)
    child = actions.create(conn, parent.workspace_id, settings, actor)
    source = sources.get(conn, parent.workspace_id, parent.slug)
    kept = ("enabled", "retention_days", "keep_reviewed", "keep_imported", "sample_rate")
    stamps = [child.slug, parent.slug, *source.tags]  # So that whatever selects the parent's calls still does.
    sources.change(conn, child.workspace_id, child.slug, actor, tags=stamps, **{k: getattr(source, k) for k in kept})
    splits.add(conn, child.id, parent.id, job.variant_ids)

    inherited = sa.literal(child.id), sa.literal(_INHERITED)
    links = ["sample_id", "held_back", "conversation_key", "turn_key", "earlier_keys"]
    held = sa.select(*inherited, *(placements.c[column] for column in links)).order_by(placements.c.seq)
    held = held.where(placements.c.pipeline_id == parent.id, placements.c.held_back)
    conn.execute(placements.insert().from_select(["pipeline_id", "training_number", *links], held))
    aside = sa.select(*inherited, set_aside_samples.c.sample_seq).where(set_aside_samples.c.pipeline_id == parent.id)
    conn.execute(set_aside_samples.insert().from_select(["pipeline_id", "drift_number", "sample_seq"], aside))
    return child
