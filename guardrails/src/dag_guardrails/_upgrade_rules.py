"""What Airflow 3 will do differently with a DAG that Airflow 2 has loaded.

Names and arguments that Airflow 3 has removed are left to ruff.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from dag_guardrails import _tasks
from dag_guardrails._findings import Problem

RULE = "changes-on-airflow-3"


def problems(dag: Any, arguments: Mapping[str, object]) -> Iterator[_tasks.Located]:
    # Airflow 3 has no sub-DAGs, which ruff reports.
    for subject, text in () if dag.parent_dag else _of_dag(dag, arguments):
        yield None, Problem(RULE, text, "warning", subject)
    for task in dag.tasks:
        for subject, text in _of_task(task):
            yield task, Problem(RULE, text, "warning", subject)


def _of_dag(dag: Any, arguments: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    given = arguments.get("schedule", arguments.get("schedule_interval"))
    kind = type(dag.timetable).__name__
    is_plain = given is not None and given is not dag.timetable
    if is_plain and kind in ("CronDataIntervalTimetable", "DeltaDataIntervalTimetable"):
        yield (
            "schedule",
            "On Airflow 3, this schedule's logical date and ds will be the time at which the run "
            "starts, and not the start of the interval before it. The data interval will have "
            f"zero length. To keep today's dates, use {kind} as the schedule, or set [scheduler] "
            "create_cron_data_intervals to True.",
        )
    repeats = dag.timetable.periodic and dag.timetable.can_be_scheduled
    if repeats and dag.catchup and "catchup" not in arguments:
        yield (
            "catchup",
            "The DAG gets catchup=True from Airflow 2's default. On Airflow 3 the default is "
            "False, so the runs that are missed during a pause or an outage will not be made. "
            "Set catchup on the DAG.",
        )
    has_a_limit = arguments.get("max_active_tasks") or arguments.get("concurrency")
    if has_a_limit and dag.max_active_runs > 1:
        yield (
            "max_active_tasks",
            f"max_active_tasks now limits all the runs together to {dag.max_active_tasks} tasks. "
            f"On Airflow 3 it limits each run, so {dag.max_active_runs} runs can have "
            f"{dag.max_active_tasks * dag.max_active_runs} tasks. If it protects a resource, use "
            "a pool.",
        )
    if dag.default_args.get("sla"):
        yield (
            "sla",
            "Airflow 3 accepts the sla in default_args, and ignores it. So nobody will be told "
            "that a task is late. Replace it with a deadline alert when you upgrade.",
        )


def _of_task(task: _tasks.Task) -> Iterator[tuple[str, str]]:
    if not _tasks.is_sensor(task):
        return
    if _tasks.defers(task):
        if _tasks.setting(task, "execution_timeout"):
            yield (
                "execution_timeout",
                "On Airflow 3, execution_timeout will not limit the time for which this sensor is "
                "deferred. Put the deadline in timeout.",
            )
    elif _tasks.setting(task, "mode") == "reschedule" and task.retries:
        yield (
            "timeout",
            "This sensor's timeout now covers all its tries. On Airflow 3 it starts again at each "
            "retry, so after errors the sensor can wait for longer. Lower timeout or retries, or "
            "set dagrun_timeout.",
        )
