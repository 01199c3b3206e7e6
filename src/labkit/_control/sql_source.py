"""Turns Airflow's rows and the resources' logs into a `Record`."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

from dag_triage.model import RunKey
from labkit._clients.airflow import route
from labkit._clients.clients import Clients
from labkit._errors import LabError
from labkit._evidence.record import Record, Resize, Stint, Try
from labkit._resources.billing.ledger import Charge
from labkit._resources.calls import Call
from labkit._resources.databases.connections import Connection
from labkit._resources.identity import IDENTITY
from labkit._resources.warehouse.history import Bill, Query, WarehouseHistory

_IN_RUNS = "(dag_id, run_id) IN (SELECT * FROM unnest(%(dags)s::text[], %(runs)s::text[]))"
_TRY_COLUMNS = """dag_id, run_id, task_id, map_index, try_number, state, pool, pool_slots,
    date_part('epoch', scheduled_dttm) AS scheduled, date_part('epoch', queued_dttm) AS queued,
    date_part('epoch', start_date) AS start, date_part('epoch', end_date) AS end"""
# A try that awaits its retry, or was cleared, stands in both tables. The history says how it ended.
_TRIES = f"""
    SELECT DISTINCT ON (dag_id, run_id, task_id, map_index, try_number) *
    FROM (SELECT {_TRY_COLUMNS} FROM task_instance_history WHERE {_IN_RUNS}
          UNION ALL SELECT {_TRY_COLUMNS} FROM task_instance WHERE {_IN_RUNS}) tries
    ORDER BY dag_id, run_id, task_id, map_index, try_number, state = 'up_for_retry'"""
#: A row keeps the times of the try before, until the new try reaches each of them.
_NOT_YET = {
    "scheduled": ("queued", "start", "end"),
    "queued": ("start", "end"),
    "running": ("end",),
}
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
_RUNS = f"""
    SELECT dag_id, run_id, state, date_part('epoch', greatest(queued_at, run_after)) AS due
    FROM dag_run WHERE {_IN_RUNS}"""
_RUNS_IN_A_POOL = """
    SELECT dag_id, run_id FROM task_instance_history WHERE pool = %(pool)s
       AND date_part('epoch', end_date) >= %(since)s
    UNION SELECT dag_id, run_id FROM task_instance WHERE pool = %(pool)s AND state IS NOT NULL
       AND coalesce(date_part('epoch', end_date) >= %(since)s, true)"""


def record(
    clients: Clients,
    runs: Sequence[RunKey],
    *,
    began: float,
    after_call: int,
    resizes: Sequence[Resize],
    calls_since: float = 0,
) -> Record:
    keys = _keys(runs)
    with clients.metadata.snapshot():
        states = clients.metadata.rows(_RUNS, keys)
        tries = clients.metadata.rows(_TRIES, keys)
        stints = clients.metadata.rows(_STINTS, keys)
        rescheduled = any(stint["state"] == "up_for_reschedule" for stint in stints)
        lost_a_try = rescheduled and bool(clients.metadata.rows(_LOST_TRIES, keys))
    if len(states) < len(runs):
        raise LabError("This run has been deleted from Airflow. Start it again.")
    seen = clients.mocks.record(after_call=after_call)
    read_at = clients.metadata.now().timestamp()
    for each in tries:
        each.update(dict.fromkeys(_NOT_YET.get(each["state"], ())))
    ended = {_identity(each): each["end"] for each in tries}
    for stint in stints:
        # The log has no event for a try that was ended from outside.
        stint["end"] = stint["end"] or max(ended.get(_identity(stint)) or read_at, stint["start"])
    calls = map(Call.of, seen["calls"])
    return Record(
        began=began,
        read_at=read_at,
        run_states=tuple(row["state"] for row in states),
        tries=tuple(Try(**row) for row in tries),
        stints=tuple(Stint(**row) for row in stints),
        calls=tuple(c for c in calls if c.start >= calls_since and not (c.is_stray or c.is_page)),
        warehouse=_warehouse(seen["warehouse"], _ready_times(tries, states)),
        connections=tuple(Connection(**row) for row in seen["connections"]),
        charges=tuple(Charge(**row) for row in seen["charges"]),
        arrivals=seen["arrivals"],
        resizes=tuple(resizes),
        lost_a_try=lost_a_try,
        unknown_clients=tuple(seen["unknown_clients"]),
    )


def _ready_times(
    tries: Sequence[dict[str, Any]], runs: Sequence[dict[str, Any]]
) -> dict[tuple[object, ...], float]:
    """A run's first tasks have waited since the run was due, although it may have been queued."""
    due = {(run["dag_id"], run["run_id"]): run["due"] for run in runs}
    first_start: dict[RunKey, float] = {}
    for each in tries:
        if start := each["start"]:
            run = each["dag_id"], each["run_id"]
            first_start[run] = min(start, first_start.get(run, start))
    ready = {}
    for each in tries:
        if at := each["scheduled"]:
            run = each["dag_id"], each["run_id"]
            ready[_identity(each)] = min(at, due[run]) if at <= first_start.get(run, at) else at
    return ready


def _warehouse(
    history: dict[str, Any], ready_at: Mapping[tuple[object, ...], float]
) -> WarehouseHistory:
    last_ended: dict[tuple[object, ...], float] = {}
    ticks = sorted(history["ticks"])
    moments = [at for at, _ in ticks]
    reached = [0, *accumulate((minutes for _, minutes in ticks), max)]

    def minute(moment: float) -> float:
        if history["live_since"] is not None:
            return float(max(moment - history["live_since"], 0))
        return float(reached[bisect_right(moments, moment)])

    queries = []
    for row in history["queries"]:
        who = _identity(row)
        ready = row["submitted"]
        if who in ready_at:
            # A task's second statement was not ready before its first had ended.
            ready = last_ended.get(who, minute(ready_at[who]))
            last_ended[who] = row["ended"] or row["submitted"]
        queries.append(Query(**row, ready=min(ready, row["submitted"])))
    return WarehouseHistory(
        tuple(queries), Bill(**history["bill"]), history["now"], history["seats"]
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


def endings(clients: Clients, runs: Sequence[RunKey]) -> list[tuple[str, int]]:
    """Differs once one of these finished runs has been cleared, or given another state."""
    query = f"SELECT state, clear_number FROM dag_run WHERE {_IN_RUNS} ORDER BY id"
    return [
        (row["state"], row["clear_number"]) for row in clients.metadata.rows(query, _keys(runs))
    ]


def runs_in_pool(clients: Clients, pool: str, *, since: float) -> list[RunKey]:
    rows = clients.metadata.rows(_RUNS_IN_A_POOL, {"pool": pool, "since": since})
    return [(row["dag_id"], row["run_id"]) for row in rows]


def pool_sizes(clients: Clients, at: float) -> list[Resize]:
    pools = clients.metadata.rows("SELECT pool, slots FROM slot_pool")
    return [Resize(row["pool"], row["slots"], at) for row in pools]


def _keys(runs: Sequence[RunKey]) -> dict[str, list[str]]:
    return {"dags": [dag_id for dag_id, _ in runs], "runs": [run_id for _, run_id in runs]}
