"""A run's results: its record as figures, tables and a plot."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any

import pandas as pd

from labkit._arguments import checked
from labkit._control.experiment import Experiment
from labkit._errors import LabError
from labkit._evidence.record import Record, Stint, Try
from labkit._resources.billing.ledger import Charge
from labkit._resources.calls import Call
from labkit._resources.databases.connections import Connection
from labkit._resources.identity import IDENTITY
from labkit._resources.inventory import load
from labkit._resources.warehouse.history import Query
from labkit._suggestions import suggestion

BILL_FIELDS = ["cost", "credits", "peak_clusters", "peak_hourly_cost", "minutes"]
_PRIVATE = ("released", "api_key", "customers", "service")


@checked
class RunResults:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment

    @property
    def state(self) -> str:
        """queued, running, success or failed. Of several, the least finished or successful."""
        return self._record().state

    @property
    def peak_concurrency(self) -> int:
        """The most calls that were in flight at once, to the APIs and the warehouse."""
        return load.peak_calls(self._record().calls)

    @property
    def peak_tasks(self) -> int:
        """The most task instances that were running at once, whatever they called."""
        return self._record().peak_tasks

    @property
    def peak_load(self) -> int:
        """The most API workers of the inventory API that were busy at once."""
        return load.peak_workers(self._record().calls)

    @property
    def in_flight(self) -> int:
        """The calls that are waiting for their answer now."""
        return sum(call.end is None for call in self._record().calls)

    @property
    def slot_seconds(self) -> float:
        """Pool slots held, multiplied by the real seconds that they were held for."""
        return round(self._record().slot_seconds, 1)

    @property
    def tries(self) -> pd.DataFrame:
        """Every try of every task, from Airflow's tables. Times are seconds into the run."""
        record = self._record()
        return _table(record.tries, Try, ["scheduled", "queued", "start", "end"], record.began)

    @property
    def stints(self) -> pd.DataFrame:
        """Each period that a try spent running, deferred or up_for_reschedule."""
        record = self._record()
        return _table(record.stints, Stint, ["start", "end"], record.began)

    @property
    def errors(self) -> pd.DataFrame:
        """Each failed try, with the exception from its log."""
        failed = [each for each in self._record().tries if each.state == "failed"]
        table = _table(failed, Try).loc[:, :"try_number"]
        errors = [self._experiment.installation.error(each) for each in failed]
        return table.assign(error=pd.Series(errors, dtype=str))

    @property
    def calls(self) -> pd.DataFrame:
        """Every request, from the mocks' own log. Times are seconds into the run."""
        record = self._record()
        return _table(record.calls, Call, ["start", "end"], record.began)

    @property
    def pokes(self) -> pd.DataFrame:
        """Every request for a file, from the supplier's own log. `at` is seconds into the run."""
        record = self._record()
        pokes = record.pokes
        table = _table(pokes, Call, ["start"], record.began).rename(columns={"start": "at"})
        return table[[*IDENTITY, "status", "at"]].assign(
            file=[poke.file for poke in pokes],
            by=["triggerer" if poke.service == "triggerer" else "worker" for poke in pokes],
        )

    @property
    def emails(self) -> pd.DataFrame:
        """Each user and campaign that the mail API accepted, sorted."""
        return pd.DataFrame(sorted(self._record().emails), columns=["user", "campaign"])

    @property
    def queries(self) -> pd.DataFrame:
        """The warehouse's query history. Times are minutes on the model's clock."""
        table = _table(self._record().warehouse.queries, Query)
        times = ["ready", "submitted", "started", "ended"]
        table[times] = table[times].astype(float)
        return table.assign(
            in_airflow=table.submitted - table.ready,
            in_queue=table.started.fillna(table.ended) - table.submitted,
            running=table.ended - table.started,
        ).round(2)

    @property
    def bill(self) -> "pd.Series[Any]":
        """What the warehouse will have charged by the time it suspends."""
        bill = self._record().warehouse.bill
        return pd.Series({name: getattr(bill, name) for name in BILL_FIELDS}, dtype=object)

    @property
    def connections(self) -> pd.DataFrame:
        """The tasks' connections to the shop's databases, each time that the run had settled."""
        record = self._record()
        return _table(record.connections, Connection, ["start", "end"], record.began)

    @property
    def charges(self) -> pd.DataFrame:
        """The billing API's ledger."""
        return _table(self._record().charges, Charge)

    def timeline(
        self,
        *,
        limit: float | str | None = None,
        title: str | None = None,
        tasks: Sequence[str] | None = None,
    ) -> None:
        """Plot each task's waiting and running time above the load on the resource that it used.

        `limit` is drawn as a line: a number, or the name of a pool for its size. For sensors
        it is seconds after the first poke. `tasks` names the tasks to show, if not all.
        """
        # matplotlib takes a second to import, which would slow down the command line.
        from labkit._evidence import timeline

        timeline.show(self._record(), limit=limit, title=title, task_ids=tasks)

    def pool_timeline(self, pool: str | None = None, *, title: str | None = None) -> None:
        """Plot who held each slot of a pool, in this run or any other, above this run's queue.

        The default is the pool in which this run's tasks were `scheduled` for longest.
        """
        from labkit._evidence import pool_timeline  # matplotlib is slow to import

        record = self._record()
        known = {each.pool for each in record.tries} | {each.pool for each in record.resizes}
        if pool is None:
            pool = pool_timeline.most_waited_for(record)
        if pool not in known:
            raise LabError(f"No pool was called {pool} in this run.{suggestion(pool, known)}")
        everyone, deferred = self._experiment.pool_record(pool)
        held = pool_timeline.holds(record, everyone, pool, include_deferred=deferred)
        pool_timeline.show(record, pool, held, title)

    def _record(self) -> Record:
        return self._experiment.record().without_other_runs()


def _table(
    rows: Iterable[Any], kind: type, times: Sequence[str] = (), began: float = 0
) -> pd.DataFrame:
    """The columns in `times` become seconds since `began`."""
    columns = [field.name for field in fields(kind) if field.name not in _PRIVATE]
    table = pd.DataFrame([vars(row) for row in rows], columns=columns)
    for column in times:
        table[column] = (table[column].astype(float) - began).round(3)
    return table
