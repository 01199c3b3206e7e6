"""Lab 02's exercises. In each, finance's loads use the ETL pool at the same time."""

from collections.abc import Mapping, Sequence

from labkit._course.checking import judging, shop_data, warehouse_judging
from labkit._course.checking.check_context import CheckContext
from labkit._course.checking.warehouse_judging import ETL_POOL
from labkit._course.exercise import DagExercise
from labkit._course.verdict import NotYet
from labkit._evidence.record import Record
from labkit._resources.warehouse import history

NODES = 4
READ_POOL = "warehouse_shop_read"
MONTH_END_RIVAL = "finance_rebuild"
#: The nodes that a load of each of these tables needs.
LARGE_TABLES = {"page_views": 3, "sessions": 2}


def _require_full_speed(record: Record) -> None:
    if (nodes := history.peak_nodes(record.warehouse.queries)) > NODES:
        raise NotYet(
            seen=f"the loads that ran at once needed {nodes} nodes, so all of them were slowed.",
            wanted=f"the running loads never need more than the warehouse's {NODES} nodes.",
        )


def _costs_of_shortcuts(record: Record) -> list[str]:
    """An answer can meet the three requirements in this run without a pool for each class."""
    costs = []
    sizes = {resize.pool: resize.slots for resize in record.resizes}
    if "default_pool" in warehouse_judging.pools_of(record, "light"):
        costs.append(
            "Your reports ran in `default_pool`, which has two disadvantages. Many reports at once "
            "can take all of Airflow's worker processes. And in an incident, you cannot limit the "
            f"reports without limiting unrelated tasks. A pool such as `{READ_POOL}` fixes both."
        )
    changes = {(q.dag_id, q.task_id) for q in record.warehouse.queries if q.kind == "ddl"}
    tries = [each for each in record.tries if (each.dag_id, each.task_id) in changes]
    if not all(0 < sizes[each.pool] < 2 * each.pool_slots for each in tries):
        costs.append(
            "Your table changes are in a pool that has room for two of them. They ran one at a "
            "time in this run, but a change from another DAG would not wait for them in Airflow. "
            "With a pool of 1 slot, the changes of all DAGs run one at a time."
        )
    return costs


def split_the_classes(context: CheckContext) -> str:
    context.lab.warehouse.configure(size="M")
    rival = warehouse_judging.save_rival(context, "finance_loads", loads=5)
    tables = shop_data.tables(context.random, 9)
    conf = {"loads": tables[:3], "reports": tables[3:7], "changes": tables[7:]}
    record = context.run_to_success([rival, "shop_day"], conf)
    return judge_split_the_classes(record, conf)


def judge_split_the_classes(record: Record, conf: Mapping[str, Sequence[str]]) -> str:
    verbs = {"loads": "MERGE INTO", "reports": "SELECT * FROM", "changes": "ALTER TABLE"}
    wanted = [f"{verb} {table}" for key, verb in verbs.items() for table in conf[key]]
    warehouse_judging.require_statements(record, "shop_day", wanted)
    _require_full_speed(record)
    queries = record.warehouse.queries
    if (latest := max(q.started or 0 for q in queries if q.kind == "light")) > 1:
        raise NotYet(
            seen=f"a report did not start until minute {latest:g}.",
            wanted="every report starts within 1 minute.",
        )
    if history.peak_running([query for query in queries if query.kind == "ddl"]) > 1:
        raise NotYet(
            seen="two table changes held query slots at once, while one waited for the other.",
            wanted="only one table change is in the warehouse at a time.",
        )
    warehouse_judging.require_done_by(record, 25)
    seen = (
        "All 8 loads, yours and finance's, ran at full speed and were done within 25 minutes. "
        "No report waited for more than a minute, and the table changes ran one at a time."
    )
    return "\n".join([seen, *_costs_of_shortcuts(record)])


def late_month_end(context: CheckContext) -> str:
    context.lab.warehouse.configure(size="M")
    # Some of these must still wait when the ledgers are done, in case the archives run next.
    rival = warehouse_judging.save_rival(context, MONTH_END_RIVAL, loads=12, priority=12)
    tables = shop_data.tables(context.random, 4)
    conf = {"ledgers": tables[:2], "archives": tables[2:]}
    record = context.run_to_success([rival, "month_end"], conf)
    return judge_late_month_end(record, conf)


def judge_late_month_end(record: Record, conf: Mapping[str, Sequence[str]]) -> str:
    ledgers = [f"MERGE INTO {table}" for table in conf["ledgers"]]
    archives = [f"COPY INTO {table}" for table in conf["archives"]]
    report = "SELECT * FROM month_end"
    warehouse_judging.require_statements(record, "month_end", [*ledgers, *archives, report])
    _require_full_speed(record)
    warehouse_judging.require_etl_pool(record, NODES)
    started = {query.statement: query.started or 0 for query in record.warehouse.queries}
    if (latest := max(started[ledger] for ledger in ledgers)) > 10:
        raise NotYet(
            seen=f"the last ledger did not start to load until minute {latest:g}.",
            wanted="the ledger loads get the first pool slots that become free, at minute 10.",
        )
    if started[report] != 20:
        raise NotYet(
            seen=f"the report started at minute {started[report]:g}.",
            wanted="the report starts when the ledgers are loaded, at minute 20.",
        )
    theirs = max(q.started or 0 for q in record.warehouse.queries if q.dag_id == MONTH_END_RIVAL)
    if min(started[archive] for archive in archives) < theirs:
        raise NotYet(
            seen="an archive load took a pool slot that one of finance's loads was waiting for.",
            wanted="only the urgent loads go before finance's loads.",
        )
    warehouse_judging.require_done_by(record, 40)
    return (
        "The ledger loads got the first free pool slots, and the report started at minute 20. "
        "The archive loads delayed none of finance's loads."
    )


def honest_slots(context: CheckContext) -> str:
    context.lab.warehouse.configure(size="M", large_tables=LARGE_TABLES)
    rival = warehouse_judging.save_rival(context, "finance_night", loads=4)
    tables = shop_data.tables(context.random, 3)
    record = context.run_to_success(["web_night", rival], {"small_tables": tables})
    return judge_honest_slots(record, tables)


def judge_honest_slots(record: Record, small_tables: Sequence[str]) -> str:
    wanted = [f"MERGE INTO {table}" for table in (*LARGE_TABLES, *small_tables)]
    warehouse_judging.require_statements(record, "web_night", wanted)
    _require_full_speed(record)
    if (busy := history.first_slack(record.warehouse.queries, NODES)) is not None:
        raise NotYet(
            seen=f"a load had to wait, with only {busy} of {NODES} nodes in use.",
            wanted="no load waits while the warehouse has enough free nodes for it.",
        )
    judging.require_size(record, ETL_POOL, NODES)
    judging.require_exact(record)
    return "Every load ran at full speed, and none waited while enough nodes were free."


EXERCISES = [
    DagExercise(
        name="split_the_classes",
        dag_id="shop_day",
        procedure=split_the_classes,
        starter_pools={ETL_POOL: 8},
        minutes=8,
        hints=(
            "Work on one requirement at a time. What limits each class: the nodes, the query "
            "slots, or the rule that only one table change runs at a time?",
            "Your loads and finance's loads use the same 4 nodes, so they belong in one pool. If "
            "the reports stay in that pool, what must they wait for?",
            f"Give `{ETL_POOL}` 4 slots. Move `report` to `{READ_POOL}`, with 16 slots. Move "
            "`change` to `warehouse_shop_ddl`, with 1 slot.",
        ),
        lesson="The reports needed two changes. Outside the ETL pool, they do not wait behind the "
        "loads in Airflow. And the ETL pool is now too small to fill the warehouse, so some query "
        "slots stay free for the reports.",
    ),
    DagExercise(
        name="late_month_end",
        dag_id="month_end",
        procedure=late_month_end,
        starter_pools={ETL_POOL: 4},
        minutes=7,
        hints=(
            'Plot the run with `lab.check("late_month_end", force=True).run.timeline()`. Which '
            "task has a long light grey bar? Is that the task with the high priority?",
            "Priority matters only between tasks that wait for a pool slot at the same moment. "
            "Compare the `priority_weight` of `load_ledger` with that of finance's loads.",
            "Set `priority_weight=100` on `load_ledger`. Do not change `archive`.",
        ),
        lesson="With `absolute`, every task that an urgent result depends on needs its own high "
        "priority. The other fix is the default rule, `downstream`, which adds the report's 100 "
        "to the ledger loads. Do not raise the priority of the whole DAG. Finance would then "
        "raise its priorities too.",
    ),
    DagExercise(
        name="honest_slots",
        dag_id="web_night",
        procedure=honest_slots,
        starter_pools={ETL_POOL: 4},
        minutes=6,
        hints=(
            "The query history has a column `nodes`. Compare it with each task's `pool_slots`.",
            "There are two mistakes. If `pool_slots` is too small, the other loads become slow. "
            "If it is too large, the other loads wait for no reason.",
            "Give `page_views` 3 pool slots, and give `sessions` 2.",
        ),
        lesson="Only the warehouse's query history shows these two numbers. The correct value has "
        "one disadvantage: a load of 3 slots in a pool of 4 often runs last, as in section 4.",
    ),
]
