"""The lab kit of Airflow in Production. A notebook begins with `lab = labkit.start("pools")`.

The names in `__all__` are public, and docs/reference.md describes them. Anything whose name or
module begins with an underscore is private.
"""

import importlib
from typing import TYPE_CHECKING

from labkit._errors import DagImportError, LabError, StackBusyError, StackError

if TYPE_CHECKING:
    from labkit._course.exercise import Verdict
    from labkit._course.lab import Lab, start
    from labkit._notebook.mocks import BillingApi, Supplier, Warehouse
    from labkit._notebook.pools import Pools
    from labkit._notebook.run import Run

__all__ = [
    "BillingApi",
    "DagImportError",
    "Lab",
    "LabError",
    "Pools",
    "Run",
    "StackBusyError",
    "StackError",
    "Supplier",
    "Verdict",
    "Warehouse",
    "start",
]

# Imported on first use: they bring pandas and IPython, which `labctl status` should not wait for.
_HOMES = {
    "BillingApi": "_notebook.mocks",
    "Lab": "_course.lab",
    "Pools": "_notebook.pools",
    "Run": "_notebook.run",
    "Supplier": "_notebook.mocks",
    "Verdict": "_course.exercise",
    "Warehouse": "_notebook.mocks",
    "start": "_course.lab",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"labkit has no {name!r}. It has {', '.join(__all__)}.")
    return getattr(importlib.import_module(f"labkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
