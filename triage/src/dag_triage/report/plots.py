"""The pictures of the HTML reports. No name from Airflow is in one: the tables have the names."""

import io
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dag_triage.history import UNLIMITED
from dag_triage.levels import Spread
from dag_triage.replay.forecast import RunForecast, SweepPoint
from dag_triage.report.colours import BLUE, HOLDERS, OLIVE, WAITING
from dag_triage.usage import BINS, PoolUsage

#: More points would hide each other, and make the file large.
MAX_POINTS = 2000
_LIMIT: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1.2}


def pool(usage: PoolUsage, start: float, end: float) -> str:
    figure = Figure(figsize=(10, 3.4))
    figure.subplots_adjust(left=0.07, right=0.99, top=0.89, bottom=0.17, hspace=0.15)
    slots, waiting = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    first, last = (date2num(datetime.fromtimestamp(each, UTC)) for each in (start, end))
    edges, series, below = np.linspace(first, last, BINS + 1), usage.series, np.zeros(BINS)
    for values, colour in zip(series.holders, HOLDERS, strict=False):
        slots.stairs(below + values, edges, baseline=below, fill=True, color=colour, linewidth=0)
        below = below + values
    if usage.uncertain_tries:
        look = {"facecolor": "white", "edgecolor": "grey", "hatch": "////", "linewidth": 0}
        top = below + series.uncertain
        slots.stairs(top, edges, baseline=below, fill=True, label="uncertain", **look)
    slots.stairs(series.peak, edges, color="black", linewidth=0.5, label="peak")
    highest = max(series.peak.max(), (below + series.uncertain).max(), 1)
    # The line of a much larger pool would flatten everything else.
    if usage.slots not in (None, UNLIMITED) and (usage.slots or 0) <= 4 * highest:
        slots.axhline(usage.slots or 0, label=f"size: {usage.slots}", **_LIMIT)
        highest = max(highest, usage.slots or 0)
    slots.set(ylabel="Slots in use", ylim=(0, highest * 1.08), xlim=(first, last))
    slots.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=3, frameon=False)
    waiting.stairs(series.waiting, edges, fill=True, color=WAITING)
    waiting.set(
        ylabel="Waiting", xlabel="Time (UTC)", ylim=(0, max(series.waiting.max(), 1) * 1.08)
    )
    locator = AutoDateLocator(tz=UTC, minticks=3)
    waiting.xaxis.set_major_locator(locator)
    waiting.xaxis.set_major_formatter(ConciseDateFormatter(locator, tz=UTC))
    for axes, ticks in ((slots, 4), (waiting, 2)):
        axes.yaxis.set_major_locator(MaxNLocator(ticks, integer=True))
    return _svg(figure)


def runs(rows: Sequence[RunForecast], *, with_prediction: bool) -> str:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    axes = figure.subplots()
    rows = rows[:: len(rows) // MAX_POINTS + 1]
    actual = np.array([row.actual_seconds for row in rows])
    unit, size = _unit(actual.max())
    points = [("replayed with no change", BLUE, "o", [row.baseline_seconds for row in rows])]
    if with_prediction:
        points.append(("predicted", OLIVE, "D", [row.predicted_seconds or 0 for row in rows]))
    for label, colour, marker, seconds in points:
        look: dict[str, Any] = {
            "marker": marker,
            "markersize": 6 if len(rows) < 100 else 3,
            "linestyle": "",
        }
        axes.plot(actual / size, np.array(seconds) / size, color=colour, label=label, **look)
    axes.axline((0, 0), slope=1, label="the same as the real time", **_LIMIT)
    axes.set(xlabel=f"Real time of each run ({unit})", ylabel=f"Replayed time ({unit})")
    axes.set(xlim=(0, None), ylim=(0, None))
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    return _svg(figure)


def sweep(points: Sequence[SweepPoint], past_size: int | None) -> str:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    sizes = [point.pool.slots for point in points]
    waits, times = figure.subplots(1, 2)
    _curves(waits, sizes, [point.pool.wait for point in points], "Wait for a slot")
    _curves(times, sizes, [point.run_seconds for point in points], "Time to finish a run")
    for axes in (waits, times):
        if past_size is not None and past_size != UNLIMITED:
            axes.axvline(past_size, label=f"size in the history: {past_size}", **_LIMIT)
    figure.legend(
        *waits.get_legend_handles_labels(), loc="outside upper right", ncols=4, frameon=False
    )
    return _svg(figure)


def _curves(axes: Axes, sizes: Sequence[int], spreads: Sequence[Spread | None], name: str) -> None:
    values = np.array([each or Spread(np.nan, np.nan, np.nan) for each in spreads])
    unit, size = _unit(np.nan_to_num(values).max())
    axes.plot(sizes, values[:, 1] / size, "s-", color=OLIVE, label="95th percentile")
    axes.plot(sizes, values[:, 0] / size, "o-", color=BLUE, label="median")
    axes.set(xlabel="Slots in the pool", ylabel=f"{name} ({unit})", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _unit(longest: float) -> tuple[str, int]:
    return ("s", 1) if longest < 300 else ("min", 60) if longest < 5 * 3600 else ("h", 3600)


def _svg(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    text = io.StringIO()
    # The browser's fonts keep the file small.
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()
