"""Turns Airflow's rows and the resources' logs into the values that `_evidence` works on."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields
from itertools import accumulate
from typing import Any

from labkit._clients.airflow import route
from labkit._clients.clients import Clients
from labkit._control import executors
from labkit._errors import LabError
from labkit._evidence import why
from labkit._evidence.record import Record, Resize, Stint, Try
from labkit._evidence.why import RunKey
from labkit._resources.billing.ledger import Charge
from labkit._resources.calls import Call
from labkit._resources.databases.connections import Connection
from labkit._resources.identity import IDENTITY
from labkit._resources.warehouse.history import Bill, Query, WarehouseHistory

_IN_RUNS = "(dag_id, run_id) IN (SELECT * FROM unnest(%(dags)s::text[], %(runs)s::text[]))"
_TRY_COLUMNS = """dag_id, run_id, task_id, map_index, try_number, state, pool, pool_slots,
    date_part('epoch', scheduled_dttm) AS scheduled, date_part('epoch', queued_dttm) AS queued,
    date_part('epoch', start_date) AS start, date_part('epoch', end_date) AS end"""
# A try that awaits its retry stands in both tables, and only the history says that it failed.
_TRIES = f"""
    SELECT DISTINCT ON (dag_id, run_id, task_id, map_index, try_number) *
    FROM (SELECT {_TRY_COLUMNS} FROM task_instance_history WHERE {_IN_RUNS}
          UNION ALL SELECT {_TRY_COLUMNS} FROM task_instance WHERE {_IN_RUNS}) tries
    ORDER BY dag_id, run_id, task_id, map_index, try_number, state = 'up_for_retry'"""
_STINTS = f"""
    SELECT * FROM (
        SELECT {", ".join(IDENTITY)}, event AS state, date_part('epoch', dttm) AS start,
               date_part('epoch', lead(dttm) OVER try) AS end
        FROM log WHERE {_IN_RUNS} AND event IN ('running', 'deferred', 'up_for_reschedule',
                                               'up_for_retry', 'success', 'failed', 'skipped')
        WINDOW try AS (PARTITION BY {", ".join(IDENTITY)} ORDER BY dttm)) events
    WHERE state IN ('running', 'deferred', 'up_for_reschedule') ORDER BY start"""
_LOST_TRIES = f"""
    SELECT dag_id FROM log WHERE {_IN_RUNS} GROUP BY {", ".join(IDENTITY)}
    HAVING bool_or(event = 'up_for_reschedule') AND bool_or(event = 'state mismatch')"""
# The scheduler decides from the newest serialized version, since this bundle has no versions.
_UNFINISHED_RUNS = """
    SELECT dag_id, run_id, state, is_paused, is_stale, max_active_tasks, max_active_runs,
           (SELECT data -> 'dag' -> 'tasks' FROM serialized_dag WHERE dag_id = dag.dag_id
            ORDER BY created_at DESC LIMIT 1) AS tasks
    FROM dag_run JOIN dag USING (dag_id) WHERE state IN ('queued', 'running')"""
_UNFINISHED_TASKS = """
    SELECT dag_id, run_id, task_id, state, pool, pool_slots, try_number, retry_delay_override,
           queue, split_part(hostname, '.', 1) AS service
    FROM task_instance WHERE state IS NULL OR state <> ALL(%s)"""


def record(
    clients: Clients,
    runs: Sequence[RunKey],
    *,
    began: float,
    after_call: int,
    resizes: Sequence[Resize],
) -> Record:
    keys = {"dags": [dag_id for dag_id, _ in runs], "runs": [run_id for _, run_id in runs]}
    with clients.metadata.snapshot():
        states = clients.metadata.rows(f"SELECT state FROM dag_run WHERE {_IN_RUNS}", keys)
        tries = clients.metadata.rows(_TRIES, keys)
        stints = clients.metadata.rows(_STINTS, keys)
        rescheduled = any(stint["state"] == "up_for_reschedule" for stint in stints)
        lost_a_try = rescheduled and bool(clients.metadata.rows(_LOST_TRIES, keys))
    if len(states) < len(runs):
        raise LabError("This run has been deleted from Airflow. Start it again.")
    seen = clients.mocks.record(after_call=after_call)
    read_at = clients.metadata.now().timestamp()
    ended = {_identity(each): each["end"] for each in tries}
    for stint in stints:
        # The log has no event for a try that was ended from outside.
        stint["end"] = stint["end"] or max(ended.get(_identity(stint)) or read_at, stint["start"])
    calls = (Call(*(call[field.name] for field in fields(Call))) for call in seen["calls"])
    return Record(
        began=began,
        read_at=read_at,
        run_states=tuple(row["state"] for row in states),
        tries=tuple(Try(**row) for row in tries),
        stints=tuple(Stint(**row) for row in stints),
        calls=tuple(call for call in calls if not call.is_stray),
        warehouse=_warehouse(seen["warehouse"], tries),
        connections=tuple(Connection(**row) for row in seen["connections"]),
        charges=tuple(Charge(**row) for row in seen["charges"]),
        arrivals=seen["arrivals"],
        resizes=tuple(resizes),
        lost_a_try=lost_a_try,
        unknown_clients=tuple(seen["unknown_clients"]),
    )


def _warehouse(history: dict[str, Any], tries: list[dict[str, Any]]) -> WarehouseHistory:
    scheduled = {_identity(each): each["scheduled"] for each in tries}
    last_ended: dict[tuple[object, ...], float] = {}
    ticks = sorted(history["ticks"])
    moments = [at for at, _ in ticks]
    reached = [0, *accumulate((minutes for _, minutes in ticks), max)]

    def minute(moment: float) -> float:
        return float(reached[bisect_right(moments, moment)])

    queries = []
    for row in history["queries"]:
        who = _identity(row)
        ready = row["submitted"]
        if scheduled.get(who):
            # A task's second statement was not ready before its first had ended.
            ready = last_ended.get(who, minute(scheduled[who]))
            last_ended[who] = row["ended"] or row["submitted"]
        queries.append(Query(**row, ready=min(ready, row["submitted"])))
    return WarehouseHistory(
        tuple(queries), Bill(**history["bill"]), minute(math.inf), history["seats"]
    )


def _identity(row: dict[str, Any]) -> tuple[object, ...]:
    return tuple(row[name] for name in IDENTITY)


def error(clients: Clients, failed: Try) -> str:
    """The exception at the end of a failed try's log."""
    task = route("dags", failed.dag_id, "dagRuns", failed.run_id, "taskInstances", failed.task_id)
    log = clients.airflow.call(
        "GET", f"{task}/logs/{failed.try_number}", params={"map_index": failed.map_index}
    )
    raised = [line["error_detail"][0] for line in log["content"] if line.get("error_detail")]
    return f"{raised[-1]['exc_type']}: {raised[-1]['exc_value']}" if raised else "(none logged)"


def tasks(clients: Clients) -> list[why.Task]:
    """Every unfinished task instance."""
    rows = clients.metadata.rows(_UNFINISHED_TASKS, [list(why.FINISHED)])
    return [why.Task(**row) for row in rows]


def snapshot(clients: Clients) -> why.Snapshot:
    with clients.metadata.snapshot():
        runs = clients.metadata.rows(_UNFINISHED_RUNS)
        unfinished = tasks(clients)
        pools = clients.metadata.rows("SELECT pool, slots, include_deferred FROM slot_pool")
    dag_runs = {}
    for run in runs:
        key = (run.pop("dag_id"), run.pop("run_id"))
        dag_runs[key] = why.DagRun(tasks=_task_settings(run.pop("tasks") or []), **run)
    return why.Snapshot(
        runs=dag_runs,
        tasks=unfinished,
        pools={row["pool"]: why.Pool(row["slots"], row["include_deferred"]) for row in pools},
        parallelism=executors.parallelism(clients),
        celery=executors.uses_celery(clients),
        workers=executors.workers(clients),
    )


def _task_settings(serialized: list[dict[str, Any]]) -> dict[str, why.TaskSettings]:
    """The REST API does not give the per-task limits, so they come from the serialized DAG."""
    # A mapped task keeps its settings one level down.
    operators = [task["__var"] | task["__var"].get("partial_kwargs", {}) for task in serialized]
    upstream = defaultdict(set)
    for task in operators:
        for downstream in task.get("downstream_task_ids", ()):
            upstream[downstream].add(task["task_id"])
    settings = {}
    for task in operators:
        delay = task.get("retry_delay", why.TaskSettings.retry_delay)
        settings[task["task_id"]] = why.TaskSettings(
            upstream=frozenset(upstream[task["task_id"]]),
            max_active_tis_per_dag=task.get("max_active_tis_per_dag"),
            max_active_tis_per_dagrun=task.get("max_active_tis_per_dagrun"),
            retry_delay=delay["__var"] if isinstance(delay, dict) else delay,
            backs_off=bool(task.get("retry_exponential_backoff")),
        )
    return settings
