"""The two clients. They have the same methods, and differ only in whether those are awaited."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import httpx

from tuneloop_client import gateway, imports, types
from tuneloop_client._api import Api, Resource, loop
from tuneloop_client._steps import Awaiting, Blocking, D, Items, Steps, operation, streamed
from tuneloop_client.access import Aliases, Keys
from tuneloop_client.alternatives import Alternatives
from tuneloop_client.arguments import Conversation
from tuneloop_client.benchmarks import Benchmarks
from tuneloop_client.datasets import Datasets
from tuneloop_client.errors import Invalid, Unauthenticated
from tuneloop_client.gateway import Gateway, Reply
from tuneloop_client.graders import Graders
from tuneloop_client.imports import ImportResult
from tuneloop_client.jobs import Jobs
from tuneloop_client.pipelines import Pipelines, Versions
from tuneloop_client.rubrics import Rubrics
from tuneloop_client.runs import Runs
from tuneloop_client.samples import Feedback, Samples, Sources, Tags
from tuneloop_client.trainings import Tests, Trainings

DEFAULT_URL = "http://127.0.0.1:8400"
_CONNECT_SECONDS = 10
_LOOPBACK = ("http://127.", "http://localhost", "http://[::1]")


class _Client(Resource[D]):
    def __init__(self, driver: D, url: str, key: str, retries: int) -> None:
        api = Api(url, key, retries, driver.http.build_request)
        super().__init__(driver, api)
        self.url = url
        self.samples: Samples[D] = Samples(driver, api)
        self.feedback: Feedback[D] = Feedback(driver, api)
        self.tags: Tags[D] = Tags(driver, api)
        self.sources: Sources[D] = Sources(driver, api)
        self.datasets: Datasets[D] = Datasets(driver, api)
        self.graders: Graders[D] = Graders(driver, api)
        self.jobs: Jobs[D] = Jobs(driver, api)
        self.rubrics: Rubrics[D] = Rubrics(driver, api)
        self.alternatives: Alternatives[D] = Alternatives(driver, api)
        self.runs: Runs[D] = Runs(driver, api)
        self.pipelines: Pipelines[D] = Pipelines(driver, api)
        self.trainings: Trainings[D] = Trainings(driver, api)
        self.tests: Tests[D] = Tests(driver, api)
        self.versions: Versions[D] = Versions(driver, api)
        self.benchmarks: Benchmarks[D] = Benchmarks(driver, api)
        self.aliases: Aliases[D] = Aliases(driver, api)
        self.keys: Keys[D] = Keys(driver, api)
        self.gateway: Gateway[D] = Gateway(driver, api)

    @operation
    def chat(
        self,
        /,
        messages: Conversation,
        *,
        pipeline: str | None = None,
        model: str | None = None,
        save: bool = True,
        **options: Any,
    ) -> Steps[Reply]:
        """Asks `model`, or else the live version of `pipeline` (a slug), and saves the call for that pipeline.

        `options` are those of OpenAI's chat completions, such as `tools`, and `conversation_id` and `request_id`.
        """
        return gateway.chat(self._api, gateway.chat_request(self._api, pipeline, messages, model, save, options))

    @streamed
    def chat_stream(
        self,
        /,
        messages: Conversation,
        *,
        pipeline: str | None = None,
        model: str | None = None,
        save: bool = True,
        **options: Any,
    ) -> Items[Reply]:
        """As `chat`, piece by piece. The sample can take feedback once the loop has run to its end."""
        request = gateway.chat_request(self._api, pipeline, messages, model, save, options | {"stream": True})
        return gateway.chat_stream(self._api, request)

    @operation
    def import_rows(
        self,
        rows: Iterable[Mapping[str, Any]],
        *,
        pipeline: str | None = None,
        source: str | None = None,
        good: bool = False,
        tags: list[str] | None = None,
        attributes: Mapping[str, str] | None = None,
        model: str | None = None,
        import_id: str | None = None,
        row_id: Callable[[Any], object] | None = None,
        on_progress: Callable[[ImportResult], object] | None = None,
    ) -> Steps[ImportResult]:
        """Sends any number of rows, of any shape that the server knows, into a pipeline or a source.

        `good` marks the answers that have no verdict. Sending rows again makes no copies if they come in the same
        order under the same `import_id`, or in any order with `row_id`, a function that gives a row's own ID.
        """
        if not (pipeline or source):
            raise Invalid("Name the pipeline or the source that gets the rows.")
        path = loop("pipelines/{}/import", pipeline) if pipeline else loop("import")
        shared = {"source": source, "labels": tags, "attributes": attributes, "model": model}
        marked = {"default_feedback": "good" if good else None}
        return imports.send(self._api, path, rows, shared | marked, import_id, row_id, on_progress)

    @operation
    def catalogue(self) -> Steps[types.Catalogue]:
        """The base models that this server can train, and its floors."""
        return self._api.get(loop("models"))

    @operation
    def stats(self) -> Steps[types.Stats]:
        return self._api.get(loop("stats"), "stats")

    @operation
    def history(
        self, *, pipeline: str | None = None, days: int | None = None, trainings: int | None = None
    ) -> Steps[types.History]:
        """The latest `trainings` with their scores, and samples and feedback for each of the last `days`."""
        return self._api.get(loop("metrics/history"), rule_id=pipeline, days=days, limit=trainings)

    @operation
    def health(self) -> Steps[types.Health]:
        return self._api.get("/healthz")

    @operation
    def readiness(self) -> Steps[types.Readiness]:
        report: types.Readiness = json.loads((yield from self._api.look("/readyz")))
        return report

    @operation
    def metrics(self) -> Steps[str]:
        """In Prometheus's text format."""
        return self._api.look("/metrics")


class Tuneloop(_Client[Blocking]):
    """`url` and `api_key` default to TUNELOOP_URL and TUNELOOP_API_KEY. Threads can share one client.

    `timeout` is the longest silence, in seconds. Pass `http` for a proxy or certificates; its own timeout then holds.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 600,
        retries: int = 3,
        http: httpx.Client | None = None,
    ) -> None:
        url, key = _address(url, api_key)
        super().__init__(Blocking(http or httpx.Client(**_http_options(url, timeout))), url, key, retries)

    def close(self) -> None:
        self._driver.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncTuneloop(_Client[Awaiting]):
    """As `Tuneloop`, with `await` and `async for`."""

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 600,
        retries: int = 3,
        http: httpx.AsyncClient | None = None,
    ) -> None:
        url, key = _address(url, api_key)
        super().__init__(Awaiting(http or httpx.AsyncClient(**_http_options(url, timeout))), url, key, retries)

    async def close(self) -> None:
        await self._driver.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _address(url: str | None, key: str | None) -> tuple[str, str]:
    url = (url or os.environ.get("TUNELOOP_URL") or DEFAULT_URL).strip().rstrip("/")
    key = (key or os.environ.get("TUNELOOP_API_KEY", "")).strip()
    if not url.startswith(("http://", "https://")):
        raise Invalid(f"TUNELOOP_URL must start with http:// or https://, as in {DEFAULT_URL}.")
    if not key:
        raise Unauthenticated(f"Set TUNELOOP_API_KEY to a key of the server at {url}.")
    if not (_is_an_address(url) and key.isascii() and key.isprintable()):
        raise Invalid(f"TUNELOOP_URL must look like {DEFAULT_URL}, and the key must be one line.")
    return url, key


def _is_an_address(url: str) -> bool:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        return False
    return bool(parsed.host) and (parsed.port or 0) < 2**16 and not (parsed.query or parsed.fragment)


def _http_options(url: str, timeout: float) -> dict[str, Any]:
    return {
        "timeout": httpx.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
        # A company's proxy cannot reach this machine's loopback, and has no business seeing the key.
        "trust_env": not url.startswith(_LOOPBACK),
    }
