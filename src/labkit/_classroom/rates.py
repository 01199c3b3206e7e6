"""Limits how often something may happen."""

from dataclasses import dataclass


@dataclass
class TokenBucket:
    per_second: float
    burst: int
    _used: float = 0
    _at: float = 0

    def allows(self, now: float) -> bool:
        self._used = max(0, self._used - (now - self._at) * self.per_second)
        self._at = now
        if self._used + 1 > self.burst:
            return False
        self._used += 1
        return True
