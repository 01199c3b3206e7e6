"""The lab kit of Airflow in Production. A notebook begins with `lab = labkit.start("pools")`.

The names in `__all__` are public, and docs/reference.md describes them. Anything whose name or
module begins with an underscore is private.
"""

import importlib
from typing import TYPE_CHECKING

from labkit._errors import DagImportError, LabError, StackBusyError, StackError

if TYPE_CHECKING:
    from labkit._course.drills.practice import Drills
    from labkit._course.incident import Incident
    from labkit._course.lab import Lab, connect, start
    from labkit._course.verdict import Verdict
    from labkit._notebook.airflow2 import Airflow2
    from labkit._notebook.dag_folder import DagFolder
    from labkit._notebook.git_repository import GitRepository
    from labkit._notebook.guardrails import Guardrails
    from labkit._notebook.mocks import BillingApi, InventoryApi, Supplier, Warehouse
    from labkit._notebook.object_store import ObjectStore
    from labkit._notebook.pager import Pager
    from labkit._notebook.pools import Pools
    from labkit._notebook.prometheus import Prometheus
    from labkit._notebook.run import Run
    from labkit._notebook.services import Services

__all__ = [
    "Airflow2",
    "BillingApi",
    "DagFolder",
    "DagImportError",
    "Drills",
    "GitRepository",
    "Guardrails",
    "Incident",
    "InventoryApi",
    "Lab",
    "LabError",
    "ObjectStore",
    "Pager",
    "Pools",
    "Prometheus",
    "Run",
    "Services",
    "StackBusyError",
    "StackError",
    "Supplier",
    "Verdict",
    "Warehouse",
    "connect",
    "start",
]

# Imported on first use: they bring pandas and IPython, which `labctl status` should not wait for.
_HOMES = {
    "Airflow2": "_notebook.airflow2",
    "BillingApi": "_notebook.mocks",
    "DagFolder": "_notebook.dag_folder",
    "Drills": "_course.drills.practice",
    "GitRepository": "_notebook.git_repository",
    "Guardrails": "_notebook.guardrails",
    "Incident": "_course.incident",
    "InventoryApi": "_notebook.mocks",
    "Lab": "_course.lab",
    "ObjectStore": "_notebook.object_store",
    "Pager": "_notebook.pager",
    "Pools": "_notebook.pools",
    "Prometheus": "_notebook.prometheus",
    "Run": "_notebook.run",
    "Services": "_notebook.services",
    "Supplier": "_notebook.mocks",
    "Verdict": "_course.verdict",
    "Warehouse": "_notebook.mocks",
    "connect": "_course.lab",
    "start": "_course.lab",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"labkit has no {name!r}. It has {', '.join(__all__)}.")
    return getattr(importlib.import_module(f"labkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
