"""The course's main picture: what each task was doing, above what the resource felt."""

import contextlib
import math
from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes

from labkit._errors import LabError
from labkit._evidence.record import Record, Try
from labkit._plots import colours, pokes, style, tasks, warehouse
from labkit._resources.databases import connections
from labkit._resources.inventory import load

Limit = float | str | None


def show(
    record: Record, *, limit: Limit, title: str | None, task_ids: Sequence[str] | None
) -> None:
    if isinstance(limit, str) and limit not in {resize.pool for resize in record.resizes}:
        raise LabError(f"No pool was called {limit} in this run. Give a pool's name or a number.")
    if record.warehouse.queries:
        _on_the_models_clock(record, limit, title)
        return
    rows = tasks.rows_of(record, task_ids)
    if record.pokes and all(call.path.startswith("/supplier/") for call in record.calls):
        pokes.show(record, rows, None if isinstance(limit, str) else limit, title)
        return
    if not record.connections and not record.calls:
        _tasks_alone(record, rows, title or "No call reached a resource")
        return
    if record.connections:
        peak = connections.peak(record.connections)
        finding, draw = f"At the peak, the tasks held {peak} connections", _draw_connections
    elif any(call.path.startswith("/billing/") for call in record.calls):
        refused = sum(call.status == 429 for call in record.calls)
        finding, draw = f"The API refused {refused} of {len(record.calls)} calls", _draw_answers
    else:
        finding, draw = _inventory_finding(record, limit), _draw_workers
    with _two_panels(title or finding, len(rows)) as (above, below):
        tasks.draw(above, record, rows)
        _draw_limit(below, record, limit)
        draw(below, record)
        below.set(xlim=(0, record.read_at - record.began), xlabel="seconds since the trigger")


def _tasks_alone(record: Record, rows: list[list[Try]], title: str) -> None:
    with style.picture(title, height=_height(len(rows)) + 1.2) as figure:
        axes = figure.subplots()
        tasks.draw(axes, record, rows)
        axes.set(xlim=(0, record.read_at - record.began), xlabel="seconds since the trigger")


def _on_the_models_clock(record: Record, limit: Limit, title: str | None) -> None:
    history = record.warehouse
    if isinstance(limit, str):
        limit = [each.slots for each in record.resizes if each.pool == limit][-1]
    finding = f"{len(history.queries)} queries, {history.now:g} minutes, ${history.bill.cost:.2f}"
    with _two_panels(title or finding, len(history.queries)) as (above, below):
        warehouse.draw(above, below, history, limit)


def _height(rows: int) -> float:
    return min(1.3 + 0.11 * max(rows - 6, 0), 4.2)


@contextlib.contextmanager
def _two_panels(title: str, rows: int) -> Iterator[tuple[Axes, Axes]]:
    height = _height(rows)
    with style.picture(title, height=height + 2.9) as figure:
        above, below = figure.subplots(nrows=2, sharex=True, height_ratios=[height, 1.9])
        yield above, below


def _inventory_finding(record: Record, limit: Limit) -> str:
    calls, workers = load.peak_calls(record.calls), load.peak_workers(record.calls)
    finding = f"At the peak, {calls} calls kept {workers} of the API's workers busy"
    if calls <= 1:
        finding = "The API never had more than one call"
    if isinstance(limit, int | float):
        return f"{finding}: {'over' if workers > limit else 'within'} the limit of {limit}"
    return finding


def _span(record: Record, start: float, end: float | None, amount: int) -> style.Span:
    return start - record.began, (end or record.read_at) - record.began, amount


def _draw_workers(axes: Axes, record: Record) -> None:
    callers = dict.fromkeys(call.dag_id for call in record.calls)
    layers = {
        (dag_id or "outside any task", colours.series(number)): [
            _span(record, c.start, c.end, c.workers) for c in record.calls if c.dag_id == dag_id
        ]
        for number, dag_id in enumerate(callers)
    }
    style.stack(axes, layers)
    style.finish_counts(axes, "API workers busy")


def _draw_connections(axes: Axes, record: Record) -> None:
    held = [each for each in record.connections if each.state != connections.WAITING]
    several = len({each.database for each in held}) > 1
    names = {each: each.database if several else each.task_id for each in held}
    layers = {
        (name, colours.series(number)): [
            _span(record, c.start, c.end, 1) for c in held if names[c] == name
        ]
        for number, name in enumerate(sorted(set(names.values())))
    }
    layers["waiting in PgBouncer", colours.WAITING_IN_A_RESOURCE] = [
        _span(record, each.start, each.end, 1) for each in record.connections if each not in names
    ]
    style.stack(axes, layers)
    style.finish_counts(axes, "connections")


def _draw_answers(axes: Axes, record: Record) -> None:
    end = record.read_at - record.began
    answers = {
        "answered": range(200, 300),
        "refused (429)": [429],
        "server error (5xx)": range(500, 600),
    }
    for number, (label, statuses) in enumerate(answers.items()):
        if times := sorted(c.start - record.began for c in record.calls if c.status in statuses):
            counts = [*range(len(times) + 1), len(times)]
            line = colours.series(number).line
            axes.step([0, *times, end], counts, where="post", label=label, **line)
    style.finish_counts(axes, "calls so far")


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
