"""Imports once, in the scheduler, what every task would otherwise import after it is forked."""

import importlib
import os

MODULES = (
    "airflow.sdk.execution_time.supervisor",
    "airflow.sdk.execution_time.task_runner",
    "airflow.dag_processing.dagbag",
    "airflow.providers.http.hooks.http",
    "airflow.providers.http.operators.http",
    "airflow.providers.http.sensors.http",
    "airflow.providers.postgres.hooks.postgres",
    "airflow.providers.standard.decorators.python",
)

if os.environ["STACK_SERVICE"] == "scheduler" and os.environ["STACK_TUNING"] == "quick":
    for module in MODULES:
        importlib.import_module(module)
