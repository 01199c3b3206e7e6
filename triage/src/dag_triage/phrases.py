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


def seconds(value: float) -> str:
    """Exact enough to compare two times."""
    if value < 10:
        return f"{value:.1f} s"
    if value < 600:
        return f"{value:.0f} s"
    return f"{value / 60:.1f} min" if value < 3 * 3600 else f"{value / 3600:,.1f} h"


def iso(seconds_since_epoch: float) -> str:
    return datetime.fromtimestamp(seconds_since_epoch, UTC).isoformat()


def period(start: float, end: float) -> str:
    first, last = (datetime.fromtimestamp(int(each), UTC) for each in (start, end))
    return f"{moment(first).removesuffix(' UTC')} to {moment(last)}"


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
