"""Starts every experiment, so that only one uses the gate at a time."""

import contextlib
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from functools import partial
from typing import Any
from weakref import WeakSet

from dag_triage.model import RunKey
from labkit._arguments import require_json
from labkit._control import cleanup, expansion
from labkit._control.context import Context
from labkit._control.experiment import Experiment
from labkit._control.installations import (
    Airflow2Installation,
    Airflow3Installation,
    Installation,
    Request,
)
from labkit._control.shared_runs import AttachedRuns, SharedRuns
from labkit._errors import LabError
from labkit._polling import Deadline, Timeout

Conf = Mapping[str, Any] | None
#: A datetime is a date too.
LogicalDate = date | str | None


class Runner:
    def __init__(self, context: Context) -> None:
        self.airflow3 = Airflow3Installation(context)
        self.airflow2 = Airflow2Installation(context)
        #: The latest experiment. It may have finished.
        self.current: Experiment | None = None
        #: How many experiments have been started.
        self.starts = 0
        self._context = context
        self._shared: WeakSet[SharedRuns] = WeakSet()
        self._started: set[RunKey] = set()

    def run(
        self,
        on: Installation,
        dag_ids: Sequence[str],
        conf: Conf,
        logical_date: LogicalDate,
        timeout: Timeout,
        *,
        to_the_end: bool,
    ) -> Experiment:
        deadline, requests = Deadline(timeout), _requests(dag_ids, conf)
        fields = {} if logical_date is None else {"logical_date": _iso(logical_date)}
        if fields and len(set(dag_ids)) < len(dag_ids):
            raise LabError("A DAG can have only one run at a logical date. Name each DAG once.")
        with self._context.working():
            experiment = self.start(on, requests, deadline, **fields)
            if to_the_end:
                experiment.wait(deadline)
            else:
                experiment.settle(deadline)
        return experiment

    def start(
        self, on: Installation, requests: Sequence[Request], deadline: Deadline, **fields: str
    ) -> Experiment:
        """Stop every run, and start an experiment with the gate holding its work.

        In live mode there is no gate, and the other runs go on.
        """
        for dag_id, _ in requests:
            on.require_runnable(dag_id)
        earlier = self._runs_at(on, requests, fields.get("logical_date"))
        self.starts += 1
        experiment: Experiment
        if self._context.clients.mocks.gate().live:
            experiment = shared = SharedRuns(on)
            with on.working() as clients:
                on.stop(clients, earlier)
            self._read_records()
            self._shared.add(shared)
        else:
            self.stop()
            experiment = Experiment(on)
        with on.working() as clients:
            for run in earlier:
                on.delete(clients, run)
        try:
            experiment.start(requests, deadline, **fields)
        finally:
            if experiment.keys:
                self.current = experiment
                self._started.update(experiment.keys)
        return experiment

    def attach(self, on: Installation, dag_ids: Sequence[str]) -> Experiment:
        if not dag_ids:
            raise LabError('Name each DAG by its id, as in `lab.attach("nightly")`.')
        attached = AttachedRuns(on, dag_ids)
        attached.attach()
        self._shared.add(attached)
        return attached

    def measure_expansion(
        self, dag_id: str, canary: str, conf: Conf, timeout: Timeout
    ) -> dict[str, float]:
        [request], deadline = _requests([dag_id], conf), Deadline(timeout)
        with self._context.working() as clients:
            for each in (dag_id, canary):
                self.airflow3.require_runnable(each)
            self._context.on_interrupt = partial(cleanup.stop_runs, clients)
            self.starts += 1
            self.stop()
            try:
                figures = expansion.Measurement(self._context, canary).take(request, deadline)
            except LabError:
                cleanup.stop_runs(clients)
                raise
            cleanup.stop_runs(clients)
        return figures

    def stop(self) -> None:
        """Stop every run, whoever started it."""
        cleanup.stop_runs(self._context.clients)
        self._read_records()

    def _read_records(self) -> None:
        """Now, before the next run empties the resources' records."""
        for experiment in filter(None, [self.current, *self._shared]):
            with contextlib.suppress(LabError):
                experiment.record()

    def _runs_at(
        self, on: Installation, requests: Sequence[Request], at: str | None
    ) -> list[RunKey]:
        """The runs to replace, so that a cell which gives a logical date can be run again."""
        if at is None:
            return []
        query = "SELECT dag_id, run_id FROM dag_run WHERE dag_id = ANY(%s) AND logical_date = %s"
        with on.working() as clients:
            rows = clients.metadata.rows(query, [[dag_id for dag_id, _ in requests], at])
        runs = [(row["dag_id"], row["run_id"]) for row in rows]
        for dag_id, run_id in set(runs) - self._started:
            raise LabError(
                f"{dag_id} already has a run at {at}, called {run_id}, and this notebook did not "
                f'start it. Choose another date, or clear that run and use lab.attach("{dag_id}").'
            )
        return runs


def _requests(dag_ids: Sequence[str], conf: Conf) -> list[Request]:
    if not dag_ids:
        raise LabError('Name each DAG by its id, as in `lab.run("backfill")`.')
    require_json("conf", conf := {} if conf is None else dict(conf))
    return [(dag_id, conf) for dag_id in dag_ids]


def _iso(logical_date: date | str) -> str:
    """A date is its midnight, and a time with no zone is UTC, as in Airflow's own commands."""
    text = logical_date.strip() if isinstance(logical_date, str) else logical_date.isoformat()
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise LabError(
            f'`logical_date` must be like "2026-03-01" or "2026-03-01T06:00+01:00", not {text!r}.'
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).isoformat()
