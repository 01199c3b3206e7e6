"""The gate: holds work until the scheduler has started everything that it may, then lets it go.

Tasks that merely sleep overlap by luck, so their peak depends on the machine. Held calls overlap
exactly as far as Airflow's limits allow. The gate is never told a limit: a larger pool simply
gives it more to hold.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence, Set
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
#: live: the gate was off, and the work took its real time.
Reason = Literal["settled", "impatient", "cancelled", "live"]
#: auto: release whenever settled. hold: only when told to. cancel: refuse every call.
Mode = Literal["auto", "hold", "cancel"]


@dataclass(frozen=True)
class Release:
    reason: Reason
    at: float


Ticket = asyncio.Future[Release]


class Holder(ABC):
    """A resource at which tasks wait for the gate."""

    @property
    @abstractmethod
    def callers(self) -> list[Caller]:
        """Who is waiting here, once for each call."""

    @property
    @abstractmethod
    def summary(self) -> Hashable:
        """Differs whenever something here has changed."""

    @property
    def can_release(self) -> bool:
        """False if those who wait here are waiting for each other."""
        return bool(self.callers)

    @abstractmethod
    def take_stock(self) -> None:
        """Everything that will arrive before the next release has arrived."""

    @abstractmethod
    def release(self, release: Release) -> None: ...


class HeldCalls(Holder):
    """HTTP calls that all end at the next release."""

    def __init__(self) -> None:
        self._tickets: dict[Ticket, Caller] = {}

    @property
    def callers(self) -> list[Caller]:
        return list(self._tickets.values())

    @property
    def summary(self) -> Hashable:
        return tuple(self._tickets)

    def hold(self, caller: Caller) -> Ticket:
        """The future resolves when the call may finish."""
        ticket: Ticket = asyncio.get_running_loop().create_future()
        self._tickets[ticket] = caller
        return ticket

    def withdraw(self, ticket: Ticket) -> None:
        """Forget a call whose client has hung up."""
        del self._tickets[ticket]

    def take_stock(self) -> None:
        """The request log has it all."""

    def release(self, release: Release) -> None:
        for ticket in self._tickets:
            ticket.set_result(release)
        self._tickets.clear()


class Gate:
    def __init__(self, holders: Sequence[Holder]) -> None:
        """A release goes to the first of `holders` that has anything to let go."""
        self._holders = holders
        self._mode: Mode = "auto"
        self._summary: Hashable = None
        self._counted_to: datetime | None
        self._start_counting()

    @property
    def held(self) -> int:
        return sum(len(holder.callers) for holder in self._holders)

    @property
    def settled(self) -> bool:
        return self._quiet_loops >= QUIET_LOOPS

    @property
    def impatient(self) -> bool:
        return not self.settled and time.monotonic() - self._changed > PATIENCE_SECONDS

    @property
    def deadlocked(self) -> bool:
        """Tasks are running, and no release would get any of them further."""
        return self.settled and self.held > 0 and self._next_to_release() is None

    def set_mode(self, mode: Mode) -> None:
        """Also discards `settled`, so that the next answer is about what happens from now on."""
        self._start_counting()
        self._mode = mode
        if mode == "cancel":
            self.release()

    def release(self) -> None:
        if self._mode == "cancel":
            for each in self._holders:
                each.release(Release("cancelled", time.time()))
        elif holder := self._next_to_release():
            holder.take_stock()
            holder.release(Release("settled" if self.settled else "impatient", time.time()))
        self._start_counting()

    def update(self, seen: Observation, *, waiting: Set[Caller] = frozenset()) -> None:
        """Those `waiting` are sensors that were told "not yet". They bring no work to hold."""
        summary = (seen.summary, *(holder.summary for holder in self._holders))
        if summary != self._summary:
            self._summary = summary
            self._start_counting()
        held = {caller for holder in self._holders for caller in holder.callers}
        if seen.starting or not (seen.running | seen.deferred) - seen.waiting - waiting <= held:
            self._quiet_loops, self._counted_to = 0, None
        elif self._counted_to is None:
            self._counted_to = seen.now
        elif (examined_at := seen.examined_at or seen.now) > self._counted_to:
            self._quiet_loops += 1
            self._counted_to = examined_at
        if self.settled:
            for holder in self._holders:
                holder.take_stock()
        due = self._mode == "auto" and (self.settled or self.impatient)
        if (due and self._next_to_release()) or (self._mode == "cancel" and held):
            self.release()

    def _next_to_release(self) -> Holder | None:
        return next((holder for holder in self._holders if holder.can_release), None)

    def _start_counting(self) -> None:
        self._changed = time.monotonic()
        self._quiet_loops = 0
        self._counted_to = None
