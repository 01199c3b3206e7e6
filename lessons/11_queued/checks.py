"""Lab 11's exercise. The check kills the process of the learner's task, on a Celery worker."""

from typing import Literal

from labkit._control.experiment import Experiment
from labkit._course.checking import check_context, judging, shop_data
from labkit._course.checking.check_context import CheckContext, TaskProcess
from labkit._course.exercise import DagExercise
from labkit._course.verdict import Inconclusive, NotYet
from labkit._evidence.record import Record
from labkit._polling import ticks

DAG_ID, LONGEST_DELAY = "month_report", 10
# The scheduler's own stamp is the clock, so a slow scheduler cannot make a delay look too long.
_AFTER_THE_KILL = """
    SELECT ti.try_number > 1 OR ti.state NOT IN ('running', 'up_for_retry') AS settled,
           ti.state = 'up_for_retry'
           AND last_scheduling_decision > ti.end_date + make_interval(secs => %s) AS overdue
    FROM task_instance ti JOIN dag_run USING (dag_id, run_id)
    WHERE (dag_id, run_id, task_id, map_index) = (%s, %s, %s, %s)"""

#: What became of the killed task. "settled" means that it has a second try, or has failed for good.
Reaction = Literal["settled", "overdue", "none"]


def delivered(context: CheckContext) -> str:
    scheduler = context.constant("CELERY") | context.constant("IMPATIENT")
    workers = context.constant("WORKERS")
    context.lab.services.configure({"scheduler": scheduler, "redis": {}, **workers})
    [day] = shop_data.days(context.random, 1)
    run = context.hold_at_the_api((DAG_ID, {"day": day}))
    try:
        process = judge_queue(context.process_in_call(run))
        context.lab.services.kill_process(process.service, process.pid)
        judge_reaction(_wait_for_reaction(context, run, process))
    except (NotYet, Inconclusive):
        run.stop()
        raise
    return judge_delivered(context.finish(run), day)


def _wait_for_reaction(context: CheckContext, run: Experiment, killed: TaskProcess) -> Reaction:
    key = [DAG_ID, run.record().tries[0].run_id, killed.task_id, killed.map_index]
    for _ in ticks(check_context.TIMEOUT_SECONDS):
        [(settled, overdue)] = context.lab.sql(_AFTER_THE_KILL, [LONGEST_DELAY, *key]).to_numpy()
        if settled:
            return "settled"
        if overdue:
            return "overdue"
    return "none"


def judge_queue(process: TaskProcess | None) -> TaskProcess:
    """Returns the process, which is the one to kill."""
    if process is None or process.queue != "reports":
        raise NotYet(
            seen=f"the task was in the queue `{process.queue}`, so the small worker could have "
            "taken it."
            if process
            else "the export was not made by a task's own process, so there was none to kill.",
            wanted="the task runs on a Celery worker, and only worker-2 can get it.",
        )
    return process


def judge_reaction(reaction: Reaction) -> None:
    if reaction == "overdue":
        raise NotYet(
            seen=f"{LONGEST_DELAY} s after its process was killed, the task still waited for "
            "its retry. The default `retry_delay` is 5 minutes.",
            wanted=f"another try within {LONGEST_DELAY} s.",
        )
    if reaction == "none":
        raise Inconclusive(
            f"Airflow did not react to the kill within {check_context.TIMEOUT_SECONDS} s."
        )


def judge_delivered(record: Record, day: str) -> str:
    if record.state != "success":
        retried = any(each.try_number > 1 for each in record.tries)
        raise NotYet(
            seen="the task was retried after its process was killed, but the run failed."
            if retried
            else "the run failed when the task's process was killed.",
            wanted="the report is delivered all the same.",
        )
    judging.require_made_again(record, f"/exports/{day}")
    return "The task went to worker-2, lost its process, and succeeded at the next try."


EXERCISES = [
    DagExercise(
        name="delivered",
        dag_id=DAG_ID,
        procedure=delivered,
        hints=(
            "Compare the task's `queue` with what the workers serve, letter by letter.",
            "A killed process runs no `except`. Airflow fails the try from outside. What decides "
            "whether there is another?",
            'Use `queue="reports", retries=2, retry_delay=timedelta(seconds=1)`.',
        ),
        lesson="Retries are for the machinery as much as for the code, so a task that never "
        "raises needs them too. If it really is too large, each try will die the same way.",
    )
]
