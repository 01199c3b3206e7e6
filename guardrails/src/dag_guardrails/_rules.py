"""Checks one DAG against the rules. The command, the policy and the pytest call all use this."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from dag_guardrails import (
    _expand_rules,
    _pool_rules,
    _run_rules,
    _schedule_rules,
    _sensor_rules,
    _tasks,
    _upgrade_rules,
    _waivers,
)
from dag_guardrails._findings import Finding, Place, Unchecked
from dag_guardrails._schedules import TimetableError
from dag_guardrails._settings import Settings


def results(
    dag: Any,
    settings: Settings,
    place_of: Callable[[_tasks.Task | None], Place],
    arguments: Mapping[str, object],
) -> list[Finding | Unchecked]:
    """`arguments` are those that the DAG was made with. `place_of(None)` is the DAG's place."""
    problems: list[_tasks.Located] = [
        (task, problem)
        for task in dag.tasks
        for rules in (_pool_rules, _expand_rules, _sensor_rules)
        for problem in rules.problems(task, settings)
    ]
    unchecked = []
    for rule, find in (_schedule_rules.RULES | _run_rules.RULES).items():
        if rule in settings.rules:
            try:
                problems += find(dag, settings)
            except TimetableError as error:
                unchecked.append(Unchecked(rule, dag.dag_id, None, str(error)))
            except Exception as error:
                # These rules read the user's own objects. A failure here must not refuse the DAG.
                reason = f"reading the DAG raised {type(error).__name__}"
                unchecked.append(Unchecked(rule, dag.dag_id, None, reason))
    if _upgrade_rules.RULE in settings.rules:
        if _tasks.on_airflow_2():
            problems += _upgrade_rules.problems(dag, arguments)
        else:
            reason = "this rule needs Airflow 2"
            unchecked.append(Unchecked(_upgrade_rules.RULE, dag.dag_id, None, reason))
    found = (
        problem.at(place_of(task), dag.dag_id, None if task is None else task.task_id)
        for task, problem in problems
        if problem.rule in settings.rules
    )
    # A file that imports a DAG can waive its findings too. The policy may know no other file.
    kept = [each for each in standing(found, settings) if not _waivers.waives(dag.fileloc, each)]
    return [*kept, *unchecked]


def standing(found: Iterable[Finding], settings: Settings) -> list[Finding]:
    """Those whose rule is selected and not waived."""
    return [f for f in found if f.rule in settings.rules and not _waivers.waives(f.file, f)]
