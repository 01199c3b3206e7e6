"""What the record shows about a run that took too long. It names no cause that it cannot show."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from itertools import pairwise
from operator import itemgetter

from labkit._evidence.record import Record
from labkit._resources.calls import Call
from labkit._resources.databases.connections import Connection

#: The gate waits for 30 s. It waited for a task that used no resource for most of that time.
SILENT_SECONDS = 25


def unfinished(record: Record) -> str:
    """The state of each task that had not succeeded."""
    latest = {each.identity[:4]: each for each in record.tries}
    states = Counter(
        (each.task_id, each.state)
        for each in latest.values()
        if each.state not in (None, "success", "skipped", "upstream_failed")
    )
    seen = [
        f"`{task_id}` {'had failed its latest try' if state == 'failed' else f'was {state}'}"
        + (f" ({count} instances)" if count > 1 else "")
        for (task_id, state), count in sorted(states.items())
    ]
    return f"At that moment, {', '.join(seen) or 'no task was ready or running'}."


def why_inexact(record: Record) -> str:
    """For a run in which the gate stopped waiting for the scheduler."""
    silences = _silences(record)
    silent = {each.task_id for each in record.tries if silences[each.identity] > SILENT_SECONDS}
    if silent:
        names = ", ".join(f"`{name}`" for name in sorted(silent))
        cause = (
            f"{names} ran for more than {SILENT_SECONDS} s without using a resource. "
            "Look there for a sleep or other slow work."
        )
    else:
        cause = "The record does not show why. See `./labctl logs scheduler`."
    return f"The peak may be too low: the gate stopped waiting for the scheduler. {cause}"


def _silences(record: Record) -> defaultdict[tuple[object, ...], float]:
    """For each try, the longest time for which it was running and no resource saw it."""
    everyones: list[Call | Connection] = [*record.calls, *record.connections]
    by_try = defaultdict(list)
    for use in everyones:
        by_try[use.identity].append((use.start, use.end or record.read_at))
    for uses in by_try.values():
        uses.sort()
    longest: defaultdict[tuple[object, ...], float] = defaultdict(float)
    for stint in record.stints:
        if stint.state == "running":
            uses = by_try[stint.identity]
            first = bisect_left(uses, stint.start, key=itemgetter(0))
            last = bisect_right(uses, stint.end, key=itemgetter(0))
            spans = [(stint.start, stint.start), *uses[first:last], (stint.end, stint.end)]
            gaps = (after[0] - before[1] for before, after in pairwise(spans))
            longest[stint.identity] = max(longest[stint.identity], *gaps)
    return longest
