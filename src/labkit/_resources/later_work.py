"""What each search for slack asks about the work that had not begun at some moment."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import accumulate


class LaterWork:
    """Finds the smallest size above zero, or infinity if no such work is left."""

    def __init__(self, times_and_sizes: Iterable[tuple[float, int]]) -> None:
        work = sorted((at, size) for at, size in times_and_sizes if size > 0)
        self._times = [at for at, _ in work]
        last_first: list[float] = [math.inf, *(size for _, size in reversed(work))]
        self._smallest = list(accumulate(last_first, min))[::-1]

    def smallest_from(self, moment: float) -> float:
        return self._smallest[bisect_left(self._times, moment)]

    def smallest_after(self, moment: float) -> float:
        return self._smallest[bisect_right(self._times, moment)]
