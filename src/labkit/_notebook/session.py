"""Everything that a lab can do to the stack. `Lab` adds the exercises."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from html import escape
from http import HTTPMethod
from pathlib import Path
from typing import Any

import httpx
import pandas as pd
import psycopg

from labkit._arguments import checked, require_json
from labkit._clients.airflow import USERNAME
from labkit._clients.database import Database
from labkit._control import commands, triage_command
from labkit._control.context import Context
from labkit._control.live_output import LiveLine, link, someone_is_watching
from labkit._control.runner import LogicalDate, Runner
from labkit._errors import LabError
from labkit._notebook import why
from labkit._notebook.airflow2 import Airflow2
from labkit._notebook.dag_folder import DagFolder
from labkit._notebook.git_repository import GitRepository
from labkit._notebook.guardrails import Guardrails
from labkit._notebook.mocks import BillingApi, InventoryApi, Supplier, Warehouse
from labkit._notebook.object_store import ObjectStore
from labkit._notebook.pager import Pager
from labkit._notebook.pools import Pools
from labkit._notebook.prometheus import Prometheus
from labkit._notebook.run import TIMEOUT_SECONDS, Run
from labkit._notebook.services import Services
from labkit._notebook.watching import Watching
from labkit._polling import Timeout
from labkit._stack.services import AIRFLOW2, EXTRAS, SERVICES


@checked
class Session(Watching):
    def __init__(self, context: Context) -> None:
        self._context, self._runner = context, Runner(context)
        self.pools = Pools(self._context)
        self.inventory = InventoryApi(self._context)
        self.warehouse = Warehouse(self._context)
        self.billing = BillingApi(self._context)
        self.supplier = Supplier(self._context)
        self.pager = Pager(self._context)
        self.git = GitRepository(self._context)
        self.object_store = ObjectStore(self._context)
        self.services = Services(self._context)
        self.dag_folder = DagFolder(self._context)
        self.guardrails = Guardrails(self._context)
        self.prometheus = Prometheus(self._context)
        self.airflow2 = Airflow2(self._runner)

    def dag(self, dag_id: str, source: str, *, using: Mapping[str, Any] | None = None) -> None:
        """What `%%dag` does: save `source` as a DAG file, and wait until Airflow has parsed it.

        `using` gives constants, which are defined on the file's first line.
        """
        with self._context.working():
            # Python accepts a byte-order mark only as the very first thing in a file.
            self._context.dags.save(dag_id, source.removeprefix("\ufeff"), using)

    def run(
        self,
        *dag_ids: str,
        conf: Mapping[str, Any] | None = None,
        logical_date: LogicalDate = None,
        timeout: Timeout = TIMEOUT_SECONDS,
    ) -> Run:
        """Run each DAG, and return when all have finished or nothing more can ever start.

        Runs start in the order given, and overlap. Name a DAG twice for two runs of it.
        Whatever was running before is stopped first, except in live mode.
        """
        on = self._runner.airflow3
        return Run(self._runner.run(on, dag_ids, conf, logical_date, timeout, to_the_end=True))

    def trigger(
        self,
        *dag_ids: str,
        conf: Mapping[str, Any] | None = None,
        logical_date: LogicalDate = None,
        timeout: Timeout = TIMEOUT_SECONDS,
    ) -> Run:
        """Like `run`, but return in mid-run, as soon as the scheduler has started all that it may.

        The gate holds the tasks' work until you use the run's `step`, `wait` or `stop`.
        """
        on = self._runner.airflow3
        return Run(self._runner.run(on, dag_ids, conf, logical_date, timeout, to_the_end=False))

    def attach(self, *dag_ids: str) -> Run:
        """Every run of these DAGs, whoever started it, including future runs. Stops nothing."""
        return Run(self._runner.attach(self._runner.airflow3, dag_ids))

    def measure_expansion(
        self,
        dag_id: str,
        *,
        canary: str,
        conf: Mapping[str, Any] | None = None,
        timeout: Timeout = TIMEOUT_SECONDS,
    ) -> "pd.Series[float]":
        """Run a DAG until its mapped task has been expanded, time that, and stop the run.

        The DAG `canary` is triggered at the moment when the lists are ready.
        """
        return pd.Series(self._runner.measure_expansion(dag_id, canary, conf, timeout)).round(1)

    def why(self, run: Run | str | None = None) -> pd.DataFrame:
        """Show the limit that blocks each waiting task now: in a run, a DAG or every run."""
        return why.table(self._runner.airflow3, run)

    def triage(self, command: str) -> subprocess.CompletedProcess[str]:
        """Run a `dag-triage …` command against this stack, through the REST API, as a Viewer."""
        with self._context.working(only_reads=True) as clients:
            return triage_command.run(clients, command)

    @property
    def triage_folder(self) -> Path:
        """The folder in which `triage` reads and writes files: for a learner, workbook/history."""
        return triage_command.folder(self._context.clients.stack)

    def sql(
        self,
        query: str,
        parameters: Sequence[Any] | Mapping[str, Any] | None = None,
        *,
        database: str = "airflow",
    ) -> pd.DataFrame:
        """Query a database, read-only: by default Airflow's. Pass values as `%s` parameters."""
        with self._context.working(only_reads=True) as clients:
            if database not in clients.databases:
                choices = ", ".join(clients.databases)
                raise LabError(f"There is no database {database!r}. Choose from {choices}.")
            if re.match(r"\s*copy\b", query, re.IGNORECASE):
                raise LabError("lab.sql cannot run COPY. Use SELECT, and save the DataFrame.")
            if database == "airflow2" and not clients.stack.changes.is_down(AIRFLOW2[0]):
                clients.stack.changes.require(AIRFLOW2[0])
            try:
                columns, rows = clients.databases[database].table(query, parameters)
            except psycopg.errors.ReadOnlySqlTransaction:
                raise LabError(
                    "lab.sql only reads. Change Airflow through lab.rest, lab.cli or its UI, "
                    "and the shop's databases from a DAG."
                ) from None
            except (psycopg.Error, TypeError) as error:
                raise LabError(f"The database {database} refused the query: {error}") from None
        return pd.DataFrame(rows, columns=columns)

    def empty_loaded_payments(self) -> None:
        """Delete the rows that loads have put in `loaded_payments`, so that they can run again."""
        with self._context.working() as clients:
            analytics = clients.databases["analytics"]
            assert isinstance(analytics, Database)
            analytics.write("DELETE FROM loaded_payments", None)

    def rest(
        self, method: str, path: str, *, json: Any = None, params: Mapping[str, Any] | None = None
    ) -> httpx.Response:
        """Send one signed-in request to Airflow's REST API. `path` is what follows `/api/v2`."""
        if not path.startswith("/") or path.startswith("/api/v2"):
            raise LabError(f"Give the part of the path after /api/v2, like '/pools', not {path!r}.")
        if method.upper() not in HTTPMethod.__members__:
            raise LabError(f"`method` must be an HTTP method, like 'GET', and it is {method!r}.")
        require_json("json", json)
        with self._context.working(only_reads=method.upper() == "GET") as clients:
            return clients.airflow.send(method, path, json=json, params=params)

    def cli(
        self,
        command: str,
        *,
        files: Mapping[str, str] | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> str:
        """Run an `airflow …` command inside the stack, and return what it printed.

        `files`, by name and text, are put in the command's folder first. No shell is used.
        `settings`, by `section.key`, replace the course's quick settings for this command.
        """
        with self._context.working() as clients:
            return commands.airflow(clients.stack, command, files or {}, settings or {})

    def logs(self, service: str) -> str:
        """A service's log since the stack started. For an extra, since that service started."""
        stack = self._context.clients.stack
        choices = [*SERVICES, *(extra for extra in EXTRAS if extra in stack.changes.read())]
        if service not in choices:
            raise LabError(f"There is no service {service!r}. Choose from {', '.join(choices)}.")
        return stack.runtime.logs(service)

    def plot(
        self,
        table: pd.DataFrame,
        *,
        title: str,
        limits: Mapping[Any, float] | None = None,
        measured: pd.DataFrame | None = None,
    ) -> None:
        """One panel for each column: a curve if the index is numeric, and otherwise bars.

        `limits` draws a line in the columns that it names. `measured` marks points on the curves.
        """
        from labkit._plots import comparison  # matplotlib is slow to import

        comparison.show(table, title=title, limits=limits or {}, measured=measured)

    def ui(self) -> None:
        """Show the link to Airflow's UI, with the user name and password."""
        if not someone_is_watching():
            print("When you run this cell, it shows your stack's address and password.")
            return
        airflow = self._context.clients.airflow
        LiveLine().show(
            f"{link(airflow.page(), 'Open Airflow')} and sign in as <code>{USERNAME}</code> "
            f"with the password <code>{escape(airflow.password)}</code>"
        )
