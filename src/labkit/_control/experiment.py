"""One or more DAG runs, and what the resources saw while they ran."""

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from html import escape
from typing import NamedTuple

from dag_triage.model import RunKey
from dag_triage.survey import Explanation
from labkit._clients.clients import Clients
from labkit._control import cleanup, sql_source
from labkit._control.installations import Installation, Request
from labkit._control.live_output import LiveLine
from labkit._errors import LabError
from labkit._evidence import delays, stalls
from labkit._evidence.record import LOST_TRY, Record, Resize
from labkit._evidence.stalls import Stall
from labkit._polling import Deadline, ticks

#: A task in one of these states will change state again by itself.
_MOVING = """
    SELECT dag_id, run_id, task_id, state, retry_delay_override FROM task_instance
    WHERE state IN ('queued', 'running', 'deferred', 'up_for_retry', 'up_for_reschedule')"""
STALLED = "No more tasks can start. Call lab.why(run) to see why."
_DEADLOCKED = "The running tasks are waiting for each other: see run.connections."


class MovingTask(NamedTuple):
    dag_id: str
    run_id: str
    task_id: str
    state: str
    #: The delay that a retry policy chose.
    retry_delay_override: float | None


class RunTimeoutError(LabError):
    """The run took too long, and has been stopped."""

    def __init__(self, seconds: float, unfinished: str) -> None:
        self.finding = (
            f"The run was not done after {seconds:g} s and has been stopped. {unfinished}"
        )
        super().__init__(
            f"{self.finding} Pass a longer `timeout`, or start it with `lab.trigger` and call "
            "`lab.why` to see what it waits for."
        )


class UnknownCallerError(LabError):
    """A resource could not tell which task was using it."""


class Experiment:
    """It has the stack to itself, and the gate holds its tasks' work."""

    def __init__(self, installation: Installation) -> None:
        self.installation = installation
        #: Empty until Airflow has accepted a run. Until then there is no record to read.
        self.keys: list[RunKey] = []
        self._context = installation.context
        self._final: Record | None = None
        self._latest: Record | None = None
        self._endings: list[tuple[str, int]] = []
        self._line = LiveLine()
        self._began, self._first_resize = 0.0, 0
        #: Earlier calls to the mocks are not this experiment's.
        self._after_call, self._calls_since = 0, 0.0
        self._sizes: list[Resize] = []

    def start(self, requests: Sequence[Request], deadline: Deadline, **fields: str) -> None:
        """Empty the resources' records, and start the first runs."""
        self._first_resize = len(self._context.resizes)
        self._take_interrupts()
        with self.installation.working() as clients:
            self.installation.brief_the_gate(clients)
            self._began = clients.metadata.now().timestamp()
            self._begin_records(clients)
            self._sizes = sql_source.pool_sizes(clients, self._began)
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

    def resume(self) -> None:
        """For a later cell. It has its own output, and an interrupt is now about these runs."""
        self._line = LiveLine()
        self._take_interrupts()

    def explain(self) -> Explanation:
        self._has_ended()
        keys = set(self.keys)
        return self.installation.explain({dag_id for dag_id, _ in keys}, keys.__contains__)

    def why(self) -> list[Stall]:
        return stalls.stalls(self.explain().findings)

    def step(self, deadline: Deadline) -> None:
        if not self._has_ended():
            with self._context.working() as clients:
                clients.mocks.release()
                self.settle(deadline)

    def stop(self) -> None:
        if not self._has_ended():
            with self._context.working() as clients:
                if cleanup.stop_runs(clients) == "failed":
                    self.record()

    def settle(self, deadline: Deadline) -> None:
        """Hold the tasks' work, and wait until the scheduler has started all that it may."""
        if self._has_ended():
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
        self,
        deadline: Deadline,
        *,
        in_vain: Callable[[Record, MovingTask], bool] = lambda *_: False,
    ) -> None:
        """`in_vain` is true of a task that is not worth waiting for, if nothing else moves."""
        if self._has_ended():
            return
        with self.installation.working() as clients:
            clients.mocks.set_gate("auto")
            suspect = None
            for record in self.watch(deadline):
                if record.finished:
                    break
                moving, gate = clients.metadata.rows(_MOVING), clients.mocks.gate()
                if not gate.settled:
                    continue
                if not (gate.deadlocked or all(in_vain(record, MovingTask(**t)) for t in moving)):
                    continue
                if record.tries == suspect:
                    self._show(record, _DEADLOCKED if gate.deadlocked else STALLED)
                    break
                # The gate's answer may be a moment old. Wait until the gate has counted again.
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
        if self._has_ended() and self._final:
            return self._final
        with self.installation.working(only_reads=True) as clients:
            record = sql_source.record(
                clients,
                self.keys,
                began=self._began,
                after_call=self._after_call,
                resizes=self._sizes + self._context.resizes[self._first_resize :],
                calls_since=self._calls_since,
            )
            self._latest = record = record.after(self._latest) if self._latest else record
            if record.finished:
                self._final, self._endings = record, sql_source.endings(clients, self.keys)
        return record

    def pool_record(self, pool: str) -> tuple[Record, bool]:
        """The record of every run that used the pool meanwhile, and its `include_deferred`."""
        with self.installation.working(only_reads=True) as clients:
            others = sql_source.runs_in_pool(clients, pool, since=self._began)
            runs = list(dict.fromkeys([*self.keys, *others]))
            record = sql_source.record(
                clients, runs, began=self._began, after_call=self._after_call, resizes=()
            )
            query = "SELECT pool FROM slot_pool WHERE pool = %s AND include_deferred"
            return record, bool(clients.metadata.rows(query, [pool]))

    def _take_interrupts(self) -> None:
        self._context.on_interrupt = partial(cleanup.stop_runs, self._context.clients)

    def _begin_records(self, clients: Clients) -> None:
        self._after_call = clients.mocks.begin()

    def _has_ended(self) -> bool:
        """A clear opens a run again. A run that can no longer be read stays as it ended."""
        if self._final is not None:
            with (
                contextlib.suppress(LabError),
                self.installation.working(only_reads=True) as clients,
            ):
                endings = sql_source.endings(clients, self.keys)
                if len(endings) == len(self.keys) and endings != self._endings:
                    self._final = None
        return self._final is not None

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
