"""Lab 03's judges, on records."""

import pytest

import records
from labkit._course.checking.warehouse_judging import ETL_POOL
from labkit._course.verdict import Inconclusive, NotYet
from support import checks_of

checks = checks_of("cost")

TABLES = [f"table_{number}" for number in range(44)]


def loads(dag_id, tables, *, finance, at_once, queued=0, skip=0):
    """Waves of 10 minutes, with finance's first. Each was sent `queued` minutes before it ran."""
    work = [("finance", f"finance_{n}") for n in range(finance)]
    work += [(dag_id, table) for table in tables[skip:]]
    starts = [n // at_once * 10 for n in range(len(work))]
    return [
        records.query(f"MERGE INTO {table}", dag_id=dag, started=at, submitted=max(at - queued, 0))
        for (dag, table), at in zip(work, starts, strict=True)
    ]


def run(queries, *, slots, clusters, cost, pool=ETL_POOL, released="settled"):
    return records.record(
        queries=queries,
        tries=[records.one_try(dag_id=q.dag_id, task_id=q.task_id, pool=pool) for q in queries],
        calls=[records.call("/statements", released=released)],
        pools={ETL_POOL: slots},
        bill={"cost": cost, "peak_clusters": clusters, "peak_hourly_cost": 24 * clusters},
    )


def deadline_and_cap(at_once=24, skip=0, **change):
    queries = loads("reload_prices", TABLES, finance=4, at_once=at_once, skip=skip)
    record = run(queries, **{"slots": 24, "clusters": 3, "cost": 28} | change)
    return checks.judge_deadline_and_cap(record, TABLES)


def slow_night(at_once=12, skip=0, queued=0, **change):
    tables = TABLES[:16]
    queries = loads("night_loads", tables, finance=8, at_once=at_once, skip=skip, queued=queued)
    record = run(queries, **{"slots": 12, "clusters": 2, "cost": 20} | change)
    return checks.judge_slow_night(record, tables)


def fill_the_cluster(summary_ready=30, skip=0, **change):
    tables = TABLES[:12]
    light = {"task_id": "summary", "kind": "light", "started": 30, "minutes": 0.5}
    summary = records.query("SELECT * FROM world", dag_id="regions", ready=summary_ready, **light)
    queries = [*loads("regions", tables, finance=12, at_once=8, skip=skip), summary]
    record = run(queries, **{"slots": 8, "clusters": 1, "cost": 16.2} | change)
    return checks.judge_fill_the_cluster(record, tables)


@pytest.mark.parametrize(
    ("judge", "words"),
    [
        (deadline_and_cap, "in 20 minutes, at $72 an hour.\nThe bill was $28.00."),
        (slow_night, "none queued in the warehouse"),
        (fill_the_cluster, "ran on one cluster"),
    ],
)
def test_a_right_answer_passes(judge, words):
    assert words in judge()


@pytest.mark.parametrize("judge", [deadline_and_cap, slow_night, fill_the_cluster])
@pytest.mark.parametrize(
    ("change", "finding", "words"),
    [
        ({"skip": 1}, NotYet, "statements that this run asked for"),
        ({"released": "impatient"}, Inconclusive, "peak may be too low"),
        ({"pool": "default_pool"}, NotYet, "some loads ran in `default_pool`"),
        ({"slots": 32}, NotYet, f"`{ETL_POOL}` has the size 32"),
    ],
)
def test_every_exercise_requires_all_loads_in_a_pool_of_the_right_size(
    judge, change, finding, words
):
    with pytest.raises(finding, match=words):
        judge(**change)


@pytest.mark.parametrize(
    ("judge", "change", "words"),
    [
        (deadline_and_cap, {"at_once": 32, "clusters": 4}, r"4 clusters at once, at \$96"),
        (deadline_and_cap, {"at_once": 23}, "ended at minute 30"),
        (slow_night, {"queued": 10}, "waited in the warehouse's queue"),
        (slow_night, {"at_once": 11}, "ended at minute 30"),
        (fill_the_cluster, {"summary_ready": 20}, "ready to start before the last region"),
        (fill_the_cluster, {"clusters": 2}, r"2 clusters at once, at \$48"),
        (fill_the_cluster, {"cost": 17.2}, r"a bill of \$17.20"),
    ],
)
def test_a_wrong_answer_is_told_why(judge, change, words):
    with pytest.raises(NotYet, match=words):
        judge(**change)
