"""Runs one real task, to test a stack and to warm up the API server, whose first answer is slow."""

from labkit._clients.airflow import route
from labkit._clients.clients import Clients
from labkit._control import cleanup
from labkit._control.dag_files import DagFiles
from labkit._control.stack_lock import StackLock
from labkit._errors import StackBusyError, StackError
from labkit._polling import ticks
from labkit._stack.stack import Stack

NAME = "labctl_smoke_test"
SECONDS = 180
SOURCE = f'''
from airflow.sdk import dag, task


@dag
def {NAME}():
    # A pool of its own, in case a lab has closed the default one.
    @task(pool="{NAME}")
    def report():
        print("The stack works.")

    report()


{NAME}()
'''


def run_one_task(stack: Stack, *, fresh: bool) -> bool:
    """Returns False, having done nothing, if a lab is in the middle of an experiment.

    A `fresh` stack has just been started, so whatever a lab left in it is cleared first.
    """
    clients, lock = Clients(stack), StackLock(stack, "`labctl up`")
    try:
        with lock.alone():
            if fresh:
                lock.take_over()
                cleanup.clear(clients)
            elif stack.changes.read() or any(
                dag_id != NAME for dag_id, _ in cleanup.unfinished_runs(clients)
            ):
                return False
            _run(clients)
    except StackBusyError:
        return False
    return True


def _run(clients: Clients) -> None:
    files = DagFiles(clients)
    files.save(NAME, SOURCE)
    # An interrupted smoke test may have left the pool, so a conflict is no error.
    clients.airflow.send("POST", "/pools", json={"name": NAME, "slots": -1})
    run = clients.airflow.call("POST", route("dags", NAME, "dagRuns"), json={"logical_date": None})
    query = "SELECT state FROM dag_run WHERE dag_id = %s AND run_id = %s"
    for _ in ticks(SECONDS, every=0.3):
        clients.stack.require_running()
        state = clients.metadata.rows(query, [NAME, run["dag_run_id"]])[0]["state"]
        if state in ("success", "failed"):
            break
    if state != "success":
        raise StackError(
            f"Every service is healthy, but a trial run is in the state {state}. See "
            "`./labctl logs scheduler`, then try `./labctl down --purge` and `./labctl up`."
        )
    files.remove(NAME)
    clients.airflow.delete(route("pools", NAME))
