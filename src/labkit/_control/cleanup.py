"""Stops runs, and takes the stack back to how it started."""

from collections.abc import Collection
from typing import Literal

from dag_triage.model import RunKey
from labkit._clients.airflow import route
from labkit._clients.clients import Clients
from labkit._clients.database import LOCK_HOLDER
from labkit._control import broker, executors, leftovers, oversized_runs, reconfigure
from labkit._control.dag_files import DagFiles
from labkit._errors import StackError
from labkit._polling import ticks
from labkit._stack.services import AIRFLOW2, SERVICES

DEFAULT_POOL = "default_pool"
DEFAULT_BUNDLE = "dags-folder"
STOP_SECONDS = 90
PATCH_SECONDS = 45
# Airflow 2 usually runs here without its webserver, so there is no REST API to ask.
_FAIL_AIRFLOW2_RUNS = """
    WITH runs AS (
        UPDATE public.dag_run SET state = 'failed' WHERE state IN ('queued', 'running')
        AND (%(all)s OR dag_id || '/' || run_id = ANY(%(runs)s)))
    UPDATE public.task_instance SET state = 'failed', end_date = now()
    WHERE state IN ('scheduled', 'queued', 'running', 'deferred', 'up_for_retry',
                    'up_for_reschedule')
      AND (%(all)s OR dag_id || '/' || run_id = ANY(%(runs)s))"""
# Airflow leaves a run unfinished until its teardown tasks have run. In a paused DAG they never do.
# Two transactions, because the scheduler locks a run and then its tasks, which could deadlock.
_END_WITH_TEARDOWNS = (
    """UPDATE dag_run SET state = 'failed', end_date = now()
       WHERE (dag_id, run_id) = (%s, %s) AND state IN ('queued', 'running')""",
    """UPDATE task_instance SET state = 'skipped', end_date = now()
       WHERE (dag_id, run_id) = (%s, %s) AND coalesce(state, '') NOT IN (
           'success', 'failed', 'skipped', 'upstream_failed', 'removed')""",
)
# A task can start just as its run is failed, so this looks at tasks as well as runs.
_UNSTOPPED = """
    SELECT dag_id, run_id, run_type = 'scheduled' AND queued_at > %s AS scheduled_meanwhile
    FROM dag_run WHERE state IN ('queued', 'running') OR (dag_id, run_id) IN (
        SELECT dag_id, run_id FROM task_instance WHERE state IN ('queued', 'running', 'deferred'))
    ORDER BY state <> 'queued'"""


def unfinished_runs(clients: Clients) -> list[tuple[str, str]]:
    query = "SELECT dag_id, run_id FROM dag_run WHERE state IN ('queued', 'running') ORDER BY state"
    return [(row["dag_id"], row["run_id"]) for row in clients.metadata.rows(query)]


def stop_runs(clients: Clients) -> Literal["failed", "deleted"]:
    """End every unfinished run, and return when no worker process is busy. Says how they ended."""
    if AIRFLOW2[0] in clients.stack.changes.running():
        fail_airflow2_runs(clients)
    if not oversized_runs.found(clients):
        try:
            fail_runs(clients)
        except StackError:
            # An expansion may have begun just after that look.
            clients.stack.require_running()
            if not oversized_runs.found(clients):
                raise
        else:
            return "failed"
    oversized_runs.abandon(clients)
    fail_runs(clients)
    return "deleted"


def fail_airflow2_runs(clients: Clients, only: Collection[RunKey] | None = None) -> None:
    values = {"all": only is None, "runs": ["/".join(run) for run in only or ()]}
    clients.on_airflow2().metadata.write(_FAIL_AIRFLOW2_RUNS, values)


def fail_runs(clients: Clients, only: Collection[RunKey] | None = None) -> None:
    """A run that a schedule creates meanwhile is left, or a catch-up would be failed to its end."""
    on_celery, began = "redis" in clients.stack.changes.running(), clients.metadata.now()
    for _ in ticks(STOP_SECONDS, every=0.2):
        rows = clients.metadata.rows(_UNSTOPPED, [began])
        runs = [(row["dag_id"], row["run_id"]) for row in rows if not row["scheduled_meanwhile"]]
        runs = [run for run in runs if only is None or run in only]
        # The broker, the gate and the worker processes are shared with the runs that continue.
        alone = only is None and len(runs) == len(rows)
        if not runs and not (alone and _busy_workers(clients)):
            if on_celery and alone:
                broker.mark_revoked(clients)
            if only is None:
                clients.mocks.set_gate("auto")
            return
        clients.stack.require_running()
        for dag_id, run_id in runs:
            # A refusal, such as a deadlock with the scheduler, is tried again in the next round.
            path = route("dags", dag_id, "dagRuns", run_id)
            body = {"state": "failed"}
            answer = clients.airflow.send("PATCH", path, json=body, timeout=PATCH_SECONDS)
            if answer.is_success and answer.json()["state"] != "failed":
                for statement in _END_WITH_TEARDOWNS:
                    clients.metadata.write(statement, [dag_id, run_id])
        if on_celery and alone and runs:
            broker.purge(clients)
        if only is None:
            # Only now, or the scheduler would hand the freed slots to the tasks that were waiting.
            clients.mocks.set_gate("cancel" if alone else "auto")
    raise StackError(
        f"Tasks were still running {STOP_SECONDS} s after they were told to stop. "
        "Run `./labctl down` and `./labctl up`, then the lab's set-up cell."
    )


def remove_dags(clients: Clients, files: DagFiles) -> None:
    # First, so that no schedule can start another run.
    for row in clients.metadata.rows(
        "SELECT dag_id FROM dag WHERE NOT is_paused AND timetable_type <> 'NullTimetable'"
    ):
        clients.airflow.call("PATCH", route("dags", row["dag_id"]), json={"is_paused": True})
    stop_runs(clients)
    files.remove_all()
    # One that had no runs is not deleted with its DAG, and would block the next of that name.
    clients.metadata.write("DELETE FROM backfill", None)


def clear(clients: Clients) -> None:
    """Remove every run, DAG and pool that an earlier lab left, and restore the services."""
    clients.server.administer(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
        f" WHERE application_name = '{LOCK_HOLDER}'",
        "ALTER SYSTEM RESET log_statement",
        "SELECT pg_reload_conf()",
    )
    reconfigure.halt(clients, {})
    # It is still there if the stack was stopped while Airflow 2 ran.
    clients.server.administer("DROP DATABASE IF EXISTS airflow2 WITH (FORCE)")
    remove_dags(clients, DagFiles(clients))
    clients.metadata.write("DELETE FROM import_error WHERE bundle_name <> %s", [DEFAULT_BUNDLE])
    clients.metadata.write("DELETE FROM dag_bundle WHERE name <> %s", [DEFAULT_BUNDLE])
    leftovers.delete(clients)
    reconfigure.launch(clients, {})
    clients.mocks.restore()
    pools = clients.metadata.rows("SELECT pool FROM slot_pool WHERE pool <> %s", [DEFAULT_POOL])
    if pools:
        clients.airflow.delete_pools([row["pool"] for row in pools])
    slots = int(clients.airflow.settings["core.default_pool_task_slot_count"])
    clients.airflow.call(
        "PATCH",
        route("pools", DEFAULT_POOL),
        params={"update_mask": ["slots", "include_deferred"]},
        json={"slots": slots, "include_deferred": False},
    )


def forget_dead_jobs(clients: Clients) -> None:
    """A killed service leaves its row in `job`, often still saying `running`."""
    hosts = [f"{name}.localhost" for name in SERVICES]
    newest = "SELECT max(id) FROM job WHERE hostname = ANY(%s) GROUP BY hostname"
    clients.metadata.write(f"DELETE FROM job WHERE id NOT IN ({newest})", [hosts])


def _busy_workers(clients: Clients) -> bool:
    """A task's process outlives its row's state by up to a heartbeat, in a worker process."""
    for worker in executors.workers(clients):
        titles = {each.pid: each for each in clients.stack.runtime.processes(worker.service)}
        for each in titles.values():
            # A child that Celery has only just forked does not have its own title yet.
            forked = each.parent in titles and "airflow supervisor" in titles[each.parent].command
            if forked or (
                each.command.startswith("airflow worker") and "<idle>" not in each.command
            ):
                return True
    return False
