"""Whether an edit of a pipeline makes it worth training again on the same samples. These rules are pure."""

from dataclasses import dataclass

from tuneloop.models import kinds
from tuneloop.models.interface import Base
from tuneloop.prompts.tasks import Task
from tuneloop.trainings.history import History
from tuneloop.trainings.records import HOLDS_DELETED, Training


@dataclass(frozen=True)
class Change:
    """The next training would differ from the last in more than its samples."""

    sentence: str
    by_itself: bool  # Otherwise only Train now acts on it.


def pending(history: History, model: Base, task: Task, not_learned: int) -> Change | None:
    """`model` and `task` are the next training's. `not_learned` counts the old samples that the live version lacks.

    A training freezes all that is compared here, so one change starts one training at most.
    """
    settings, last = history.pipeline.settings, None

    def difference(training: Training) -> str | None:
        plan = training.plan
        if plan.recipe.method != settings.training.method:
            return "The method"
        if task.rules_in_effect(plan.field_rules) != task.rules_in_effect(settings.test.fields):
            return "test.fields"
        return "The model" if plan.base != model else None

    for training in (one for one in reversed(history.trainings) if one.used_its_samples):
        if not difference(training):  # Also a second model's, which may have become the main one.
            return None
        if not (
            training.is_second or (training.plan.trigger == "rebuild" and training.plan.base == settings.second_model)
        ):
            last = training
            break
    if last is None or last.plan.revision == history.pipeline.revision:
        return None
    # One that failed or was cancelled has had its turn. So has the live version, if the edit only goes back to it.
    tried = [one for one in history.trainings[last.number :] if one.error_code != HOLDS_DELETED]
    tried += [history.live] if history.live and not not_learned else []
    promising = last.state != "version" or kinds.of(model) != kinds.of(last.plan.base)
    sentence = f"{difference(last)} has changed since training #{last.number}"
    # A rebuild that is owed takes the new settings, and keeps its own pace.
    return Change(sentence, by_itself=promising and all(map(difference, tried)) and not history.owes_rebuild)
