"""The warehouse as a discrete-event simulation. Time moves only in `step`.

Times are exact fractions of a second, so that queries which should end together do.
"""

import copy
from dataclasses import dataclass
from fractions import Fraction
from itertools import count
from typing import Literal

from services.warehouse import rules
from services.warehouse.rules import Settings

State = Literal["queued", "running", "success", "timed out", "cancelled"]


@dataclass(eq=False)
class Query:
    statement: str
    kind: rules.Kind
    nodes: int
    submitted: Fraction
    #: The seconds that it still needs at full speed.
    left: Fraction
    state: State = "queued"
    cluster: int | None = None
    started: Fraction | None = None
    ended: Fraction | None = None


@dataclass(eq=False)
class Cluster:
    """One stretch of one cluster, from its start until it stops."""

    number: int
    started: Fraction
    last_busy: Fraction
    stopped: Fraction | None = None


@dataclass(frozen=True)
class Bill:
    cost: float
    credits: float
    peak_clusters: int
    peak_hourly_cost: float
    #: When the last query ended.
    minutes: float
    #: Each stretch's cluster, start and stop, in minutes.
    clusters: list[tuple[int, float, float]]


class Warehouse:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.now = Fraction(0)
        self.queries: list[Query] = []
        self._queue: list[Query] = []
        self._running: list[Query] = []
        self._clusters: list[Cluster] = []

    def submit(self, statement: str) -> Query:
        demand = rules.demand(statement, self.settings)
        seconds = Fraction(rules.SECONDS[demand.kind])
        query = Query(statement, demand.kind, demand.nodes, self.now, seconds)
        self.queries.append(query)
        self._queue.append(query)
        self._admit()
        return query

    def cancel(self, query: Query) -> None:
        if query.ended is None:
            self._end(query, "cancelled")
            self._admit()

    def step(self, until: Fraction | None = None) -> bool:
        """Move to the next event, or to `until` if that is sooner.

        False if the warehouse has suspended, so that no event will come.
        """
        speeds = {query: self._speed(query) for query in self._running}
        events = [self.now + query.left / speed for query, speed in speeds.items() if speed]
        events += [self._stop_time(cluster) for cluster in self._idle()]
        if self._queue and self.settings.queue_timeout:
            events.append(self._queue[0].submitted + self.settings.queue_timeout)
        if until is not None:
            events.append(until)
        if not events:
            return False
        elapsed = min(events) - self.now
        idle, self.now = self._idle(), self.now + elapsed
        for cluster in self._up():
            if cluster not in idle:
                cluster.last_busy = self.now
        for query, speed in speeds.items():
            query.left -= elapsed * speed
            if query.left == 0:
                self._end(query, "success")
        self._admit()
        for query in list(self._queue):
            if self.now - query.submitted == self.settings.queue_timeout:
                self._end(query, "timed out")
        for cluster in reversed(self._idle()):
            if self._stop_time(cluster) <= self.now:
                cluster.stopped = self.now
        return True

    def bill(self) -> Bill:
        """What will be owed once the warehouse has suspended, if no more queries come."""
        rest = Warehouse(self.settings)
        rest.now = self.now
        rest._queue, rest._running, rest._clusters = (
            [copy.copy(query) for query in self._queue],
            [copy.copy(query) for query in self._running],
            [copy.copy(cluster) for cluster in self._clusters],
        )
        while rest.step():
            pass
        spans = [(each.number, each.started, each.stopped or rest.now) for each in rest._clusters]
        minimum = Fraction(rules.MINIMUM_BILLED_SECONDS)
        seconds = sum(max(stop - start, minimum) for _, start, stop in spans)
        peak = max((sum(a <= at < b for _, a, b in spans) for _, at, _ in spans), default=0)
        hourly, price = rules.NODES[self.settings.size], self.settings.credit_price
        credits = float(seconds * hourly / 3600)
        return Bill(
            cost=round(credits * price, 2),
            credits=round(credits, 4),
            peak_clusters=peak,
            peak_hourly_cost=peak * hourly * price,
            minutes=max((float(each.last_busy / 60) for each in rest._clusters), default=0),
            clusters=[(number, float(a / 60), float(b / 60)) for number, a, b in spans],
        )

    def _admit(self) -> None:
        """First come, first served, on the lowest cluster that has room."""
        while self._queue:
            level, up = self.settings.concurrency_level, self._up()
            cluster = next((each for each in up if len(self._on(each.number)) < level), None)
            if cluster is None:
                if len(up) >= self.settings.max_clusters:
                    return
                number = next(n for n in count(1) if n not in {each.number for each in up})
                self._clusters.append(cluster := Cluster(number, self.now, self.now))
            query = self._queue.pop(0)
            query.state, query.cluster, query.started = "running", cluster.number, self.now
            self._running.append(query)

    def _end(self, query: Query, state: State) -> None:
        (self._queue if query.state == "queued" else self._running).remove(query)
        query.state, query.ended = state, self.now

    def _speed(self, query: Query) -> Fraction:
        if query.kind == "ddl":
            return Fraction(query is next(each for each in self._running if each.kind == "ddl"))
        if query.kind == "light":
            return Fraction(1)
        wanted = sum(each.nodes for each in self._on(query.cluster))
        return min(Fraction(1), Fraction(rules.NODES[self.settings.size], wanted))

    def _stop_time(self, cluster: Cluster) -> Fraction:
        """When an idle cluster will stop, if nothing happens before."""
        times = []
        if len(self._up()) > 1:
            times.append(cluster.last_busy + rules.SCALE_IN_SECONDS)
        if not self._running:
            times.append(max(c.last_busy for c in self._clusters) + self.settings.auto_suspend)
        return max(self.now, min(times))

    def _up(self) -> list[Cluster]:
        return sorted((c for c in self._clusters if c.stopped is None), key=lambda c: c.number)

    def _idle(self) -> list[Cluster]:
        return [cluster for cluster in self._up() if not self._on(cluster.number)]

    def _on(self, number: int | None) -> list[Query]:
        return [query for query in self._running if query.cluster == number]


def forecast(settings: Settings, *, queries: int, pool: int) -> Bill:
    """The bill for `queries` heavy statements, of which a pool lets `pool` out at a time."""
    warehouse = Warehouse(settings)
    while len(warehouse.queries) < queries:
        if sum(query.ended is None for query in warehouse.queries) < pool:
            warehouse.submit("MERGE")
        else:
            warehouse.step()
    return warehouse.bill()
