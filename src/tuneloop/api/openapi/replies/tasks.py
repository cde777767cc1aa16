"""A task, its fields, and advice on how they should count."""

from typing import Annotated

from typing_extensions import TypedDict

from tuneloop.api.openapi.replies.common import Object, Sentence, about
from tuneloop.prompts.tasks import FieldKind, FieldRule, TaskKind


class TaskField(TypedDict):
    name: Annotated[str, about("With dots between the keys of nested objects.")]
    tool: Annotated[str | None, about("The tool whose argument it is. Null in a JSON answer.")]
    kind: Annotated[FieldKind, about("One of a few values, a span of the prompt, or free text.")]
    is_list: bool
    rule: Annotated[FieldRule | None, about("From test.fields. Null: it counts as its kind does.")]


class TaskDetails(TypedDict):
    labels: Annotated[int | None, about("How many there are. Null unless the task is label.")]
    tools: Annotated[list[str], about("Those that the answers call.")]
    fields: list[TaskField]


class WithTask(TypedDict):
    task: Annotated[TaskKind | None, about("The form of the answers. Null where it is not known.")]
    task_details: TaskDetails | None


class FieldAdvice(TypedDict):
    """A rule for test.fields that would help."""

    field: str
    rule: FieldRule
    message: Sentence
    setting: Annotated[Object, about("The body of an edit that sets this rule, and keeps the others.")]
