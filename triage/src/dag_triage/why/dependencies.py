"""The waits for other tasks: upstream in the same run, and in the run before."""

from collections.abc import Iterator, Set

from dag_triage import phrases
from dag_triage.model import FINISHED, Instance, Outcome, Snapshot, Task
from dag_triage.why.waits import Cause, Graph, each, never

#: One upstream task can be enough for these.
_ANY_UPSTREAM = ("one_success", "one_failed", "one_done")
#: As in Airflow's PrevDagrunDep.
_GOOD_ENOUGH = {"success", "skipped"}


def upstream(one: Instance, task: Task, unfinished: Set[str], graph: Graph) -> Cause | None:
    """`unfinished` names the unfinished tasks of its run."""
    if not (names := task.upstream & unfinished):
        return None
    return Cause(
        "upstream",
        f"It waits for {phrases.names(names)}.",
        inputs=each(graph.task((one.dag_id, one.run_id, name)) for name in sorted(names)),
        needed=1 if task.trigger_rule in _ANY_UPSTREAM else None,
    )


def past(one: Instance, task: Task, snapshot: Snapshot, graph: Graph) -> Cause | None:
    previous = snapshot.previous.get(one[:2])
    # Airflow makes exceptions that its REST API does not show, such as a backfill's first run.
    objections = snapshot.objections.get(one[:3])
    if objections is not None and "Previous Dagrun State" not in objections:
        return None
    if not (task.depends_on_past and previous):
        return None
    if one.task_id not in previous.states:
        return never(
            "depends_on_past",
            f"The previous run, {previous.run.run_id}, does not have this task.",
            fix="For a new task, set ignore_first_depends_on_past=True.",
        )
    if previous.states[one.task_id] - _GOOD_ENOUGH:
        return _previous("depends_on_past", [one.task_id], previous, graph)
    behind = [name for name in task.downstream if previous.states.get(name, set()) - _GOOD_ENOUGH]
    if task.wait_for_downstream and behind:
        return _previous("wait_for_downstream", sorted(behind), previous, graph)
    return None


def candidates(one: Instance, task: Task | None, snapshot: Snapshot) -> Iterator[str]:
    """For a task with no state, whose dependencies seem to be met."""
    if task is None or (task.depends_on_past and one[:2] not in snapshot.previous):
        yield from ("depends_on_past", "wait_for_downstream")
    yield "upstream"


def _previous(limit: str, names: list[str], previous: Outcome, graph: Graph) -> Cause:
    run = previous.run
    states = {state for name in names for state in previous.states[name]} - _GOOD_ENOUGH
    subject = "this task" if limit == "depends_on_past" else phrases.names(names)
    detail = f"In the previous run, {run.run_id}, {subject} {phrases.in_state(states)}."
    evidence = [f"That run has the state {run.state}."]
    if run.state in FINISHED or states & set(FINISHED):
        return never(limit, detail, evidence)
    return Cause(limit, detail, evidence, inputs=each(graph.task((*run.key, n)) for n in names))
