"""From the JSON of the REST API, version 1 or 2, to the model."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from dag_triage import sensor_log
from dag_triage.model import Awaited, Backfill, Dag, Health, Instance, Pool, Run, Task
from dag_triage.sensor_log import Line
from dag_triage.sources.listing import Json

_SINCE = {
    "scheduled": "scheduled_when",
    "queued": "queued_when",
    "running": "start_date",
    "up_for_retry": "end_date",
}
# A trigger's arguments, which Airflow 2 and early releases of 3 show as Python.
_DATE_IN_A_TRIGGER = re.compile(r"(?i)DateTime\(([\d, ]+), tzinfo=([\w.(']+)")


def time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def instance(row: Json) -> Instance:
    state = row["state"]
    return Instance(
        row["dag_id"],
        row["dag_run_id"],
        row["task_id"],
        state,
        row["pool"],
        row["pool_slots"],
        row["try_number"],
        row["queue"] or "",
        row["operator"] or "",
        host=row["hostname"] if state == "running" else None,
        claimed=bool(row["triggerer_job"]) if state == "deferred" else None,
        awaited=_awaited(row),
        map_index=row["map_index"],
        since=time(row.get(_SINCE.get(state, ""))),
    )


def _awaited(row: Json) -> Awaited | None:
    fields = row.get("rendered_fields") or {}
    is_sensor = "ExternalTaskSensor" in (row["operator"] or "") or (
        # ExternalTaskMarker has the first of these too.
        {"external_dag_id", "external_task_ids"} <= fields.keys()
    )
    if not (is_sensor and row["start_date"] and row["state"] not in (None, "up_for_retry")):
        return None
    names = fields.get("external_task_ids")
    arguments = (row.get("trigger") or {}).get("kwargs") or ""
    found = _DATE_IN_A_TRIGGER.findall(arguments)
    dates = tuple(
        datetime(*map(int, numbers.split(","))).replace(tzinfo=UTC)  # type: ignore[arg-type]
        for numbers, zone in found
        if "utc" in zone.lower()
    )
    return Awaited(
        fields.get("external_dag_id"),
        tuple(names) if isinstance(names, list) else (),
        fields.get("external_task_group_id"),
        dates if dates and len(dates) == len(found) else None,
    )


def run(row: Json) -> Run:
    return Run(
        row["dag_id"],
        row["dag_run_id"],
        row["state"],
        row["run_type"],
        logical_date=time(row["logical_date"]),
        run_after=time(row.get("run_after", row["logical_date"])),
        queued_at=time(row.get("queued_at")),
        ended_at=time(row["end_date"]),
        examined_at=time(row["last_scheduling_decision"]),
    )


def dag(row: Json) -> Dag:
    is_second_version = "is_stale" in row
    return Dag(
        is_paused=row["is_paused"],
        is_stale=row["is_stale"] if is_second_version else not row["is_active"],
        max_active_tasks=row["max_active_tasks"],
        max_active_runs=row["max_active_runs"],
        has_task_limits=row["has_task_concurrency_limits"],
        next_date=time(row["next_dagrun_logical_date" if is_second_version else "next_dagrun"]),
        next_interval_end=time(row["next_dagrun_data_interval_end"]),
    )


def task(row: Json) -> Task:
    delay = row["retry_delay"]
    parts = ("days", "seconds", "microseconds")
    return Task(
        downstream=frozenset(row["downstream_task_ids"] or ()),
        trigger_rule=row["trigger_rule"],
        depends_on_past=row["depends_on_past"],
        wait_for_downstream=row["wait_for_downstream"],
        retry_delay=timedelta(*(delay[part] for part in parts)).total_seconds() if delay else None,
        backs_off=bool(row["retry_exponential_backoff"]),
    )


def pool(row: Json) -> tuple[str, Pool]:
    return row["name"], Pool(row["slots"], row["include_deferred"], row["occupied_slots"])


def backfill(row: Json) -> Backfill:
    first, last = (datetime.fromisoformat(row[name]) for name in ("from_date", "to_date"))
    return Backfill(row["id"], first, last, row["max_active_runs"], row["is_paused"])


def health(body: Json, service: str) -> Health:
    part = body[service]
    return Health(part["status"] == "healthy", time(part[f"latest_{service}_heartbeat"]))


def log(content: Any) -> Iterator[Line]:
    if isinstance(content, str):
        # Version 1 sends the text as Python would print a list that holds it.
        text = content.replace("\\n", "\n").replace("\\'", "'")
        yield from sensor_log.lines(text)
        return
    for entry in content:
        if isinstance(entry, str):
            yield from sensor_log.lines(entry)
        else:
            at = time(entry.get("timestamp"))
            yield at if at and at.tzinfo else None, str(entry.get("event"))
