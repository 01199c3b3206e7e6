"""Answers dag-triage's questions from Airflow's tables, for either Airflow.

The queries give the REST API's names, so that dag-triage's own code can read the rows. The kit
also knows what a Viewer cannot see: the executor, the workers and each task's limits.
"""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, get_args

from dag_triage import sensor_log
from dag_triage.errors import UnreadableError
from dag_triage.model import (
    FINISHED,
    SILENT_SECONDS,
    Backfill,
    Dag,
    Health,
    Instance,
    Outcome,
    Pool,
    Run,
    Task,
    TaskLimit,
    TaskLimits,
    Version,
)
from dag_triage.sources import rest_rows, source
from dag_triage.sources.source import Instances, Item, Result
from labkit._clients.clients import Clients
from labkit._control import executors, stack_files

#: Airflow's default, which a serialized task leaves out.
_RETRY_DELAY = 300
_RUNS = """
    SELECT dag_id, run_id, state, run_type, logical_date, run_after, queued_at,
           end_date AS ended_at, last_scheduling_decision AS examined_at
    FROM dag_run"""
_INSTANCES = """
    SELECT to_json(instance) AS row FROM (
        SELECT dag_id, run_id AS dag_run_id, task_id, map_index, state, pool, pool_slots,
               try_number, ti.queue, operator, split_part(hostname, '.', 1) AS hostname,
               scheduled_dttm AS scheduled_when, queued_dttm AS queued_when, start_date, end_date,
               triggerer_id AS triggerer_job, retry_delay_override, rendered_fields,
               last_heartbeat_at < now() - %(silent)s * interval '1 second' AS silent
        FROM task_instance ti LEFT JOIN trigger ON trigger.id = trigger_id
        LEFT JOIN rendered_task_instance_fields USING (dag_id, run_id, task_id, map_index)
        WHERE state IS NULL OR state <> ALL(%(finished)s)) instance"""
_DAGS = """
    SELECT dag_id, is_paused, is_stale, max_active_tasks, max_active_runs,
           has_task_concurrency_limits AS has_task_limits, next_dagrun AS next_date,
           next_dagrun_data_interval_end AS next_interval_end
    FROM dag WHERE dag_id = ANY(%s)"""
# The scheduler decides from the newest serialized version, since this bundle has no versions.
_SERIALIZED = """
    SELECT data -> 'dag' AS dag FROM serialized_dag WHERE dag_id = %s
    ORDER BY created_at DESC LIMIT 1"""
_HEALTH = """
    SELECT max(latest_heartbeat) AS heartbeat,
           coalesce(bool_or(state = 'running' AND split_part(hostname, '.', 1) = ANY(%s)
                            AND latest_heartbeat > now() - interval '30 seconds'), false) AS alive
    FROM job WHERE job_type = %s"""


class SqlSource:
    def __init__(self, clients: Clients, version: Version) -> None:
        self._clients, self._rows = clients, clients.metadata.rows
        self.version = version

    def now(self) -> datetime:
        return self._clients.metadata.now()

    def map(self, ask: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return [ask(item) for item in items]

    def health(self) -> tuple[Health, Health]:
        """A service that a lab has killed is dead at once, however fresh its last heartbeat."""
        up = executors.live_services(self._clients)
        scheduler, triggerer = (
            Health(**self._rows(_HEALTH, [up, job])[0]) for job in ("SchedulerJob", "TriggererJob")
        )
        return scheduler, triggerer

    def pools(self) -> Mapping[str, Pool]:
        rows = self._rows("SELECT pool, slots, include_deferred FROM slot_pool")
        return {row["pool"]: Pool(row["slots"], row["include_deferred"]) for row in rows}

    def runs(self) -> Sequence[Run]:
        return [Run(**row) for row in self._rows(f"{_RUNS} WHERE state IN ('queued', 'running')")]

    def instances(self, runs: Collection[Run], *, everywhere: bool) -> Instances:
        rows = self._rows(_INSTANCES, {"finished": list(FINISHED), "silent": SILENT_SECONDS})
        return Instances([_instance(row["row"]) for row in rows])

    def dags(self, dag_ids: Collection[str]) -> Mapping[str, Dag | None]:
        found = {row.pop("dag_id"): row for row in self._rows(_DAGS, [list(dag_ids)])}
        return {name: Dag(**found[name]) if name in found else None for name in dag_ids}

    def tasks(self, dag_id: str) -> Mapping[str, Task]:
        return source.with_upstream({op["task_id"]: _task(op) for op in self._operators(dag_id)})

    def task_limits(self) -> TaskLimits:
        """Of every DAG that has an unfinished run."""
        query = """SELECT DISTINCT dag_id FROM dag JOIN dag_run USING (dag_id)
                   WHERE has_task_concurrency_limits AND state IN ('queued', 'running')"""
        return {
            (row["dag_id"], operator["task_id"], name): operator[name]
            for row in self._rows(query)
            for operator in self._operators(row["dag_id"])
            for name in get_args(TaskLimit)
            if operator.get(name) is not None
        }

    def backfills(self, dag_id: str) -> Sequence[Backfill]:
        query = """SELECT id, from_date AS first_date, to_date AS last_date, max_active_runs,
                          is_paused FROM backfill WHERE dag_id = %s"""
        return [Backfill(**row) for row in self._rows(query, [dag_id])]

    def previous(self, run: Run) -> Outcome | None:
        catchup = self._serialized(run.dag_id).get("catchup", self.version < (3, 0))
        condition = """dag_id = %s AND logical_date < %s AND NOT (%s AND run_type = 'manual')
                       ORDER BY logical_date DESC LIMIT 1"""
        return self._outcome(condition, [run.dag_id, run.logical_date, catchup])

    def run_at(self, dag_id: str, date: datetime) -> Outcome | None:
        return self._outcome("dag_id = %s AND logical_date = %s", [dag_id, date])

    def log(self, instance: Instance) -> Iterable[sensor_log.Line]:
        folders = [f"{name}={getattr(instance, name)}" for name in ("dag_id", "run_id", "task_id")]
        if instance.map_index >= 0:
            folders.append(f"map_index={instance.map_index}")
        home = "airflow" if self.version >= (3, 0) else "airflow2"
        path = f"{home}/logs/{'/'.join(folders)}/attempt={instance.try_number}.log"
        result = self._clients.stack.runtime.execute(stack_files.HOST, ["tail", "-n", "200", path])
        if result.exit_code != 0:
            raise UnreadableError("It has not been written yet.")
        if self.version < (3, 0):
            return sensor_log.lines(result.output)
        # The last line may be half written.
        return rest_rows.log([json.loads(line) for line in result.output.split("\n")[:-1]])

    def objections(self, instance: Instance) -> None:
        """They add nothing to what the tables show."""

    def _outcome(self, condition: str, values: Sequence[object]) -> Outcome | None:
        if not (found := self._rows(f"{_RUNS} WHERE {condition}", values)):
            return None
        run = Run(**found[0])
        query = (
            "SELECT task_id, state, end_date FROM task_instance WHERE (dag_id, run_id) = (%s, %s)"
        )
        rows = self._rows(query, run.key)
        return source.outcome(run, ((r["task_id"], r["state"], r["end_date"]) for r in rows))

    def _serialized(self, dag_id: str) -> dict[str, Any]:
        if not (rows := self._rows(_SERIALIZED, [dag_id])):
            raise UnreadableError("Airflow has no parsed copy of it.")
        return dict(rows[0]["dag"])

    def _operators(self, dag_id: str) -> list[dict[str, Any]]:
        # A mapped task keeps its settings one level down.
        tasks = (task["__var"] for task in self._serialized(dag_id)["tasks"])
        return [task | task.get("partial_kwargs", {}) for task in tasks]


def _instance(row: dict[str, Any]) -> Instance:
    return rest_rows.instance(row)._replace(
        silent=row["silent"] if row["state"] == "running" else None,
        retry_delay_override=row["retry_delay_override"],
    )


def _task(operator: Mapping[str, Any]) -> Task:
    delay = operator.get("retry_delay", _RETRY_DELAY)
    return Task(
        downstream=frozenset(operator.get("downstream_task_ids", ())),
        trigger_rule=operator.get("trigger_rule", Task.trigger_rule),
        depends_on_past=bool(operator.get("depends_on_past")),
        wait_for_downstream=bool(operator.get("wait_for_downstream")),
        retry_delay=delay["__var"] if isinstance(delay, dict) else delay,
        backs_off=bool(operator.get("retry_exponential_backoff")),
    )
