"""What Airflow and the resources recorded in one experiment. Times are seconds since the epoch."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

from labkit._resources.billing.ledger import Charge
from labkit._resources.calls import Call
from labkit._resources.databases.connections import Connection
from labkit._resources.identity import OfOneTry
from labkit._resources.warehouse.history import Query, WarehouseHistory

LOST_TRY = (
    "Airflow failed a rescheduled sensor with a `state mismatch`: it queued the next poke before "
    "it had learned that the previous poke had ended. This happens when one loop of the "
    "scheduler takes "
    "longer than the `poke_interval`. Keep `poke_interval` at 3 s or more."
)


@dataclass(frozen=True)
class Try(OfOneTry):
    """One try of one task instance, from Airflow's tables."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    try_number: int
    state: str | None
    pool: str
    pool_slots: int
    scheduled: float | None
    queued: float | None
    start: float | None
    end: float | None


@dataclass(frozen=True)
class Stint(OfOneTry):
    """A stretch that a try spent running, deferred or up_for_reschedule, from the audit log."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    try_number: int
    state: str
    start: float
    end: float


@dataclass(frozen=True)
class Resize:
    pool: str
    slots: int
    at: float


@dataclass(frozen=True)
class Record:
    began: float
    read_at: float
    run_states: tuple[str, ...]
    tries: tuple[Try, ...]
    stints: tuple[Stint, ...]
    calls: tuple[Call, ...]
    warehouse: WarehouseHistory
    connections: tuple[Connection, ...]
    charges: tuple[Charge, ...]
    #: When each of the supplier's files arrived, or will.
    arrivals: Mapping[str, float]
    #: Every pool's size at the start, then each change made through `lab.pools`.
    resizes: tuple[Resize, ...]
    #: The scheduler failed a rescheduled try with a state mismatch: see `LOST_TRY`.
    lost_a_try: bool
    #: The application names of database clients that the gate holds and cannot trace to a task.
    unknown_clients: tuple[str, ...] = ()
    #: Earlier readings of tries whose times Airflow has since overwritten: see `after`.
    overwritten: tuple[Try, ...] = ()

    @property
    def state(self) -> str:
        """The state of the run, or of the least finished or least successful of several."""
        return min(self.run_states, key=("running", "queued", "failed", "success").index)

    @property
    def finished(self) -> bool:
        return self.state in ("failed", "success")

    @property
    def slot_seconds(self) -> float:
        return sum(
            each.pool_slots * (end - start)
            for each in self.tries
            for start, end in self.holding_slots(each)
        )

    @property
    def peak_tasks(self) -> int:
        """A task that starts at the moment when another ends does not overlap it."""
        changes = sorted(
            change
            for each in self.tries
            for start, end in self._running(each, each.start)
            for change in ((start, 1), (end, -1))
        )
        return max(accumulate(step for _, step in changes), default=0)

    def holding_slots(self, each: Try) -> Iterator[tuple[float, float]]:
        """A try holds its slots from the moment it is queued, and releases them while it waits."""
        return self._running(each, each.queued)

    def _running(self, each: Try, since: float | None) -> Iterator[tuple[float, float]]:
        if stints := self.stints_if_paused(each):
            yield from ((stint.start, stint.end) for stint in stints if stint.state == "running")
        elif since is not None:
            yield since, each.end or self.read_at

    def without_other_runs(self) -> Self:
        """The resources log whoever uses them. What came from no task stays."""
        own = {(each.dag_id, each.run_id) for each in self.tries}

        def stays(use: Call | Connection | Query) -> bool:
            return use.dag_id is None or (use.dag_id, use.run_id) in own

        queries = tuple(filter(stays, self.warehouse.queries))
        return replace(
            self,
            calls=tuple(filter(stays, self.calls)),
            connections=tuple(filter(stays, self.connections)),
            warehouse=replace(self.warehouse, queries=queries),
        )

    @property
    def pokes(self) -> list[Call]:
        return [c for c in self.calls if c.method == "GET" and c.path.startswith("/supplier/")]

    @property
    def emails(self) -> list[tuple[int, str]]:
        """Each user and campaign that the mail API accepted."""
        mailings = [call for call in self.calls if call.path.startswith("/mail/")]
        return [(user, call.file) for call in mailings for user in call.customers]

    def stints_if_paused(self, each: Try) -> list[Stint]:
        """Empty unless the try was deferred or rescheduled, which overwrites its row's times."""
        return list(self._stints_of_paused_tries.get(each.identity, ()))

    def after(self, earlier: "Record") -> Self:
        """This record, with the times that only an earlier reading of the same runs still has.

        Airflow overwrites `scheduled` and `queued` whenever a deferred or rescheduled try resumes,
        and its audit log has neither. So a wait is known only if it was read before the next one.
        """
        paused = self._stints_of_paused_tries
        now = {each.identity: each for each in self.tries if each.identity in paused}
        lost = [
            old
            for old in earlier.tries
            if (new := now.get(old.identity))
            and (old.scheduled not in (None, new.scheduled) or old.queued not in (None, new.queued))
        ]
        return replace(self, overwritten=(*earlier.overwritten, *lost))

    def phases(self, each: Try) -> list[tuple[str, float, float]]:
        """Each state that a try is known to have been in, with its start and end, in order."""
        stints = self.stints_if_paused(each)
        if not stints:
            marks = [
                ("scheduled", each.scheduled),
                ("queued", each.queued),
                ("running", each.start),
            ]
            return _until_the_next(marks, each.end or self.read_at)
        readings = [*self._overwritten_by_try.get(each.identity, ()), each]
        waits = {at: "scheduled" for row in readings if (at := row.scheduled) is not None}
        waits |= {at: "queued" for row in readings if (at := row.queued) is not None}
        moments = sorted(waits)
        first = moments[: bisect_left(moments, stints[0].start)]
        found = _until_the_next([(waits[at], at) for at in first], stints[0].start)
        for stint in stints:
            if stint.state == "running":
                found.append((stint.state, stint.start, stint.end))
                continue
            # In the audit log a pause lasts until the try runs again, so it includes the wait.
            during = moments[bisect_left(moments, stint.start) : bisect_left(moments, stint.end)]
            marks = [(stint.state, stint.start), *((waits[at], at) for at in during)]
            found += _until_the_next(marks, stint.end)
        return found

    @cached_property
    def _overwritten_by_try(self) -> dict[tuple[object, ...], list[Try]]:
        by_try = defaultdict(list)
        for each in self.overwritten:
            by_try[each.identity].append(each)
        return by_try

    @cached_property
    def _stints_of_paused_tries(self) -> dict[tuple[object, ...], list[Stint]]:
        by_try = defaultdict(list)
        for stint in self.stints:
            by_try[stint.identity].append(stint)
        return {
            stint.identity: by_try[stint.identity]
            for stint in self.stints
            if stint.state != "running"
        }

    @property
    def exact(self) -> bool:
        """False if the gate ever stopped waiting, in which case a peak may be too low."""
        return "impatient" not in {c.released for c in self.calls} | {
            c.released for c in self.connections
        }


def _until_the_next(
    marks: Iterable[tuple[str, float | None]], end: float
) -> list[tuple[str, float, float]]:
    """Each state that was reached lasts until the next one, and the last until `end`."""
    reached = [(state, at) for state, at in marks if at is not None]
    steps = pairwise([*reached, ("", end)])
    return [(state, start, until) for (state, start), (_, until) in steps if until > start]
