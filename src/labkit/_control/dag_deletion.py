"""Stops and deletes single DAGs, while the runs of other DAGs go on."""

import contextlib
from collections.abc import Sequence

import psycopg

from labkit._clients.airflow import route
from labkit._clients.clients import Clients
from labkit._control import executors
from labkit._errors import StackError
from labkit._polling import ticks
from labkit._stack.services import AIRFLOW2

STOP_SECONDS = 90
# SQL, because it also works on Airflow 2, and the REST API takes a request for each run.
_STOP = (
    "UPDATE public.dag SET is_paused = true WHERE dag_id = ANY(%(dags)s)",
    """UPDATE public.dag_run SET state = 'failed'
       WHERE dag_id = ANY(%(dags)s) AND state IN ('queued', 'running')""",
    """UPDATE public.task_instance SET state = 'failed', end_date = now()
       WHERE dag_id = ANY(%(dags)s)
         AND state IN ('scheduled', 'queued', 'running', 'restarting', 'deferred')""",
)
_LATELY_STARTED = """
    SELECT id::text, split_part(hostname, '.', 1) AS service, pid FROM task_instance
    WHERE dag_id = ANY(%s) AND coalesce(end_date, now()) > now() - interval '90 seconds'"""
_DELETE_ON_AIRFLOW2 = [
    f"DELETE FROM public.{table} WHERE dag_id = ANY(%(dags)s)"
    for table in ("dag_run", "log", "sla_miss", "serialized_dag", "dag")
]


def stop(clients: Clients, dag_ids: Sequence[str]) -> None:
    """Pause the DAGs, fail their runs, and return when no process of their tasks is left."""
    installations = [clients, *_airflow2(clients)]
    for each in installations:
        _write(each, _STOP, dag_ids)
    for _ in ticks(STOP_SECONDS, every=0.2):
        if not any(_has_processes(each, dag_ids) for each in installations):
            return
        clients.stack.require_running()
    raise StackError(
        f"Tasks of {', '.join(dag_ids)} were still running {STOP_SECONDS} s after they were told "
        "to stop. Run the lab's set-up cell."
    )


def delete_rows(clients: Clients, dag_ids: Sequence[str]) -> None:
    for dag_id in dag_ids:
        clients.airflow.delete(route("dags", dag_id))
    # Airflow keeps a deleted DAG's events. A new run with the same id would seem to have them.
    _write(clients, ["DELETE FROM log WHERE dag_id = ANY(%(dags)s)"], dag_ids)


def delete_airflow2_rows(clients: Clients, dag_ids: Sequence[str]) -> None:
    for each in _airflow2(clients):
        _write(each, _DELETE_ON_AIRFLOW2, dag_ids)


def _airflow2(clients: Clients) -> list[Clients]:
    return [clients.on_airflow2()] if AIRFLOW2[0] in clients.stack.changes.running() else []


def _write(clients: Clients, statements: Sequence[str], dag_ids: Sequence[str]) -> None:
    """Gives up a wait for a lock early, or Postgres could end a deadlock at the scheduler."""
    impatient = "WITH setting AS (SELECT set_config('lock_timeout', '300ms', true))"
    for statement in statements:
        for _ in ticks(STOP_SECONDS):
            with contextlib.suppress(psycopg.errors.LockNotAvailable):
                clients.metadata.write(
                    f"{impatient} {statement} AND EXISTS (SELECT * FROM setting)",
                    {"dags": list(dag_ids)},
                )
                break
        else:
            raise StackError(f"The rows of {', '.join(dag_ids)} stay locked. Run the set-up cell.")


def _has_processes(clients: Clients, dag_ids: Sequence[str]) -> bool:
    """A task's process outlives its row's state by up to a heartbeat, and can still write."""
    if not (tasks := clients.metadata.rows(_LATELY_STARTED, [list(dag_ids)])):
        return False
    pids = {(task["service"], task["pid"]) for task in tasks}
    # A worker process has the task in its title: by id on Airflow 3, as a command on Airflow 2.
    titles = [task["id"] for task in tasks] + [f"'run', '{dag_id}'" for dag_id in dag_ids]
    services = [worker.service for worker in executors.workers(clients)]
    services += [AIRFLOW2[0]] if _airflow2(clients) else []
    return any(
        (service, process.pid) in pids or any(title in process.command for title in titles)
        for service in services
        for process in clients.stack.runtime.processes(service)
    )
