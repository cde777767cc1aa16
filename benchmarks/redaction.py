"""Redaction: how much it finds, how much it touches that it should not, and how its time grows."""

import csv
import json
import zlib
from pathlib import Path
from time import process_time
from timeit import Timer
from typing import Any

from tuneloop.base.settings import RedactionSettings
from tuneloop.prompts.conversation import Message, Prompt
from tuneloop.redaction.redactor import Redactor
from tuneloop.redaction.scanner import Finding, Scanner

KINDS = {
    "CREDIT_CARD": "card",
    "EMAIL_ADDRESS": "email",
    "IBAN_CODE": "iban",
    "IP_ADDRESS": "ip",
    "PHONE_NUMBER": "phone",
    "US_SSN": "ssn",
}
PERSONAL_KINDS = {"STREET_ADDRESS": "address", "PERSON": "name"}
# Each is repeated to make a text that is all matches, or all near misses.
HOSTILE = [
    "1",
    "1 ",
    "1.",
    "4111 ",
    "a@",
    "a@b.co ",
    "1::",
    "de89 ",
    "é+1 415 555 0132, ",
    "call 555 0132; ",
    "password=",
    "token: abcdefgh ",
    "sk-",
    "12345678901234567890 pwd=a ",
    "mysql -u a ",
    "--key_db",
    "name: key\nvalue: ",
    "/token/a",
    "[redacted:key]",
    '"phone":"\\u0031",',
    "Mr. Lee ",
    "hi, I'm Al ",
    "1 Elm St ",
    "Aa 1 Apt 2\n",
    "DOB 1/1/90 ",
    "account no ",
    "王先生",
    "name,age\n",
    "%20a\n",
]
SMALL_TEXT = 20_000
CALL_SIZE = 2048


def run(data: Path) -> dict[str, Any]:
    rows = _json_lines(data / "pii" / "spans.jsonl")
    others = {
        name: _distinct_texts(sorted((data / name).glob("*.*"))) for name in ("banking77", "snips", "e2e", "nq301")
    }
    redactor = Redactor(RedactionSettings())
    return {
        **_accuracy(rows),
        "personal_recall": {
            half: _personal_recall([row for row in rows if _half(row) == half]) for half in ("tuned_on", "held_out")
        },
        "touched_elsewhere": {
            name: {"texts": len(texts), "touched": sum(bool(redactor.json(text).counts) for text in texts)}
            for name, texts in others.items()
        },
        **_growth(redactor, "\n".join(row["text"] for row in rows)),
        "microseconds": _call_times(redactor, data),
    }


def _accuracy(rows: list[dict[str, Any]]) -> dict[str, Any]:
    scanner = Scanner(RedactionSettings())
    hits, touched = [], []
    for row in rows:
        found = scanner.find(row["text"], "")
        hits += [_covers(found, span, KINDS[span["kind"]]) for span in row["spans"] if span["kind"] in KINDS]
        if _is_clean(row):
            touched.append(bool(found))
    return {
        "values": len(hits),
        "recall": round(sum(hits) / len(hits), 4),
        "clean_texts": len(touched),
        "touched_share": round(sum(touched) / len(touched), 4),
    }


def _is_clean(row: dict[str, Any]) -> bool:
    """The data has one label for all dates, so the words say which are birth dates."""
    kinds = {span["kind"] for span in row["spans"]}
    has_birth_date = "DATE_TIME" in kinds and ("birth" in row["text"] or "born" in row["text"])
    return not has_birth_date and kinds.isdisjoint([*KINDS, *PERSONAL_KINDS, "US_DRIVER_LICENSE"])


def _covers(found: list[Finding], span: dict[str, Any], kind: str) -> bool:
    """A value counts as found only where one mark of the right kind covers all of it."""
    return any(one.kind == kind and one.start <= span["start"] and span["end"] <= one.end for one in found)


def _half(row: dict[str, Any]) -> str:
    """The sentences are made from templates, and all those of one template fall in the same half."""
    template = row["text"]
    for span in sorted(row["spans"], key=lambda span: -span["start"]):
        template = f"{template[: span['start']]}<{span['kind']}>{template[span['end'] :]}"
    return "held_out" if zlib.crc32(template.encode()) % 2 else "tuned_on"


def _personal_recall(rows: list[dict[str, Any]]) -> dict[str, dict[str, int]]:
    scanner = Scanner(RedactionSettings())
    counts = {kind: {"values": 0, "found": 0} for kind in PERSONAL_KINDS.values()}
    for row in rows:
        found = scanner.find(row["text"], "")
        for span in row["spans"]:
            if kind := PERSONAL_KINDS.get(span["kind"]):
                counts[kind]["values"] += 1
                counts[kind]["found"] += _covers(found, span, kind)
    return counts


def _growth(redactor: Redactor, ordinary: str) -> dict[str, float]:
    def seconds(text: str) -> tuple[float, float]:
        return _seconds(redactor, _prompt(text), 1), _seconds(redactor, _prompt(text * 10), 1)

    small, large = seconds(ordinary[:SMALL_TEXT])
    hostile = [seconds(unit * (SMALL_TEXT // len(unit))) for unit in HOSTILE]
    crowd = [" ".join(f"Mr Z{_letters(n)}" for n in range(count)) for count in (2_000, 20_000)]
    hostile.append((_seconds(redactor, _prompt(crowd[0]), 1), _seconds(redactor, _prompt(crowd[1]), 1)))
    return {
        "time_ratio_for_ten_times_the_text": round(large / small, 1),
        "worst_hostile_time_ratio": round(max(large / small for small, large in hostile), 1),
        "worst_hostile_seconds_per_mb": round(max(large for _, large in hostile) * 1e5 / SMALL_TEXT, 1),
    }


def _call_times(redactor: Redactor, data: Path) -> dict[str, float]:
    prose = " ".join(_distinct_texts([data / "e2e" / "devset.csv"]))[:CALL_SIZE]
    tools = json.loads((data / "snips" / "tools.json").read_text(encoding="utf-8"))
    prompts = {
        "clean_2kb": _prompt(prose),
        "with_ordinary_numbers": _prompt(
            f"{prose} Order 48213 of 2025-03-14 cost $1,299.99 for 3 items at 1790000000013."
        ),
        "with_an_email_and_a_phone": _prompt(f"{prose} Write to ada@example.org or call 415-555-0132."),
        "with_a_name_and_an_address": _prompt(f"I'm Ada Byron. {prose} I live at 12 Elm Road, Leeds LS1 4AB."),
        "with_16_tools": Prompt(_prompt(prose).messages, (tools * 16)[:16]),
    }
    return {name: round(_seconds(redactor, prompt, 200) * 1e6, 1) for name, prompt in prompts.items()}


def _letters(number: int) -> str:
    return f"{number:05}".translate(str.maketrans("0123456789", "abcdefghij"))


def _prompt(text: str) -> Prompt:
    return Prompt([Message(role="user", content=text)])


def _seconds(redactor: Redactor, prompt: Prompt, calls: int) -> float:
    return min(Timer(lambda: redactor.prompt(prompt, "salt"), timer=process_time).repeat(3, calls)) / calls


def _json_lines(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def _distinct_texts(paths: list[Path]) -> list[str]:
    rows = []
    for path in paths:
        if path.suffix == ".jsonl":
            rows += _json_lines(path)
        elif path.suffix == ".csv":
            with path.open(encoding="utf-8", newline="") as lines:
                rows += csv.DictReader(lines)
    return list(
        dict.fromkeys(row[name] for row in rows for name in ("text", "ref", "question", "answer") if name in row)
    )
