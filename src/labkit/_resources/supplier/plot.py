"""One sensor's pokes, and the arrival of the files that it asked for."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes

from labkit._plots import colours, style
from labkit._resources.calls import Call

_FILE = colours.series(1)
_MARKS = {
    404: ("poke: not found", "o", "white"),
    503: ("poke: error", "X", colours.ALARM.colour),
    200: ("poke: found", "o", _FILE.colour),
}


def draw(
    axes: Axes,
    row: int,
    pokes: Sequence[Call],
    arrivals: Mapping[str, float],
    *,
    began: float,
    limit: float | None,
) -> None:
    """`limit` is seconds after the first poke."""
    across = [row - 0.48, row + 0.48]
    for file in {poke.file for poke in pokes if poke.file in arrivals}:
        at = arrivals[file] - began
        axes.plot([at, at], across, label="the file arrives", **_FILE.line)
    for status, (label, marker, colour) in _MARKS.items():
        if times := [poke.start - began for poke in pokes if poke.status == status]:
            rows = [row] * len(times)
            axes.plot(times, rows, marker, mfc=colour, mec="black", ms=7, zorder=3, label=label)
    if limit is not None and pokes:
        at = pokes[0].start - began + limit
        axes.plot([at, at], across, label=f"{limit:g} s after the first poke", **style.LIMIT)
