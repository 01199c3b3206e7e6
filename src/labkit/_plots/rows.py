"""A panel with one row for each task instance or query: its bars and its labels."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Protocol

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from labkit._plots.colours import Look

#: Above this many rows, only each task is labelled, not each of its mapped instances.
LABELLED_ROWS = 10
_RECTANGLE = [Path.MOVETO, Path.LINETO, Path.LINETO, Path.LINETO, Path.CLOSEPOLY]

#: A look, a start and an end.
Bar = tuple[Look, float, float]


class OfTask(Protocol):
    """What a row's label is made from. The fields are None for work from outside Airflow."""

    @property
    def dag_id(self) -> str | None: ...
    @property
    def run_id(self) -> str | None: ...
    @property
    def task_id(self) -> str | None: ...
    @property
    def map_index(self) -> int | None: ...


def draw_bars(axes: Axes, rows: Sequence[Iterable[Bar]], *, height: float) -> None:
    """The first row is at the top. A bar covers the earlier bars of its row."""
    # An artist costs about a millisecond, so the bars of one look share one path.
    layers: dict[int, dict[Look, list[tuple[float, float]]]] = defaultdict(dict)
    for row, bars in enumerate(rows):
        top, bottom = row - height / 2, row + height / 2
        layer, reached = 0, -math.inf
        for look, start, end in bars:
            left, right = sorted((start, end))
            layer += left < reached
            reached = right
            corners = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
            layers[layer].setdefault(look, []).extend(corners)
    for outlines in layers.values():
        for look, corners in outlines.items():
            path = Path(corners, _RECTANGLE * (len(corners) // len(_RECTANGLE)))
            # matplotlib aligns a long path with the pixels only when it is asked to.
            axes.add_artist(PathPatch(path, snap=True, **look.area))
    axes.set_ylim(len(rows) - 0.4, -0.6)


def label_rows(axes: Axes, rows: Sequence[OfTask]) -> None:
    """Name each task, and draw a line between one task and the next."""
    runs: dict[str | None, dict[str | None, int]] = defaultdict(dict)
    for row in rows:
        runs[row.dag_id].setdefault(row.run_id, len(runs[row.dag_id]) + 1)
    labels: dict[float, str] = {}
    borders = []
    for (dag_id, run_id, task_id), group in groupby(
        enumerate(rows), key=lambda item: (item[1].dag_id, item[1].run_id, item[1].task_id)
    ):
        members = list(group)
        name = task_id or "outside Airflow"
        if dag_id and len(runs) > 1:
            name = f"{dag_id}.{name}"
        if len(runs[dag_id]) > 1:
            name = f"run {runs[dag_id][run_id]}: {name}"
        first, last = members[0][0], members[-1][0]
        if len(rows) <= LABELLED_ROWS:
            labels |= {
                at: name if row.map_index in (None, -1) else f"{name} [{row.map_index}]"
                for at, row in members
            }
        else:
            labels[(first + last) / 2] = f"{name} × {len(members)}" if last > first else name
        if first > 0:
            borders.append([(0, first - 0.5), (1, first - 0.5)])
    lines = LineCollection(borders, colors="#888888", linewidths=0.5, capstyle="projecting")
    lines.set_transform(axes.get_yaxis_transform())
    axes.add_collection(lines, autolim=False)
    axes.set_yticks(list(labels), list(labels.values()), fontsize=9)
    axes.tick_params(axis="y", length=0)
