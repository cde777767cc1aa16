"""Says what differs between a template and a prompt that does not fit it, or another template."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from os.path import commonprefix

from tuneloop.prompts.templates import UNSPACED, Part, Pattern, PromptTexts, Slot, Template

_TOKEN = re.compile(rf"[^\W{UNSPACED}]+\s*|.\s*", re.DOTALL)
_MAX_TOKENS = 600  # Comparing takes quadratic time, so a longer difference is shown as one.
_MAX_SHOWN_CHARS, _MAX_DIFFERENCES = 300, 5
_CLOSE_TOKENS = 3  # Changes with no more than these between them are one.

_Tokens = list[str | Slot]


@dataclass(frozen=True)
class PromptChange:
    """One place where the prompt has changed. Either text may be empty, and a long one is cut."""

    part: Part
    was: str
    now: str


def from_prompt(template: Template, texts: PromptTexts) -> list[PromptChange]:
    """What a slot holds is left out, unless that is all that keeps the prompt from fitting."""
    misfits = {part: texts[part] for part, pattern in template.parts.items() if pattern.values(texts[part]) is None}
    return _differences(template, {part: Pattern((text,)) for part, text in misfits.items()})


def between(old: Template, new: Template) -> list[PromptChange]:
    return _differences(old, new.parts)


def _differences(template: Template, now: Mapping[Part, Pattern]) -> list[PromptChange]:
    found = []
    for part in (part for part in template.parts if part in now):
        changes = _changes(_tokens(template.parts[part]), _tokens(now[part]))
        edits = [(was, new) for was, new in changes if not _fills_slots(was, new)]
        found += [PromptChange(part, _shown(was), _shown(new)) for was, new in edits or changes]
    return found[:_MAX_DIFFERENCES]


def _changes(old: _Tokens, new: _Tokens) -> list[tuple[_Tokens, _Tokens]]:
    start = len(commonprefix([list(map(str, old)), list(map(str, new))]))  # noqa: RUF071 (they are not paths)
    old, new = old[start:], new[start:]
    if max(len(old), len(new)) > _MAX_TOKENS:
        end = len(commonprefix([list(map(str, old))[::-1], list(map(str, new))[::-1]]))  # noqa: RUF071
        old, new = old[: len(old) - end], new[: len(new) - end]
    if max(len(old), len(new)) > _MAX_TOKENS:
        return [(old, new)]
    spans: list[list[int]] = []
    matcher = SequenceMatcher(None, list(map(str, old)), list(map(str, new)), autojunk=False)
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if kind == "equal":
            continue
        near = spans and old_start - spans[-1][1] <= _CLOSE_TOKENS
        if near and not any(isinstance(token, Slot) for token in old[spans[-1][0] : old_end]):
            spans[-1][1], spans[-1][3] = old_end, new_end
        else:
            spans.append([old_start, old_end, new_start, new_end])
    return [(old[a:b], new[c:d]) for a, b, c, d in spans]


def _fills_slots(was: _Tokens, now: _Tokens) -> bool:
    slots = [token for token in was if isinstance(token, Slot)]
    only_slots = bool(slots) and all(isinstance(token, Slot) or token.isspace() for token in was)
    return only_slots and (len(slots) > 1 or slots[0].accepts("".join(map(str, now)).strip()))


def _tokens(pattern: Pattern) -> _Tokens:
    found: _Tokens = []
    for index, constant in enumerate(pattern.constants):
        found += [*_TOKEN.findall(constant), *pattern.slots[index : index + 1]]
    return found


def _shown(tokens: _Tokens) -> str:
    text = "".join(map(str, tokens))
    text = text.strip() or text
    return text if len(text) <= _MAX_SHOWN_CHARS else text[:_MAX_SHOWN_CHARS] + "…"
