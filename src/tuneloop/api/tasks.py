"""A task as it goes on the wire, on a pipeline and on a training."""

from typing import Annotated

from tuneloop.api.common import Json, Sentence
from tuneloop.api.views import From, View, about, same
from tuneloop.prompts.tasks import Field, FieldKind, FieldRule, Task, TaskKind
from tuneloop.trainings import advice

_task = From[Task]()
_known = From[Task | None]().optional(lambda t: t)


class TaskField(View[Field]):
    name: str = same("With dots between the keys of nested objects.")
    tool: str | None = same("The tool whose argument it is. Null in a JSON answer.")
    kind: FieldKind = same("One of a few values, a span of the prompt, or free text.")
    is_list: bool = same()
    rule: FieldRule | None = same("From test.fields. Null: it counts as its kind does.")


class TaskDetails(View[Task]):
    labels: int | None = _task(
        lambda t: t.labels if t.kind == "label" else None, "How many there are. Null unless the task is label."
    )
    tools: tuple[str, ...] = same("Those that the answers call.")
    fields: list[TaskField] = _task(lambda t: [TaskField(field) for field in t.fields])


class WithTask(View[Task | None]):
    task: TaskKind | None = _known(lambda t: t.kind, "The form of the answers. Null where it is not known.")
    task_details: TaskDetails | None = _known(TaskDetails)


class FieldAdvice(View[advice.FieldAdvice]):
    """A rule for test.fields that would help."""

    field: str = same()
    rule: FieldRule = same()
    message: Sentence = same()
    setting: Annotated[Json, about("The body of an edit that sets this rule, and keeps the others.")]


def field_advice(offered: advice.FieldAdvice, rules: dict[str, FieldRule]) -> FieldAdvice:
    """`rules` are the pipeline's present ones, which an edit replaces as a whole."""
    return FieldAdvice(offered, setting={"test": {"fields": rules | {offered.field: offered.rule}}})
