"""What an encoder refuses before it is loaded. It reads all of a prompt, or none."""

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.models.encoder.runtime import size
from tuneloop.models.encoder.runtime.scope import OutsideTask
from tuneloop.models.interface import Example, Weights
from tuneloop.prompts.conversation import Prompt


def fits(prompt: Prompt) -> bool:
    return size.too_long(prompt.messages) is None


def outside_task(why: str) -> Invalid:
    return Invalid(str(OutsideTask(why)), "OUTSIDE_TASK")


def refusal(weights: Weights, prompt: Prompt) -> Invalid | None:
    if weights.adapter is None:
        return outside_task("it has no task until a pipeline trains it")
    if prompt.has_media:
        return outside_task("it reads only text")
    sentence = size.too_long(prompt.messages)
    return Invalid(sentence, "CONTEXT_TOO_LONG") if sentence else None


def most_tokens(example: Example) -> int:
    """No tokenizer makes more tokens than there are bytes, so an answer's count leaves room for any decoder's."""
    answer = example.answer
    written = answer.text + (strict_json.dump(answer.tool_calls) if answer.tool_calls else "")
    return size.characters(example.prompt.messages) + len(written.encode())
