"""HTTP calls to an upstream provider: the URL, the credentials, the timeouts and the errors."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any

import aiohttp
from yarl import URL

from tuneloop.base import clock, open_files
from tuneloop.base.errors import Invalid, TooLarge, Unavailable
from tuneloop.base.settings import Upstream
from tuneloop.models.interface import Interrupted, Reply, Sampling
from tuneloop.prompts.conversation import Prompt
from tuneloop.providers.formats import sse
from tuneloop.providers.formats.apis import API_FORMATS, CHAT, MESSAGES, ApiFormat
from tuneloop.providers.formats.usage import OnUsage
from tuneloop.providers.retries import CHECK_SECONDS, Retries

# The most of one reply, or of one event of a stream, that is held in memory.
MAX_HELD_BYTES = 32 * 2**20
HTTP_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, TimeoutError)

_CONNECT_SECONDS = 30
_MAX_RETRY_AFTER_SECONDS = 24 * 3600
_ANTHROPIC_VERSION = "2023-06-01"
_ANTHROPIC_MAX_TOKENS = 4096


def open_session() -> aiohttp.ClientSession:
    # A cap on connections would queue calls unseen, and a cookie jar would mix workspaces.
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar())


def require_supported(upstream: Upstream, api: ApiFormat) -> None:
    """Raises `Invalid` unless the upstream speaks this API."""
    if api.upstream_api != upstream.api:
        paths = " or ".join(f"/v1/{other.path}" for other in API_FORMATS if other.upstream_api == upstream.api)
        message = f"The upstream {upstream.name} does not speak the {api.name} API. Call this model at {paths}."
        raise Invalid(message, "UNSUPPORTED_API")


def post(
    session: aiohttp.ClientSession,
    upstream: Upstream,
    api: ApiFormat,
    body: bytes,
    headers: dict[str, str],
    query: str = "",
) -> Awaitable[aiohttp.ClientResponse]:
    """`headers` have lower-case names. Awaiting the call, and reading its reply, can raise any of `HTTP_ERRORS`."""
    require_supported(upstream, api)
    url = _url(str(upstream.base_url), api)
    if query:
        url = url.update_query(query)
    if api is MESSAGES:
        headers = {"anthropic-version": _ANTHROPIC_VERSION} | headers
    headers = headers | {"content-type": "application/json"} | _credentials(upstream)
    timeout = _timeout(upstream.timeout_seconds)
    return session.post(url, data=body, headers=headers, timeout=timeout, allow_redirects=False)


async def read_up_to_limit(response: aiohttp.ClientResponse) -> bytes:
    """The whole body, or the first part of it that is larger than `MAX_HELD_BYTES`."""
    pieces, size = [], 0
    while size <= MAX_HELD_BYTES and (piece := await response.content.readany()):
        pieces.append(piece)
        size += len(piece)
    return b"".join(pieces)


def failure(upstream: Upstream, error: Exception | None = None) -> Unavailable:
    """The error to show for one of `HTTP_ERRORS` or, given none, for a reply that was cut short."""
    if open_files.ran_out(error):
        return open_files.limit_error()
    who = f"The upstream {upstream.name}"
    if isinstance(error, TimeoutError):
        return Unavailable(
            f"{who} did not answer in time. Try again, or raise its timeout_seconds.", "UPSTREAM_TIMEOUT"
        )
    if isinstance(error, aiohttp.ClientConnectorError):
        message = f"{who} cannot be reached ({type(error.os_error).__name__}). Check its base_url, or try again."
        return Unavailable(message, "UPSTREAM_UNREACHABLE")
    return Unavailable(f"{who} broke off its reply, or sent one that cannot be decoded. Try again.", "UPSTREAM_CUT")


def key_from_env(variable: str) -> str | None:
    """The API key in an environment variable, or None if it is empty or cannot go in a header."""
    key = os.environ.get(variable, "").strip()
    return key if key and key.isprintable() else None


def ask(
    upstream: Upstream,
    model: str,
    prompt: Prompt,
    sampling: Sampling,
    retries: Retries,
    on_usage: OnUsage = lambda *_: None,
) -> Reply:
    """One answer to a prompt of text. It blocks, so call it from a thread that runs no event loop.

    Of `sampling`, only `max_tokens` is sent: reasoning models refuse the rest, and count their reasoning against it.
    """
    api = MESSAGES if upstream.api == "anthropic" else CHAT
    request = (_messages_request if api is MESSAGES else _chat_request)(prompt, sampling) | {"model": model}
    return retries.run(lambda: _ask_once(upstream, api, request, retries.keep_going, on_usage))


def _ask_once(
    upstream: Upstream, api: ApiFormat, request: dict[str, Any], keep_going: Callable[[], bool], on_usage: OnUsage
) -> Reply:
    reply = api.reader(MAX_HELD_BYTES, request)
    reply.add_whole(asyncio.run(_unless_interrupted(keep_going, _fetch(upstream, api, sse.encode(request)))))
    try:
        answer = reply.answer()
    except (Invalid, TooLarge):
        message = f"The upstream {upstream.name} sent no {api.name} reply. Check its base_url and api."
        raise Unavailable(message, "UPSTREAM_ERROR") from None
    on_usage(request["model"], usage := reply.usage)
    return Reply(answer, "end" if reply.finished else "length", usage.prompt_tokens or 0, usage.completion_tokens or 0)


async def _unless_interrupted(keep_going: Callable[[], bool], work: Awaitable[bytes]) -> bytes:
    """`asyncio.run` cancels the work that this leaves behind, which closes its connection."""
    task = asyncio.ensure_future(work)
    while not (await asyncio.wait([task], timeout=CHECK_SECONDS))[0]:
        if not keep_going():
            raise Interrupted
    return task.result()


async def _fetch(upstream: Upstream, api: ApiFormat, body: bytes) -> bytes:
    try:
        async with (
            asyncio.timeout(upstream.timeout_seconds),  # Some providers send white space for as long as they hang.
            open_session() as session,
            await post(session, upstream, api, body, {}) as response,
        ):
            if response.status != 200:
                raise _status_error(upstream, response)
            return await read_up_to_limit(response)
    except HTTP_ERRORS as error:
        raise failure(upstream, error) from None


def _status_error(upstream: Upstream, response: aiohttp.ClientResponse) -> Unavailable:
    """The upstream's own message is left out, since it can quote the prompt."""
    said, wait = f"The upstream {upstream.name} answered {response.status}", _retry_after(response.headers)
    if response.status == 429:
        message = f"{said}: its rate limit or quota is used up. Raise that, or try again later."
    elif response.status >= 500:
        message = f"{said}: it is failing or overloaded. Try again later."
    else:
        message = f"{said}. Check its key, models and limits."
    return Unavailable(message, "UPSTREAM_ERROR", upstream_status=response.status, retry_after_seconds=wait)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """In seconds. The header holds those, or a date."""
    said, seconds = headers.get("retry-after", ""), -1.0
    with suppress(ValueError, TypeError, OverflowError):
        seconds = (parsedate_to_datetime(said) - clock.now()).total_seconds()
    with suppress(ValueError):
        seconds = float(said)
    with suppress(ValueError):
        seconds = float(headers.get("retry-after-ms", "")) / 1000
    return min(seconds, _MAX_RETRY_AFTER_SECONDS) if seconds >= 0 else None


def _chat_request(prompt: Prompt, sampling: Sampling) -> dict[str, Any]:
    return prompt.to_json() | ({"max_completion_tokens": sampling.max_tokens} if sampling.max_tokens else {})


def _messages_request(prompt: Prompt, sampling: Sampling) -> dict[str, Any]:
    turns = [{"role": turn["role"], "content": turn["content"]} for turn in prompt.messages if turn["role"] != "system"]
    request = {"messages": turns, "max_tokens": sampling.max_tokens or _ANTHROPIC_MAX_TOKENS}
    system = "\n\n".join(turn["content"] for turn in prompt.messages if turn["role"] == "system")
    return request | ({"system": system} if system else {})


def _credentials(upstream: Upstream) -> dict[str, str]:
    if upstream.api_key_env is None:
        return {}
    if not (key := key_from_env(upstream.api_key_env)):
        message = f"The upstream {upstream.name} has no key. Set {upstream.api_key_env}, and start tuneloop again."
        raise Unavailable(message, "UPSTREAM_KEY_MISSING")
    return {"x-api-key": key} if upstream.api == "anthropic" else {"authorization": f"Bearer {key}"}


@lru_cache
def _url(base_url: str, api: ApiFormat) -> URL:
    base = URL(base_url)
    root = base.path.rstrip("/")
    # Anthropic's own base URL is written without the version, and OpenAI's with it.
    if api is MESSAGES:
        root = root.removesuffix("/v1") + "/v1"
    return base.with_path(f"{root}/{api.path}", keep_query=True)


@lru_cache
def _timeout(seconds: float) -> aiohttp.ClientTimeout:
    """Limits the time between reads and not the total, since a stream may rightly go on for longer."""
    return aiohttp.ClientTimeout(total=None, connect=min(seconds, _CONNECT_SECONDS), sock_read=seconds)
