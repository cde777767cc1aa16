"""Made-up questions that have little in common, and the ways in which apps wrap them."""

import random

from tuneloop.prompts.conversation import Prompt

_ASKINGS = ["Name the team for this ticket", "Say briefly which of our teams should answer"]


def words(dice, count):
    return " ".join("".join(dice.choices("abcdeiklmnoprstu", k=dice.randint(4, 7))) for _ in range(count))


def ticket(number):
    return words(random.Random(number), 9)


def asked(layout, question, seed):
    """`layout` is a format string for each of the system and user messages. All but `question` differs by `seed`."""
    dice = random.Random(f"{question} {seed}")
    values = {
        "question": question,
        "asking": dice.choice(_ASKINGS),
        "name": words(dice, 2).title(),
        "number": dice.randrange(10**6),
        "day": f"2026-12-{dice.randint(10, 28)} {dice.randint(10, 23)}:{dice.randint(10, 59)}",
        "context": "\n\n".join(f"{ticket(-dice.randrange(1000, 1060))}. {words(dice, 12)}." for _ in range(3)),
    }
    roles = zip(("system", "user"), layout, strict=True)
    return Prompt([{"role": role, "content": text.format(**values)} for role, text in roles if text])
