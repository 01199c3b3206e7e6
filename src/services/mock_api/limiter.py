"""One API key's two limits: requests in a window, and requests in flight."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Refusal:
    detail: str
    #: Seconds until the window closes. Nobody knows when a request in flight will end.
    retry_after: float | None = None


class Limiter:
    """A window opens with the first request after the last one closed. Refusals are free."""

    def __init__(self, *, requests: int, window: float, concurrent: int) -> None:
        self._requests, self._window, self._concurrent = requests, window, concurrent
        self._closes = -math.inf
        self._used = self._in_flight = 0

    def enter(self, now: float) -> Refusal | None:
        """None lets the request in, and `leave` must follow."""
        if now < self._closes and self._used >= self._requests:
            detail = f"Rate limit: {self._requests} requests in {self._window:g} s."
            return Refusal(detail, self._closes - now)
        if self._in_flight >= self._concurrent:
            return Refusal(f"Concurrency limit: {self._concurrent} requests at once.")
        if now >= self._closes:
            self._closes, self._used = now + self._window, 0
        self._used += 1
        self._in_flight += 1
        return None

    def leave(self) -> None:
        self._in_flight -= 1
