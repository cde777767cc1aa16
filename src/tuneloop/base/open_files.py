"""The limit on a process's open files. Each connection counts as one."""

import errno
import sys

from tuneloop.base.errors import Unavailable

# macOS calls its hard limit infinite, and refuses a soft one above this.
_ENOUGH = 10_240 if sys.platform == "darwin" else 2**20


def raise_limit() -> None:
    """Raises the soft limit: the usual ones, 1,024 and 256, are too few for a busy gateway."""
    import resource  # Windows lacks it, and must get as far as the command line's refusal.

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _ENOUGH if hard == resource.RLIM_INFINITY else min(hard, _ENOUGH)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def ran_out(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE)


def limit_error() -> Unavailable:
    return Unavailable(
        "This tuneloop server has run out of open files. Try again, and raise its limit (`ulimit -Hn`, or LimitNOFILE "
        "under systemd).",
        "TOO_MANY_OPEN_FILES",
    )
