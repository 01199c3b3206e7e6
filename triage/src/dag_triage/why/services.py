"""The waits that the scheduler, the executor, a worker or the triggerer causes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, cached_property

from dag_triage import phrases
from dag_triage.model import SILENT_SECONDS, Health, Instance, Snapshot, Worker
from dag_triage.why import usage
from dag_triage.why.usage import Group, Usage
from dag_triage.why.waits import MOVED, Cause, each, never, unknown

#: Airflow 3's LocalExecutor keeps its queued tasks in a pipe, which holds about twice as many.
_BACKLOG_THAT_FITS = 16
_IN_THE_EXECUTOR = "The executor has it, and no worker has started it yet."
_IN_THE_TRIGGERER = Cause("trigger", "It waits in the triggerer for its event.")


class Services:
    def __init__(self, snapshot: Snapshot, used: Usage) -> None:
        self._snapshot, self._facts, self._used = snapshot, snapshot.facts, used
        #: It accepts any number of tasks, so its limit is met after a task has been queued.
        self._accepts_all = snapshot.version >= (3, 0) and self._facts.executor == "local"
        self._working = [group for group in used.running if not self._looks_lost(group.first)]
        self._busy_queues = {group.first.queue for group in self._working}
        self.parallelism = cache(self._find_parallelism)
        self._queued = cache(self._find_queued)

    @cached_property
    def scheduler(self) -> Cause | None:
        """None unless it has stopped sending heartbeats."""
        if (health := self._snapshot.scheduler) is None or health.alive:
            return None
        queued = usage.size(self._used.executing) - usage.size(self._used.running)
        may_be_local = self._snapshot.version >= (3, 0) and self._facts.executor in (None, "local")
        if may_be_local and self._working and queued > _BACKLOG_THAT_FITS:
            return Cause(
                "scheduler",
                "The scheduler sends no heartbeat. It may only be blocked by its executor.",
                [
                    self._heartbeat(health),
                    f"{queued} tasks are queued, and the running tasks still send heartbeats.",
                ],
                fix="A LocalExecutor with a full queue blocks the scheduler until a task ends. "
                "Check the running tasks first, because restarting that scheduler kills them.",
                uncertain=True,
            )
        return never("scheduler", "No scheduler is running.", [self._heartbeat(health)])

    def running(self, one: Instance) -> Cause | None:
        """A running task waits only if its process is gone."""
        if one.moved:
            return None
        down = self.scheduler is not None and not self.scheduler.uncertain
        local = self._facts.executor == "local"
        if one.host in self._facts.dead_hosts or (local and down and one.silent is not False):
            rescue = "a scheduler resets it" if local else "its heartbeat times out"
            detail = f"{one.host} is gone. Airflow shows the task as running until {rescue}."
            return Cause("lost worker", detail, inputs=each(filter(None, [self.scheduler])))
        if one.silent:
            detail = f"It is running, but has sent no heartbeat for {SILENT_SECONDS} s."
            return unknown(detail, ["lost worker"], [f"Its host is {one.host}."])
        if down and one.silent is None and self._facts.executor is None:
            detail = "It is running, but if its executor is the LocalExecutor, it has died."
            return unknown(detail, ["lost worker"], ["No scheduler is running."])
        return None

    def queued(self, one: Instance) -> Cause:
        return MOVED if one.moved else self._queued(one.queue)

    def deferred(self, one: Instance) -> Cause:
        if (health := self._snapshot.triggerer) and not health.alive:
            return never("triggerer", "No triggerer is running.", [self._heartbeat(health)])
        if one.moved or (one.claimed and health):
            return _IN_THE_TRIGGERER
        if one.claimed:
            return unknown("It is deferred, and a triggerer may be running.", ["triggerer"])
        return unknown("It is deferred, and no triggerer has taken its trigger.", ["triggerer"])

    def candidates(self) -> Iterator[str]:
        """For a `scheduled` task that no known limit holds."""
        if self._facts.parallelism is None and self._used.executing:
            yield "parallelism"
        yield from ("executor", "scheduler")

    @cached_property
    def load(self) -> str:
        """As evidence."""
        running, executing = usage.size(self._used.running), usage.size(self._used.executing)
        return f"Task instances in this Airflow: {running} running, {executing - running} queued."

    def _find_parallelism(self, state: str) -> Cause | None:
        if not (limit := self._facts.parallelism):
            return None
        if state == "scheduled" and not self._accepts_all:
            detail = f"All {limit} of the executor's slots are taken."
            return _full("parallelism", detail, self._used.executing, limit)
        if self._facts.executor in ("celery", "kubernetes"):
            return None
        busy = usage.size(self._used.running)
        detail = f"It is {state}, and all {busy} of Airflow's workers are busy."
        return _full("parallelism", detail, self._used.running, limit)

    def _find_queued(self, queue: str) -> Cause:
        facts = self._facts
        known = self.parallelism("queued") if facts.workers is None else self._celery(queue)
        if known:
            return known
        if self.scheduler and facts.executor in (None, "local"):
            return self.scheduler
        candidates = []
        if facts.executor in (None, "celery") and facts.workers is None:
            candidates.append("worker_concurrency" if queue in self._busy_queues else "queue")
            if queue not in self._busy_queues and self._working:
                # Its worker may be busy with another queue's tasks.
                candidates.append("worker_concurrency")
        elif facts.workers and not all(worker.host for worker in facts.workers):
            shared = any(queue in each.queues and len(each.queues) > 1 for each in facts.workers)
            candidates += ["worker_concurrency"] if shared else []
        may_be_local = self._snapshot.version >= (3, 0) and facts.executor in (None, "local")
        if may_be_local and facts.parallelism is None and self._used.running:
            candidates.insert(0, "parallelism")
        running = usage.size(group for group in self._working if group.first.queue == queue)
        evidence = [self.load, f"{running} of the running ones are in its queue, {queue}."]
        if not candidates:
            return Cause("executor", _IN_THE_EXECUTOR, evidence, uncertain=True)
        detail = "It is queued, and no worker has started it."
        return unknown(detail, [*candidates, "executor"], evidence)

    def _celery(self, queue: str) -> Cause | None:
        workers = self._facts.workers or ()
        if not (serving := [each for each in workers if queue in each.queues]):
            served = {name for each in workers for name in each.queues}
            others = f"They serve {phrases.names(served)}." if served else "None is running."
            return never("queue", f"No worker serves the queue {queue}. {others}")
        total = sum(each.processes for each in serving)
        detail = f"All {total} processes that serve {queue} are busy."
        if (busy := self._filling(serving)) is None:
            return None
        return _full("worker_concurrency", detail, busy, total)

    def _filling(self, serving: Sequence[Worker]) -> list[Group] | None:
        """The tasks that are certainly on these workers. None if one of them has room."""
        if all(each.host for each in serving):
            hosts = {each.host for each in serving}
            busy = [group for group in self._used.running if group.first.host in hosts]
            counts: Counter[str | None] = Counter()
            for group in busy:
                counts[group.first.host] += group.size
            return busy if all(counts[each.host] >= each.processes for each in serving) else None
        others = [each for each in self._facts.workers or () if each not in serving]
        only_here = {name for each in serving for name in each.queues}
        only_here -= {name for each in others for name in each.queues}
        return [group for group in self._working if group.first.queue in only_here]

    def _looks_lost(self, one: Instance) -> bool:
        return bool(one.silent) or one.host in self._facts.dead_hosts

    def _heartbeat(self, health: Health) -> str:
        if health.heartbeat is None:
            return "Airflow has no record of a heartbeat."
        return (
            f"The last heartbeat was {phrases.duration(self._snapshot.now - health.heartbeat)} ago."
        )


def _full(name: str, detail: str, holders: Sequence[Group], limit: int) -> Cause | None:
    if (taken := usage.size(holders)) < limit:
        return None
    inputs = usage.releases(holders)
    return Cause(name, detail, usage.holders(holders), inputs=inputs, needed=taken - limit + 1)
