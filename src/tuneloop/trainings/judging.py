"""The judge that an installation's settings, or a frozen rubric, call for."""

from collections.abc import Callable
from functools import lru_cache, partial

from tuneloop.conversation import Answer, Prompt
from tuneloop.errors import Refusal
from tuneloop.evaluation.judges.builtin import BuiltInJudge
from tuneloop.evaluation.judges.exact import ExactJudge
from tuneloop.evaluation.judges.labels import recurring_labels
from tuneloop.evaluation.judges.llm import LlmJudge
from tuneloop.evaluation.judges.scores import Judge, Rubric
from tuneloop.installation import Installation
from tuneloop.models import upstream
from tuneloop.models.interface import Sampling
from tuneloop.pipelines import serving
from tuneloop.settings import Upstream
from tuneloop.trainings import rows

# Told the model, and the tokens in and out, of each call to an LLM judge.
Usage = Callable[[str, int, int], None]

_LOCAL_REPLY_TOKENS = 512


@lru_cache(maxsize=32)
def labels_of(site: Installation, training_id: str) -> frozenset[str]:
    return recurring_labels(example.answer.text for example in rows.typical_examples(site.db, training_id))


def current(site: Installation, workspace_id: str, labels: frozenset[str], usage: Usage = lambda *_: None) -> Judge:
    return _for_prose(site, workspace_id, site.settings.judge.model, labels, usage)


def frozen(site: Installation, workspace_id: str, rubric: Rubric, labels: frozenset[str], usage: Usage) -> Judge:
    if rubric.name == ExactJudge.rubric.name:
        return ExactJudge()
    return _for_prose(site, workspace_id, rubric.model if rubric.name == "llm" else None, labels, usage)


def _for_prose(site: Installation, workspace_id: str, model: str | None, labels: frozenset[str], usage: Usage) -> Judge:
    if model is None:
        return BuiltInJudge(site.engine.entailment, labels)
    return LlmJudge(model, partial(_ask, site, workspace_id, model, usage), labels)


def _ask(site: Installation, workspace_id: str, model: str, usage: Usage, prompt: Prompt) -> Answer:
    target = serving.resolve(site, workspace_id, model)
    if isinstance(target, Upstream):
        reply = upstream.ask(target, model, prompt, Sampling())
    else:
        (local,) = site.engine.answer_all(target.weights, [prompt], Sampling(_LOCAL_REPLY_TOKENS), lambda: True)
        if isinstance(local, Refusal):
            raise local
        reply = local
    usage(model, reply.prompt_tokens, reply.completion_tokens)
    return reply.answer
