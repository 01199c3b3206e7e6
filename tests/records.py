"""Builders for records, so that a test names only the fields that matter to it.

Every row belongs to try 1 of the task `task` in the DAG `dag`, unless the test says otherwise.
"""

from labkit._evidence.record import Record, Resize, Stint, Try
from labkit._resources.calls import Call
from labkit._resources.databases.connections import Connection
from labkit._resources.warehouse.history import Bill, Query, WarehouseHistory

_WHO = {"dag_id": "dag", "run_id": "run", "task_id": "task", "map_index": -1, "try_number": 1}


def one_try(**fields):
    times = {"scheduled": 0.1, "queued": 0.2, "start": 0.3, "end": 10}
    return Try(**_WHO | {"state": "success", "pool": "pool", "pool_slots": 1} | times | fields)


def stint(state="running", start=0, end=1, **fields):
    return Stint(**_WHO | fields, state=state, start=start, end=end)


def call(path="/stock/a", *, wave=1, **fields):
    """The calls of one wave overlap, and the gate releases them together."""
    request = {"method": "GET", "path": path, "status": 200, "workers": 1, "service": "scheduler"}
    times = {"start": wave, "end": wave + 0.5, "released": "settled"}
    return Call(**_WHO | request | times | fields)


def connection(database="orders", *, wave=1, **fields):
    times = {"wave": wave, "start": wave, "end": wave + 0.5, "released": "settled"}
    return Connection(**_WHO | {"database": database, "state": "running"} | times | fields)


def query(statement="MERGE INTO a", *, started=0, minutes=10, **fields):
    """It did not wait in the warehouse's queue."""
    what = {"statement": statement, "kind": "heavy", "nodes": 1, "state": "success", "cluster": 1}
    times = {"ready": 0, "submitted": started, "started": started, "ended": started + minutes}
    return Query(**_WHO | what | times | fields)


def record(*, state="success", pools=None, queries=(), bill=None, **fields):
    """`pools` maps names to sizes, and `bill` changes fields of the warehouse's bill."""
    minutes = max((each.ended or 0 for each in queries), default=0)
    charged = {"cost": 0, "credits": 0, "peak_clusters": 1, "peak_hourly_cost": 0, "clusters": ()}
    charged = Bill(**charged | {"minutes": minutes} | (bill or {}))
    rows = ("tries", "stints", "calls", "connections", "charges")
    usual = {
        "began": 0,
        "read_at": 100,
        "run_states": (state,),
        "warehouse": WarehouseHistory(tuple(queries), charged, minutes, 8),
        "arrivals": {},
        "resizes": tuple(Resize(name, slots, 0) for name, slots in (pools or {}).items()),
        "lost_a_try": False,
    }
    return Record(**usual | fields | {name: tuple(fields.get(name, ())) for name in rows})
