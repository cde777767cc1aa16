"""Works through a run on the server, a batch of samples at a time."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import partial

from tuneloop.base import clock
from tuneloop.base.errors import RequestError, Unavailable
from tuneloop.costs import limits
from tuneloop.costs.meter import Meter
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
    """Whether the monthly limit pauses it. A run that another program works costs nothing here."""
    return run.state == "running" and not run.task.outside and limits.reached(conn, installation.settings.prices)


def run_batch(
    installation: Installation, workspace_id: str, run_id: str, keep_going: Callable[[], bool] = lambda: True
) -> bool:
    """Returns whether there may be more to do at once."""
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
    work_on = partial(_work_on, installation, run, meter, retries)
    try:
        with ThreadPoolExecutor(PARALLEL_CALLS) as threads:
            errors = list(threads.map(lambda item: work_on(item, samples[item.sample_id]), batch))
    finally:
        with installation.db.writing() as conn:
            meter.add_to_today(conn)
    outages = [error for error in errors if isinstance(error, Unavailable)]
    with installation.db.writing() as conn:
        if outages and len(outages) == len(batch):
            pause = max(_PAUSE_AFTER_OUTAGE, timedelta(seconds=retry_after(outages[-1]) or 0))
            runs.update(conn, run, fault=outages[-1].message, retry_at=clock.now() + pause)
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
    installation: Installation, run: Run, meter: Meter, retries: Retries, item: RunItem, sample: Sample
) -> RequestError | None:
    try:
        if writer := run.task.writer:
            best, outcome = generation.generate(installation, run, writer, sample, meter, retries)
            with installation.db.writing() as conn:
                runs.record_result(conn, item, best, outcome)
        else:
            model, prompt = run.task.rubric.model or "", rubric_scores.prompt_for(run, sample)
            reply = judge_setup.ask(installation, run.workspace_id, model, meter.add_tokens, retries, prompt)
            found = rubric_scores.read(run, sample, reply.text)
            with installation.db.writing() as conn:
                rubric_scores.record(installation, conn, run, item, found, final=False)
    except Interrupted:
        raise
    except Exception as error:
        # Even a fault of our own is recorded, or the sample would be tried for ever, and paid for each time.
        known = error if isinstance(error, RequestError) else None
        if not known:
            log.exception("A sample of a run could not be worked on")
        message = known.message if known else "tuneloop met a fault of its own. The log has the details."
        with installation.db.writing() as conn:
            runs.record_result(conn, item, None, ItemResult(error=message), final=not isinstance(error, Unavailable))
        return known
    return None
