"""The course's main picture: what each task was doing, above the load on the resource."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from functools import partial

from matplotlib.axes import Axes

from labkit._errors import LabError
from labkit._evidence import sensor_timeline, task_bars
from labkit._evidence.record import Record, Try
from labkit._plots import style
from labkit._resources.billing import plot as billing_plot
from labkit._resources.databases import plot as databases_plot
from labkit._resources.inventory import plot as inventory_plot
from labkit._resources.warehouse import plot as warehouse_plot

Limit = float | str | None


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
    if record.connections:
        finding = databases_plot.title(record.connections)
        draw = partial(databases_plot.draw, connections=record.connections)
    elif any(call.path.startswith("/billing/") for call in record.calls):
        finding = billing_plot.title(record.calls)
        draw = partial(billing_plot.draw, calls=record.calls)
    else:
        finding = inventory_plot.title(record.calls, number)
        draw = partial(inventory_plot.draw, calls=record.calls)
    with _two_panels(title or finding, len(rows)) as (above, below):
        _draw_tasks(above, record, rows)
        _draw_limit(below, record, limit)
        draw(below, began=record.began, now=record.read_at)
        below.set(xlim=(0, record.read_at - record.began), xlabel="seconds since the trigger")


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


def _draw_tasks(axes: Axes, record: Record, rows: list[list[Try]]) -> None:
    key = task_bars.draw(axes, record, rows, height=0.8)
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
