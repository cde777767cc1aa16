"""The overview, and a pipeline's own pages: its summary, its trainings and how to connect to it."""

import shlex

from fastapi import APIRouter
from fastapi.responses import Response

from tuneloop import jsontext
from tuneloop.console import standings
from tuneloop.console.visits import Visit, Visitor, done
from tuneloop.evaluation.verdict import MIN_ROWS
from tuneloop.operations import comparing, overview
from tuneloop.pipelines import records
from tuneloop.pipelines.records import Pipeline
from tuneloop.samples import counts, filters, missed
from tuneloop.trainings import history, suitability

router = APIRouter()


def named(visit: Visit, slug: str) -> Pipeline:
    with visit.site.db.reading() as conn:
        return records.get(conn, visit.workspace_id, slug)


@router.get("/")
def overview_page(visit: Visitor) -> Response:
    with visit.site.db.reading() as conn:
        found = [standings.of(visit.site, conn, past) for past in overview.histories(conn, visit.workspace_id)]
        samples = counts.by_standing(conn, filters.in_workspace(visit.workspace_id))
    found.sort(key=lambda one: one.outlook.step.status != "needs_review")
    return visit.page("overview", standings=found, samples=samples)


@router.get("/pipelines/{slug}")
def summary(visit: Visitor, slug: str) -> Response:
    with visit.site.db.reading() as conn:
        pipeline = records.get(conn, visit.workspace_id, slug)
        standing = standings.of(visit.site, conn, history.load(conn, pipeline))
        misses = [one for one in missed.recent(conn, visit.workspace_id) if one.slug in pipeline.tags]
        shown = {"standing": standing, "misses": misses, "suitability": suitability.of(visit.site, conn, pipeline)}
    return visit.page("pipeline/summary", pipeline=pipeline, min_rows=MIN_ROWS, **shown)


@router.get("/pipelines/{slug}/versions")
def versions(visit: Visitor, slug: str, a: str = "", b: str = "") -> Response:
    pipeline = named(visit, slug)
    with visit.site.db.reading() as conn:
        entries = overview.of_pipeline(conn, visit.workspace_id, slug)
        tested = {entry.training.id: entry for entry in entries if entry.verdict}
        compared = None
        if a in tested and b in tested:
            compared = {
                "a": tested[a],
                "b": tested[b],
                "pairs": comparing.shared_questions(conn, tested[a], tested[b]),
                "why_not": comparing.why_not_comparable(tested[a].test, tested[b].test),
            }
    return visit.page(
        "pipeline/versions", pipeline=pipeline, entries=entries, tested=list(tested.values()), compared=compared
    )


@router.get("/pipelines/{slug}/connect")
def connect(visit: Visitor, slug: str) -> Response:
    pipeline, site = named(visit, slug), visit.site
    spelled_out = [name for one in site.settings.upstreams for name in one.models if not set(name) & set("*?[")]
    model = pipeline.model_name if pipeline.setup.takeover else next(iter(spelled_out), pipeline.setup.model.id)
    return visit.page("pipeline/connect", pipeline=pipeline, model=model, literal=jsontext.dump, shell=shlex.quote)


@router.post("/pipelines/{slug}/train")
async def train_now(visit: Visitor, slug: str) -> Response:
    newest = (await visit.api("POST", f"loop/pipelines/{slug}/run"))["pipeline"]["attempts"][-1]
    return done(f"Training #{newest['attempt']} has started.", f"/trainings/{newest['run_id']}")
