"""Tells the lab's resources which task is calling, so that DAG code does not have to.

Just before a task runs, this listener defines the shop's connections in that task's own process,
with its identity among their extra fields. HttpHook sends those as headers, and PostgresHook as
connection options.
"""

import json
import os
from typing import Any

from airflow.listeners import hookimpl
from airflow.plugins_manager import AirflowPlugin

from services import settings
from services.caller import HEADER, Caller
from services.shop import databases


def _http(prefix: str, headers: dict[str, str]) -> dict[str, object]:
    host, port = settings.address("mock-api")
    return {"conn_type": "http", "host": f"http://{host}:{port}{prefix}", "extra": headers}


def _postgres(service: str, name: str, application: str) -> dict[str, object]:
    host, port = settings.address(service)
    return {
        "conn_type": "postgres",
        "host": host,
        "port": port,
        "schema": name,
        "login": databases.role(name.removesuffix("_replica")),
        "password": settings.secret("database"),
        "extra": {"application_name": application},
    }


class IdentityListener:
    @hookimpl
    def on_task_instance_running(self, previous_state: Any, task_instance: Any) -> None:
        caller = Caller(*(getattr(task_instance, field) for field in Caller._fields))
        identity = {HEADER: caller.to_header()}
        # Postgres keeps 63 bytes of this name, so it carries the id of the try's row.
        application = f"{task_instance.id} {caller.task_id}"
        connections = {
            "inventory_api": _http("", identity),
            "warehouse": _http("/warehouse", identity),
            "billing_api": _http("/billing", identity | {"X-Api-Key": "airflow"}),
            "orders_direct": _postgres("postgres", "orders", application),
            **{
                name: _postgres("pgbouncer", name, application)
                for name in (*databases.NAMES, "orders_replica")
            },
        }
        for name, connection in connections.items():
            os.environ[f"AIRFLOW_CONN_{name.upper()}"] = json.dumps(connection)


class CallerIdentityPlugin(AirflowPlugin):
    name = "caller_identity"
    listeners = (IdentityListener(),)
