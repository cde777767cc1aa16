"""`tuneloop serve` and `tuneloop init`."""

import logging
import signal
import threading
from importlib.resources import files
from typing import Annotated

import typer

from tuneloop.cli.options import Home
from tuneloop.cli.screen import Screen
from tuneloop.errors import Conflict, Invalid


def serve(
    home: Home = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, show_default="8400")] = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")] = None,
) -> None:
    """Start the API, the gateway, the workflows and the engine."""
    from tuneloop import server, settings
    from tuneloop.models.local_engine import LocalEngine

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    screen, home = Screen(home=home), (home or settings.default_home()).resolve()
    flags = {name: value for name, value in (("port", port), ("host", host)) if value is not None}
    chosen = settings.load(home).model_copy(update=flags)
    stop = on_stop_signal()
    with server.running(home, chosen, LocalEngine(chosen.engine)) as running:
        if running.first_key:
            print(f"The first admin key, shown only this once: {running.first_key}")
        print(f"In another terminal, this says what to do next: {screen.command('status')}")
        print(f"tuneloop is serving {home} at {running.address.url}", flush=True)
        stop.wait()


def init(home: Home = None) -> None:
    """Write a commented settings file."""
    from tuneloop import settings

    path = (home or settings.default_home()) / settings.FILE_NAME
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write((files("tuneloop.cli") / settings.FILE_NAME).read_bytes())
    except FileExistsError:
        raise Conflict(f"{path} exists already. Edit it, or move it away first.") from None
    except OSError as error:
        raise Invalid(f"{path} cannot be written ({error.strerror}). Choose another --home.") from None
    print(f"Wrote {path}. Edit it, then run `{Screen(home=home).command('serve')}`.")


def on_stop_signal() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop
