"""For each limit, what to do about it and which lab of the course shows it."""

import shlex
from typing import NamedTuple

from dag_triage.why.findings import Finding


class Advice(NamedTuple):
    lab: str
    fix: str
    #: How to find out whether it is the cause, where it can be a candidate.
    test: str = ""


LABS = {
    "01": "Pools",
    "05": "A rate-limited API",
    "06": "Timeouts and retries",
    "07": "Sensor modes",
    "09": "Processes and parsing",
    "10": "The scheduler's loop",
    "11": "Stuck in queued",
    "16": "Which day does this run load?",
    "17": "Backfills and clearing",
    "18": "Green, late or waiting for ever",
}
_IN_POOLS = "Look at the task's pool under Admin, Pools."
_ON_ITS_PAGE = "Look at the DAG's page."
_IN_DETAILS = "Open the task's Details, and read the dependencies that block it."

ADVICE = {
    "missing pool": Advice("01", "Correct the task's pool, or create that pool.", _IN_POOLS),
    "pool_slots": Advice(
        "01",
        "Lower the task's pool_slots. Enlarge the pool only if its resource can take more.",
        _IN_POOLS,
    ),
    "pool": Advice(
        "01",
        "Look at the tasks that hold the slots. Enlarge the pool only if its resource can take "
        "more. Give sensors and long tasks a pool of their own.",
        _IN_POOLS,
    ),
    "parallelism": Advice(
        "01",
        "Look at the tasks that hold the slots. Raise [core] parallelism if the workers have room.",
        "Compare the running and queued tasks with [core] parallelism times the number of "
        "schedulers. Pass that number with --parallelism.",
    ),
    "max_active_tasks": Advice(
        "01", "Raise the DAG's max_active_tasks, if it should do more at once.", _ON_ITS_PAGE
    ),
    "max_active_runs": Advice(
        "01",
        "Raise max_active_runs only if more runs of this DAG can safely overlap.",
        _ON_ITS_PAGE,
    ),
    "max_active_tis_per_dag": Advice(
        "01",
        "Raise the task's max_active_tis_per_dag, if more of it may run at once.",
        "Look for it in the DAG's code. Pass it with --max-active-tis-per-dag.",
    ),
    "max_active_tis_per_dagrun": Advice(
        "01",
        "Raise the task's max_active_tis_per_dagrun, if more of it may run at once.",
        "Look for it in the DAG's code. Pass it with --max-active-tis-per-dagrun.",
    ),
    "paused": Advice(
        "17",
        "Find out why it was paused. Then unpause it, or mark the run as failed.",
        _ON_ITS_PAGE,
    ),
    "stale DAG": Advice(
        "09",
        "Look for the file among the import errors, and check that the DAG processor runs.",
        "Look for the DAG's file among the import errors.",
    ),
    "upstream": Advice(
        "01",
        "Look at the tasks that it waits for.",
        f"The run may use an older version of the DAG, or wait for a setup task. {_IN_DETAILS}",
    ),
    "depends_on_past": Advice(
        "17",
        "Get the task to succeed in the previous run: clear it, or mark it as successful. A "
        "cleared run has to wait for a place under max_active_runs.",
        _IN_DETAILS,
    ),
    "wait_for_downstream": Advice(
        "17",
        "Get those tasks to succeed in the previous run: clear them, or mark them as successful.",
        _IN_DETAILS,
    ),
    "external_task": Advice("18", "Look at the run that the sensor waits for."),
    "run_after": Advice(
        "16", "Wait. If the date is a mistake, delete the run and trigger another."
    ),
    "backfill": Advice(
        "17",
        "Look at the backfill's running runs. The DAG's max_active_runs does not apply to them.",
        "Look under the DAG's Backfills for its max_active_runs, and whether it is paused.",
    ),
    "retry_delay": Advice(
        "05", "Read the log of the try that failed. To try again now, clear the task."
    ),
    "poke_interval": Advice("06", "If this takes too long, check what the sensor waits for."),
    "trigger": Advice("07", "If this takes too long, check what the task waits for."),
    "input": Advice("07", "Answer it under Required Actions, in Airflow's UI."),
    "triggerer": Advice(
        "07",
        "Start a triggerer. If one has stopped, its log says why.",
        "Check that a triggerer runs, serves the trigger's queue, and is below its capacity.",
    ),
    "scheduler": Advice(
        "10",
        "Read the scheduler's log, and start it again. If its process still runs, look for a "
        "lock or a long transaction in Airflow's database.",
        "Run this again in a minute. A slow scheduler will have moved the task, and a dead one "
        "will be named. If it is alive and queues nothing, look for a lock in its database.",
    ),
    "executor": Advice(
        "11",
        "Run this again in a minute. If it is still queued, read the logs of the executor and "
        "the workers.",
        "A worker or a pod may be starting. Otherwise search the scheduler's log for the task, "
        "and for `open slots`.",
    ),
    "queue": Advice(
        "11",
        "Correct the task's queue and clear the task, or start a worker for that queue.",
        "On Celery, `airflow celery list-workers` shows each worker's queues. Pass them with "
        "--worker.",
    ),
    "worker_concurrency": Advice(
        "11",
        "Add a worker for that queue, or raise worker_concurrency if the machine has room.",
        "On Celery, compare the running tasks with each worker's worker_concurrency. Pass the "
        "workers with --worker.",
    ),
    "lost worker": Advice(
        "11",
        "Find out why the worker died. To try again now, clear the task.",
        "Check whether that host, and the task's process on it, are alive.",
    ),
    "unknown": Advice("11", "Check each candidate."),
    "none": Advice("10", "Nothing."),
}


def fix(finding: Finding) -> str:
    own = finding.cause.fix or ADVICE[finding.limit].fix
    if not finding.stuck or not finding.chain.steps:
        return own
    if finding.chain.circular:
        limits = {finding.limit, *(step.limit for step in finding.chain.steps)}
        if limits.isdisjoint({"depends_on_past", "wait_for_downstream"}):
            return f"To end the deadlock, mark one of its running runs as failed. {own}"
        # A failed run's waiting tasks become skipped, which depends_on_past takes for success.
        return (
            "To end the deadlock, pause the DAG. Find the running run whose task waits. Mark it as "
            "failed, and clear it. Then unpause the DAG. Without the pause, a later run can start "
            "too early."
        )
    root = finding.chain.steps[-1].dag_id
    first = "Repair the root of the chain first"
    if root != finding.dag_id:
        first += f": see `dag-triage why {shlex.quote(root)}`"
    return f"{first}." if finding.limit == "upstream" else f"{first}. {own}"


def lab(finding: Finding) -> str:
    return ADVICE[next(iter(finding.cause.candidates), finding.limit)].lab
