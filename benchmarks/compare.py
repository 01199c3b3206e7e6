"""Measures this stack against the same stack with Airflow's stock settings, in one run.

    .venv/bin/python benchmarks/compare.py [--runtime compose|local]

Allow 15 minutes: it waits for stock Airflow to notice one file.
docs/benchmarks.md describes each measure.
"""

import argparse
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from usage import CpuMeter, memory

from labkit._clients.airflow import route
from labkit._clients.clients import Clients
from labkit._control.context import Context
from labkit._notebook.session import Session
from labkit._polling import ticks
from labkit._stack.stack import Stack
from labkit._stack.workspace import Workspace

DAGS = """
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import DAG, task

def nothing(n=0): ...

def look_up(n):
    HttpHook("GET", "inventory_api").run(f"/stock/{n}")

with DAG("one_task"):
    task(nothing)()

with DAG("many_tasks"):
    task(nothing).expand(n=list(range(64)))

for count in (16, 32):
    with DAG(f"hold_{count}", max_active_tasks=count):
        task(look_up).expand(n=list(range(count)))
"""

NEW_FILE = "Cell saved → DAG ready, new file (s)"
EDITED_FILE = "Cell saved → DAG ready, edited file (s)"
ONE_TASK = "One-task run (s)"
MANY_TASKS = "64 no-op tasks (s)"
SPEED_UP = "64 no-op tasks, speed against stock (×)"
WARM_UP = "Warm `labctl up` (s)"
MEMORY = "Memory with {} tasks running (GiB)"
IDLE = "Idle, all services (% of one core)"
IDLE_SECONDS = 30

Samples = dict[str, list[float]]


def seconds(action: Callable[..., object], *arguments: object) -> float:
    began = time.monotonic()
    action(*arguments)
    return time.monotonic() - began


def run_dag(clients: Clients, dag_id: str) -> None:
    """Plain REST and SQL, so that only Airflow is timed."""
    run = clients.airflow.call(
        "POST", route("dags", dag_id, "dagRuns"), json={"logical_date": None}
    )
    query = "SELECT state FROM dag_run WHERE dag_id = %s AND run_id = %s"
    for _ in ticks(300, every=0.05):
        if clients.metadata.rows(query, [dag_id, run["dag_run_id"]])[0]["state"] == "success":
            return
    raise SystemExit(f"{dag_id} did not succeed.")


def measure_airflow(stack: Stack, *, quick: bool) -> Samples:
    context = Context(stack, "the benchmark")
    context.reset()
    session, clients = Session(context), context.clients
    samples: Samples = {NEW_FILE: [seconds(session.dag, "one_task", DAGS)]}
    run_dag(clients, "one_task")  # the API server's first answer is slow
    samples[ONE_TASK] = [seconds(run_dag, clients, "one_task") for _ in range(9)]
    samples[MANY_TASKS] = [seconds(run_dag, clients, "many_tasks") for _ in range(3)]
    for count in (16, 32):
        run = session.trigger(f"hold_{count}")
        assert run.in_flight == count
        samples[MEMORY.format(count)] = [memory(stack)]
        run.wait()
    samples[IDLE] = [idle_share(stack) for _ in range(3 if quick else 1)]
    # Back to back, so that each save just misses the DAG processor's tick: the worst case.
    samples[EDITED_FILE] = [
        seconds(session.dag, "one_task", f"{DAGS}# {edit}") for edit in range(9 if quick else 3)
    ]
    for name in (f"new_{index}" for index in range(8 if quick else 0)):
        samples[NEW_FILE].append(
            seconds(session.dag, name, f"from airflow.sdk import DAG\ndag = DAG('{name}')")
        )
    return samples


def idle_share(stack: Stack) -> float:
    meter = CpuMeter(stack)
    meter.read()
    time.sleep(IDLE_SECONDS)
    return meter.read().total() / IDLE_SECONDS


def measure(root: Path, runtime: str) -> tuple[Samples, Samples]:
    def labctl(*arguments: str) -> None:
        command = [sys.executable, "-m", "labkit._cli", *arguments]
        subprocess.run(command, check=True, stdout=sys.stderr)

    up = ("up", "--no-browser", "--runtime", runtime)
    try:
        labctl(*up)
        warm = []
        for _ in range(3):
            labctl("down")
            warm.append(seconds(labctl, *up))
        stack = Stack(Workspace(root))
        quick = {WARM_UP: warm} | measure_airflow(stack, quick=True)

        # Otherwise stock Airflow would find the files at its start, and none would be new to it.
        Context(stack, "the benchmark").reset()
        os.environ["LABKIT_TUNING"] = "stock"
        stack = Stack(Workspace(root))
        stack.up(runtime, print)
        stock = measure_airflow(stack, quick=False)
    finally:
        labctl("down", "--purge")
    quick[SPEED_UP] = [statistics.median(stock[MANY_TASKS]) / statistics.median(quick[MANY_TASKS])]
    return quick, stock


def cell(samples: list[float] | None) -> str:
    if not samples:
        return "–"
    spread = f" ({min(samples):.3g}–{max(samples):.3g})" if len(samples) > 1 else ""
    return f"{statistics.median(samples):.3g}{spread}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runtime", choices=["compose", "local"], default="compose")
    runtime = parser.parse_args().runtime
    # `labctl up` is timed whole, so this needs a checkout of its own: a clone of the last commit.
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "clone", "--quiet", Workspace.find().root, folder], check=True)
        os.environ["LABKIT_HOME"] = folder
        quick, stock = measure(Path(folder).resolve(), runtime)
        if runtime == "compose":
            image = f"airflow-in-production-{Workspace(Path(folder).resolve()).id}"
            subprocess.run(["docker", "image", "rm", image], stdout=subprocess.DEVNULL, check=True)
    print(f"\n{runtime} runtime, {os.cpu_count()} cores, {platform.machine()}\n")
    print("| Measure | This stack | Stock settings |\n|---|---|---|")
    for name, samples in quick.items():
        print(f"| {name} | {cell(samples)} | {cell(stock.get(name))} |")


if __name__ == "__main__":
    main()
