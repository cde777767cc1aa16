"""Groups calls into jobs by their template, tools and schema."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from tuneloop.jobs.calls import Call, Calls
from tuneloop.prompts import template_inference, templates
from tuneloop.prompts.templates import PromptTexts, Template

_READ = 5000


@dataclass(frozen=True)
class Job:
    """The calls that fit one template. From files, the template is not redacted."""

    key: str
    template: Template


class Grouping:
    """The jobs that some calls hold, and which of them a call belongs to."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.jobs = list(jobs)

    def job_of(self, call: Call) -> Job | None:
        best = templates.best_fit((job.template for job in self.jobs), PromptTexts(call.prompt, imported=call.imported))
        return next((job for job in self.jobs if job.template is best), None)


def find(calls: Calls) -> Grouping:
    """The same calls always give the same jobs."""
    found = template_inference.infer([call.prompt for call in islice(calls(), _READ)])
    return Grouping([Job(_key(one.template), one.template) for one in found])


def _key(template: Template) -> str:
    return hashlib.sha256(template.identity.encode()).hexdigest()[:12]
