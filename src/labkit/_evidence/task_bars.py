"""The upper half of a timeline: what each task was doing."""

import math
from collections.abc import Sequence
from itertools import groupby

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from labkit._errors import LabError
from labkit._evidence.record import Record, Try
from labkit._plots import colours
from labkit._plots.rows import draw_bars, label_rows

_LABELS = {
    "scheduled": "waiting (scheduled)",
    "queued": "queued",
    "running": "running",
    "failed": "ran and failed",
    "deferred": "deferred",
    "up_for_reschedule": "up_for_reschedule",
}


def rows_of(record: Record, task_ids: Sequence[str] | None) -> list[list[Try]]:
    """The tries of each task instance: by run, then by task as named or in the order they began."""
    known = sorted({each.task_id for each in record.tries})
    if task_ids is not None and (not task_ids or not set(task_ids) <= set(known)):
        raise LabError(f"`tasks` takes a list of this run's tasks: {', '.join(known)}.")
    began: dict[tuple[str, ...], float] = {}
    for each in record.tries:
        ready = _ready_at(each, record)
        for group in ((each.dag_id, each.run_id), (each.dag_id, each.run_id, each.task_id)):
            began[group] = min(began.get(group, math.inf), ready)
    named = {task_id: order for order, task_id in enumerate(dict.fromkeys(task_ids or known))}

    def place(each: Try) -> tuple[object, ...]:
        run, task = (each.dag_id, each.run_id), (each.dag_id, each.run_id, each.task_id)
        order = named[each.task_id] if task_ids else began[task]
        return began[run], run, order, task, each.map_index

    shown = [each for each in record.tries if each.task_id in named]
    return [list(tries) for _, tries in groupby(sorted(shown, key=place), key=place)]


def _ready_at(each: Try, record: Record) -> float:
    if record.stints_if_paused(each) and (phases := record.phases(each)):
        return phases[0][1]
    return each.scheduled or math.inf


def _phases(each: Try, record: Record) -> list[tuple[str, float, float]]:
    phases = record.phases(each)
    if each.state == "failed" and phases and phases[-1][0] == "running":
        phases[-1] = ("failed", *phases[-1][1:])
    return phases


def draw(
    axes: Axes, record: Record, rows: list[list[Try]], *, height: float, too_short: float = 0
) -> list[Artist]:
    """Returns the key to the colours, without waits of less than `too_short` seconds."""
    phases = [[bar for each in tries for bar in _phases(each, record)] for tries in rows]
    began = record.began
    bars = [
        [(colours.STATES[phase], start - began, end - began) for phase, start, end in row]
        for row in phases
    ]
    draw_bars(axes, bars, height=height)
    label_rows(axes, [tries[0] for tries in rows])
    drawn = {
        phase
        for row in phases
        for phase, start, end in row
        if phase not in ("scheduled", "queued") or end - start >= too_short
    }
    return [
        Patch(label=label, **colours.STATES[phase].area)
        for phase, label in _LABELS.items()
        if phase in drawn
    ]
