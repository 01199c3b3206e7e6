"""Lab 03's exercises. In each, finance's loads use the ETL pool at the same time."""

from collections.abc import Sequence

from labkit._course.checking import judging, shop_data, warehouse_judging
from labkit._course.checking.check_context import CheckContext
from labkit._course.checking.warehouse_judging import ETL_POOL
from labkit._course.exercise import DagExercise
from labkit._course.verdict import NotYet
from labkit._evidence.record import Record


def _require_loads(record: Record, dag_id: str, tables: Sequence[str], *also: str) -> None:
    loads = [f"MERGE INTO {table}" for table in tables]
    warehouse_judging.require_statements(record, dag_id, [*loads, *also])


def _require_rate(record: Record, cap: int) -> None:
    bill = record.warehouse.bill
    if bill.peak_hourly_cost > cap:
        raise NotYet(
            seen=f"{bill.peak_clusters} clusters at once, at ${bill.peak_hourly_cost:g} an hour.",
            wanted=f"at most ${cap} an hour.",
        )


def deadline_and_cap(context: CheckContext) -> str:
    context.lab.warehouse.configure(size="L", max_clusters=4)
    rival = warehouse_judging.save_rival(context, "finance_prices", loads=4)
    tables = shop_data.tables(context.random, 44)
    record = context.run_to_success(["reload_prices", rival], {"tables": tables})
    return judge_deadline_and_cap(record, tables)


def judge_deadline_and_cap(record: Record, tables: Sequence[str]) -> str:
    _require_loads(record, "reload_prices", tables)
    _require_rate(record, 75)
    warehouse_judging.require_done_by(record, 20)
    warehouse_judging.require_etl_pool(record, 24)
    bill = record.warehouse.bill
    return (
        f"All 48 loads were done in {bill.minutes:g} minutes, at ${bill.peak_hourly_cost:g} an "
        f"hour.\nThe bill was ${bill.cost:.2f}."
    )


def slow_night(context: CheckContext) -> str:
    context.lab.warehouse.configure(size="L", max_clusters=2, concurrency_level=6)
    rival = warehouse_judging.save_rival(context, "finance_night", loads=8)
    tables = shop_data.tables(context.random, 16)
    record = context.run_to_success(["night_loads", rival], {"tables": tables})
    return judge_slow_night(record, tables)


def judge_slow_night(record: Record, tables: Sequence[str]) -> str:
    _require_loads(record, "night_loads", tables)
    if any(query.started != query.submitted for query in record.warehouse.queries):
        raise NotYet(
            seen="some statements waited in the warehouse's queue. Each held a worker process.",
            wanted="every statement gets a query slot as soon as it is sent.",
        )
    warehouse_judging.require_done_by(record, 20)
    warehouse_judging.require_etl_pool(record, 12)
    return "All 24 loads were done in 20 minutes, and none queued in the warehouse."


def fill_the_cluster(context: CheckContext) -> str:
    context.lab.warehouse.configure(size="L", max_clusters=4)
    rival = warehouse_judging.save_rival(context, "finance_night", loads=12)
    tables = shop_data.tables(context.random, 12)
    conf = {"europe": tables[:4], "america": tables[4:8], "asia": tables[8:]}
    # Finance fills the first wave, and only two regions fit in the second. A region that the
    # summary does not depend on has a lower weight, so it is the one that ends last.
    record = context.run_to_success([rival, "regions"], conf)
    return judge_fill_the_cluster(record, tables)


def judge_fill_the_cluster(record: Record, tables: Sequence[str]) -> str:
    summary = "SELECT * FROM world"
    _require_loads(record, "regions", tables, summary)
    own = {q.statement: q for q in record.warehouse.queries if q.dag_id == "regions"}
    if own.pop(summary).ready < max(load.ended or 0 for load in own.values()):
        raise NotYet(
            seen="the summary was ready to start before the last region was loaded.",
            wanted="the summary waits for all three regions.",
        )
    _require_rate(record, 24)
    judging.require_exact(record)
    if (cost := record.warehouse.bill.cost) > 17:
        raise NotYet(seen=f"a bill of ${cost:.2f}.", wanted="a bill of $17 or less.")
    warehouse_judging.require_etl_pool(record, 8)
    return "All 24 loads and the summary ran on one cluster, for less than $17."


EXERCISES = [
    DagExercise(
        name="deadline_and_cap",
        dag_id="reload_prices",
        procedure=deadline_and_cap,
        starter_pools={ETL_POOL: 32},
        minutes=7,
        hints=(
            "How many waves of 10 minutes fit within the deadline? So how many loads must run at "
            "once? How many clusters does the cap allow?",
            "The pool has free slots, so another setting limits the DAG. Lab 01 began with that "
            "setting. After you raise it, the pool must keep the hourly cost below the cap.",
            "Give the pool 24 slots, and give the DAG `max_active_tasks=32`.",
        ),
        lesson="The deadline needs at least 24 loads at once, and the cap allows at most 24. Only "
        "a pool can apply one limit to two DAGs. So the DAG's own limits must be high enough for "
        "it to fill the pool.",
    ),
    DagExercise(
        name="slow_night",
        dag_id="night_loads",
        procedure=slow_night,
        starter_pools={ETL_POOL: 16},
        minutes=7,
        hints=(
            "In `queries`, look at the column `in_queue`. How many statements were sent at minute "
            "0? How many of them started at minute 0?",
            "Count the statements that started on each cluster: "
            '`queries.query("started == 0").groupby("cluster").size()`. Is the result 8?',
            "Each cluster now runs 6 statements at once. Give the pool 12 slots.",
        ),
        lesson="The pool's size was a copy of a warehouse setting, and nobody updated the copy. "
        "With the smaller pool, the loads end no later and cost no more. They now wait in "
        "Airflow, where they hold no worker process.",
    ),
    DagExercise(
        name="fill_the_cluster",
        dag_id="regions",
        procedure=fill_the_cluster,
        starter_pools={ETL_POOL: 8},
        minutes=7,
        hints=(
            'Plot the run with `lab.check("fill_the_cluster", force=True).run.timeline()`. When '
            "is there white space under the dashed line? What were the loads waiting for then?",
            "A larger pool would start a second cluster. Look at the DAG's last line. Which "
            "dependencies does the data need, and which only limit concurrency?",
            "Write `[europe, america, asia] >> summary`.",
        ),
        lesson="A dependency that only limits the load makes tasks wait even when the warehouse "
        "is idle. Use dependencies for order, and pools for concurrency.",
    ),
]
