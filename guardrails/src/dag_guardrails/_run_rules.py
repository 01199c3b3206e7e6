"""The rules about how a run ends: whether it must end, and whether it shows a failure."""

from collections.abc import Iterable, Iterator
from typing import Any

from dag_guardrails import _tasks
from dag_guardrails._findings import Problem
from dag_guardrails._settings import Settings

#: A task with one of these runs after a failure as it does after a success. one_failed is not
#: among them: such a task is there to report the failure.
_IGNORE_FAILURE = {"all_done", "always", "none_skipped", "one_done", "all_done_setup_success"}


def _hidden_failures(dag: Any, settings: Settings) -> Iterator[_tasks.Located]:
    counted = [task for task in dag.tasks if _counts(task)]
    if not (ignoring := [task for task in counted if _trigger_rule(task) in _IGNORE_FAILURE]):
        return
    # As in airflow.models.dagrun:DagRun._tis_for_dagrun_state.
    leaves = [task for task in counted if not any(map(_counts, task.downstream_list))]
    shown = _upstream_through(leaves, stop_at={task.task_id for task in ignoring})
    for task in ignoring:
        stop_at = {each.task_id for each in ignoring} - {task.task_id}
        before = _upstream_through([task], stop_at=stop_at) - shown - {task.task_id}
        hidden = (dag.get_task(name) for name in before)
        # A teardown does not run after its setup has failed, so that failure is passed on.
        if any(
            _can_fail_the_run(each) and not (task.is_teardown and each.is_setup) for each in hidden
        ):
            fix = "If it is a clean-up, use as_teardown(). Otherwise add"
            if task.is_teardown:
                fix = "Remove on_failure_fail_dagrun, or add"
            text = (
                f"With the trigger rule {_trigger_rule(task)}, this task also runs after a task "
                "before it has failed, and no leaf shows that failure. So if this task succeeds, "
                f"the run can succeed. {fix} a leaf directly after the tasks that must succeed."
            )
            yield task, Problem("hidden-failure", text, "warning")


def _trigger_rule(task: _tasks.Task) -> str:
    return str(getattr(task.trigger_rule, "value", task.trigger_rule))


def _counts(task: _tasks.Task) -> bool:
    """Whether the state of the run can come from this task."""
    return not task.is_teardown or bool(task.on_failure_fail_dagrun)


def _can_fail_the_run(task: _tasks.Task) -> bool:
    return _counts(task) and not task.inherits_from_empty_operator


def _upstream_through(tasks: Iterable[_tasks.Task], stop_at: set[str]) -> set[str]:
    """The ids of the tasks, and of those whose failure reaches one of them."""
    reached, waiting = set(), list(tasks)
    while waiting:
        if (task := waiting.pop()).task_id not in reached:
            reached.add(task.task_id)
            if task.task_id not in stop_at:
                waiting += task.upstream_list
    return reached


def _unbounded(dag: Any, settings: Settings) -> Iterator[_tasks.Located]:
    if dag.dagrun_timeout:
        return
    endless = [task for task in dag.tasks if _has_no_limit(task)]
    for task in filter(_waits_for_a_run, endless):
        holds = "" if _tasks.defers(task) else " Until then it holds a worker process."
        fix = "Set dagrun_timeout on this DAG, because execution_timeout does not end this wait."
        if _tasks.on_airflow_2():
            fix = "Set execution_timeout on the task, or dagrun_timeout on this DAG."
        text = f"The task waits for another DAG's run to end, with no time limit.{holds} {fix}"
        yield task, Problem("unbounded-run", text, "warning")
    if dag.max_active_runs == 1 and not all(map(_waits_for_a_run, endless)):
        text = (
            "The DAG has one run at a time, no dagrun_timeout, and a task with no "
            "execution_timeout. If that task hangs, no later run starts, and nothing fails. Set "
            "dagrun_timeout, or put execution_timeout in default_args."
        )
        yield None, Problem("unbounded-run", text, "warning")


def _waits_for_a_run(task: _tasks.Task) -> bool:
    is_trigger = "TriggerDagRunOperator" in _tasks.class_names(task)
    return is_trigger and _tasks.setting(task, "wait_for_completion") is True


def _has_no_limit(task: _tasks.Task) -> bool:
    """A sensor has its timeout, which another rule checks."""
    if _waits_for_a_run(task) and not _tasks.on_airflow_2():
        # The wait is in _handle_trigger_dag_run, after the code that execution_timeout covers.
        return True
    return (
        not task.inherits_from_empty_operator
        and not _tasks.is_sensor(task)
        and _tasks.setting(task, "execution_timeout") is None
    )


RULES = {"hidden-failure": _hidden_failures, "unbounded-run": _unbounded}
