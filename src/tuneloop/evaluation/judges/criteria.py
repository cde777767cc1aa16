"""What a judge is told of the job whose answers it scores."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tuneloop.evaluation.judges.literals import is_identifier
from tuneloop.prompts import inference, labels
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.prompts.fields import Path
from tuneloop.prompts.tasks import FieldKind, FieldRule, Task

_STOCK_SHARE, _STOCK_USES, _STOCK_WORDS = 0.05, 5, 6


@dataclass(frozen=True)
class Criteria:
    """Without a task, a judge goes by the look of each right answer."""

    task: Task | None = None
    rules: Mapping[str, FieldRule] = field(default_factory=dict)  # The pipeline's `test.fields`.
    stock: frozenset[str] = frozenset()  # The keys of a text task's stock answers, such as "Not found".

    @staticmethod
    def of(examples: Sequence[tuple[Prompt, Answer]], task: Task | None = None) -> "Criteria":
        """For a job with these right answers. Its task is inferred, unless it is given."""
        task = task or inference.infer(examples)
        uses = Counter(labels.key(answer.text) for _, answer in examples if task.kind == "text" and answer.text)
        enough = max(_STOCK_USES, _STOCK_SHARE * len(examples))
        stock = (key for key, count in uses.items() if count >= enough and len(key.split()) <= _STOCK_WORDS)
        return Criteria(task, stock=frozenset(stock))

    @property
    def wants_labels(self) -> bool:
        return self.task is not None and self.task.kind == "label"

    def is_label(self, text: str) -> bool:
        """Whether an answer is right only as itself, in any spelling, and never reworded."""
        return self.wants_labels or labels.key(text) in self.stock or is_identifier(text)

    def kind_of(self, tool: str | None, path: Path) -> FieldKind | None:
        """None for a field that the task does not have."""
        return self._kinds.get((tool, path))

    @cached_property
    def _kinds(self) -> dict[tuple[str | None, Path], FieldKind]:
        return {(one.tool, one.path): one.kind for one in self.task.fields} if self.task else {}


NO_TASK = Criteria()
