"""The rule about a sensor that waits for another DAG. It needs both DAGs, from any two files."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from dag_guardrails import _tasks
from dag_guardrails._findings import Finding, Place, Problem, Unchecked
from dag_guardrails._schedules import Mismatch
from dag_guardrails._suggestions import suggestion

RULE = "external-task-never-matches"
_SENSOR = "ExternalTaskSensor"
#: A subclass that replaces one of these may look for anything.
_DECIDING_METHODS = {"execute", "poke", "get_count", "_get_dttm_filter", "_get_logical_date"}


class Sensor(NamedTuple):
    task_id: str
    place: Place
    #: None if it is decided at run time.
    other_dag: str | None
    #: The ids of the tasks, or of the task group, that it waits for.
    nodes: Sequence[str]
    #: None if the date is decided at run time.
    delta: timedelta | None


class Outline(NamedTuple):
    """What this rule needs to know of a DAG, after the process that loaded it has gone on."""

    dag_id: str
    #: The file to load for this DAG.
    file: str
    #: The ids of its tasks and task groups. None if a stopped read may have changed them.
    nodes: Sequence[str] | None
    sensors: Sequence[Sensor]
    #: The ids of the DAGs that it triggers with a logical date of its own choice.
    triggers: Sequence[str]


#: Gives an example if the schedules never meet, None if they do, or why that is unknown.
Compare = Callable[[Outline, Outline, timedelta], Mismatch | str | None]


def outline(dag: Any, file: str, place_of: Callable[[Any], Place], *, whole: bool) -> Outline:
    sensors = [_sensor(t, place_of(t)) for t in dag.tasks if _SENSOR in _tasks.class_names(t)]
    nodes = [*dag.task_ids, *filter(None, dag.task_group.get_task_group_dict())]
    triggers = [str(_tasks.setting(t, "trigger_dag_id")) for t in dag.tasks if _sets_a_date(t)]
    return Outline(dag.dag_id, file, nodes if whole else None, sensors, triggers)


def _sets_a_date(task: _tasks.Task) -> bool:
    is_trigger = "TriggerDagRunOperator" in _tasks.class_names(task)
    return is_trigger and isinstance(_tasks.setting(task, "logical_date"), str | datetime)


def _sensor(task: _tasks.Task, place: Place) -> Sensor:
    subclasses = _tasks.operator_class(task).__mro__
    subclasses = subclasses[: max(n for n, c in enumerate(subclasses) if c.__name__ == _SENSOR)]
    is_custom = any(vars(each).keys() & _DECIDING_METHODS for each in subclasses)
    other_dag = _tasks.setting(task, "external_dag_id")
    if is_custom or _tasks.is_mapped(task) or not _is_literal(other_dag):
        return Sensor(task.task_id, place, None, [], None)
    listed = (
        task.external_task_ids if isinstance(task.external_task_ids, list | tuple | set) else ()
    )
    nodes = sorted(filter(_is_literal, [*listed, task.external_task_group_id]))
    delta = task.execution_delta or timedelta()
    is_known = isinstance(delta, timedelta) and not task.execution_date_fn
    seconds = timedelta(seconds=delta.total_seconds()) if is_known else None
    return Sensor(task.task_id, place, str(other_dag), [str(each) for each in nodes], seconds)


def _is_literal(value: object) -> bool:
    return isinstance(value, str) and "{" not in value


def results(outlines: Iterable[Outline], compare: Compare) -> Iterator[Finding | Unchecked]:
    by_id: dict[str, list[Outline]] = defaultdict(list)
    for each in outlines:
        by_id[each.dag_id].append(each)
    dags = [each for same_id in by_id.values() for each in same_id]
    triggered = {dag_id for each in dags for dag_id in each.triggers}
    for dag in dags:
        for sensor in dag.sensors:
            others = by_id.get(sensor.other_dag or "", [])
            for result in _judge(dag, sensor, others, triggered, compare):
                if isinstance(result, Problem):
                    yield result.at(sensor.place, dag.dag_id, sensor.task_id)
                else:
                    yield Unchecked(RULE, dag.dag_id, sensor.task_id, result)


def _judge(
    dag: Outline, sensor: Sensor, others: Sequence[Outline], triggered: set[str], compare: Compare
) -> Iterator[Problem | str]:
    """A string says why something could not be checked."""
    if sensor.other_dag is None:
        yield "the sensor is mapped, has a template for its DAG, or has code of its own"
        return
    if not others:
        yield "the other DAG is not among those that were loaded"
        return
    other = others[0]
    if dag.nodes is None or any(each.nodes is None for each in others):
        yield "one of the two DAGs was built from fallback values"
        return
    known = sorted({node for each in others for node in each.nodes or ()})
    for node in sensor.nodes:
        if node not in known:
            fix = suggestion(node, known, otherwise="Correct the id.")
            text = (
                f"The DAG {other.dag_id} has no task or group {node}, so the sensor cannot succeed."
            )
            yield Problem(RULE, f"{text} {fix}", subject=f"{other.dag_id}.{node}")
    if sensor.delta is None:
        yield "the date comes from execution_date_fn, or is not a timedelta away"
    elif isinstance(found := compare(dag, other, sensor.delta), Mismatch):
        if other.dag_id in triggered:
            yield "the schedules do not meet, but a task triggers the other DAG with a logical date"
        else:
            yield _never_matches(other.dag_id, found)
    elif found:
        yield found


def _never_matches(other: str, example: Mismatch) -> Problem:
    def shown(moment: datetime) -> str:
        return f"{moment:%Y-%m-%d %H:%M} UTC"

    latest = ""
    if example.latest:
        # Airflow's datetimes are pendulum's, whose difference prints as two dates.
        difference = timedelta(seconds=(example.run - example.latest).total_seconds())
        latest = (
            f" The latest run of {other} by then is {shown(example.latest)}, a difference of "
            f"{difference}."
        )
    return Problem(
        RULE,
        f"No scheduled run of {other} has a logical date that this sensor waits for. For example, "
        f"this DAG's run of {shown(example.run)} waits for {shown(example.wanted)}.{latest} "
        "Set execution_delta to the difference between the two logical dates.",
        subject=other,
    )
