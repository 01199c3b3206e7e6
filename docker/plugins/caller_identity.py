"""Tells the lab's resources which task is calling, so that DAG code does not have to.

HttpHook sends a connection's extra fields as headers. Just before a task runs, this listener
defines the `inventory_api` connection, in that task's own process, with its identity among them.
"""

import json
import os
from typing import Any

from airflow.listeners import hookimpl
from airflow.plugins_manager import AirflowPlugin

from services.caller import HEADER, Caller
from services.settings import address


class IdentityListener:
    @hookimpl
    def on_task_instance_running(self, previous_state: Any, task_instance: Any) -> None:
        caller = Caller(*(getattr(task_instance, field) for field in Caller._fields))
        host, port = address("mock-api")
        os.environ["AIRFLOW_CONN_INVENTORY_API"] = json.dumps(
            {"conn_type": "http", "host": host, "port": port, "extra": {HEADER: caller.to_header()}}
        )


class CallerIdentityPlugin(AirflowPlugin):
    name = "caller_identity"
    listeners = (IdentityListener(),)
