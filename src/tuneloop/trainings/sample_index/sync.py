"""Brings a register up to the database."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib.metadata import version

from pydantic import BaseModel

from tuneloop.evaluation import benchmarks
from tuneloop.importing import open_imports
from tuneloop.installation import Installation
from tuneloop.pipelines import model_choice, placements, selection
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines.records import Pipeline
from tuneloop.pipelines.selection import CandidateSample
from tuneloop.prompts.tasks import Task
from tuneloop.samples import datasets, journal
from tuneloop.samples.journal import Position
from tuneloop.store import secret
from tuneloop.store.database import Connection
from tuneloop.store.queries import batches, change_count
from tuneloop.trainings import rows
from tuneloop.trainings.history import History
from tuneloop.trainings.sample_index import length_check, splits, task_inference, trained_samples
from tuneloop.trainings.sample_index.index import AMONG, SampleIndex, as_number, counting_copy
from tuneloop.trainings.sample_index.length_check import Measure
from tuneloop.trainings.sample_index.task_inference import Inferred

_AT_A_TIME = 2000
_FOLDER = "registers"
_RELEASE = version("tuneloop")
_COUNTING = f"seq IN (SELECT {counting_copy('value')} FROM json_each(?))"


class Basis(BaseModel):
    """All that a register rests on, beside the samples."""

    release: str
    teaching: str
    keyed_by: str = ""  # A digest that names the secret.
    position: Position = Position(0, None)
    selection: tuple[bool, list[tuple[int, datetime]]] | None = None
    benchmarks: list[str] = []
    trainings: list[str] = []
    taught: tuple[list[int], list[int], int | None] | None = None
    measure: Measure = Measure()
    inferred: Inferred = Inferred()


@contextmanager
def opened(installation: Installation, conn: Connection, history: History) -> Iterator[SampleIndex]:
    """The register as of `conn`, a reading transaction that `history` is from, or of a later one."""
    register = _of(installation, history.pipeline.id)
    with register.held():
        position = journal.end(conn)
        as_of = (change_count(conn), position.seq)
        if register.as_of is None or register.as_of < as_of:
            # Unreviewed calls come all the time, and change nothing but themselves.
            only_captures = register.as_of is not None and register.as_of[0] == as_of[0]
            _follow(installation, conn, history, register, position, only_captures)
            register.commit()
            register.as_of = as_of
        yield register


def present_task(pipeline: Pipeline, register: SampleIndex) -> Task | None:
    """With the pipeline's `test.fields`. None until there are enough right answers to tell."""
    return register.task and register.task.with_rules(pipeline.settings.test.fields)


def infer_afresh(installation: Installation, conn: Connection, history: History, register: SampleIndex) -> None:
    """Brings the task of an opened register up to its very last change, unless it is ahead of `conn`."""
    basis = Basis.model_validate_json(register.value("SELECT json FROM basis"))
    if basis.inferred.changes and register.as_of == (change_count(conn), journal.end(conn).seq):
        _infer(installation, conn, history, register, basis)
        _finish(installation, conn, history.pipeline, register, basis)
        register.commit()


def catch_up(installation: Installation, conn: Connection, history: History) -> None:
    with opened(installation, conn, history):
        pass


def sweep(installation: Installation) -> None:
    """Removes the registers of deleted pipelines."""
    stored = {path.stem for path in (installation.folder / _FOLDER).glob("*.db")}
    with installation.db.reading() as conn:
        existing = {pipeline.id for pipeline in pipelines.everywhere(conn)}
    for pipeline_id in stored - existing:
        _of(installation, pipeline_id).delete()


def _of(installation: Installation, pipeline_id: str) -> SampleIndex:
    if pipeline_id not in installation.sample_indexes:
        installation.sample_indexes.setdefault(
            pipeline_id, SampleIndex(installation.folder / _FOLDER / f"{pipeline_id}.db")
        )
    register: SampleIndex = installation.sample_indexes[pipeline_id]
    return register


def _follow(
    installation: Installation,
    conn: Connection,
    history: History,
    register: SampleIndex,
    position: Position,
    only_captures: bool,
) -> None:
    pipeline, now = history.pipeline, _basis(installation, conn, history, position)
    stored = register.value("SELECT json FROM basis")
    was = Basis.model_validate_json(stored) if stored else None
    if was and _leads_to(conn, was, now):
        _mark_stale(register, journal.since(conn, was.position))
    else:
        if was:
            register.delete()
        was = Basis(release=now.release, teaching=now.teaching, keyed_by=now.keyed_by)
    register.revision += not only_captures
    if not only_captures:
        selected = selection.where(conn, pipeline)
        register.import_expires_at = open_imports.awaited_until(conn, pipeline.workspace_id, selected)

    if was.selection != now.selection:
        _mark_reselected(installation, conn, pipeline, register)
    if was.benchmarks != now.benchmarks:
        asked = "SELECT seq FROM json_each(?), candidates WHERE question BETWEEN value AND value || '/~'"
        register.run(f"INSERT OR IGNORE INTO stale {asked}", benchmarks.question_keys(conn, pipeline.workspace_id))
    if unread := history.trainings[len(was.trainings) :]:
        for training in unread:
            trained_samples.add(register, training.number, rows.of_training(conn, training.id, "train", "practice"))
        for placed in batches(placements.of_pipeline(conn, pipeline.id, unread[0].number), _AT_A_TIME):
            splits.place(register, placed)
    if now.taught and was.taught != now.taught:
        trained_samples.count_in(register, *now.taught)

    now.measure, now.inferred = was.measure, was.inferred
    if (
        was.measure.model
        and not (was.measure.whole or only_captures)
        and selection.measures(installation, was.measure.model)
    ):
        now.measure = Measure()
    while seqs := register.column("SELECT seq FROM stale ORDER BY seq LIMIT ?", _AT_A_TIME):
        _read_again(installation, conn, pipeline, register, seqs, now)
        register.run("DELETE FROM stale WHERE seq <= ?", seqs[-1])
    if now.inferred.stale:
        _infer(installation, conn, history, register, now)
    _finish(installation, conn, pipeline, register, now)


def _infer(installation: Installation, conn: Connection, history: History, register: SampleIndex, basis: Basis) -> None:
    before = history.last_main.plan.task if history.last_main else None
    fewest = min(task_inference.FEWEST_ANSWERS, installation.settings.floors.first_train)
    basis.inferred = task_inference.infer(conn, history.pipeline, register, before, fewest)


def _finish(
    installation: Installation, conn: Connection, pipeline: Pipeline, register: SampleIndex, basis: Basis
) -> None:
    """Measures the samples against the model that the task calls for, and puts each on its side."""
    register.revision += register.task != basis.inferred.task
    register.task = basis.inferred.task
    choice = model_choice.main(installation.catalogue, pipeline.settings, present_task(pipeline, register))
    if not choice.provisional and choice.model != basis.measure.model:
        basis.measure = length_check.against(
            installation, conn, register, choice.model, pipeline.settings.training.method
        )
    splits.settle(register)
    register.run("REPLACE INTO basis (rowid, json) VALUES (1, ?)", basis.model_dump_json())


def _basis(installation: Installation, conn: Connection, history: History, position: Position) -> Basis:
    pipeline, had = history.pipeline, [one for one in history.trainings if one.used_its_samples]
    added = datasets.get_all(conn, pipeline.workspace_id, pipeline.settings.datasets)
    revisions = [(one.revision, one.updated_at) for one in added] + [(pipeline.revision, pipeline.updated_at)]
    how = selection.teaching(conn, pipeline)
    full = [one for one in had if one.plan.no_room_for and how.repeats(one.plan.recipe.method, one.plan.graders)]
    full_at = max((as_number(one.created_at) for one in full), default=None)
    return Basis(
        release=_RELEASE,
        teaching=how.key,
        keyed_by=secret.read(conn).digest(""),
        position=position,
        selection=(selection.scores_automatically(installation, pipeline), revisions),
        benchmarks=selection.benchmark_ids(conn, pipeline),
        trainings=[one.id for one in history.trainings],
        taught=([one.number for one in had], [one.number for one in history.line(history.live)], full_at),
    )


def _leads_to(conn: Connection, was: Basis, now: Basis) -> bool:
    """It does not after a change of method or graders, an upgrade, or the restoring of a backup."""
    return (
        (was.release, was.teaching, was.keyed_by) == (now.release, now.teaching, now.keyed_by)
        and was.trainings == now.trainings[: len(was.trainings)]
        and set(was.benchmarks) <= set(now.benchmarks)
        and (was.position == now.position or journal.reaches_back_to(conn, was.position))
    )


def _mark_stale(register: SampleIndex, seqs: Iterable[int]) -> None:
    for batch in batches(seqs, 10 * _AT_A_TIME):
        register.run("INSERT OR IGNORE INTO stale SELECT value FROM json_each(?)", batch)


def _mark_reselected(installation: Installation, conn: Connection, pipeline: Pipeline, register: SampleIndex) -> None:
    """Those that have come into the selection, or left it."""
    register.run("CREATE TEMP TABLE IF NOT EXISTS selected (seq INTEGER PRIMARY KEY)")
    for batch in batches(selection.candidate_seqs(installation, conn, pipeline), 10 * _AT_A_TIME):
        register.run("INSERT INTO selected SELECT value FROM json_each(?)", batch)
    for one, other in (("selected", "candidates"), ("candidates", "selected")):
        register.run(f"INSERT OR IGNORE INTO stale SELECT seq FROM {one} WHERE seq NOT IN (SELECT seq FROM {other})")
    register.run("DELETE FROM selected")


def _read_again(
    installation: Installation,
    conn: Connection,
    pipeline: Pipeline,
    register: SampleIndex,
    seqs: list[int],
    basis: Basis,
) -> None:
    old, new = register.by_seq(seqs), {one.seq: one for one in selection.candidates(installation, conn, pipeline, seqs)}
    changed = {seq for seq in seqs if old.get(seq) != new.get(seq)}
    if not changed:
        return
    register.revision += 1
    basis.inferred.changes += len(changed)
    questions = {(old.get(seq) or new[seq]).subject for seq in changed}
    counted = _counting(register, questions)
    register.run(f"DELETE FROM candidates WHERE seq IN {AMONG}", changed)
    register.add(one for seq, one in new.items() if seq in changed)
    counting = _counting(register, questions)

    leaving = {seq: one.links for seq, one in counted.items() if seq in changed or seq not in counting}
    entering = [one for seq, one in counting.items() if (seq in changed or seq not in counted) and not one.flaw]
    too_long = basis.measure.too_long(installation, conn, pipeline.settings.training.method, entering)
    register.run(f"UPDATE candidates SET side = NULL WHERE seq IN {AMONG}", list(leaving))
    splits.relink(register, leaving, {one.seq: one.links for one in entering if one.id not in too_long})


def _counting(register: SampleIndex, questions: set[str]) -> dict[int, CandidateSample]:
    return {one.seq: one for one in register.candidates(_COUNTING, questions)}
