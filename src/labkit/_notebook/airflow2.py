"""`lab.airflow2`: runs the DAGs of the same folder on Airflow 2.11."""

from collections.abc import Mapping
from typing import Any

from labkit._arguments import checked
from labkit._control import commands
from labkit._control.installations import AIRFLOW2_SCHEDULER
from labkit._control.runner import Runner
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
        timeout: Timeout = TIMEOUT_SECONDS,
    ) -> Run:
        """As `lab.run`, except that the runs start together."""
        return Run(self._runner.run(self._runner.airflow2, dag_ids, conf, timeout))

    def trigger(
        self,
        *dag_ids: str,
        conf: Mapping[str, Any] | None = None,
        timeout: Timeout = TIMEOUT_SECONDS,
    ) -> Run:
        """As `lab.trigger`, except that the runs start together."""
        return Run(self._runner.trigger(self._runner.airflow2, dag_ids, conf, timeout))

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
