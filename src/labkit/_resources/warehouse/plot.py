"""A timeline in the model's minutes: where each query waited, above the query slots in use."""

from collections import defaultdict
from collections.abc import Iterator

from matplotlib.axes import Axes
from matplotlib.patches import Patch

from labkit._plots import colours, rows, style
from labkit._resources.warehouse.history import Query, WarehouseHistory

_PHASES = {
    "waiting in Airflow": colours.STATES["scheduled"],
    "in the warehouse's queue": colours.WAITING_IN_A_RESOURCE,
    "queued until it timed out": colours.STATES["failed"],
    "running": colours.STATES["running"],
}
_KINDS = ("heavy", "light", "ddl")


def title(history: WarehouseHistory) -> str:
    queries = style.counted(len(history.queries), "query", "queries")
    minutes = style.counted(round(history.now, 2), "minute")
    return (
        f"The warehouse received {queries} in {minutes}, and the cost was ${history.bill.cost:.2f}"
    )


def draw(above: Axes, below: Axes, history: WarehouseHistory, limit: float | None) -> None:
    by_task: dict[tuple[str | None, ...], list[Query]] = defaultdict(list)
    for query in history.queries:
        by_task[query.dag_id, query.run_id, query.task_id].append(query)
    queries = [query for group in by_task.values() for query in group]
    phases = [list(_phases(query, history.now)) for query in queries]
    bars = [[(_PHASES[phase], start, end) for phase, start, end in row] for row in phases]
    rows.draw_bars(above, bars, height=0.8)
    rows.label_rows(above, queries)
    drawn = {phase for row in phases for phase, _, _ in row}
    key = [Patch(label=phase, **look.area) for phase, look in _PHASES.items() if phase in drawn]
    above.legend(handles=key, loc="upper left", bbox_to_anchor=(1, 1))
    _draw_query_slots(below, history, limit)


def _phases(query: Query, now: float) -> Iterator[tuple[str, float, float]]:
    ended = now if query.ended is None else query.ended
    started = ended if query.started is None else query.started
    queue = (
        "queued until it timed out" if query.state == "timed out" else "in the warehouse's queue"
    )
    for phase, start, end in (
        ("waiting in Airflow", query.ready, query.submitted),
        (queue, query.submitted, started),
        ("running", started, ended),
    ):
        if end > start:
            yield phase, start, end


def _draw_query_slots(axes: Axes, history: WarehouseHistory, limit: float | None) -> None:
    bars = [(query.kind, *bar) for query in history.queries for bar in _phases(query, history.now)]
    layers = {
        (f"{kind}, running", colours.series(number)): [
            (start, end, 1) for of, phase, start, end in bars if (of, phase) == (kind, "running")
        ]
        for number, kind in enumerate(_KINDS)
    }
    layers["in the queue", colours.WAITING_IN_A_RESOURCE] = [
        (start, end, 1) for _, phase, start, end in bars if "queue" in phase
    ]
    style.stack(axes, layers)
    until = max(history.now, 1) * 1.02
    if limit is None:
        clusters = [(start, stop, history.seats) for _, start, stop in history.bill.clusters]
        moments = [*sorted({at for span in clusters for at in span[:2] if at < until}), until]
        slots = style.in_use(clusters, moments)
        axes.step(moments, slots, where="post", label="paid query slots", **style.LIMIT)
    else:
        axes.plot([0, until], [limit, limit], label=f"limit: {limit}", **style.LIMIT)
    axes.set(xlim=(0, until), xlabel="minutes on the warehouse model's clock")
    style.finish_counts(axes, "queries")
