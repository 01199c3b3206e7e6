"""What a drill's judges read: the runs, the loaded rows, the calls and the pools."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime

from labkit._clients.clients import Clients
from labkit._resources.calls import Call

_RUNS = """
    SELECT dag_id, run_id, (logical_date AT TIME ZONE 'UTC')::date AS day, state
    FROM dag_run ORDER BY logical_date, dag_id"""
_TASKS = """
    SELECT dag_id, run_id, (logical_date AT TIME ZONE 'UTC')::date AS day, task_id,
           task.state, pool, pool_slots, task.end_date AS ended,
           coalesce(operator LIKE '%Sensor%', false) AS is_sensor
    FROM task_instance task JOIN dag_run USING (dag_id, run_id)"""
_ROWS = """
    SELECT loaded_by, (paid_at AT TIME ZONE 'UTC')::date AS day,
           count(*) AS rows, count(DISTINCT id) AS payments
    FROM loaded_payments GROUP BY 1, 2"""


@dataclass(frozen=True)
class DagRun:
    dag_id: str
    run_id: str
    day: date | None
    state: str


@dataclass(frozen=True)
class Task:
    dag_id: str
    run_id: str
    day: date | None
    task_id: str
    state: str | None
    pool: str
    pool_slots: int
    ended: datetime | None
    is_sensor: bool = False


@dataclass(frozen=True)
class Evidence:
    runs: Sequence[DagRun] = ()
    tasks: Sequence[Task] = ()
    #: For each feed and day, its rows and the different payments among them.
    rows: Mapping[tuple[str, date], tuple[int, int]] = field(default_factory=dict)
    calls: Sequence[Call] = ()
    pools: Mapping[str, int] = field(default_factory=dict)

    def states(self, dag_id: str, task_id: str | None = None) -> set[str | None]:
        """Those of the DAG's runs, or of one task's instances in them."""
        if task_id is None:
            return {run.state for run in self.runs if run.dag_id == dag_id}
        return {t.state for t in self.tasks if (t.dag_id, t.task_id) == (dag_id, task_id)}

    def succeeded(self, dag_ids: Iterable[str]) -> bool:
        return all(self.states(dag_id) == {"success"} for dag_id in dag_ids)

    def position(self) -> object:
        """Changes when a run moves on. A sensor that only pokes again does not change it."""
        tasks = {t for t in self.tasks if not t.is_sensor or t.state in ("success", "failed")}
        return set(self.runs), tasks

    def is_working(self) -> bool:
        return any(task.state == "running" and not task.is_sensor for task in self.tasks)

    def requests(self, file: str) -> list[Call]:
        """Those for one of the supplier's files."""
        return [call for call in self.calls if call.method == "GET" and call.file == file]

    def loaded(self, feed: str, day: date) -> tuple[int, int]:
        return self.rows.get((feed, day), (0, 0))

    def end(self, dag_id: str, task_id: str, day: date) -> datetime | None:
        """When the task last succeeded for that day."""
        wanted = (dag_id, task_id, day, "success")
        ends = [t.ended for t in self.tasks if (t.dag_id, t.task_id, t.day, t.state) == wanted]
        return max(filter(None, ends), default=None)


def read(clients: Clients, after_call: int) -> Evidence:
    # Airflow first: a task's rows and calls exist before its state says that it has ended.
    with clients.metadata.snapshot():
        runs = [DagRun(**row) for row in clients.metadata.rows(_RUNS)]
        tasks = [Task(**row) for row in clients.metadata.rows(_TASKS)]
        _, pools = clients.metadata.table("SELECT pool, slots FROM slot_pool", None)
    _, rows = clients.databases["analytics"].table(_ROWS, None)
    calls = [Call.of(each) for each in clients.mocks.record(after_call=after_call)["calls"]]
    return Evidence(runs, tasks, {row[:2]: row[2:] for row in rows}, calls, dict(pools))
