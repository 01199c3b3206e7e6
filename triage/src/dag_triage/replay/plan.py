"""A history as a graph of work: what waits for what, and how long each piece holds its slots."""

import statistics
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dag_triage import steps
from dag_triage.history import CLOCK_SECONDS, History, Run, Try
from dag_triage.replay.arrivals import Arrival, arrivals
from dag_triage.steps import Step

#: What a node is, if it takes no slot: a skipped or empty task or a join, a run's start, its end.
PASS, START, END = -1, -2, -3
#: The scheduler's reaction time is measured on the first so many tries.
SAMPLED = 50_000


class Work(NamedTuple):
    """What the nodes of one task have in common."""

    dag_id: str
    task_id: str
    pool: str
    slots: int


class PlannedRun(NamedTuple):
    run: Run
    arrival: Arrival
    #: Its nodes are numbered from `first`. The first is its START, and the second its END.
    first: int
    nodes: int


class Plan:
    """Its lists have an item for each node. A million objects would be too slow and too large."""

    def __init__(self, history: History, *, limit_start_up: bool = False) -> None:
        """`limit_start_up` is for a simulation that itself makes tasks wait for the executor."""
        self.history = history
        self.runs: list[PlannedRun] = []
        self.kinds: list[Work] = []
        #: A position in `kinds`, or PASS, START or END.
        self.kind: list[int] = []
        self.run: list[int] = []
        #: The number of nodes that must end first, and the nodes that wait for this one.
        self.needs: list[int] = []
        self.unblocks: list[list[int] | None] = []
        #: The fixed seconds from the end of those nodes until this one waits for a slot, or ends.
        self.delay = array("d")
        #: The seconds for which it holds its slots.
        self.hold = array("d")
        self._priority, self._index, self._queued = array("d"), array("d"), array("d")
        self._is_retry = bytearray()
        self._numbers: dict[Work, int] = {}
        self._sample: dict[str, list[tuple[float, float, float]]] = defaultdict(list)
        self._reactions: list[float] = []
        self._start_up = _usual_start_up(history) if limit_start_up else float("inf")
        by_run = arrivals(history)
        for run, its_steps in steps.of_runs(history):
            self._add_run(run, by_run[id(run)], its_steps)
        #: The median time that the scheduler took to act on the end of a task.
        self.latency = statistics.median(self._reactions + self._handovers() or [0.0])
        self._discount_latency()
        #: The nodes in the order in which the scheduler prefers them, and each node's position.
        self.by_rank, self.rank = self._ranks()

    def _add_run(self, run: Run, arrival: Arrival, its_steps: Sequence[Step]) -> None:
        first = len(self.kind)
        start = self._node(START, arrival.restart)
        last_end = max((step.end for step in its_steps), default=run.start or 0)
        tail = max((run.end or 0) - last_end, 0) if arrival.is_whole else 0.0
        self._node(END, tail)
        if arrival.is_whole:
            self._reactions += [tail] * (bool(its_steps) and first < SAMPLED)
            entries = [self._add_step(run, step) for step in its_steps]
            for step, entry in zip(its_steps, entries, strict=True):
                # An earlier run that is not whole has no nodes to wait for.
                before = [each.number for each in step.after if each.number >= 0]
                for node in before if before and max(before) > first else [start, *before]:
                    self._link(node, entry)
        else:
            # Its tries still take slots. Each waits for one from the time at which it really did.
            for step in its_steps:
                if (attempt := step.attempt) and attempt.queued is not None:
                    delay = (attempt.scheduled or attempt.queued) - arrival.time
                    self._link(start, self._job(run, attempt, delay, _seconds_held(step, attempt)))
        self.runs.append(PlannedRun(run, arrival, first, len(self.kind) - first))

    def _add_step(self, run: Run, step: Step) -> int:
        """Returns its first node, and notes its last in `step.number`."""
        attempt, delay = step.attempt, step.waiting_since - step.ready
        if attempt is None or attempt.queued is None:
            step.number = self._node(PASS, delay)
            return step.number
        start, hold = attempt.start or attempt.queued, step.end - attempt.queued
        if not attempt.was_resumed:
            hold -= max(min(start, step.end) - attempt.queued - self._start_up, 0)
            step.number = self._job(run, attempt, delay, hold)
            if step.number < SAMPLED:
                # A run's first tasks are queued in the loop that starts the run.
                since = step.waiting_since if attempt.number > 1 else step.ready * bool(step.after)
                self._sample[attempt.pool].append((since, attempt.queued, step.end))
            return step.number
        pool = self.history.pools.get(attempt.pool)
        if pool and pool.include_deferred and not attempt.is_sensor:
            step.number = self._job(run, attempt, delay, step.end - start)
            return step.number
        # Nothing is known of its earlier periods. It needed a slot to begin, and another to end.
        entry = self._job(run, attempt, delay, 0.0)
        step.number = self._job(run, attempt, (attempt.scheduled or attempt.queued) - start, hold)
        self._link(entry, step.number)
        return entry

    def _node(self, kind: int, delay: float, hold: float = 0.0, attempt: Try | None = None) -> int:
        self.kind.append(kind)
        self.run.append(len(self.runs))
        self.needs.append(0)
        self.unblocks.append(None)
        self.delay.append(max(delay, 0.0))
        self.hold.append(max(hold, 0.0))
        self._priority.append(attempt.priority if attempt else 0)
        self._index.append(attempt.map_index if attempt else 0)
        self._queued.append((attempt and attempt.queued) or 0)
        self._is_retry.append(bool(attempt and attempt.number > 1))
        return len(self.kind) - 1

    def _job(self, run: Run, attempt: Try, delay: float, hold: float) -> int:
        work = Work(run.dag_id, attempt.task_id, attempt.pool, attempt.slots)
        if (kind := self._numbers.get(work)) is None:
            kind = self._numbers[work] = len(self.kinds)
            self.kinds.append(work)
        return self._node(kind, delay, hold, attempt)

    def _link(self, before: int, after: int) -> None:
        self.needs[after] += 1
        if (waiting := self.unblocks[before]) is None:
            self.unblocks[before] = [after]
        else:
            waiting.append(after)

    def _handovers(self) -> list[float]:
        """For each time that the scheduler queued tries in a pool: how long it had been able to."""
        found = []
        for tries in self._sample.values():
            ends = sorted(end for _, _, end in tries)
            ready: dict[float, float] = {}
            for since, queued, _ in tries:
                ready[queued] = min(since, ready.get(queued, since))
            before = float("-inf")
            for queued, since in sorted(ready.items()):
                # The first slot that became free, after the try was ready and the last handover.
                freed = bisect_right(ends, max(before, since))
                if since > before and since > 0 and (freed == len(ends) or ends[freed] > queued):
                    found.append(queued - since)
                elif freed < len(ends) and ends[freed] <= queued:
                    found.append(queued - ends[freed])
                before = queued
        return found

    def _discount_latency(self) -> None:
        """The simulation adds the latency itself. A short delay is only a slow reaction."""
        delay, kind = np.frombuffer(self.delay), np.array(self.kind)
        is_noise = (kind >= 0) & (delay < 3 * self.latency + CLOCK_SECONDS)
        delay[is_noise & ~np.frombuffer(self._is_retry, bool)] = 0
        own = (kind >= 0) | (kind == START)
        delay[own] = np.maximum(delay[own] - self.latency, 0)

    def _ranks(self) -> tuple[list[int], list[int]]:
        """As in SchedulerJobRunner._executable_task_instances_to_queued.

        Airflow leaves the order of equal tries to the database. Here they keep their real order.
        """
        # Postgres sorts a missing date last.
        dates = np.array([each.run.logical_date or np.inf for each in self.runs])
        keys = (
            self._queued,
            self._index,
            dates[np.array(self.run, int)],
            -np.array(self._priority),
        )
        order = np.lexsort([np.asarray(each) for each in keys])
        return order.tolist(), np.argsort(order).tolist()


def _seconds_held(step: Step, attempt: Try) -> float:
    """In its last period. A try that is still deferred has released its slots."""
    waits = attempt.state in ("deferred", "up_for_reschedule", "awaiting_input")
    return ((attempt.start or 0) if waits else step.end) - (attempt.queued or 0)


def _usual_start_up(history: History) -> float:
    """The lower quartile, since the slower ones may have waited for the executor."""
    times = [t.start - t.queued for run in history.runs for t in run.tries if t.start and t.queued]
    return float(np.percentile([each for each in times if each >= 0] or [0.0], 25))
