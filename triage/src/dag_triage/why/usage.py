"""Who counts against each limit. It is indexed once, so judging a task needs no search."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from dag_triage import phrases
from dag_triage.model import ACTIVE, EXECUTING, Instance, RunKey, Snapshot, TaskKey
from dag_triage.why.waits import Cause, Wait, Work


@dataclass(eq=False, slots=True)
class Group:
    """The instances of one task in one run that are in the same situation."""

    first: Instance
    size: int
    since: datetime | None
    #: Ends when they give back what they hold. Only an active group has it.
    release: Work | None = None
    causes: list[Cause] = field(default_factory=list)


class Usage:
    def __init__(self, snapshot: Snapshot) -> None:
        self.groups = _groups(snapshot.instances)
        self.unfinished: dict[RunKey, set[str]] = defaultdict(set)
        self.running: list[Group] = []
        self.executing: list[Group] = []
        self.in_pool: dict[str, list[Group]] = defaultdict(list)
        #: What counts against max_active_tasks: Airflow 2 counts a DAG, and Airflow 3 a run.
        self.in_dag: dict[str, list[Group]] = defaultdict(list)
        self.in_run: dict[RunKey, list[Group]] = defaultdict(list)
        #: What counts against the two limits of a task.
        self.of_task: dict[tuple[str, str], list[Group]] = defaultdict(list)
        self.of_task_in_run: dict[TaskKey, list[Group]] = defaultdict(list)
        pools = snapshot.pools or {}
        per_task = ACTIVE if snapshot.version >= (3, 3) else EXECUTING
        for group in self.groups:
            one = group.first
            run, task = one[:2], one[:3]
            self.unfinished[run].add(one.task_id)
            # In a busy Airflow some slot is always free for a moment. The task that took it
            # during the reading counts, or the tasks behind it would seem to have no cause.
            state = "queued" if one.state == "scheduled" and one.moved else one.state
            if state not in ACTIVE:
                continue
            group.release = Work(*task)
            if state == "running":
                self.running.append(group)
            if state in EXECUTING:
                self.executing.append(group)
                self.in_dag[one.dag_id].append(group)
                self.in_run[run].append(group)
            if state in per_task:
                self.of_task[one.dag_id, one.task_id].append(group)
                self.of_task_in_run[task].append(group)
            counts_deferred = one.pool in pools and pools[one.pool].include_deferred
            if state in EXECUTING or (state == "deferred" and counts_deferred):
                self.in_pool[one.pool].append(group)


def size(groups: Iterable[Group]) -> int:
    return sum(group.size for group in groups)


def releases(groups: Iterable[Group], *, in_slots: bool = False) -> list[tuple[Wait, int]]:
    """As the inputs of a wait."""
    return [
        (group.release, group.size * (group.first.pool_slots if in_slots else 1))
        for group in groups
        if group.release
    ]


def holders(groups: Sequence[Group], most: int = 4) -> list[str]:
    """As evidence: the tasks that have the most instances here."""
    counts: Counter[tuple[str, str, str | None]] = Counter()
    for group in groups:
        one = group.first
        counts[one.dag_id, one.task_id, "starting" if one.state == "scheduled" else one.state] += (
            group.size
        )
    listed = [f"{dag}.{task} ({n} {state})" for (dag, task, state), n in counts.most_common(most)]
    if len(counts) > most:
        listed.append(f"and {phrases.count(len(counts) - most, 'other task')}")
    return [f"Held by {', '.join(listed)}."] if listed else []


def _groups(instances: Iterable[Instance]) -> list[Group]:
    groups: dict[tuple[object, ...], Group] = {}
    for one in instances:
        if (group := groups.get(situation := one.situation)) is None:
            groups[situation] = Group(one, 1, one.since)
            continue
        group.size += 1
        if one.since and (group.since is None or one.since < group.since):
            group.since = one.since
    return list(groups.values())
