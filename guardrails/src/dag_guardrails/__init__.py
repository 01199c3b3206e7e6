"""Checks Airflow DAGs for faults in pools, mapping, sensors, schedules and top-level code.

The names in `__all__` are public, and README.md describes them. Importing this does not import
Airflow, so that airflow_local_settings.py can.
"""

from dag_guardrails._check import assert_clean, check
from dag_guardrails._findings import Finding, GuardrailsError
from dag_guardrails._policy import capped, make_policy
from dag_guardrails._report import Report

__all__ = ["Finding", "GuardrailsError", "Report", "assert_clean", "capped", "check", "make_policy"]
