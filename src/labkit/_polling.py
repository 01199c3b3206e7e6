"""Waiting with a deadline."""

import time
from collections.abc import Iterator


def ticks(seconds: float, *, every: float = 0.1) -> Iterator[float]:
    """Yield the time elapsed, at once and then periodically, until `seconds` have passed.

    The caller leaves the loop when it sees what it waits for; running off the end is the timeout.
    """
    began = time.monotonic()
    while (elapsed := time.monotonic() - began) < seconds:
        yield elapsed
        time.sleep(every)
