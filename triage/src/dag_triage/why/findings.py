"""From a snapshot to its findings: one for each waiting task or run, and each cause."""

import contextlib
import gc
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from dag_triage.model import ACTIVE, Instance, RunKey, Snapshot
from dag_triage.why.runs import PAUSED
from dag_triage.why.tasks import Tasks
from dag_triage.why.usage import Group, Usage
from dag_triage.why.waits import MOVED, Cause, Chain, Graph, Outlook, each

_UNSEEN_EVENT = Cause(
    "poke_interval",
    "It keeps its slot while it waits for something that dag-triage cannot see.",
    uncertain=True,
)
#: The order of the findings.
OUTLOOKS = (True, None, False)


@dataclass(slots=True)
class Finding:
    dag_id: str
    run_id: str
    #: None where the whole run waits.
    task_id: str | None
    #: How many task instances.
    waiting: int
    cause: Cause
    since: datetime | None
    #: One of the instances.
    map_index: int = -1
    #: Where the whole run waits, the instances of each of its tasks.
    tasks: Mapping[str, int] | None = None
    #: None if that cannot be told.
    stuck: bool | None = None
    chain: Chain = Chain()  # noqa: RUF009 (a tuple)

    @property
    def limit(self) -> str:
        return self.cause.limit

    @property
    def detail(self) -> str:
        return self.cause.detail


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """It would take half of the time, on objects that are all still in use."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_without_garbage_collection()
def find(snapshot: Snapshot, wanted: Callable[[RunKey], bool] = lambda _: True) -> list[Finding]:
    """Those that will never move come first. The runs that are not `wanted` still hold slots."""
    findings = [each for each in _Analysis(snapshot).findings() if wanted(_run_of(each))]
    outlook = Outlook(finding.cause for finding in findings)
    by_outlook: dict[bool | None, list[Finding]] = {stuck: [] for stuck in OUTLOOKS}
    for finding in findings:
        finding.stuck, finding.chain = outlook.stuck(finding.cause), outlook.chain(finding.cause)
        # Every wait needs a scheduler to end it.
        if finding.stuck is False and snapshot.scheduler is None and finding.cause is not MOVED:
            finding.stuck = None
        by_outlook[finding.stuck].append(finding)
    return [finding for alike in by_outlook.values() for finding in sorted(alike, key=_place)]


def _run_of(finding: Finding) -> RunKey:
    return finding.dag_id, finding.run_id


def _place(finding: Finding) -> tuple[str, ...]:
    return finding.dag_id, finding.run_id, finding.task_id or "", finding.cause.limit


class _Analysis:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._graph, self._used = snapshot, Graph(), Usage(snapshot)
        self._tasks = Tasks(snapshot, self._used, self._graph)

    def findings(self) -> Iterator[Finding]:
        by_run: dict[RunKey, list[Group]] = defaultdict(list)
        for group in self._used.groups:
            by_run[group.first[:2]].append(group)
            if group.first.state in (*ACTIVE, "restarting"):
                group.causes += self._tasks.active(group.first)
        for key in self._snapshot.runs:
            yield from self._judge_run(key, by_run[key])
        for groups in by_run.values():
            for group in groups:
                self._link(group)
            yield from _of_tasks(groups)

    def _judge_run(self, key: RunKey, groups: Sequence[Group]) -> Iterator[Finding]:
        run, work, tasks = self._snapshot.runs[key], self._graph.run(key), self._tasks
        whole = tasks.runs.queued(run) if run.state == "queued" else tasks.runs.halts(run)
        after_an_event = [halt for halt in whole if halt is PAUSED or halt.limit == "scheduler"]
        if run.state == "running":
            # Once a minute the scheduler ends a paused DAG's runs whose tasks have all ended.
            whole = [halt for halt in whole if halt is not PAUSED]
        work.inputs += each(whole)
        if not whole and not run.moved and (neglect := tasks.runs.neglected(run)):
            # Its tasks may still end, but only the scheduler can end the run.
            work.inputs.append((neglect, 1))
            whole = [] if groups else [neglect]
        held: Counter[str] = Counter()
        for group in groups:
            one, task = group.first, self._graph.task(group.first[:3])
            work.inputs.append((task, 1))
            if one.state in ("deferred", "awaiting_input"):
                # It has to be scheduled again after its event.
                group.causes += after_an_event
            elif one.state in (*ACTIVE, "restarting"):
                continue
            elif run.state == "queued":
                held[one.task_id] += group.size
                task.inputs += each(whole)
                group.causes += filter(None, [tasks.limits.cannot_fit(one, certain=False)])
            else:
                group.causes += tasks.waiting(one, run)
        # A dead scheduler is reported for a run even if all its tasks are running.
        shown = {cause for group in groups for cause in group.causes}
        for cause in whole:
            unreported = cause.limit == "scheduler" and cause not in shown
            if run.state == "queued" or not groups or unreported:
                yield Finding(*key, None, held.total(), cause, run.queued_at, tasks=held)

    def _link(self, group: Group) -> None:
        one, inputs = group.first, each(group.causes)
        self._graph.task(one[:3]).inputs += inputs
        # A sensor in reschedule mode holds its slot only for a poke, and so is seen to move.
        if group.release and not one.moved:
            group.release.inputs += inputs
            if _waits_unseen(one):
                group.release.inputs.append((_UNSEEN_EVENT, 1))


def _waits_unseen(one: Instance) -> bool:
    """What it waits for may need the very slot that it holds."""
    is_waiter = "Sensor" in one.operator or one.operator == "TriggerDagRunOperator"
    return is_waiter and one.awaited is None and one.state in ("running", "deferred")


def _of_tasks(groups: Sequence[Group]) -> Iterator[Finding]:
    """`groups` are of one run."""
    found: dict[tuple[str, str, str], Finding] = {}
    for group in groups:
        one = group.first
        for cause in group.causes:
            if earlier := found.get(key := (one.task_id, cause.limit, cause.detail)):
                earlier.waiting += group.size
            else:
                found[key] = Finding(*one[:3], group.size, cause, group.since, one.map_index)
    return iter(found.values())
