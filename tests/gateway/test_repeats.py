"""Only a call with the same request ID, prompt and answer is a repeat, and every ID leads to what its caller saw."""

import pytest

from tests.gateway.apis import CHAT, both_ways
from tests.support.samples import error_of
from tests.support.server import Client

KEY = {"Idempotency-Key": "k1"}


@pytest.fixture
def client(gateway):
    return Client(gateway.url, gateway.installation.home)


def call(gateway, question, answer, streamed):
    gateway.upstream.answer = answer
    reply = gateway.post(CHAT, headers=KEY, messages=[{"role": "user", "content": question}], stream=streamed)
    assert reply.ok, reply.text
    return reply.headers["X-Loop-Sample-Id"]


def total(gateway, client):
    return client.loop.list_traces(label=gateway.slug)["total"]


@both_ways
def test_calls_with_one_key_that_differ_in_any_way_are_samples_of_their_own(gateway, client, streamed):
    said = [("When?", "Never."), ("When?", "Soon."), ("when?", "Soon."), ("Who?", "a@b.org"), ("Who?", "c@d.org")]
    stored = [client.loop.get_trace(call(gateway, *one, streamed)) for one in said]
    assert [one["completion"] for one in stored] == ["Never.", "Soon.", "Soon.", *["[redacted:email]"] * 2]
    assert len({one["id"] for one in stored}) == total(gateway, client) == 5


@pytest.mark.parametrize("ways", [(True, True, False), (False, True, True)])
def test_every_id_of_a_repeat_leads_to_one_sample_and_a_retry_undoes_no_deletion(gateway, client, ways):
    first, second, third = ids = [call(gateway, "When?", "Soon.", streamed) for streamed in ways]
    assert {client.loop.get_trace(one)["id"] for one in ids} == {first}
    client.loop.correct(second, "Monday.")
    client.call("POST", f"/api/loop/traces/{third}/labels", {"labels": ["dates"]})
    assert client.loop.list_traces(label="dates", deployment_id=gateway.slug, signal="corrected")["total"] == 1
    assert total(gateway, client) == 1

    client.loop.delete_trace(third)
    for gone in [*ids, *(call(gateway, "When?", "Soon.", streamed) for streamed in (True, False))]:
        assert error_of(client.request("GET", f"/api/loop/traces/{gone}"))[0] == 404
    assert total(gateway, client) == 0
    assert client.loop.get_trace(call(gateway, "When?", "Later.", True))["completion"] == "Later."
