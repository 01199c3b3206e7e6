"""The load on the API over time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from labkit._resources.calls import Call
from labkit._resources.later_work import LaterWork


@dataclass(frozen=True)
class Level:
    """From `at` until the next level."""

    at: float
    calls: int
    workers: int


def levels(calls: Iterable[Call]) -> list[Level]:
    """A call occupies [start, end): one that starts as another ends does not overlap it."""
    changes: dict[float, list[tuple[int, int]]] = defaultdict(list)
    for call in calls:
        changes[call.start].append((1, call.workers))
        if call.end is not None:
            changes[call.end].append((-1, -call.workers))
    result, count, workers = [], 0, 0
    for at in sorted(changes):
        count += sum(change[0] for change in changes[at])
        workers += sum(change[1] for change in changes[at])
        result.append(Level(at, count, workers))
    return result


def peak_calls(calls: Iterable[Call]) -> int:
    return max((level.calls for level in levels(calls)), default=0)


def peak_workers(calls: Iterable[Call]) -> int:
    return max((level.workers for level in levels(calls)), default=0)


@dataclass(frozen=True)
class Slack:
    """A moment at which the API had room for a call that Airflow was holding back."""

    busy_workers: int
    waiting: Call


def first_slack(calls: Sequence[Call], budget: int) -> Slack | None:
    """Where the work was throttled more than `budget` requires.

    The gate opens only when the scheduler can start nothing more. If a later call would have
    fitted at that moment, something other than the budget kept it waiting. This holds for work
    in which no call needs the result of another.
    """
    busy: Counter[float] = Counter()
    for call in calls:
        if call.end is not None and call.start < call.end:
            busy[call.end] += call.workers
    later = LaterWork((call.start, call.workers) for call in calls)
    for moment in sorted({call.end for call in calls if call.end and call.released == "settled"}):
        room = budget - busy[moment]
        if later.smallest_from(moment) <= room:
            waiting = next(c for c in calls if c.start >= moment and 0 < c.workers <= room)
            return Slack(busy[moment], waiting)
    return None
