"""Gives each piece of work a thread of its own, so that one whose model hangs holds up no other."""

from collections.abc import Callable, Mapping, Set
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

from tuneloop.base.errors import Unavailable

# Does some of the work, and says whether there may be more to do at once.
Step = Callable[[], object]

MAX_AT_ONCE = 32
_LOOK_SECONDS = 1


def work_on_all(find: Callable[[Set[str]], Mapping[str, Step]], keep_going: Callable[[], bool]) -> None:
    """Returns once nothing is left to do. `find` is told the IDs that are being worked on, and gives others."""

    def work(step: Step) -> None:
        while keep_going() and step():
            pass

    busy: dict[str, Future[None]] = {}
    with ThreadPoolExecutor(MAX_AT_ONCE, "work") as threads:
        while keep_going():
            # Leaving at an outage would wait here for the slowest, and start no other.
            with suppress(Unavailable):
                busy |= {name: threads.submit(work, step) for name, step in find(busy.keys()).items()}
            unfinished = wait(busy.values(), _LOOK_SECONDS).not_done
            if not (busy := {name: future for name, future in busy.items() if future in unfinished}):
                return
