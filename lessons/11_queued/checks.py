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
# This uses the time of the scheduler's last loop, so a slow scheduler cannot lengthen the delay.
_AFTER_THE_KILL = """
    SELECT ti.try_number > 1 OR ti.state NOT IN ('running', 'up_for_retry') AS settled,
           ti.state = 'up_for_retry'
           AND last_scheduling_decision > ti.end_date + make_interval(secs => %s) AS overdue
    FROM task_instance ti JOIN dag_run USING (dag_id, run_id)
    WHERE (dag_id, run_id, task_id, map_index) = (%s, %s, %s, %s)"""

#: What happened to the killed task. "settled" means a second try, or a final failure.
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
            seen=f"the task was in the queue `{process.queue}`, so worker-1 could have taken it."
            if process
            else "no task process made the export, so the check had no process to kill.",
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
            wanted="the run succeeds, although the task's process is killed once.",
        )
    judging.require_made_again(record, f"/exports/{day}")
    return "The task ran on worker-2. Its process was killed, and the next try succeeded."


EXERCISES = [
    DagExercise(
        name="delivered",
        dag_id=DAG_ID,
        procedure=delivered,
        minutes=7,
        hints=(
            "Compare the task's `queue` with the queues of the Celery workers. Case matters.",
            "A killed process runs no `except` block, and Airflow fails the try. Which settings "
            "decide whether there is another try, and when?",
            'Use `queue="reports", retries=2, retry_delay=timedelta(seconds=1)`.',
        ),
        lesson="Retries also protect a task from failures of its machine, so even a task that "
        "never raises an exception needs them. But if a task always needs too much memory, every "
        "try will be killed.",
    )
]
