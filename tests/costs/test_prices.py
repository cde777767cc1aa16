import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import genai_prices
import pytest
from genai_prices.data import providers

from tuneloop.base.settings import Prices
from tuneloop.base.wording import money
from tuneloop.costs import listings
from tuneloop.costs.prices import call_cents
from tuneloop.providers.formats.usage import Usage

PUBLIC = Prices()
CACHED = Usage(2000, 10, cache_read_tokens=1920)
PREFIXES = {"openai": "", "anthropic": "", "x-ai": "", "google": "gemini/", "aws": "bedrock/", "mistral": "mistral/"}
PREFIXES |= {name: f"{name}/" for name in ("azure", "groq", "openrouter", "perplexity")} | {"deepseek": ""}


def own(model="gpt-4o", **price):
    return Prices(cents_per_million_tokens={model: {"input": 100, "output": 400} | price})


def test_cached_tokens_have_their_own_price():
    assert call_cents(PUBLIC, "gpt-4o-2024-08-06", CACHED) == pytest.approx((80 * 250 + 1920 * 125 + 10_000) / 1e6)


def test_cached_tokens_that_exceed_the_prompt_were_logged_beside_it():
    assert call_cents(PUBLIC, "gpt-4o", Usage(80, 10, 1920)) == call_cents(PUBLIC, "gpt-4o", CACHED)


@pytest.mark.parametrize("usage", [Usage(), Usage(10, None), Usage(None, 10), Usage(0, 0)])
def test_a_call_without_counts_has_no_price(usage):
    assert call_cents(PUBLIC, "gpt-4o", usage) is None


@pytest.mark.parametrize(
    ("name", "listed"),
    [
        ("GPT-4o", "gpt-4o"),
        ("openai/gpt-4o-2024-11-20", "gpt-4o"),
        ("gpt-4o-2024-05-13", "gpt-4o-2024-05-13"),
        ("azure/gpt-35-turbo", "gpt-3.5-turbo"),
        ("ft:gpt-4o-mini-2024-07-18:acme:triage:9xYz", "ft:gpt-4o-mini"),
        ("azure/gpt-4o-mini-2024-07-18.ft-0e208c", "gpt-4o-mini-2024-07-18.ft-"),
        ("claude-sonnet-4-5-20250929", "claude-sonnet-4-5"),
        ("anthropic/claude-3.5-sonnet", "claude-3-5-sonnet"),
        ("anthropic.claude-3-haiku-20240307-v1:0", "regional.anthropic.claude-3-haiku-20240307"),
        ("bedrock/converse/eu.anthropic.claude-sonnet-4-5-20250929-v1:0", "regional.anthropic.claude-sonnet-4-5"),
        ("global.anthropic.claude-haiku-4-5-20251001-v1:0", "global.anthropic.claude-haiku-4-5"),
        ("arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.amazon.nova-pro-v1:0", "amazon.nova-pro"),
        ("us.meta.llama3-1-8b-instruct-v1:0", "meta.llama3-1-8b-instruct"),
        ("claude-3-5-sonnet-v2@20241022", "claude-3-5-sonnet"),
        ("projects/p/locations/us-central1/publishers/google/models/gemini-2.0-flash-001", "gemini-2.0-flash"),
        ("models/gemini-2.5-pro-preview-05-06", "gemini-2.5-pro"),
        ("vertex_ai/gemini-2.5-flash", "gemini-2.5-flash"),
        ("openrouter/meta-llama/llama-3.1-8b-instruct", "meta-llama/llama-3.1-8b-instruct"),
        ("groq/openai/gpt-oss-20b", "openai/gpt-oss-20b"),
        ("mistral-small-latest", "mistral-small-latest"),
    ],
)
def test_the_names_in_logs_are_found(name, listed):
    assert listings.find(name).id.startswith(listed)


@pytest.mark.parametrize(
    "name",
    """
    paid loop-gpt-4o my-gpt-4o gpt-4o-distilled claude-3-5-sonnet-clone not-claude-3-haiku gemini-2.5-pro-local
    gemini-1.5-flash-8b deepseek-r1 deepseek-r1:8b deepseek-r1-distill-qwen-7b gpt-oss-20b openai/gpt-oss-120b
    google/gemma-3-1b-it mistral-nemo mistralai/Magistral-Small-2506 meta-llama/Llama-3.1-8B-Instruct ollama/gpt-4o
    hosted_vllm/claude-3-haiku azure/prod-o4-mini-tuned azure/content-moderation ft:gpt-4-0613:acme::1 openai/ azure/
    arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/claude-3-haiku-20240307 groq/whisper-large-v3
    """.split(),  # noqa: SIM905
)
def test_a_name_that_could_be_mispriced_is_unknown(name):
    assert call_cents(PUBLIC, name, CACHED) is None


def test_an_override_wins_and_keeps_the_public_discount_for_cached_tokens():
    for name in ("gpt-4o", "gpt-4o-2024-08-06", "openai/gpt-4o"):
        assert call_cents(own(), name, CACHED) == pytest.approx((80 * 100 + 1920 * 50 + 4000) / 1e6)
    for name in ("gpt-4o-2024-05-13", "gpt-4o-mini"):
        assert call_cents(own(), name, CACHED) == call_cents(PUBLIC, name, CACHED)
    assert call_cents(own("ours"), "ours", CACHED) == pytest.approx((2000 * 100 + 4000) / 1e6)
    assert call_cents(own(input=0, output=0), "gpt-4o", CACHED) == 0


def test_an_override_can_price_each_kind_of_token():
    prices = own(cached_input=10, cache_write=200, batch_input=30, batch_output=70)
    assert call_cents(prices, "gpt-4o", Usage(111, 5, 100, 10, 4)) == pytest.approx((100 + 1000 + 2000 + 2000) / 1e6)
    assert call_cents(prices, "gpt-4o", Usage(101, 5, 100, batch=True)) == pytest.approx((30 + 300 + 350) / 1e6)


@pytest.mark.parametrize(("prices", "name"), [(PUBLIC, "gpt-4o"), (PUBLIC, "claude-3-haiku"), (own(), "gpt-4o")])
def test_a_batch_is_half_price(prices, name):
    whole = call_cents(prices, name, Usage(1000, 100))
    assert call_cents(prices, name, Usage(1000, 100, batch=True)) == pytest.approx(whole / 2)


@pytest.mark.slow
def test_every_price_equals_the_librarys():
    draw, compared = random.Random(0), 0
    for provider in (provider for provider in providers if provider.id in PREFIXES):
        for model in provider.models[:150]:
            name = PREFIXES[provider.id] + model.id
            if listings.find(name) is not model:
                continue
            has_batch = any("processing" in one.when and not one.constraint for one in model.price_variants or ())
            for _ in range(4):
                prompt, completion = draw.choice([1, 2000, 128_001, 200_000, 200_001, 900_000]), draw.randrange(5000)
                cached = draw.randint(0, prompt)
                written, reasoning = draw.randint(0, prompt - cached), draw.randint(0, completion)
                batch, tier = draw.choice([(has_batch, None), (False, None), (False, "flex"), (False, "priority")])
                at = datetime(2024, 6, 1, tzinfo=UTC) + timedelta(hours=draw.randrange(24_000))
                ours = call_cents(PUBLIC, name, Usage(prompt, completion, cached, written, reasoning, batch, tier), at)
                if ours is None:
                    assert model.get_prices(at).input_mtok is None
                    continue
                usage = genai_prices.Usage(
                    input_tokens=prompt,
                    output_tokens=completion,
                    cache_read_tokens=cached,
                    cache_write_tokens=written,
                    output_reasoning_tokens=reasoning,
                )
                context = {"processing": "batch"} if batch else {"service_tier": tier} if tier else None
                theirs = model.calc_price(usage, provider, genai_request_timestamp=at, price_context=context)
                assert ours == pytest.approx(100 * float(theirs.total_price)), (name, at, usage, context)
                compared += 1
    assert compared > 1000


@pytest.mark.slow
def test_the_price_list_is_not_loaded_at_start():
    program = "import sys, tuneloop.costs.prices; sys.exit('genai_prices' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_money_is_written_in_dollars():
    cents = [None, 0, -0.001, 0.27, 1234, -1234, 1_234_567]
    assert [money(one) for one in cents] == ["unknown", "$0.00", "$0.00", "$0.0027", "$12.34", "-$12.34", "$12,346"]
