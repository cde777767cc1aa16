"""A quick encoder that lasts only as long as it is being measured."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from tuneloop.base import temp_folders
from tuneloop.evaluation.judges.exact import ExactJudge
from tuneloop.evaluation.judges.interface import Criteria
from tuneloop.jobs.calls import Call
from tuneloop.models.encoder import bases
from tuneloop.models.interface import AnyRecipe, Engine, Example, Sampling, TrainingJob, TrainingOutcome, Weights
from tuneloop.prompts.tasks import Task
from tuneloop.takeover import audit_scoring
from tuneloop.takeover.guards import Result


@dataclass(frozen=True)
class QuickModel:
    """A trained encoder, with what its training found."""

    engine: Engine
    weights: Weights
    criteria: Criteria
    outcome: TrainingOutcome
    keep_going: Callable[[], bool]

    def audit(self, calls: Sequence[Call]) -> list[Result]:
        """How it does on each call. Labels, choices and spans are compared exactly by every judge."""
        examples = [_example(call, self.criteria) for call in calls]
        replies = self.engine.answer_all(self.weights, [one.prompt for one in examples], Sampling(), self.keep_going)
        attempts = audit_scoring.scored(examples, replies, ExactJudge(self.criteria), self.criteria.rules)
        return [Result(place, one.confidence, one.wrong) for place, one in enumerate(attempts)]


@contextmanager
def trained(
    engine: Engine, calls: Sequence[Call], criteria: Criteria, recipe: AnyRecipe, keep_going: Callable[[], bool]
) -> Iterator[QuickModel]:
    """Its weights may be made of text that is not redacted, so nothing of them is left afterwards."""
    task, rows = criteria.task or Task("text"), [_example(call, criteria) for call in calls]
    with temp_folders.folder(Path(tempfile.gettempdir()), "forecast") as folder:
        output = folder / "encoder"
        job = TrainingJob(Weights(bases.AUTOMATIC), rows, [], recipe, folder, output, task=task)
        try:
            outcome = engine.train(job, lambda _: None, keep_going)
            yield QuickModel(engine, Weights(bases.AUTOMATIC, str(output)), criteria, outcome, keep_going)
        finally:
            engine.unload(str(output))


def _example(call: Call, criteria: Criteria) -> Example:
    """Many logs leave out the tools that a call offered, and an encoder calls only those on offer."""
    if call.prompt.tools or not (criteria.task and criteria.task.tools):
        return Example(call.prompt, call.answer)
    tools = [{"type": "function", "function": {"name": name}} for name in criteria.task.tools]
    return Example(replace(call.prompt, tools=tools), call.answer)
