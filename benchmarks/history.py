"""Times `dag-triage pools` and `replay` on made-up histories. It needs no stack.

.venv/bin/python benchmarks/history.py [TRIES…]
"""

import argparse
import heapq
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

SLOTS, LATENCY, ZERO = 8, 0.5, datetime(2026, 3, 1, tzinfo=UTC).timestamp()
#: The pools, the instances of each run's mapped task, and whether all the runs arrive at once.
SHAPES = {"50 pools, runs of 20 tries": (50, 18, False), "one pool, one backlog": (1, 1000, True)}
DAGS_IN_A_POOL = 4

Line = dict[str, Any]


def at(second: float) -> str:
    return datetime.fromtimestamp(ZERO + second, UTC).isoformat()


def dag(dag_id: str) -> Line:
    plain = {"trigger_rule": "all_success", "retry_delay": 300, "backs_off": False}
    plain |= {"depends_on_past": False, "wait_for_downstream": False}
    graph = {"extract": ["load"], "load": ["publish"], "publish": []}
    tasks = {t: plain | {"downstream": d, "is_mapped": t == "load"} for t, d in graph.items()}
    limits = {"max_active_tasks": 16, "max_active_runs": 10**6, "has_task_limits": False}
    return {"type": "dag", "dag_id": dag_id, **limits, "tasks": tasks}


def lines(tries: int, pools: int, mapped: int, backlog: bool) -> Iterator[Line]:
    """Each pool hands out its slots first come, first served."""
    chance = random.Random(1)
    stages = [("load", mapped)] if backlog else [("extract", 0), ("load", mapped), ("publish", 0)]
    runs = tries // sum(max(count, 1) for _, count in stages)
    free = [[0.0] * SLOTS for _ in range(pools)]
    period = {"since": at(0), "until": at(tries * 10)}
    yield {"type": "history", "format": 1, "url": "http://airflow/", "airflow": "3.3.2", **period}
    yield from (dag(f"dag_{n}") for n in range(pools * DAGS_IN_A_POOL))
    for number in range(runs):
        ids = {"dag_id": f"dag_{number % (pools * DAGS_IN_A_POOL)}", "run_id": f"run_{number}"}
        lanes, count = free[number % pools], 0
        start = ready = 0.0 if backlog else max(lanes) + chance.uniform(0, 600)
        for task_id, instances in stages:
            ends = []
            for index in range(instances) or [-1]:
                queued = max(ready, lanes[0])
                ends.append(queued + chance.uniform(5, 120 if instances else 10))
                heapq.heapreplace(lanes, ends[-1] + LATENCY)
                task = {"task_id": task_id, "map_index": index, "try_number": 1, "state": "success"}
                pool = {"pool": f"pool_{number % pools}", "pool_slots": 1, "priority": 1}
                times = {"scheduled": at(ready), "queued": at(queued), "start": at(queued + 1)}
                yield {"type": "try", **ids, **task, **pool, **times} | {
                    "end": at(ends[-1]),
                    "operator": "BashOperator",
                }
            ready, count = max(ends) + LATENCY, count + len(ends)
        times = {"logical_date": at(number), "due": at(start), "start": at(start), "end": at(ready)}
        yield {"type": "run", **ids, **times, "tries": count} | {
            "state": "success",
            "run_type": "manual",
        }
    for number in range(pools):
        yield {"type": "pool", "name": f"pool_{number}", "slots": SLOTS, "include_deferred": False}
    yield {"type": "end", "runs": runs, "gaps": []}


def measure(*arguments: object) -> str:
    began = time.monotonic()
    command = [sys.executable, "-m", "dag_triage", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0, f"{arguments[0]} ended with the status {status}"
    seconds, cpu = time.monotonic() - began, used.ru_utime + used.ru_stime
    return f"{seconds:.1f} s ({cpu:.1f} s of CPU), {used.ru_maxrss / 1024:.0f} MiB"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("tries", nargs="*", type=int, default=[100_000, 1_000_000])
    for tries in parser.parse_args().tries:
        for name, shape in SHAPES.items():
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "history.jsonl"
                with path.open("w") as file:
                    file.writelines(f"{json.dumps(line)}\n" for line in lines(tries, *shape))
                print(f"{tries:,} tries, {name}, {path.stat().st_size / 10**6:.0f} MB")
                print("  pools: ", measure("pools", path), flush=True)
                print("  replay:", measure("replay", path, "--pool=pool_0=4"), flush=True)
