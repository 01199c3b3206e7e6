"""Lab 02's judges, on records. A tuple of numbers gives the minutes at which statements start."""

import pytest

import records
from labkit._course.checking.warehouse_judging import ETL_POOL
from labkit._course.verdict import Inconclusive, NotYet
from support import checks_of

checks = checks_of("queries")

LIGHT = {"kind": "light", "nodes": 0, "minutes": 0.5}
DDL = {"kind": "ddl", "nodes": 0, "minutes": 1}


def statements(dag_id, task_id, verb, tables, starts, **fields):
    """A table that has no start is left out."""
    return [
        records.query(f"{verb} {table}", dag_id=dag_id, task_id=task_id, started=start, **fields)
        for table, start in zip(tables, starts, strict=False)
    ]


def finance_loads(dag_id, starts):
    return statements(dag_id, "load", "MERGE INTO", [f"finance_{n}" for n in range(12)], starts)


def run(queries, *, pool_of=None, slots=4, ddl_slots=1, released="settled"):
    """A task is in the ETL pool, unless `pool_of` names another."""
    tries = [
        records.one_try(
            dag_id=q.dag_id, task_id=q.task_id, pool=(pool_of or {}).get(q.task_id, ETL_POOL)
        )
        for q in queries
    ]
    pools = {ETL_POOL: slots, "read": 16, "ddl": ddl_slots, "default_pool": 128}
    calls = [records.call("/statements", released=released)]
    return records.record(queries=queries, tries=tries, pools=pools, calls=calls)


def split_the_classes(loads=(10, 10, 10), reports=(0, 1), changes=(0, 1), read="read", **change):
    conf = {"loads": ["a", "b", "c"], "reports": ["d", "e"], "changes": ["f", "g"]}
    queries = [
        *finance_loads("finance_loads", (0, 0, 0, 0, 10)),
        *statements("shop_day", "load", "MERGE INTO", conf["loads"], loads),
        *statements("shop_day", "report", "SELECT * FROM", conf["reports"], reports, **LIGHT),
        *statements("shop_day", "change", "ALTER TABLE", conf["changes"], changes, **DDL),
    ]
    record = run(queries, pool_of={"report": read, "change": "ddl"}, **change)
    return checks.judge_split_the_classes(record, conf)


def late_month_end(ledgers=(10, 10), report=20, archives=(30, 30), finance=(20, 30), **change):
    """`finance` gives the two of its twelve loads that a test may move."""
    conf = {"ledgers": ["a", "b"], "archives": ["c", "d"]}
    queries = [
        *finance_loads("finance_rebuild", (0, 0, 0, 0, 10, 10, 20, 20, 20, 30, *finance)),
        *statements("month_end", "load_ledger", "MERGE INTO", conf["ledgers"], ledgers),
        *statements("month_end", "report", "SELECT * FROM", ["month_end"], [report], **LIGHT),
        *statements("month_end", "archive", "COPY INTO", conf["archives"], archives),
    ]
    return checks.judge_late_month_end(run(queries, **change), conf)


def honest_slots(sessions=10, small=(0, 10, 10), **change):
    tables = ["a", "b", "c"]
    queries = [
        *statements("web_night", "page_views", "MERGE INTO", ["page_views"], [0], nodes=3),
        *statements("web_night", "sessions", "MERGE INTO", ["sessions"], [sessions], nodes=2),
        *statements("web_night", "load", "MERGE INTO", tables, small),
        *finance_loads("finance_night", (20, 20, 20, 20)),
    ]
    return checks.judge_honest_slots(run(queries, **change), tables)


@pytest.mark.parametrize(
    ("judge", "ending"),
    [
        (split_the_classes, "the table changes ran one at a time."),
        (late_month_end, "The archive loads delayed none of finance's loads."),
        (honest_slots, "none waited while enough nodes were free."),
    ],
)
def test_a_right_answer_passes(judge, ending):
    assert judge().endswith(ending)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"read": "default_pool"}, "Your reports ran in `default_pool`"),
        ({"ddl_slots": 2}, "a pool that has room for two"),
        ({"ddl_slots": -1}, "a pool that has room for two"),
    ],
)
def test_a_shortcut_passes_and_is_told_its_cost(change, words):
    _, cost = split_the_classes(**change).splitlines()
    assert words in cost


@pytest.mark.parametrize(
    ("judge", "change", "words"),
    [
        (split_the_classes, {"changes": (0,)}, "6 of the 7 statements"),
        (split_the_classes, {"loads": (0, 10, 10)}, "needed 5 nodes"),
        (split_the_classes, {"reports": (0, 1.5)}, "did not start until minute 1.5"),
        (split_the_classes, {"changes": (0, 0)}, "two table changes held query slots"),
        (split_the_classes, {"loads": (10, 10, 20)}, "ended at minute 30"),
        (late_month_end, {"archives": (30,)}, "4 of the 5 statements"),
        (late_month_end, {"ledgers": (0, 10)}, "needed 5 nodes"),
        (late_month_end, {"pool_of": {"load_ledger": "urgent"}}, "some loads ran in `urgent`"),
        (late_month_end, {"slots": 5}, "has the size 5"),
        (late_month_end, {"ledgers": (10, 20), "finance": (10, 30)}, "load until minute 20"),
        (late_month_end, {"report": 0}, "the report started at minute 0"),
        (late_month_end, {"report": 30}, "the report started at minute 30"),
        (
            late_month_end,
            {"archives": (20, 30), "finance": (30, 30)},
            "an archive load took a pool slot",
        ),
        (late_month_end, {"archives": (30, 40)}, "ended at minute 50"),
        (honest_slots, {"small": (0, 10)}, "4 of the 5 statements"),
        (honest_slots, {"sessions": 0}, "needed 6 nodes"),
        (honest_slots, {"small": (0, 10, 30)}, "had to wait, with only 3 of 4 nodes in use"),
        (honest_slots, {"slots": 5}, "has the size 5"),
    ],
)
def test_a_wrong_answer_is_told_why(judge, change, words):
    with pytest.raises(NotYet, match=words):
        judge(**change)


@pytest.mark.parametrize("judge", [split_the_classes, late_month_end, honest_slots])
def test_a_run_is_inconclusive_if_the_gate_stopped_waiting(judge):
    with pytest.raises(Inconclusive, match="peak may be too low"):
        judge(released="impatient")
