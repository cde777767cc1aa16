from datetime import date

import pytest

from tests.console.visiting import Session
from tests.support import upstream
from tests.support.lessons import trainings
from tuneloop.base.settings import Prices
from tuneloop.providers.formats.usage import Usage
from tuneloop.takeover import savings
from tuneloop.takeover.daily_totals import DailyTotal, Metered, RoutedCall

CACHED = Usage(2000, 10, cache_read_tokens=1920)
A_CACHED_CALL = (80 * 250 + 1920 * 125 + 10 * 1000) / 1e6


def total(day, route, *calls, model="gpt-4o", tier=None):
    """Each call is its usage and its request's size. The version counts 20 tokens in and 2 out."""
    metered = Metered.of(RoutedCall("p", "s", model, route, usage=usage, request_bytes=size) for usage, size in calls)
    counted = len(calls) if route == "kept" else 0
    return DailyTotal(date(2026, 11, day), model, route, len(calls), 0, 20 * counted, 2 * counted, metered, tier)


def kept(day, calls, size=8000, **more):
    return total(day, "kept", *[(Usage(20, 2), size)] * calls, **more)


def saved(*totals, model="gpt-4o", spent=0):
    return savings.of(Prices(), model, totals, {date(2026, 11, 1): spent}, 0, [])


def test_a_kept_call_costs_what_the_audits_did():
    hard = total(1, "unsure", (Usage(9000, 900), 8000))
    found = saved(total(1, "audit", (CACHED, 8000), (Usage(), 8000)), hard, kept(1, 1000), spent=70)
    assert (found.avoided_cents, found.savings_note) == (pytest.approx(1000 * A_CACHED_CALL), None)
    assert found.saved_cents == found.days[0].saved_cents == pytest.approx(200)


def test_short_kept_calls_are_not_priced_as_the_long_audits():
    audits = total(1, "audit", *[(Usage(size // 4, 0), size) for size in (400, 800, 40_000)])
    assert saved(audits, kept(1, 1000, size=600)).avoided_cents == pytest.approx(1000 * 150 * 250 / 1e6)


def test_a_day_goes_by_its_own_audits_or_else_by_the_latest():
    dear, cheap = total(1, "audit", *[(Usage(2000, 10), 8000)] * 30), total(2, "audit", *[(CACHED, 8000)] * 30)
    days = saved(dear, kept(1, 100), cheap, kept(2, 100), kept(3, 100)).days
    assert [day.saved_cents for day in days] == pytest.approx([51, 27, 27])


def test_reasoning_and_the_service_tier_count():
    audits = total(1, "audit", (Usage(1000, 502, reasoning_tokens=500), 8000), model="gpt-5", tier="flex")
    found = saved(audits, kept(1, 1000, model="gpt-5"), model="gpt-5")
    assert found.avoided_cents == pytest.approx((1000 * 62.5 + 502 * 500) / 1000)


def test_without_reported_usage_the_versions_count_is_priced():
    found = saved(total(1, "audit", (Usage(), 8000)), kept(1, 1000))
    assert found.avoided_cents == pytest.approx(7) and "include_usage" in found.savings_note


def test_a_day_from_before_metering_keeps_its_figure():
    old = DailyTotal(date(2026, 11, 1), "gpt-4o", "kept", 3, 0, 1_000_000, 1000, Metered(), None)
    assert saved(old, total(2, "audit", (CACHED, 8000)), kept(2, 1)).days[0].saved_cents == pytest.approx(251)


@pytest.mark.parametrize("totals", [[], [kept(1, 5, model="ours")]])
def test_an_unknown_price_is_no_loss(totals):
    found = saved(*totals, model="ours", spent=70)
    assert (found.avoided_cents, found.spent_cents, found.saved_cents, found.days[0].saved_cents) == (
        None,
        70,
        None,
        None,
    )
    assert "[prices]" in found.savings_note


@pytest.mark.slow
def test_the_providers_usage_reaches_the_savings_once_there_is_a_price(start, monkeypatch):
    usage = {"prompt_tokens": 2000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 1920}}
    replies = lambda text: upstream.chat_reply(text) | {"usage": usage}, upstream.chat_events
    monkeypatch.setitem(upstream._FORMS, "completions", replies)
    app = start().go_live()
    assert [app.call("easy")[0] for _ in range(2)] == ["v1", "v1"]
    status, page = app.status(), Session(app.server).get("/pipelines/support/takeover")
    assert (status["avoided_cents"], status["saved_cents"]) == (None, None)
    assert "no price is known for paid" in page and "no price for 1 takeover" in Session(app.server).get("/")
    test = app.server.loop.get_evaluation(trainings(app.server)[0]["evaluation_id"])
    assert test["against_model"]["model_cents_per_1000"] is None

    price = {"paid": {"input": 250, "cached_input": 125, "output": 1000}}
    app.server.installation.settings.__dict__["prices"] = Prices(cents_per_million_tokens=price)
    assert app.status()["avoided_cents"] == pytest.approx(2 * A_CACHED_CALL)
