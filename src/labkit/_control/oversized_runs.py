"""Deletes runs that are too large for Airflow to stop in reasonable time.

Marking a run as failed visits its rows one by one, and first waits for the scheduler's lock on
the run, which is held for as long as an expansion takes.
"""

from labkit._clients.clients import Clients
from labkit._errors import StackError
from labkit._polling import ticks

MAX_ROWS = 2000
PATIENCE_SECONDS = 10
RESTART_SECONDS = 180

_SYMPTOMS = """
    SELECT EXISTS (SELECT FROM task_instance JOIN dag_run USING (dag_id, run_id)
                   WHERE dag_run.state IN ('queued', 'running') OFFSET %s) AS too_many_rows,
           EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'scheduler'
                   AND xact_start < now() - interval '1 second') AS in_a_long_transaction"""


def found(clients: Clients) -> bool:
    """Whether the unfinished runs have too many rows, or the scheduler is stuck making them."""
    for _ in ticks(PATIENCE_SECONDS):
        [seen] = clients.metadata.rows(_SYMPTOMS, [MAX_ROWS])
        if seen["too_many_rows"] or not seen["in_a_long_transaction"]:
            return seen["too_many_rows"] is True
    return True


def abandon(clients: Clients) -> None:
    """Delete every unfinished run. Killing the scheduler rolls back what it was expanding."""
    runtime, since = clients.stack.runtime, clients.metadata.now()
    runs = clients.metadata.rows("SELECT id FROM dag_run WHERE state IN ('queued', 'running')")
    deletion = "DELETE FROM dag_run WHERE id = ANY(%s)", [[run["id"] for run in runs]]
    if clients.stack.changes.is_down("scheduler"):
        clients.metadata.write(*deletion)
        return
    runtime.kill("scheduler")
    try:
        clients.metadata.write(*deletion)
    finally:
        runtime.revive("scheduler")
    query = "SELECT FROM job WHERE job_type = 'SchedulerJob' AND start_date > %s"
    for _ in ticks(RESTART_SECONDS, every=0.5):
        clients.stack.require_running()
        if clients.metadata.rows(f"SELECT EXISTS ({query})", [since])[0]["exists"]:
            return
    raise StackError(
        f"The scheduler did not restart in {RESTART_SECONDS} s. "
        "Run `./labctl up`, then the lab's set-up cell."
    )
