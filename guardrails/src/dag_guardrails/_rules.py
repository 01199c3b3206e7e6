"""Checks one DAG against the rules. The command, the policy and the pytest call all use this."""

from collections.abc import Callable, Iterable
from typing import Any

from dag_guardrails import _expand_rules, _pool_rules, _sensor_rules, _tasks, _waivers
from dag_guardrails._findings import Finding, Place
from dag_guardrails._settings import Settings


def findings(
    dag: Any, settings: Settings, place_of: Callable[[_tasks.Task], Place]
) -> list[Finding]:
    found = (
        problem.at(*place_of(task), dag.dag_id, task.task_id)
        for task in dag.tasks
        for rules in (_pool_rules, _expand_rules, _sensor_rules)
        for problem in rules.problems(task, settings)
    )
    # A file that imports a DAG can waive its findings too. The policy may know no other file.
    return [each for each in standing(found, settings) if not _waivers.waives(dag.fileloc, each)]


def standing(found: Iterable[Finding], settings: Settings) -> list[Finding]:
    """Those whose rule is selected and not waived."""
    return [f for f in found if f.rule in settings.rules and not _waivers.waives(f.file, f)]
