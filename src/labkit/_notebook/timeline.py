"""The course's main picture: what each task was doing, above what the API felt."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from itertools import cycle, groupby
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from labkit._errors import LabError
from labkit._evidence import load
from labkit._evidence.record import Record, Try

# From the Okabe-Ito palette, which readers with colour blindness can tell apart.
PHASES = {
    "waiting": ("#d0d0d0", "waiting (scheduled)"),
    "queued": ("#e69f00", "queued"),
    "running": ("#0072b2", "running"),
    "failed": ("#d55e00", "ran and failed"),
}
DAG_COLOURS = ("#56b4e9", "#009e73", "#cc79a7", "#f0e442")
#: Above this many rows, only each task is labelled, not each of its mapped instances.
LABELLED_ROWS = 10
STYLE: dict[Any, Any] = {
    "figure.facecolor": "white",
    "figure.dpi": 100,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "text.parse_math": False,
}


def show(record: Record, *, limit: int | str | None, title: str | None) -> None:
    if isinstance(limit, str) and limit not in {resize.pool for resize in record.resizes}:
        raise LabError(f"No pool was called {limit} in this run. Give a pool's name or a number.")
    rows = _rows(record)
    task_height = min(max(0.13 * len(rows), 1.3), 4.2)
    with plt.rc_context(STYLE):
        figure, (above, below) = plt.subplots(
            nrows=2,
            sharex=True,
            figsize=(9, task_height + 2.9),
            height_ratios=[task_height, 1.9],
            layout="constrained",
        )
        figure.suptitle(title or _finding(record, limit), x=0.01, ha="left", fontweight="bold")
        _draw_tasks(above, record, rows)
        _draw_load(below, record)
        _draw_limit(below, record, limit)
        below.set(xlim=(0, record.read_at - record.began), xlabel="seconds since the trigger")
        below.set_ylim(0, max(below.dataLim.y1, 1) * 1.12)
        if below.get_legend_handles_labels()[0]:
            below.legend(loc="upper left", bbox_to_anchor=(1, 1))
        plt.show()
        plt.close(figure)


def _finding(record: Record, limit: int | str | None) -> str:
    calls, workers = load.peak_calls(record.calls), load.peak_workers(record.calls)
    finding = f"At the peak, {calls} calls kept {workers} of the API's workers busy"
    if calls <= 1:
        finding = "The API never had more than one call" if calls else "No call reached the API"
    if isinstance(limit, int) and calls:
        return f"{finding}: {'over' if workers > limit else 'within'} the limit of {limit}"
    return finding


def _rows(record: Record) -> list[list[Try]]:
    """The tries of each task instance: by run, then by task in the order they began."""
    began: dict[tuple[str, ...], float] = {}
    for each in record.tries:
        for group in ((each.dag_id, each.run_id), (each.dag_id, each.run_id, each.task_id)):
            began[group] = min(began.get(group, math.inf), each.scheduled or math.inf)

    def place(each: Try) -> tuple[object, ...]:
        run, task = (each.dag_id, each.run_id), (each.dag_id, each.run_id, each.task_id)
        return began[run], run, began[task], task, each.map_index

    return [list(tries) for _, tries in groupby(sorted(record.tries, key=place), key=place)]


def _phases(each: Try, until: float) -> Iterator[tuple[str, float, float]]:
    ran = "failed" if each.state == "failed" else "running"
    marks = [("waiting", each.scheduled), ("queued", each.queued), (ran, each.start)]
    reached = [(phase, at) for phase, at in marks if at is not None]
    ends = [at for _, at in reached[1:]] + [each.end or until]
    for (phase, start), end in zip(reached, ends, strict=False):
        if end > start:
            yield phase, start, end


def _draw_tasks(axes: Axes, record: Record, rows: list[list[Try]]) -> None:
    drawn = {"waiting", "queued", "running"}
    for position, tries in enumerate(rows):
        for phase, start, end in (bar for t in tries for bar in _phases(t, record.read_at)):
            axes.barh(position, end - start, left=start - record.began, color=PHASES[phase][0])
            drawn.add(phase)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    _label_rows(axes, [tries[0] for tries in rows])
    key = [Patch(color=c, label=label) for phase, (c, label) in PHASES.items() if phase in drawn]
    axes.legend(handles=key, loc="upper left", bbox_to_anchor=(1, 1))


def _label_rows(axes: Axes, rows: list[Try]) -> None:
    runs = list(dict.fromkeys((row.dag_id, row.run_id) for row in rows))
    labels: dict[float, str] = {}
    for (dag_id, run_id, task_id), group in groupby(
        enumerate(rows), key=lambda item: (item[1].dag_id, item[1].run_id, item[1].task_id)
    ):
        members = list(group)
        siblings = [run for dag, run in runs if dag == dag_id]
        name = task_id
        if len(siblings) < len(runs):
            name = f"{dag_id}.{name}"
        if len(siblings) > 1:
            name = f"run {siblings.index(run_id) + 1}: {name}"
        first, last = members[0][0], members[-1][0]
        if len(rows) <= LABELLED_ROWS:
            labels |= {
                at: name if row.map_index < 0 else f"{name} [{row.map_index}]"
                for at, row in members
            }
        else:
            labels[(first + last) / 2] = f"{name} × {len(members)}" if last > first else name
        if first > 0:
            axes.axhline(first - 0.5, color="#888888", linewidth=0.5)
    axes.set_yticks(list(labels), list(labels.values()), fontsize=9)
    axes.tick_params(axis="y", length=0)


def _draw_load(axes: Axes, record: Record) -> None:
    moments = [level.at for level in load.levels(record.calls)] + [record.read_at]
    seconds = [moment - record.began for moment in moments]
    floor = [0] * len(moments)
    callers = dict.fromkeys(call.dag_id for call in record.calls)
    for dag_id, colour in zip(callers, cycle(DAG_COLOURS)):
        own = load.levels(call for call in record.calls if call.dag_id == dag_id)
        starts, workers = [level.at for level in own], [0] + [level.workers for level in own]
        top = [
            base + workers[bisect_right(starts, at)]
            for base, at in zip(floor, moments, strict=True)
        ]
        label = dag_id or "outside any task"
        axes.fill_between(seconds, floor, top, step="post", color=colour, linewidth=0, label=label)
        floor = top
    axes.set_ylabel("API workers busy")
    axes.yaxis.set_major_locator(MaxNLocator(nbins=5, integer=True, steps=[1, 2, 4, 8, 10]))


def _draw_limit(axes: Axes, record: Record, limit: int | str | None) -> None:
    if limit is None:
        return
    if isinstance(limit, str):
        steps = [(each.at, each.slots) for each in record.resizes if each.pool == limit]
    else:
        steps = [(record.began, limit)]
    steps.append((record.read_at, steps[-1][1]))
    axes.step(
        [at - record.began for at, _ in steps],
        [math.nan if size < 0 else size for _, size in steps],
        where="post",
        color="black",
        linestyle="--",
        linewidth=1.4,
        clip_on=False,
        label="slots in the pool" if isinstance(limit, str) else f"limit: {limit}",
    )
