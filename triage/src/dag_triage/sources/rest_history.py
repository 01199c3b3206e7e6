"""Reads past runs through the REST API, as the lines of a history file.

Each line is built from a list of fields. So no conf, note, parameter or rendered field gets in.
"""

import contextlib
from collections.abc import Iterator
from datetime import datetime, timedelta
from operator import itemgetter
from typing import Any

from dag_triage.errors import ForbiddenError, NotFoundError
from dag_triage.sources import rest_rows
from dag_triage.sources.api import Api, route
from dag_triage.sources.listing import Json, Listing

Line = dict[str, Any]

#: A longer list is read in two halves, because a deep page is slow for Airflow's database.
RUNS_IN_A_LIST = 2000
_TIMES = ("scheduled", "queued", "start", "end")
#: Until a try has reached a time, its row still has that of the try before.
_TIMES_REACHED = {
    None: 0,
    "scheduled": 1,
    "queued": 2,
    "running": 3,
    "deferred": 3,
    "awaiting_input": 3,
    "up_for_reschedule": 3,
    "restarting": 3,
}


class RestHistory:
    def __init__(self, api: Api) -> None:
        """`api` is connected."""
        self._api = api
        # Version 1 cannot sort task instances.
        self._order = {"order_by": "id"} if api.version >= (3, 0) else {}

    def pools(self) -> list[Line]:
        def line(row: Json) -> Line:
            return {
                "type": "pool",
                **{key: row[key] for key in ("name", "slots", "include_deferred")},
            }

        return Listing(
            self._api, "pools", {"order_by": "id"}, "pools", line, itemgetter("name")
        ).rows()

    def runs(self, since: datetime, until: datetime) -> list[Line]:
        """Those that were unfinished at some time in the period, oldest first."""
        # These first, so that a run which ends meanwhile is in the second list.
        found = self._runs({"state": ["queued", "running"]}).rows()
        found += self._ended(since, self._api.transport.now() + timedelta(minutes=5))
        latest = {(run["dag_id"], run["run_id"]): run for run in found}

        def began(run: Line) -> datetime:
            return rest_rows.time(run["start"] or run["due"] or run["end"]) or until

        return sorted((run for run in latest.values() if began(run) <= until), key=began)

    def dag(self, dag_id: str) -> Line:
        """Airflow keeps no graph of a DAG whose file is gone."""
        limits: Json = {}
        tasks = None
        with contextlib.suppress(NotFoundError, ForbiddenError):
            limits = self._api.get(route("dags", dag_id))
            rows = self._api.get(route("dags", dag_id, "tasks"))["tasks"]
            tasks = {row["task_id"]: _task(row) for row in rows}
        return {
            "type": "dag",
            "dag_id": dag_id,
            "max_active_tasks": limits.get("max_active_tasks"),
            "max_active_runs": limits.get("max_active_runs"),
            "has_task_limits": limits.get("has_task_concurrency_limits", False),
            "tasks": tasks,
        }

    def tries(self, run: Line) -> list[Line]:
        path = route("dags", run["dag_id"], "dagRuns", run["run_id"], "taskInstances")
        identify = itemgetter("task_id", "map_index")
        latest = Listing(self._api, path, self._order, "task_instances", _try, identify)

        def with_earlier_tries(last: Line) -> list[Line]:
            # A cleared instance keeps its number until it is scheduled again.
            if last["try_number"] <= (0 if last["state"] is None else 1):
                return [last]
            index = f"/{last['map_index']}" if last["map_index"] >= 0 else ""
            rows = self._api.get(f"{path}/{route(last['task_id'])}{index}/tries")["task_instances"]
            tries = {each["try_number"]: each for each in map(_try, rows) if each["state"]}
            return [each for _, each in sorted(({last["try_number"]: last} | tries).items())]

        rows = sorted(latest.rows(stable=True), key=identify)
        return [each for tries in self._api.map(with_earlier_tries, rows) for each in tries]

    def _ended(self, first: datetime, last: datetime) -> Iterator[Line]:
        listing = self._runs({"end_date_gte": first.isoformat(), "end_date_lte": last.isoformat()})
        if listing.total <= RUNS_IN_A_LIST or last - first < timedelta(seconds=1):
            yield from listing.rows()
        else:
            middle = first + (last - first) / 2
            yield from self._ended(first, middle)
            yield from self._ended(middle, last)

    def _runs(self, filters: Json) -> Listing[Line]:
        path, identify = route("dags", "~", "dagRuns"), itemgetter("dag_id", "dag_run_id")
        return Listing(self._api, path, {**filters, "order_by": "id"}, "dag_runs", _run, identify)


def _run(row: Json) -> Line:
    if row["run_type"] in ("scheduled", "backfill"):
        due = row.get("run_after") or row["data_interval_end"]
    else:
        # Airflow 2 does not say when a run was triggered, which by default is its logical date.
        times = [row.get("queued_at"), row.get("run_after", row["logical_date"])]
        due = max(filter(None, times), key=datetime.fromisoformat, default=None)
    return {
        "type": "run",
        "dag_id": row["dag_id"],
        "run_id": row["dag_run_id"],
        "state": row["state"],
        "run_type": row["run_type"],
        "logical_date": row["logical_date"],
        "due": due,
        "start": row["start_date"],
        "end": row["end_date"] if row["state"] in ("success", "failed") else None,
    }


def _try(row: Json) -> Line:
    times = [row.get("scheduled_when"), row["queued_when"], row["start_date"], row["end_date"]]
    reached = _TIMES_REACHED.get(row["state"], len(times))
    return {
        "type": "try",
        "dag_id": row["dag_id"],
        "run_id": row["dag_run_id"],
        "task_id": row["task_id"],
        "map_index": row["map_index"],
        "try_number": row["try_number"],
        "state": row["state"],
        "pool": row["pool"],
        "pool_slots": row["pool_slots"],
        "priority": row["priority_weight"] or 0,
        "operator": row["operator"] or "",
        **{name: times[n] if n < reached else None for n, name in enumerate(_TIMES)},
    }


def _task(row: Json) -> Line:
    task = rest_rows.task(row)
    return {
        "downstream": sorted(task.downstream),
        "trigger_rule": task.trigger_rule,
        "depends_on_past": task.depends_on_past,
        "wait_for_downstream": task.wait_for_downstream,
        "retry_delay": task.retry_delay,
        "backs_off": task.backs_off,
        "is_mapped": bool(row["is_mapped"]),
    }
