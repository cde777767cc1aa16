"""Whatever a reader of requests, streams, rows or a model's output is given, it reads it or refuses it."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.robustness import seeds
from tests.robustness.effort import examples
from tests.robustness.mutating import damaged, mutated
from tests.support.upstream import DONE, sse
from tuneloop.base import strict_json
from tuneloop.base.errors import RequestError
from tuneloop.base.settings import RedactionSettings
from tuneloop.importing.shapes import columns
from tuneloop.importing.shapes.parser import ParsedRow, parse_rows
from tuneloop.models import tool_call_formats
from tuneloop.models.interface import Reply
from tuneloop.prompts import conversation
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.providers.formats.apis import API_FORMATS, CHAT
from tuneloop.providers.formats.sse import EventReader
from tuneloop.redaction.redactor import Redactor
from tuneloop.samples import capture
from tuneloop.store.secret import Secret

REDACTOR = Redactor(RedactionSettings())
ROOM = 2000
each_api = pytest.mark.parametrize("api", API_FORMATS, ids=lambda api: api.name)


def as_received(value):
    return strict_json.parse(json.dumps(value))


def check_storable(prompt, answer):
    """What was read is in the one form, and can be made into rows that any database takes."""
    if prompt.messages:
        assert conversation.read_prompt(prompt.to_json()) == prompt
    assert conversation.read_answer(answer.to_message()) == answer
    text = capture.prepare(REDACTOR, Secret(b"secret"), capture.NewSample("w", "source", prompt, answer)).text
    assert strict_json.storable(text) == text


@each_api
def test_requests(api):
    bodies = [one | {"model": "m"} for one in seeds.REQUESTS[api]]

    @examples(80)
    @given(mutated(bodies).filter(lambda body: isinstance(body, dict)))
    def run(body):
        with suppress(RequestError):
            prompt = api.read_prompt(body := as_received(body))
            check_storable(prompt, Answer())
            parameters = api.parameters.read(body)
            parameters.check(prompt)
            parameters.sampling()
            reply, writer = parameters.allowed(Reply(Answer("Yes.", [seeds.CALL]), "end", 1, 1)), api.writer(body)
            assert heard(api, [writer.opening(), writer.text("Yes."), writer.closing(reply)])[1] == reply.answer

    run()


def heard(api, chunks):
    """Reads a stream as the relay does. Gives whether it was whole, and the answer or the code of its refusal."""
    reader, assembly, passed = EventReader(), api.reader(ROOM), b""
    for event in [*(event for chunk in chunks for event in reader.feed(chunk)), reader.rest()]:
        passed += event.raw
        if not assembly.ended:
            assembly.add_event(event.data)
    assert passed == b"".join(chunks)
    return assembly.may_end and assembly.finished, outcome(assembly)


def outcome(assembly):
    try:
        answer = assembly.answer()
    except RequestError as refusal:
        return refusal.code
    check_storable(Prompt([]), answer)
    assert len(answer.text) + sum(len(call["function"]["name"]) for call in answer.tool_calls) <= ROOM
    return answer


@pytest.mark.slow
@pytest.mark.parametrize(("api", "line_end"), list(zip(API_FORMATS, [b"\r\n", b"\n", b"\r"], strict=True)))
def test_a_stream_split_or_cut_at_every_byte(api, line_end):
    stream = (b": hello\n" + sse(*seeds.EVENTS[api]) + DONE * (api is CHAT)).replace(b"\n", line_end)
    whole = True, Answer("Ja 😀", [seeds.CALL])
    for place in range(len(stream) + 1):
        assert heard(api, [stream[:place], stream[place:]]) == whole
        cut = heard(api, [stream[:place]])
        assert cut == whole or not cut[0]


@each_api
def test_damaged_streams(api):
    def written(events):
        listed = events if isinstance(events, list) else [events]
        return b"".join(b"data: %s\n\n" % json.dumps(event).encode() for event in listed)

    streams = mutated([seeds.EVENTS[api]], ["error", "function_call", "output"]).map(written)

    @examples(80)
    @given(streams | damaged(streams, [b"data:", b"\n\n", DONE]), st.integers(1, 200))
    def run(stream, size):
        chunks = [stream[start : start + size] for start in range(0, len(stream), size)]
        assert heard(api, chunks) == heard(api, [stream])

    run()


@each_api
def test_whole_replies(api):
    bodies = mutated(seeds.REPLIES[api]).map(lambda reply: json.dumps(reply).encode())

    @examples(60)
    @given(bodies | damaged(bodies))
    def run(body):
        (assembly := api.reader(ROOM)).add_whole(body)
        assert isinstance(read := outcome(assembly), Answer) or read in ("INVALID_REQUEST", "TOO_LARGE")

    run()


@examples(250)
@given(st.lists(mutated(seeds.ROWS, columns.KNOWN), min_size=1, max_size=2))
def test_rows(rows):
    with suppress(RequestError):
        rows = as_received(rows)
        for example in parse_rows(rows):
            if isinstance(example, ParsedRow):
                check_storable(example.prompt, example.answer)
                check_storable(Prompt([]), example.right_answer or Answer())


@pytest.mark.parametrize("form", [tool_call_formats.COMPACT, tool_call_formats.TAGGED], ids=["compact", "tagged"])
def test_calls_in_a_models_output(form):
    calls = st.lists(mutated([{"city": "Köln", "days": [1, {"to": 2.5}], "say": '"}'}]), min_size=1, max_size=3)
    outputs = calls.map(lambda made: "So.\n" + "".join(form.write("weather", one) for one in made))

    @examples(80)
    @given(damaged(outputs.map(lambda text: text.encode(errors="replace")), [form.marker.encode()]))
    def run(output):
        answer = form.split(output.decode(errors="replace"))
        assert form.marker not in answer.text
        assert all(isinstance(tool_call_formats.arguments_of(call), dict) for call in answer.tool_calls)

    run()
