"""IDs for stored things."""

import os
import time


def new_id(prefix: str) -> str:
    """An unguessable ID that starts with the time, so that new rows land at the end of an index."""
    return f"{prefix}_{time.time_ns() // 1_000_000:011x}{os.urandom(10).hex()}"
