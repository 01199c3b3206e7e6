"""Lab 04's exercises. Each is judged on the connections that were held, and the rows left."""

from collections import Counter
from collections.abc import Mapping, Sequence

from labkit._course.checking import judging, shop_data
from labkit._course.checking.check_context import CheckContext
from labkit._course.exercise import DagExercise
from labkit._course.verdict import NotYet
from labkit._evidence.record import Record
from labkit._resources.databases import connections

Row = tuple[object, ...]

#: PgBouncer's pool_size for each database.
SIZES = {"users": 4, "analytics": 6}
POOLS = {database: f"postgres_{database}_shared" for database in SIZES}
REPLICA, REPLICA_POOL, REPLICA_SIZE = "orders_replica", "postgres_replica_read", 20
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
_REVENUES = "SELECT day::text, sum(total)::bigint FROM orders GROUP BY day"
_REPORTED = "SELECT day::text, revenue FROM day_totals"


def _save_rival(context: CheckContext, dag_id: str, readers: Mapping[str, int]) -> str:
    """Save the marketing team's DAG. `readers` has the number of tasks for each database."""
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
            seen=f"{queue[1]} clients waited in PgBouncer for `{queue[0]}`. Each waiting task "
            "kept a worker process busy.",
            wanted="every task gets its connections without waiting in PgBouncer.",
        )


def _require_counted(record: Record, pools: Mapping[str, str] = POOLS) -> None:
    """A limit on a task or a DAG can make one run right, while the pool's count is still wrong."""
    tries = {each.identity: each for each in record.tries}
    held = Counter((each.database, each.identity, each.wave) for each in record.connections)
    for (database, identity, _), count in held.items():
        task, pool = tries[identity], pools.get(database)
        if pool and task.pool != pool:
            raise NotYet(
                seen=f"`{task.task_id}` used `{database}` from outside `{pool}`.",
                wanted="that pool counts every connection, because other DAGs rely on it.",
            )
        if count > task.pool_slots:
            raise NotYet(
                seen=f"`{task.task_id}` held {count} connections at once, and took "
                f"{task.pool_slots} of the pool's slots. So the tasks of other DAGs can start "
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
            wanted="no task waits while its database has a free connection.",
        )
    for database, size in SIZES.items():
        judging.require_size(record, POOLS[database], size)
    _require_counted(record)
    return "Every row was written. All connections were used, and no task waited in PgBouncer."


def stop_the_runaway(context: CheckContext) -> str:
    context.start_afresh()
    good = [*shop_data.trading_days(context.random, 2), "2026-03-15"]
    month_end = context.random.choice(["2026-01-31", "2026-02-28", "2026-03-31", "2026-04-30"])
    days = context.random.sample([*good, month_end], 4)
    record = context.run_to_the_end([("reconcile_days", {"days": days})])
    # This comes first, because a query that is still running ends by itself after 40 seconds.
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
        raise NotYet(
            seen="the runaway query ran for its full 40 seconds.", wanted="a timeout stops it."
        )
    judging.require_each_once(reconciled, good, "normal days")
    if not month_end_tried:
        raise NotYet(
            seen="the month's last day was never tried.",
            wanted="every day is tried. Next time, a different day may be the slow one.",
        )
    if record.state != "failed":
        raise NotYet(
            seen="the run succeeded, although a day was not reconciled.",
            wanted="the task of the runaway query fails, so that someone is alerted.",
        )


def judge_stop_the_runaway(*, errors: Sequence[str], timeouts_left_behind: bool) -> str:
    """`errors` has the exception of each failed try."""
    if any(error.startswith("AirflowTaskTimeout") for error in errors):
        raise NotYet(
            seen="`execution_timeout` expired first. With that timeout, only the task's own "
            "process can cancel the query. A process that has been killed cannot do that.",
            wanted="a timeout in Postgres cancels the query before the task's timeout expires.",
        )
    if timeouts_left_behind:
        raise NotYet(
            seen="your `statement_timeout` is still set on PgBouncer's connections, or on the "
            "role that all DAGs share. The next DAG will inherit it.",
            wanted="a timeout that ends with your transaction.",
        )
    return (
        "The normal days were reconciled, the runaway query was cancelled, and no setting remains."
    )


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
            wanted=f"all {size}, when no other DAG is using the database.",
        )
    judging.require_size(record, POOLS["analytics"], size)
    return f"Every total was copied, on all {size} connections, and no task waited in PgBouncer."


def report_from_scratch(context: CheckContext) -> str:
    context.start_afresh()
    days = shop_data.trading_days(context.random, SIZES["analytics"] + 1)
    revenues = [row for row in context.rows(_REVENUES, database="orders") if row[0] in days]
    record = context.run_to_success(["revenue_report"], {"days": days})
    judge_report(record, revenues, reported=context.rows(_REPORTED, database="analytics"))
    context.run_to_success(["revenue_report"], {"days": days[:1]})
    return judge_second_report(revenues, reported=context.rows(_REPORTED, database="analytics"))


def judge_report(record: Record, revenues: Sequence[Row], *, reported: Sequence[Row]) -> None:
    """Each row is a day and its revenue."""
    size = SIZES["analytics"]
    judging.require_each_once(reported, revenues, "daily revenues")
    if on_primary := [each for each in record.connections if each.database == "orders"]:
        raise NotYet(
            seen=f"`{on_primary[0].task_id}` connected to the primary server of `orders`.",
            wanted=f"every read of `orders` uses `{REPLICA}`.",
        )
    _require_no_queue(record)
    judging.require_exact(record)
    _require_counted(record, POOLS | {REPLICA: REPLICA_POOL})
    judging.require_size(record, POOLS["analytics"], size)
    judging.require_size(record, REPLICA_POOL, REPLICA_SIZE)
    writers = [each for each in record.connections if each.database == "analytics"]
    if (peak := connections.peak(writers)) < size:
        raise NotYet(
            seen=f"your tasks used at most {peak} of the {size} connections to `analytics`.",
            wanted=f"{size} days are written at the same time.",
        )


def judge_second_report(revenues: Sequence[Row], *, reported: Sequence[Row]) -> str:
    """`reported` has the table's rows after a second run for one of the days."""
    if len(reported) != len(revenues):
        raise NotYet(
            seen=f"after a second run for one day, `day_totals` had {len(reported)} "
            f"{'row' if len(reported) == 1 else 'rows'} for the {len(revenues)} days.",
            wanted="a run replaces the rows of its own days, and keeps all other rows.",
        )
    judging.require_each_once(reported, revenues, "daily revenues")
    return "Each day has one correct row, also after a second run. Every connection was in a pool."


EXERCISES = [
    DagExercise(
        name="pool_per_database",
        dag_id="nightly_sync",
        procedure=pool_per_database,
        starter_pools=dict.fromkeys(POOLS.values(), 20),
        hints=(
            'Run `lab.sql("SHOW DATABASES", database="pgbouncer")`, and read `pool_size`.',
            "The pools limit only the tasks that name them. Which pool are your tasks in?",
            "Give `postgres_users_shared` 4 slots, and `postgres_analytics_shared` 6. Put "
            "`unsubscribe` in the first pool, and `total` in the second.",
        ),
        lesson="One pool of 10 for both databases would not work. It would allow 10 tasks on the "
        "database that has 4 connections. A pool can represent only one limit.",
        minutes=7,
    ),
    DagExercise(
        name="stop_the_runaway",
        dag_id="reconcile_days",
        procedure=stop_the_runaway,
        hints=(
            "`execution_timeout` ends the task. Which program can still end the query after that?",
            "Set Postgres's timeout in the same transaction as the query. It must be longer than "
            "the 2 seconds of a normal day. Which of the two timeouts must expire first?",
            "Pass `run` a list that begins with `\"SET LOCAL statement_timeout = '4s'\"`, and "
            "raise `execution_timeout` to 30 seconds.",
        ),
        lesson="The task now fails because its query was cancelled. So its slot and its "
        "connection become free together, and a retry does not add a second query.",
        minutes=7,
    ),
    DagExercise(
        name="two_connections",
        dag_id="copy_totals",
        procedure=two_connections,
        starter_pools={POOLS["analytics"]: 6},
        hints=(
            "One slot of the pool represents one connection. How many connections does `copy` "
            "hold at the same time?",
            "A pool of 3 would also halve the marketing team's share. Either make the task take "
            "more slots, or make it use fewer connections.",
            "Give `copy` `pool_slots=2`. Or read with `get_records`, which closes its connection "
            "before you write.",
        ),
        lesson="Airflow gives a task all its slots together, or none. PgBouncer gives out "
        "connections one at a time, which made the deadlock possible.",
        minutes=7,
    ),
    DagExercise(
        name="report_from_scratch",
        dag_id="revenue_report",
        procedure=report_from_scratch,
        hints=(
            "A task can be in only one pool, and this DAG uses two databases. How many tasks does "
            "each day need?",
            'Let one task return `params["days"]`. Map a task that reads over that list. Map a '
            "task that writes over the results. What must the write do if the day has a row?",
            "Put the read in `postgres_replica_read`, and return the day with its revenue. Put the "
            "write in `postgres_analytics_shared`. Pass `run` a list with a `DELETE` for the day "
            "and then the `INSERT`, so that both are in one transaction.",
        ),
        lesson="A task has only one pool, so use one task for each database. If runs can overlap, "
        "also add a unique key on the day, and write with an upsert: `INSERT … ON CONFLICT`.",
        minutes=15,
    ),
]
