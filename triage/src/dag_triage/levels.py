"""How much of something was in use at each moment."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]


class Level(NamedTuple):
    """A step function. `values[n]` holds from `times[n]` to `times[n + 1]`. The last is 0."""

    times: Numbers
    values: Numbers

    def area_until(self, moments: Numbers) -> Numbers:
        if not len(self.times):
            return np.zeros_like(moments)
        areas = np.concatenate([[0.0], np.cumsum(self.values[:-1] * np.diff(self.times))])
        return np.asarray(np.interp(moments, self.times, areas), float)

    def area(self, starts: Numbers, ends: Numbers) -> float:
        """In all these periods together."""
        return float((self.area_until(ends) - self.area_until(starts)).sum())

    def above(self, value: float) -> "Level":
        """1 while this is higher than `value`, and otherwise 0."""
        return Level(self.times, (self.values > value).astype(float))

    def means(self, edges: Numbers) -> Numbers:
        return np.diff(self.area_until(edges)) / np.diff(edges)

    def peaks(self, edges: Numbers) -> Numbers:
        """The highest value between each two edges."""
        peaks = np.concatenate([[0.0], self.values])[
            np.searchsorted(self.times, edges[:-1], "right")
        ]
        inside = (self.times > edges[0]) & (self.times < edges[-1])
        np.maximum.at(
            peaks, np.searchsorted(edges, self.times[inside], "right") - 1, self.values[inside]
        )
        return peaks


def level(starts: Numbers, ends: Numbers, amounts: Numbers) -> Level:
    """The sum of the amounts of the periods that have started and not ended."""
    times, positions = np.unique(np.concatenate([starts, ends]), return_inverse=True)
    changes = np.bincount(positions, np.concatenate([amounts, -amounts]), len(times))
    return Level(times, np.cumsum(changes, dtype=float))


class Spread(NamedTuple):
    median: float
    p95: float
    longest: float


def spread(values: Numbers) -> Spread | None:
    if not len(values):
        return None
    p95 = np.percentile(values, 95, method="inverted_cdf")
    return Spread(float(np.median(values)), float(p95), float(values.max()))
