"""The lab's ways of looking at Airflow while it works, apart from any one run."""

import contextlib
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
import psycopg

from labkit._arguments import checked
from labkit._control.context import Context
from labkit._errors import LabError, StackError
from labkit._evidence import statement_log
from labkit._polling import ticks

Reading = Mapping[str, Any]
MAX_WATCH_SECONDS = 3600


@checked
class Watching:
    _context: Context

    def clock(self) -> float:
        """Seconds since the set-up cell, as in the index of a table from `watch`."""
        return round(time.monotonic() - self._context.began, 2)

    def watch(
        self,
        read: Callable[[], Reading],
        *,
        until: Callable[[Reading], object] | None = None,
        seconds: float = 120,
        every: float = 0.25,
    ) -> pd.DataFrame:
        """Call `read` repeatedly, and return a row for each dictionary that it gave.

        It ends after `seconds`, or when `until` is true of a reading. If that never happens,
        it raises an error.
        """
        if not 0 < seconds <= MAX_WATCH_SECONDS or not 0.01 <= every <= MAX_WATCH_SECONDS:
            raise LabError(f"`seconds` and `every` must be from 0.01 to {MAX_WATCH_SECONDS}.")
        readings: dict[float, Reading] = {}
        with self._context.working():
            for _ in ticks(seconds, every=every):
                if not isinstance(reading := read(), Mapping | pd.Series):
                    raise LabError('`read` must return a dictionary, like {"queued": 3}.')
                readings[self.clock()] = dict(reading)
                if until and until(reading):
                    break
            else:
                if until:
                    raise LabError(
                        f"`until` was still false after {seconds:g} s. Allow more `seconds`, or "
                        f"see what is wrong in the last reading: {dict(reading)}"
                    )
        return pd.DataFrame(list(readings.values()), pd.Index(list(readings), name="second"))

    def chart(
        self,
        readings: pd.DataFrame,
        *,
        title: str,
        panels: Mapping[str, Sequence[Any]] | None = None,
        limits: Mapping[str, float] | None = None,
        marks: Mapping[str, float] | None = None,
    ) -> None:
        """Plot readings over time: numbers as lines, and words as coloured bands.

        `panels` gives each panel's label and columns, `limits` a line for a panel, and `marks`
        the moments to label.
        """
        from labkit._plots import over_time  # matplotlib is slow to import

        over_time.show(readings, title=title, panels=panels, limits=limits or {}, marks=marks or {})

    def calls(self) -> pd.DataFrame:
        """Every request that the mocks have had since the set-up cell, and from which service."""
        with self._context.working(only_reads=True) as clients:
            calls = clients.mocks.record(after_call=self._context.calls_before)["calls"]
            offset = clients.metadata.now().timestamp() - self.clock()
        columns = ["service", "dag_id", "task_id", "try_number", "method", "path", "status"]
        seconds = pd.Index(
            [round(call["start"] - offset, 2) for call in calls], float, name="second"
        )
        return pd.DataFrame(calls, seconds, columns)

    @contextlib.contextmanager
    def hold_lock(self, statement: str) -> Iterator[None]:
        """Run a statement on Airflow's database, and keep its locks until the block ends."""
        with contextlib.ExitStack() as held:
            with self._context.working() as clients:
                try:
                    held.enter_context(clients.metadata.holding(statement))
                except psycopg.Error as error:
                    raise LabError(f"Airflow's database refused the statement: {error}") from None
            yield

    @contextlib.contextmanager
    def record_sql(self) -> Iterator[list[dict[str, Any]]]:
        """Have Postgres log each statement. When the block ends, the list holds Airflow's."""
        statements: list[dict[str, Any]] = []
        with self._context.working() as clients:
            began = clients.metadata.now().timestamp() - 1
        first = self._log_statements("all")
        try:
            yield statements
        finally:
            last = self._log_statements("none")
        with self._context.working() as clients:
            for _ in ticks(30):
                if last in (log := clients.stack.runtime.logs("postgres", since=began)):
                    break
        if first not in log or last not in log:
            raise StackError(
                "Postgres's log does not contain all the statements. Record for a shorter time."
            )
        statements += statement_log.of_airflow(log.partition(first)[2].partition(last)[0])

    def _log_statements(self, which: str) -> str:
        """Returns a word that marks this moment in the log."""
        marker = secrets.token_hex(8)
        with self._context.working() as clients:
            clients.server.administer(
                f"ALTER SYSTEM SET log_statement = '{which}'",
                "SELECT pg_reload_conf()",
                f"DO $$ BEGIN RAISE LOG '%', upper('{marker}'); END $$",
            )
        return marker.upper()
