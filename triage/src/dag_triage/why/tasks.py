"""Which causes hold a task instance in a running run. That depends first on its state."""

from collections.abc import Iterator

from dag_triage import phrases
from dag_triage.model import Instance, Run, Snapshot, Task
from dag_triage.why import dependencies
from dag_triage.why.limits import Limits
from dag_triage.why.runs import PAUSED, STALE, Runs
from dag_triage.why.sensors import Sensors
from dag_triage.why.services import Services
from dag_triage.why.usage import Usage
from dag_triage.why.waits import MOVED, Cause, Graph, unknown

_NEXT_POKE = Cause("poke_interval", "The sensor waits for its next poke.")
_INPUT = Cause("input", "It waits for a person to answer.", uncertain=True)
_RESTARTING = unknown("It was cleared while it ran, and has not stopped yet.", ["lost worker"])


class Tasks:
    def __init__(self, snapshot: Snapshot, used: Usage, graph: Graph) -> None:
        self._snapshot, self._used, self._graph = snapshot, used, graph
        self._services = Services(snapshot, used)
        self._sensors = Sensors(snapshot, graph, self._services.scheduler)
        self.limits = Limits(snapshot, used)
        self.runs = Runs(snapshot, graph, self._services.scheduler)

    def active(self, one: Instance) -> Iterator[Cause]:
        """For an instance that has already been queued. Its run's state does not matter."""
        sensor = self._sensor(one)
        if sensor:
            yield sensor
        if one.state == "queued":
            if not (sensor and one.moved):
                yield self._services.queued(one)
        elif one.state == "deferred":
            cause = self._services.deferred(one)
            if not (sensor and cause.limit == "trigger"):
                yield cause
            # A trigger can also end its task without a worker.
            yield from filter(None, [self.limits.cannot_fit(one, certain=False)])
        elif one.state == "awaiting_input":
            yield _INPUT
        elif one.state == "restarting":
            yield MOVED if one.moved else _RESTARTING
        elif lost := self._services.running(one):
            yield lost

    def waiting(self, one: Instance, run: Run) -> list[Cause]:
        """For an instance that the scheduler has yet to queue."""
        task = self._snapshot.tasks.get(one.dag_id, {}).get(one.task_id)
        # Until its upstream tasks have ended, a task may yet be skipped.
        certain = one.state is not None or bool(
            task and task.upstream.isdisjoint(self._used.unfinished[one[:2]])
        )
        found = (self._sensor(one), self.limits.cannot_fit(one, certain=certain))
        causes = [cause for cause in found if cause]
        halts = self.runs.halts(run)
        if one.state == "scheduled":
            # The query that queues tasks leaves out paused DAGs, but not stale ones.
            halts = [halt for halt in halts if halt is not STALE]
            if one.moved:
                return causes or [MOVED]
            causes += halts
            if PAUSED not in halts:
                causes += filter(None, [self._services.parallelism("scheduled")])
                causes += self.limits.reached(one)
            return causes or [self._unexplained_scheduled(one)]
        if halts:
            return causes + halts
        if not one.moved and (neglected := self.runs.neglected(run)):
            causes.append(neglected)
        if one.state == "up_for_retry":
            causes.append(Cause("retry_delay", _retry_delay(one, task)))
        elif one.state == "up_for_reschedule":
            causes += [] if one.awaited else [_NEXT_POKE]
        elif cause := task and self._dependency(one, task):
            causes.append(cause)
        return causes or [MOVED if one.moved else self._unexplained(one, task)]

    def _sensor(self, one: Instance) -> Cause | None:
        if one.awaited is None:
            return None
        return MOVED if one.later == "ended" else self._sensors.cause(one.awaited)

    def _dependency(self, one: Instance, task: Task) -> Cause | None:
        unfinished = self._used.unfinished[one[:2]]
        if cause := dependencies.upstream(one, task, unfinished, self._graph):
            return cause
        return None if one.moved else dependencies.past(one, task, self._snapshot, self._graph)

    def _unexplained_scheduled(self, one: Instance) -> Cause:
        candidates = [*self.limits.candidates(one), *self._services.candidates()]
        detail = "It is scheduled, and no limit that could be read holds it."
        return unknown(detail, candidates, [self._services.load, *self._heartbeat()])

    def _unexplained(self, one: Instance, task: Task | None) -> Cause:
        candidates = [*dependencies.candidates(one, task, self._snapshot), "scheduler"]
        if self._snapshot.dags.get(one.dag_id) is None:
            candidates = ["paused", "stale DAG", *candidates]
        objections = self._snapshot.objections.get(one[:3], {})
        evidence = [f"Airflow says: {reason}" for reason in objections.values()]
        detail = "It has no state, and no dependency that could be read holds it."
        return unknown(detail, candidates, [*evidence, *self._heartbeat()])

    def _heartbeat(self) -> Iterator[str]:
        if (health := self._snapshot.scheduler) and health.heartbeat:
            age = phrases.duration(self._snapshot.now - health.heartbeat)
            yield f"The scheduler's last heartbeat was {age} ago."


def _retry_delay(one: Instance, task: Task | None) -> str:
    if one.retry_delay_override is not None:
        delay = f"{one.retry_delay_override:g} s, which its retry policy chose"
    elif task is None or task.retry_delay is None:
        delay = "its retry delay"
    elif task.backs_off:
        delay = f"a backoff that starts from {task.retry_delay:g} s"
    else:
        delay = f"{task.retry_delay:g} s"
    return f"Try {one.try_number} failed. The next comes after {delay}."
