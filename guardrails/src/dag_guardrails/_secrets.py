"""A secrets backend for the check. Only the process that loads the DAG files imports this."""

import os
from collections.abc import Mapping

from airflow.secrets.base_secrets import BaseSecretsBackend

from dag_guardrails._exports import Exports
from dag_guardrails._network import note


class NotingBackend(BaseSecretsBackend):
    """Airflow asks this first. Outside a check, the answer would have come over the network."""

    #: On the class, because Airflow makes the instances.
    exports = Exports({}, {})

    def get_variable(self, key: str, *_: object, **__: object) -> str | None:
        return _read("Variable", key, self.exports.variables, "AIRFLOW_VAR_")

    def get_conn_value(self, conn_id: str, *_: object, **__: object) -> str | None:
        return _read("Connection", conn_id, self.exports.connections, "AIRFLOW_CONN_")

    def get_config(self, *_: object, **__: object) -> None:
        """Airflow reads its own settings, so this is not reported against a DAG file."""


def _read(kind: str, name: str, exported: Mapping[str, str], prefix: str) -> str | None:
    # A value that is only in the environment needs no network in production either.
    if name in exported or f"{prefix}{name.upper()}" not in os.environ:
        note(f"reads the {kind} {name}", stopped=name not in exported)
    return exported.get(name)
