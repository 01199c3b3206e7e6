"""Work in live mode: it takes real time, and slows down when there is more than fits."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from services.gate import Release, Ticket


@dataclass
class _Job:
    #: The seconds that it still needs at full speed.
    left: float
    size: int


class SharedCapacity:
    """If the jobs' sizes add up to twice the capacity, each job goes at half its speed."""

    def __init__(self, capacity: float = math.inf, clock: Callable[[], float] = time.time) -> None:
        self.capacity, self._clock = capacity, clock
        self._jobs: dict[Ticket, _Job] = {}
        self._at = clock()

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    def add(self, seconds: float, size: int) -> Ticket:
        self.catch_up()
        ticket: Ticket = asyncio.get_running_loop().create_future()
        self._jobs[ticket] = _Job(seconds, size)
        return ticket

    def withdraw(self, ticket: Ticket) -> None:
        self.catch_up()
        self._jobs.pop(ticket, None)

    def cancel(self) -> None:
        for ticket in self._jobs:
            ticket.set_result(Release("cancelled", self._clock()))
        self._jobs.clear()

    def catch_up(self) -> None:
        """Do the work of the time that has passed, and answer the jobs that ended in it."""
        now = self._clock()
        while self._jobs and self._at < now:
            speed = min(1, self.capacity / sum(job.size for job in self._jobs.values()))
            possible = (now - self._at) * speed
            done = min(possible, *(job.left for job in self._jobs.values()))
            self._at = now if done == possible else self._at + done / speed
            for ticket, job in list(self._jobs.items()):
                job.left -= done
                if job.left <= 0:
                    del self._jobs[ticket]
                    ticket.set_result(Release("live", self._at))
        self._at = now
