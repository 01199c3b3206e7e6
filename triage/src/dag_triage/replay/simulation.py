"""The scheduler, reduced to its rules about who gets a slot."""

import math
from array import array
from collections import defaultdict, deque
from collections.abc import Hashable, Mapping, Sequence
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from dag_triage.history import UNKNOWN_DAG, UNLIMITED
from dag_triage.model import Facts
from dag_triage.replay.plan import END, PASS, START, Plan


class Outcome(NamedTuple):
    #: For each node. They are NaN if it took no slot.
    waiting_since: Sequence[float]
    queued: Sequence[float]
    #: For each run.
    ends: Sequence[float]


class _Pool:
    __slots__ = ("free", "queues")

    def __init__(self, size: int) -> None:
        self.free = math.inf if size == UNLIMITED else size
        #: By pool_slots, because the scheduler passes over a task that does not fit.
        self.queues: dict[int, _Queue] = {}


class _Queue:
    __slots__ = ("pool", "ranks", "slots")

    def __init__(self, pool: _Pool, slots: int) -> None:
        self.pool, self.slots = pool, slots
        self.ranks: list[int] = []


class _Limit:
    """A limit of a DAG, a run or a task. The nodes that it blocks leave their queue meanwhile."""

    __slots__ = ("blocked", "free")

    def __init__(self, size: float) -> None:
        self.free = size
        self.blocked: dict[_Queue, list[int]] = {}


def simulate(plan: Plan, pools: Sequence[str], sizes: Mapping[str, int], facts: Facts) -> Outcome:
    """`pools` has the pool for each of `plan.kinds`."""
    return _Simulation(plan, pools, sizes, facts).run()


class _Simulation:
    def __init__(
        self, plan: Plan, pools: Sequence[str], sizes: Mapping[str, int], facts: Facts
    ) -> None:
        self._plan, self._facts, self._nodes = plan, facts, len(plan.kind)
        made = {name: _Pool(sizes[name]) for name in set(pools)}
        self._queues = [
            made[name].queues.setdefault(work.slots, _Queue(made[name], work.slots))
            for name, work in zip(pools, plan.kinds, strict=True)
        ]
        self._executor_free = facts.parallelism or math.inf
        self._shared: dict[Hashable, _Limit] = {}
        self._run_limits = [(self._max_active_tasks(n),) for n in range(len(plan.runs))]
        limited = {(dag_id, task_id) for dag_id, task_id, _ in facts.task_limits}
        self._has_limit = [(work.dag_id, work.task_id) in limited for work in plan.kinds]
        self._needs = list(plan.needs)
        self._nodes_left = [each.nodes - 1 for each in plan.runs]
        self._active_runs: dict[Hashable, int] = defaultdict(int)
        self._queued_runs: dict[Hashable, deque[int]] = defaultdict(deque)
        #: The first rank of each queue that may be able to start. An entry can be out of date.
        self._heads: list[int] = []
        #: A time and a node that ends then, or that node minus `_nodes` if it begins to wait.
        # A run's first tasks are queued in the loop that starts the run, with no latency.
        self._events = [
            (each.arrival.time - plan.latency, each.first - self._nodes) for each in plan.runs
        ]
        heapify(self._events)
        nothing = array("d", [math.nan])
        self._waiting_since, self._queued = nothing * len(plan.kind), nothing * len(plan.kind)
        self._ends = nothing * len(plan.runs)

    def run(self) -> Outcome:
        events, latency = self._events, self._plan.latency
        while events:
            # The scheduler notices an event a little later, with all that has happened by then.
            now = events[0][0] + latency
            while events and events[0][0] <= now:
                time, node = heappop(events)
                if node >= 0:
                    self._end(node, time, now)
                elif self._plan.kind[node + self._nodes] == START:
                    self._queue_run(node + self._nodes, time)
                else:
                    self._wait(node + self._nodes, now)
            self._hand_out_slots(now)
        return Outcome(self._waiting_since, self._queued, self._ends)

    def _queue_run(self, node: int, time: float) -> None:
        arrival = self._plan.runs[self._plan.run[node]].arrival
        if arrival.group and self._active_runs[arrival.group] >= arrival.limit:
            self._queued_runs[arrival.group].append(node)
        else:
            self._active_runs[arrival.group] += 1
            heappush(self._events, (time, node))

    def _end(self, node: int, time: float, now: float) -> None:
        plan = self._plan
        kind, run = plan.kind[node], plan.run[node]
        if kind >= 0:
            self._release(node, kind)
        elif kind == END:
            self._end_run(run, time)
            return
        for other in plan.unblocks[node] or ():
            self._needs[other] -= 1
            if self._needs[other]:
                continue
            if plan.kind[other] == PASS:
                heappush(self._events, (time + plan.delay[other], other))
            elif plan.delay[other]:
                heappush(self._events, (time + plan.delay[other], other - self._nodes))
            else:
                self._wait(other, now)
        self._nodes_left[run] -= 1
        if not self._nodes_left[run]:
            last = plan.runs[run].first + 1
            heappush(self._events, (time + plan.delay[last], last))

    def _end_run(self, run: int, time: float) -> None:
        self._ends[run], group = time, self._plan.runs[run].arrival.group
        if waiting := self._queued_runs.get(group):
            node = waiting.popleft()
            heappush(self._events, (time + self._plan.delay[node], node))
        else:
            self._active_runs[group] -= 1

    def _wait(self, node: int, now: float) -> None:
        self._waiting_since[node] = now
        self._enqueue(self._queues[self._plan.kind[node]], self._plan.rank[node])

    def _enqueue(self, queue: _Queue, rank: int) -> None:
        heappush(queue.ranks, rank)
        if queue.ranks[0] == rank:
            heappush(self._heads, rank)

    def _release(self, node: int, kind: int) -> None:
        own = self._queues[kind]
        own.pool.free += own.slots
        self._executor_free += 1
        for limit in self._limits(node, kind):
            limit.free += 1
            for queue, blocked in limit.blocked.items():
                if blocked:
                    self._enqueue(queue, heappop(blocked))
        for queue in own.pool.queues.values():
            if queue.ranks:
                heappush(self._heads, queue.ranks[0])

    def _hand_out_slots(self, now: float) -> None:
        plan, heads = self._plan, self._heads
        while heads and self._executor_free:
            node = plan.by_rank[rank := heappop(heads)]
            queue = self._queues[kind := plan.kind[node]]
            if not queue.ranks or queue.ranks[0] != rank or queue.slots > queue.pool.free:
                continue
            heappop(queue.ranks)
            limits = self._limits(node, kind)
            for limit in limits:
                if not limit.free:
                    heappush(limit.blocked.setdefault(queue, []), rank)
                    break
            else:
                queue.pool.free -= queue.slots
                self._executor_free -= 1
                for limit in limits:
                    limit.free -= 1
                self._queued[node] = now
                heappush(self._events, (now + plan.hold[node], node))
            # A limit with room keeps its best node in the queue, so that one is never passed over.
            for limit in limits:
                if limit.free and (blocked := limit.blocked.get(queue)):
                    heappush(queue.ranks, heappop(blocked))
            if queue.ranks:
                heappush(heads, queue.ranks[0])

    def _limits(self, node: int, kind: int) -> Sequence[_Limit]:
        run = self._plan.run[node]
        if not self._has_limit[kind]:
            return self._run_limits[run]
        dag_id, task_id, *_ = self._plan.kinds[kind]
        limits = list(self._run_limits[run])
        for (*task, name), size in self._facts.task_limits.items():
            if task == [dag_id, task_id]:
                key = (dag_id, task_id, run if name == "max_active_tis_per_dagrun" else None)
                limits.append(self._shared.setdefault(key, _Limit(size)))
        return limits

    def _max_active_tasks(self, run: int) -> _Limit:
        """Airflow 2 counts all the runs of a DAG together."""
        history, dag_id = self._plan.history, self._plan.runs[run].run.dag_id
        limit = _Limit(history.dags.get(dag_id, UNKNOWN_DAG).max_active_tasks or math.inf)
        return self._shared.setdefault(dag_id, limit) if history.is_airflow_2 else limit
