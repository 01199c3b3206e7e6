"""When each run arrived, and which runs had to wait for max_active_runs."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dag_triage.history import CLOCK_SECONDS, UNKNOWN_DAG, History, Run

#: A run that starts within so many seconds of another's end may have waited for that end.
HANDOVER_SECONDS = 30


class Arrival(NamedTuple):
    #: Its start. If it waited for max_active_runs, the start of that wait.
    time: float
    #: False if it is unfinished or was cleared. Its time cannot be predicted then.
    is_whole: bool
    #: The runs that share a limit, and that limit.
    group: tuple[str, bool] | None = None
    limit: int = 0
    #: The seconds from the end of the run that it waited for, until its own start.
    restart: float = 0.0


def arrivals(history: History) -> dict[int, Arrival]:
    """By the `id` of each run."""
    found: dict[int, Arrival] = {}
    groups: dict[tuple[str, bool], list[Run]] = defaultdict(list)
    for run in history.runs:
        if _is_whole(run):
            groups[run.dag_id, run.run_type == "backfill"].append(run)
        else:
            times = (each.scheduled or each.queued for each in run.tries)
            found[id(run)] = Arrival(
                min(filter(None, times), default=history.until), is_whole=False
            )
    for group, runs in groups.items():
        runs.sort(key=lambda run: run.start or 0)
        # A backfill has a limit of its own, which only its runs show.
        stated = None if group[1] else history.dags.get(group[0], UNKNOWN_DAG).max_active_runs
        found |= zip(map(id, runs), _in_turn(runs, group, stated), strict=True)
    return found


def _is_whole(run: Run) -> bool:
    """Clearing a finished run gives it a new start, and its earlier tries stay."""
    if run.start is None or run.end is None:
        return False
    began = run.start - CLOCK_SECONDS
    return all(each.queued is None or each.queued >= began for each in run.tries)


def _in_turn(runs: Sequence[Run], group: tuple[str, bool], stated: int | None) -> Iterator[Arrival]:
    before = list(_runs_before(runs))
    # The limit may have been higher then.
    limit = max(stated or 0, *(active + 1 for active, _ in before))
    if stated is None and not group[1]:
        limit = len(runs)
    latest = 0.0
    for run, (active, ended) in zip(runs, before, strict=True):
        start, due = run.start or 0, run.due or run.start or 0
        if ended and active + len(ended) >= limit and due < ended[-1]:
            # A catch-up's run was due long ago, but the catch-up began with its first run.
            latest = max(latest, due)
            yield Arrival(latest, True, group, limit, start - ended[-1])
        else:
            latest = start
            yield Arrival(start, True, group, limit)


def _runs_before(runs: Sequence[Run]) -> Iterator[tuple[int, list[float]]]:
    """At each run's start: the number of active runs, and the times at which runs just ended."""
    active: list[float] = []
    ended: list[float] = []
    for run in runs:
        start = run.start or 0
        while active and active[0] <= start:
            ended.append(heapq.heappop(active))
        ended = [end for end in ended if end >= start - HANDOVER_SECONDS]
        yield len(active), ended
        # This run took one of the places that had become free.
        ended = ended[1:]
        heapq.heappush(active, run.end or 0)
