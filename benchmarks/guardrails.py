"""Times `dag-guardrails check` against Airflow's own load of the same folder.

Run it with the Python of an environment that has Airflow and dag-guardrails.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES = (100, 1000)
SAMPLES = 3
DAG = """
from datetime import datetime
try:
    from airflow.sdk import DAG, task
except ImportError:
    from airflow import DAG
    from airflow.decorators import task

with DAG("dag_{number}", schedule="@daily", start_date=datetime(2026, 1, 1),
         default_args={{"pool": "api_shop_read"}}):

    @task
    def step(a=0, b=0): ...

    for n in range(8):
        step.override(task_id=f"step_{{n}}")()
    step.override(task_id="mapped").expand(a=[1, 2, 3], b=[1, 2])
    step.override(task_id="unpooled", pool="default_pool")()
"""
LOAD = (
    "import sys; from airflow.models.dagbag import DagBag;"
    "assert len(DagBag('dags').dags) == int(sys.argv[1])"
)


def seconds(arguments: list[str], folder: Path) -> float:
    env = {
        **os.environ,
        "AIRFLOW_HOME": str(folder / "home"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
    }
    began = time.monotonic()
    command = [sys.executable, "-B", *arguments]
    subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
    return time.monotonic() - began


def measure(size: int, folder: Path) -> list[float]:
    """The medians for Airflow, and for the check without and with unstable-dag. They take turns."""
    (folder / "dags").mkdir()
    (folder / "pools.json").write_text(json.dumps({"api_shop_read": {"slots": 4}}))
    (folder / "once.toml").write_text("[tool.dag-guardrails]\nignore = ['unstable-dag']")
    for number in range(size):
        (folder / "dags" / f"dag_{number}.py").write_text(DAG.format(number=number))
    check = ["-m", "dag_guardrails", "check", "dags", "--pools", "pools.json"]
    commands = [["-c", LOAD, str(size)], [*check, "--config", "once.toml"], check]
    samples = [[seconds(command, folder) for command in commands] for _ in range(SAMPLES)]
    return [statistics.median(each) for each in zip(*samples, strict=True)]


if __name__ == "__main__":
    for size in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            airflows, once, twice = measure(size, Path(scratch))
        print(
            f"{size} files: Airflow {airflows:.1f} s, the check {once:.1f} s "
            f"({once / airflows:.2f}×), with unstable-dag {twice:.1f} s ({twice / airflows:.2f}×)"
        )
