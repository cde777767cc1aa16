"""`tuneloop judge`."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.evaluation.judges.interface import Case, Judge
from tuneloop.prompts.conversation import Answer, Message, Prompt, read_answer

if TYPE_CHECKING:
    from tuneloop.models.interface import Engine, Entailment

MAX_LINE_CHARACTERS = 1_000_000
MAX_REFERENCES = 100
_ROWS_AT_ONCE = 200


def judge(
    file: Annotated[Path, typer.Argument(help="JSON lines of {question, reference, answer}, or - for standard input.")],
    home: Annotated[Path | None, typer.Option(help="The folder whose tuneloop.toml sets up the engine.")] = None,
) -> None:
    """Score answers with the built-in judge, and print a line of {score, passed, reason} for each."""
    from tuneloop.evaluation.judges.builtin import BuiltInJudge

    with ExitStack() as resources:

        @cache
        def engine() -> "Engine":
            from tuneloop.backends.local_engine import LocalEngine
            from tuneloop.base import settings

            return resources.enter_context(closing(LocalEngine(settings.load(home or settings.default_home()).engine)))

        def entailment(pairs: Sequence[tuple[str, str]]) -> "list[Entailment]":
            return engine().entailment(pairs)

        _judge_all(_rows(resources.enter_context(_open(file))), BuiltInJudge(entailment))


def _open(file: Path) -> TextIO:
    source = sys.stdin.fileno() if str(file) == "-" else file
    try:
        return open(source, encoding="utf-8-sig", errors="surrogateescape", closefd=source is file)
    except OSError as error:
        raise Invalid(f"{file} cannot be read ({error.strerror}); give a file of JSON lines.") from None


def _judge_all(rows: Iterator[tuple[Case, Answer] | Invalid], judge: Judge) -> None:
    count = errors = 0
    first_error = ""
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        read = [row for row in batch if not isinstance(row, Invalid)]
        scores = iter(judge.score([case for case, _ in read], [answer for _, answer in read]))
        for row in batch:
            if isinstance(row, Invalid):
                errors += 1
                first_error = first_error or row.message
                print(json.dumps({"score": None, "passed": False, "reason": row.message}))
            elif score := next(scores):
                print(json.dumps({"score": score.value, "passed": score.passed, "reason": score.reason}))
        count += len(batch)
        sys.stdout.flush()
    if not count:
        raise Invalid('The file has no rows. Give one a line, as {"question": ..., "reference": ..., "answer": ...}.')
    if errors:
        raise Invalid(f"{errors:,} of {count:,} rows could not be scored. {first_error}")


def _rows(lines: TextIO) -> Iterator[tuple[Case, Answer] | Invalid]:
    for number, line in enumerate(iter(lambda: lines.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
        if len(line.removesuffix("\n")) > MAX_LINE_CHARACTERS:
            while line and not line.endswith("\n"):
                line = lines.readline(MAX_LINE_CHARACTERS)
            yield Invalid(f"Line {number} has more than {MAX_LINE_CHARACTERS:,} characters; shorten it.")
        elif line.strip():
            try:
                yield _row(line, f"Line {number}")
            except Invalid as error:
                yield error


def _row(line: str, place: str) -> tuple[Case, Answer]:
    if strict_json.storable(line) != line:
        raise Invalid(f"{place} is not UTF-8 text; save the file as UTF-8.")
    try:
        value = strict_json.storable(strict_json.parse(line.rstrip(), place))
    except Invalid as error:
        cause = error.message.replace(": line 1 column", " at column").removesuffix(".")
        raise Invalid(f"{cause}; put one whole JSON object on each line.") from None
    fields = {key.strip().lower(): inner for key, inner in value.items()} if isinstance(value, dict) else {}
    if "reference" not in fields or "answer" not in fields:
        raise Invalid(f'{place} must be one object with "reference" and "answer", and may have "question".')
    references = fields["reference"] if isinstance(fields["reference"], list) else [fields["reference"]]
    if len(references) > MAX_REFERENCES:
        raise Invalid(f"{place} has more than {MAX_REFERENCES} references; keep fewer.")
    right_answers = [_answer(reference, place) for reference in references]
    if not any(right_answers):
        raise Invalid(f"{place} has an empty reference; give the right answer, or a list of them.")
    prompt = Prompt([Message(role="user", content=_text(fields.get("question")))])
    return Case(prompt, right_answers), _answer(fields["answer"], place)


def _answer(value: Any, place: str) -> Answer:
    is_message = isinstance(value, dict) and ("tool_calls" in value or value.get("role") == "assistant")
    return read_answer(value, place) if is_message else Answer(_text(value))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else strict_json.dump(value)
