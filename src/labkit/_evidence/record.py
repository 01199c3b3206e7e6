"""What Airflow and the resources recorded in one experiment. Times are seconds since the epoch."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from labkit._resources.billing.ledger import Charge
from labkit._resources.calls import Call
from labkit._resources.databases.connections import Connection
from labkit._resources.identity import OfOneTry
from labkit._resources.warehouse.history import WarehouseHistory

LOST_TRY = (
    "Airflow failed a rescheduled sensor with a `state mismatch`: it queued the next poke before "
    "it had heard that the last one was over. This happens when one loop of the scheduler takes "
    "longer than the `poke_interval`. Keep that at 3 s or more."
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

    @property
    def state(self) -> str:
        """The state of the run, or of the least finished or least successful of several."""
        return min(self.run_states, key=("running", "queued", "failed", "success").index)

    @property
    def finished(self) -> bool:
        return self.state in ("failed", "success")

    @property
    def slot_seconds(self) -> float:
        """A try holds its slots from the moment it is queued, and gives them up to wait."""
        total = 0.0
        for each in self.tries:
            if stints := self.stints_if_paused(each):
                held = sum(stint.end - stint.start for stint in stints if stint.state == "running")
                total += each.pool_slots * held
            elif each.queued is not None:
                total += each.pool_slots * ((each.end or self.read_at) - each.queued)
        return total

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
        """False if the gate ever gave up waiting, in which case a peak may be too low."""
        return "impatient" not in {c.released for c in self.calls} | {
            c.released for c in self.connections
        }
