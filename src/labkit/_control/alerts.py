"""Moves runs past their time limits, and waits until Airflow has run every callback that is due."""

import re
from collections.abc import Callable, Collection, Sequence
from datetime import datetime, timedelta

from labkit._clients.clients import Clients
from labkit._control import executors
from labkit._control.dag_files import DagFiles
from labkit._errors import LabError
from labkit._polling import ticks

WAIT_SECONDS = 120
#: The id of a run's row, and when the run ended. A cleared run ends again.
Ending = tuple[int, datetime]
_UNFINISHED = "SELECT id FROM dag_run WHERE dag_id = ANY(%s) AND state IN ('queued', 'running')"
_AGE_RUN = """
    UPDATE dag_run SET queued_at = queued_at - %(by)s, start_date = start_date - %(by)s
    WHERE id = %(id)s"""
_AGE_DEADLINES = """
    UPDATE deadline SET deadline_time = deadline_time - %s
    WHERE NOT missed AND dagrun_id IN (SELECT id FROM dag_run WHERE dag_id = ANY(%s))"""
# The scheduler writes its heartbeat at the end of a loop.
_SCHEDULER_LOOPED = """
    SELECT FROM job WHERE job_type = 'SchedulerJob' AND latest_heartbeat > %s"""
# The scheduler does not examine a paused DAG's runs.
_UNEXAMINED = """
    SELECT FROM dag_run JOIN dag USING (dag_id)
    WHERE dag_id = ANY(%s) AND state = 'running' AND NOT is_paused
      AND coalesce(last_scheduling_decision < %s, true)"""
_ENDED = "SELECT id, end_date FROM dag_run WHERE dag_id = ANY(%s) AND end_date IS NOT NULL"
# The DAG processor deletes the row of a callback when it takes it, which is before it runs it.
_DUE = """
    SELECT FROM deadline WHERE NOT missed AND deadline_time < now()
    UNION ALL
    SELECT FROM callback
    WHERE type = 'dag_processor' OR state IN ('pending', 'queued', 'running')"""
_TASK_PROCESS = re.compile(r"airflow worker -- ([0-9a-f-]{36})")


def age_runs(clients: Clients, dag_ids: Sequence[str], by: timedelta) -> None:
    """Move back the stored times that `dagrun_timeout` and deadlines are compared with."""
    # One row at a time, so that this cannot deadlock with the scheduler.
    for run in clients.metadata.rows(_UNFINISHED, [list(dag_ids)]):
        clients.metadata.write(_AGE_RUN, {"id": run["id"], "by": by})
    clients.metadata.write(_AGE_DEADLINES, [by, list(dag_ids)])


def await_callbacks(
    clients: Clients, files: DagFiles, dag_ids: Sequence[str], handled: Collection[Ending]
) -> set[Ending]:
    """Return when the scheduler has applied the time limits, and no callback is left to run.

    It returns the runs that have ended. Pass those as `handled`, so that the next call is quicker.
    """
    rows, ids = clients.metadata.rows, list(dag_ids)
    began = clients.metadata.now()
    _await(clients, "examine the runs", lambda: not rows(_UNEXAMINED, [ids, began]))
    endings = {(row["id"], row["end_date"]) for row in rows(_ENDED, [ids])}
    latest = max((at for _, at in endings.difference(handled)), default=None)
    if latest:
        # A run's callback is stored in the same loop as its end, but in a later transaction.
        _await(clients, "finish a loop", lambda: rows(_SCHEDULER_LOOPED, [latest]))
    _await(clients, "run the callbacks", lambda: not rows(_DUE))
    if latest:
        # One process at a time reads a file, and the next to start runs all of its callbacks.
        # The first result may come from a process that had started already.
        for name in 2 * file_names(clients, files, dag_ids):
            files.save_again(name)
    _await(clients, "end the processes of finished tasks", lambda: not _lingering(clients))
    return endings


def file_names(clients: Clients, files: DagFiles, dag_ids: Sequence[str]) -> list[str]:
    """The names under which `%%dag` saved the files of these DAGs."""
    query = "SELECT dag_id, relative_fileloc FROM dag WHERE dag_id = ANY(%s)"
    found = {
        row["dag_id"]: row["relative_fileloc"].removesuffix(".py")
        for row in clients.metadata.rows(query, [list(dag_ids)])
    }
    for dag_id in dag_ids:
        if found.get(dag_id) not in files.sources:
            raise LabError(f"This notebook has not saved a DAG called {dag_id}. Run its cell.")
    return sorted(set(found.values()))


def _lingering(clients: Clients) -> set[str]:
    """A task's process runs its callbacks after it has reported its state."""
    alive = {
        found[1]
        for worker in executors.workers(clients)
        for process in clients.stack.runtime.processes(worker.service)
        if (found := _TASK_PROCESS.match(process.command))
    }
    running = clients.metadata.rows("SELECT id::text FROM task_instance WHERE state = 'running'")
    return alive - {row["id"] for row in running}


def _await(clients: Clients, what: str, done: Callable[[], object]) -> None:
    for _ in ticks(WAIT_SECONDS, every=0.2):
        if done():
            return
    clients.stack.require_running()
    raise LabError(
        f"Airflow did not {what} in {WAIT_SECONDS} s. See whether a callback is blocked, "
        "or a service has been killed. Then run the cell again."
    )
