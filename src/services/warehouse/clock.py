"""Moves the model's clock: when the run has settled, or in live mode with real time."""

import asyncio
import time
from collections.abc import Hashable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from services.caller import Caller
from services.gate import Holder, Release, Ticket
from services.warehouse.model import Query, Warehouse
from services.warehouse.rules import Settings

#: In live mode, the model's seconds in one real second.
LIVE_SPEED = 60


@dataclass(eq=False)
class Submission:
    caller: Caller
    statement: str
    ticket: Ticket
    #: None until the model has been given it.
    query: Query | None = None


class GatedWarehouse(Holder):
    def __init__(self) -> None:
        #: For the next run.
        self.settings = Settings()
        self.live = False
        self._waiting: list[Submission] = []
        self.begin()

    def begin(self) -> None:
        """A suspended warehouse, at minute 0, with nothing owed."""
        self.model = Warehouse(self.settings)
        self.begins_when_idle = False
        self._callers: dict[Query, Caller] = {}
        self._ticks: list[tuple[float, float]] = []
        self._began = time.time()
        # A run that a schedule started may be waiting. Its statements begin again.
        for submission in self._waiting:
            submission.query = None

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    @property
    def callers(self) -> list[Caller]:
        return [] if self.live else [submission.caller for submission in self._waiting]

    @property
    def summary(self) -> Hashable:
        return None if self.live else tuple(self._waiting)

    def prepare(self) -> None:
        """Call this before a statement is sent."""
        if self.begins_when_idle and not self.busy:
            self.begin()
        self.catch_up()

    def catch_up(self) -> None:
        """In live mode, move the clock to the present, and answer the statements that ended."""
        if not self.live:
            return
        now = time.time()
        target = Fraction(round((now - self._began) * LIVE_SPEED))
        while self.model.now < target:
            self.model.step(target)
        self.take_stock()
        for submission in self._ended():
            self.withdraw(submission)
            submission.ticket.set_result(Release("live", now))

    def hold(self, caller: Caller, statement: str) -> Submission:
        ticket: Ticket = asyncio.get_running_loop().create_future()
        self._waiting.append(submission := Submission(caller, statement, ticket))
        self.catch_up()
        return submission

    def withdraw(self, submission: Submission) -> None:
        if submission in self._waiting:
            self._waiting.remove(submission)
            if submission.query:
                self.model.cancel(submission.query)

    def take_stock(self) -> None:
        # These arrived at one instant of the model's time. Which process was quicker is luck.
        for submission in sorted(self._waiting, key=lambda each: each.caller):
            if submission.query is None:
                submission.query = self.model.submit(submission.statement)
                self._callers[submission.query] = submission.caller

    def release(self, release: Release) -> None:
        """Move the clock to the first moment at which a task gets its answer."""
        if release.reason == "cancelled":
            ended = list(self._waiting)
        else:
            while not (ended := self._ended()):
                self.model.step()
            self._ticks.append((release.at, float(self.model.now / 60)))
        for submission in ended:
            self.withdraw(submission)
            submission.ticket.set_result(release)

    def history(self) -> dict[str, Any]:
        """Times are the model's minutes. `ticks` pairs each real moment with the minute it set.

        In live mode there are no ticks: from `live_since`, a real second is a minute.
        """
        self.catch_up()
        return {
            "queries": [self._row(query) for query in self.model.queries],
            "bill": vars(self.model.bill()),
            "ticks": self._ticks,
            "live_since": self._began if self.live else None,
            "now": _minutes(self.model.now),
            "seats": self.model.settings.concurrency_level,
        }

    def _ended(self) -> list[Submission]:
        return [each for each in self._waiting if each.query and each.query.ended is not None]

    def _row(self, query: Query) -> dict[str, object]:
        caller = self._callers.get(query)
        fields = ("statement", "kind", "nodes", "state", "cluster")
        return {
            **(caller._asdict() if caller else dict.fromkeys(Caller._fields)),
            **{name: getattr(query, name) for name in fields},
            **{name: _minutes(getattr(query, name)) for name in ("submitted", "started", "ended")},
        }


def _minutes(seconds: Fraction | None) -> float | None:
    return None if seconds is None else float(seconds / 60)
