"""Tells the lab's resources which task is calling, so that DAG code does not have to.

Just before a task runs, this listener defines the shop's connections in that task's own process.
The task's identity is in each mock's address, and in libpq's default application name.
"""

import os
from typing import Any

from airflow.listeners import hookimpl
from airflow.plugins_manager import AirflowPlugin

from services import connections
from services.caller import HEADER, Caller


def _replaced(value: Any, old: str, new: str) -> Any:
    if type(value) is str:
        return value.replace(old, new)
    if type(value) is dict:
        return {key: _replaced(each, old, new) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_replaced(each, old, new) for each in value)
    return value


class IdentityListener:
    @hookimpl
    def on_task_instance_running(self, previous_state: Any, task_instance: Any) -> None:
        caller = Caller(*(getattr(task_instance, field) for field in Caller._fields))
        task = task_instance.task
        os.environ.update(connections.to_mocks(caller) | connections.to_databases())
        if os.environ["STACK_SERVICE"].startswith("airflow2"):
            # From here on, Postgres's log tells this process from the scheduler that forked it.
            os.environ["PGAPPNAME"] = "airflow2-task"
            return
        # Postgres keeps 63 bytes of this name, so it carries the id of the try's row.
        os.environ["PGAPPNAME"] = f"{task_instance.id} {caller.task_id}"
        # A template such as {{ conn.supplier.host }} has been rendered already.
        addresses = connections.mock_address(None), connections.mock_address(caller)
        for name in task.template_fields:
            setattr(task, name, _replaced(getattr(task, name), *addresses))
        # The triggerer has one set of connections for all tasks, but it is given their headers.
        if hasattr(task, "http_conn_id") and hasattr(task, "headers"):
            task.headers = {**(task.headers or {}), HEADER: caller.to_header()}


class CallerIdentityPlugin(AirflowPlugin):
    name = "caller_identity"
    listeners = (IdentityListener(),)
