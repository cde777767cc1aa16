"""Jobs that a tiny encoder can learn: one word of each question decides its answer."""

import json
import random

from tests.support.lessons import user
from tuneloop.models.interface import Example
from tuneloop.prompts.conversation import Answer, Prompt, tool_call

TOPICS = ("card", "loan", "refund")
CITIES = ("Paris", "Rome", "Oslo", "Lima", "Cairo", "New York")
_FILLERS = "my was lost stolen late please help with the is a to for now today".split()  # noqa: SIM905
_PROPERTIES = {
    "topic": {"enum": list(TOPICS)},
    "urgent": {"type": "boolean"},
    "why": {"type": "string", "minLength": 1},
}
TRIAGE = {"type": "object", "properties": _PROPERTIES, "required": list(_PROPERTIES), "additionalProperties": False}
WEATHER = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TRIAGE_FORMAT = {"type": "json_schema", "json_schema": {"name": "triage", "schema": TRIAGE}}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "parameters": WEATHER}},
    {"type": "function", "function": {"name": "stop", "parameters": {"type": "object", "properties": {}}}},
]


def question(words, number):
    chance = random.Random(f"{words} {number}")
    return " ".join([*chance.choices(_FILLERS, k=2), words, *chance.choices(_FILLERS, k=2)])


def labelled(count, topics=TOPICS):
    pairs = ((number, topics[number % len(topics)]) for number in range(count))
    return [Example(Prompt(user(question(topic, number))), Answer(f"about_{topic}")) for number, topic in pairs]


def triaged(count):
    def example(number):
        topic, urgent = TOPICS[number % 3], number % 2 == 0
        text = question(f"{'urgent' if urgent else 'thanks'} {topic}", number)
        answer = {"topic": topic, "urgent": urgent, "why": f"By rule {number}, I think."}
        return Example(Prompt(user(text), response_format=TRIAGE_FORMAT), Answer(json.dumps(answer)))

    return [example(number) for number in range(count)]


def called(count):
    def example(number):
        # Most cities are named once, so that they are copied rather than chosen.
        city = CITIES[number % 6] if number % 5 == 0 else "".join(random.Random(number).choices("ABCDEFGH", k=3))
        words, name, arguments = (
            (f"weather in {city}", "weather", {"city": city}) if number % 4 else ("stop", "stop", {})
        )
        return Example(Prompt(user(question(words, number)), TOOLS), Answer("", [tool_call(name, arguments, "a")]))

    return [example(number) for number in range(count)]


def as_rows(examples):
    """For an import."""
    return [one.prompt.to_json() | {"messages": [*one.prompt.messages, one.answer.to_message()]} for one in examples]
