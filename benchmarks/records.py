"""Prints the CPU seconds of each operation on a record. It needs no stack.

Ten times the rows should take about ten times as long. Other sizes can be given as arguments.
"""

import io
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from unittest.mock import Mock, patch

import matplotlib.pyplot as plt

from labkit._control.sql_source import _ready_times, _warehouse
from labkit._evidence import delays, pool_timeline, timeline
from labkit._evidence.record import Record, Stint, Try
from labkit._notebook.run_results import RunResults
from labkit._resources.calls import Call
from labkit._resources.databases import connections
from labkit._resources.inventory import load
from labkit._resources.warehouse import history

SIZES = (4_000, 40_000)
SENSORS = 20
TABLES = ("tries", "stints", "calls", "pokes", "connections", "queries")


def made_up(rows: int) -> Record:
    """Instances of a mapped task, one after another. Every second one is deferred."""
    tries, stints, calls, held, queries = [], [], [], [], []
    for n in range(rows):
        who = ("dag", "run", "task", n, 1)
        tries.append(Try(*who, "success", "pool", 1, n, n + 0.1, n + 0.2, n + 1))
        stints.append(Stint(*who, "deferred" if n % 2 else "running", n + 0.2, n + 1))
        calls.append(Call(*who, "GET", "/stock/a", 200, 1, n + 0.3, n + 1, "settled"))
        held.append(connections.Connection(*who, "orders", "running", n + 1, n, n + 1, "settled"))
        queries.append(history.Query(*who, "", "heavy", 1, "success", 1, 0, n, n, n + 1))
    bill = history.Bill(1, 1, 1, 1, rows, [(1, n, n + 1) for n in range(rows)])
    warehouse = history.WarehouseHistory(tuple(queries), bill, rows, 8)
    logs = tuple(tries), tuple(stints), tuple(calls), warehouse, tuple(held)
    return Record(0, rows, ("success",), *logs, (), {"a": rows}, (), lost_a_try=False)


def draw(record: Record) -> None:
    with patch.object(plt, "show", lambda: plt.gcf().savefig(io.BytesIO())):
        timeline.show(record, limit=None, title=None, task_ids=None)


def operations(rows: int) -> dict[str, Callable[[], object]]:
    record = made_up(rows)
    warehouse, queries = record.warehouse, record.warehouse.queries
    log = vars(warehouse) | {"bill": vars(warehouse.bill), "ticks": [(n, n) for n in range(rows)]}
    log["live_since"] = None
    log["queries"] = [{k: v for k, v in vars(each).items() if k != "ready"} for each in queries]
    tries = [vars(each) for each in record.tries]
    runs = [{"dag_id": "dag", "run_id": "run", "due": 0}]
    bare = replace(record, calls=(), connections=(), warehouse=replace(warehouse, queries=()))
    charges = tuple(replace(each, path="/billing/a") for each in record.calls)
    pokes = tuple(
        replace(c, path="/supplier/a", map_index=n % SENSORS) for n, c in enumerate(record.calls)
    )
    retries = tuple(
        replace(t, map_index=n % SENSORS, try_number=n) for n, t in enumerate(record.tries)
    )
    results = RunResults(Mock(record=partial(replace, record, calls=pokes)))
    pictures = {
        "tasks alone": bare,
        "inventory API": replace(bare, calls=record.calls),
        "billing API": replace(bare, calls=charges),
        "databases": replace(bare, connections=record.connections),
        "warehouse": record,
        f"{SENSORS} sensors": replace(bare, tries=retries, calls=pokes),
    }
    # With room for one at a time there is no slack, so each search goes to the end.
    return {
        "`Record.slot_seconds`": lambda: record.slot_seconds,
        "`delays.unfinished`": lambda: delays.unfinished(record),
        "`delays.why_inexact`": lambda: delays.why_inexact(record),
        "`Record.peak_tasks`": lambda: record.peak_tasks,
        "`pool_timeline.slots`": lambda: pool_timeline.slots(
            pool_timeline.holds(record, record, "pool", include_deferred=True)
        ),
        "`load.peak_workers`": lambda: load.peak_workers(record.calls),
        "`load.first_slack`": lambda: load.first_slack(record.calls, 1),
        "`history.peak_nodes`": lambda: history.peak_nodes(queries),
        "`history.first_slack`": lambda: history.first_slack(queries, 1),
        "`connections.peak`": lambda: connections.peak(record.connections),
        "`connections.first_slack`": lambda: connections.first_slack(
            record.connections, {"orders": 1}
        ),
        "`sql_source._warehouse`": lambda: _warehouse(log, _ready_times(tries, runs)),
        f"{len(TABLES)} tables of a run": lambda: [getattr(results, name) for name in TABLES],
        **{f"Timeline: {name}": partial(draw, each) for name, each in pictures.items()},
    }


def cpu_seconds(operation: Callable[[], object]) -> str:
    began = time.process_time()
    operation()
    return f"{time.process_time() - began:.3f}"


if __name__ == "__main__":
    plt.switch_backend("agg")
    sizes = [int(size) for size in sys.argv[1:]] or list(SIZES)
    columns = [operations(size) for size in sizes]
    print("| Operation |", " | ".join(f"{size:,} rows" for size in sizes), "|")
    print("|---|" + "---:|" * len(sizes))
    for name in columns[0]:
        print(f"| {name} |", " | ".join(cpu_seconds(each[name]) for each in columns), "|")
