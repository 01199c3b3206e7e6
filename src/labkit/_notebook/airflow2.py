"""`lab.airflow2`: runs the DAGs of the same folder on Airflow 2.11."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from labkit._arguments import checked
from labkit._control import commands
from labkit._control.installations import AIRFLOW2_SCHEDULER
from labkit._control.runner import LogicalDate, Runner
from labkit._notebook import why
from labkit._notebook.run import TIMEOUT_SECONDS, Run
from labkit._polling import Timeout


@checked
class Airflow2:
    """Needs the service `airflow2-scheduler`."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def run(
        self,
        *dag_ids: str,
        conf: Mapping[str, Any] | None = None,
        logical_date: LogicalDate = None,
        timeout: Timeout = TIMEOUT_SECONDS,
    ) -> Run:
        """As `lab.run`, except that the runs start together."""
        on = self._runner.airflow2
        return Run(self._runner.run(on, dag_ids, conf, logical_date, timeout, to_the_end=True))

    def trigger(
        self,
        *dag_ids: str,
        conf: Mapping[str, Any] | None = None,
        logical_date: LogicalDate = None,
        timeout: Timeout = TIMEOUT_SECONDS,
    ) -> Run:
        """As `lab.trigger`, except that the runs start together."""
        on = self._runner.airflow2
        return Run(self._runner.run(on, dag_ids, conf, logical_date, timeout, to_the_end=False))

    def attach(self, *dag_ids: str) -> Run:
        """As `lab.attach`."""
        return Run(self._runner.attach(self._runner.airflow2, dag_ids))

    def why(self, run: Run | str | None = None) -> pd.DataFrame:
        """As `lab.why`."""
        return why.table(self._runner.airflow2, run)

    def cli(
        self,
        command: str,
        *,
        files: Mapping[str, str] | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> str:
        """As `lab.cli`."""
        with self._runner.airflow2.working() as clients:
            return commands.airflow(
                clients.stack,
                command,
                files or {},
                settings or {},
                service=AIRFLOW2_SCHEDULER,
                launcher="airflow2-cli",
            )
