"""`lab.inventory`, `lab.warehouse`, `lab.billing` and `lab.supplier`: the mocks' settings."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import pandas as pd

from labkit._arguments import checked, require_json
from labkit._clients.mocks import Mock
from labkit._control import cleanup
from labkit._control.context import Context
from labkit._notebook.run_results import BILL_FIELDS


def _plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A number taken from a DataFrame is NumPy's, which JSON does not know."""
    plain = {key: v.item() if hasattr(v, "item") else v for key, v in settings.items()}
    for name, value in plain.items():
        require_json(name, value)
    return plain


def _configure(context: Context, mock: Mock, settings: Mapping[str, Any]) -> None:
    """An experiment that is running keeps its settings. A scheduled run gets the new ones."""
    with context.working() as clients:
        now = clients.mocks.gate().live or not cleanup.unfinished_runs(clients)
        clients.mocks.configure(mock, _plain(settings), now=now)


@checked
class InventoryApi:
    """In live mode, this API slows down under load. Behind the gate its calls take no time."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def configure(self, *, workers: int = 8, seconds: float = 2) -> None:
        """A call takes `seconds`, and longer while the calls need more than `workers` in all."""
        _configure(self._context, "inventory", {"workers": workers, "seconds": seconds})


@checked
class Warehouse:
    """The model of a warehouse. Each run starts with it suspended, at minute 0, with no cost."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def configure(
        self,
        *,
        size: Literal["XS", "S", "M", "L", "XL", "2XL"] = "M",
        max_clusters: int = 1,
        concurrency_level: int = 8,
        auto_suspend: int = 600,
        queue_timeout: int | None = None,
        credit_price: float = 3,
        large_tables: Mapping[str, int] | None = None,
    ) -> None:
        """Configure it for the next runs. An option that you omit returns to its default."""
        settings = {
            "size": size,
            "max_clusters": max_clusters,
            "concurrency_level": concurrency_level,
            "auto_suspend": auto_suspend,
            "queue_timeout": queue_timeout,
            "credit_price": credit_price,
            "large_tables": large_tables or {},
        }
        _configure(self._context, "warehouse", settings)

    def submit(self, statement: str) -> None:
        """Send a statement as a client outside Airflow, during a run from `lab.trigger`."""
        with self._context.working() as clients:
            clients.mocks.submit(statement)

    def forecast(self, *, queries: int, pools: Iterable[int]) -> pd.DataFrame:
        """The model's bill for this many heavy statements, at each size of pool. No DAG runs."""
        sizes = pd.Index(list(pools), name="pool size")
        with self._context.working() as clients:
            bills = clients.mocks.forecast(_plain({"n": queries})["n"], sizes.tolist())
        return pd.DataFrame(bills, index=sizes)[BILL_FIELDS]


@checked
class BillingApi:
    """The rate-limited API. Each run starts with its full quota and an empty ledger."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def configure(
        self,
        *,
        requests: int = 100,
        window: float = 60,
        concurrent: int = 5,
        retry_after: Literal["seconds", "date", "absent", "mixed"] = "seconds",
        error_every: int | None = None,
        statuses: Mapping[int, int] | None = None,
    ) -> None:
        """Configure it for the next runs. An option that you omit returns to its default."""
        settings = {
            "requests": requests,
            "window": window,
            "concurrent": concurrent,
            "retry_after": retry_after,
            "error_every": error_every,
            "statuses": statuses or {},
        }
        _configure(self._context, "billing", settings)


@checked
class Supplier:
    """The file server that sensors wait for. It is empty at the start of each run."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def configure(
        self,
        *,
        arrivals: Mapping[str, float] | None = None,
        errors: Mapping[str, list[int]] | None = None,
    ) -> None:
        """Configure it for the next runs. An option that you omit returns to its default.

        `arrivals` gives the seconds from the first request for a file until it is there.
        `errors` gives the requests for a file that get a 503, counted from 1.
        """
        _configure(self._context, "supplier", {"arrivals": arrivals or {}, "errors": errors or {}})
