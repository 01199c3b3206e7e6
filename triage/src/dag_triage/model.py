"""What is known about an Airflow. A fact that could not be read is None, never a default."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

#: These hold pool slots and executor slots, and count against max_active_tasks.
EXECUTING = ("queued", "running")
#: These can count against a limit that other tasks wait for.
ACTIVE = (*EXECUTING, "deferred", "awaiting_input")
FINISHED = ("success", "failed", "skipped", "upstream_failed", "removed")
UNLIMITED = -1
#: A running task sends a heartbeat every 5 s by default.
SILENT_SECONDS = 20

RunKey = tuple[str, str]
TaskKey = tuple[str, str, str]
InstanceKey = tuple[str, str, str, int]
Version = tuple[int, int]
TaskLimit = Literal["max_active_tis_per_dag", "max_active_tis_per_dagrun"]
#: For each DAG id, task id and limit, its value.
TaskLimits = Mapping[tuple[str, str, TaskLimit], int]
ExecutorKind = Literal["local", "celery", "kubernetes"]


@dataclass(frozen=True)
class Awaited:
    """What an ExternalTaskSensor waits for."""

    #: None if that could not be read.
    dag_id: str | None
    #: Empty if it waits for a whole run, or for a task group.
    task_ids: tuple[str, ...] = ()
    task_group: str | None = None
    dates: tuple[datetime, ...] | None = None
    poked_at: datetime | None = None


class Instance(NamedTuple):
    """An unfinished task instance."""

    dag_id: str
    run_id: str
    task_id: str
    state: str | None
    pool: str
    pool_slots: int
    try_number: int
    queue: str
    operator: str
    #: Where it runs.
    host: str | None = None
    #: Whether a running task has sent no heartbeat for SILENT_SECONDS.
    silent: bool | None = None
    #: Whether a triggerer has taken a deferred task's trigger.
    claimed: bool | None = None
    #: The delay that a retry policy chose.
    retry_delay_override: float | None = None
    awaited: Awaited | None = None
    #: What a second look showed, a few seconds later.
    later: Literal["same", "moved", "ended"] | None = None
    # The last two do not change why it waits: see `situation`.
    map_index: int = -1
    #: When it reached its state.
    since: datetime | None = None

    @property
    def key(self) -> InstanceKey:
        return self.dag_id, self.run_id, self.task_id, self.map_index

    @property
    def situation(self) -> tuple[object, ...]:
        """Equal for the instances of a mapped task that wait for the same reasons."""
        return self[:-2]

    @property
    def moved(self) -> bool:
        return self.later in ("moved", "ended")


class Run(NamedTuple):
    dag_id: str
    run_id: str
    state: str
    run_type: str
    logical_date: datetime | None = None
    #: On Airflow 2, the logical date.
    run_after: datetime | None = None
    queued_at: datetime | None = None
    ended_at: datetime | None = None
    #: When the scheduler last looked for tasks to schedule in it.
    examined_at: datetime | None = None
    #: A second look showed another state.
    moved: bool = False

    @property
    def key(self) -> RunKey:
        return self.dag_id, self.run_id


@dataclass(frozen=True)
class Outcome:
    """A run that another run waits for. It may have ended."""

    run: Run
    #: The states of each task's instances.
    states: Mapping[str, frozenset[str | None]]
    #: When the last instance of each task ended.
    ended_at: Mapping[str, datetime] = field(default_factory=dict)


@dataclass(frozen=True)
class Task:
    upstream: frozenset[str] = frozenset()
    downstream: frozenset[str] = frozenset()
    trigger_rule: str = "all_success"
    depends_on_past: bool = False
    wait_for_downstream: bool = False
    retry_delay: float | None = None
    backs_off: bool = False


@dataclass(frozen=True)
class Dag:
    is_paused: bool
    is_stale: bool
    max_active_tasks: int
    max_active_runs: int | None
    #: Some task has one of the limits in `TaskLimit`.
    has_task_limits: bool
    #: The logical date of the next run that its schedule will create, if there is one.
    next_date: datetime | None = None
    #: The end of that run's data interval.
    next_interval_end: datetime | None = None


@dataclass(frozen=True)
class Backfill:
    id: int
    first_date: datetime
    last_date: datetime
    max_active_runs: int
    is_paused: bool


@dataclass(frozen=True)
class Pool:
    slots: int
    include_deferred: bool
    #: Airflow's own count, which includes the DAGs that this user may not see.
    occupied: int = 0


@dataclass(frozen=True)
class Health:
    alive: bool
    heartbeat: datetime | None = None


@dataclass(frozen=True)
class Worker:
    """A Celery worker."""

    queues: frozenset[str]
    processes: int
    host: str | None = None


@dataclass(frozen=True)
class Facts:
    """What the REST API does not tell a Viewer."""

    executor: ExecutorKind | None = None
    #: Of all the schedulers together.
    parallelism: int | None = None
    #: Every live worker.
    workers: Sequence[Worker] | None = None
    #: The hosts that are known to be dead. A host that is merely unknown is not among them.
    dead_hosts: frozenset[str] = frozenset()
    task_limits: TaskLimits = field(default_factory=dict)
    #: A limit that `task_limits` leaves out is not set.
    all_task_limits: bool = False


@dataclass(frozen=True)
class Snapshot:
    """The unfinished work of an Airflow. In each mapping, a missing key was not read."""

    version: Version
    now: datetime
    runs: Mapping[RunKey, Run]
    instances: Sequence[Instance]
    #: None for a DAG that does not exist.
    dags: Mapping[str, Dag | None]
    pools: Mapping[str, Pool] | None
    scheduler: Health | None
    triggerer: Health | None
    facts: Facts = Facts()
    #: In every DAG, although `runs` may have only some DAGs'.
    running_runs: int = 0
    #: Some DAG may have an unfinished TriggerDagRunOperator, which can create a run of any other.
    triggers_runs: bool = False
    #: The latest version of each DAG's tasks.
    tasks: Mapping[str, Mapping[str, Task]] = field(default_factory=dict)
    backfills: Mapping[str, Sequence[Backfill]] = field(default_factory=dict)
    #: The run that `depends_on_past` looks at. None if there is none.
    previous: Mapping[RunKey, Outcome | None] = field(default_factory=dict)
    #: The run of a DAG at a logical date, for the sensors. None if there is none.
    targets: Mapping[tuple[str, datetime], Outcome | None] = field(default_factory=dict)
    #: Airflow's own reasons not to schedule a task, by the name of each dependency.
    objections: Mapping[TaskKey, Mapping[str, str]] = field(default_factory=dict)
    #: Each thing that should have been read and was not, as a sentence.
    gaps: Sequence[str] = ()
