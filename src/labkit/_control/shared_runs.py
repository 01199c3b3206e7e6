"""Runs that share the stack with others: those in live mode, and those that someone else started.

Nothing here stops a run that is not its own, or reports a problem of the gate for one.
"""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence

from dag_triage.model import EXECUTING, RunKey
from labkit._clients.clients import Clients
from labkit._control import cleanup, sql_source
from labkit._control.experiment import STALLED, Experiment, MovingTask, RunTimeoutError
from labkit._control.installations import Installation, Request
from labkit._errors import LabError
from labkit._evidence import delays
from labkit._evidence.record import Record
from labkit._polling import Deadline, ticks

#: For so long nothing must change, before `wait` asks whether anything still can.
QUIET_SECONDS = 2
#: In live mode other runs can keep the scheduler busy for ever.
SETTLE_SECONDS = 10
#: A schedule creates its first run within a few loops of the scheduler.
FIRST_RUN_SECONDS = 20

_RUNS = """
    SELECT dag_id, run_id, date_part('epoch', least(queued_at, start_date, (
        SELECT min(queued_dttm) FROM task_instance_history earlier
        WHERE (earlier.dag_id, earlier.run_id) = (dag_run.dag_id, dag_run.run_id)))) AS began
    FROM dag_run WHERE dag_id = ANY(%s) ORDER BY id"""
# With a backlog, the next run is created only after the one before has ended.
_RUN_IS_DUE = """
    SELECT dag_id FROM dag WHERE dag_id = ANY(%s) AND NOT (is_paused OR is_stale)
       AND coalesce(next_dagrun_create_after, next_dagrun_data_interval_end) <= now()"""


class SharedRuns(Experiment):
    """Runs that the kit starts in live mode."""

    def add(self, requests: Sequence[Request], deadline: Deadline, **fields: str) -> None:
        together = self.installation.starts_runs_together
        with self.installation.working() as clients:
            try:
                for batch in [requests] if together else [[each] for each in requests]:
                    self.keys += self.installation.trigger(clients, batch, **fields)
            except LabError:
                self.installation.stop(clients, self.keys)
                raise

    def stop(self) -> None:
        if not self._has_ended():
            with self.installation.working() as clients:
                self.installation.stop(clients, self.keys)
                self.record()

    def step(self, deadline: Deadline) -> None:
        with self._context.working() as clients:
            if clients.mocks.gate().live:
                raise LabError("In live mode no gate holds the work. Use run.wait, or lab.watch.")
        super().step(deadline)

    def settle(self, deadline: Deadline) -> None:
        with self._context.working() as clients:
            self.installation.brief_the_gate(clients)
            if not clients.mocks.gate().live:
                return super().settle(deadline)
            clients.mocks.set_gate("auto")
            patience = Deadline(SETTLE_SECONDS)
            for record in self.watch(deadline):
                if record.finished or clients.mocks.gate().settled or patience.left < 0:
                    return

    def wait(
        self,
        deadline: Deadline,
        *,
        in_vain: Callable[[Record, MovingTask], bool] = lambda *_: False,
    ) -> None:
        """Until the runs have finished, or all that is left of them is stuck."""
        with self._context.working() as clients:
            self.installation.brief_the_gate(clients)
            clients.mocks.set_gate("auto")
            tries, next_look = None, 0.0
            for record in self.watch(deadline):
                if record.finished:
                    if self._is_complete():
                        break
                elif record.tries != tries:
                    tries, next_look = record.tries, time.monotonic() + QUIET_SECONDS
                elif time.monotonic() > next_look:
                    if self._is_stuck():
                        self._show(record, STALLED)
                        break
                    next_look = time.monotonic() + QUIET_SECONDS
            if not record.without_other_runs().exact:
                self._warn(delays.why_inexact(record))

    def watch(self, deadline: Deadline) -> Iterator[Record]:
        for _ in ticks(deadline.left, every=0.25):
            self._show(record := self.record())
            yield record
        raise self._out_of_time(deadline, delays.unfinished(self.record()))

    def _out_of_time(self, deadline: Deadline, unfinished: str) -> LabError:
        self.stop()
        return RunTimeoutError(deadline.seconds, unfinished)

    def _take_interrupts(self) -> None:
        self._context.on_interrupt = self.stop

    def _begin_records(self, clients: Clients) -> None:
        if cleanup.unfinished_runs(clients) or cleanup.unfinished_runs(self._context.clients):
            self._after_call, self._calls_since = self._context.calls_before, self._began
        else:
            super()._begin_records(clients)

    def _is_complete(self) -> bool:
        return True

    def _is_stuck(self) -> bool:
        found, keys = self.explain(), set(self.keys)
        waiting = {(each.dag_id, each.run_id, each.task_id) for each in found.findings}
        working = any(
            one.state in EXECUTING and one[:2] in keys and one[:3] not in waiting
            for one in found.snapshot.instances
        )
        return not working and {each.stuck for each in found.findings} == {True}


class AttachedRuns(SharedRuns):
    """Every run of some DAGs, including those that are yet to be created."""

    def __init__(self, installation: Installation, dag_ids: Sequence[str]) -> None:
        super().__init__(installation)
        self._dag_ids = list(dag_ids)

    def attach(self) -> None:
        with self.installation.working(only_reads=True) as clients:
            for dag_id in self._dag_ids:
                self.installation.require_known(dag_id)
            for _ in ticks(FIRST_RUN_SECONDS):
                # Asked first, because creating a run also ends its being due.
                due = clients.metadata.rows(_RUN_IS_DUE, [self._dag_ids])
                if (runs := clients.metadata.rows(_RUNS, [self._dag_ids])) or not due:
                    break
            if not runs:
                raise LabError(
                    f"There is no run of {' or '.join(self._dag_ids)} yet. Start one, or check "
                    "that the DAG is not paused. Then attach again."
                )
            now = clients.metadata.now().timestamp()
            self._began = self._calls_since = min(run["began"] or now for run in runs)
            self._after_call = self._context.calls_before
            self._first_resize = len(self._context.resizes)
            # Airflow keeps only the current sizes.
            self._sizes = sql_source.pool_sizes(clients, self._began)
            self.keys = _keys(runs)
        self._take_interrupts()

    def _take_interrupts(self) -> None:
        self._context.on_interrupt = None

    def _has_ended(self) -> bool:
        with contextlib.suppress(LabError), self.installation.working(only_reads=True) as clients:
            keys = _keys(clients.metadata.rows(_RUNS, [self._dag_ids]))
            if keys and keys != self.keys:
                self.keys, self._final = keys, None
        return super()._has_ended()

    def _is_complete(self) -> bool:
        with self.installation.working(only_reads=True) as clients:
            return not clients.metadata.rows(_RUN_IS_DUE, [self._dag_ids]) and self._has_ended()

    def _out_of_time(self, deadline: Deadline, unfinished: str) -> LabError:
        return LabError(
            f"The runs were not done after {deadline.seconds:g} s. They have not been stopped. "
            f"{unfinished} Wait again, or call `lab.why` to see what they wait for."
        )


def _keys(runs: Sequence[dict[str, str]]) -> list[RunKey]:
    return [(run["dag_id"], run["run_id"]) for run in runs]
