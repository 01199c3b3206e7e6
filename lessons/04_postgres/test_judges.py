"""Lab 04's judges, on records."""

from dataclasses import replace

import pytest

import records
from labkit._course.verdict import Inconclusive, NotYet
from support import checks_of

checks = checks_of("postgres")

USERS, ANALYTICS = checks.POOLS["users"], checks.POOLS["analytics"]
CUSTOMERS = [11, 12, 13, 14, 15]
DAYS = [f"2026-03-0{day}" for day in range(1, 8)]
GOOD, MONTH_END = DAYS[:3], "2026-03-31"
REVENUES = [(day, 100 + number) for number, day in enumerate(DAYS)]


def tasks(dag_id, task_id, database, count, *, at_once, first_wave=1, each=1, **try_fields):
    """The tries of a mapped task, and the `each` connections that every one of them holds."""
    names = [{"dag_id": dag_id, "task_id": task_id, "map_index": n} for n in range(count)]
    tries = [
        records.one_try(**{"pool": checks.POOLS.get(database)} | try_fields, **n) for n in names
    ]
    held = [
        records.connection(database, wave=first_wave + name["map_index"] // at_once, **name)
        for name in names
    ]
    return tries, held * each


def run(*groups, sizes=None, waiting=0, released="settled"):
    """`waiting` clients queue in PgBouncer during the first wave."""
    queue = [records.connection("analytics", state="waiting")] * waiting
    return records.record(
        tries=[each for tries, _ in groups for each in tries],
        connections=[
            *(replace(each, released=released) for _, held in groups for each in held),
            *queue,
        ],
        pools={USERS: 4, ANALYTICS: 6} | (sizes or {}),
    )


def pool_per_database(unsubscribed=CUSTOMERS, totalled=DAYS, task=None, **change):
    """`task` changes the task `total`."""
    record = run(
        tasks("nightly_sync", "unsubscribe", "users", 5, at_once=4),
        tasks("nightly_sync", "total", "analytics", 7, **{"at_once": 6} | (task or {})),
        tasks("marketing_reads", "users", "users", 4, at_once=3, first_wave=2),
        tasks("marketing_reads", "analytics", "analytics", 6, at_once=5, first_wave=2),
        **change,
    )
    return checks.judge_pool_per_database(
        record, CUSTOMERS, DAYS, unsubscribed=unsubscribed, totalled=totalled
    )


def two_connections(totalled=DAYS, task=None, **change):
    """`task` changes the task `copy`."""
    copy = {"at_once": 3, "each": 2, "pool_slots": 2} | (task or {})
    record = run(
        tasks("copy_totals", "copy", "analytics", 7, **copy),
        tasks("marketing_sales", "analytics", "analytics", 3, at_once=3, first_wave=3),
        **change,
    )
    return checks.judge_two_connections(record, DAYS, totalled=totalled)


def report_from_scratch(first=REVENUES, second=REVENUES, read=None, write=None, **change):
    """`read` and `write` change those tasks. `first` and `second` are the rows after each run."""
    read = {"database": checks.REPLICA, "pool": checks.REPLICA_POOL, "at_once": 7} | (read or {})
    write = {"database": "analytics", "at_once": 6, "first_wave": 2} | (write or {})
    change["sizes"] = {checks.REPLICA_POOL: 20} | change.get("sizes", {})
    record = run(
        tasks("revenue_report", "read", count=7, **read),
        tasks("revenue_report", "write", count=7, **write),
        **change,
    )
    checks.judge_report(record, REVENUES, reported=first)
    return checks.judge_second_report(REVENUES, reported=second)


def stop_the_runaway(
    active=0,
    reconciled=GOOD,
    tried=True,
    state="failed",
    errors=("QueryCanceled: canceling statement due to statement timeout",),
    left_behind=False,
):
    checks.judge_queries_ended(active=active)
    checks.judge_reconciled_days(
        records.record(state=state), GOOD, MONTH_END, reconciled=reconciled, month_end_tried=tried
    )
    return checks.judge_stop_the_runaway(errors=errors, timeouts_left_behind=left_behind)


@pytest.mark.parametrize(
    ("judge", "change", "words"),
    [
        (pool_per_database, {}, "All connections were used"),
        (stop_the_runaway, {}, "the runaway query was cancelled"),
        (two_connections, {}, "on all 6 connections"),
        (two_connections, {"task": {"at_once": 6, "each": 1, "pool_slots": 1}}, "on all 6"),
        (report_from_scratch, {}, "also after a second run"),
    ],
)
def test_a_right_answer_passes(judge, change, words):
    assert words in judge(**change)


@pytest.mark.parametrize("judge", [pool_per_database, two_connections])
@pytest.mark.parametrize(
    ("change", "finding", "words"),
    [
        ({"totalled": DAYS[1:]}, NotYet, "6 of the 7 daily totals"),
        ({"totalled": [None, *DAYS[1:]]}, NotYet, "6 of the 7 daily totals .* and 1 that"),
        ({"waiting": 2}, NotYet, "2 clients waited in PgBouncer for `analytics`"),
        ({"released": "impatient"}, Inconclusive, "peak may be too low"),
        ({"sizes": {ANALYTICS: 20}}, NotYet, f"`{ANALYTICS}` has the size 20"),
        ({"task": {"pool": "default_pool"}}, NotYet, f"`analytics` from outside `{ANALYTICS}`"),
        ({"task": {"each": 2, "pool_slots": 1}}, NotYet, "held 2 connections at once, and took 1"),
    ],
)
def test_the_pool_must_count_every_connection(judge, change, finding, words):
    with pytest.raises(finding, match=words):
        judge(**change)


@pytest.mark.parametrize(
    ("judge", "change", "words"),
    [
        (pool_per_database, {"unsubscribed": CUSTOMERS[1:]}, "4 of the 5 changes to customers"),
        (pool_per_database, {"task": {"at_once": 5}}, "only 5 of the 6 connections to `analytics`"),
        (pool_per_database, {"sizes": {USERS: 20}}, f"`{USERS}` has the size 20"),
        (two_connections, {"task": {"at_once": 2}}, "never used more than 4 connections"),
        (stop_the_runaway, {"active": 1}, "Postgres was still running one of its queries"),
        (stop_the_runaway, {"reconciled": [*GOOD, MONTH_END]}, "ran for its full 40 seconds"),
        (stop_the_runaway, {"reconciled": GOOD[1:]}, "2 of the 3 normal days"),
        (stop_the_runaway, {"tried": False}, "last day was never tried"),
        (stop_the_runaway, {"state": "success"}, "the run succeeded, although"),
        (stop_the_runaway, {"errors": ["QueryCanceled: a", "AirflowTaskTimeout"]}, "expired first"),
        (stop_the_runaway, {"left_behind": True}, "`statement_timeout` is still set"),
        (report_from_scratch, {"first": REVENUES[1:]}, "6 of the 7 daily revenues"),
        (report_from_scratch, {"first": [(DAYS[0], 0), *REVENUES[1:]]}, "6 of the 7 .* and 1 that"),
        (report_from_scratch, {"read": {"database": "orders"}}, "`read` connected to the primary"),
        (report_from_scratch, {"read": {"pool": ANALYTICS}}, "`orders_replica` from outside"),
        (report_from_scratch, {"write": {"pool": "default_pool"}}, "`analytics` from outside"),
        (report_from_scratch, {"write": {"at_once": 5}}, "at most 5 of the 6 connections"),
        (report_from_scratch, {"waiting": 2}, "2 clients waited in PgBouncer"),
        (report_from_scratch, {"sizes": {ANALYTICS: 7}}, "has the size 7"),
        (report_from_scratch, {"sizes": {checks.REPLICA_POOL: 32}}, "has the size 32"),
        (report_from_scratch, {"second": [*REVENUES, REVENUES[0]]}, "had 8 rows for the 7 days"),
        (report_from_scratch, {"second": REVENUES[:1]}, "had 1 row for the 7 days"),
        (report_from_scratch, {"second": [(DAYS[0], 200), *REVENUES[1:]]}, "6 of the 7 daily"),
    ],
)
def test_a_wrong_answer_is_told_why(judge, change, words):
    with pytest.raises(NotYet, match=words):
        judge(**change)
