"""Lab 15's judge, on the record of a good night and on small changes to it."""

import re
from dataclasses import replace

import pytest

import records
from labkit._course.verdict import Inconclusive, NotYet
from labkit._resources.billing.ledger import Charge
from support import checks_of

checks = checks_of("capstone")

DAYS = ["2026-03-01", "2026-03-02", "2026-03-03", "2026-03-04"]
CUSTOMERS = [1, 2, 3, 4, 5]
INVOICES = [{"invoice": f"INV-{n}", "customer": n, "cents": 900} for n in (1, 2)]
ASKED = checks.pieces_of_work(
    {"days": DAYS, "invoices": INVOICES, "customers": CUSTOMERS},
    [(day, "99.50", 7) for day in [*DAYS, "2026-03-05"]],
)
CHARGES = [Charge(**invoice, idempotency_key=None) for invoice in INVOICES]
CLOSED = "/supplier/files/month_closed"
#: Each task's pool, and how many instances it has.
TASKS = {
    "extract": ("orders", 4),
    "count": ("orders", 4),
    "transform": ("etl", 4),
    "book": ("etl", 4),
    "refresh": ("ddl", 1),
    "notify": ("supplier", 1),
    "tile": ("read", 4),
    "report": ("billing", 3),
    "wait": ("waits", 1),
    "mail": ("mail", 2),
}


def night(*, at_once=5, orders_pool=5, hourly_cost=12, pause="deferred", more_rows=8, **fields):
    """With no arguments, it is at the limit of each line of the scorecard."""
    tasks = TASKS | {"other": ("light", more_rows)}
    tries = [
        records.one_try(task_id=task, map_index=index if count > 1 else -1, pool=pool)
        for task, (pool, count) in tasks.items()
        for index in range(count)
    ]
    connections = [
        records.connection(task_id=each.task_id, map_index=each.map_index, wave=1 + n // at_once)
        for n, each in enumerate(tries[:8])
    ]
    queries = [
        *(records.query(tile, task_id="tile", minutes=2) for tile in checks.TILES),
        *(
            records.query(f"MERGE INTO orders VALUES ('{day}', 99.50)", task_id="transform")
            for day in DAYS
        ),
        *(
            records.query(f"MERGE INTO ledger VALUES ('{day}', 7)", task_id="book", started=15)
            for day in DAYS
        ),
        records.query(checks.REFRESH, task_id="refresh", started=10, minutes=1),
    ]
    calls = [
        records.call(CLOSED, task_id="wait", status=404),
        *(
            records.call(path, task_id="report", map_index=n, wave=1 + n // 2)
            for n, path in enumerate(checks.REPORTS)
        ),
        records.call("/warehouse/statements", task_id="refresh", method="POST", wave=4),
        records.call(CLOSED, task_id="notify", method="PUT", wave=5),
        records.call(CLOSED, task_id="wait", wave=6),
        *(
            records.call(f"/mail/{name}", task_id="mail", map_index=n, customers=CUSTOMERS, wave=7)
            for n, name in enumerate(checks.LETTERS)
        ),
    ]
    usual = {
        "tries": tries,
        "stints": [records.stint(state, task_id="wait") for state in ("running", pause)],
        "connections": connections,
        "queries": queries,
        "calls": calls,
        "charges": CHARGES,
        "pools": {pool: 4 for pool, _ in tasks.values()} | {"orders": orders_pool},
        "bill": {"peak_hourly_cost": hourly_cost},
    }
    return records.record(**usual | fields)


def changed(rows, task_id, **fields):
    return [replace(row, **fields) if row.task_id == task_id else row for row in rows]


def judge(record, counting_deferred=("waits",)):
    return checks.judge_month_end(record, ASKED, set(counting_deferred))


GOOD = night()
TRIES, CALLS, QUERIES = GOOD.tries, GOOD.calls, GOOD.warehouse.queries


def test_a_good_night_meets_every_line():
    assert judge(GOOD).splitlines() == [
        "✓ deadline: done at minute 25.",
        "✓ spend: $12 an hour at the peak.",
        "✓ connections: 5 at the peak.",
        "✓ 429s: none.",
        "✓ task rows: 36 task instances.",
        "✓ work: all 29 work items done once, in order.",
        "✓ dashboard: loaded at minute 2.",
    ]


def test_a_retry_is_neither_a_task_row_nor_a_second_piece_of_work():
    failed = records.call(checks.REPORTS[0], task_id="report", status=500, wave=0)
    retry = replace(TRIES[0], try_number=2)
    assert judge(night(tries=[*TRIES, retry], calls=[failed, *CALLS])) == judge(GOOD)


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (night(queries=changed(QUERIES, "book", ended=25.5)), "deadline: done at minute 25.5. "),
        (night(hourly_cost=24), "spend: $24 an hour at the peak. Required: at most 12 dollars"),
        (night(at_once=6), "connections: 6 at the peak. Required: at most 5."),
        (
            night(calls=[*CALLS, records.call(status=429)]),
            "429s: some requests were refused. Required: none.",
        ),
        (night(more_rows=9), "task rows: 37 task instances. Required: at most 36."),
        (night(state="failed"), "work: a run did not succeed. Required: all 29 work items"),
        (night(queries=changed(QUERIES, "tile", ended=30)), "dashboard: loaded at minute 30."),
    ],
)
def test_each_line_can_be_the_only_one_missed(record, words):
    with pytest.raises(NotYet, match=rf"(?s)missed 1 of the scorecard's 7.*✗ {re.escape(words)}"):
        judge(record)


@pytest.mark.parametrize(
    ("record", "count", "flaw", "first"),
    [
        (
            night(charges=CHARGES[1:]),
            1,
            "missing",
            "the charge of 900 cents to customer 1 for INV-1",
        ),
        (
            night(calls=changed(CALLS, "report", status=500)),
            3,
            "missing",
            "`GET /billing/reports/1`",
        ),
        (
            night(queries=changed(QUERIES, "book", state="failed")),
            4,
            "missing",
            "`MERGE INTO ledger",
        ),
        (night(charges=CHARGES * 2), 2, "done twice or not requested", "the charge of 900 cents"),
        (night(queries=changed(QUERIES, "refresh", submitted=9)), 1, "done too early", "`ALTER"),
        (night(calls=changed(CALLS, "notify", start=4.2)), 1, "done too early", f"`PUT {CLOSED}`"),
        (night(calls=changed(CALLS, "refresh", end=None)), 1, "done too early", f"`PUT {CLOSED}`"),
        (night(calls=changed(CALLS, "mail", start=4.9)), 10, "done too early", "the letter `price"),
    ],
)
def test_the_line_for_work_names_each_flaw_and_its_pieces(record, count, flaw, first):
    with pytest.raises(NotYet, match="missed 1 of the scorecard's 7") as finding:
        judge(record)
    assert f"✗ work: {count} of 29 work items {flaw}. Required" in str(finding.value)
    assert f"\n{flaw.capitalize()}: {first}" in str(finding.value)


def test_a_long_list_of_pieces_is_cut_short():
    with pytest.raises(NotYet, match=r"for INV-2; and 2 more\."):
        judge(night(charges=CHARGES * 17))


def test_a_dashboard_without_one_tile_is_not_served():
    with pytest.raises(NotYet, match=r"(?s)missed 2 of the.*✗ dashboard: not fully loaded"):
        judge(night(queries=QUERIES[1:]))


def test_peaks_that_may_be_too_low_are_inconclusive():
    with pytest.raises(Inconclusive, match="The peak may be too low"):
        judge(night(calls=changed(CALLS, "report", released="impatient")))


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (night(orders_pool=6), "would allow more than 5"),
        (night(orders_pool=-1), "would allow more than 5"),
        (night(tries=changed(TRIES, "count", pool="light")), "would allow more than 5"),
        (night(at_once=4), "only 4 of 5 connections to `orders` were in use"),
        (
            night(calls=[replace(call, start=n, end=n + 0.5) for n, call in enumerate(CALLS)]),
            "only 1 of 2 requests to the billing API were in use",
        ),
    ],
)
def test_meeting_every_line_is_not_enough(record, words):
    with pytest.raises(NotYet, match=f"every line is met.*{words}"):
        judge(record)


def test_a_larger_pool_passes_if_each_task_takes_more_of_its_slots():
    tries = [replace(each, pool_slots=2) for each in TRIES]
    assert judge(night(tries=tries, orders_pool=10)) == judge(GOOD)


def sensor_in(pool, pause):
    """With the pause "running", the sensor is in poke mode."""
    return night(tries=changed(TRIES, "wait", pool=pool), pause=pause)


@pytest.mark.parametrize(
    ("pool", "pause", "counting_deferred"),
    [
        ("waits", "running", []),
        ("supplier", "running", []),
        ("orders", "deferred", []),
        ("orders", "up_for_reschedule", ["orders"]),
    ],
)
def test_a_sensor_may_wait_if_it_holds_no_slot_of_a_resource(pool, pause, counting_deferred):
    assert judge(sensor_in(pool, pause), counting_deferred) == judge(GOOD)


@pytest.mark.parametrize(
    ("pool", "pause", "counting_deferred"),
    [("orders", "running", []), ("billing", "running", []), ("orders", "deferred", ["orders"])],
)
def test_a_sensor_may_not_hold_a_slot_of_a_resource(pool, pause, counting_deferred):
    with pytest.raises(NotYet, match=f"`wait` held a slot of `{pool}` while it waited"):
        judge(sensor_in(pool, pause), counting_deferred)
