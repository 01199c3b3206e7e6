"""Stops runs, and takes the stack back to how it started."""

from typing import Literal

from labkit._clients.airflow import route
from labkit._clients.clients import Clients
from labkit._errors import StackError
from labkit._notebook import overgrown
from labkit._notebook.dag_files import DagFiles
from labkit._polling import ticks

DEFAULT_POOL = "default_pool"
STOP_SECONDS = 90
PATCH_SECONDS = 45


def unfinished_runs(clients: Clients) -> list[tuple[str, str]]:
    query = "SELECT dag_id, run_id FROM dag_run WHERE state IN ('queued', 'running') ORDER BY state"
    return [(row["dag_id"], row["run_id"]) for row in clients.metadata.rows(query)]


def stop_runs(clients: Clients) -> Literal["failed", "deleted"]:
    """End every unfinished run, and return when no worker is busy. Says what became of them."""
    if not overgrown.found(clients):
        try:
            _fail_runs(clients)
        except StackError:
            # An expansion may have begun just after that look.
            clients.stack.require_running()
            if not overgrown.found(clients):
                raise
        else:
            return "failed"
    overgrown.abandon(clients)
    _fail_runs(clients)
    return "deleted"


def _fail_runs(clients: Clients) -> None:
    for _ in ticks(STOP_SECONDS, every=0.2):
        # A task can start just as its run is failed, so look at tasks as well as runs.
        stragglers = clients.metadata.rows(
            "SELECT DISTINCT dag_id, run_id FROM task_instance"
            " WHERE state IN ('queued', 'running', 'deferred')"
        )
        runs = [*unfinished_runs(clients), *((row["dag_id"], row["run_id"]) for row in stragglers)]
        if not runs and not _busy_workers(clients):
            clients.mocks.set_gate("auto")
            return
        clients.stack.require_running()
        for dag_id, run_id in dict.fromkeys(runs):
            # A refusal, such as a deadlock with the scheduler, is met again on the next round.
            path = route("dags", dag_id, "dagRuns", run_id)
            clients.airflow.send("PATCH", path, json={"state": "failed"}, timeout=PATCH_SECONDS)
        # Only now, or the scheduler would hand the freed slots to the tasks that were waiting.
        clients.mocks.set_gate("cancel")
    raise StackError(
        f"Tasks were still running {STOP_SECONDS} s after they were told to stop. "
        "Run `./labctl down` and `./labctl up`, then the lab's set-up cell."
    )


def clear(clients: Clients) -> None:
    """Remove every run, DAG and pool that an earlier lab left, and restore the resources."""
    # First, so that no schedule can start another run.
    for row in clients.metadata.rows(
        "SELECT dag_id FROM dag WHERE NOT is_paused AND timetable_type <> 'NullTimetable'"
    ):
        clients.airflow.call("PATCH", route("dags", row["dag_id"]), json={"is_paused": True})
    stop_runs(clients)
    DagFiles(clients).remove_all()
    clients.mocks.restore()
    for row in clients.metadata.rows("SELECT pool FROM slot_pool WHERE pool <> %s", [DEFAULT_POOL]):
        clients.airflow.delete(route("pools", row["pool"]))
    slots = int(clients.airflow.setting("core", "default_pool_task_slot_count"))
    clients.airflow.call(
        "PATCH",
        route("pools", DEFAULT_POOL),
        params={"update_mask": ["slots", "include_deferred"]},
        json={"slots": slots, "include_deferred": False},
    )


def _busy_workers(clients: Clients) -> bool:
    """A task's process outlives its row's state by up to a heartbeat, and holds a worker."""
    return any(
        process.command.startswith("airflow worker") and "<idle>" not in process.command
        for process in clients.stack.runtime.processes("scheduler")
    )
