"""Fresh environments of each supported Airflow, with nothing of the course but the wheel."""

import json
import os
import subprocess
import textwrap

import pytest
from uv import find_uv_bin

from support import ROOT

LOCKS = {
    "2.10": "tests/guardrails/airflow-2.10.txt",
    "2.11": "docker/airflow2/requirements.txt",
    "3.3": "docker/requirements.txt",
}
HEADER = """\
from datetime import datetime, timedelta
from airflow.providers.http.operators.http import HttpOperator
from airflow.providers.http.sensors.http import HttpSensor
try:
    from airflow.sdk import DAG, Variable, task, task_group
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
    from airflow.sdk import BaseHook, CronDataIntervalTimetable, CronTriggerTimetable
    from airflow.providers.standard.sensors.time_delta import TimeDeltaSensor
except ImportError:
    from airflow import DAG
    from airflow.decorators import task, task_group
    from airflow.models import Variable
    from airflow.operators.bash import BashOperator
    from airflow.operators.empty import EmptyOperator
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sensors.external_task import ExternalTaskSensor
    from airflow.hooks.base import BaseHook
    from airflow.timetables.interval import CronDataIntervalTimetable
    from airflow.timetables.trigger import CronTriggerTimetable
    from airflow.sensors.time_delta import TimeDeltaSensor
"""


def uv(*arguments):
    return subprocess.check_output([find_uv_bin(), *map(str, arguments)], text=True)


class Environment:
    def __init__(self, version, folder):
        self.version, self.bin = version, folder / "bin"

    def run(self, program, *arguments, cwd, **env):
        clean = {k: v for k, v in os.environ.items() if not k.startswith(("AIRFLOW", "PYTHON"))}
        clean["HOME"] = str(self.bin.parent)  # where there is no ~/airflow
        command = [self.bin / program, *map(str, arguments)]
        return subprocess.run(command, cwd=cwd, env=clean | env, capture_output=True, text=True)

    def check(self, *arguments, cwd, **env):
        return self.run("dag-guardrails", "check", *arguments, cwd=cwd, **env)

    def report(self, *arguments, cwd, **env):
        finished = self.check(*arguments, "--format=json", cwd=cwd, **env)
        assert finished.returncode in (0, 1), finished.stderr
        report = json.loads(finished.stdout)
        assert report["ok"] == (finished.returncode == 0)
        return report

    def findings(self, *arguments, cwd, **env):
        return self.report(*arguments, cwd=cwd, **env)["findings"]

    @staticmethod
    def write(folder, files):
        """A text that begins with a line break gets the imports, and its lines count after them."""
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            source = textwrap.dedent(text)
            if text.startswith("\n"):
                source = f"exec({HEADER!r})  # airflow, dag{source}"
            (folder / name).write_text(source)
        return folder


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    uv("build", "--quiet", "--wheel", "--out-dir", folder, ROOT / "guardrails")
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session", params=LOCKS)
def airflow(request, wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    uv("venv", "--quiet", "--no-project", "--python", ">=3.11,<3.13", folder)
    uv("pip", "sync", "--quiet", "--python", folder, ROOT / LOCKS[request.param])
    before = uv("pip", "freeze", "--quiet", "--python", folder).splitlines()
    uv("pip", "install", "--quiet", "--python", folder, wheel)
    after = uv("pip", "freeze", "--quiet", "--python", folder).splitlines()
    assert [line for line in after if not line.startswith("dag-guardrails")] == before
    environment = Environment(request.param, folder)
    # The checks write no bytecode, so have one import leave it for them.
    environment.run("python", "-c", HEADER, cwd=folder, AIRFLOW_HOME=str(folder / "home"))
    return environment
