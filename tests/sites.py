"""An Airflow of the stack, as its administrator changes it and as dag-triage reads it."""

import json
import os
import subprocess
import sys
import textwrap

import httpx

from labkit._clients.airflow import route
from support import eventually

#: What each Airflow needs to be read from outside. Neither server shows its configuration.
SERVICES = {
    3: {"api-server-2": {"api.expose_config": False}},
    2: {"airflow2-scheduler": {}, "airflow2-webserver": {}},
}
_IMPORTS = {
    3: """
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
from airflow.sdk import DAG, BaseOperator, BaseSensorOperator
""",
    2: """
from airflow import DAG
from airflow.models import BaseOperator
from airflow.sensors.base import BaseSensorOperator
from airflow.sensors.external_task import ExternalTaskSensor
from airflow.triggers.temporal import TimeDeltaTrigger
""",
}
_TOOLS = """
import time
from datetime import datetime, timedelta
from functools import partial

DAG = partial(DAG, schedule=None, start_date=datetime(2026, 1, 1), catchup=False)

class Sleep(BaseOperator):
    def __init__(self, *, seconds=900, **kwargs):
        super().__init__(**kwargs)
        self.seconds = seconds

    def execute(self, context):
        time.sleep(self.seconds)

class FailsOnTheFirst(BaseOperator):
    def execute(self, context):
        assert context["ds"] != "2026-03-01"

class Defer(BaseOperator):
    def execute(self, context):
        self.defer(trigger=TimeDeltaTrigger(timedelta(hours=1)), method_name="execute")

class NeverSensor(BaseSensorOperator):
    def poke(self, context):
        return False
"""
FIRST, SECOND = "2026-03-01T00:00:00+00:00", "2026-03-02T00:00:00+00:00"


def dag_triage(*arguments, program=(sys.executable, "-m", "dag_triage"), **environment):
    clean = {k: v for k, v in os.environ.items() if not k.startswith("DAG_TRIAGE_")}
    command = [*program, *arguments]
    return subprocess.run(
        command, env=clean | environment, capture_output=True, text=True, timeout=120
    )


class Site:
    def __init__(self, lab, stack, major, services=None):
        """`services` are added to those that it needs. With `{}` for Airflow 3, nothing starts."""
        self.lab, self.stack, self.major = lab, stack, major
        server = "airflow2-webserver" if major == 2 else "api-server"
        if services != {} or major == 2:
            lab.services.configure(SERVICES[major] | (services or {}))
            server = list(SERVICES[major])[-1]
        self.url = f"http://127.0.0.1:{stack.runtime.port(server)}"
        self.viewer = {
            "DAG_TRIAGE_URL": self.url,
            "DAG_TRIAGE_USERNAME": "viewer",
            "DAG_TRIAGE_PASSWORD": stack.secret("viewer"),
        }
        self.kit = lab if major == 3 else lab.airflow2
        login = ("admin", stack.secret("admin"))
        self._http = httpx.Client(
            base_url=f"{self.url}/api/v1", auth=login, timeout=60, trust_env=False
        )

    def admin(self, method, *path, **body):
        send = self.lab.rest if self.major == 3 else self._http.request
        response = send(method, route(*path), json=body or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def write(self, name, source, *dag_ids):
        """The two Airflows share a folder, and only this one is to load the file."""
        text = _IMPORTS[self.major] + _TOOLS + textwrap.dedent(source)
        guard = f"import airflow\nif airflow.__version__[0] == '{self.major}':\n"
        self.lab.dag_folder.write({name: guard + textwrap.indent(text, "    ")})

        def parsed():
            errors = self.sql("SELECT stacktrace FROM import_error").stacktrace
            assert errors.empty, errors[0]
            return set(dag_ids) <= set(self.sql("SELECT dag_id FROM serialized_dag").dag_id)

        eventually(parsed)

    def sql(self, query, *values):
        return self.lab.sql(query, values, database="airflow" if self.major == 3 else "airflow2")

    def pool(self, name, slots):
        self.admin("POST", "pools", name=name, slots=slots, include_deferred=False)

    def trigger(self, dag_id, run_id="first", date=FIRST, **fields):
        self.admin(
            "POST", "dags", dag_id, "dagRuns", dag_run_id=run_id, logical_date=date, **fields
        )

    def reach(self, dag_id, *states):
        """Wait until the DAG's task instances have exactly these states."""
        query = "SELECT coalesce(state, 'none') AS state FROM task_instance WHERE dag_id = %s"
        seen = []

        def reached():
            seen[:] = sorted(self.sql(query, dag_id).state)
            return seen == sorted(states)

        try:
            eventually(reached, 90)
        except AssertionError:
            raise AssertionError(f"{dag_id} has {seen}, and not {states}") from None

    def why(self, *arguments):
        """The exit code, and the findings."""
        finished = dag_triage("why", *arguments, "--format=json", **self.viewer)
        assert finished.returncode != 2, finished.stderr
        document = json.loads(finished.stdout)
        assert document["complete"], document["gaps"]
        return finished.returncode, document["findings"]


def causes(findings, dag_id):
    """Each limit with its outlook. An unknown one is given as its candidates."""
    return {
        tuple(each["limit"] for each in finding["candidates"]) or finding["limit"]: finding["stuck"]
        for finding in findings
        if finding["dag_id"] == dag_id
    }
