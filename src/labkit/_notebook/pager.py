"""`lab.pager`: the pages that the mock paging service has received."""

import time

import pandas as pd

from labkit._arguments import checked
from labkit._control.context import Context

COLUMNS = ["summary", "dedup_key", "delivered", "service", "dag_id", "task_id"]


@checked
class Pager:
    def __init__(self, context: Context) -> None:
        self._context = context

    def pages(self) -> pd.DataFrame:
        """Every page since the set-up cell or `clear`, by the second of `lab.clock`."""
        with self._context.working(only_reads=True) as clients:
            pages = clients.mocks.pages()
            began = clients.metadata.now().timestamp() - (time.monotonic() - self._context.began)
        seconds = pd.Index([round(page["at"] - began, 2) for page in pages], float, name="second")
        return pd.DataFrame(pages, seconds, COLUMNS).astype({"delivered": bool})

    def clear(self) -> None:
        """Resolve and forget every page, so that each `dedup_key` can page again."""
        with self._context.working() as clients:
            clients.mocks.clear_pages()
