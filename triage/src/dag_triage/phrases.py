"""Times, counts and lists of names, as they stand in a sentence."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from heapq import nsmallest


def moment(at: datetime) -> str:
    """With its microseconds, if it has any: a sensor's date must match them too."""
    return f"{at.astimezone(UTC).replace(tzinfo=None).isoformat(' ')} UTC"


def duration(span: timedelta) -> str:
    seconds = max(span.total_seconds(), 0)
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{seconds:.0f} s"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def in_state(states: Collection[str | None]) -> str:
    """What follows the name of a task or a run."""
    if not any(states):
        return "has not started"
    return f"has the state {' or '.join(sorted(state or 'none' for state in states))}"


def names(every: Collection[str], most: int = 8) -> str:
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(nsmallest(most, every)) + more
