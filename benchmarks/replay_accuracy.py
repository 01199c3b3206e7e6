"""Compares `dag-triage replay` with real runs. It takes about a quarter of an hour.

.venv/bin/python benchmarks/replay_accuracy.py [--runtime compose|local] [--together N]

Each workload runs with one pool size, is exported and replayed with a second size, and then really
runs with the second. The replay gets no option but the new size.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import labkit
from labkit._authoring import unattended
from labkit._stack.workspace import Workspace

HEADER = """
import time
from datetime import timedelta
from airflow.sdk import DAG, BaseOperator, chain

class Work(BaseOperator):
    def __init__(self, *, seconds, fails=0, **options):
        super().__init__(**options)
        self.seconds, self.fails = seconds, fails

    def execute(self, context):
        time.sleep(self.seconds)
        assert context["ti"].try_number > self.fails

def dag(name="", **options):
    return DAG(f"{NAME}{name}", default_args={"pool": NAME}, **options)

def one(name, seconds, **options):
    return Work(task_id=name, seconds=seconds, **options)

def many(name, seconds, **options):
    return Work.partial(task_id=name, **options).expand(seconds=seconds)
"""


class Workload(NamedTuple):
    description: str
    before: int
    after: int
    source: str
    #: The suffix of each DAG to trigger, in order.
    runs: Sequence[str] = ("",)


WORKLOADS = [
    Workload("12 equal tasks", 2, 4, "with dag(): many('t', [6] * 12)"),
    Workload(
        "10 tasks of 5 to 20 s", 5, 2, "with dag(): many('t', [5, 20, 7, 12, 5, 9, 15, 6, 11, 8])"
    ),
    Workload(
        "One task, then 8, then one",
        2,
        6,
        "with dag(): one('a', 5) >> many('b', [7, 9, 6, 8, 10, 7, 6, 9]) >> one('c', 5)",
    ),
    Workload(
        "Four chains of different lengths",
        4,
        2,
        "with dag():\n"
        "    for n in range(1, 5): chain(*[one(f't{n}_{k}', 5 + n) for k in range(n)])",
    ),
    Workload(
        "Three DAGs in one pool",
        6,
        3,
        "with dag('a'): many('t', [12] * 4, priority_weight=3)\n"
        "with dag('b'): many('t', [5] * 5, priority_weight=2)\n"
        "with dag('c'): one('first', 6) >> many('t', [8] * 3)",
        "abc",
    ),
    Workload(
        "An urgent DAG behind a backlog",
        2,
        4,
        "with dag('a'): many('t', [9] * 10)\nwith dag('b'): many('t', [6] * 4, priority_weight=50)",
        "ab",
    ),
    Workload(
        "Retries with a delay",
        2,
        5,
        "with dag():\n"
        "    again = {'retries': 2, 'retry_delay': timedelta(seconds=6)}\n"
        "    [many('a', [5] * 3, fails=1, **again), many('b', [7] * 4, priority_weight=2)] >> "
        "one('c', 5)",
    ),
    Workload(
        "Tasks of 1 and 3 slots",
        4,
        7,
        "with dag():\n"
        "    many('wide', [8] * 4, pool_slots=3, priority_weight=5); many('narrow', [6] * 8)",
    ),
    Workload(
        "max_active_tasks below the new size",
        2,
        8,
        "with dag(max_active_tasks=3): many('t', [6] * 9)",
    ),
    Workload(
        "Three runs, two at a time",
        6,
        2,
        "with dag(max_active_runs=2): many('a', [6] * 3) >> one('b', 5)",
        ["", "", ""],
    ),
]


def replayed(lab: labkit.Lab, since: str, file: Path, options: str) -> list[dict[str, Any]]:
    exported = lab.triage(f"dag-triage export --since {since} --output {file}")
    assert exported.returncode == 0, exported.stdout
    return list(
        json.loads(lab.triage(f"dag-triage replay {file} --format json {options}").stdout)["runs"]
    )


def run_once(lab: labkit.Lab, name: str, workload: Workload, size: int) -> None:
    lab.pools.set(name, size)
    for suffix in workload.runs:
        lab.rest("POST", f"/dags/{name}{suffix}/dagRuns", json={"logical_date": None})


def compare(lab: labkit.Lab, workloads: dict[str, Workload], file: Path) -> None:
    """The workloads have separate pools, so they can run together."""
    for name, workload in workloads.items():
        lab.dag(name + workload.runs[0], f"NAME = {name!r}{HEADER}{workload.source}")
    unfinished = "SELECT count(*) AS runs FROM dag_run WHERE state IN ('queued', 'running')"
    results = []
    for size in ("before", "after"):
        since = lab.sql("SELECT now()").now[0].isoformat()
        for name, workload in workloads.items():
            run_once(lab, name, workload, getattr(workload, size))
        lab.watch(
            lambda: {"runs": lab.sql(unfinished).runs[0]},
            until=lambda r: not r["runs"],
            seconds=600,
            every=2,
        )
        options = " ".join(f"--pool {name}={each.after}" for name, each in workloads.items())
        results.append(replayed(lab, since, file, options))
    for name, workload in workloads.items():
        first, second = ([r for r in runs if r["dag_id"].startswith(name)] for runs in results)
        print(f"{workload.description}, {workload.before} → {workload.after} slots")
        for old, new in zip(*(sorted(runs, key=_order) for runs in (first, second)), strict=True):
            predicted, real = old["predicted_seconds"], new["actual_seconds"]
            outcome = (
                "refused"
                if predicted is None
                else f"{predicted:.1f} s, {predicted / real - 1:+.1%}"
            )
            print(
                f"  was {old['actual_seconds']:.1f} s, baseline {old['baseline_seconds']:.1f} s, "
                f"real {real:.1f} s, predicted {outcome}",
                flush=True,
            )


def _order(run: dict[str, Any]) -> tuple[str, str]:
    return run["dag_id"], run["run_id"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--runtime", default="auto", choices=["auto", "compose", "local"])
    parser.add_argument("--together", type=int, default=1, help="workloads at a time")
    given, workspace = parser.parse_args(), Workspace.find()
    named = [(f"w{number}_", each) for number, each in enumerate(WORKLOADS)]
    with (
        unattended.scratch_stack(workspace, given.runtime, print) as stack,
        tempfile.TemporaryDirectory() as scratch,
    ):
        os.environ.update(LABKIT_HOME=str(workspace.root), LABKIT_STACK=stack.name)
        for first in range(0, len(named), given.together):
            batch = dict(named[first : first + given.together])
            compare(labkit.start(), batch, Path(scratch) / "history.jsonl")
