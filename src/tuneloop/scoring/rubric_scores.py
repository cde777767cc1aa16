"""A scoring run's prompts and their scores, whether the server asks the judge or another program does."""

from collections.abc import Sequence
from dataclasses import dataclass

from tuneloop.base.errors import Conflict, Unprocessable
from tuneloop.evaluation import judge_agreement
from tuneloop.evaluation.judges.interface import Case, Score
from tuneloop.evaluation.judges.llm import JudgePrompts
from tuneloop.installation import Installation
from tuneloop.prompts.conversation import Prompt
from tuneloop.samples import records
from tuneloop.samples.records import Sample
from tuneloop.scoring import runs
from tuneloop.scoring.runs import ItemResult, Run, RunItem
from tuneloop.store.database import Connection
from tuneloop.store.queries import Page

UNREADABLE = "The judge's reply had no mark for every dimension."


@dataclass(frozen=True)
class PostedScore:
    """Another program's result for an item: the judge's raw reply, marks from 0 to 1, or an error."""

    item_id: int
    reply: str | None
    dimensions: dict[str, float] | None
    reason: str | None
    error: str | None


@dataclass(frozen=True)
class PostCounts:
    """What became of the scores that an outside program posted."""

    scored: int
    failed: int
    ignored: int  # They had a score already, or their samples are gone.


def prompt_for(run: Run, sample: Sample) -> Prompt:
    """The judge's prompt. It shows no feedback, or agreeing with people would prove nothing."""
    return JudgePrompts(run.task.rubric, run.task.criteria).prompt(Case(sample.example(None).prompt, []), sample.given)


def read(run: Run, sample: Sample, reply: str) -> Score | str:
    return JudgePrompts(run.task.rubric).read(reply, sample.given) or UNREADABLE


def record(
    installation: Installation, conn: Connection, run: Run, item: RunItem, found: Score | str, *, final: bool
) -> bool:
    if isinstance(found, str):
        outcome = ItemResult(error=installation.redactor.json(found).value)
        return runs.record_result(conn, item, None, outcome, final=final)
    outcome = ItemResult(installation.redactor.json(found.reason).value, found.dimensions)
    if recorded := runs.record_result(conn, item, found.value, outcome):
        rubric = run.task.rubric.unpinned if run.task.outside else run.task.rubric
        judge_agreement.record(conn, rubric, item.sample_id, found.value)
    return recorded


def pending_prompts(conn: Connection, run: Run, limit: int, offset: int) -> Page[tuple[RunItem, Prompt]]:
    """The prompts for another program to judge. Each stays listed until its score is posted."""
    _require_outside(run)
    if run.state != "running":
        return Page([], 0)
    pending = runs.items(conn, run, "pending", limit, offset)
    samples = records.by_ids(conn, [item.sample_id for item in pending.items])
    return Page([(item, prompt_for(run, samples[item.sample_id])) for item in pending.items], pending.total)


def post(installation: Installation, workspace_id: str, run_id: str, posted: Sequence[PostedScore]) -> PostCounts:
    """Records another program's scores. A stopped run still takes them, since the work has been paid for."""
    with installation.db.reading() as conn:
        run = runs.get(conn, workspace_id, run_id)
        _require_outside(run)
        items = runs.items_at(conn, run, [score.item_id for score in posted])
        samples = records.by_ids(conn, [item.sample_id for item in items.values()])
    for index, score in enumerate(posted):
        _check(run, score, f"verdicts.{index}")
    known = [(items[score.item_id], score) for score in posted if score.item_id in items]
    found = [(item, _score(run, samples[item.sample_id], pipeline)) for item, pipeline in known]
    with installation.db.writing() as conn:
        kept = [said for item, said in found if record(installation, conn, run, item, said, final=True)]
        runs.finish_if_done(conn, run)
    failed = sum(isinstance(said, str) for said in kept)
    return PostCounts(len(kept) - failed, failed, len(posted) - len(kept))


def _require_outside(run: Run) -> None:
    if not run.task.outside:
        raise Conflict('The server works this run itself. Start one with "worker": "outside".', "NOT_AN_OUTSIDE_RUN")


def _check(run: Run, score: PostedScore, place: str) -> None:
    wanted, problem = [dimension.key for dimension in run.task.rubric.dimensions], None
    if score.item_id > run.size:
        problem = f"has an item_id past this run's last, {run.size}"
    elif [score.reply, score.dimensions, score.error].count(None) != 2:
        problem = "needs exactly one of reply, dimensions and error"
    elif score.dimensions is not None and set(score.dimensions) != set(wanted):
        problem = f"needs exactly these dimensions: {', '.join(wanted)}"
    if problem:
        raise Unprocessable(f"{place} {problem}. Nothing was recorded.", "BAD_VERDICT", place=place)


def _score(run: Run, sample: Sample, score: PostedScore) -> Score | str:
    if score.dimensions is not None:
        return JudgePrompts(run.task.rubric).score(score.dimensions, score.reason)
    return (score.error or UNREADABLE) if score.reply is None else read(run, sample, score.reply)
