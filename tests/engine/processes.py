from contextlib import suppress

import psutil


def children(role):
    """The engine processes that this one started, oldest first."""
    found = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            found += [child] if child.cmdline()[-2:] == ["tuneloop.engine", role] else []
    return sorted(found, key=lambda child: child.create_time())


def have_ended(orphans):
    return all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(orphans, timeout=0)[1])
