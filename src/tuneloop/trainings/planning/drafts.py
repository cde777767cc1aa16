"""Plans the next training: its model, starting point, samples and recipe. Nothing is written here."""

from dataclasses import dataclass
from typing import Any

from tuneloop.importing import open_imports
from tuneloop.installation import Installation
from tuneloop.models import kinds
from tuneloop.models.interface import RENDERING, Base
from tuneloop.models.recipe import DatasetStats
from tuneloop.pipelines import attachments, held_back, methods, model_choice, selection
from tuneloop.pipelines.held_back import Placement
from tuneloop.pipelines.records import Pipeline
from tuneloop.pipelines.selection import CandidateSample
from tuneloop.pipelines.settings import DEFAULT_REPLAY_PERCENT
from tuneloop.prompts.tasks import Task
from tuneloop.samples import datasets
from tuneloop.store.database import Connection
from tuneloop.trainings import judge_setup, rows
from tuneloop.trainings.history import History
from tuneloop.trainings.planning import cost_estimate, sample_mix
from tuneloop.trainings.planning.next_step import Start
from tuneloop.trainings.planning.sample_mix import Targets, knows, trained_targets
from tuneloop.trainings.records import FromBase, Plan, Training, Trigger
from tuneloop.trainings.rows import TrainingRow, Use
from tuneloop.trainings.sample_index import sync
from tuneloop.trainings.sample_index.holdout import SampleCounts
from tuneloop.trainings.sample_index.index import NO_DRAW, SampleIndex

_ANSWERS_READ = 25  # To tell their shape. The rows are in a random order.


@dataclass(frozen=True)
class Draft:
    """A training that is planned but not yet stored."""

    number: int
    plan: Plan
    rows: list[TrainingRow]
    placed: list[Placement]


def draft(
    installation: Installation,
    conn: Connection,
    history: History,
    index: SampleIndex,
    counts: SampleCounts,
    start: Start,
    main: Base,
) -> Draft:
    """`main` is the pipeline's main model; a second model may be trained instead."""
    pipeline, number, trigger = history.pipeline, len(history.trainings) + 1, start.trigger
    settings, chosen = pipeline.settings, pipeline.settings.training
    base, task = _model_and_task(history, start, main, sync.current_task(pipeline, index) or Task("text"))
    kind = kinds.of(base)
    follows = history.latest_version_of(base) if trigger == "second_model" else history.main_version
    trained_on = rows.learned_in(conn, pipeline.id)
    known = trained_targets(history.lineage(follows), trained_on)

    if start.repeats_live:
        pool, held, passed_over = _pool_of_live(index, trained_targets(history.lineage(history.live), trained_on))
    else:
        pool, held, passed_over = _pool_and_held_back(installation, index, counts, trigger)
    if base != main:
        too_long = selection.too_long(installation, conn, base, chosen.method, [*pool, *held]) or set()
        pool, held = ([sample for sample in group if sample.id not in too_long] for group in (pool, held))
    parent, from_base = _starting_point(history, base, trigger, follows)
    if parent and all(knows(known, sample) for sample in pool):  # Continuing would leave nothing to learn.
        parent, from_base = None, "changed_settings"
    learned = known if parent or not kind.continues_versions else {}
    # Each model has its own lineage, so what the main model just had is still new to the second.
    earlier = [one for one in history.trainings if one.used_its_samples and (parent or not kind.continues_versions)]
    earlier = [training for training in earlier if trigger != "second_model" or training.plan.base == base]
    seed, had = number if chosen.seed is None else chosen.seed, trained_targets(earlier, trained_on)
    if kind.continues_versions:
        replay_percent = DEFAULT_REPLAY_PERCENT if chosen.replay_percent is None else chosen.replay_percent
        mix = sample_mix.mix(pool, had, learned, replay_percent, installation.settings.max_train_rows, seed)
    else:
        mix = sample_mix.from_scratch(pool, had, learned, installation.settings.max_train_rows)
    conversation_of = index.conversations([*mix.samples, *held])
    to_train, to_validate = sample_mix.split(mix, seed, conversation_of)
    testable = index.untrained(held, mix.samples)
    answered_only = len(testable) > held_back.MAX_TEST_QUESTIONS and not (settings.test.graders or settings.test.rubric)
    asked = held_back.test_questions(
        [sample for sample in testable if methods.right_key(sample.target_key)] if answered_only else testable
    )

    answers = len({methods.right_key(sample.target_key) or sample.id for sample in mix.samples})
    some_answers = [one.answer for one in selection.examples(conn, chosen.method, to_train[:_ANSWERS_READ]).values()]
    stats = DatasetStats(task, len(mix.samples), answers, some_answers, bool(parent))
    recipe = installation.catalogue.pin_recipe(
        base, kind.recipe(stats, settings.recipe_overrides, seed, installation.settings.engine)
    )
    question_bytes = [sample.size for sample in asked]
    question_bytes += [one.bytes // one.size for one in attachments.attached(conn, pipeline) for _ in range(one.size)]
    work = (recipe.epochs or 1) * sum(sample.size for sample in mix.samples) + 2 * sum(question_bytes)
    tested = (one for one in reversed(history.trainings) if one.tested and one.plan.recipe.method == chosen.method)
    similar = next((training for training in tested if training.plan.base == base), None)
    terms = judge_setup.terms_of(installation, conn, pipeline)
    judge = terms.rubric.model if terms.rubric else installation.settings.judge.model
    live_ids = {row.sample_id for training in history.lineage(history.live) for row in trained_on.get(training.id, ())}
    is_followed = trigger not in ("second_model", "rebuild") and not model_choice.why_not_second(settings, task, base)
    plan = Plan(
        trigger=trigger,
        why=start.reason,
        revision=pipeline.revision,
        base=base,
        family=entry.family if (entry := installation.catalogue.find(base.id)) else None,
        rendering=parent.plan.rendering if parent else RENDERING,
        recipe=recipe,
        custom_recipe=bool(chosen.model_dump(exclude_none=True, include=set(kind.settings))),
        parent_id=parent.id if parent else None,
        built_on=[training.version for training in history.lineage(parent) if training.version],
        from_base=from_base,
        new=len(mix.new),
        carried=len(mix.carried),
        carried_from=[training.number for training in earlier if mix.carries(training, trained_on)],
        replayed=len(mix.replayed),
        no_room_for=0 if trigger == "second_model" else mix.no_room_for + passed_over,
        learned_before=len(learned),
        unreviewed=sum(sample.feedback_id is None for sample in mix.samples),
        held_back=len(asked),
        second_model_id=settings.second_model.id if settings.second_model and is_followed else None,
        selection=_selection_snapshot(conn, pipeline),
        work=work,
        graders=terms.graders if chosen.method == "grpo" else [],
        most_cents=cost_estimate.max_cents(
            conn, installation.settings.prices, judge, similar, base, recipe, work, question_bytes
        ),
        abandoned=open_imports.among(conn, [sample.seq for sample in mix.samples if sample.id not in live_ids]),
        task=task,
        field_rules=dict(settings.test.fields),
    )
    uses: list[tuple[Use, list[CandidateSample]]] = [("train", to_train), ("practice", to_validate), ("test", asked)]
    planned = [
        TrainingRow(one.id, use, one.feedback_id, one.question_key, one.target_key, conversation_of[one.seq])
        for use, candidates in uses
        for one in candidates
    ]
    placed = [
        Placement(sample.links, is_held, number)
        for is_held, group in ((True, held), (False, mix.samples))
        for sample in index.unplaced(group)
    ]
    return Draft(number, plan, planned, placed)


def _model_and_task(history: History, start: Start, main: Base, task: Task) -> tuple[Base, Task]:
    settings, last, trigger = history.pipeline.settings, history.last_main, start.trigger
    if start.repeats_live and history.live:
        return history.live.plan.base, history.live.plan.task or task
    if settings.second_model and trigger == "second_model":
        # It has the main training's samples, and so its task.
        had = last.plan.task if last else None
        return settings.second_model, had.with_rules(settings.test.fields) if had else task
    rebuilds_second = trigger == "rebuild" and history.second_is_live
    if settings.second_model and rebuilds_second and not model_choice.why_not_second(settings, task, main):
        return settings.second_model, task
    return main, task


def _starting_point(
    history: History, base: Base, trigger: Trigger, head: Training | None
) -> tuple[Training | None, FromBase | None]:
    """The version to continue, which is `head` if any, or else why the training starts from the base model."""
    if trigger == "rebuild":
        return None, "rebuild"
    if head and not kinds.of(base).continues_versions:
        return None, "never_continues"
    if head and head.id in history.deleted:
        return None, "line_learned_deleted"
    if head is None or not head.has_weights:
        main_reason: FromBase = "changed_settings" if history.live else "first_version"
        return None, "second_model" if trigger == "second_model" else main_reason
    if history.is_contradicted(head):
        return None, "line_learned_set_aside"
    asked_for = history.pipeline.settings.recipe_overrides
    if head.plan.base != base or not kinds.of(base).can_continue(head.plan.recipe, asked_for):
        return None, "changed_settings"
    return head, None


def _pool_and_held_back(
    installation: Installation, index: SampleIndex, counts: SampleCounts, trigger: Trigger
) -> tuple[list[CandidateSample], list[CandidateSample], int]:
    """The samples to mix from, those that are held back, and how many more there would be no room for."""
    if trigger == "second_model":
        return index.placed_to_train(), index.held_back(), 0
    # A rebuild ignores the floors, and must not hold back the last samples that it could learn from.
    drawn = NO_DRAW if counts.drawn.samples == counts.trainable else counts.drawn
    pool = index.pool(drawn, installation.settings.max_train_rows)
    return pool, index.held_back(drawn), counts.trainable - drawn.samples - len(pool)


def _pool_of_live(index: SampleIndex, learned: Targets) -> tuple[list[CandidateSample], list[CandidateSample], int]:
    """As `_pool_and_held_back`, with only what the live version learned: newer samples need not fit its task."""
    placed = index.placed_to_train()
    return [one for one in placed if knows(learned, one)] or placed, index.held_back(), 0


def _selection_snapshot(conn: Connection, pipeline: Pipeline) -> dict[str, Any]:
    return {
        "tags": pipeline.tags,
        "conditions": pipeline.settings.conditions.model_dump(mode="json"),
        "datasets": [
            {"id": one.id, "name": one.name, "revision": one.revision} | one.definition.model_dump(mode="json")
            for one in datasets.get_all(conn, pipeline.workspace_id, pipeline.settings.datasets)
        ],
    }
