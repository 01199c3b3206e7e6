"""What runs inside a live Airflow: the cluster policy, and the limit on a list made at run time."""

import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from dag_guardrails import _rules, _settings, _text, _waivers
from dag_guardrails._baseline import Baseline
from dag_guardrails._findings import Finding, Place
from dag_guardrails._settings import StrPath

#: Set while the command loads files. It reports by itself what the policy would refuse.
CHECKING = "DAG_GUARDRAILS_CHECKING"

Item = TypeVar("Item")


def make_policy(
    *, config: StrPath | None = None, pools: StrPath | None = None, max_expand: int | None = None
) -> Callable[[Any], None]:
    """Returns a cluster policy. Assign it to `dag_policy` in airflow_local_settings.py."""

    def dag_policy(dag: Any) -> None:
        from airflow.exceptions import AirflowClusterPolicyViolation

        if os.environ.get(CHECKING):
            return
        # Read each time, so that a new pool needs no restart, and a bad file stops no service.
        settings = _settings.load(config, pools=pools, max_expand=max_expand)
        settings = replace(settings, rules=settings.policy_rules)
        found = [
            each
            for each in _rules.results(dag, settings, lambda task: Place(dag.fileloc), {})
            if isinstance(each, Finding) and (settings.strict or each.severity == "error")
        ]
        if found and settings.baseline:
            found = Baseline.read(settings.baseline).compare(found).new
        holders = _files_that_hold(dag) if found else []
        refused = tuple(
            # Airflow shows the path above an import error.
            replace(each, file=Path(each.file).name)
            for each in found
            if not any(_waivers.waives(file, each) for file in holders)
        )
        if refused:
            raise AirflowClusterPolicyViolation(f"dag-guardrails:\n{_text.grouped(refused)}")

    return dag_policy


def _files_that_hold(dag: Any) -> list[str]:
    """Airflow sets `fileloc` to the file that it is parsing, even if that only imported the DAG."""
    namespaces = [
        # vars would make a lazy module load.
        object.__getattribute__(module, "__dict__")
        for module in list(sys.modules.values())
        if issubclass(type(module), ModuleType)
    ]
    return [
        names["__file__"]
        for names in namespaces
        if names.get("__file__") and any(value is dag for value in list(names.values()))
    ]


def capped(items: Iterable[Item], limit: int) -> list[Item]:
    """The items as a list. If there are more than `limit`, the task fails without a retry.

    It stops reading at that point, so it is safe on an `itertools.product` of any size.
    """
    from airflow.exceptions import AirflowFailException

    if type(limit) is not int or limit < 1:
        raise ValueError(f"limit must be a whole number above 0, not {limit!r}.")
    if len(taken := list(islice(items, limit + 1))) > limit:
        raise AirflowFailException(
            f"This list has more than {limit:,} items, and each would become a task instance. "
            "Map over batches, or raise the limit if you need that many."
        )
    return taken
