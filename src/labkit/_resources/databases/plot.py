"""The connections that tasks held, and those that waited in PgBouncer."""

from collections import defaultdict
from collections.abc import Sequence

from matplotlib.axes import Axes

from labkit._plots import colours, style
from labkit._resources.databases.connections import WAITING, Connection, peak


def title(connections: Sequence[Connection]) -> str:
    return f"At the peak, the tasks held {style.counted(peak(connections), 'database connection')}"


def draw(axes: Axes, connections: Sequence[Connection], *, began: float, now: float) -> None:
    """One colour for each database, or for each task if all used the same database."""
    several = len({each.database for each in connections if each.state != WAITING}) > 1
    held: dict[str, list[style.Span]] = defaultdict(list)
    waiting: list[style.Span] = []
    for each in connections:
        name = each.database if several else each.task_id
        spans = waiting if each.state == WAITING else held[name]
        spans.append((each.start - began, (each.end or now) - began, 1))
    layers = {
        (name, colours.series(number)): held[name] for number, name in enumerate(sorted(held))
    }
    layers["waiting in PgBouncer", colours.WAITING_IN_A_RESOURCE] = waiting
    style.stack(axes, layers)
    style.finish_counts(axes, "connections")
