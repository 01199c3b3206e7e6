# %% [markdown]
# # 04 · Postgres and PgBouncer
#
# **Friday, 02:30.** The nightly job that marks orders as shipped has failed, in a few tasks out of many, and
# not the same ones as yesterday. The database was hardly working at the time: its CPU never passed 10%.
#
# A database runs out of **connections** long before it runs out of work, because each is a process on its server.
# And every Airflow task is a process too, which opens connections of its own.
#
# | Connection id | Leads to | Limit |
# |---|---|---|
# | `orders_direct` | the database `orders` | Postgres allows Airflow's role, `orders_etl`, 24 connections |
# | `orders`, `users`, `analytics` | those databases, through PgBouncer | PgBouncer's `pool_size` for each |
# | `orders_replica` | a streaming replica of `orders`, through PgBouncer | the same |
#
# Everything here is real: Postgres, PgBouncer, the rows and the errors. The tables are tiny, so to make queries
# overlap as slow ones would, the lab holds each transaction at its first row until the scheduler has started all
# that it may. Each such round is a **wave**.
#
# **Core: 45 minutes.** You will:
#
# - run out of connections, and read the error;
# - see what PgBouncer turns that error into;
# - match a pool to PgBouncer, and keep writes from crowding out reads;
# - see what `execution_timeout` does to a running query, and stop that query.
#
# **Going further: 45 minutes.** Replicas, partitions, a deadlock, what transaction pooling breaks, and Airflow's own connections.

# %%
import pandas as pd

import labkit

lab = labkit.start("postgres")

# %% [markdown]
# ## 1. Out of connections
#
# The job has 32 tasks. Each opens one connection, for one `UPDATE`.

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

# %% [markdown]
# **Predict.** Postgres allows 24. Do the other 8 wait for their turn?
#
# <details><summary>Answer</summary>
#
# No. Postgres has no queue for connections. It refuses them at once.
#
# </details>
#
# `run.errors` has the exception from the log of each failed try. We cut it down to the server's own words.

# %% anchor="out-of-connections"
run = lab.run("ship_direct")

print(run.tries.state.value_counts().to_dict())
print(run.errors.error.str.extract("(FATAL: .*)")[0].unique().tolist())
run.timeline(limit=24, title="Postgres gave 24 tasks a connection, and refused the other 8")

# %% [markdown]
# The tasks that fail are simply those that came last, which is why they differ each night. Retries would hide this, and the
# owner of the database would still see its limit hit.
#
# You were lucky in one way. This limit is on Airflow's role alone. Without it, the job would have eaten into
# `max_connections`, and then it is the *shop's* next connection that gets `sorry, too many clients already`.
#
# Do not size Airflow's share from a table of instance sizes. Amazon RDS sets the default `max_connections` from the instance's memory: about one for each 9.5 MB, up to 5,000
# (from its documentation; not measured here). That is the limit for all clients together, and it does not say how many queries the server can run well at once. Read yours with `SHOW max_connections`, and agree on Airflow's share with the database's owner.
#
# ## 2. Put PgBouncer in front
#
# PgBouncer accepts hundreds of **client** connections and shares a few **server** connections among them. In
# *transaction mode*, a client has a server connection only from the start of a transaction to its end. For
# `orders` it keeps 20 at the most: its `pool_size`. The DAG changes by one word.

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
# A DAG that uses no database starts just after it, as a canary.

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

# %% [markdown]
# **Predict.** No task fails this time. Who pays instead?
#
# <details><summary>Answer</summary>
#
# The receipts. Twelve tasks wait inside PgBouncer, and each holds one of Airflow's 32 workers while it does.
#
# </details>
#
# PgBouncer has a console that answers `SHOW` commands. `sv_active` is the server connections in use, and `cl_waiting` is the
# clients that want one.

# %% anchor="waiting-in-pgbouncer"
run = lab.trigger("ship_bounced", "send_receipts")

pools = lab.sql("SHOW POOLS", database="pgbouncer")
print(
    pools.query("user == 'orders_etl' and database == 'orders'")[
        ["sv_active", "cl_waiting"]
    ].to_dict("records")
)
lab.why(run)

# %% [markdown]
# Twenty are working, twelve are waiting, and Airflow counts all 32 as running. Let them finish.

# %%
run.wait()

print(run.state)
run.timeline(
    limit=20, title="PgBouncer turns the failures into 12 waiting clients, each holding a worker"
)

# %% [markdown]
# The database is safe, and the queue has moved to where it costs the most. In the upper panel nothing tells a
# waiting task from a working one. And the wait has a limit: after `query_wait_timeout`, 120 seconds by default,
# PgBouncer disconnects the client. With real queries of some minutes, the failures would be back.
#
# ## 3. Match a pool to it, then split it
#
# Give Airflow a pool of the same size as PgBouncer's, so that tasks wait as rows. Two DAGs share it: 20 writes,
# and 14 reads that arrive just after them.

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

# %% [markdown]
# `run.connections` lists who had a connection in each wave, as `pg_stat_activity` and PgBouncer reported it.

# %% anchor="writes-before-reads"
lab.pools.set("postgres_orders_shared", 20)
run = lab.run("ship", "takings")

print("clients that waited in PgBouncer:", (run.connections.state == "waiting").sum())
pd.crosstab(run.connections.task_id, run.connections.wave)

# %% [markdown]
# Nobody waits in PgBouncer any more. But the writes took all 20 slots, and not one read ran until they were
# done. With 2,000 writes, that is all night. So give reads and writes a pool each.
#
# **Predict.** Could both be 20, so that either can use every connection when the other is idle?
#
# <details><summary>Answer</summary>
#
# They could, but then the surplus waits in PgBouncer, on workers, and that queue does not tell a read from a write.
# For reads that *never* wait behind writes, the sizes must add up to 20. Here, 6 and 14.
#
# </details>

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
lab.pools.set("postgres_orders_write", 6)
lab.pools.set("postgres_orders_read", 14)
run = lab.run("ship_split", "takings_split")

print(pd.crosstab(run.connections.task_id, run.connections.wave))
run.timeline(limit=20, title="Split into 6 and 14, every read runs in the first wave")

# %% [markdown]
# The reads no longer wait, however many writes there are. The price is on the right of the picture: the writes take four
# waves instead of one, beside 14 connections that nobody is using. Writers often contend for locks and for the disk, so fewer of them
# may lose you little. That is a thing to measure on your database.
#
# ## Exercise 1: a pool for each database
#
# `nightly_sync` writes to `users` and to `analytics`. **Let no task wait in PgBouncer, and none wait in Airflow while its
# database has a connection free.**
#
# The check runs a DAG of marketing's beside yours. It reads both databases, in the pools `postgres_users_shared` and
# `postgres_analytics_shared`. Whoever made those copied the 20 from `orders`. PgBouncer's `SHOW DATABASES` knows better.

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
# As inherited, it fails its check:

# %% proof="pool_per_database"
lab.check("pool_per_database", force=True)

# %% [markdown] answer="pool_per_database"
# Each of Airflow's pools takes its size from PgBouncer's, and each task names the pool of the database that it uses.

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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("pool_per_database")
# lab.check("pool_per_database", force=True).run.timeline()
# lab.solution("pool_per_database")

# %% [markdown]
# ## 4. The query that outlives its task
#
# A pool counts tasks, on the understanding that a task's query ends when the task does. This one would take a minute,
# and the task is allowed two seconds.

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
# **Predict.** Both tries time out, and the run fails. How many copies of the query is Postgres running then: 0, 1 or 2?
#
# <details><summary>Answer</summary>
#
# Two. Each try hung up without cancelling its query, and Postgres does not notice a hang-up until it has something to say.
#
# </details>


# %% anchor="query-outlives-task"
def after_the_run(dag_id):
    run = lab.run(dag_id)
    active = "SELECT pid FROM pg_stat_activity WHERE usename = 'orders_etl' AND state = 'active'"
    pools = lab.sql("SHOW POOLS", database="pgbouncer").query("user == 'orders_etl'")

    print("errors:", run.errors.error.str.replace(r", PID: \d+", "", regex=True).tolist())
    print("connections in use, says PgBouncer:", pools.sv_active.sum())
    print("queries running, says Postgres:    ", len(lab.sql(active, database="orders")))


after_the_run("task_timeout")

# %% [markdown]
# Airflow has given the slot back, PgBouncer has dropped the connection, and both queries are still running, with whatever
# locks they hold. **They are now outside both limits,** and each retry adds one. A database that is slow because it is overloaded
# gets more load for it.
#
# `execution_timeout` is a timer inside the task's process, `airflow.sdk.execution_time.timeout:TimeoutPosix`. It raises an
# exception, and then Airflow calls the operator's **`on_kill()`** method. That is where an operator cancels its remote work. By default the method does nothing,
# and neither `@task` nor `SQLExecuteQueryOperator` overrides it. This operator does. It has the same query, timeout and retry.

# %%
# %%dag cancel_on_kill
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
def cancel_on_kill():
    SlowReport(task_id="slow_report", execution_timeout=timedelta(seconds=2))


cancel_on_kill()

# %% anchor="on-kill"
after_the_run("cancel_on_kill")

# %% [markdown]
# The errors are the same, and no query is left. So what `execution_timeout` stops depends on the operator. Read its `on_kill` before you rely on it.
#
# `on_kill` also runs when the task gets SIGTERM, for example when you mark it as failed. It cannot run when the process gets SIGKILL, or when its machine is lost.
# A limit in the server works in those cases too. To stop a long query, set `statement_timeout` in Postgres.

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
after_the_run("server_timeout")

# %% [markdown]
# Nothing is left behind. The hook runs a list of statements in one transaction, and `SET LOCAL` lasts for just that
# transaction, which matters behind PgBouncer: section 8 shows why. (With `autocommit=True` each statement is a transaction, and the
# limit is gone before the query starts.) Keep `execution_timeout` too, somewhat longer, for the
# hangs that the server knows nothing of.
#
# ## Exercise 2: the runaway reconciliation
#
# `reconcile(day)` is quick on most days, and takes 2 seconds on the 15th. On the last day of a month its plan goes wrong, and it runs
# for 40. Its author set an `execution_timeout`, and the database's owner is still complaining.
#
# **Have every day tried, and the runaway really stopped.** That one task should fail, and all the others
# succeed. The limit must work even if the task's process is killed, so `on_kill` is not enough. Leave nothing behind in the database, its roles or its connections.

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
# As inherited, it fails its check:

# %% proof="stop_the_runaway"
lab.check("stop_the_runaway", force=True)

# %% [markdown] answer="stop_the_runaway"
# The server's limit is above the slowest good day, and the task's is well above the server's, so that the server's comes first.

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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("stop_the_runaway")
# lab.solution("stop_the_runaway")

# %% [markdown]
# That is the core. If you stop here, read **Take to production** at the end first.
#
# # Going further
#
# ## 5. Send the reads to a replica
#
# A replica is another server, with connections of its own, so it gets a pool of its own. This DAG changes an order on the
# primary and then, strictly afterwards, reads it from both servers. It also tries a write on the replica.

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
# A replica falls behind when the primary writes a lot, which is just when Airflow is busy. To make the lag certain, the next cell
# pauses the replica's replay for the length of the run.
#
# **Predict.** Does `read_replica` wait, fail, or succeed?
#
# <details><summary>Answer</summary>
#
# It succeeds, with the old value. `>>` orders Airflow's tasks. It says nothing about when a change reaches another server.
#
# </details>

# %% anchor="stale-replica"
lab.pools.set("postgres_orders_write", 6)
lab.pools.set("postgres_replica_read", 20)
lab.sql("SELECT pg_wal_replay_pause()", database="orders_replica")
try:
    run = lab.run("refund")
finally:
    lab.sql("SELECT pg_wal_replay_resume()", database="orders_replica")

print(run.errors.set_index("task_id").error.to_dict())
lab.sql("SELECT task_id, value FROM xcom WHERE run_id = %s ORDER BY 1", [run.tries.run_id[0]])

# %% [markdown]
# The write on the replica fails loudly, which is harmless. The stale read is green, which is not. Send a read to the replica when it
# can bear data that is some minutes old. A task that checks or exports what this very run has written belongs on the primary.
#
# ## 6. One writer for each partition
#
# A pool of 1 is a lock, and some work needs one. `daily_sales` has a partition for each region, and this DAG rebuilds both, each
# in one transaction: delete the 31 rows, then insert them again.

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

# %% [markdown]
# **Predict.** Two runs overlap, and each region's pool has room for both. Each rebuild is a transaction, and safe to repeat. How many rows does
# a region have afterwards?
#
# <details><summary>Answer</summary>
#
# 62. The second `DELETE` waits for the first transaction, but it cannot see the rows that the first inserted, since those were not
# there when it began. So it deletes nothing, and inserts 31 more.
#
# </details>

# %% anchor="overlapping-rebuilds"
for slots in [2, 1]:
    for region in ["eu", "us"]:
        lab.pools.set(f"postgres_analytics_{region}", slots)
    run = lab.run("rebuild_sales", "rebuild_sales")

    rows = lab.sql(
        "SELECT region, count(*) FROM daily_sales GROUP BY 1 ORDER BY 1", database="analytics"
    )
    at_once = run.connections.groupby("wave").size().max()
    print(f"pools of {slots}: {run.state}, {at_once} writers at once, rows {dict(rows.values)}")

# %% [markdown]
# Safe to repeat is not the same as safe to overlap. With one slot for each partition, the two regions still run side by side, and
# no region has two writers, from this DAG or any other that names its pool.
#
# A mapped task has one pool for all its instances, which is why this DAG loops. For hundreds of partitions, lock in the database
# instead: begin the transaction with `SELECT pg_advisory_xact_lock(…)` on the partition's key. That holds for every writer
# that takes the lock, in Airflow or not, even one that has outlived its task. Add a unique key in any case.
#
# ## 7. A task with two connections
#
# This task keeps a cursor open on one connection, and writes through a second: the usual shape of a copy. `users` has 4 connections
# in PgBouncer, and its pool in Airflow matches.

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

# %% [markdown]
# **Predict.** Four tasks want 8 connections, and there are 4. Does the run take twice as long?
#
# <details><summary>Answer</summary>
#
# No, it deadlocks. Each task takes one connection, and will give it back only after it has had a second.
#
# </details>

# %% anchor="two-connection-deadlock"
lab.pools.set("postgres_users_shared", 4)
run = lab.run("clean_customers")
last_wave = run.connections.query("wave == wave.max()")
run.stop()

pd.crosstab(last_wave.map_index, last_wave.state)

# %% [markdown]
# `lab.run` came back because it saw a deadlock. Postgres will never report this one: all it sees is four clients that are `idle in
# transaction`. The other half of the cycle is in PgBouncer, which would end it after 120 seconds, with `query_wait_timeout`. It strikes only when the pool is
# full of such tasks, so it passes every test.
#
# ## Exercise 3: two connections
#
# `copy_totals` has the same shape, on `analytics`. **Make it finish with nobody waiting in PgBouncer, and with all 6 connections put to
# use.** Marketing's DAG reads `analytics` too, in the same pool, with one connection to a task. So the pool must count every connection, whichever DAG starts first. There are two right answers.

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
# As inherited, it fails its check:

# %% proof="two_connections"
lab.check("two_connections", force=True)

# %% [markdown] answer="two_connections"
# One slot is one connection, so a task that holds two claims two. The other answer is to need only one: fetch the rows, close the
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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("two_connections")
# lab.solution("two_connections")

# %% [markdown]
# ## 8. What transaction mode breaks
#
# Between two transactions, a client's server connection goes to whoever wants it next, just as it is. So anything that Postgres keeps
# for a *session* now belongs to nobody. Here, one task sets a `statement_timeout`, with a plain `SET`, and runs one statement ten times. Then a second task, with a new
# connection, asks what its own timeout is, and runs that statement too.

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

# %% [markdown]
# **Predict.** By default there is no timeout, which Postgres shows as 0. Which does the second task get, directly and through PgBouncer?
#
# <details><summary>Answer</summary>
#
# Directly, 0. Through PgBouncer, the first task's 7 seconds. And there it fails, for a second reason of the same kind.
#
# </details>

# %% anchor="session-leak"
for conn_id in ["orders_direct", "orders"]:
    run = lab.run("neighbours", conf={"conn_id": conn_id})
    timeout = lab.sql(
        "SELECT value FROM xcom WHERE run_id = %s AND task_id = 'second'", [run.tries.run_id[0]]
    )
    print(
        f"{conn_id}: the second task has {timeout.value.item()}, and the errors are {run.errors.error.tolist()}"
    )

# %% [markdown]
# The second task inherited a setting from a task that had ended, and that could have been in any DAG. The error is the same thing in disguise:
# psycopg 3 *prepares* a statement once a connection has run it five times, under a name that the first task had already left on this server connection.
#
# | Kept for a session | Use instead |
# |---|---|
# | `SET` | `SET LOCAL`, or `ALTER ROLE … SET` |
# | Prepared statements | `"prepare_threshold": null` in the Airflow connection's extra, or PgBouncer 1.22 with `max_prepared_statements`, psycopg 3.2 and libpq 17, or later ones |
# | `pg_advisory_lock` | `pg_advisory_xact_lock` |
# | Temporary tables | `ON COMMIT DROP`, within one transaction |
# | `LISTEN`, cursors `WITH HOLD` | A direct connection |
#
# It cuts both ways: a task's own `SET` may be gone by its next transaction. On a quiet system PgBouncer hands back the connection that was
# last used, so that half shows only under load.
#
# ## 9. Airflow's own connections
#
# Airflow's metadata database has a connection limit too, and here Airflow reaches it through the same PgBouncer. Count both
# sides, at rest and with 16 tasks running. The tasks wait on the inventory API, and use no database of the shop's.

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
# **Predict.** A common rule for sizing this database is one connection or more for each running task. How many do these 16 tasks hold?
#
# <details><summary>Answer</summary>
#
# None. That rule is from Airflow 2. In Airflow 3 a task talks to the API server, which talks to the database for it.
#
# </details>


# %% tags=["nbval-ignore-output"] anchor="metadata-connections"
def both_sides():
    clients = lab.sql("SHOW CLIENTS", database="pgbouncer").query("database == 'airflow'")
    servers = lab.sql("SHOW SERVERS", database="pgbouncer").query("database == 'airflow'")
    counts = clients.application_name.value_counts().sort_index().add_prefix("clients: ")
    return {**counts, "clients in all": len(clients), "connections to Postgres": len(servers)}


counts = {"at rest": both_sides()}
run = lab.trigger("busy")
counts["16 tasks running"], running = both_sides(), run.in_flight
run.wait()

counts = pd.DataFrame(counts)
counts

# %% [markdown]
# The exact figures change from run to run, since each service keeps a small SQLAlchemy pool that grows in a burst. What holds is this. The
# LocalExecutor's workers are the scheduler's children, so a connection of theirs would be counted under its name:

# %%
busy = counts["16 tasks running"]

print("tasks running:", running)
print("who has connections:", [name.removeprefix("clients: ") for name in busy.index[:-2]])
print("the scheduler and all its workers hold 5 or fewer:", busy["clients: scheduler"] <= 5)

# %% [markdown]
# So in Airflow 3 the count follows the number of **service processes**, not of tasks. Each can open `[database] sql_alchemy_pool_size` +
# `sql_alchemy_max_overflow`, which is 5 + 10 by default, and each worker process of the API server counts as one.
#
# Your table may show more connections to Postgres than clients: PgBouncer keeps those of an earlier burst until `server_idle_timeout`. With four small services it
# saves nothing. What it gives is a ceiling, which stays where it is when you add schedulers and API workers. The API server also has an asynchronous pool, which is
# not in the table: it goes round PgBouncer here, because its driver prepares statements.
#
# # Take to production
#
# - **Give Airflow its own role in each database, with a `CONNECTION LIMIT`,** so that it fails before the shop does.
# - **Nest the limits:** Airflow's pools, added up ≤ PgBouncer's `pool_size` < the role's limit. PgBouncer counts for each database
#   *and user*, and each instance of it counts alone.
# - **Alert on `cl_waiting`.** If Airflow's clients wait there, a pool is too large or a task is outside it.
# - **One pool for each database and each replica.** Split off the writes where reads must not wait.
# - **Let `pool_slots` be the connections that a task holds at once.**
# - **Put a `statement_timeout` on the role,** below the tasks' `execution_timeout`, and raise it with `SET LOCAL` where needed.
# - **If you write an operator that starts remote work, cancel that work in `on_kill`.**
# - **Behind transaction pooling, leave nothing in a session.**
#
# ```sql
# ALTER ROLE orders_etl CONNECTION LIMIT 24;
# ALTER ROLE orders_etl SET statement_timeout = '15min';
# ALTER ROLE orders_etl SET idle_in_transaction_session_timeout = '5min';
# -- PostgreSQL 14 and later: end a query soon after its client has gone.
# ALTER ROLE orders_etl SET client_connection_check_interval = '10s';
# ```
#
# A role's settings reach only new server connections, so run `RECONNECT orders` in PgBouncer's console afterwards.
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
# **How this lab differs from your installation.** The waves are the lab's doing. A real task holds a server connection only while a
# transaction is open, so if yours spend most of their time elsewhere, a pool larger than `pool_size` can be right: watch `cl_waiting`. The shop's
# databases share one server with Airflow's here, which yours should not. This is PostgreSQL 15 with PgBouncer 1.18, and `PostgresHook` on psycopg 3.
#
# **On Airflow 2** `PostgresHook` uses psycopg2, which prepares no statements. And each running task has connections of its own to Airflow's database, so budget for those too. Lab 13 shows
# a task writing its own state.
