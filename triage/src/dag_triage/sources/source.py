"""The questions that a survey asks. Each may raise UnreadableError."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple, Protocol, TypeVar

from dag_triage.model import Backfill, Dag, Health, Instance, Outcome, Pool, Run, Task, Version
from dag_triage.sensor_log import Line

Item = TypeVar("Item")
Result = TypeVar("Result")
#: The task id, the state and the end of one task instance.
Ending = tuple[str, str | None, datetime | None]


class Instances(NamedTuple):
    rows: Sequence[Instance]
    #: Why some may be missing.
    gaps: Sequence[str] = ()


class Source(Protocol):
    @property
    def version(self) -> Version: ...

    def now(self) -> datetime:
        """By Airflow's clock."""

    def map(self, ask: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """The source decides how many questions it can answer at once."""

    def health(self) -> tuple[Health, Health]:
        """Of the scheduler and of the triggerer."""

    def pools(self) -> Mapping[str, Pool]: ...

    def runs(self) -> Sequence[Run]:
        """All that are queued or running."""

    def instances(self, runs: Collection[Run], *, everywhere: bool) -> Instances:
        """The unfinished ones of these runs, and the active ones of any run.

        `everywhere` says that `runs` are all the unfinished runs.
        """

    def dags(self, dag_ids: Collection[str]) -> Mapping[str, Dag | None]:
        """None for a DAG that does not exist. A DAG that may not be read is left out."""

    def tasks(self, dag_id: str) -> Mapping[str, Task]: ...

    def backfills(self, dag_id: str) -> Sequence[Backfill]: ...

    def previous(self, run: Run) -> Outcome | None:
        """The run that `depends_on_past` looks at."""

    def run_at(self, dag_id: str, date: datetime) -> Outcome | None: ...

    def log(self, instance: Instance) -> Iterable[Line]: ...

    def objections(self, instance: Instance) -> Mapping[str, str] | None:
        """Airflow's own reasons not to schedule it. None if this source cannot ask."""


def outcome(run: Run, rows: Iterable[Ending]) -> Outcome:
    states: dict[str, set[str | None]] = defaultdict(set)
    ended_at: dict[str, datetime] = {}
    for task_id, state, end in rows:
        states[task_id].add(state)
        if end:
            ended_at[task_id] = max(end, ended_at.get(task_id, end))
    return Outcome(run, {name: frozenset(each) for name, each in states.items()}, ended_at)


def with_upstream(tasks: Mapping[str, Task]) -> dict[str, Task]:
    """Airflow stores only each task's downstream tasks."""
    upstream = defaultdict(set)
    for name, task in tasks.items():
        for downstream in task.downstream:
            upstream[downstream].add(name)
    return {name: replace(task, upstream=frozenset(upstream[name])) for name, task in tasks.items()}
