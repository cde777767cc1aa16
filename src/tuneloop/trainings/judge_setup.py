"""How a training's answers are scored: by which judge, on which terms and at what length."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

from tuneloop.base.errors import RequestError
from tuneloop.base.settings import Upstream
from tuneloop.evaluation import judge_agreement, report_search, rubrics
from tuneloop.evaluation.benchmarks import Benchmark
from tuneloop.evaluation.judges.builtin import BuiltInJudge
from tuneloop.evaluation.judges.exact import EXACT, ExactJudge
from tuneloop.evaluation.judges.interface import Criteria, Judge, JudgeSpec
from tuneloop.evaluation.judges.llm import LlmJudge
from tuneloop.evaluation.judges.with_graders import JudgeWithGraders
from tuneloop.evaluation.reports import Report, ScoringSetup
from tuneloop.evaluation.rubrics import Rubric
from tuneloop.installation import Installation
from tuneloop.models import kinds
from tuneloop.models.interface import Base, Sampling
from tuneloop.pipelines import methods, model_names, selection
from tuneloop.pipelines.records import Pipeline
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.providers import upstream
from tuneloop.providers.formats.reasoning import without_reasoning
from tuneloop.providers.retries import Retries
from tuneloop.store.database import Connection
from tuneloop.trainings import records, rows
from tuneloop.trainings.records import Training

# Told the model, and the tokens in and out, of each call to an LLM judge.
Usage = Callable[[str, int, int], None]

_LOCAL_REPLY_TOKENS = 512
_LONGEST_TO_MEASURE = 20
_TOKENS_WITHOUT_ANSWERS = 256


@lru_cache(maxsize=32)
def criteria_of(installation: Installation, training_id: str) -> Criteria:
    """Without the rules of `test.fields`, which can change after the training."""
    with installation.db.reading() as conn:
        task = records.by_id(conn, training_id).plan.task
    if task and task.kind != "text":
        return Criteria(task)
    typical = (
        sample.example(row.feedback_id) for row, sample in rows.typical(installation.db, training_id) if row.right_key
    )
    return Criteria.of([(one.prompt, one.answer) for one in typical], task)


def criteria_in(installation: Installation, report: Report) -> Criteria:
    """A benchmark has the task of its own questions: its scale must not move with a pipeline's samples."""
    if not report.benchmark_id:
        return replace(criteria_of(installation, report.training_id), rules=report.terms.fields)
    with installation.db.reading() as conn:
        asked = [item.question for item in report_search.items(conn, report) if item.question]
    own = Criteria.of([(one.prompt, one.right_answer) for one in asked if one.right_answer])
    return replace(own, rules=report.terms.fields)


def room_for_answers(installation: Installation, training: Training, opponent: Base | None = None) -> int:
    """Half as much again as the longest right answer: a model that rambles on past that has failed already.

    Where most samples have none, there is no telling how long a good answer is.
    """
    count, base = installation.engine.count_tokens, training.plan.base
    if opponent and not kinds.of(base).answers_untrained:  # Only the opponent can be cut off, so its tokens count.
        base = opponent
    method, typical = training.plan.recipe.method, rows.typical(installation.db, training.id)
    examples = [methods.example(method, sample, row.feedback_id, row.answer_key) for row, sample in typical]
    longest = sorted(examples, key=lambda one: len(str(one.answer.to_json()).encode()))[-_LONGEST_TO_MEASURE:]
    lengths = [count(base, one) - count(base, replace(one, answer=Answer())) for one in longest if one.answer]
    unknown = 2 * sum(not one.answer for one in examples) > len(examples)
    return max(max(lengths, default=0) * 3 // 2 + 8, _TOKENS_WITHOUT_ANSWERS if unknown else 0)


def terms_of(installation: Installation, conn: Connection, pipeline: Pipeline) -> ScoringSetup:
    named = pipeline.settings.test.rubric
    rubric = rubrics.find(conn, pipeline.workspace_id, named or rubrics.DEFAULT_ID)[1].pinned(installation.settings)
    graders = list(selection.target_rule(conn, pipeline).graders)
    terms = ScoringSetup(graders, fields=dict(pipeline.settings.test.fields))
    return replace(terms, rubric_id=named, rubric=rubric) if rubric.model else terms


def doubt(conn: Connection, pipeline: Pipeline, terms: ScoringSetup) -> str | None:
    """Why a test on these terms is not the one that the pipeline asks for."""
    needed = pipeline.settings.test.min_agreement
    if (needed or pipeline.settings.test.rubric) and terms.rubric is None:
        return "The pipeline's test calls for an LLM judge, and neither its rubric nor judge.model names one."
    if needed and terms.rubric:
        return judge_agreement.measure(conn, pipeline.workspace_id, terms.rubric).shortfall(needed)
    return None


def current(
    installation: Installation,
    workspace_id: str,
    criteria: Criteria,
    usage: Usage = lambda *_: None,
    retries: Retries | None = None,
) -> Judge:
    return by_rubric(
        installation, workspace_id, rubrics.DEFAULT.pinned(installation.settings), criteria, usage, retries
    )


def frozen(installation: Installation, report: Report, criteria: Criteria, usage: Usage, retries: Retries) -> Judge:
    if report.yardstick.name == EXACT:
        return ExactJudge(criteria)
    judge = by_rubric(
        installation, report.workspace_id, _rubric(report.yardstick, report.terms), criteria, usage, retries
    )
    return JudgeWithGraders(judge, report.terms.graders, criteria)


def yardstick_for(installation: Installation, benchmark: Benchmark, terms: ScoringSetup) -> JudgeSpec:
    """That of a new run: the benchmark's own judge, with today's rules of comparison."""
    criteria = Criteria(rules=terms.fields)
    if benchmark.yardstick.name == EXACT:
        return ExactJudge(criteria).spec
    return by_rubric(installation, benchmark.workspace_id, _rubric(benchmark.yardstick, terms), criteria).spec


def _rubric(yardstick: JudgeSpec, terms: ScoringSetup) -> Rubric:
    return replace(terms.rubric or rubrics.DEFAULT, model=yardstick.model if yardstick.name == "llm" else None)


def by_rubric(
    installation: Installation,
    workspace_id: str,
    rubric: Rubric | None,
    criteria: Criteria,
    usage: Usage = lambda *_: None,
    retries: Retries | None = None,
) -> Judge:
    if rubric is None or rubric.model is None:
        return BuiltInJudge(installation.engine.entailment, criteria)
    return LlmJudge(
        rubric.model,
        partial(ask, installation, workspace_id, rubric.model, usage, retries or Retries()),
        criteria,
        rubric,
    )


def ask(
    installation: Installation, workspace_id: str, model: str, usage: Usage, retries: Retries, prompt: Prompt
) -> Answer:
    target = model_names.resolve(installation, workspace_id, model)
    if isinstance(target, Upstream):
        reply = upstream.ask(target, model, prompt, Sampling(), retries)
    else:
        (local,) = installation.engine.answer_all(
            target.weights, [prompt], Sampling(_LOCAL_REPLY_TOKENS), retries.keep_going
        )
        if isinstance(local, RequestError):
            raise local
        reply = local
    usage(model, reply.prompt_tokens, reply.completion_tokens)
    return without_reasoning(reply.answer)
