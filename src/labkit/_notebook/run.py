"""One experiment: one or more DAG runs, and what the API saw while they ran."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields
from html import escape
from typing import Any, Self

import pandas as pd

from labkit._clients.airflow import route
from labkit._errors import LabError
from labkit._evidence import load
from labkit._evidence.record import Call, Record, Resize, Try
from labkit._evidence.stalls import RunKey
from labkit._notebook import cleanup, readings
from labkit._notebook.desk import Desk
from labkit._notebook.live import LiveLine, link
from labkit._polling import ticks

TIMEOUT_SECONDS = 300
#: A task in one of these states will move again without anyone's help.
_MOVING = ("queued", "running", "deferred", "up_for_retry", "up_for_reschedule")


class RunTimeoutError(LabError):
    """The run took too long, and has been stopped."""


class Run:
    """Made by `lab.run` and `lab.trigger`. Its attributes are live until it has finished."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._keys: list[RunKey] = []
        self._final: Record | None = None
        self._line = LiveLine()
        self._first_resize = len(desk.resizes)
        with desk.working() as clients:
            self._began = clients.metadata.now().timestamp()
            self._after_call = clients.inventory.gate().last_call
            pools = clients.metadata.rows("SELECT pool, slots FROM slot_pool")
        self._sizes = [Resize(row["pool"], row["slots"], self._began) for row in pools]

    @property
    def state(self) -> str:
        """queued, running, success or failed. Of several DAG runs, the furthest from success."""
        return self._record().state

    @property
    def peak_concurrency(self) -> int:
        """The most calls that the API had in flight at once."""
        return load.peak_calls(self._record().calls)

    @property
    def peak_load(self) -> int:
        """The most of the API's workers that were busy at once."""
        return load.peak_workers(self._record().calls)

    @property
    def in_flight(self) -> int:
        """The calls that the API is holding now."""
        return sum(call.end is None for call in self._record().calls)

    @property
    def tries(self) -> pd.DataFrame:
        """Every try of every task, from Airflow's tables. Times are seconds into the run."""
        rows = [asdict(each) for each in self._record().tries]
        return self._table(rows, Try, times=["scheduled", "queued", "start", "end"])

    @property
    def calls(self) -> pd.DataFrame:
        """Every request, from the API's own log. Times are seconds into the run."""
        rows = [asdict(each) for each in self._record().calls]
        return self._table(rows, Call, times=["start", "end"]).drop(columns="released")

    @property
    def url(self) -> str:
        """The page of the (first) DAG run in Airflow's UI."""
        dag_id, run_id = self._keys[0]
        return self._desk.clients.airflow.page("dags", dag_id, "runs", run_id)

    def timeline(self, *, limit: int | str | None = None, title: str | None = None) -> None:
        """Plot each task's waiting, queued and running time above the load on the API.

        `limit` is drawn as a line: a number of workers, or the name of a pool for its size.
        """
        # matplotlib takes a second to import, which the command line should not pay.
        from labkit._notebook import timeline

        timeline.show(self._record(), limit=limit, title=title)

    def settle(self, *, timeout: float = TIMEOUT_SECONDS) -> None:
        """Hold the API's calls, and wait until the scheduler has started all that it may."""
        self._line = LiveLine()
        self._settle(timeout)

    def step(self, *, timeout: float = TIMEOUT_SECONDS) -> None:
        """Let the calls that are in flight finish, then settle again."""
        if self._final is None:
            with self._desk.working() as clients:
                clients.inventory.release()
                self.settle(timeout=timeout)

    def wait(self, *, timeout: float = TIMEOUT_SECONDS) -> None:
        """Let the run go on until it has finished, or until nothing in it can ever start."""
        self._line = LiveLine()
        self._wait(timeout)

    def stop(self) -> None:
        """Fail the run, and wait until its tasks have ended."""
        if self._final is None:
            with self._desk.working() as clients:
                cleanup.stop_runs(clients)
                self._record()

    def __repr__(self) -> str:
        return f"<Run of {', '.join(dag_id for dag_id, _ in self._keys)}>"

    def _launch(self, dag_ids: tuple[str, ...], conf: Mapping[str, Any], timeout: float) -> Self:
        """Start the runs in order, each after the one before has taken what it can."""
        with self._desk.working() as clients:
            clients.inventory.set_gate("hold")
            for dag_id in dag_ids:
                if self._keys:
                    self._settle(timeout)
                body = {"logical_date": None, "conf": conf}
                answer = clients.airflow.call("POST", route("dags", dag_id, "dagRuns"), json=body)
                self._keys.append((dag_id, answer["dag_run_id"]))
        return self

    def _settle(self, timeout: float) -> None:
        if self._final is not None:
            return
        with self._desk.working() as clients:
            clients.inventory.set_gate("hold")
            for record in self._watch(timeout):
                gate = clients.inventory.gate()
                if gate.impatient:
                    self._warn_inexact()
                if gate.settled or gate.impatient or record.finished:
                    self._show(self._record(), "The API is holding its calls." if gate.held else "")
                    return

    def _wait(self, timeout: float) -> None:
        if self._final is not None:
            return
        with self._desk.working() as clients:
            clients.inventory.set_gate("auto")
            suspect = None
            for record in self._watch(timeout):
                if record.finished:
                    break
                moving = any(each.state in _MOVING for each in readings.tasks(clients))
                if moving or not clients.inventory.gate().settled:
                    continue
                if record.tries == suspect:
                    self._show(record, "Nothing more can start: ask lab.why(run).")
                    break
                # The gate's answer may be a moment old. Believe it once it has counted afresh.
                suspect = record.tries
                clients.inventory.set_gate("auto")
            if not record.exact:
                self._warn_inexact()

    def _watch(self, timeout: float) -> Iterator[Record]:
        for _ in ticks(timeout, every=0.15):
            record = self._record()
            self._show(record)
            yield record
        self.stop()
        raise RunTimeoutError(
            f"The run was not done after {timeout:g} s and has been stopped. Pass a longer "
            "`timeout`, or start it with `lab.trigger` and ask `lab.why` what it waits for."
        )

    def _record(self) -> Record:
        if self._final is not None:
            return self._final
        with self._desk.working() as clients:
            record = readings.record(
                clients,
                self._keys,
                began=self._began,
                after_call=self._after_call,
                resizes=self._sizes + self._desk.resizes[self._first_resize :],
            )
        if record.finished:
            self._final = record
        return record

    def _show(self, record: Record, note: str = "") -> None:
        states = Counter(each.state or "not ready" for each in record.tries)
        counts = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
        names = ", ".join(dict.fromkeys(dag_id for dag_id, _ in self._keys))
        self._line.show(
            f"<b>{escape(names)}</b>: {record.state}, {record.read_at - record.began:.0f} s "
            f"({counts}). {note} {link(self.url, 'Open in Airflow')}"
        )

    def _warn_inexact(self) -> None:
        self._desk.note_inexact()
        print(
            "The peak may be too low: the API stopped waiting for the scheduler. Either this "
            "machine is overloaded, or a task ran for a long time without calling the API.",
            file=sys.stderr,
        )

    def _table(self, rows: list[dict[str, Any]], kind: type, times: list[str]) -> pd.DataFrame:
        table = pd.DataFrame(rows, columns=[field.name for field in fields(kind)])
        table[times] = (table[times].astype(float) - self._began).round(3)
        return table
