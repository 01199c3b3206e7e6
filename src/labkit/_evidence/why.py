"""Which limit holds each waiting task.

Mirrors the tests in SchedulerJobRunner._executable_task_instances_to_queued. The scheduler stops
at the first that fails; here every one that fails is reported, since each needs its own fix.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from labkit._suggestions import suggestion

UNLIMITED = -1
FINISHED = ("success", "failed", "skipped", "upstream_failed", "removed")
#: These hold their pool slots, and count against max_active_tasks.
_EXECUTING = ("queued", "running")
#: These count against the per-task limits.
_ACTIVE = (*_EXECUTING, "deferred", "awaiting_input")
_WAITING_BY_DESIGN = {
    "queued": ("executor", "The executor has it, and no worker has started it yet."),
    "deferred": ("trigger", "It waits in the triggerer for its event."),
    "up_for_reschedule": ("poke_interval", "The sensor waits for its next poke."),
    "awaiting_input": ("input", "It waits for a person to answer."),
}

RunKey = tuple[str, str]


@dataclass(frozen=True)
class Task:
    dag_id: str
    run_id: str
    task_id: str
    state: str | None
    pool: str
    pool_slots: int
    try_number: int
    retry_delay_override: float | None
    queue: str
    #: Where it runs, or last ran.
    service: str | None


@dataclass(frozen=True)
class TaskSettings:
    upstream: frozenset[str] = frozenset()
    max_active_tis_per_dag: int | None = None
    max_active_tis_per_dagrun: int | None = None
    retry_delay: float = 300
    backs_off: bool = False


@dataclass(frozen=True)
class DagRun:
    state: str
    is_paused: bool
    is_stale: bool
    max_active_tasks: int
    max_active_runs: int
    tasks: Mapping[str, TaskSettings]


@dataclass(frozen=True)
class Pool:
    slots: int
    include_deferred: bool


@dataclass(frozen=True)
class Worker:
    """Where tasks run: a Celery worker, or the processes of one scheduler's LocalExecutor."""

    service: str
    processes: int
    #: None for a LocalExecutor, which takes no notice of queues.
    queues: Sequence[str] | None


@dataclass(frozen=True)
class Snapshot:
    """Every unfinished run and task instance in the installation, at one instant."""

    runs: Mapping[RunKey, DagRun]
    tasks: Sequence[Task]
    pools: Mapping[str, Pool]
    #: Of all the schedulers together.
    parallelism: int
    celery: bool
    workers: Sequence[Worker]


@dataclass(frozen=True)
class Stall:
    dag_id: str
    task_id: str
    waiting: int
    limit: str
    detail: str


Reason = tuple[str, str]


def stalls(snapshot: Snapshot, runs: Sequence[RunKey]) -> list[Stall]:
    """One entry for each task and each limit that holds some of its instances."""
    counts: Counter[tuple[str, str, Reason]] = Counter()
    # The instances of a mapped task that are in one state are equal, so each is judged once.
    for task, instances in Counter(snapshot.tasks).items():
        key = (task.dag_id, task.run_id)
        if key in runs and key in snapshot.runs:
            if task.state == "running":
                reasons = list(_lost(snapshot, task))
            else:
                reasons = list(_reasons(snapshot, task)) or [("none", "Its turn is about to come.")]
            counts.update({(task.dag_id, task.task_id, reason): instances for reason in reasons})
    ordered = sorted(counts.items(), key=lambda item: (*item[0][:2], item[0][2][0]))
    return [Stall(dag, task, count, *reason) for (dag, task, reason), count in ordered]


def _lost(snapshot: Snapshot, task: Task) -> Iterator[Reason]:
    if task.service not in {worker.service for worker in snapshot.workers}:
        rescue = "its heartbeat times out" if snapshot.celery else "a scheduler resets the orphan"
        yield "lost worker", f"{task.service} is gone. The row says running until {rescue}."


def _executor_full(snapshot: Snapshot, task: Task) -> Iterator[Reason]:
    running = Counter(other.service for other in snapshot.tasks if other.state == "running")
    if snapshot.celery and task.state == "queued":
        serving = [each for each in snapshot.workers if task.queue in (each.queues or ())]
        if not serving:
            served = sorted({queue for each in snapshot.workers for queue in each.queues or ()})
            others = f"They serve {', '.join(served)}." if served else "None is running."
            yield "queue", f"No worker serves the queue {task.queue}. {others}"
        elif all(running[each.service] >= each.processes for each in serving):
            total = sum(each.processes for each in serving)
            yield "worker_concurrency", f"All {total} processes that serve {task.queue} are busy."
        return
    if snapshot.celery:
        if 0 < snapshot.parallelism <= sum(other.state in _EXECUTING for other in snapshot.tasks):
            yield "parallelism", f"All {snapshot.parallelism} of the executor's slots are taken."
    # The LocalExecutor accepts any number of tasks, so there this limit is met after queueing.
    elif 0 < snapshot.parallelism <= (busy := running.total()):
        yield "parallelism", f"It is {task.state}, and all {busy} of Airflow's workers are busy."


def _reasons(snapshot: Snapshot, task: Task) -> Iterator[Reason]:
    if task.state in ("scheduled", "queued") and (full := list(_executor_full(snapshot, task))):
        yield from full
        if task.state == "queued":
            return
    if task.state in _WAITING_BY_DESIGN:
        yield _WAITING_BY_DESIGN[task.state]
        return
    run = snapshot.runs[task.dag_id, task.run_id]
    settings = run.tasks.get(task.task_id, TaskSettings())
    yield from _can_never_fit(snapshot, task)
    if run.is_stale:
        yield "stale DAG", "The DAG's file is gone or no longer imports."
    elif run.is_paused:
        yield "paused", "The DAG is paused, so the scheduler passes over its runs."
    elif run.state == "queued":
        yield from _run_limit(snapshot, task, run)
    elif task.state == "up_for_retry":
        yield "retry_delay", _retry_delay(task, settings)
    elif task.state == "scheduled":
        yield from _pool_full(snapshot, task)
        yield from _counted_limits(snapshot, task, run, settings)
    elif unfinished := settings.upstream & {other.task_id for other in _in_run(snapshot, task)}:
        yield "upstream", f"It waits for {', '.join(sorted(unfinished))}."


def _in_run(snapshot: Snapshot, task: Task) -> list[Task]:
    return [t for t in snapshot.tasks if (t.dag_id, t.run_id) == (task.dag_id, task.run_id)]


def _can_never_fit(snapshot: Snapshot, task: Task) -> Iterator[Reason]:
    pool = snapshot.pools.get(task.pool)
    if pool is None:
        guess = suggestion(task.pool, snapshot.pools, otherwise="Create it, or name another.")
        yield "missing pool", f"No pool is called {task.pool}.{guess}"
    elif 0 < pool.slots < task.pool_slots:
        detail = f"It asks for {task.pool_slots} slots, and {task.pool} has {pool.slots} in all."
        yield "pool_slots", detail


def _pool_full(snapshot: Snapshot, task: Task) -> Iterator[Reason]:
    pool = snapshot.pools.get(task.pool)
    if pool is None or pool.slots == UNLIMITED:
        return
    holding = (*_EXECUTING, "deferred") if pool.include_deferred else _EXECUTING
    holders = [t for t in snapshot.tasks if t.pool == task.pool and t.state in holding]
    taken = sum(holder.pool_slots for holder in holders)
    if pool.slots == 0:
        yield "pool", f"{task.pool} is closed: it has 0 slots."
    elif pool.slots - taken < task.pool_slots <= pool.slots:
        dags = ", ".join(sorted({holder.dag_id for holder in holders}))
        detail = f"{task.pool} has {pool.slots} slots, with {taken} taken by {dags}."
        yield "pool", f"{detail} It needs {task.pool_slots}."


def _run_limit(snapshot: Snapshot, task: Task, run: DagRun) -> Iterator[Reason]:
    running = sum(
        dag_id == task.dag_id and other.state == "running"
        for (dag_id, _), other in snapshot.runs.items()
    )
    if running >= run.max_active_runs:
        detail = f"Runs of this DAG under way: {running}, of {run.max_active_runs} allowed."
        yield "max_active_runs", detail


def _counted_limits(
    snapshot: Snapshot, task: Task, run: DagRun, settings: TaskSettings
) -> Iterator[Reason]:
    in_run = [t for t in _in_run(snapshot, task) if t.state in _EXECUTING]
    same_task = [
        t
        for t in snapshot.tasks
        if (t.dag_id, t.task_id) == (task.dag_id, task.task_id) and t.state in _ACTIVE
    ]
    same_task_and_run = [t for t in same_task if t.run_id == task.run_id]
    for name, limit, active, scope in (
        ("max_active_tasks", run.max_active_tasks, in_run, "in this run"),
        ("max_active_tis_per_dag", settings.max_active_tis_per_dag, same_task, "of this task"),
        (
            "max_active_tis_per_dagrun",
            settings.max_active_tis_per_dagrun,
            same_task_and_run,
            "of this task in this run",
        ),
    ):
        if limit is not None and len(active) >= limit:
            yield name, f"Active task instances {scope}: {len(active)}, of {limit} allowed."


def _retry_delay(task: Task, settings: TaskSettings) -> str:
    if task.retry_delay_override is not None:
        delay = f"{task.retry_delay_override:g} s, which its retry policy chose"
    elif settings.backs_off:
        delay = f"a backoff that starts from {settings.retry_delay:g} s"
    else:
        delay = f"{settings.retry_delay:g} s"
    return f"Try {task.try_number} failed. The next comes after {delay}."
