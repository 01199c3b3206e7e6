"""The gate: holds calls until the scheduler has started everything that it may, then lets them go.

Tasks that merely sleep overlap by luck, so their peak depends on the machine. Held calls overlap
exactly as far as Airflow's limits allow. The gate is never told a limit: a larger pool simply
gives it more to hold.
"""

import asyncio
import time
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from services.caller import Caller
from services.scheduler_watch import Observation

#: The scheduler stamps a run at the start of a loop and queues tasks at its end. Three stamps after
#: the last change therefore enclose two whole loops that found nothing to queue.
QUIET_LOOPS = 3
#: How long nothing may change, with the scheduler unsettled, before the gate stops waiting for it.
PATIENCE_SECONDS = 30

#: settled: the peak is exact. impatient: it may be too low. cancelled: the run was stopped.
Reason = Literal["settled", "impatient", "cancelled"]
#: auto: release whenever settled. hold: only when told to. cancel: refuse every call.
Mode = Literal["auto", "hold", "cancel"]


@dataclass(frozen=True)
class Release:
    reason: Reason
    at: float


class Gate:
    def __init__(self) -> None:
        self._mode: Mode = "auto"
        self._held: dict[asyncio.Future[Release], Caller] = {}
        self._summary = ""
        self._counted_to: datetime | None
        self._start_counting()

    @property
    def held(self) -> int:
        return len(self._held)

    @property
    def settled(self) -> bool:
        return self._quiet_loops >= QUIET_LOOPS

    @property
    def impatient(self) -> bool:
        return not self.settled and time.monotonic() - self._changed > PATIENCE_SECONDS

    def hold(self, caller: Caller) -> asyncio.Future[Release]:
        """The future resolves when the call may finish."""
        ticket: asyncio.Future[Release] = asyncio.get_running_loop().create_future()
        self._held[ticket] = caller
        self._start_counting()
        if self._mode == "cancel":
            self.release()
        return ticket

    def withdraw(self, ticket: asyncio.Future[Release]) -> None:
        """Forget a call whose client has hung up."""
        del self._held[ticket]
        self._start_counting()

    def set_mode(self, mode: Mode) -> None:
        """Also discards `settled`, so that the next answer is about what happens from now on."""
        self._start_counting()
        self._mode = mode
        if mode == "cancel":
            self.release()

    def release(self) -> None:
        """End every held call at one instant."""
        reason: Reason = "settled" if self.settled else "impatient"
        release = Release("cancelled" if self._mode == "cancel" else reason, time.time())
        for ticket in self._held:
            ticket.set_result(release)
        self._held.clear()
        self._start_counting()

    def update(self, seen: Observation) -> None:
        if seen.summary != self._summary:
            self._summary = seen.summary
            self._start_counting()
        if seen.starting or not seen.running <= set(self._held.values()):
            self._quiet_loops, self._counted_to = 0, None
        elif self._counted_to is None:
            self._counted_to = seen.now
        elif (examined_at := seen.examined_at or seen.now) > self._counted_to:
            self._quiet_loops += 1
            self._counted_to = examined_at
        if self._mode == "auto" and self._held and (self.settled or self.impatient):
            self.release()

    def _start_counting(self) -> None:
        self._changed = time.monotonic()
        self._quiet_loops = 0
        self._counted_to = None
