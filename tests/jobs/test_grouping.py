"""Which calls are one job. Each case gives its jobs' calls by name, and those under `None` are in no job."""

import json
import random
from collections import Counter

import pytest

from benchmarks.scan import purity
from benchmarks.scan_traffic import CHAT
from tuneloop.importing.logs.call import CallFacts
from tuneloop.jobs import grouping
from tuneloop.jobs.calls import Call
from tuneloop.jobs.clustering.shared_text import PhraseIndex
from tuneloop.prompts.conversation import Answer, Prompt, tool_call

WORDS = ["".join(random.Random(n).choices("etaoinshrdlucm", k=3 + n % 6)) for n in range(600)]
TOPICS = ["card", "loan", "fee", "refund", "transfer", "mortgage"]
NAMES = ["Acme", "Borealis Pay", "Cinder", "Dunmore & Co", "Elm", "Fjord", "Gable"]
STOCK = "You are a helpful assistant."
SUPPORT = "You work at the help desk of a bank, and you are brief and exact."
SIGNATURE, PLEA = "\nSent from my phone", "\nPlease reply as soon as you can."
draw = random.Random()


@pytest.fixture(autouse=True)
def seeded():
    draw.seed(0)


def text(words=8, among=WORDS):
    return " ".join(draw.choices(among, k=draw.randint(words // 2, words)))


def prose():
    return text(30, WORDS[:80]) + "."


def label(*labels):
    return draw.choice(labels or ("yes", "no"))


def call(system, question, answer, turns=(), imported=True, **declared):
    messages = [{"role": "system", "content": system}] if system else []
    messages += [{"role": ("user", "assistant")[n % 2], "content": said} for n, said in enumerate([*turns, question])]
    answer = answer if isinstance(answer, Answer) else Answer(answer)
    return Call(Prompt(messages, **declared), answer, CallFacts(), imported)


def many(make, count=40):
    return [make(n) for n in range(count)]


def chat(count=150):
    openings = ["How do I", "Write a", "What is the best way to", "Can you help me with", "Hi there!", "Explain why"]
    return many(lambda _: call(label("", STOCK), f"{label(*openings)} {text()}?", prose()), count)


def schema(*keys):
    shape = {"type": "object", "properties": {key: {"type": "string"} for key in keys}}
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": shape}}


def tools(*names):
    return [{"type": "function", "function": {"name": name, "parameters": {}}} for name in names]


def uses(name):
    return Answer("", [tool_call(name, {"query": text()}, "call_0")])


def filled(*keys):
    return json.dumps({key: text(2) for key in keys})


def about(topic, template):
    subject = label(*TOPICS)
    question = f"{text(2)} {subject} {subject}s {text(2)}"
    return call("", template.format(topic, question), "yes" if subject == topic else "no")


def agent_step(n):
    step = call(
        SUPPORT, text(), uses("search") if n % 3 else prose(), [text(), prose()] * (n % 4), tools=tools("search")
    )
    if n % 3 == 0:
        step.prompt.messages.extend([uses("search").to_message(), {"role": "tool", "content": "Nothing found."}])
    return step


def document():
    stock = (" ".join(WORDS[start : start + 10]) for start in draw.sample(range(0, 60, 10), 3))
    return ".\n".join([text(), *stock, text()])


def tables(count):
    return "".join(
        f"CREATE TABLE {name} (id INTEGER PRIMARY KEY, {name}s TEXT);\n" for name in draw.sample(TOPICS, count)
    )


def batch_of(count):
    question = f"Label these {count} reviews as glad or sad.\n" + "\n".join(text() for _ in range(count))
    return call("", question, json.dumps([label("glad", "sad") for _ in range(count)]))


def han(count):
    return "".join(chr(0x4E00 + draw.randrange(400)) for _ in range(count))


def long_prompt(last):
    return " ".join(f"{' '.join(WORDS[n : n + 12])}." for n in range(150)) + last


CASES = {
    "one word differs": lambda: {
        topic: many(lambda _, topic=topic: call(f"Say whether the message is about a {topic}.", text(), label()))
        for topic in TOPICS[:3]
    },
    "one number differs": lambda: {
        top: many(lambda _, top=top: call("", f"Rate this from 1 to {top}.\n{text()}", label("1", "2", "3")))
        for top in (5, 10)
    },
    "the word that differs runs on into the question": lambda: {
        topic: many(lambda _, topic=topic: about(topic, "Tell me if this is about a {}. {}")) for topic in TOPICS[:2]
    },
    "many siblings with the same labels": lambda: {
        topic: many(lambda _, topic=topic: about(topic, "Is this about a {}? Say yes or no.\n{}"), 80)
        for topic in TOPICS
    },
    "many languages": lambda: {
        n: many(lambda _, n=n: call(f"Translate into {WORDS[n]}.", text(), text(20, WORDS[50 * n : 50 * n + 50])))
        for n in range(7)
    },
    "customers in runs": lambda: {
        "route": many(lambda n: call(f"You route tickets for {NAMES[n // 40]}.", text(), label(*TOPICS)), 280)
    },
    "a field with two values": lambda: {
        "route": many(lambda _: call(f"{SUPPORT}\nPlan: {label('free', 'pro')}", text(), label(*TOPICS)), 80)
    },
    "dates, names and IDs": lambda: {
        "reply": many(
            lambda n: call(f"Date: 2026-11-{1 + n // 30:02}. Write to {text(2)}.", f"Order {n}: {text()}", prose()), 90
        )
    },
    "records whose keys vary": lambda: {
        "describe": many(
            lambda _: call("", f"Describe this place: name[{text(2)}], {label('area', 'food')}[{text(2)}]", prose())
        )
    },
    "greetings and signatures": lambda: {
        "route": many(
            lambda _: call(
                SUPPORT,
                f"{label('Hello,', 'Dear Sir or Madam,')}\n{text()}{label('', SIGNATURE, SIGNATURE, PLEA)}",
                label(*TOPICS),
            ),
            120,
        )
    },
    "JSON with a locale": lambda: {
        "intent": many(lambda _: call("", json.dumps({"locale": label("en-US", "en-GB"), "said": text()}), label()))
    },
    "questions that recur with other context": lambda: {
        "answer": many(lambda n: call("", f"Context: {text()}\nQuestion: {' '.join(WORDS[n % 6 :: 99])}", prose()), 60),
        None: chat(),
    },
    "retrieved passages": lambda: {
        "answer": many(
            lambda n: call(f"Use only these notes.\n{' '.join(WORDS[n % 12 * 30 :][:30])}.", text(), prose()), 150
        )
    },
    "instructions before and after the question": lambda: {
        "before": many(lambda _: call("", f"Summarize: {text(20)}", prose())),
        "after": many(lambda _: call("", f"{text(20)}\n\nAnswer with one word.", label())),
        "around": many(lambda _: call("", f"Text: {text(20)}\nMood:", label("glad", "sad"))),
        "between": many(lambda _: call("", f"{text(40)}\nUse the text above to answer this.\n{text()}", prose())),
        "same line": many(
            lambda _: call("", f"Resume este texto en breve. {label('I want to', '')} {text()}", prose())
        ),
        "inline": many(lambda _: call("", f"Is {text(2)} a fruit?", label())),
        None: chat(),
    },
    "one system prompt with several instructions": lambda: {
        "summary": many(lambda _: call(SUPPORT, f"Summarize this ticket:\n{text(20)}", prose())),
        "reply": many(lambda _: call(SUPPORT, f"Draft a reply to the customer.\n{text(20)}", prose())),
        "urgent": many(lambda _: call(SUPPORT, f"{text(20)}\nDringend oder nicht dringend", label())),
        "bare": many(lambda _: call(SUPPORT, text(20), prose())),
    },
    "a stock system prompt": lambda: {
        "job": many(lambda _: call(STOCK, f"Classify this review.\n{text()}", label())),
        "added": many(lambda _: call(f"{STOCK} Name the intent.", text(), label(*TOPICS))),
        None: chat(),
    },
    "a shared preamble": lambda: {
        verb: many(lambda _, verb=verb: call(f"{SUPPORT} {verb} the message for {verb[:3]} staff.", text(), prose()))
        for verb in ("Summarize", "Rewrite", "Explain", "Shorten", "Review", "Expand")
    },
    "other tools or schemas": lambda: {
        "team": many(lambda _: call(SUPPORT, text(), filled("team"), response_format=schema("team"))),
        "mood": many(lambda _: call(SUPPORT, text(), filled("mood"), response_format=schema("mood"))),
        "search": many(lambda _: call(SUPPORT, text(), uses("search"), tools=tools("search"))),
        "book": many(lambda _: call("", text(), uses("book"), tools=tools("book", "cancel"))),
        "plain": many(lambda _: call(SUPPORT, text(), label())),
        None: chat(),
    },
    "schemas that some logs left out": lambda: {
        key: many(lambda n, key=key: call(SUPPORT, text(), filled(key), response_format=schema(key) if n % 3 else None))
        for key in ("team", "mood")
    },
    "tools that change from call to call": lambda: {
        "agent": many(lambda _: call(SUPPORT, text(), uses("a"), tools=tools(*draw.sample("abcdef", 3))), 120)
    },
    "examples as turns": lambda: {
        "mood": many(lambda _: call("", text(), label("glad", "sad"), ["I won", "glad", "I lost", "sad"])),
        "topic": many(lambda _: call("", text(), label(*TOPICS), ["Lost it", "card", "Too dear", "fee"])),
        None: chat(),
    },
    "an agent's steps and chats": lambda: {"agent": many(agent_step, 90), None: chat()},
    "conversations that open with the instruction": lambda: {
        "plan": many(lambda _: call(SUPPORT, f"Write a plan for this goal:\n{text()}", prose()))
        + many(lambda _: call(SUPPORT, text(), prose(), [f"Write a plan for this goal:\n{text()}", prose()]))
    },
    "an unspaced script": lambda: {
        "mood": many(lambda _: call("", f"请判断下面评论的情感：{han(20)}", label("正面", "负面"))),
        "summary": many(lambda _: call("", f"请用一句话总结下面的文章：{han(40)}", han(20))),
        None: many(lambda _: call(label("", "你是一个有用的助手。"), f"请问{han(12)}？", han(40))),
    },
    "long prompts": lambda: {
        last: many(lambda n, last=last: call(f"Request {n}. {long_prompt(last)}", text(), label()), 20)
        for last in (" Be strict.", " Be lenient.")
    },
    "a table of questions and labels": lambda: {
        "table": many(lambda _: call("", f"{label('How do I', 'I want to', '')} {text()}", label(*TOPICS)), 200)
    },
    "questions from a few molds": lambda: {
        "route": [
            call("Route it.", mold.format(n), team)
            for n in range(40)
            for mold, team in [
                ("Where is my parcel? It is order {}.", "post"),
                ("I was charged twice. See {}", "bills"),
            ]
        ]
    },
    "documents that share sentences": lambda: {
        "summary": many(lambda _: call("", f"Summarize: {document()}", prose())),
        None: many(lambda _: call("", document(), prose())),
    },
    "JSON with other keys": lambda: {
        "relevant": many(
            lambda _: call("", filled("query", "document", *draw.sample("ab", draw.randrange(3))), label()), 90
        ),
        "rewrite": many(lambda _: call("", filled("query", "locale"), filled("rewritten"))),
    },
    "a record in the system prompt": lambda: {
        "blurb": many(
            lambda _: call(f"Write a blurb. name[{text(2)}], {label('area', 'food')}[{text(2)}].", "", prose())
        )
    },
    "lists of several lengths": lambda: {
        "sql": many(
            lambda n: call("You write SQL.", f"Schema:\n{tables(1 + n % 3)}\n-- {text()}\nSELECT", prose()), 120
        ),
        "moods": many(lambda n: batch_of(3 + n % 6), 120),
    },
    "an agent's optional section": lambda: {
        "agent": many(
            lambda _: call(SUPPORT + label("", "\nThis one has a dispute."), text(), uses("a"), tools=tools("a", "b"))
        )
    },
    "an instruction that the app answers itself": lambda: {
        "notes": many(
            lambda _: call("", text(), prose(), [f"Here are the notes that I will ask about:\n{prose()}", "OK."])
        ),
        None: chat(),
    },
    "chat alone": lambda: {None: chat(300)},
    "chat that repeats itself": lambda: {None: chat(30) * 8},
    "a health check": lambda: {"ping": many(lambda _: call("", "ping", "pong")), None: chat()},
    "too few calls": lambda: {None: many(lambda _: call(SUPPORT, text(), label()), 4)},
    "redacted samples": lambda: {
        "reply": many(
            lambda _: call(
                f"Write to {label('[redacted:name]', text(2))} at [redacted:email].", text(), prose(), (), False
            )
        )
    },
}


def grouped(jobs, *, shuffled=False):
    calls = [one for own in jobs.values() for one in own]
    if shuffled:
        draw.shuffle(calls)
    found = grouping.find(lambda: calls)
    keys = {name: Counter(job and job.key for job in map(found.job_of, own)) for name, own in jobs.items()}
    shown = [{part: str(pattern)[:90] for part, pattern in job.template.parts.items()} for job in found.jobs]
    assert all(len(own) == 1 for own in keys.values()), (keys, shown)
    key_of = {name: next(iter(own)) for name, own in keys.items()}
    assert key_of.pop(None, None) is None, shown
    assert Counter(key_of.values()) == Counter(job.key for job in found.jobs), (key_of, shown)
    return found


@pytest.mark.parametrize("case", CASES)
def test_each_job_has_its_own_calls_and_no_others(case):
    grouped(CASES[case](), shuffled="in runs" not in case)


@pytest.mark.slow
def test_another_jobs_call_is_not_taken_for_a_phrase_that_it_has_by_chance():
    own = many(lambda _: f"Use only these notes, and keep it short.\nNotes: {text()}.\nThe usual words.", 60)
    strays = many(lambda _: f"{text()}.\nThe usual words.\n{text()}", 2)
    texts = [*own[:2], *strays, *own[2:]]
    places, _ = next(PhraseIndex([*texts, "Other."], [1] * 63, edges_only=False).groups(set()))
    assert [texts[place] for place in places] == own


def test_a_rare_job_is_found_in_the_second_pass(monkeypatch):
    monkeypatch.setattr(grouping, "SAMPLED_CALLS", 300)
    jobs = {
        "most": many(lambda _: call(SUPPORT, text(), label()), 4000),
        "rare": many(lambda _: call("", f"Name the language of this text:\n{text()}", label("en", "fr")), 8),
        None: chat(200),
    }
    grouped(jobs, shuffled=True)


def test_the_calls_are_read_at_most_twice(monkeypatch):
    monkeypatch.setattr(grouping, "SAMPLED_CALLS", 50)
    calls, passes = chat(), []
    grouping.find(lambda: passes.append(1) or calls)
    assert len(passes) == 2


def test_a_value_unlike_the_sampled_ones_fits():
    found = grouped({"job": many(lambda _: call(f"Write to {text(2)}. Be kind.", f"Note: {text()}?", prose()), 12)})
    assert (
        found.job_of(call(f"Write to {text(200)}.\nAnd more. Be kind.", f"Note: {text(900)}\n{text()}", "")) is not None
    )


def test_a_key_stays_the_same_as_calls_are_added():
    calls = many(lambda n: call(f"Date: 2026-11-{1 + n // 20:02}. Name the intent.", f"{text()}?", label()), 200)
    calls += many(lambda _: call("Date: 2026-12-01. Name the intent.", text(), label(), ["Hello", "Hi"]))
    assert len({grouped({"job": calls[:count]}).jobs[0].key for count in (10, 100, 240)}) == 1


def test_a_key_says_nothing_of_what_is_redacted():
    def key(address):
        return grouped({"job": many(lambda _: call(f"Send complaints to {address}.", text(), label()))}).jobs[0].key

    assert key("ann@example.com") == key("bob@example.com")


def test_only_the_largest_jobs_are_kept(monkeypatch):
    monkeypatch.setattr(grouping, "MAX_JOBS", 2)
    jobs = [many(lambda _, system=prose(): call(system, text(), label()), count) for count in (10, 30, 20)]  # noqa: B008
    grouped({None: jobs[0], "first": jobs[1], "second": jobs[2]})


def test_purity_counts_splits_merges_and_swallowed_chat():
    placed = [("a", "1")] * 4 + [("a", "2"), ("b", "1"), ("c", "3"), ("c", None), (CHAT, None), (CHAT, "3")]
    assert purity(placed) == pytest.approx(0.6)
