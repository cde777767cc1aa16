import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.server import serving
from tuneloop.trainings.planning import next_step

QUIET = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--disable-gpu", "--no-first-run"),
]


# Playwright runs an event loop in this thread for as long as it lives, and other modules' tests start their own.
@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if found is None:
        pytest.skip("No Chromium is on PATH. On Debian: apt-get install chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=QUIET)


@pytest.fixture
def page(browser):
    """A script's error, a breach of the content security policy or a request to another host fails the test."""
    faults = []

    def on_console(message):
        # Chromium also logs each refusal, and each request to a server that a test has stopped.
        if message.type == "error" and not ("status of 4" in message.text or "net::ERR_CONNECTION" in message.text):
            faults.append(message.text)

    with browser.new_context() as context:
        page = context.new_page()
        page.on("console", on_console)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
        page.on("response", lambda got: got.ok or "/static/" not in got.url or got.status == 304 or faults.append(got))
        yield page
    assert not faults


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, serving(tmp_path_factory.mktemp("home")) as server:
        patch.setattr(next_step, "REBUILD_DELAY", next_step.REBUILD_DELAY * 0)
        yield server
