"""The rules about a DAG's schedule, and about the dates that it gives to tasks."""

import inspect
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from dag_guardrails import _tasks, _templates
from dag_guardrails._findings import Problem, Severity
from dag_guardrails._schedules import Schedule
from dag_guardrails._settings import Settings

#: The DAG itself reads only start_date, end_date and params from default_args.
_DAG_SETTINGS = {
    *("schedule", "schedule_interval", "timetable", "catchup", "is_paused_upon_creation"),
    *("max_active_runs", "max_active_tasks", "concurrency", "max_consecutive_failed_dag_runs"),
    *("dagrun_timeout", "deadline", "sla_miss_callback", "fail_fast", "fail_stop"),
    *("template_searchpath", "user_defined_macros", "user_defined_filters"),
    *("render_template_as_native_obj", "tags", "description", "access_control"),
}
#: The attribute that has the value in force, where that is short enough to show.
_IN_FORCE = {name: name for name in ("catchup", "max_active_runs", "max_active_tasks")} | {
    "concurrency": "max_active_tasks",
    "dagrun_timeout": "dagrun_timeout",
}
_EMPTY = "The schedule gives each run a data interval of zero length, and this task"
_KEEP_THE_INTERVAL = (
    "Use CronDataIntervalTimetable or DeltaDataIntervalTimetable as the schedule, or calculate "
    "the start from the end."
)


def _misplaced(dag: Any, settings: Settings) -> Iterator[_tasks.Located]:
    if not (names := _DAG_SETTINGS & dag.default_args.keys()):
        return
    kinds = {kind for task in dag.tasks for kind in _tasks.operator_class(task).__mro__}
    # Some operators have an argument with such a name, for example `tags`.
    taken = {name for kind in kinds for name in inspect.signature(kind.__init__).parameters}  # type: ignore[misc]
    for name in sorted(names - taken):
        attribute = _IN_FORCE.get(name)
        in_force = f" The DAG has {attribute}={getattr(dag, attribute)}." if attribute else ""
        text = (
            f"{name} is a setting of the DAG, so it does nothing in default_args.{in_force} "
            "Pass it to DAG() or @dag if you want it, and otherwise delete it."
        )
        yield None, Problem("misplaced-dag-setting", text, "warning", subject=name)


def _empty_interval(dag: Any, settings: Settings) -> Iterator[_tasks.Located]:
    uses = [(task, use) for task in dag.tasks if (use := _templates.use_of_both_ends(task))]
    run = next(Schedule(dag).runs(), None) if uses else None
    if run is None or run.logical_date != run.interval_end:
        return
    for task, use in uses:
        if use == "range":
            text = f"{_EMPTY} selects what lies between its two ends. So it will select nothing."
        else:
            text = (
                f"{_EMPTY}'s {use} gets the same moment as data_interval_start and as "
                "data_interval_end. If it loads the rows between them, it loads nothing."
            )
        severity: Severity = "error" if use == "range" else "warning"
        yield task, Problem("empty-data-interval", f"{text} {_KEEP_THE_INTERVAL}", severity)


def _flood(dag: Any, settings: Settings) -> Iterator[_tasks.Located]:
    if not dag.catchup:
        return
    cap = settings.max_catchup_runs
    count, exact = Schedule(dag).runs_due(datetime.now(UTC), exact_up_to=cap)
    if count > cap:
        text = (
            f"On an installation with no runs of this DAG, catch-up would create "
            f"{'' if exact else 'about '}{count:,} runs, and the limit is {cap:,}. That also "
            "happens if you rename the DAG. Move start_date forward, or set catchup=False."
        )
        yield None, Problem("catchup-flood", text, "warning")


RULES = {
    "misplaced-dag-setting": _misplaced,
    "empty-data-interval": _empty_interval,
    "catchup-flood": _flood,
}
