"""The course's main picture: what each task was doing, above the load on the resource."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from labkit._errors import LabError
from labkit._evidence import sensor_timeline, task_bars
from labkit._evidence.record import Record, Try
from labkit._plots import colours, style
from labkit._plots.rows import draw_bars
from labkit._resources.billing import plot as billing_plot
from labkit._resources.databases import plot as databases_plot
from labkit._resources.inventory import plot as inventory_plot
from labkit._resources.warehouse import plot as warehouse_plot

Limit = float | str | None

#: The gate holds a call for this long only if the notebook pauses between `trigger` and `wait`.
PAUSE_SECONDS = 30
_BAR_HEIGHT = 0.8
# Only dots, so that the colour of the state shows between them.
_BEFORE_FIRST_CALL = colours.Look("none", hatch="....")


def show(
    record: Record, *, limit: Limit, title: str | None, task_ids: Sequence[str] | None
) -> None:
    if isinstance(limit, str) and limit not in {resize.pool for resize in record.resizes}:
        raise LabError(f"No pool was called {limit} in this run. Give a pool's name or a number.")
    if record.warehouse.queries:
        _on_the_models_clock(record, limit, title)
        return
    rows = task_bars.rows_of(record, task_ids)
    number = None if isinstance(limit, str) else limit
    if record.pokes and all(call.path.startswith("/supplier/") for call in record.calls):
        sensor_timeline.show(record, rows, number, title)
        return
    if not record.connections and not record.calls:
        _tasks_alone(record, rows, title or _tasks_alone_title(record))
        return
    start_ups: list[list[tuple[float, float]]] = []
    pauses: list[tuple[float, float]] = []
    if record.connections:
        finding = databases_plot.title(record.connections)
        draw = partial(databases_plot.draw, connections=record.connections)
    elif any(call.path.startswith("/billing/") for call in record.calls):
        finding = billing_plot.title(record.calls)
        draw = partial(billing_plot.draw, calls=record.calls)
    else:
        finding = inventory_plot.title(record.calls, number)
        draw = partial(inventory_plot.draw, calls=record.calls)
        start_ups, pauses = before_first_calls(record, rows), long_pauses(record)
    with _two_panels(title or finding, len(rows)) as (above, below):
        _draw_tasks(above, record, rows, start_ups)
        _draw_limit(below, record, limit)
        draw(below, began=record.began, now=record.read_at)
        below.set(xlim=(0, record.read_at - record.began), xlabel="seconds since the trigger")
        if pauses:
            _shorten(above, below, pauses, record.read_at - record.began)


def before_first_calls(record: Record, rows: list[list[Try]]) -> list[list[tuple[float, float]]]:
    """For each row, the seconds from each try's start to its first call.

    A try that was deferred or rescheduled is left out, because its row has a later start.
    """
    latest_first = sorted(record.calls, key=lambda call: -call.start)
    first = {call.identity: call.start for call in latest_first}
    return [
        [
            (each.start - record.began, first[each.identity] - record.began)
            for each in tries
            if each.start is not None
            and first.get(each.identity, -math.inf) > each.start
            and not record.stints_if_paused(each)
        ]
        for tries in rows
    ]


def long_pauses(record: Record) -> list[tuple[float, float]]:
    """The long periods in which the gate held a call, and nothing else happened."""
    moments = {record.began, record.read_at, *(each.at for each in record.resizes)}
    for each in record.tries:
        moments.update(at for at in (each.scheduled, each.queued, each.start, each.end) if at)
    moments.update(at for call in record.calls for at in (call.start, call.end) if at)
    moments.update(at for stint in record.stints for at in (stint.start, stint.end))
    held = [call for call in record.calls if call.released == "settled"]
    return [
        (start - record.began, end - record.began)
        for start, end in pairwise(sorted(moments))
        if end - start >= PAUSE_SECONDS
        and any(call.start <= start and end <= (call.end or end) for call in held)
    ]


def _shorten(above: Axes, below: Axes, pauses: list[tuple[float, float]], seconds: float) -> None:
    """Draw each pause as a narrow pale band, so that the rest of the run can still be read."""
    paused = sum(end - start for start, end in pauses)
    band = max(seconds - paused, 1) / 8
    real = [0, *(at for pause in pauses for at in pause), seconds]
    widths = np.diff(real).astype(float)
    widths[1::2] = band
    drawn = np.concatenate([[0], widths.cumsum()])
    below.set_xscale(
        "function",
        functions=(lambda at: np.interp(at, real, drawn), lambda at: np.interp(at, drawn, real)),
    )
    step = np.diff(MaxNLocator(nbins=6, steps=[1, 2, 5, 10]).tick_values(0, drawn[-1]))[0]
    below.set_xticks(
        [
            at
            for start, end in zip(real[::2], real[1::2], strict=True)
            for at in np.arange(math.ceil(start / step) * step, end, step)
        ]
    )
    for start, end in pauses:
        for axes in (above, below):
            axes.axvspan(start, end, color="white", alpha=0.4, linewidth=0, zorder=2.5)
    below.set(
        xlim=(0, seconds),
        xlabel="seconds since the trigger\n"
        f"Pale band, not to scale: the lab's gate held the calls for {paused:,.0f} s",
    )


def _tasks_alone_title(record: Record) -> str:
    tasks = style.counted(record.peak_tasks, "task")
    return f"No task called a resource, and at most {tasks} ran at a time"


def _tasks_alone(record: Record, rows: list[list[Try]], title: str) -> None:
    with style.picture(title, height=_height(len(rows)) + 1.2) as figure:
        axes = figure.subplots()
        _draw_tasks(axes, record, rows)
        axes.set(xlim=(0, record.read_at - record.began), xlabel="seconds since the trigger")


def _on_the_models_clock(record: Record, limit: Limit, title: str | None) -> None:
    history = record.warehouse
    if isinstance(limit, str):
        limit = [each.slots for each in record.resizes if each.pool == limit][-1]
    with _two_panels(title or warehouse_plot.title(history), len(history.queries)) as (
        above,
        below,
    ):
        warehouse_plot.draw(above, below, history, limit)


def _height(rows: int) -> float:
    return min(1.3 + 0.11 * max(rows - 6, 0), 4.2)


@contextlib.contextmanager
def _two_panels(title: str, rows: int) -> Iterator[tuple[Axes, Axes]]:
    height = _height(rows)
    with style.picture(title, height=height + 2.9) as figure:
        above, below = figure.subplots(nrows=2, sharex=True, height_ratios=[height, 1.9])
        yield above, below


def _draw_tasks(
    axes: Axes,
    record: Record,
    rows: list[list[Try]],
    start_ups: Sequence[list[tuple[float, float]]] = (),
) -> None:
    key = task_bars.draw(axes, record, rows, height=_BAR_HEIGHT)
    if any(start_ups):
        bars = [[(_BEFORE_FIRST_CALL, *span) for span in row] for row in start_ups]
        draw_bars(axes, bars, height=_BAR_HEIGHT)
        look = replace(_BEFORE_FIRST_CALL, colour=colours.STATES["running"].colour)
        key.append(Patch(label="running, no call yet", **look.area))
    axes.legend(handles=key, loc="upper left", bbox_to_anchor=(1, 1))


def _draw_limit(axes: Axes, record: Record, limit: Limit) -> None:
    if limit is None:
        return
    steps: list[tuple[float, float]]
    if isinstance(limit, str):
        steps = [(each.at, each.slots) for each in record.resizes if each.pool == limit]
    else:
        steps = [(record.began, limit)]
    steps.append((record.read_at, steps[-1][1]))
    axes.step(
        [at - record.began for at, _ in steps],
        [math.nan if size < 0 else size for _, size in steps],
        where="post",
        clip_on=False,
        zorder=3,
        label="slots in the pool" if isinstance(limit, str) else f"limit: {limit}",
        **style.LIMIT,
    )
