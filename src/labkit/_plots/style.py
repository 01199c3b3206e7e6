"""What the pictures share."""

import contextlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from labkit._plots.colours import Look

# The white gaps keep the line visible on a dark area.
LIMIT: dict[str, Any] = {"color": "black", "gapcolor": "white", "linestyle": "--", "linewidth": 1.4}
_STYLE: dict[Any, Any] = {
    "figure.facecolor": "white",
    "figure.dpi": 100,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "hatch.linewidth": 0.8,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "text.parse_math": False,
}

#: A start, an end, and how much is in use between them.
Span = tuple[float, float, int]


@contextlib.contextmanager
def picture(title: str, *, height: float) -> Iterator[Figure]:
    with plt.rc_context(_STYLE):
        figure = plt.figure(figsize=(9, height), layout="constrained")
        figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
        try:
            yield figure
            plt.show()
        finally:
            plt.close(figure)


def in_use(spans: Iterable[Span], moments: Sequence[float]) -> list[int]:
    """The total at each moment. A span counts at its start, and not at its end."""
    changes: Counter[float] = Counter()
    for start, end, amount in spans:
        if start < end:
            changes[start] += amount
            changes[end] -= amount
    times = sorted(changes)
    totals = [0, *accumulate(changes[at] for at in times)]
    return [totals[bisect_right(times, at)] for at in moments]


def stack(axes: Axes, layers: Mapping[tuple[str, Look], Sequence[Span]]) -> None:
    """Draw the sum of each layer's spans on top of the last. A key is a label and a look."""
    moments = sorted({at for spans in layers.values() for span in spans for at in span[:2]})
    floor = [0] * len(moments)
    for (label, look), spans in layers.items():
        if spans:
            top = [sum(both) for both in zip(floor, in_use(spans, moments), strict=True)]
            axes.fill_between(moments, floor, top, step="post", label=label, **look.area)
            floor = top


def finish_counts(axes: Axes, label: str) -> None:
    axes.set_ylabel(label)
    axes.yaxis.set_major_locator(MaxNLocator(nbins=5, integer=True, steps=[1, 2, 4, 8, 10]))
    axes.set_ylim(0, max(axes.dataLim.y1, 1) * 1.12)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def counted(number: float, singular: str, plural: str | None = None) -> str:
    """A number and its noun for a title, such as `1 call` or `2 calls`."""
    return f"{number:,g} {singular if number == 1 else plural or singular + 's'}"
