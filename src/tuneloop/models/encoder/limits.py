"""What an encoder refuses before it is loaded. It reads all of a prompt, or none."""

from tuneloop import jsontext
from tuneloop.errors import Invalid
from tuneloop.models.interface import Example, Weights
from tuneloop.prompts.conversation import Prompt

MAX_CHARACTERS = 200_000
MAX_TURNS = 2_000


def characters(prompt: Prompt) -> int:
    calls = (call["function"] for message in prompt.messages for call in message.get("tool_calls", []))
    return sum(len(message["content"]) for message in prompt.messages) + sum(len(call["arguments"]) for call in calls)


def fits(prompt: Prompt) -> bool:
    return len(prompt.messages) <= MAX_TURNS and characters(prompt) <= MAX_CHARACTERS


def outside_task(why: str) -> Invalid:
    return Invalid(f"This model is an encoder, and {why}. Send the call to a model that can write.", "OUTSIDE_TASK")


def refusal(weights: Weights, prompt: Prompt) -> Invalid | None:
    if weights.adapter is None:
        return outside_task("it has no task until a pipeline trains it")
    if prompt.has_media:
        return outside_task("it reads only text")
    if not fits(prompt):
        return Invalid(
            f"The prompt has {characters(prompt):,} characters in {len(prompt.messages):,} messages, and an encoder"
            f" reads at most {MAX_CHARACTERS:,} in {MAX_TURNS:,}; shorten it.",
            "CONTEXT_TOO_LONG",
        )
    return None


def most_tokens(example: Example) -> int:
    """No tokenizer makes more tokens than there are bytes, so an answer's count leaves room for any decoder's."""
    answer = example.answer
    written = answer.text + (jsontext.dump(answer.tool_calls) if answer.tool_calls else "")
    return characters(example.prompt) + len(written.encode())
