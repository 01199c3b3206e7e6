"""Lets Airflow's SQL operators reach the warehouse model, as a vendor's provider would."""

from collections.abc import Mapping, Sequence
from typing import Any

import requests
from airflow.providers.common.sql.hooks.sql import DbApiHook


class WarehouseError(Exception):
    """The model refused or cancelled a statement."""


class Session:
    """A DB-API connection that is also its own cursor. The model returns no rows."""

    description, rowcount = None, -1

    def __init__(self, address: str) -> None:
        self._address = address

    def cursor(self) -> "Session":
        return self

    def execute(self, sql: str, parameters: Sequence[Any] | Mapping[str, Any] = ()) -> None:
        """The model never runs the SQL, so parameters are not bound."""
        response = requests.post(f"{self._address}/statements", json={"statement": sql})
        if not response.ok:
            detail = response.json()["detail"]
            reason = detail if isinstance(detail, str) else f"The statement {detail[0]['msg']}."
            raise WarehouseError(f"{response.status_code}: {reason}")

    def fetchone(self) -> None:
        return None

    def fetchall(self) -> list[Any]:
        return []

    def commit(self) -> None:
        """Each statement stands alone."""

    def close(self) -> None:
        """Nothing stays open between statements."""


class WarehouseHook(DbApiHook):
    conn_name_attr, default_conn_name = "warehouse_conn_id", "warehouse_sql"
    conn_type, hook_name = "warehouse_model", "Warehouse model"
    supports_autocommit = True

    def get_conn(self) -> Session:
        return Session(self.get_connection(self.get_conn_id()).host)
