"""Reads what an ExternalTaskSensor waits for. No route of the REST API gives the date."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime

from dag_triage.model import Awaited

#: A line of a task's log, with its time if it has one.
Line = tuple[datetime | None, str]
MAX_DATES = 100

# The three sentences of ExternalTaskSensor.poke.
_POKE = re.compile(
    r"Poking for (?:tasks [\[(](?P<tasks>[^\])]*)[\])] in dag "
    r"|task_group '(?P<group>[^']*)' in dag |DAG )"
    r"'?(?P<dag>[\w.-]+)'? on (?P<dates>[\d:.,+T-]+) \.\.\."
)
_STAMP = re.compile(r"\[(\d{4}-[\d-]+T[\d:.]+[+-]\d{4})\]")


def lines(text: str) -> Iterator[Line]:
    """For a log in Airflow 2's default format."""
    for line in text.splitlines():
        stamp = _STAMP.match(line)
        yield datetime.fromisoformat(stamp[1]) if stamp else None, line


def awaited(log: Iterable[Line], known: Awaited) -> Awaited:
    """`known`, with what the latest poke adds to it."""
    for at, text in reversed(list(log)):
        if found := _POKE.search(text):
            with contextlib.suppress(ValueError):
                dates = tuple(map(datetime.fromisoformat, found["dates"].split(",")))
                if len(dates) > MAX_DATES or not all(date.tzinfo for date in dates):
                    return replace(known, dag_id=found["dag"])
                names = tuple(re.findall(r"'([^']+)'", found["tasks"] or ""))
                return Awaited(found["dag"], names, found["group"], dates, at)
    return known
