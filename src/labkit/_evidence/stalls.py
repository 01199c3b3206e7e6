"""dag-triage's findings, as the rows of `lab.why`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from dag_triage.why.findings import Finding


@dataclass(frozen=True)
class Stall:
    """One task and one limit, in all the runs of an experiment."""

    dag_id: str
    task_id: str
    waiting: int
    limit: str
    detail: str


class Row(NamedTuple):
    """One task and one limit, in one run."""

    dag_id: str
    run_id: str
    #: None for a run that waits and has no unfinished task.
    task_id: str | None
    waiting: int
    limit: str
    detail: str
    stuck: bool | None


def rows(findings: Iterable[Finding]) -> Iterator[Row]:
    """A run that waits as a whole gets a row for each of its tasks."""
    for each in findings:
        detail = each.detail
        if each.cause.candidates:
            detail += f" It may be: {', '.join(each.cause.candidates)}."
        tasks = sorted(each.tasks.items()) if each.tasks else [(each.task_id, each.waiting)]
        for task_id, waiting in tasks:
            yield Row(each.dag_id, each.run_id, task_id, waiting, each.limit, detail, each.stuck)


def stalls(findings: Iterable[Finding]) -> list[Stall]:
    counts: Counter[tuple[str, str, str, str]] = Counter()
    for row in rows(findings):
        if row.task_id is not None:
            counts[row.dag_id, row.task_id, row.limit, row.detail] += row.waiting
    return [
        Stall(dag, task, n, limit, detail)
        for (dag, task, limit, detail), n in sorted(counts.items())
    ]
