"""A timeline of sensors: each try and poke, the delays between tries, and the count."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from labkit._evidence import task_bars
from labkit._evidence.record import Record, Try
from labkit._plots import style
from labkit._resources.calls import Call
from labkit._resources.supplier import plot as supplier_plot

#: Every start has a short wait. One below this share of the time axis gets no key.
_VISIBLE = 0.06
_KEYS_IN_A_ROW = 6


def show(record: Record, rows: list[list[Try]], limit: float | None, title: str | None) -> None:
    by_instance = defaultdict(list)
    for poke in record.pokes:
        by_instance[poke.identity[:4]].append(poke)
    pokes = [by_instance[tries[0].identity[:4]] for tries in rows]
    sensors = style.counted(sum(map(bool, pokes)), "sensor")
    poked = style.counted(sum(map(len, pokes)), "poke")
    tried = sum(len(tries) for tries, made in zip(rows, pokes, strict=True) if made)
    finding = f"{sensors} made {poked} in {style.counted(tried, 'try', 'tries')}"
    with style.picture(title or finding, height=1.65 + min(0.4 * len(rows), 6)) as figure:
        axes = figure.subplots()
        ended = max(each.end or record.read_at for tries in rows for each in tries)
        seconds = (ended - record.began) * 1.03
        key = task_bars.draw(axes, record, rows, height=0.55, too_short=seconds * _VISIBLE)
        for position, tries in enumerate(rows):
            _draw_row(axes, position, record, tries, pokes[position], limit)
        axes.set(xlim=(0, seconds), xlabel="seconds since the trigger")
        # A file can arrive, or a limit can pass, after the last try has ended.
        marks = [line for line in axes.get_lines() if np.nanmin(line.get_xdata()) <= seconds]
        first = {line.get_label(): line for line in reversed(marks)}.values()
        _label_above(axes, [line for line in first if _is_vertical(line)], seconds)
        key += [line for line in first if not _is_vertical(line)][::-1]
        columns = math.ceil(len(key) / math.ceil(len(key) / _KEYS_IN_A_ROW)) if key else 1
        figure.legend(handles=key, loc="outside lower center", ncols=columns)


def _is_vertical(line: Line2D) -> bool:
    return bool(np.nanmin(line.get_ydata()) < np.nanmax(line.get_ydata()))


def _label_above(axes: Axes, lines: list[Line2D], seconds: float) -> None:
    """A name above its line is easier to read than another key."""
    named = sorted((float(np.min(line.get_xdata())), str(line.get_label())) for line in lines)
    are_close = len(named) == 2 and named[1][0] - named[0][0] < 0.3 * seconds
    for number, (at, label) in enumerate(named):
        side = ("right", "left")[number] if are_close else "center"
        place = axes.get_xaxis_transform()
        axes.text(at, 1.01, label, transform=place, ha=side, va="bottom", fontsize=9)


def _draw_row(
    axes: Axes, row: int, record: Record, tries: list[Try], pokes: list[Call], limit: float | None
) -> None:
    # One line holds all the delays of a row, with a NaN for each gap.
    if times := [at for delay in _retry_delays(record, tries) for at in (*delay, math.nan)]:
        axes.plot(times, [row] * len(times), ":", color="black", snap=True, label="retry_delay")
    supplier_plot.draw(axes, row, pokes, record.arrivals, began=record.began, limit=limit)
    counts = [style.counted(len(tries), "try", "tries")]
    if pokes:
        counts.append(style.counted(len(pokes), "poke"))
    axes.annotate(
        f"{', '.join(counts)}: {tries[-1].state or 'not ready'}",
        (1.01, row),
        xycoords=("axes fraction", "data"),
        va="center",
        fontsize=9,
    )


def _retry_delays(record: Record, tries: list[Try]) -> Iterator[tuple[float, float]]:
    for failed, following in pairwise(tries):
        if failed.end and (phases := record.phases(following)):
            yield failed.end - record.began, phases[0][1] - record.began
