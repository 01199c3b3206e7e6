# %% [markdown]
# # 04 · Postgres and PgBouncer
#
# **Friday, 02:30.** A nightly job marks orders as shipped. Tonight it has missed the orders of some customers, and they are not
# the same customers as yesterday. The database was almost idle: its CPU stayed below 10%.
#
# But CPU is not the only limit. A database limits its **connections**, because each connection is a process on its server.
# Every Airflow task is a separate process, and opens its own connections.
#
# **Core: 40 minutes.** You will:
#
# - run more tasks than the database has connections, with and without PgBouncer;
# - choose Airflow pools for the reads and writes of a database;
# - set a timeout for a long query.
#
# **Going further: 45 minutes.** Replicas, partitions, tasks with two connections, sessions, Airflow's own connections, and a DAG that you write from an empty cell.
#
# Postgres, PgBouncer, the rows and the errors are real. The tables are small, so the queries would end too quickly to overlap. The lab therefore pauses each
# transaction at its first row. When the scheduler cannot start any more tasks, the lab lets those transactions continue. Each such round is a **wave**.

# %%
import pandas as pd

import labkit

lab = labkit.start("postgres")

# %% [markdown]
# ## 1. More tasks than connections
#
# The Airflow connection `orders_direct` goes directly to the database `orders`. It logs in as the *role* (the Postgres user)
# `orders_etl`, which has a limit of 24 connections.

# %%
# %%dag ship_direct
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task


@dag(max_active_tasks=32)
def ship_direct():
    @task
    def ship(customer):
        sql = "UPDATE orders SET status = 'shipped' WHERE customer_id = %s"
        PostgresHook("orders_direct").run(sql, parameters=[customer])

    ship.expand(customer=list(range(1, 33)))


ship_direct()

# %%
lab.predict("direct_connections")

# %% anchor="out-of-connections"
run = lab.run("ship_direct")

print(run.tries.state.value_counts().to_dict())
print(run.errors.error.str.extract("(FATAL: .*)")[0].unique().tolist())
run.timeline(limit=24)
lab.explain("direct_connections", (run.tries.state == "failed").sum())

# %% [markdown] explains="direct_connections"
# The tasks that connect last fail, so they are different each night. Retries would hide the failures, but the job would still reach the limit.
#
# This limit protects the shop. Without it, the job could use up `max_connections`, the limit for all clients together.
# The shop's next connection would then fail with `remaining connection slots are reserved …`, because Postgres keeps the last few connections for superusers.
# When those are also in use, the error is `sorry, too many clients already`.
#
# Do not calculate Airflow's share of the connections from the size of the server. Amazon RDS sets the default `max_connections` from the memory: about one for each 9.5 MB, up to 5,000
# (from its documentation, not measured). That number does not say how many queries the server can run well at once. Run `SHOW max_connections`, and agree on Airflow's share with the database's owner.

# %% [markdown]
# ### Find it with Airflow's own tools
#
# Open the UI (`lab.ui()` shows the address and the password). Choose **Dags**, then `ship_direct`, and read its **Overview** tab. The text below says what to look for.

# %% [markdown] folded=true
# Under **Recent Failed Task Logs**, choose **Wrap**, and then **Show Logs**. Find the line with `OperationalError`. The text after `FATAL` is the message from Postgres.
#
# ![The Overview tab of ship_direct, with the log of a failed task. The error says: too many connections for role orders_etl.](../lessons/04_postgres/images/failed_task_log.png)
#
# The message names the limit. `for role` means the role's limit, and `for database` means the database's limit. Both `remaining connection slots` and `too many clients already` mean `max_connections`.

# %% [markdown]
# ## 2. Connect through PgBouncer
#
# PgBouncer is a *connection pooler*. It accepts many **client connections**, and shares a few **server connections** to Postgres among them. In
# *transaction mode*, a client has a server connection only during a transaction. The setting `pool_size` limits the server connections.
#
# The Airflow connection `orders` goes through PgBouncer, with a `pool_size` of 20. The job is otherwise the same.

# %%
# %%dag ship_bounced
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task


@dag(max_active_tasks=32)
def ship_bounced():
    @task
    def ship(customer):
        sql = "UPDATE orders SET status = 'shipped' WHERE customer_id = %s"
        PostgresHook("orders").run(sql, parameters=[customer])

    ship.expand(customer=list(range(1, 33)))


ship_bounced()

# %% [markdown]
# A second DAG starts just after the job. It uses no database.

# %%
# %%dag send_receipts
from airflow.sdk import dag, task


@dag
def send_receipts():
    @task
    def send():
        print("Receipts sent.")

    send()


send_receipts()

# %%
lab.predict("other_dag")

# %% [markdown]
# PgBouncer has a *console*: a database named `pgbouncer`, which answers `SHOW` commands. The next cell runs `SHOW POOLS` there, during the first wave. `sv_active` counts the server connections in use,
# and `cl_waiting` counts the clients that wait for one.

# %% anchor="waiting-in-pgbouncer"
run = lab.trigger("ship_bounced", "send_receipts")
pools = lab.sql("SHOW POOLS", database="pgbouncer")
orders = pools.query("user == 'orders_etl' and database == 'orders'")
print(orders[["sv_active", "cl_waiting"]].to_dict("records"))
print(lab.why(run).set_index("dag_id").detail.to_dict())
receipts = run.tries.query("dag_id == 'send_receipts'").state.max()

run.wait()
print("at the end:", run.state)
run.timeline(limit=20)
lab.explain("other_dag", receipts)

# %% [markdown] explains="other_dag"
# The brown area shows the 12 tasks that wait in PgBouncer. In the upper panel, their bars have the same colour as the others, because Airflow shows them all as `running`.
#
# The database is safe, but every other DAG is delayed. The wait also has a limit. After `query_wait_timeout`, 120 seconds by default,
# PgBouncer disconnects the client. So with queries that take minutes, tasks would fail again.

# %% [markdown] folded=true
# ### All the limits together
#
# ![Six nested limits. From the inside: an Airflow pool of 20, PgBouncer's 500 client connections and 20 server connections, the role's 24 connections, the database with no limit, and the server's 100 connections.](../lessons/04_postgres/images/connection_limits.svg)
#
# Read the boxes from the inside out: a task must pass limits 1 to 6. A direct connection skips limits 2 and 3. Limit 2 is large, because a client connection to PgBouncer is cheap.
# The right column says what happens at each limit. The job reached limit 4 in section 1, and limit 3 in this section.
#
# The Airflow pool is the best place to wait, because a task that waits there uses no worker process. The next section adds that pool.

# %% [markdown]
# ## 3. Add an Airflow pool
#
# Give the tasks an [Airflow pool](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/pools.html) of 20 slots, the same as PgBouncer's `pool_size`.
# Two DAGs share the pool: `ship` writes, and `takings` reads the revenue of each day.

# %%
# %%dag ship
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task

POOL = "postgres_orders_shared"


@dag(max_active_tasks=32)
def ship():
    @task(pool=POOL)
    def write(customer):
        sql = "UPDATE orders SET status = 'shipped' WHERE customer_id = %s"
        PostgresHook("orders").run(sql, parameters=[customer])

    write.expand(customer=list(range(1, 21)))


@dag
def takings():
    @task(pool=POOL)
    def read(day):
        sql = "SELECT sum(total)::float FROM orders WHERE day = %s"
        return PostgresHook("orders").get_first(sql, parameters=[f"2026-03-{day:02}"])[0]

    read.expand(day=list(range(1, 15)))


ship()
takings()

# %%
lab.predict("reads_in_one_pool")

# %% [markdown]
# `run.connections` lists the connections of each wave, from PgBouncer and from Postgres's view `pg_stat_activity`.

# %% anchor="writes-before-reads"
lab.pools.set("postgres_orders_shared", 20)
run = lab.run("ship", "takings")

print("clients that waited in PgBouncer:", (run.connections.state == "waiting").sum())
print(pd.crosstab(run.connections.task_id, run.connections.wave))
lab.explain("reads_in_one_pool", len(run.connections.query("task_id == 'read' and wave == 1")))

# %% [markdown] explains="reads_in_one_pool"
# The pool has fixed the problem of section 2: no client waits in PgBouncer. But with 2,000 writes, the reads could wait all night.
# This is *starvation*. To prevent it, give reads and writes one pool each.

# %% [markdown]
# ### Two pools
#
# Now run the same two DAGs with two pools. The writes have a pool of 6 slots, and the reads have a pool of 14.

# %%
# %%dag ship_split
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task


@dag(max_active_tasks=32)
def ship_split():
    @task(pool="postgres_orders_write")
    def write(customer):
        sql = "UPDATE orders SET status = 'shipped' WHERE customer_id = %s"
        PostgresHook("orders").run(sql, parameters=[customer])

    write.expand(customer=list(range(1, 21)))


@dag
def takings_split():
    @task(pool="postgres_orders_read")
    def read(day):
        sql = "SELECT sum(total)::float FROM orders WHERE day = %s"
        return PostgresHook("orders").get_first(sql, parameters=[f"2026-03-{day:02}"])[0]

    read.expand(day=list(range(1, 15)))


ship_split()
takings_split()

# %%
lab.predict("waves_of_writes")

# %%
lab.pools.set("postgres_orders_write", 6)
lab.pools.set("postgres_orders_read", 14)
run = lab.run("ship_split", "takings_split")

print(pd.crosstab(run.connections.task_id, run.connections.wave))
run.timeline(limit=20)
lab.explain("waves_of_writes", run.connections.query("task_id == 'write'").wave.nunique())

# %% [markdown] explains="waves_of_writes"
# All 14 reads ran in the first wave, and more writes would not change that. The later waves in the lower panel show the cost: 14 connections are unused
# while writes wait. Writers often compete for locks and for the disk, so fewer writers may not be much slower. Measure that on your database.
#
# You could give both pools 20 slots, so that either can use every connection. But when both are busy, the extra tasks wait in PgBouncer, as in section 2.
# PgBouncer's queue does not distinguish reads from writes. If reads must never wait for writes, the sum of the two sizes must be at most `pool_size`.

# %% [markdown]
# ## Exercise 1: a pool for each database
#
# `nightly_sync` writes to the databases `users` and `analytics`, through PgBouncer. **No task may wait in PgBouncer. No task may wait in Airflow while its
# database has a free connection.**
#
# The check also runs a DAG of the marketing team. That DAG reads both databases, in the pools `postgres_users_shared` and
# `postgres_analytics_shared`. Someone gave each of these pools 20 slots, the same as for `orders`. `SHOW DATABASES` in PgBouncer's console lists the real limits.
# You may change both cells below.

# %% starter="pool_per_database"
lab.pools.set("postgres_users_shared", 20)
lab.pools.set("postgres_analytics_shared", 20)

# %% starter="pool_per_database"
# %%dag nightly_sync
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task


@dag(params={"customers": [1, 2], "days": ["2026-03-01"]})
def nightly_sync():
    @task
    def listed(key, params):
        return params[key]

    @task
    def unsubscribe(customer):
        sql = "UPDATE customers SET newsletter = false WHERE id = %s"
        PostgresHook("users").run(sql, parameters=[customer])

    @task
    def total(day):
        sql = "INSERT INTO day_totals SELECT day, sum(amount) FROM sales WHERE day = %s GROUP BY 1"
        PostgresHook("analytics").run(sql, parameters=[day])

    unsubscribe.expand(customer=listed("customers"))
    total.expand(day=listed("days"))


nightly_sync()

# %% [markdown] proof="pool_per_database"
# The starter fails the check:

# %% proof="pool_per_database"
lab.check("pool_per_database", force=True)

# %% [markdown] answer="pool_per_database"
# Each Airflow pool gets the size of PgBouncer's pool. Each task names the pool of the database that it uses.

# %% answer="pool_per_database"
sizes = lab.sql("SHOW DATABASES", database="pgbouncer").set_index("name").pool_size
for name in ["users", "analytics"]:
    lab.pools.set(f"postgres_{name}_shared", sizes[name])
    print(name, sizes[name])

# %% answer="pool_per_database"
# %%dag nightly_sync
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task


@dag(params={"customers": [1, 2], "days": ["2026-03-01"]})
def nightly_sync():
    @task
    def listed(key, params):
        return params[key]

    @task(pool="postgres_users_shared")
    def unsubscribe(customer):
        sql = "UPDATE customers SET newsletter = false WHERE id = %s"
        PostgresHook("users").run(sql, parameters=[customer])

    @task(pool="postgres_analytics_shared")
    def total(day):
        sql = "INSERT INTO day_totals SELECT day, sum(amount) FROM sales WHERE day = %s GROUP BY 1"
        PostgresHook("analytics").run(sql, parameters=[day])

    unsubscribe.expand(customer=listed("customers"))
    total.expand(day=listed("days"))


nightly_sync()

# %% passes="pool_per_database"
lab.check("pool_per_database")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("pool_per_database")
# lab.check("pool_per_database", force=True).run.timeline()
# lab.solution("pool_per_database")

# %% [markdown]
# ## 4. A long query and a timeout
#
# This query takes a minute. Its task has an [`execution_timeout`](https://airflow.apache.org/docs/apache-airflow/stable/core-concepts/tasks.html#timeouts) of 2 seconds, and one retry.

# %%
# %%dag task_timeout
from datetime import timedelta

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task


@dag
def task_timeout():
    @task(execution_timeout=timedelta(seconds=2), retries=1, retry_delay=timedelta(0))
    def slow_report():
        PostgresHook("orders").run("SELECT pg_sleep(60)")

    slow_report()


task_timeout()

# %% [markdown]
# The helper `run_and_count` runs a DAG, and then counts the queries that Postgres is running.


# %% helper=true
# Helper: defines run_and_count(). Run it. You need not read it.
def run_and_count(dag_id):
    run = lab.run(dag_id)
    active = "SELECT pid FROM pg_stat_activity WHERE usename = 'orders_etl' AND state = 'active'"
    pools = lab.sql("SHOW POOLS", database="pgbouncer").query("user == 'orders_etl'")
    queries = len(lab.sql(active, database="orders"))

    print("errors:", run.errors.error.str.replace(r", PID: \d+", "", regex=True).tolist())
    print("server connections in use, in PgBouncer:", pools.sv_active.sum())
    print("queries running, in Postgres:", queries)
    return queries


# %%
lab.predict("after_the_timeout")

# %% anchor="query-outlives-task"
lab.explain("after_the_timeout", run_and_count("task_timeout"))

# %% [markdown] explains="after_the_timeout"
# A pool counts tasks, so it limits queries only if each query ends with its task. Here Airflow has freed the pool slot, and PgBouncer has dropped the connection. **Neither limit counts these queries,** and they keep their locks.
# Each retry adds one more query to a database that may already be overloaded.
#
# `execution_timeout` is a timer in the task's process: `airflow.sdk.execution_time.timeout:TimeoutPosix`. It raises an
# exception, and then Airflow calls the operator's **`on_kill()`** method. That is where an operator can cancel its remote work. By default the method does nothing.
# Neither `@task` nor `SQLExecuteQueryOperator` overrides it.

# %% [markdown]
# Now run the same query, timeout and retry with a custom operator.

# %%
# %%dag own_operator
from datetime import timedelta

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import BaseOperator, dag


class SlowReport(BaseOperator):
    connection = None

    def execute(self, context):
        # No `with` block: it would close the connection before on_kill could use it.
        self.connection = PostgresHook("orders").get_conn()
        self.connection.execute("SELECT pg_sleep(60)")
        self.connection.close()

    def on_kill(self):
        if self.connection:
            self.connection.cancel()


@dag(default_args={"retries": 1, "retry_delay": timedelta(0)})
def own_operator():
    SlowReport(task_id="slow_report", execution_timeout=timedelta(seconds=2))


own_operator()

# %% anchor="on-kill"
queries = run_and_count("own_operator")

# %% [markdown] folded=true
# The errors are the same, but `on_kill` has cancelled both queries. So read an operator's `on_kill` before you rely on `execution_timeout`.
#
# `on_kill` also runs when the task gets SIGTERM, for example when you mark it as failed. It cannot run after SIGKILL, or when the machine is lost.
# A timeout in Postgres works in those cases too.

# %% [markdown]
# The third version sets Postgres's own timeout, `statement_timeout`.

# %%
# %%dag server_timeout
from datetime import timedelta

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task


@dag
def server_timeout():
    @task(execution_timeout=timedelta(seconds=30), retries=1, retry_delay=timedelta(0))
    def slow_report():
        PostgresHook("orders").run(["SET LOCAL statement_timeout = '1s'", "SELECT pg_sleep(60)"])

    slow_report()


server_timeout()

# %% anchor="statement-timeout"
queries = run_and_count("server_timeout")

# %% [markdown] folded=true
# Postgres has cancelled both queries. **To stop a long query, set `statement_timeout` in Postgres.**
#
# The hook runs a list of statements in one transaction, and `SET LOCAL` lasts only for that
# transaction. Section 8 shows why that matters with PgBouncer. With `autocommit=True`, each statement is its own transaction, so the
# setting ends before the query starts.
#
# Also keep a longer `execution_timeout`, for a task that hangs outside Postgres.

# %% [markdown]
# ## Exercise 2: the runaway query
#
# `reconcile(day)` is quick on most days, and takes 2 seconds on the 15th. On the last day of a month it gets a bad query plan, and takes
# 40 seconds. That is the *runaway query*.
#
# **Run the query for each day in `params`, and stop the runaway query.** The task of that query must fail, and all the other tasks must
# succeed. Your limit must work even if the task's process is killed. After the run, no changed setting may remain in the database, its roles or its connections.

# %% starter="stop_the_runaway"
# %%dag reconcile_days
from datetime import timedelta

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task


@dag(params={"days": ["2026-03-01", "2026-03-15", "2026-03-31"]})
def reconcile_days():
    @task
    def days(params):
        return params["days"]

    @task(execution_timeout=timedelta(seconds=4))
    def reconcile(day):
        PostgresHook("analytics").run(f"SELECT reconcile('{day}')")

    reconcile.expand(day=days())


reconcile_days()

# %% [markdown] proof="stop_the_runaway"
# The starter fails the check:

# %% proof="stop_the_runaway"
lab.check("stop_the_runaway", force=True)

# %% [markdown] answer="stop_the_runaway"
# `statement_timeout` is longer than the slowest normal day. `execution_timeout` is much longer than `statement_timeout`, so Postgres cancels the query first.

# %% answer="stop_the_runaway"
# %%dag reconcile_days
from datetime import timedelta

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task


@dag(params={"days": ["2026-03-01", "2026-03-15", "2026-03-31"]})
def reconcile_days():
    @task
    def days(params):
        return params["days"]

    @task(execution_timeout=timedelta(seconds=30))
    def reconcile(day):
        limit = "SET LOCAL statement_timeout = '4s'"
        PostgresHook("analytics").run([limit, f"SELECT reconcile('{day}')"])

    reconcile.expand(day=days())


reconcile_days()

# %% passes="stop_the_runaway"
lab.check("stop_the_runaway")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("stop_the_runaway")
# lab.solution("stop_the_runaway")

# %% [markdown]
# This is the end of the core. If you stop here, first read **Take to production** at the end.
#
# # Going further
#
# ## 5. Read from a replica
#
# A *streaming replica* is a second server that receives the changes of the *primary* server, and *replays* (applies) them. It has its own connections, so it gets its own pool. The Airflow connection `orders_replica`
# goes through PgBouncer to a streaming replica of `orders`, with a `pool_size` of 20.
#
# This DAG changes an order on the primary. After that, it reads the order from both servers. It also tries a write on the replica.

# %%
# %%dag refund
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task

ON_PRIMARY = {"pool": "postgres_orders_write"}
ON_REPLICA = {"pool": "postgres_replica_read"}


@task
def write(conn_id, run_id=None):
    sql = "UPDATE orders SET status = %s WHERE id = 7"
    PostgresHook(conn_id).run(sql, parameters=[f"refunded by {run_id}"])


@task
def read(conn_id, run_id=None):
    [status] = PostgresHook(conn_id).get_first("SELECT status FROM orders WHERE id = 7")
    return "the new value" if run_id in status else "the old value"


@dag
def refund():
    write.override(task_id="write_primary", **ON_PRIMARY)("orders") >> [
        read.override(task_id="read_primary", **ON_PRIMARY)("orders"),
        read.override(task_id="read_replica", **ON_REPLICA)("orders_replica"),
        write.override(task_id="write_replica", **ON_REPLICA)("orders_replica"),
    ]


refund()

# %% [markdown]
# A replica falls behind when the primary writes a lot, for example while Airflow is busy. This delay is the *replication lag*. To make the lag certain, the experiment
# pauses the replay of changes on the replica during the run.

# %%
lab.predict("read_on_the_replica")

# %% anchor="stale-replica"
lab.pools.set("postgres_orders_write", 6)
lab.pools.set("postgres_replica_read", 20)
lab.sql("SELECT pg_wal_replay_pause()", database="orders_replica")
try:
    run = lab.run("refund")
finally:
    lab.sql("SELECT pg_wal_replay_resume()", database="orders_replica")

xcoms = "SELECT task_id, value FROM xcom WHERE run_id = %s ORDER BY 1"
returned = dict(lab.sql(xcoms, [run.tries.run_id[0]]).values)
states = dict(run.tries[["task_id", "state"]].values)
print("returned:", returned)
print("errors:", run.errors.set_index("task_id").error.to_dict())
lab.explain("read_on_the_replica", returned.get("read_replica", states.get("read_replica")))

# %% [markdown] explains="read_on_the_replica"
# The write on the replica fails with a clear error, so you will notice it. The stale read is more dangerous, because its task succeeds.
#
# Use the replica only if the data may be some minutes old. Use the primary for a task that checks or exports what the same run has written.

# %% [markdown]
# ## 6. Two runs that rebuild a partition
#
# The table `daily_sales` has one partition for each region. This DAG rebuilds both partitions. Each rebuild is one transaction, which deletes the region's
# 31 rows and inserts them again. Each region has its own pool.

# %%
# %%dag rebuild_sales
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task

REBUILD = [
    "DELETE FROM daily_sales WHERE region = %(region)s",
    """INSERT INTO daily_sales
       SELECT region, day, sum(amount) FROM sales WHERE region = %(region)s GROUP BY 1, 2""",
]


@task
def rebuild(region):
    PostgresHook("analytics").run(REBUILD, parameters={"region": region})


@dag
def rebuild_sales():
    for region in ["eu", "us"]:
        rebuild.override(task_id=region, pool=f"postgres_analytics_{region}")(region)


rebuild_sales()

# %%
lab.predict("rows_after_two_runs")

# %% [markdown]
# The next cell starts two runs together. It does that twice: first with pools of 2 slots, and then with pools of 1.

# %% anchor="overlapping-rebuilds"
count = "SELECT region, count(*) FROM daily_sales GROUP BY 1 ORDER BY 1"
rows = {}
for slots in [2, 1]:
    for region in ["eu", "us"]:
        lab.pools.set(f"postgres_analytics_{region}", slots)
    run = lab.run("rebuild_sales", "rebuild_sales")

    rows[slots] = dict(lab.sql(count, database="analytics").values)
    at_once = run.connections.groupby("wave").size().max()
    print(f"pools of {slots}: {run.state}, {at_once} writers at once, rows {rows[slots]}")

lab.explain("rows_after_two_runs", rows.get(2, {}).get("eu"))

# %% [markdown] explains="rows_after_two_runs"
# The rebuild is *idempotent*: you can repeat it, and the result is the same. That does not make it safe to overlap.
#
# A pool of 1 slot works as a lock. With one such pool for each partition, the two regions still run in parallel. No region has
# two writers, from this DAG or from any other DAG that uses the pool.
#
# All the instances of a mapped task have the same pool, so this DAG uses a loop. For hundreds of partitions, take a lock in the database
# instead. Begin the transaction with `SELECT pg_advisory_xact_lock(…)` on the partition's key. That works for every writer
# that takes the lock, inside or outside Airflow, and also for a query whose task has ended. With a pool or with a lock, also add a unique key.

# %% [markdown]
# ## 7. A task with two connections
#
# This task keeps a cursor open on one connection, and writes through a second connection. Many tasks that copy data do this. The database `users` has a `pool_size` of 4
# in PgBouncer, and its Airflow pool has 4 slots.

# %%
# %%dag clean_customers
from contextlib import closing

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task


@dag
def clean_customers():
    @task(pool="postgres_users_shared")
    def clean(customer):
        with closing(PostgresHook("users").get_conn()) as source:
            for row in source.execute("SELECT id FROM customers WHERE id = %s", [customer]):
                sql = "UPDATE customers SET region = lower(region) WHERE id = %s"
                PostgresHook("users").run(sql, parameters=row)

    clean.expand(customer=[1, 2, 3, 4])


clean_customers()

# %%
lab.predict("two_connections_each")

# %% anchor="two-connection-deadlock"
lab.pools.set("postgres_users_shared", 4)
run = lab.run("clean_customers")
state, last_wave = run.state, run.connections.query("wave == wave.max()")
run.stop()

print(pd.crosstab(last_wave.map_index, last_wave.state))
lab.explain("two_connections_each", state)

# %% [markdown] explains="two_connections_each"
# The table shows that each task holds one connection and waits for another. `lab.run` returned because it saw that no task could continue.
#
# Postgres never reports this deadlock. It sees only four clients that are `idle in transaction`. The clients wait in PgBouncer,
# which would disconnect them after 120 seconds, with `query_wait_timeout`. The deadlock happens only when such tasks hold all the server connections. So a test with a few tasks does not find it.

# %% [markdown]
# ## Exercise 3: two connections
#
# Each task of `copy_totals` uses two connections to `analytics`, which has a `pool_size` of 6. **Copy every total, and use all 6 connections. No task may wait in PgBouncer.**
#
# A DAG of the marketing team also reads `analytics`, in the same pool, with one connection for each task. So the pool must count every connection, whichever DAG starts first. There are two right answers.

# %% starter="two_connections"
lab.pools.set("postgres_analytics_shared", 6)

# %% starter="two_connections"
# %%dag copy_totals
from contextlib import closing

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task

READ = "SELECT day, sum(amount) FROM sales WHERE day = %s GROUP BY 1"
WRITE = "INSERT INTO day_totals VALUES (%s, %s)"


@dag(params={"days": ["2026-03-01", "2026-03-02"]})
def copy_totals():
    @task
    def days(params):
        return params["days"]

    @task(pool="postgres_analytics_shared")
    def copy(day):
        with closing(PostgresHook("analytics").get_conn()) as source:
            for row in source.execute(READ, [day]):
                PostgresHook("analytics").run(WRITE, parameters=row)

    copy.expand(day=days())


copy_totals()

# %% [markdown] proof="two_connections"
# The starter fails the check:

# %% proof="two_connections"
lab.check("two_connections", force=True)

# %% [markdown] answer="two_connections"
# One slot stands for one connection, so a task that holds two connections takes two slots. The other right answer uses one connection at a time: fetch the rows, close the
# connection, and then write.

# %% answer="two_connections"
# %%dag copy_totals
from contextlib import closing

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task

READ = "SELECT day, sum(amount) FROM sales WHERE day = %s GROUP BY 1"
WRITE = "INSERT INTO day_totals VALUES (%s, %s)"


@dag(params={"days": ["2026-03-01", "2026-03-02"]})
def copy_totals():
    @task
    def days(params):
        return params["days"]

    @task(pool="postgres_analytics_shared", pool_slots=2)
    def copy(day):
        with closing(PostgresHook("analytics").get_conn()) as source:
            for row in source.execute(READ, [day]):
                PostgresHook("analytics").run(WRITE, parameters=row)

    copy.expand(day=days())


copy_totals()

# %% passes="two_connections"
lab.check("two_connections")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("two_connections")
# lab.solution("two_connections")

# %% [markdown]
# ## 8. Session settings
#
# A *session* lasts from the start of one connection to Postgres until its end. A plain `SET` changes a setting for the rest of the session.
#
# Here the first task sets `statement_timeout` with a plain `SET`. After it has ended, a second task opens a new connection, and reads its own `statement_timeout`.
# Each task also runs one statement ten times. The DAG runs twice: first directly on Postgres, and then through PgBouncer.

# %%
# %%dag neighbours
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task


@task
def work(first_statement, params=None, ti=None):
    with PostgresHook(params["conn_id"]).get_conn() as connection:
        connection.execute(first_statement)
        ti.xcom_push("timeout", connection.execute("SHOW statement_timeout").fetchone()[0])
        for number in range(10):
            connection.execute("SELECT %s", [number])


@dag(params={"conn_id": "orders"})
def neighbours():
    first = work.override(task_id="first")("SET statement_timeout = '7s'")
    first >> work.override(task_id="second")("SELECT 'I set nothing'")


neighbours()

# %%
lab.predict("second_task")

# %% anchor="session-leak"
xcom = "SELECT value FROM xcom WHERE run_id = %s AND task_id = 'second'"
timeouts = {}
for conn_id in ["orders_direct", "orders"]:
    run = lab.run("neighbours", conf={"conn_id": conn_id})
    timeouts[conn_id] = lab.sql(xcom, [run.tries.run_id[0]]).value.max()
    print(f"{conn_id}: the second task has {timeouts[conn_id]}. Errors:", run.errors.error.tolist())

lab.explain("second_task", timeouts.get("orders"))

# %% [markdown] explains="second_task"
# The first task could have been in any DAG. With a direct connection, the second task has a new session, and the default of 0.
#
# The error `DuplicatePreparedStatement` has the same cause. psycopg 3 *prepares* a statement after a connection has run it five times: it stores the statement in the session, under a name.
# The first task had already used that name on this server connection.
#
# | State that a session keeps | What to use in transaction mode |
# |---|---|
# | `SET` | `SET LOCAL`, or `ALTER ROLE … SET` |
# | Prepared statements | `"prepare_threshold": null` in the extra of the Airflow connection. Or `max_prepared_statements`, with at least PgBouncer 1.22, psycopg 3.2 and libpq 17. |
# | `pg_advisory_lock` | `pg_advisory_xact_lock` |
# | Temporary tables | `ON COMMIT DROP`, within one transaction |
# | `LISTEN`, cursors `WITH HOLD` | A direct connection |
#
# A task can also lose its own `SET`, because its next transaction may get another server connection. On a quiet system, PgBouncer reuses the connection that was
# used last. So you see that problem only under load.

# %% [markdown]
# ## 9. Airflow's own connections
#
# Airflow's metadata database has a connection limit too. Here Airflow reaches it through the same PgBouncer.
# The 16 tasks of this DAG wait for the inventory API, and use none of the shop's databases.

# %%
# %%dag busy
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def busy():
    @task
    def look_up(number):
        HttpHook("GET", "inventory_api").run(f"/stock/CP-{number}")

    look_up.expand(number=list(range(16)))


busy()

# %% [markdown]
# The helper `count_connections` counts PgBouncer's client connections for each Airflow service, and its server connections to the metadata database.
# The LocalExecutor's worker processes are children of the scheduler, so any connection that they open has the scheduler's name.


# %% helper=true
# Helper: defines count_connections(). Run it. You need not read it.
def count_connections():
    clients = lab.sql("SHOW CLIENTS", database="pgbouncer").query("database == 'airflow'")
    servers = lab.sql("SHOW SERVERS", database="pgbouncer").query("database == 'airflow'")
    counts = clients.application_name.value_counts().sort_index().add_prefix("clients: ")
    return {**counts, "clients in all": len(clients), "connections to Postgres": len(servers)}


# %%
lab.predict("metadata_connections")

# %% tags=["nbval-ignore-output"] anchor="metadata-connections"
at_rest = count_connections()
run = lab.trigger("busy")
busy, running = count_connections(), run.in_flight
run.wait()

pd.DataFrame({"at rest": at_rest, f"{running} tasks running": busy})

# %%
print("tasks running:", running)
print("services with connections:", [name.removeprefix("clients: ") for name in list(busy)[:-2]])
lab.explain("metadata_connections", busy.get("clients: scheduler", 0))

# %% [markdown] explains="metadata_connections"
# So the number of connections depends on the number of **service processes**, and not on the number of tasks. Each process has a small SQLAlchemy pool, which grows in a burst of work, so the exact figures vary between runs. Each process can open
# `[database] sql_alchemy_pool_size` + `sql_alchemy_max_overflow` connections, which is 5 + 10 by default. Each worker process of the API server counts as one service process.
# This stack allows 5 + 35, because the heartbeats of 32 tasks can use 15 connections at once, and the UI then stops answering.
#
# Your table may show more connections to Postgres than clients. PgBouncer keeps the server connections of an earlier burst until `server_idle_timeout`. With four small services,
# PgBouncer saves no connections. Its benefit is that `pool_size` still limits the connections to Postgres when you add schedulers and API server processes. Airflow's guide to
# [setting up a database](https://airflow.apache.org/docs/apache-airflow/stable/howto/set-up-database.html#setting-up-a-postgresql-database) recommends it.
#
# The API server also has an asynchronous pool, which is not in the table. Here that pool connects directly to Postgres, because its driver prepares statements.

# %% [markdown]
# ## Exercise 4: a report from an empty cell
#
# The finance team wants you to copy each day's revenue from `orders` to the database `analytics`. **Write the DAG `revenue_report`.**
#
# - It takes a list of days from `params["days"]`, such as `["2026-03-01", "2026-03-02"]`.
# - It reads each day's revenue with `SELECT sum(total)::bigint FROM orders WHERE day = %s`. These days are in the past, so use `orders_replica`, and not the primary.
# - It writes one row for each day to the table `day_totals (day, revenue)`, through the connection `analytics`. The table has no unique key.
# - It writes the days in parallel, on all 6 connections of `analytics`. No task may wait in PgBouncer.
# - Other DAGs use the two pools in the next cell. Each pool must count every connection to its database. Do not resize them.
# - It is idempotent: after a second run for the same day, the day still has one row. You can assume that runs do not overlap.
#
# The check runs your DAG for seven days. Then it runs the DAG again, for one of those days.

# %%
lab.pools.set("postgres_replica_read", 20)
lab.pools.set("postgres_analytics_shared", 6)

# %% starter="report_from_scratch"
# Replace this comment with your DAG. The first line of the cell must be: %%dag revenue_report

# %% [markdown] proof="report_from_scratch"
# A typical first attempt reads and writes in one task. It fails the check:

# %% proof="report_from_scratch"
# %%dag revenue_report
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task

READ = "SELECT sum(total)::bigint FROM orders WHERE day = %s"
WRITE = "INSERT INTO day_totals VALUES (%s, %s)"


@dag(params={"days": ["2026-03-01", "2026-03-02"]})
def revenue_report():
    @task
    def days(params):
        return params["days"]

    @task(pool="postgres_analytics_shared")
    def report(day):
        [revenue] = PostgresHook("orders_replica").get_first(READ, parameters=[day])
        PostgresHook("analytics").run(WRITE, parameters=[day, revenue])

    report.expand(day=days())


revenue_report()

# %% proof="report_from_scratch"
lab.check("report_from_scratch", force=True)

# %% [markdown] answer="report_from_scratch"
# A task can be in only one pool, so each database gets its own task. The write deletes the day's row and inserts the new row, in one transaction.

# %% answer="report_from_scratch"
# %%dag revenue_report
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task

READ = "SELECT sum(total)::bigint FROM orders WHERE day = %s"
DELETE = "DELETE FROM day_totals WHERE day = %(day)s"
INSERT = "INSERT INTO day_totals VALUES (%(day)s, %(revenue)s)"


@dag(params={"days": ["2026-03-01", "2026-03-02"]})
def revenue_report():
    @task
    def days(params):
        return params["days"]

    @task(pool="postgres_replica_read")
    def read(day):
        [revenue] = PostgresHook("orders_replica").get_first(READ, parameters=[day])
        return {"day": day, "revenue": revenue}

    @task(pool="postgres_analytics_shared")
    def write(row):
        PostgresHook("analytics").run([DELETE, INSERT], parameters=row)

    write.expand(row=read.expand(day=days()))


revenue_report()

# %% passes="report_from_scratch"
lab.check("report_from_scratch")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("report_from_scratch")
# lab.solution("report_from_scratch")

# %% [markdown] folded=true
# # Take to production
#
# - **Give Airflow its own role in each database, with a `CONNECTION LIMIT`.** Then Airflow's tasks fail before they can use up the shop's connections.
# - **Nest the limits:** the sum of Airflow's pools ≤ PgBouncer's `pool_size` < the role's limit. `pool_size` applies to each pair of database
#   and user, in each instance of PgBouncer.
# - **Alert on `cl_waiting`.** If Airflow's clients wait there, a pool is too large, or a task is outside its pool. [dag-triage](../triage/README.md) explains waits in Airflow, but cannot see this wait.
# - **Use one pool for each database and each replica.** If reads must not wait, give the writes their own pool.
# - **Set `pool_slots` to the number of connections that a task holds at once.**
# - **Set `statement_timeout` on the role,** below the tasks' `execution_timeout`. Raise it with `SET LOCAL` where needed.
# - **If your operator starts remote work, cancel that work in `on_kill`.**
# - **In transaction mode, leave no state in a session.**
#
# ```sql
# ALTER ROLE orders_etl CONNECTION LIMIT 24;
# ALTER ROLE orders_etl SET statement_timeout = '15min';
# ALTER ROLE orders_etl SET idle_in_transaction_session_timeout = '5min';
# -- PostgreSQL 14 and later: end a query soon after its client has disconnected.
# ALTER ROLE orders_etl SET client_connection_check_interval = '10s';
# ```
#
# A role's settings apply only to new server connections, so run `RECONNECT orders` in PgBouncer's console afterwards.
#
# ```ini
# [databases]
# orders = host=orders-primary pool_size=20
# orders_replica = host=orders-replica dbname=orders pool_size=20
#
# [pgbouncer]
# pool_mode = transaction
# max_client_conn = 500
# query_wait_timeout = 120
# ```
#
# ```json
# {
#   "postgres_orders_write": {"slots": 6, "description": "Connections. With read: 20, PgBouncer's pool_size", "include_deferred": false},
#   "postgres_orders_read": {"slots": 14, "description": "Connections. With write: 20", "include_deferred": false},
#   "postgres_replica_read": {"slots": 20, "description": "Connections. May lag by minutes", "include_deferred": false}
# }
# ```
#
# **How this lab differs from your installation.** The waves exist only in the lab. A real task holds a server connection only during a
# transaction. If your tasks spend most of their time on other work, a pool larger than `pool_size` can be right: watch `cl_waiting`. Here the shop's
# databases share a server with Airflow's database. Do not do that in production. The lab uses PostgreSQL 15, PgBouncer 1.18, and `PostgresHook` with psycopg 3.
#
# **On Airflow 2,** `PostgresHook` uses psycopg2, which prepares no statements. Each running task also has its own connections to Airflow's database, so count those too. Lab 13 compares the two versions.
