"""Groups calls into jobs by their template, tools and schema.

The jobs are found in a random sample. If that is not the whole log, the rare ones are found in a second sample, of the
calls that the common ones leave.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress

from tuneloop.base.settings import RedactionSettings
from tuneloop.jobs.calls import Call, Calls
from tuneloop.jobs.clustering import clusters, wording
from tuneloop.jobs.clustering.clusters import DECLARED, Cluster
from tuneloop.jobs.clustering.rows import Row, RowReader, answer_forms, sample
from tuneloop.prompts.conversation import Prompt
from tuneloop.prompts.template_index import TemplateIndex, passages
from tuneloop.prompts.templates import PARTS, PromptTexts, Template
from tuneloop.prompts.values import spaced_sample
from tuneloop.redaction.redactor import Redactor

MAX_JOBS = 100
SAMPLED_CALLS = 12_000
_MIN_SHARE = 1 / 5000  # Of all the calls, for a job.
_COMMON_ROWS = 100  # A job with fewer in the first sample is looked at again.
_READ_ROWS = 200
_NEARLY_ALL = 0.9
_PLAIN = "text"


@dataclass(frozen=True)
class Job:
    """The calls that fit one template. From files, the template is not redacted.

    Its slots take anything, so it tells jobs apart but cannot guard a takeover.
    """

    key: str
    template: Template
    answer_forms: frozenset[str] = frozenset()  # They place a call whose tools or schema were not logged.


class Grouping:
    """The jobs that some calls hold, with the largest first, and which of them a call belongs to."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.jobs = list(jobs)
        self._reader = RowReader()
        self._messages = [_messages(job.template) for job in jobs]
        self._index = TemplateIndex(enumerate(self._messages))
        self._wordless = [place for place, template in enumerate(self._messages) if not passages(template)]
        self._is_stock = [all(map(wording.is_stock, template.parts.values())) for template in self._messages]

    def job_of(self, call: Call) -> Job | None:
        return self.job_of_row(self._reader.read(call))

    def job_of_row(self, row: Row) -> Job | None:
        """A conversation that fits no job as it stands belongs where its first call does."""
        job = self._best_fit(row, row.texts)
        if job or row.opening is None:
            return job
        opening = PromptTexts(Prompt([]))
        opening["system"], opening["user"] = row.texts["system"], row.opening
        return self._best_fit(row, opening)

    def _best_fit(self, row: Row, texts: PromptTexts) -> Job | None:
        """The one with the most constant text, and then with the likeliest tools and schema."""
        wordless = (place for place in self._wordless if self._messages[place].fits(texts))
        ranked = [
            (self._messages[place].constant_chars, agreement, -place)
            for place in chain(self._index.search(texts).fitting(), wordless)
            if (agreement := self._agreement(place, row))
        ]
        return self.jobs[-max(ranked)[2]] if ranked else None

    def _agreement(self, place: int, row: Row) -> float:
        """How surely the call has the job's tools and schema. It is 0 if it has not."""
        job, is_known, declared_chars = self.jobs[place], True, 0
        for part in DECLARED:
            pattern, text = job.template.parts.get(part), row.texts[part]
            if pattern and row.texts.has(part):
                if pattern.values(text) is None:
                    return 0
                declared_chars += sum(map(len, pattern.constants))
            elif text or (pattern and pattern.constants != ("",)):
                is_known = False
        if is_known:
            return 3 + declared_chars if declared_chars else 1
        if forms := answer_forms(row.answer):
            shared = len(forms & job.answer_forms) / len(forms)
            return 1 + shared if shared > 0.5 else 0
        return 0.5 if (_PLAIN in job.answer_forms or not row.answer) and not self._is_stock[place] else 0


def find(calls: Calls) -> Grouping:
    """The same calls always give the same jobs. It goes over them once, or twice if there are many."""
    rows, chance = sample(calls(), SAMPLED_CALLS)
    total, found = len(rows) / chance, list(clusters.find(rows, len(rows)))
    sizes = [len(one.rows) / chance for one in found]
    found = [Cluster(one.template, list(spaced_sample(one.rows, _READ_ROWS))) for one in found]
    if chance < 1:
        is_common = [len(one.rows) >= _COMMON_ROWS for one in found]
        first = _grouping(found)
        left = (call for call in calls() if not ((job := first.job_of(call)) and is_common[int(job.key)]))
        del rows
        rows, chance = sample(left, SAMPLED_CALLS)
        rare = list(clusters.find(rows, total * chance))
        sizes = [*compress(sizes, is_common), *(len(one.rows) / chance for one in rare)]
        found = [*compress(found, is_common), *rare]
    by_size = sorted(zip(sizes, found, strict=True), key=lambda sized: -sized[0])
    distinct = _distinct([one for size, one in by_size if size >= _MIN_SHARE * total][: 2 * MAX_JOBS])[:MAX_JOBS]
    return Grouping([_job(key, one) for key, one in zip(_keys(distinct), distinct, strict=True)])


def _distinct(found: list[Cluster]) -> list[Cluster]:
    """Less those that are only another's calls without their tools or schema, or its conversations' later calls."""
    unique: dict[str, Cluster] = {}
    for one in found:
        unique.setdefault(one.template.identity, one)
    found = list(unique.values())
    continuing = [one for one in found if _continues(one)]
    declared = [one for one in found if any(one.rows[0].texts[part] for part in DECLARED)]
    spare = _absorbed([one for one in found if one not in declared], declared, alike=True)
    spare += _absorbed(continuing, [one for one in found if one not in continuing + spare], alike=False)
    return [one for one in found if one not in spare]


def _continues(cluster: Cluster) -> bool:
    examples = cluster.template.parts.get("turns")
    return (examples is None or bool(examples.slots)) and all(row.opening is not None for row in cluster.rows)


def _absorbed(candidates: list[Cluster], others: list[Cluster], *, alike: bool) -> list[Cluster]:
    """Those whose calls the others would take. With `alike`, only an other that has the same instruction counts."""
    grouping = _grouping(others)

    def is_taken(row: Row, own: Template) -> bool:
        job = grouping.job_of_row(row)
        return job is not None and (not alike or _words(job.template) >= _words(own))

    return [
        one
        for one in candidates
        if sum(is_taken(row, one.template) for row in one.rows[:_READ_ROWS]) >= _NEARLY_ALL * len(one.rows[:_READ_ROWS])
    ]


def _words(template: Template) -> int:
    return sum(map(wording.word_count, _messages(template).parts.values()))


def _messages(template: Template) -> Template:
    return Template({part: pattern for part, pattern in template.parts.items() if part not in DECLARED})


def _grouping(found: Sequence[Cluster]) -> Grouping:
    """Each job's key is its place."""
    return Grouping([_job(str(place), one) for place, one in enumerate(found)])


def _job(key: str, cluster: Cluster) -> Job:
    return Job(key, cluster.template, _forms(cluster.rows))


def answer_forms_of(calls: Sequence[Call]) -> frozenset[str]:
    """Those of a job that has these calls."""
    return _forms(list(map(RowReader().read, calls)))


def _forms(rows: Sequence[Row]) -> frozenset[str]:
    forms = (answer_forms(row.answer) or [_PLAIN] for row in rows if row.answer)
    return frozenset(chain(*forms, (f"{name}()" for row in rows for name in row.tool_names)))


def _keys(found: Sequence[Cluster]) -> Iterator[str]:
    """From redacted text, since a hash would confirm a guess at a secret in an otherwise known prompt."""
    redactor, used = Redactor(RedactionSettings()), Counter[str]()
    for one in found:
        texts = (redactor.json(str(one.template.parts.get(part, ""))).value for part in PARTS)
        text = "\0".join(texts)
        used[text] += 1
        yield hashlib.sha256(f"{text}\0{used[text]}".encode(errors="surrogatepass")).hexdigest()[:12]
