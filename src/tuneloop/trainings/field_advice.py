"""Rules for `test.fields` that a pipeline suggests, where one field holds it back."""

from dataclasses import dataclass

from tuneloop.installation import Installation
from tuneloop.prompts.tasks import FieldRule, Task
from tuneloop.store.database import Connection
from tuneloop.trainings.history import History


@dataclass(frozen=True)
class Advice:
    """Setting `test.fields[field]` to `rule` would help, for the reason in `message`."""

    field: str
    rule: FieldRule
    message: str


def of(site: Installation, conn: Connection, past: History, task: Task | None) -> list[Advice]:
    """What to suggest for a pipeline whose present task is `task`. It reads no sample."""
    if task is None or task.kind != "fields":
        return []
    return _for_an_encoder(task.with_rules(past.pipeline.setup.test.fields))


def _for_an_encoder(task: Task) -> list[Advice]:
    names = {field.name for field in task.free_text}
    has_more_to_learn = len(task.tools) > 1 or any(one.kind != "text" and one.rule != "ignore" for one in task.fields)
    if len(names) != 1 or not has_more_to_learn:
        return []
    (name,) = names
    message = (
        f"Only the free text in {name} rules out an encoder, which trains and answers much faster. "
        f"If your app can do without {name}, ignore it: an encoder leaves it empty."
    )
    return [Advice(name, "ignore", message)]
