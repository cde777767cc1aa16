"""Reasoning that a model writes into its answer's text."""

import re
from dataclasses import replace

from tuneloop.conversation import Answer

_LEADING_BLOCK = re.compile(r"\s*<think>.*?</think>\s*", re.DOTALL)


def without_reasoning(answer: Answer) -> Answer:
    block = _LEADING_BLOCK.match(answer.text)
    return replace(answer, text=answer.text[block.end() :]) if block else answer
