"""Lab 01's judges, on records."""

from dataclasses import replace

import pytest

import records
from labkit._course.verdict import Inconclusive, NotYet
from support import checks_of

checks = checks_of("pools")

POOL, RIVAL = checks.POOL, checks.RIVAL
SKUS = [f"CP-{number}" for number in range(6)]
DAYS = [f"2020-01-0{day}" for day in range(1, 5)]
# Each call is a path, and the API workers that it uses.
LOOKUPS = [(f"/stock/{sku}", 1) for sku in SKUS]
EXPORTS = [(f"/exports/{day}", 2) for day in DAYS]
REORDER_POOLS = {
    "products": "compute_workers_light",
    "fetch_stock": POOL,
    "estimate_demand": "compute_workers_light",
    "write_order": "compute_workers_light",
}


def beside_finance(dag_id, work, *, tries=(), room=8, own_room=99, slots=8, skip=0, **fields):
    """Each wave has the calls that fit in `room`. Finance joins in the middle of the first."""
    waiting = [*((dag_id, *each) for each in work[skip:]), *((RIVAL, *each) for each in EXPORTS)]
    calls, wave = [], 0
    while waiting:
        wave, busy = wave + 1, 0
        for caller, path, workers in list(waiting):
            limit = room if caller == RIVAL else min(room, own_room)
            if busy == 0 or busy + workers <= limit:
                waiting.remove((caller, path, workers))
                busy += workers
                start = wave + (0.2 if caller == RIVAL else 0)
                call = {"dag_id": caller, "workers": workers, "wave": wave, "start": start}
                calls.append(records.call(path, **call, **fields))
    finance = records.one_try(dag_id=RIVAL, pool=POOL, pool_slots=2, scheduled=1.1)
    return records.record(calls=calls, tries=[*tries, finance], pools={POOL: slots})


def protect_the_api(**change):
    record = beside_finance("restock", [*LOOKUPS[:4], *EXPORTS], **change)
    return checks.judge_protect_the_api(record, SKUS[:4], DAYS)


def stuck_stocktake(**change):
    record = beside_finance("stocktake", [*LOOKUPS, ("/recount", 8)], **change)
    return checks.judge_stuck_stocktake(record, SKUS)


def name_every_pool(write_order=None, **change):
    tries = [
        records.one_try(
            **{"dag_id": "reorder", "task_id": task_id, "pool": pool}
            | (write_order if write_order and task_id == "write_order" else {})
        )
        for task_id, pool in REORDER_POOLS.items()
    ]
    record = beside_finance("reorder", LOOKUPS, tries=tries, task_id="fetch_stock", **change)
    return checks.judge_name_every_pool(record, SKUS)


def pool_from_scratch(recount=None, lists="compute_workers_light", **change):
    """The recount comes after the DAG's other calls and finance's."""
    last = {"dag_id": "stock_audit", "pool": POOL, "pool_slots": 8, "scheduled": 2.9}
    tries = [
        records.one_try(dag_id="stock_audit", task_id="listed", pool=lists),
        records.one_try(task_id="recount", **last | (recount or {})),
    ]
    record = beside_finance("stock_audit", [*LOOKUPS[:2], *EXPORTS[:3]], tries=tries, **change)
    call = records.call("/recount", dag_id="stock_audit", task_id="recount", workers=8, wave=9)
    record = replace(record, calls=(*record.calls, call))
    return checks.judge_pool_from_scratch(record, SKUS[:2], DAYS[:3])


@pytest.mark.parametrize(
    ("judge", "words"),
    [
        (protect_the_api, "All 12 calls were made"),
        (stuck_stocktake, "All 11 calls were made"),
        (name_every_pool, "capacity for it. Every task named a suitable pool."),
        (pool_from_scratch, "The recount came last"),
    ],
)
def test_a_run_that_keeps_the_api_full_passes(judge, words):
    assert words in judge()


@pytest.mark.parametrize(
    "judge", [protect_the_api, stuck_stocktake, name_every_pool, pool_from_scratch]
)
@pytest.mark.parametrize(
    ("change", "finding", "words"),
    [
        ({"skip": 1}, NotYet, "calls that this run asked for"),
        ({"room": 10}, NotYet, "kept 10 of the API workers busy"),
        ({"room": 6}, NotYet, "had to wait while only 6 of the 8 API workers"),
        ({"released": "impatient"}, Inconclusive, "peak may be too low"),
        ({"slots": 32}, NotYet, f"`{POOL}` has the size 32"),
        ({"own_room": 4}, NotYet, "before finance's DAG started, yours used only 4"),
    ],
)
def test_every_exercise_requires_full_use_of_the_api_and_no_more(judge, change, finding, words):
    with pytest.raises(finding, match=words):
        judge(**change)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"task_id": "group.write_order"}, "did not run: `write_order`"),
        ({"state": "skipped"}, "did not run: `write_order`"),
        ({"pool": "default_pool"}, "ran in `default_pool`: `write_order`"),
        ({"pool": POOL}, "never called the API: `write_order`"),
        ({"pool": "compute_light"}, "the convention: `compute_light`"),
        ({"pool": "Compute_workers_light"}, "the convention: `Compute_workers_light`"),
    ],
)
def test_name_every_pool_names_what_is_wrong(change, words):
    with pytest.raises(NotYet, match=words):
        name_every_pool(write_order=change)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"recount": {"pool_slots": 7}}, "`recount` held 7 of the slots"),
        ({"recount": {"pool": "api_inventory_other"}}, "`recount` held 0 of the slots"),
        ({"recount": {"scheduled": 1.2}}, "before all your lookups and exports had ended"),
        ({"lists": "default_pool"}, "ran in `default_pool`: `listed`"),
        ({"lists": POOL}, "never called the API: `listed`"),
    ],
)
def test_pool_from_scratch_names_what_is_wrong(change, words):
    with pytest.raises(NotYet, match=words):
        pool_from_scratch(**change)
