"""The load on the warehouse, from a history in which every statement has ended."""

from collections.abc import Sequence

from labkit._evidence.record import Query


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
