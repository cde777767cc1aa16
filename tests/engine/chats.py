from tuneloop.models.interface import Example
from tuneloop.prompts.conversation import Answer, Prompt

COLOURS = {"sky": "blue", "grass": "green", "snow": "white"}


def ask(question, system="Name the colour.", **fields):
    return Prompt([{"role": "system", "content": system}, {"role": "user", "content": question}], **fields)


def colour_rows(count):
    things = list(COLOURS) * count
    return [Example(ask(f"{number} {things[number]}"), Answer(COLOURS[things[number]])) for number in range(count)]


def tool(name, **parameters):
    return {"type": "function", "function": {"name": name, "parameters": {"type": "object", **parameters}}}


def share_of_digits(example, answer):
    return sum(map(str.isdigit, answer.text)) / max(1, len(answer.text))
