"""Who held each slot of a pool, above the tasks that waited for one."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from labkit._evidence.record import Record
from labkit._plots import colours, style
from labkit._plots.rows import Bar, draw_bars

#: More looks than this cannot be told apart.
MAX_HOLDERS = 8
#: A pool with more slots than this is drawn only as far as it was used.
MAX_EMPTY_SLOTS = 32
_OTHERS = "other tasks"
_MAX_TITLE = 85


class Hold(NamedTuple):
    """Times are seconds into the run."""

    start: float
    end: float
    slots: int
    holder: str


def holds(run: Record, everyone: Record, pool: str, *, include_deferred: bool) -> list[Hold]:
    """`everyone` has the tries of every run that used the pool meanwhile."""
    own = {(each.dag_id, each.run_id) for each in run.tries}
    own_dags = {dag_id for dag_id, _ in own}
    found = []
    for each in (each for each in everyone.tries if each.pool == pool):
        holder = f"{each.dag_id}.{each.task_id}"
        if each.dag_id in own_dags and (each.dag_id, each.run_id) not in own:
            holder += " (another run)"
        spans = list(everyone.holding_slots(each))
        if include_deferred:
            stints = everyone.stints_if_paused(each)
            spans += [(stint.start, stint.end) for stint in stints if stint.state == "deferred"]
        for start, end in spans:
            start, end = max(start, run.began), min(end, run.read_at)
            if start < end:
                found.append(Hold(start - run.began, end - run.began, each.pool_slots, holder))
    return sorted(found)


def slots(ordered: Sequence[Hold]) -> list[list[Hold]]:
    """Airflow only counts slots. Here each hold takes the lowest that are free."""
    rows: list[list[Hold]] = []
    free: list[int] = []
    taken: list[tuple[float, int]] = []
    for hold in ordered:
        while taken and taken[0][0] <= hold.start:
            heapq.heappush(free, heapq.heappop(taken)[1])
        for _ in range(hold.slots):
            if not free:
                free.append(len(rows))
                rows.append([])
            rows[number := heapq.heappop(free)].append(hold)
            heapq.heappush(taken, (hold.end, number))
    return rows


def waits(run: Record) -> Iterator[tuple[str, style.Span]]:
    """Each stretch that a try was `scheduled`, with its pool."""
    for each in run.tries:
        for state, start, end in run.phases(each):
            if state == "scheduled":
                yield each.pool, (start - run.began, end - run.began, 1)


def most_waited_for(run: Record) -> str:
    seconds = dict.fromkeys(sorted({each.pool for each in run.tries}), 0.0)
    for pool, (start, end, _) in waits(run):
        seconds[pool] += end - start
    return max(seconds, key=seconds.__getitem__, default="default_pool")


def _title(pool: str, holder: str, share: float) -> str:
    """Long names are shortened in the middle. The legend has the holder's whole name."""
    words = f" had {share:.0%} of the used slot time in "
    pool = _shortened(pool, max(24, _MAX_TITLE - len(words) - len(holder)))
    return f"{_shortened(holder, _MAX_TITLE - len(words) - len(pool))}{words}{pool}"


def _shortened(name: str, length: int) -> str:
    if len(name) <= length:
        return name
    start = (length - 1) // 2
    return f"{name[:start]}…{name[start + 1 - length :]}"


def show(run: Record, pool: str, held: Sequence[Hold], title: str | None) -> None:
    shares: dict[str, float] = defaultdict(float)
    for hold in held:
        shares[hold.holder] += hold.slots * (hold.end - hold.start)
    ranked = Counter(shares).most_common()
    finding = f"No task held a slot of {pool}"
    if ranked:
        share = ranked[0][1] / sum(shares.values())
        finding = _title(pool, ranked[0][0], share)
    with style.picture(title or finding, height=4.6) as figure:
        above, below = figure.subplots(nrows=2, sharex=True, height_ratios=[2.6, 1.2])
        _draw_slots(above, run, pool, slots(held), [holder for holder, _ in ranked])
        spans = [span for name, span in waits(run) if name == pool]
        style.stack(below, {("waiting (scheduled)", colours.STATES["scheduled"]): spans})
        style.finish_counts(below, "tasks in this run")
        below.set(xlim=(0, run.read_at - run.began), xlabel="seconds since the trigger")


def _draw_slots(
    axes: Axes, run: Record, pool: str, rows: list[list[Hold]], holders: Sequence[str]
) -> None:
    looks = {name: colours.series(number) for number, name in enumerate(holders[:MAX_HOLDERS])}
    if len(holders) > MAX_HOLDERS:
        looks[_OTHERS] = colours.series(MAX_HOLDERS)
    bars: list[list[Bar]] = [
        [(looks.get(hold.holder) or looks[_OTHERS], hold.start, hold.end) for hold in row]
        for row in rows
    ]
    # Row 0 stays empty, so that a row's number is its slot's.
    draw_bars(axes, [[], *bars], height=0.8)
    key = [Patch(label=name, **look.area) for name, look in looks.items()]
    sizes = [(max(each.at - run.began, 0), each.slots) for each in run.resizes if each.pool == pool]
    shown = [size for _, size in sizes if 0 <= size <= max(MAX_EMPTY_SLOTS, len(rows))]
    lines = []
    if shown:
        sizes.append((run.read_at - run.began, sizes[-1][1]))
        heights = [size + 0.5 if size in shown else math.nan for _, size in sizes]
        moments = [at for at, _ in sizes]
        lines = axes.step(moments, heights, where="post", label="slots in the pool", **style.LIMIT)
    top = max(len(rows), *shown, 1)
    axes.set(ylim=(0.4, top + 0.5 + top * 0.06), ylabel="slot")
    axes.yaxis.set_major_locator(MaxNLocator(nbins=8, integer=True, min_n_ticks=1))
    axes.legend(handles=[*key, *lines], loc="upper left", bbox_to_anchor=(1, 1))
