"""Which limit holds each waiting task.

Mirrors the tests in SchedulerJobRunner._executable_task_instances_to_queued. The scheduler stops
at the first that fails; here every one that fails is reported, since each needs its own fix.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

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
    limits, wanted = _Limits(snapshot), snapshot.runs.keys() & runs
    counts: Counter[tuple[str, str, Reason]] = Counter()
    # The instances of a mapped task that are in one state are equal, so each is judged once.
    for task, instances in Counter(snapshot.tasks).items():
        if (task.dag_id, task.run_id) in wanted:
            for reason in limits.holding(task):
                counts[task.dag_id, task.task_id, reason] += instances
    ordered = sorted(counts.items(), key=lambda item: (*item[0][:2], item[0][2][0]))
    return [Stall(dag, task, count, *reason) for (dag, task, reason), count in ordered]


class _Usage:
    """What counts against each limit. It is added up once, so judging a task needs no search."""

    def __init__(self, snapshot: Snapshot) -> None:
        executing = [task for task in snapshot.tasks if task.state in _EXECUTING]
        active = [task for task in snapshot.tasks if task.state in _ACTIVE]
        self.executing = len(executing)
        self.executing_in_run = Counter((t.dag_id, t.run_id) for t in executing)
        self.active_in_dag = Counter((t.dag_id, t.task_id) for t in active)
        self.active_in_run = Counter((t.dag_id, t.run_id, t.task_id) for t in active)
        self.running_on = Counter(t.service for t in executing if t.state == "running")
        self.running = self.running_on.total()
        self.running_runs = Counter(
            dag_id for (dag_id, _), run in snapshot.runs.items() if run.state == "running"
        )
        self.unfinished: dict[RunKey, set[str]] = defaultdict(set)
        #: For each pool, the slots that each DAG holds.
        self.slots: dict[str, Counter[str]] = defaultdict(Counter)
        for task in snapshot.tasks:
            self.unfinished[task.dag_id, task.run_id].add(task.task_id)
            pool = snapshot.pools.get(task.pool)
            deferred_counts = pool is not None and pool.include_deferred
            if task.state in _EXECUTING or (task.state == "deferred" and deferred_counts):
                self.slots[task.pool][task.dag_id] += task.pool_slots


class _Limits:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._usage = snapshot, _Usage(snapshot)
        self._services = {worker.service for worker in snapshot.workers}
        # Many tasks get the same answer from these, and each reads a whole list to give it.
        self._queue_limit = cache(self._find_queue_limit)
        self._pool_limit = cache(self._find_pool_limit)
        self._missing_pool = cache(self._describe_missing_pool)

    def holding(self, task: Task) -> list[Reason]:
        if task.state == "running":
            return list(self._lost(task))
        return list(self._reasons(task)) or [("none", "Its turn is about to come.")]

    def _lost(self, task: Task) -> Iterator[Reason]:
        if task.service not in self._services:
            celery = self._snapshot.celery
            rescue = "its heartbeat times out" if celery else "a scheduler resets the orphan"
            yield "lost worker", f"{task.service} is gone. The row says running until {rescue}."

    def _reasons(self, task: Task) -> Iterator[Reason]:
        if task.state in ("scheduled", "queued") and (full := self._executor_limit(task)):
            yield full
            if task.state == "queued":
                return
        if task.state in _WAITING_BY_DESIGN:
            yield _WAITING_BY_DESIGN[task.state]
            return
        run = self._snapshot.runs[task.dag_id, task.run_id]
        settings = run.tasks.get(task.task_id, TaskSettings())
        yield from self._can_never_fit(task)
        if run.is_stale:
            yield "stale DAG", "The DAG's file is gone or no longer imports."
        elif run.is_paused:
            yield "paused", "The DAG is paused, so the scheduler passes over its runs."
        elif run.state == "queued":
            yield from self._run_limit(task, run)
        elif task.state == "up_for_retry":
            yield "retry_delay", _retry_delay(task, settings)
        elif task.state == "scheduled":
            if full := self._pool_limit(task.pool, task.pool_slots):
                yield full
            yield from self._counted_limits(task, run, settings)
        elif unfinished := settings.upstream & self._usage.unfinished[task.dag_id, task.run_id]:
            yield "upstream", f"It waits for {', '.join(sorted(unfinished))}."

    def _executor_limit(self, task: Task) -> Reason | None:
        parallelism = self._snapshot.parallelism
        if self._snapshot.celery:
            if task.state == "queued":
                return self._queue_limit(task.queue)
            if 0 < parallelism <= self._usage.executing:
                return "parallelism", f"All {parallelism} of the executor's slots are taken."
        # The LocalExecutor accepts any number of tasks, so there this limit is met after queueing.
        elif 0 < parallelism <= (busy := self._usage.running):
            detail = f"It is {task.state}, and all {busy} of Airflow's workers are busy."
            return "parallelism", detail
        return None

    def _find_queue_limit(self, queue: str) -> Reason | None:
        workers = self._snapshot.workers
        serving = [each for each in workers if queue in (each.queues or ())]
        if not serving:
            served = sorted({name for each in workers for name in each.queues or ()})
            others = f"They serve {', '.join(served)}." if served else "None is running."
            return "queue", f"No worker serves the queue {queue}. {others}"
        if all(self._usage.running_on[each.service] >= each.processes for each in serving):
            total = sum(each.processes for each in serving)
            return "worker_concurrency", f"All {total} processes that serve {queue} are busy."
        return None

    def _can_never_fit(self, task: Task) -> Iterator[Reason]:
        pool = self._snapshot.pools.get(task.pool)
        if pool is None:
            yield "missing pool", self._missing_pool(task.pool)
        elif 0 < pool.slots < task.pool_slots:
            has = f"{task.pool} has {pool.slots} in all"
            yield "pool_slots", f"It asks for {task.pool_slots} slots, and {has}."

    def _describe_missing_pool(self, name: str) -> str:
        guess = suggestion(name, self._snapshot.pools, otherwise="Create it, or name another.")
        return f"No pool is called {name}.{guess}"

    def _find_pool_limit(self, name: str, needed: int) -> Reason | None:
        pool = self._snapshot.pools.get(name)
        if pool is None or pool.slots == UNLIMITED:
            return None
        if pool.slots == 0:
            return "pool", f"{name} is closed: it has 0 slots."
        holders = self._usage.slots[name]
        taken = holders.total()
        if pool.slots - taken < needed <= pool.slots:
            dags = ", ".join(sorted(holders))
            detail = f"{name} has {pool.slots} slots, with {taken} taken by {dags}."
            return "pool", f"{detail} It needs {needed}."
        return None

    def _run_limit(self, task: Task, run: DagRun) -> Iterator[Reason]:
        running = self._usage.running_runs[task.dag_id]
        if running >= run.max_active_runs:
            detail = f"Runs of this DAG under way: {running}, of {run.max_active_runs} allowed."
            yield "max_active_runs", detail

    def _counted_limits(self, task: Task, run: DagRun, settings: TaskSettings) -> Iterator[Reason]:
        in_run = self._usage.executing_in_run[task.dag_id, task.run_id]
        same_task = self._usage.active_in_dag[task.dag_id, task.task_id]
        same_task_and_run = self._usage.active_in_run[task.dag_id, task.run_id, task.task_id]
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
            if limit is not None and active >= limit:
                yield name, f"Active task instances {scope}: {active}, of {limit} allowed."


def _retry_delay(task: Task, settings: TaskSettings) -> str:
    if task.retry_delay_override is not None:
        delay = f"{task.retry_delay_override:g} s, which its retry policy chose"
    elif settings.backs_off:
        delay = f"a backoff that starts from {settings.retry_delay:g} s"
    else:
        delay = f"{settings.retry_delay:g} s"
    return f"Try {task.try_number} failed. The next comes after {delay}."
