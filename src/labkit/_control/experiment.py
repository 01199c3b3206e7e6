"""One or more DAG runs, and what the resources saw while they ran."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from html import escape

from labkit._control import cleanup, sql_source
from labkit._control.installations import Installation, Request
from labkit._control.live_output import LiveLine
from labkit._errors import LabError
from labkit._evidence import delays
from labkit._evidence.record import LOST_TRY, Record, Resize
from labkit._evidence.why import RunKey, Stall, Task
from labkit._polling import Deadline, ticks

#: A task in one of these states will move again without anyone's help.
_MOVING = ("queued", "running", "deferred", "up_for_retry", "up_for_reschedule")
_DEADLOCKED = "The running tasks are waiting for each other: see run.connections."


class RunTimeoutError(LabError):
    """The run took too long, and has been stopped."""

    def __init__(self, seconds: float, unfinished: str) -> None:
        self.finding = (
            f"The run was not done after {seconds:g} s and has been stopped. {unfinished}"
        )
        super().__init__(
            f"{self.finding} Pass a longer `timeout`, or start it with `lab.trigger` and ask "
            "`lab.why` what it waits for."
        )


class UnknownCallerError(LabError):
    """A resource could not tell which task was using it."""


class Experiment:
    def __init__(self, installation: Installation) -> None:
        self.installation = installation
        #: Empty until Airflow has accepted a run. Until then there is no record to read.
        self.keys: list[RunKey] = []
        self._context = installation.context
        self._final: Record | None = None
        self._line = LiveLine()
        self._began, self._after_call, self._first_resize = 0.0, 0, 0
        self._sizes: list[Resize] = []

    def start(self, requests: Sequence[Request], deadline: Deadline, **fields: str) -> None:
        """Empty the resources' records, and start the first runs."""
        self._first_resize = len(self._context.resizes)
        with self.installation.working() as clients:
            self.installation.brief_the_gate(clients)
            self._began = clients.metadata.now().timestamp()
            self._after_call = clients.mocks.begin()
            pools = clients.metadata.rows("SELECT pool, slots FROM slot_pool")
            self._sizes = [Resize(row["pool"], row["slots"], self._began) for row in pools]
            self.add(requests, deadline, **fields)
            self._began = self.installation.triggered_at(
                clients, self.keys[0], asked_at=self._began
            )

    def add(self, requests: Sequence[Request], deadline: Deadline, **fields: str) -> None:
        """Start more runs, with the gate holding. `fields` go to `Installation.trigger`."""
        together = self.installation.starts_runs_together
        with self.installation.working() as clients:
            clients.mocks.set_gate("hold")
            try:
                for batch in [requests] if together else [[each] for each in requests]:
                    if self.keys:
                        self.settle(deadline)
                    self.keys += self.installation.trigger(clients, batch, **fields)
                    # The runs before these may have finished already.
                    self._final = None
            except LabError:
                # If Airflow refuses one run, none is left waiting at the gate.
                cleanup.stop_runs(self._context.clients)
                raise

    def new_progress_line(self) -> None:
        """For a later cell, which must not write into the output of an earlier one."""
        self._line = LiveLine()

    def why(self) -> list[Stall]:
        return self.installation.why(self.keys)

    def step(self, deadline: Deadline) -> None:
        if self._final is None:
            with self._context.working() as clients:
                clients.mocks.release()
                self.settle(deadline)

    def stop(self) -> None:
        if self._final is None:
            with self._context.working() as clients:
                if cleanup.stop_runs(clients) == "failed":
                    self.record()

    def settle(self, deadline: Deadline) -> None:
        """Hold the tasks' work, and wait until the scheduler has started all that it may."""
        if self._final is not None:
            return
        with self._context.working() as clients:
            clients.mocks.set_gate("hold")
            for record in self.watch(deadline):
                gate = clients.mocks.gate()
                if gate.impatient:
                    self._warn(delays.why_inexact(record))
                if gate.settled or gate.impatient or record.finished:
                    self._show(self.record(), "The gate is holding its work." if gate.held else "")
                    return

    def wait(
        self, deadline: Deadline, *, in_vain: Callable[[Record, Task], bool] = lambda *_: False
    ) -> None:
        """`in_vain` is true of a task that is not worth waiting for, if nothing else moves."""
        if self._final is not None:
            return
        with self.installation.working() as clients:
            clients.mocks.set_gate("auto")
            suspect = None
            for record in self.watch(deadline):
                if record.finished:
                    break
                unfinished, gate = sql_source.tasks(clients), clients.mocks.gate()
                if not gate.settled:
                    continue
                moving = (each for each in unfinished if each.state in _MOVING)
                if not (gate.deadlocked or all(in_vain(record, each) for each in moving)):
                    continue
                if record.tries == suspect:
                    self._show(record, _DEADLOCKED if gate.deadlocked else self.installation.advice)
                    break
                # The gate's answer may be a moment old. Believe it once it has counted afresh.
                suspect = record.tries
                clients.mocks.set_gate("auto")
            if not record.exact:
                self._warn(delays.why_inexact(record))
            if record.lost_a_try:
                self._warn(LOST_TRY)

    def watch(self, deadline: Deadline) -> Iterator[Record]:
        """The record, again and again. At the deadline it stops the runs, and raises."""
        for _ in ticks(deadline.left, every=0.15):
            record = self.record()
            if record.unknown_clients:
                self.stop()
                raise UnknownCallerError(
                    "A database connection has its own `application_name`, "
                    f"{record.unknown_clients[0]!r}, so the lab cannot tell which task opened it. "
                    "The run has been stopped. Do not set that name here: the lab uses it to "
                    "identify the task."
                )
            self._show(record)
            yield record
        unfinished = delays.unfinished(self.record())
        self.stop()
        raise RunTimeoutError(deadline.seconds, unfinished)

    def record(self) -> Record:
        if self._final is not None:
            return self._final
        with self.installation.working() as clients:
            record = sql_source.record(
                clients,
                self.keys,
                began=self._began,
                after_call=self._after_call,
                resizes=self._sizes + self._context.resizes[self._first_resize :],
            )
        if record.finished:
            self._final = record
        return record

    def _show(self, record: Record, note: str = "") -> None:
        states = Counter(each.state or "not ready" for each in record.tries)
        counts = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
        names = ", ".join(dict.fromkeys(dag_id for dag_id, _ in self.keys))
        self._line.show(
            f"<b>{escape(names)}</b>: {record.state}, {record.read_at - record.began:.0f} s "
            f"({counts}). {note} {self.installation.link(self.keys[0])}"
        )

    def _warn(self, spoilt_by: str) -> None:
        self._context.note_inexact()
        print(spoilt_by, file=sys.stderr)
