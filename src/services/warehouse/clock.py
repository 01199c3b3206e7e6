"""Joins the model to the gate: its clock moves only when the run has settled."""

import asyncio
from collections.abc import Hashable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from services.caller import Caller
from services.gate import Holder, Release, Ticket
from services.warehouse.model import Query, Warehouse
from services.warehouse.rules import Settings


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
        self.begin()

    def begin(self) -> None:
        """A suspended warehouse, at minute 0, with nothing owed."""
        self.model = Warehouse(self.settings)
        self._waiting: list[Submission] = []
        self._callers: dict[Query, Caller] = {}
        self._ticks: list[tuple[float, float]] = []

    @property
    def callers(self) -> list[Caller]:
        return [submission.caller for submission in self._waiting]

    @property
    def summary(self) -> Hashable:
        return tuple(self._waiting)

    def hold(self, caller: Caller, statement: str) -> Submission:
        ticket: Ticket = asyncio.get_running_loop().create_future()
        self._waiting.append(submission := Submission(caller, statement, ticket))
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
            while not (
                ended := [s for s in self._waiting if s.query and s.query.ended is not None]
            ):
                self.model.step()
            self._ticks.append((release.at, float(self.model.now / 60)))
        for submission in ended:
            self.withdraw(submission)
            submission.ticket.set_result(release)

    def history(self) -> dict[str, Any]:
        """Times are the model's minutes. `ticks` pairs each real moment with the minute it set."""
        return {
            "queries": [self._row(query) for query in self.model.queries],
            "bill": vars(self.model.bill()),
            "ticks": self._ticks,
            "seats": self.model.settings.concurrency_level,
        }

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
