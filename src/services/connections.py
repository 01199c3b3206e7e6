"""The Airflow connections to the shop's resources, as environment variables."""

import json
import os
from collections.abc import Mapping

from services import settings
from services.caller import Caller, path_prefix
from services.shop import databases


def mock_address(caller: Caller | None) -> str:
    host, port = settings.address("mock-api")
    return f"http://{host}:{port}{path_prefix(os.environ['STACK_SERVICE'], caller)}"


def to_mocks(caller: Caller | None) -> dict[str, str]:
    def http(prefix: str, headers: Mapping[str, str] | None = None) -> dict[str, object]:
        # HttpHook sends a connection's extra fields as headers.
        return {"conn_type": "http", "host": mock_address(caller) + prefix, "extra": headers or {}}

    return _variables(
        inventory_api=http(""),
        warehouse=http("/warehouse"),
        # HttpOperator and the SQL operators each choose their hook by the connection's type.
        warehouse_sql=http("/warehouse") | {"conn_type": "warehouse_model"},
        billing_api=http("/billing", {"X-Api-Key": "airflow"}),
        supplier=http("/supplier"),
        mail_api=http("/mail"),
        pager=http("/pager"),
    )


def to_databases() -> dict[str, str]:
    def postgres(service: str, name: str) -> dict[str, object]:
        host, port = settings.address(service)
        return {
            "conn_type": "postgres",
            "host": host,
            "port": port,
            "schema": name,
            "login": databases.role(name.removesuffix("_replica")),
            "password": settings.secret("database"),
        }

    return _variables(
        orders_direct=postgres("postgres", "orders"),
        **{name: postgres("pgbouncer", name) for name in (*databases.NAMES, "orders_replica")},
    )


def _variables(**connections: dict[str, object]) -> dict[str, str]:
    return {f"AIRFLOW_CONN_{name.upper()}": json.dumps(each) for name, each in connections.items()}
