"""The load on the shop's databases, wave by wave."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from labkit._resources.identity import OfOneTry

#: The one state in which a task has no real connection.
WAITING = "waiting"


@dataclass(frozen=True)
class Connection(OfOneTry):
    """One task's connection to a database of the shop, at a moment when the run had settled."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    try_number: int
    database: str
    #: running, blocked, idle in transaction, or waiting for PgBouncer to give it a real one.
    state: str
    #: Which of those moments, counted from 1.
    wave: int
    start: float
    end: float | None
    released: str | None


def _held(connections: Iterable[Connection]) -> list[Connection]:
    return [each for each in connections if each.state != WAITING]


def peak(connections: Iterable[Connection]) -> int:
    """The most real connections that tasks held at once."""
    return max(Counter(each.wave for each in _held(connections)).values(), default=0)


def peak_waiting(connections: Iterable[Connection]) -> tuple[str, int] | None:
    """The database with the longest queue in PgBouncer, and its length."""
    queues = Counter((c.database, c.wave) for c in connections if c.state == WAITING)
    return next(((name, length) for (name, _), length in queues.most_common(1)), None)


def first_slack(
    connections: Sequence[Connection], sizes: Mapping[str, int]
) -> tuple[Connection, int] | None:
    """A connection that was made late though its database had had room, and how many were in use.

    This holds for tasks that each use one connection, and need no other's result.
    """
    in_use = Counter((each.database, each.wave) for each in _held(connections))
    first_with_room = {
        database: next(wave for wave in count(1) if in_use[database, wave] < size)
        for database, size in sizes.items()
        if size > 0
    }
    for each in connections:
        if (wave := first_with_room.get(each.database, each.wave)) < each.wave:
            return each, in_use[each.database, wave]
    return None
