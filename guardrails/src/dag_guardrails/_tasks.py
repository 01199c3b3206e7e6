"""Reads a task's settings in the same way on Airflow 2 and 3, whether it is mapped or not."""

import inspect
from datetime import timedelta
from typing import Any

from dag_guardrails._findings import Problem

#: Airflow's objects have no types here, since it may be any of several versions.
Task = Any
#: A problem and its task. That is None for a problem of the whole DAG.
Located = tuple[Task | None, Problem]


def on_airflow_2() -> bool:
    from airflow import __version__

    return bool(__version__.startswith("2."))


def is_mapped(task: Task) -> bool:
    return hasattr(task, "partial_kwargs")


def setting(task: Task, name: str) -> Any:
    """None if the task has no such setting."""
    if not is_mapped(task):
        return getattr(task, name, None)
    if name in task.partial_kwargs:
        return task.partial_kwargs[name]
    # A mapped operator is not made until it runs, so its defaults are only in its signatures.
    for kind in task.operator_class.__mro__:
        parameter = inspect.signature(kind.__init__).parameters.get(name)
        if parameter and parameter.default is not parameter.empty:
            return parameter.default
    return None


def seconds(value: object) -> float | None:
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value if isinstance(value, int | float) else None


def operator_class(task: Task) -> type:
    return task.operator_class if is_mapped(task) else type(task)


def class_names(task: Task) -> set[str]:
    return {each.__name__ for each in operator_class(task).__mro__}


def is_sensor(task: Task) -> bool:
    """Airflow 2 implements a sub-DAG as a sensor, but none of a sensor's settings fixes one."""
    names = class_names(task)
    return "BaseSensorOperator" in names and "SubDagOperator" not in names


def does_work(task: Task) -> bool:
    """The scheduler finishes an empty operator by itself, unless something must happen with it."""
    extras = ("on_execute_callback", "on_success_callback", "outlets")
    return not task.inherits_from_empty_operator or any(setting(task, name) for name in extras)


def defers(task: Task) -> bool:
    names = class_names(task)
    if "HttpSensor" in names and setting(task, "response_check"):
        return False  # it then ignores `deferrable`
    return setting(task, "deferrable") is True or any(n.endswith("SensorAsync") for n in names)
