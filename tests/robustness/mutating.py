"""Strategies that damage a valid input in a few places, so that most of it still gets deep into its reader."""

import json

from hypothesis import strategies as st

_TEXTS = ["", " ", "\0", "\ud800", "\udc00\ud83d", "\u2028", "😀", "İß", "²", "-1", "1e999", "9" * 5000, "null", '"']
_TEXTS += [
    "{",
    "[",
    "{}",
    "[]",
    "\\",
    "<think>",
    "<call>",
    "[" * 70 + "]" * 70,
    "[" * 2000,
    '{"a":' * 900 + "1" + "}" * 900,
]
_ODD = [
    *_TEXTS,
    None,
    True,
    False,
    0,
    1,
    -1,
    2**31,
    2**63,
    10**400,
    0.5,
    float("inf"),
    1e308,
    [],
    {},
    [None],
    [[]],
    [{}],
    [""],
]
_ODD += [{"": {}}, json.loads("[" * 50 + "]" * 50)]
_PIECES = [b"\0", b"\xff", b"\xef\xbb\xbf", b"\xed\xa0\x80", b"\r", b"\n", b"\r\n", b"\t", b"/*", b"9" * 5000, b"-"]
_PIECES += [b"NaN", b"Infinity", b"\\ud800", b"[" * 2000, *(bytes([mark]) for mark in b'"\\,;:[]{}<>&# 0')]


def places(value, path=()):
    """Every value inside `value`, and the keys that lead to it."""
    yield path, value
    if isinstance(value, dict | list) and len(path) < 12:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(inner, (*path, key))


def _replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = _replaced(value[path[0]], path[1:], new)
    return copy


# Hypothesis chooses the input, the number of faults and a seed. Its own draws favour the start, and are slow.
DICE = st.randoms(use_true_random=True)


def mutated(seeds, words=()):
    """One of `seeds`, with values replaced, dropped, doubled, renamed, wrapped, or written as JSON text."""
    found = [place for one in seeds for place in places(one)]
    parts = [value for _, value in found]
    names = sorted({key for path, _ in found for key in path if isinstance(key, str)} | {*words})

    def changed(pick, old):
        new = pick(pick([_ODD, _ODD, parts, names]))
        match pick(["replace", "replace", "wrap", "encode", "drop", "add", "rename"]), old:
            case "wrap", _:
                return pick([[old], {pick(names): old}])
            case "encode", _:
                return json.dumps(old)
            case "drop", dict() if old:
                gone = pick(list(old))
                return {name: inner for name, inner in old.items() if name != gone}
            case "drop", list() | str() if old:
                gone = pick(range(len(old)))
                return old[:gone] + old[gone + 1 :]
            case "add", dict():
                return old | {pick(names): new}
            case "add", list():
                return [*old, pick([*old, new])]
            case "add", str():
                return old + pick(_TEXTS)
            case "rename", dict() if old:
                before, after = pick(list(old)), pick(pick([names, _TEXTS]))
                return {after if name == before else name: inner for name, inner in old.items()}
            case "rename", list():
                return old[::-1]
        return new

    def mutate(value, faults, dice):
        for _ in range(faults):
            path, old = dice.choice(list(places(value)))
            value = _replaced(value, path, changed(dice.choice, old))
        return value

    return st.builds(mutate, st.sampled_from(seeds), st.integers(1, 3), DICE)


def damaged(contents, pieces=()):
    """Bytes from the strategy `contents`, with up to three stretches overwritten, removed, repeated or cut off."""

    def damage(data, faults, dice):
        for _ in range(faults):
            start = dice.randint(0, len(data))
            new = dice.choice([dice.choice([*_PIECES, *pieces]), dice.randbytes(1), b"", data[start : start + 40]])
            data = data[:start] + new + data[start + dice.choice([0, 0, len(new), len(new), 1, 20, len(data)]) :]
        return data

    return st.builds(damage, contents, st.integers(0, 3), DICE)
