"""What an export holds. Times are seconds since the epoch. A fact that was not read is None."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dag_triage.model import Pool, Task

UNLIMITED = -1
#: The times in one row come from several machines, which may disagree by this much.
CLOCK_SECONDS = 1.0


class Try(NamedTuple):
    task_id: str
    map_index: int
    number: int
    state: str | None
    pool: str
    slots: int
    #: With the weights of other tasks already added, as the scheduler uses it.
    priority: int
    operator: str
    #: Only Airflow 3 has this.
    scheduled: float | None
    #: None if it has taken no slot: it was skipped, is empty, or still waits.
    queued: float | None
    start: float | None
    end: float | None

    @property
    def was_resumed(self) -> bool:
        """Airflow keeps the first start of a deferred try, and overwrites the time in the queue."""
        if self.queued is None or self.start is None:
            return False
        return self.queued > self.start + CLOCK_SECONDS

    @property
    def is_sensor(self) -> bool:
        return "sensor" in self.operator.lower()


class Run(NamedTuple):
    dag_id: str
    run_id: str
    state: str
    run_type: str
    logical_date: float | None
    #: The time from which it could have started.
    due: float | None
    start: float | None
    end: float | None
    tries: Sequence[Try]


class Dag(NamedTuple):
    """As it was at the time of the export."""

    max_active_tasks: int | None
    max_active_runs: int | None
    has_task_limits: bool
    tasks: Mapping[str, Task] | None
    #: The tasks that are mapped themselves, and not only as part of a task group.
    mapped: frozenset[str] = frozenset()


UNKNOWN_DAG = Dag(None, None, has_task_limits=False, tasks=None)


@dataclass(frozen=True)
class History:
    url: str
    release: str
    since: float
    until: float
    #: As they were at the time of the export.
    pools: Mapping[str, Pool]
    dags: Mapping[str, Dag]
    runs: Sequence[Run]
    #: A sentence for each thing that the export could not read.
    gaps: Sequence[str] = ()

    @property
    def is_airflow_2(self) -> bool:
        return self.release.startswith("2.")

    @property
    def tries(self) -> int:
        return sum(len(run.tries) for run in self.runs)
