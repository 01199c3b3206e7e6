"""The warehouse's history, and the load in it once every statement has ended."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from labkit._resources.later_work import LaterWork


@dataclass(frozen=True)
class Query:
    """One statement, from the warehouse's history. Its times are minutes on the model's clock."""

    dag_id: str | None
    run_id: str | None
    task_id: str | None
    map_index: int | None
    try_number: int | None
    statement: str
    kind: str
    nodes: int
    state: str
    cluster: int | None
    #: When Airflow had scheduled its task, or for a run's first tasks had queued the run.
    ready: float
    submitted: float
    started: float | None
    ended: float | None


@dataclass(frozen=True)
class Bill:
    cost: float
    credits: float
    peak_clusters: int
    peak_hourly_cost: float
    minutes: float
    #: Each stretch that a cluster was up: its number, and its start and stop in minutes.
    clusters: Sequence[tuple[int, float, float]]


@dataclass(frozen=True)
class WarehouseHistory:
    queries: tuple[Query, ...]
    bill: Bill
    #: The model's clock, in minutes.
    now: float
    #: How many statements one cluster runs at once.
    seats: int


def _load_at_starts(
    queries: Sequence[Query], size: Callable[[Query], int]
) -> Iterator[tuple[float, int]]:
    """Each minute at which a statement started, with the total size of those running then."""
    changes: Counter[float] = Counter()
    for query in queries:
        if query.started is not None and query.started < (ended := query.ended or 0):
            changes[query.started] += size(query)
            changes[ended] -= size(query)
    starts = {query.started for query in queries if query.started is not None}
    total = 0
    for minute in sorted(starts | changes.keys()):
        total += changes[minute]
        if minute in starts:
            yield minute, total


def peak_running(queries: Sequence[Query]) -> int:
    return max((count for _, count in _load_at_starts(queries, lambda _: 1)), default=0)


def peak_nodes(queries: Sequence[Query]) -> int:
    """The most nodes that the running statements needed between them."""
    return max((busy for _, busy in _load_at_starts(queries, lambda q: q.nodes)), default=0)


def first_slack(queries: Sequence[Query], nodes: int) -> int | None:
    """The nodes in use at the first moment when a load that came later would have fitted.

    This holds for loads of which none needs another's result.
    """
    later = LaterWork((query.submitted, query.nodes) for query in queries)
    for minute, busy in _load_at_starts(queries, lambda q: q.nodes):
        if later.smallest_after(minute) <= nodes - busy:
            return busy
    return None
