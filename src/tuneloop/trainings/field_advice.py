"""Rules for `test.fields` that a pipeline suggests, where one field holds it back or a rule's name is misspelt."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches

from tuneloop.evaluation import field_errors, report_search, reports
from tuneloop.evaluation.field_errors import Culprit
from tuneloop.evaluation.judges.criteria import Criteria
from tuneloop.evaluation.reports import Report
from tuneloop.installation import Installation
from tuneloop.models import kinds
from tuneloop.prompts.fields import Path
from tuneloop.prompts.tasks import FieldRule, Task, rule_for
from tuneloop.store.database import Connection
from tuneloop.trainings.history import History

_STRICT = {"exact", "in_order"}


@dataclass(frozen=True)
class Advice:
    """Setting `test.fields[field]` to `rule` would help, for the reason in `message`."""

    field: str
    rule: FieldRule
    message: str


def of(installation: Installation, conn: Connection, past: History, task: Task | None) -> list[Advice]:
    """What to suggest for a pipeline whose present task is `task`, at most once for a field. It reads no sample."""
    if task is None or task.kind != "fields":
        return []
    rules = past.pipeline.settings.test.fields
    task = task.with_rules(rules)
    found: dict[str, Advice] = {}
    for advice in (*_for_typos(task, rules), *_for_misses(conn, past, task), *_for_an_encoder(past, task)):
        found.setdefault(advice.field, advice)
    return list(found.values())


def culprit_of(installation: Installation, test: Report, criteria: Criteria) -> Culprit | None:
    """The field that causes most of the training's misses, in a test whose rows are all scored."""
    if criteria.task is None or criteria.task.kind != "fields":
        return None
    with installation.db.reading() as conn:
        items = report_search.narrow(report_search.items(conn, test), report_search.Narrowing(candidate_passed=False))
    answered = ((item.case, item.row.content.candidate.answer) for item in items if item.row.content)
    return field_errors.find([(case, answer) for case, answer in answered if case and answer is not None], criteria)


def _for_typos(task: Task, rules: Mapping[str, FieldRule]) -> Iterator[Advice]:
    unruled = {name.casefold(): name for name in sorted(task.names - rules.keys())}
    for name, rule in rules.items():
        if not task.may_have(name):
            for close in get_close_matches(name.casefold(), unruled, 1):
                meant = unruled[close]
                yield Advice(meant, rule, f"test.fields names {name}, which the answers lack. They do have {meant}.")


def _for_misses(conn: Connection, past: History, task: Task) -> Iterator[Advice]:
    tested = next((one for one in reversed(past.trainings) if one.tested), None)
    test = reports.of_trainings(conn, [tested.id])[tested.id].get(None) if tested else None
    if not (tested and test and test.summary and (culprit := test.summary.culprit)):
        return
    name, rules = ".".join(culprit.path), past.pipeline.settings.test.fields
    # A person has already dealt with it, or has said that it matters.
    present = {rule_for(rules, tool, culprit.path) for tool in culprit.tools}
    if present != {rule_for(test.terms.fields, tool, culprit.path) for tool in culprit.tools} or present & _STRICT:
        return
    share = f"{culprit.misses:,} of the {culprit.of:,} misses in the test of training {tested.number}"
    if culprit.only_order:
        yield Advice(name, "any_order", f"The order of {name} causes {share}. If it means nothing, allow any order.")
    elif _counts_more_than(task, culprit.path):
        yield Advice(name, "ignore", f"The field {name} causes {share}. If it need not be right, ignore it.")


def _for_an_encoder(past: History, task: Task) -> Iterator[Advice]:
    settings, paths = past.pipeline.settings, {field.path for field in task.free_text}
    # A pipeline keeps a model that it names, so there the advice is only for one that the field stops.
    if len(paths) != 1 or (settings.model and not kinds.of(settings.model).why_not(task, "sft")):
        return
    (path,) = paths
    name = ".".join(path)
    without = task.with_rules(settings.test.fields | {name: "ignore"})
    if _counts_more_than(task, path) and not kinds.ENCODER.why_not(without, settings.training.method):
        message = (
            f"Only the free text in {name} rules out an encoder, which trains and answers much faster. "
            f"If your app can do without {name}, ignore it: an encoder leaves it empty."
        )
        yield Advice(name, "ignore", message)


def _counts_more_than(task: Task, path: Path) -> bool:
    """Whether an answer could still be wrong with this field ignored."""
    return len(task.tools) > 1 or any(one.path != path and one.rule != "ignore" for one in task.fields)
