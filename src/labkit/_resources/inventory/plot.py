"""The API workers that each DAG kept busy."""

from collections import defaultdict
from collections.abc import Sequence

from matplotlib.axes import Axes

from labkit._plots import colours, style
from labkit._resources.calls import Call
from labkit._resources.inventory import load


def title(calls: Sequence[Call], limit: float | None) -> str:
    at_once, workers = load.peak_calls(calls), load.peak_workers(calls)
    busy = style.counted(workers, "API worker")
    finding = f"At the peak, {style.counted(at_once, 'call')} kept {busy} busy"
    if isinstance(limit, int | float):
        return f"{finding}, which is {'over' if workers > limit else 'within'} the limit of {limit}"
    return finding


def draw(axes: Axes, calls: Sequence[Call], *, began: float, now: float) -> None:
    by_dag: dict[str | None, list[style.Span]] = defaultdict(list)
    for call in calls:
        by_dag[call.dag_id].append((call.start - began, (call.end or now) - began, call.workers))
    layers = {
        (dag_id or "outside any task", colours.series(number)): spans
        for number, (dag_id, spans) in enumerate(by_dag.items())
    }
    style.stack(axes, layers)
    style.finish_counts(axes, "API workers busy")
