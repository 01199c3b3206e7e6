"""A secrets backend for the check. Only Airflow imports this module."""

import os

from airflow.secrets.base_secrets import BaseSecretsBackend

from dag_guardrails._network import note


class NotingBackend(BaseSecretsBackend):
    """Airflow asks this first. Outside a check, the answer would have come over the network."""

    def get_variable(self, key: str, *_: object, **__: object) -> None:
        if f"AIRFLOW_VAR_{key.upper()}" not in os.environ:
            note(f"reads the Variable {key}")

    def get_connection(self, conn_id: str, *_: object, **__: object) -> None:
        if f"AIRFLOW_CONN_{conn_id.upper()}" not in os.environ:
            note(f"reads the Connection {conn_id}")

    def get_config(self, *_: object, **__: object) -> None:
        """Airflow reads its own settings, so this is not reported against a DAG file."""
