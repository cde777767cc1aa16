"""The server's own work on a run, a few samples at a time."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

from tuneloop.base import clock
from tuneloop.base.errors import RequestError, Unavailable
from tuneloop.costs import limits
from tuneloop.costs.meter import Meter
from tuneloop.evaluation.judges.interface import Score
from tuneloop.evaluation.judges.llm import PARALLEL_CALLS
from tuneloop.installation import Installation
from tuneloop.models.interface import Interrupted
from tuneloop.providers.retries import Retries, retry_after
from tuneloop.samples import records
from tuneloop.samples.records import Sample
from tuneloop.scoring import generation, rubric_scores, runs
from tuneloop.scoring.runs import ItemResult, Run, RunItem
from tuneloop.store.database import Connection
from tuneloop.trainings import judge_setup

log = logging.getLogger(__name__)

_AT_A_TIME = 8
_PAUSE_AFTER_OUTAGE = timedelta(seconds=30)


def is_held(installation: Installation, conn: Connection, run: Run) -> bool:
    """By the monthly limit. An outside program spends nothing of it."""
    return run.state == "running" and not run.task.outside and limits.reached(conn, installation.settings.prices)


def work_some(
    installation: Installation, workspace_id: str, run_id: str, keep_going: Callable[[], bool] = lambda: True
) -> bool:
    """Whether there may be more to do at once."""
    with installation.db.reading() as conn:
        run = runs.get(conn, workspace_id, run_id)
        batch = runs.items(conn, run, "pending", _AT_A_TIME).items
        waits = run.task.outside or is_held(installation, conn, run) or (run.retry_at and clock.now() < run.retry_at)
        if run.state != "running" or (batch and waits):
            return False
        samples = records.by_ids(conn, [item.sample_id for item in batch])
    meter = Meter(installation.settings.prices, run.id, "scoring")
    if run.task.writer and not installation.settings.upstream_for(run.task.writer.model or ""):
        meter.start_clock()
    retries = Retries(lambda: keep_going() and _is_unchanged(installation, run))
    try:
        with ThreadPoolExecutor(PARALLEL_CALLS) as threads:
            refusals = list(
                threads.map(
                    lambda item: _work_on(installation, run, item, samples[item.sample_id], meter, retries), batch
                )
            )
    finally:
        with installation.db.writing() as conn:
            meter.add_to_today(conn)
    faults = [one for one in refusals if isinstance(one, Unavailable)]
    with installation.db.writing() as conn:
        if faults and len(faults) == len(batch):
            pause = max(_PAUSE_AFTER_OUTAGE, timedelta(seconds=retry_after(faults[-1]) or 0))
            runs.update(conn, run, fault=faults[-1].message, retry_at=clock.now() + pause)
        else:
            runs.update(conn, run, fault=None, retry_at=None)
        runs.finish_if_done(conn, run)
    return bool(batch)


def _is_unchanged(installation: Installation, run: Run) -> bool:
    """False once it is stopped, even if it was resumed since."""
    with suppress(Unavailable), installation.db.reading() as conn:
        now = runs.get(conn, run.workspace_id, run.id)
        return now.state == "running" and now.retry_at == run.retry_at
    return True


def _work_on(
    installation: Installation, run: Run, item: RunItem, sample: Sample, meter: Meter, retries: Retries
) -> RequestError | None:
    try:
        if writer := run.task.writer:
            best, outcome = generation.fill(installation, run, writer, sample, meter, retries)
            with installation.db.writing() as conn:
                runs.settle(conn, item, best, outcome)
        else:
            found = _judged(installation, run, sample, meter, retries)
            with installation.db.writing() as conn:
                rubric_scores.record(installation, conn, run, item, found, final=False)
    except RequestError as refusal:
        with installation.db.writing() as conn:
            runs.settle(conn, item, None, ItemResult(error=refusal.message), final=not isinstance(refusal, Unavailable))
        return refusal
    except Interrupted:
        raise
    except Exception:
        # Or it would be tried for ever, and paid for each time.
        log.exception("A sample of a run could not be worked on")
        with installation.db.writing() as conn:
            runs.settle(conn, item, None, ItemResult(error="tuneloop met a fault of its own. The log has the details."))
    return None


def _judged(installation: Installation, run: Run, sample: Sample, meter: Meter, retries: Retries) -> Score | str:
    model, prompt = run.task.rubric.model or "", rubric_scores.prompt_for(run, sample)
    return rubric_scores.read(
        run, sample, judge_setup.ask(installation, run.workspace_id, model, meter.add_tokens, retries, prompt).text
    )
