"""Works out what each try had to wait for, from the DAG's graph and the recorded times.

Only today's graph is known. So a dependency counts only if the history agrees with it: the
upstream task had ended when the downstream task began. That also covers trigger rules such as
one_success, and graphs that have changed.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from dag_triage.history import CLOCK_SECONDS, UNKNOWN_DAG, Dag, History, Run, Try
from dag_triage.model import Task

_NO_TASK = Task()


@dataclass(slots=True, eq=False)
class Step:
    #: None for the moment at which all the instances of a mapped task have ended.
    attempt: Try | None
    end: float
    #: The steps that had to end first.
    after: Sequence["Step"] = ()
    #: When those had ended, and the run had started.
    ready: float = 0.0
    #: When it began to wait for a slot. A retry's delay makes this later than `ready`.
    waiting_since: float = 0.0
    #: The replay keeps the number of its node here.
    number: int = -1


class _Task:
    """The steps of one task in one run."""

    __slots__ = ("first", "last", "whole")

    def __init__(self) -> None:
        #: The first and the last try of each instance, by map index.
        self.first: dict[int, Step] = {}
        self.last: dict[int, Step] = {}
        self.whole: Step


def of_runs(history: History) -> Iterator[tuple[Run, list[Step]]]:
    """In the order of the runs' starts."""
    previous = _previous_runs(history)
    wanted, kept = set(previous.values()), dict[int, dict[str, _Task]]()
    for run in sorted(history.runs, key=lambda each: each.start or each.due or 0):
        dag = history.dags.get(run.dag_id, UNKNOWN_DAG)
        steps, tasks = _steps(run, dag, history.until)
        _link(run, dag, tasks, kept.pop(previous.get(id(run), 0), {}))
        if id(run) in wanted:
            kept[id(run)] = tasks
        yield run, steps


def _previous_runs(history: History) -> dict[int, int]:
    """By `id`, and only for the DAGs that depend on the past."""
    dags = {
        dag_id
        for dag_id, dag in history.dags.items()
        if any(task.depends_on_past for task in (dag.tasks or {}).values())
    }
    runs = [run for run in history.runs if run.dag_id in dags and run.logical_date is not None]
    runs.sort(key=lambda run: (run.dag_id, run.logical_date))
    return {id(b): id(a) for a, b in pairwise(runs) if a.dag_id == b.dag_id}


def _steps(run: Run, dag: Dag, until: float) -> tuple[list[Step], dict[str, _Task]]:
    steps: list[Step] = []
    tasks: dict[str, _Task] = defaultdict(_Task)
    for attempt in sorted(run.tries, key=lambda each: each.number):
        if attempt.queued is None and attempt.end is None:
            continue
        step, task = Step(attempt, attempt.end or run.end or until), tasks[attempt.task_id]
        if before := task.last.get(attempt.map_index):
            step.after, step.ready = (before,), before.end
            settings = (dag.tasks or {}).get(attempt.task_id, _NO_TASK)
            # Airflow 2 does not say when a try was due. Backoff and clearing hide that time.
            is_retry = before.attempt is not None and before.attempt.state != "success"
            delay = settings.retry_delay if is_retry and not settings.backs_off else None
            if run.start is None or before.end < run.start:
                step.ready, delay = step.end, None
            _set_wait(step, attempt, delay)
        else:
            task.first[attempt.map_index] = step
        task.last[attempt.map_index] = step
        steps.append(step)
    for task in tasks.values():
        if len(last := list(task.last.values())) == 1:
            task.whole = last[0]
        else:
            end = max(each.end for each in last)
            steps.append(Step(None, end, last, end, end))
            task.whole = steps[-1]
    return steps, dict(tasks)


def _link(run: Run, dag: Dag, tasks: Mapping[str, _Task], previous: Mapping[str, _Task]) -> None:
    graph = dag.tasks or {}
    for task_id, task in tasks.items():
        settings = graph.get(task_id, _NO_TASK)
        upstream = [(name, tasks[name]) for name in settings.upstream if name in tasks]
        past = [task_id, *settings.downstream] if settings.wait_for_downstream else [task_id]
        earlier = [previous[n].whole for n in past if settings.depends_on_past and n in previous]
        for index, step in task.first.items():
            assert step.attempt is not None
            began = (step.attempt.start or step.attempt.queued or step.end) + CLOCK_SECONDS
            after = [each for each in earlier if each.end <= began]
            for name, other in upstream:
                needed = other.whole
                if index >= 0 and index in other.last and _in_one_group(dag, task_id, name):
                    needed = other.last[index]
                if needed.end <= began:
                    after.append(needed)
            step.after = after
            step.ready = max([run.start or began, *(each.end for each in after)])
            # With no graph, Airflow 2 gives no sign of when the task was ready.
            _set_wait(step, step.attempt, 0.0 if task_id in graph else None)


def _in_one_group(dag: Dag, first: str, second: str) -> bool:
    """In a mapped task group, each instance waits only for the upstream one with its index."""
    group, dot, _ = first.partition(".")
    return bool(dot) and second.startswith(group + dot) and dag.mapped.isdisjoint([first, second])


def _set_wait(step: Step, attempt: Try, delay: float | None) -> None:
    """`delay` is the known time from `ready` until the try could be scheduled."""
    if attempt.queued is None:
        step.waiting_since = step.end
    elif attempt.was_resumed:
        # Its own times are those of its last period.
        step.waiting_since = min(step.ready + (delay or 0), attempt.start or 0)
    elif attempt.scheduled is not None:
        step.waiting_since = min(attempt.scheduled, attempt.queued)
    elif delay is None:
        step.waiting_since = attempt.queued
    else:
        step.waiting_since = min(step.ready + delay, attempt.queued)
    step.ready = min(step.ready, step.waiting_since)
