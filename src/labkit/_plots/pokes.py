"""A timeline of sensors: each try and poke, the delays between tries, and the count."""

from itertools import pairwise

from matplotlib.axes import Axes

from labkit._evidence.record import Record, Try
from labkit._plots import colours, style, tasks
from labkit._resources.calls import Call

_FILE = colours.series(1)
_MARKS = {
    404: ("poke: not yet", "o", "white"),
    503: ("poke: error", "X", colours.ALARM.colour),
    200: ("poke: found", "o", _FILE.colour),
}


def show(record: Record, rows: list[list[Try]], limit: float | None, title: str | None) -> None:
    pokes = [[poke for poke in record.pokes if _same_task(poke, tries[0])] for tries in rows]
    finding = f"{_count(sum(map(len, pokes)), 'poke')} in {_count(sum(map(len, rows)), 'try')}"
    with style.picture(title or finding, height=1.65 + min(0.4 * len(rows), 6)) as figure:
        axes = figure.subplots()
        key = tasks.draw_bars(axes, record, rows, height=0.55)
        for position, tries in enumerate(rows):
            _draw_row(axes, position, record, tries, pokes[position], limit)
        ended = max(each.end or record.read_at for tries in rows for each in tries)
        axes.set(xlim=(0, (ended - record.began) * 1.03), xlabel="seconds since the trigger")
        handles, labels = axes.get_legend_handles_labels()
        key = [*key, *dict(zip(labels, handles, strict=True)).values()]
        figure.legend(handles=key, loc="outside lower center", ncols=min(len(key), 6))


def _draw_row(
    axes: Axes, row: int, record: Record, tries: list[Try], pokes: list[Call], limit: float | None
) -> None:
    began, across = record.began, [row - 0.48, row + 0.48]
    for failed, following in pairwise(tries):
        stints = record.stints_if_paused(following)
        if failed.end and (back := stints[0].start if stints else following.scheduled):
            delay = [failed.end - began, back - began]
            axes.plot(delay, [row, row], ":", color="black", label="retry_delay")
    for file in {poke.file for poke in pokes} & set(record.arrivals):
        at = record.arrivals[file] - began
        axes.plot([at, at], across, label="the file arrives", **_FILE.line)
    for status, (label, marker, colour) in _MARKS.items():
        if times := [poke.start - began for poke in pokes if poke.status == status]:
            rows = [row] * len(times)
            axes.plot(times, rows, marker, mfc=colour, mec="black", ms=7, zorder=3, label=label)
    if limit is not None and pokes:
        at = pokes[0].start - began + limit
        label = f"{limit:g} s after the first poke"
        axes.plot([at, at], across, label=label, **style.LIMIT)
    counts = [_count(len(tries), "try"), *([_count(len(pokes), "poke")] if pokes else [])]
    axes.annotate(
        f"{', '.join(counts)}: {tries[-1].state or 'not ready'}",
        (1.01, row),
        xycoords=("axes fraction", "data"),
        va="center",
        fontsize=9,
    )


def _same_task(poke: Call, each: Try) -> bool:
    return poke.identity[:4] == each.identity[:4]


def _count(number: int, thing: str) -> str:
    return f"{number} {thing if number == 1 else thing.replace('y', 'ie') + 's'}"
