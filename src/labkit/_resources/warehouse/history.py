"""The warehouse's history, and the load in it once every statement has ended."""

from collections.abc import Sequence
from dataclasses import dataclass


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
    #: When Airflow had scheduled its task.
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


def _running(queries: Sequence[Query], minute: float) -> list[Query]:
    return [q for q in queries if q.started is not None and q.started <= minute < (q.ended or 0)]


def _starts(queries: Sequence[Query]) -> list[float]:
    return sorted({query.started for query in queries if query.started is not None})


def _nodes(queries: Sequence[Query], minute: float) -> int:
    return sum(query.nodes for query in _running(queries, minute))


def peak_running(queries: Sequence[Query]) -> int:
    return max((len(_running(queries, minute)) for minute in _starts(queries)), default=0)


def peak_nodes(queries: Sequence[Query]) -> int:
    """The most nodes that the running statements needed between them."""
    return max((_nodes(queries, minute) for minute in _starts(queries)), default=0)


def first_slack(queries: Sequence[Query], nodes: int) -> int | None:
    """The nodes in use at the first moment when a load that came later would have fitted.

    This holds for loads of which none needs another's result.
    """
    for minute in _starts(queries):
        busy = _nodes(queries, minute)
        if any(q.submitted > minute and 0 < q.nodes <= nodes - busy for q in queries):
            return busy
    return None
