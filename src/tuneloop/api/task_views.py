"""A task as it goes on the wire, on a pipeline and on a training."""

from dataclasses import asdict

from tuneloop.api.common import Json
from tuneloop.pipelines.settings import TestSettings
from tuneloop.prompts.tasks import Task
from tuneloop.trainings.advice import FieldAdvice


def task(found: Task | None) -> Json:
    """Its kind as `task`, and its labels or fields as `task_details`."""
    if found is None:
        return {"task": None, "task_details": None}
    fields = [
        {"name": one.name, "tool": one.tool, "kind": one.kind, "is_list": one.is_list, "rule": one.rule}
        for one in found.fields
    ]
    labels = found.labels if found.kind == "label" else None
    return {"task": found.kind, "task_details": {"labels": labels, "tools": list(found.tools), "fields": fields}}


def advice(offered: FieldAdvice, present: TestSettings) -> Json:
    """With the body of an edit that follows it. That has the other rules too, since an edit replaces them all."""
    return asdict(offered) | {"setting": {"test": {"fields": present.fields | {offered.field: offered.rule}}}}
