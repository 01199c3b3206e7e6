"""Times `dag-triage why`: its analysis on made-up snapshots, and the whole command on a stack.

.venv/bin/python benchmarks/triage.py [--runtime compose|local] [--analysis-only]
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

import labkit
from dag_triage.model import Dag, Health, Instance, Pool, Run, Snapshot, Task
from dag_triage.sources.source import with_upstream
from dag_triage.why.findings import find
from labkit._authoring import unattended
from labkit._polling import ticks
from labkit._stack.workspace import Workspace

ANALYSED, WAITING, SAMPLES = 100_000, 2_000, 3
#: The DAGs, the tasks of each, and whether a Viewer can see the cause.
SHAPES = ((2, 1000, True), (100, 20, True), (100, 20, False))
#: With no worker, two tasks stay queued, and the rest wait for `parallelism`.
HIDDEN_CAUSE: dict[str, dict[str, object]] = {
    "scheduler": {"core.executor": "CeleryExecutor", "core.parallelism": 2},
    "redis": {},
}
DAGS = """
from airflow.sdk import DAG, BaseOperator

class Work(BaseOperator):
    def execute(self, context): ...

for n in range({dags}):
    with DAG(f"dag_{{n}}"):
        for t in range({tasks} // 2):
            Work(task_id=f"first_{{t}}", pool="pool") >> Work(task_id=f"second_{{t}}")
"""


def snapshot(dags: int, runs: int, tasks: int, *, mapped: int = 1) -> Snapshot:
    """Each run is a line of tasks. Its first is running, or waits for a pool that all share."""
    now, instances = datetime.now(UTC), list[Instance]()
    keys = [(f"dag_{d}", f"run_{r}") for d in range(dags) for r in range(runs)]
    for number, key in enumerate(keys):
        for t in range(tasks):
            state = None if t else "running" if number < 64 else "scheduled"
            one = Instance(*key, f"t{t}", state, "pool", 1, 1, "default", "HttpSensor")
            instances += [one._replace(map_index=index) for index in range(mapped)]
    line = with_upstream({f"t{t}": Task(downstream=frozenset([f"t{t + 1}"])) for t in range(tasks)})
    return Snapshot(
        version=(3, 3),
        now=now,
        runs={key: Run(*key, "running", "scheduled") for key in keys},
        instances=instances,
        dags={dag_id: Dag(False, False, 16, runs, False) for dag_id, _ in keys},
        pools={"pool": Pool(64, False)},
        scheduler=Health(True, now),
        triggerer=Health(True, now),
        tasks={dag_id: line for dag_id, _ in keys},
    )


def report(name: str, action: Callable[[], object]) -> None:
    samples = []
    for _ in range(SAMPLES):
        began = time.monotonic()
        action()
        samples.append(time.monotonic() - began)
    print(f"| {name} | {statistics.median(samples):.2f} ({min(samples):.2f}–{max(samples):.2f}) |")


def time_analysis() -> None:
    for name, case in {
        "100 mapped tasks": snapshot(100, 1, 1, mapped=ANALYSED // 100),
        "5,000 runs of 20 tasks": snapshot(500, 10, ANALYSED // 5000),
        "20,000 runs of 5 tasks": snapshot(2000, 10, ANALYSED // 20_000),
        "one line of tasks": snapshot(1, 1, ANALYSED),
    }.items():
        report(f"Analysis of {len(case.instances):,} instances: {name}", partial(find, case))


def time_command(dags: int, tasks: int, visible: bool) -> None:
    lab = labkit.start()
    lab.services.configure({} if visible else HIDDEN_CAUSE)
    lab.pools.set("pool", 0 if visible else -1)
    lab.dag("dag_0", DAGS.format(dags=dags, tasks=tasks))
    for n in range(dags):
        lab.rest("POST", f"/dags/dag_{n}/dagRuns", json={"logical_date": None})
    for _ in ticks(300, every=1):
        if len(lab.sql("SELECT id FROM task_instance WHERE state IS NULL")) == WAITING // 2:
            break

    def why() -> None:
        document = json.loads(lab.triage("dag-triage why --format json").stdout)
        assert sum(each["waiting"] for each in document["findings"]) == WAITING
        assert {each["stuck"] for each in document["findings"]} == {visible or None}

    cause = "for a closed pool" if visible else "for an unknown cause, so with a second look"
    report(f"The command: {WAITING:,} instances in {dags} DAGs wait {cause}", why)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runtime", choices=["compose", "local"], default="compose")
    parser.add_argument("--analysis-only", action="store_true")
    options = parser.parse_args()
    print("| Measure | Seconds |\n|---|---|")
    time_analysis()
    if not options.analysis_only:
        with unattended.scratch_stack(Workspace.find(), options.runtime, lambda _: None) as stack:
            os.environ["LABKIT_STACK"] = stack.name
            for shape in SHAPES:
                time_command(*shape)


if __name__ == "__main__":
    main()
