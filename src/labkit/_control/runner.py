"""Starts every experiment, so that only one uses the stack at a time."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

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
from labkit._errors import LabError
from labkit._polling import Deadline, Timeout

Conf = Mapping[str, Any] | None


class Runner:
    def __init__(self, context: Context) -> None:
        self.airflow3 = Airflow3Installation(context)
        self.airflow2 = Airflow2Installation(context)
        #: The latest experiment. It may have finished.
        self.current: Experiment | None = None
        self._context = context

    def run(
        self, on: Installation, dag_ids: Sequence[str], conf: Conf, timeout: Timeout
    ) -> Experiment:
        deadline = Deadline(timeout)
        with self._context.working():
            experiment = self.start(on, _requests(dag_ids, conf), deadline)
            experiment.wait(deadline)
        return experiment

    def trigger(
        self, on: Installation, dag_ids: Sequence[str], conf: Conf, timeout: Timeout
    ) -> Experiment:
        deadline = Deadline(timeout)
        with self._context.working():
            experiment = self.start(on, _requests(dag_ids, conf), deadline)
            experiment.settle(deadline)
        return experiment

    def start(
        self, on: Installation, requests: Sequence[Request], deadline: Deadline, **fields: str
    ) -> Experiment:
        """Stop the current experiment, and start another, with the gate holding its work."""
        for dag_id, _ in requests:
            on.require_runnable(dag_id)
        self.stop()
        experiment = Experiment(on)
        try:
            experiment.start(requests, deadline, **fields)
        finally:
            if experiment.keys:
                self.current = experiment
        return experiment

    def measure_expansion(
        self, dag_id: str, canary: str, conf: Conf, timeout: Timeout
    ) -> dict[str, float]:
        [request], deadline = _requests([dag_id], conf), Deadline(timeout)
        with self._context.working() as clients:
            for each in (dag_id, canary):
                self.airflow3.require_runnable(each)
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
        if self.current is not None:
            # Read it now, before the next run's calls reach the API's log.
            with contextlib.suppress(LabError):
                self.current.record()


def _requests(dag_ids: Sequence[str], conf: Conf) -> list[Request]:
    if not dag_ids:
        raise LabError('Name each DAG by its id, as in `lab.run("backfill")`.')
    require_json("conf", conf := {} if conf is None else dict(conf))
    return [(dag_id, conf) for dag_id in dag_ids]
