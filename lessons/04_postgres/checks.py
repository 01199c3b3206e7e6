"""Lab 04's exercises. Each is judged on the connections that were held, and the rows left."""

from collections import Counter
from collections.abc import Mapping, Sequence

from labkit._course.checking import judging, shop_data
from labkit._course.checking.check_context import CheckContext
from labkit._course.exercise import DagExercise
from labkit._course.verdict import NotYet
from labkit._evidence.record import Record
from labkit._resources.databases import connections

#: PgBouncer's pool_size for each database.
SIZES = {"users": 4, "analytics": 6}
POOLS = {database: f"postgres_{database}_shared" for database in SIZES}
_TABLES = {"users": "customers", "analytics": "sales"}

_UNSUBSCRIBED = "SELECT id FROM customers WHERE NOT newsletter"
#: For each row of `day_totals`: its day, or NULL if its total is wrong.
_TOTALLED = """
    SELECT CASE WHEN revenue = (SELECT sum(amount) FROM sales WHERE day = day_totals.day)
                THEN day::text END
    FROM day_totals"""
_ACTIVE = "SELECT pid FROM pg_stat_activity WHERE usename = 'analytics_etl' AND state = 'active'"
_RECONCILED = "SELECT day::text FROM reconciled"
_MONTH_END_TRIED = "SELECT is_called FROM lab.month_ends_tried"


def _save_rival(context: CheckContext, dag_id: str, readers: Mapping[str, int]) -> str:
    """Save a DAG of marketing's, with so many tasks that read each database."""
    tasks = {name: (POOLS[name], _TABLES[name], count) for name, count in readers.items()}
    source = f"""
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task


@task
def read(database, table):
    PostgresHook(database).get_first(f"SELECT count(*) FROM {{table}}")


@dag
def {dag_id}():
    for name, (pool, table, count) in {tasks}.items():
        read.override(task_id=name, pool=pool).partial(database=name).expand(table=[table] * count)


{dag_id}()
"""
    return context.save_rival(dag_id, source)


def _column(context: CheckContext, database: str, query: str) -> list[object]:
    return context.lab.sql(query, database=database).iloc[:, 0].tolist()


def _require_no_queue(record: Record) -> None:
    if queue := connections.peak_waiting(record.connections):
        raise NotYet(
            seen=f"{queue[1]} clients waited in PgBouncer for `{queue[0]}`, each on a worker.",
            wanted="every task gets its connections at once.",
        )


def _require_counted(record: Record) -> None:
    """A limit on a task or a DAG can get one run right, and the pool still counts wrongly."""
    tries = {each.identity: each for each in record.tries}
    held = Counter((each.database, each.identity, each.wave) for each in record.connections)
    for (database, identity, _), count in held.items():
        task, pool = tries[identity], POOLS.get(database)
        if pool and task.pool != pool:
            raise NotYet(
                seen=f"`{task.task_id}` used `{database}` from outside `{pool}`.",
                wanted="that pool counts every connection, since other DAGs rely on it.",
            )
        if count > task.pool_slots:
            raise NotYet(
                seen=f"`{task.task_id}` held {count} connections at once, and took "
                f"{task.pool_slots} of the pool's slots. So the pool can admit other DAGs' tasks "
                "when no connection is free.",
                wanted="one slot for each connection that a task holds.",
            )


def pool_per_database(context: CheckContext) -> str:
    context.start_afresh()
    rival = _save_rival(context, "marketing_reads", SIZES)
    customers = shop_data.customers(context.random, 5)
    days = shop_data.trading_days(context.random, 7)
    record = context.run_to_success(["nightly_sync", rival], {"customers": customers, "days": days})
    return judge_pool_per_database(
        record,
        customers,
        days,
        unsubscribed=_column(context, "users", _UNSUBSCRIBED),
        totalled=_column(context, "analytics", _TOTALLED),
    )


def judge_pool_per_database(
    record: Record,
    customers: Sequence[int],
    days: Sequence[str],
    *,
    unsubscribed: Sequence[object],
    totalled: Sequence[object],
) -> str:
    judging.require_each_once(unsubscribed, customers, "changes to customers")
    judging.require_each_once(totalled, days, "daily totals")
    _require_no_queue(record)
    judging.require_exact(record)
    if slack := connections.first_slack(record.connections, SIZES):
        late, in_use = slack
        raise NotYet(
            seen=f"a task had to wait while only {in_use} of the {SIZES[late.database]} "
            f"connections to `{late.database}` were in use.",
            wanted="no task waits while its database has a connection free.",
        )
    for database, size in SIZES.items():
        judging.require_size(record, POOLS[database], size)
    _require_counted(record)
    return "Every row was written. Both databases were kept full, and nobody waited in PgBouncer."


def stop_the_runaway(context: CheckContext) -> str:
    context.start_afresh()
    good = [*shop_data.trading_days(context.random, 2), "2026-03-15"]
    month_end = context.random.choice(["2026-01-31", "2026-02-28", "2026-03-31", "2026-04-30"])
    days = context.random.sample([*good, month_end], 4)
    record = context.run_to_the_end([("reconcile_days", {"days": days})])
    # First, and at once: a query that was left running ends by itself after 40 seconds.
    judge_queries_ended(active=len(_column(context, "analytics", _ACTIVE)))
    judge_reconciled_days(
        record,
        good,
        month_end,
        reconciled=_column(context, "analytics", _RECONCILED),
        month_end_tried=_column(context, "analytics", _MONTH_END_TRIED) == [True],
    )
    # Last: each error costs a request for a log, and the search for timeouts needs every one
    # of PgBouncer's connections to be free.
    return judge_stop_the_runaway(
        errors=[context.error(each) for each in record.tries if each.state == "failed"],
        timeouts_left_behind=context.timeouts_left_behind("analytics", SIZES["analytics"]),
    )


def judge_queries_ended(*, active: int) -> None:
    """`active` counts the tasks' queries that Postgres was running when the run had ended."""
    if active:
        raise NotYet(
            seen="the run had ended, and Postgres was still running one of its queries.",
            wanted="the query ends with its task.",
        )


def judge_reconciled_days(
    record: Record,
    good: Sequence[str],
    month_end: str,
    *,
    reconciled: Sequence[object],
    month_end_tried: bool,
) -> None:
    if month_end in reconciled:
        raise NotYet(seen="the runaway ran for all its 40 seconds.", wanted="it is stopped.")
    judging.require_each_once(reconciled, good, "good days")
    if not month_end_tried:
        raise NotYet(
            seen="the month's last day was never tried.",
            wanted="every day is tried. Next time, the runaway will be another.",
        )
    if record.state != "failed":
        raise NotYet(
            seen="the run succeeded, although a day was not reconciled.",
            wanted="the runaway's task fails, so that someone hears of it.",
        )


def judge_stop_the_runaway(*, errors: Sequence[str], timeouts_left_behind: bool) -> str:
    """`errors` has the exception of each failed try."""
    if any(error.startswith("AirflowTaskTimeout") for error in errors):
        raise NotYet(
            seen="`execution_timeout` came first. After that, only the task's own process can "
            "cancel the query, and a process that has been killed cannot.",
            wanted="a limit in the server cancels the query before the task's timeout.",
        )
    if timeouts_left_behind:
        raise NotYet(
            seen="your `statement_timeout` is still set on PgBouncer's connections, or on the "
            "role that all DAGs share. The next DAG will inherit it.",
            wanted="a timeout that ends with your transaction.",
        )
    return "The good days were reconciled, the runaway was cancelled, and nothing was left behind."


def two_connections(context: CheckContext) -> str:
    context.start_afresh()
    days = shop_data.trading_days(context.random, 6)
    rival = _save_rival(context, "marketing_sales", {"analytics": 3})
    record = context.run_to_success(["copy_totals", rival], {"days": days})
    return judge_two_connections(record, days, totalled=_column(context, "analytics", _TOTALLED))


def judge_two_connections(
    record: Record, days: Sequence[str], *, totalled: Sequence[object]
) -> str:
    size = SIZES["analytics"]
    judging.require_each_once(totalled, days, "daily totals")
    _require_no_queue(record)
    judging.require_exact(record)
    _require_counted(record)
    own = [each for each in record.connections if each.dag_id == "copy_totals"]
    if (peak := connections.peak(own)) < size:
        raise NotYet(
            seen=f"your tasks never used more than {peak} connections at once.",
            wanted=f"all {size}, when they have the database to themselves.",
        )
    judging.require_size(record, POOLS["analytics"], size)
    return f"Every total was copied, on all {size} connections, and nobody waited in PgBouncer."


EXERCISES = [
    DagExercise(
        name="pool_per_database",
        dag_id="nightly_sync",
        procedure=pool_per_database,
        starter_pools=dict.fromkeys(POOLS.values(), 20),
        hints=(
            'Run `lab.sql("SHOW DATABASES", database="pgbouncer")`, and read `pool_size`.',
            "Sizing the pools holds marketing's tasks. Which pool are yours in?",
            "Size `postgres_users_shared` to 4 and `postgres_analytics_shared` to 6. Put "
            "`unsubscribe` in the first and `total` in the second.",
        ),
        lesson="One pool of 10 for both would not do: it would let 10 tasks at the database that "
        "has 4 connections. A pool can stand for only one limit.",
    ),
    DagExercise(
        name="stop_the_runaway",
        dag_id="reconcile_days",
        procedure=stop_the_runaway,
        hints=(
            "`execution_timeout` ends the task. Who is in a position to end the query?",
            "Set the server's limit in the same transaction as the query, above the 2 seconds "
            "that a good day can take. Which of the two timeouts has to come first?",
            "Pass `run` a list that begins with `\"SET LOCAL statement_timeout = '4s'\"`, and "
            "raise `execution_timeout` to 30 seconds.",
        ),
        lesson="The task now fails because its query was cancelled, so its slot and its "
        "connection come free together, and a retry would replace the query, not join it.",
    ),
    DagExercise(
        name="two_connections",
        dag_id="copy_totals",
        procedure=two_connections,
        starter_pools={POOLS["analytics"]: 6},
        hints=(
            "What does one slot of the pool stand for, and how many of those does `copy` hold "
            "at its worst moment?",
            "Shrinking the pool to 3 would halve marketing's share too. Either tell the pool "
            "the truth about this task, or change the truth.",
            "Give `copy` `pool_slots=2`. Or read with `get_records`, which closes its connection "
            "before you write.",
        ),
        lesson="Airflow grants a task's slots all at once or not at all. PgBouncer grants "
        "connections one by one, and that is what allowed the deadlock.",
    ),
]
