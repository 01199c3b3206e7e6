"""What the record shows about a run that took too long. It names no cause that it cannot show."""

from collections import Counter
from itertools import pairwise

from labkit._evidence.record import Record, Try
from labkit._resources.calls import Call
from labkit._resources.databases.connections import Connection

#: The gate waits for 30 s. A task that was silent for most of that is what it waited for.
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
    silent = {each.task_id for each in record.tries if _silence(record, each) > SILENT_SECONDS}
    if silent:
        names = ", ".join(f"`{name}`" for name in sorted(silent))
        cause = (
            f"{names} ran for more than {SILENT_SECONDS} s without using a resource. "
            "Look there for a sleep or other slow work."
        )
    else:
        cause = "The record does not show why. See `./labctl logs scheduler`."
    return f"The peak may be too low: the gate stopped waiting for the scheduler. {cause}"


def _silence(record: Record, each: Try) -> float:
    """The longest time for which the try was running and no resource saw it."""
    longest = 0.0
    everyones: list[Call | Connection] = [*record.calls, *record.connections]
    for stint in record.stints:
        if stint.identity == each.identity and stint.state == "running":
            uses = sorted(
                (use.start, use.end or record.read_at)
                for use in everyones
                if use.identity == each.identity and stint.start <= use.start <= stint.end
            )
            spans = [(stint.start, stint.start), *uses, (stint.end, stint.end)]
            longest = max(longest, *(after[0] - before[1] for before, after in pairwise(spans)))
    return longest
