"""The upper half of a timeline: what each task was doing."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from labkit._errors import LabError
from labkit._evidence.record import Record, Try
from labkit._plots import colours
from labkit._resources.warehouse.history import Query

_LABELS = {
    "scheduled": "waiting (scheduled)",
    "queued": "queued",
    "running": "running",
    "failed": "ran and failed",
    "deferred": "deferred",
    "up_for_reschedule": "up_for_reschedule",
}
#: Above this many rows, only each task is labelled, not each of its mapped instances.
LABELLED_ROWS = 10


def rows_of(record: Record, task_ids: Sequence[str] | None) -> list[list[Try]]:
    """The tries of each task instance: by run, then by task as named or in the order they began."""
    known = sorted({each.task_id for each in record.tries})
    if task_ids is not None and (not task_ids or not set(task_ids) <= set(known)):
        raise LabError(f"`tasks` takes a list of this run's tasks: {', '.join(known)}.")
    began: dict[tuple[str, ...], float] = {}
    for each in record.tries:
        for group in ((each.dag_id, each.run_id), (each.dag_id, each.run_id, each.task_id)):
            began[group] = min(began.get(group, math.inf), each.scheduled or math.inf)

    def place(each: Try) -> tuple[object, ...]:
        run, task = (each.dag_id, each.run_id), (each.dag_id, each.run_id, each.task_id)
        order = task_ids.index(each.task_id) if task_ids else began[task]
        return began[run], run, order, task, each.map_index

    shown = [each for each in record.tries if each.task_id in (task_ids or known)]
    return [list(tries) for _, tries in groupby(sorted(shown, key=place), key=place)]


def _phases(each: Try, record: Record) -> Iterator[tuple[str, float, float]]:
    if stints := record.stints_if_paused(each):
        for stint in stints:
            failed = each.state == "failed" and stint is stints[-1] and stint.state == "running"
            yield "failed" if failed else stint.state, stint.start, stint.end
        return
    ran = "failed" if each.state == "failed" else "running"
    marks = [("scheduled", each.scheduled), ("queued", each.queued), (ran, each.start)]
    reached = [(phase, at) for phase, at in marks if at is not None]
    ends = [at for _, at in reached[1:]] + [each.end or record.read_at]
    for (phase, start), end in zip(reached, ends, strict=False):
        if end > start:
            yield phase, start, end


def draw(axes: Axes, record: Record, rows: list[list[Try]]) -> None:
    key = draw_bars(axes, record, rows, height=0.8)
    axes.legend(handles=key, loc="upper left", bbox_to_anchor=(1, 1))


def draw_bars(axes: Axes, record: Record, rows: list[list[Try]], *, height: float) -> list[Artist]:
    """Returns the key to their colours."""
    drawn = set()
    for position, tries in enumerate(rows):
        for phase, start, end in (bar for t in tries for bar in _phases(t, record)):
            area = colours.STATES[phase].area
            axes.barh(position, end - start, height, start - record.began, **area)
            drawn.add(phase)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    label_rows(axes, [tries[0] for tries in rows])
    return [
        Patch(label=label, **colours.STATES[phase].area)
        for phase, label in _LABELS.items()
        if phase in drawn
    ]


def label_rows(axes: Axes, rows: Sequence[Try | Query]) -> None:
    runs = list(dict.fromkeys((row.dag_id, row.run_id) for row in rows))
    labels: dict[float, str] = {}
    for (dag_id, run_id, task_id), group in groupby(
        enumerate(rows), key=lambda item: (item[1].dag_id, item[1].run_id, item[1].task_id)
    ):
        members = list(group)
        siblings = [run for dag, run in runs if dag == dag_id]
        name = task_id or "outside Airflow"
        if dag_id and len(siblings) < len(runs):
            name = f"{dag_id}.{name}"
        if len(siblings) > 1:
            name = f"run {siblings.index(run_id) + 1}: {name}"
        first, last = members[0][0], members[-1][0]
        if len(rows) <= LABELLED_ROWS:
            labels |= {
                at: name if row.map_index in (None, -1) else f"{name} [{row.map_index}]"
                for at, row in members
            }
        else:
            labels[(first + last) / 2] = f"{name} × {len(members)}" if last > first else name
        if first > 0:
            axes.axhline(first - 0.5, color="#888888", linewidth=0.5)
    axes.set_yticks(list(labels), list(labels.values()), fontsize=9)
    axes.tick_params(axis="y", length=0)
