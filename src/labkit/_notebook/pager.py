"""`lab.pager`: the pages that the mock paging service has received."""

import time
from datetime import timedelta

import pandas as pd

from labkit._arguments import checked
from labkit._control import alerts
from labkit._control.context import Context
from labkit._errors import LabError

COLUMNS = ["summary", "dedup_key", "delivered", "service", "dag_id", "task_id"]
MAX_HOURS = 1000


@checked
class Pager:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._handled: set[alerts.Ending] = set()

    def pages(self) -> pd.DataFrame:
        """Every page since the set-up cell or `clear`, by the second of `lab.clock`."""
        with self._context.working(only_reads=True) as clients:
            pages = clients.mocks.pages()
            began = clients.metadata.now().timestamp() - (time.monotonic() - self._context.began)
        seconds = pd.Index([round(page["at"] - began, 2) for page in pages], float, name="second")
        return pd.DataFrame(pages, seconds, COLUMNS).astype({"delivered": bool})

    def wait(self, *dag_ids: str, hours: float = 0) -> None:
        """Return when Airflow has run every callback that is due for these DAGs' runs.

        `hours` first makes the runs that much older, for `dagrun_timeout` and for deadlines.
        It does not affect the timeouts of tasks.
        """
        if not dag_ids:
            raise LabError('Name each DAG by its id, as in `lab.pager.wait("nightly")`.')
        if not 0 <= hours <= MAX_HOURS:
            raise LabError(f"`hours` must be from 0 to {MAX_HOURS}, and it is {hours}.")
        files = self._context.dags
        with self._context.working() as clients:
            alerts.file_names(clients, files, dag_ids)  # refuses an unknown DAG before any change
            alerts.age_runs(clients, dag_ids, timedelta(hours=hours))
            self._handled |= alerts.await_callbacks(clients, files, dag_ids, self._handled)

    def clear(self) -> None:
        """Resolve and forget every page, so that each `dedup_key` can page again."""
        with self._context.working() as clients:
            clients.mocks.clear_pages()
