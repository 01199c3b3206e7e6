# %% [markdown]
# # 02 · Query classes
#
# **Monday, 08:15.** The morning's sales reports are 40 minutes late. Each report is a query of 30 seconds.
# The reports use the same warehouse as the nightly loads, and the same Airflow pool. A colleague
# proposes to make the pool larger.
#
# Copperpot's warehouse has **8 query slots**. So it runs 8 SQL statements at once, and the others wait in its queue.
# It cancels a statement that has waited there for 30 minutes. The warehouse also has **4 nodes**, the machines
# that do the work of heavy statements. There are three classes of statement:
#
# | Class | For example | Takes | Needs |
# |---|---|---|---|
# | heavy | `MERGE` | 10 minutes | A query slot and a node. With too few nodes, all heavy statements slow down. |
# | light | `SELECT`, `SHOW` | 30 seconds | A query slot. |
# | DDL (a table change) | `ALTER` | 1 minute | A query slot. If another DDL statement is running, it waits, and holds its query slot. |
#
# **The warehouse is a model,** similar to Snowflake. [The list of its rules](../docs/resources.md#the-warehouse) says
# which rules come from Snowflake, and which are our own. The model's clock jumps forward when Airflow has nothing more to start, so an
# hour takes seconds. The minutes in this lab are modelled. The scheduler is real, so the order in which tasks start is measured.
#
# **Core: 45 minutes.** You will:
#
# - test your colleague's proposal;
# - give each class of query a pool, and choose the sizes;
# - control the order of the tasks in one pool.
#
# **Going further: 30 minutes.** You will test pools and priorities in six more situations.

# %%
import pandas as pd

import labkit

lab = labkit.start("queries")
runs = {}  # kept for the comparison in section 2

# %% [markdown]
# ## 1. One pool for everything
#
# The DAG `nightly` has 16 loads, and a last task that marks them as done.

# %%
# %%dag nightly
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import dag, task


@task(pool="warehouse_shop_shared")
def load(sql):
    HttpHook("POST", "warehouse").run("/statements", json={"statement": sql})


@dag
def nightly():
    load.expand(sql=[f"MERGE INTO table_{n}" for n in range(16)]) >> EmptyOperator(task_id="done")


nightly()

# %% [markdown]
# The DAG `morning` starts just after the loads have begun. It has 12 reports, 2 table changes, and one admin query
# that shows the warehouse's state. `override` makes several tasks from one function.

# %%
# %%dag morning
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@task(pool="warehouse_shop_shared")
def query(sql):
    HttpHook("POST", "warehouse").run("/statements", json={"statement": sql})


@dag
def morning():
    query.override(task_id="report").expand(sql=[f"SELECT * FROM report_{n}" for n in range(12)])
    query.override(task_id="alter").expand(sql=["ALTER TABLE sales", "ALTER TABLE stock"])
    query.override(task_id="admin")("SHOW WAREHOUSES")


morning()

# %% [markdown]
# First, reproduce the incident. The pool has 8 slots, one for each query slot. `run.queries` is the warehouse's query
# history. For each statement, it shows the minutes in Airflow (`in_airflow`), in the warehouse's queue (`in_queue`), and running (`running`).

# %% anchor="one-pool"
lab.warehouse.configure(size="M", queue_timeout=30 * 60)
lab.pools.set("warehouse_shop_shared", 8)
run = runs["one pool of 8"] = lab.run("nightly", "morning")

reports = run.queries.query("task_id == 'report'")
print("the first report started at minute", reports.started.min())
print("minutes that any statement spent in the warehouse's queue:", run.queries.in_queue.max())
run.timeline(title="Where do the reports wait, with a pool of 8?")

# %% [markdown] folded=true
# The pool protected the warehouse: no statement waited in its queue. But a pool does not know whether a task is
# short or long. The loads took all 8 pool slots, and took them again when they became free. Section 3 shows why
# the loads went first. Each load ran for 20 minutes and not 10, because 8 loads shared 4 nodes.

# %% [markdown]
# Now test your colleague's proposal. Give the pool 50 slots, which is more than the number of tasks.

# %%
lab.predict("pool_of_50")

# %% anchor="larger-pool"
lab.pools.set("warehouse_shop_shared", 50)
run = runs["one pool of 50"] = lab.run("nightly", "morning")

print("most worker processes in use at once:", run.peak_concurrency)
print(run.queries.groupby(["task_id", "state"]).size().to_string())
run.timeline(title="What happens to the reports, with a pool of 50?")
lab.explain("pool_of_50", len(run.queries.query("task_id == 'report' and state == 'success'")))

# %% [markdown] explains="pool_of_50"
# In the first plot, the statements waited in Airflow (light grey). Now they wait in the warehouse (brown, or red
# if they timed out). That is worse for three reasons:
#
# - Each waiting statement holds one of Airflow's 32 worker processes.
# - Airflow can no longer change their order.
# - They can time out.
#
# A pool of 8 has no room for the reports, and a larger pool admits more loads first. You need a low limit for the loads and a high
# limit for the reports, but one pool has only one limit.

# %% [markdown]
# ## 2. A pool for each class
#
# Now divide the same tasks among four pools. The loads get the pool `warehouse_shop_etl` (ETL means extract, transform and load).
# The other pools are for the reports, the table changes and the admin query.

# %%
for kind, slots in {"etl": 4, "read": 16, "ddl": 1, "admin": 2}.items():
    lab.pools.set(f"warehouse_shop_{kind}", slots)

# %%
# %%dag nightly_split
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import dag, task


@task(pool="warehouse_shop_etl")
def load(sql):
    HttpHook("POST", "warehouse").run("/statements", json={"statement": sql})


@dag
def nightly_split():
    load.expand(sql=[f"MERGE INTO table_{n}" for n in range(16)]) >> EmptyOperator(task_id="done")


nightly_split()

# %%
# %%dag morning_split
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@task
def query(sql):
    HttpHook("POST", "warehouse").run("/statements", json={"statement": sql})


@dag
def morning_split():
    report = query.override(task_id="report", pool="warehouse_shop_read")
    alter = query.override(task_id="alter", pool="warehouse_shop_ddl")
    admin = query.override(task_id="admin", pool="warehouse_shop_admin")

    report.expand(sql=[f"SELECT * FROM report_{n}" for n in range(12)])
    alter.expand(sql=["ALTER TABLE sales", "ALTER TABLE stock"])
    admin("SHOW WAREHOUSES")


morning_split()

# %%
lab.predict("loads_done")

# %% anchor="pool-per-class"
lab.warehouse.configure(size="M", queue_timeout=30 * 60)
run = runs["a pool per class"] = lab.run("nightly_split", "morning_split")

ended = run.queries.groupby("task_id").ended.max()
print(ended.rename("last ended at minute").to_frame())
run.timeline(title="When is each class done, with a pool for each class?")
lab.explain("loads_done", ended.get("load"))

# %% [markdown] explains="loads_done"
# The loads leave 4 query slots free, so the reports are done at minute 2. Each pool's size comes from the limit that
# its class reaches first:
#
# | Pool | Slots | Reason |
# |---|---|---|
# | `warehouse_shop_etl` | 4 | There are 4 nodes. A fifth load only slows the others. |
# | `warehouse_shop_read` | 16 | Reads are short, so their queue is soon empty. The pool limits the worker processes that they hold. |
# | `warehouse_shop_ddl` | 1 | A second table change would hold a query slot while it waits for the first. |
# | `warehouse_shop_admin` | 2 | You must be able to inspect the warehouse when all the other pools are full. |

# %% [markdown]
# ### Compare the runs
#
# This plot shows the longest wait of each class, in each of your runs. It adds the wait in Airflow to the wait in the warehouse.

# %% helper=true
# Helper: plots the longest wait of each class in each run. Run it. You need not read it.
waits = pd.DataFrame(
    {
        name: (each.queries.in_airflow + each.queries.in_queue).groupby(each.queries.task_id).max()
        for name, each in runs.items()
    }
).T[["load", "report", "alter", "admin"]]

lab.plot(
    waits.round().add_suffix(": longest wait (min)"),
    title="How long did each class wait, at most?",
)

# %% [markdown] folded=true
# With a pool for each class, only the loads have a long wait. The last load waits 30 minutes and not 20, but it then runs
# twice as fast. The pool of 50 is worse than its bars suggest: each wait of 30 minutes ended in a cancellation.
#
# **The four pools have 23 slots, and the warehouse has 8 query slots.** This *oversubscription* is intended. Only short
# statements have to wait in the warehouse, so its queue is soon empty. With about 3 free query slots, 12 reports need 4 rounds of
# 30 seconds. If the pools had only 8 slots in total, query slots would be idle whenever one class had no work.

# %% [markdown]
# ### Change the size of one pool
#
# Someone gives the ETL pool 8 slots, to "speed up the loads". The other three pools do not change. `lab.trigger` keeps
# the model's clock at minute 0, so that you can count the statements in each state.

# %%
lab.predict("etl_pool_of_8")

# %% anchor="pool-reserves-nothing"
lab.pools.set("warehouse_shop_etl", 8)
run = lab.trigger("nightly_split", "morning_split")
history = run.queries.rename(columns={"state": "state in the warehouse"})
states = history.groupby(["task_id", "state in the warehouse"]).size()
open_slots = lab.pools.table().open_slots["warehouse_shop_read"]
run.stop()
lab.pools.set("warehouse_shop_etl", 4)

print("open slots in the read pool:", open_slots)
print(states.to_string())
lab.explain("etl_pool_of_8", states.get(("report", "running"), 0))

# %% [markdown] explains="etl_pool_of_8"
# The read pool has open slots, and Airflow shows every report as `running`. But all 12 reports are in the warehouse's
# queue. A query slot is guaranteed for the reports only if the other pools are too small to take it.
#
# So add up the sizes of the pools for long statements, and keep that total well below the number of query slots.

# %% [markdown]
# ## Exercise 1: split the classes
#
# The DAG `shop_day` runs loads, reports and table changes. They are all in the ETL pool, which has 8 slots.
# The check starts five loads of the finance team in `warehouse_shop_etl`, and then starts your DAG with 3 loads, 4 reports and
# 2 table changes. Meet these three requirements:
#
# - **No load is slowed** by the other loads, and all are done within 25 minutes.
# - **Every report starts within 1 minute.**
# - **No table change holds a query slot** while it waits for another table change.
#
# Edit and run both of the next two cells.

# %% starter="split_the_classes"
lab.pools.set("warehouse_shop_etl", 8)
# Create any other pools that you need here.

# %% starter="split_the_classes"
# %%dag shop_day
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


def query(sql):
    HttpHook("POST", "warehouse").run("/statements", json={"statement": sql})


@dag(params={"loads": ["sales"], "reports": ["top_sellers"], "changes": ["stock"]})
def shop_day():
    @task
    def listed(key, params):
        return params[key]

    @task(pool="warehouse_shop_etl")
    def load(table):
        query(f"MERGE INTO {table}")

    @task(pool="warehouse_shop_etl")
    def report(table):
        query(f"SELECT * FROM {table}")

    @task(pool="warehouse_shop_etl")
    def change(table):
        query(f"ALTER TABLE {table}")

    load.expand(table=listed("loads"))
    report.expand(table=listed("reports"))
    change.expand(table=listed("changes"))


shop_day()

# %% [markdown] proof="split_the_classes"
# The starter fails the check:

# %% proof="split_the_classes"
lab.check("split_the_classes", force=True)

# %% [markdown] answer="split_the_classes"
# The loads stay in the pool that finance uses, and that pool gets one slot for each node. The reports and the table
# changes move to their own pools.

# %% answer="split_the_classes"
lab.pools.set("warehouse_shop_etl", 4)
lab.pools.set("warehouse_shop_read", 16)
lab.pools.set("warehouse_shop_ddl", 1)

# %% answer="split_the_classes"
# %%dag shop_day
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


def query(sql):
    HttpHook("POST", "warehouse").run("/statements", json={"statement": sql})


@dag(params={"loads": ["sales"], "reports": ["top_sellers"], "changes": ["stock"]})
def shop_day():
    @task
    def listed(key, params):
        return params[key]

    @task(pool="warehouse_shop_etl")
    def load(table):
        query(f"MERGE INTO {table}")

    @task(pool="warehouse_shop_read")
    def report(table):
        query(f"SELECT * FROM {table}")

    @task(pool="warehouse_shop_ddl")
    def change(table):
        query(f"ALTER TABLE {table}")

    load.expand(table=listed("loads"))
    report.expand(table=listed("reports"))
    change.expand(table=listed("changes"))


shop_day()

# %% passes="split_the_classes"
lab.check("split_the_classes")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("split_the_classes")
# lab.check("split_the_classes", force=True).run.timeline()
# lab.solution("split_the_classes")

# %% [markdown]
# ## 3. Which task goes first in one pool?
#
# Within one class, some tasks are more urgent than others. For this, a task has a `priority_weight`. The default is 1,
# and a higher number means a higher priority.
#
# The DAG `rebuild` reloads old data. Nobody is waiting for it, and it sets no priority. It has 8 loads, and then
# three more steps, which are empty here.

# %%
# %%dag rebuild
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import chain, dag, task


@task(pool="warehouse_shop_etl")
def load(sql):
    HttpHook("POST", "warehouse").run("/statements", json={"statement": sql})


@dag
def rebuild():
    loads = load.expand(sql=[f"MERGE INTO history_{n}" for n in range(8)])
    chain(loads, *(EmptyOperator(task_id=step) for step in ["test", "swap", "announce"]))


rebuild()

# %% [markdown]
# The DAG `payroll` has one load, with `priority_weight=3`.
#
# It uses `SQLExecuteQueryOperator`, which is the usual way to send SQL at work. `pool`, `pool_slots` and `priority_weight`
# work the same on this operator as on `@task`. Here, `warehouse_sql` is a connection to the warehouse model. At work, use the
# connection to your own warehouse, as in the
# [Snowflake provider's guide](https://airflow.apache.org/docs/apache-airflow-providers-snowflake/stable/operators/snowflake.html).

# %%
# %%dag payroll
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import dag


@dag
def payroll():
    SQLExecuteQueryOperator(
        task_id="load",
        conn_id="warehouse_sql",
        sql="MERGE INTO wages",
        pool="warehouse_shop_etl",
        priority_weight=3,
    )


payroll()

# %%
lab.predict("payroll_start")

# %% anchor="downstream-weight"
lab.warehouse.configure(size="M")
lab.pools.set("warehouse_shop_etl", 4)
run = lab.run("rebuild", "payroll")

weights = lab.sql("""
    SELECT DISTINCT dag_id, task_id, priority_weight FROM task_instance
    WHERE dag_id IN ('rebuild', 'payroll') ORDER BY priority_weight DESC, dag_id
""")
print(weights.to_string(index=False))
lab.explain("payroll_start", run.queries.query("dag_id == 'payroll'").started.min())

# %% [markdown] explains="payroll_start"
# A free pool slot goes to the waiting task with the highest *effective weight*. The table shows these weights. The task's
# [`weight_rule`](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/priority-weight.html)
# calculates them, and the default rule is `"downstream"`
# (`airflow.task.priority_strategy:_DownstreamPriorityWeightStrategy`).
#
# With this rule, an urgent task raises the priority of all the tasks that it depends on. But the rule also favours long
# DAGs, even if they are not urgent. In a chain of 200 tasks, the first task has a weight of 200.
#
# This rule is also why the loads went first in section 1. The task `done` gave them a weight of 2, and the reports had 1.

# %% [markdown]
# ### Find it with Airflow's own tools
#
# At work, you want to know the order of the tasks while they are still waiting. The next cell starts both DAGs again, and keeps the clock at
# minute 0. It then asks the REST API for the `scheduled` task instances in the pool. In the path, `~` means every DAG, or every run.

# %%
run = lab.trigger("rebuild", "payroll")

filters = {"pool": "warehouse_shop_etl", "state": "scheduled"}
found = lab.rest("GET", "/dags/~/dagRuns/~/taskInstances", params=filters).json()
waiting = pd.DataFrame(found["task_instances"], columns=["dag_id", "task_id", "priority_weight"])
waiting.sort_values("priority_weight", ascending=False, ignore_index=True)

# %% [markdown]
# The UI has the same field. Open the latest run of `rebuild`, choose the task `load`, and choose a task instance that is `scheduled`.
# On its **Details** tab, read **Pool** and **Priority Weight**. Then do the same for `payroll`.

# %% [markdown] folded=true
# ![The Details tab of a waiting load of the DAG rebuild. Its Priority Weight is 4.](../lessons/02_queries/images/priority_weight.png)
#
# The UI and the REST API both show the effective weight. So compare these numbers, and not the numbers in the DAG files.
# [dag-triage](../triage/README.md) can tell you which pool a task waits for, and which DAGs hold its slots.

# %% [markdown]
# ### Change one setting of the loads
#
# The next cell saves `rebuild` with one change: its loads have `weight_rule="absolute"`.

# %%
# %%dag rebuild
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import chain, dag, task


@task(pool="warehouse_shop_etl", weight_rule="absolute")
def load(sql):
    HttpHook("POST", "warehouse").run("/statements", json={"statement": sql})


@dag
def rebuild():
    loads = load.expand(sql=[f"MERGE INTO history_{n}" for n in range(8)])
    chain(loads, *(EmptyOperator(task_id=step) for step in ["test", "swap", "announce"]))


rebuild()

# %%
run = lab.run("rebuild", "payroll")

print("the payroll started at minute", run.queries.query("dag_id == 'payroll'").started.min())
run.timeline(limit=4, title='When does the payroll start, with weight_rule="absolute"?')

# %% [markdown] folded=true
# With `"absolute"`, the effective weight is the number that you wrote. The payroll now gets the first pool slot that becomes free,
# at minute 10. No priority can make it start sooner. If a task must not wait for any running load, it needs
# a pool that the loads cannot fill.

# %% [markdown]
# ## Exercise 2: the late month-end
#
# The month-end report has `priority_weight=100`. It is still late whenever finance rebuilds its history.
# **Find the cause, and fix it.** Meet these three requirements:
#
# - The ledger loads get the first pool slots that become free. The report runs after them.
# - The archive loads are not urgent. They must not take a pool slot that one of finance's loads is waiting for.
# - The ETL pool keeps 4 slots, every load stays in it, and everything is done within 40 minutes.
#
# `lab.check("late_month_end", force=True)` runs your DAG even before you have changed it, together with finance's DAG, `finance_rebuild`.
# You can then inspect both runs in the UI, or with the SQL query of section 3.

# %% starter="late_month_end"
lab.pools.set("warehouse_shop_etl", 4)
lab.pools.set("warehouse_shop_read", 16)

# %% starter="late_month_end"
# %%dag month_end
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


def query(sql):
    HttpHook("POST", "warehouse").run("/statements", json={"statement": sql})


@dag(params={"ledgers": ["sales"], "archives": ["logs"]}, default_args={"weight_rule": "absolute"})
def month_end():
    @task
    def listed(key, params):
        return params[key]

    @task(pool="warehouse_shop_etl")
    def load_ledger(table):
        query(f"MERGE INTO {table}")

    @task(pool="warehouse_shop_read", priority_weight=100)
    def report():
        query("SELECT * FROM month_end")

    @task(pool="warehouse_shop_etl")
    def archive(table):
        query(f"COPY INTO {table}")

    load_ledger.expand(table=listed("ledgers")) >> report()
    archive.expand(table=listed("archives"))


month_end()

# %% [markdown] proof="late_month_end"
# The starter fails the check:

# %% proof="late_month_end" anchor="priority-on-wrong-task"
lab.check("late_month_end", force=True)

# %% [markdown] answer="late_month_end"
# The report never waits for a pool slot, because its pool is empty. The ledger loads do wait. With `"absolute"`, they
# get none of the report's weight. So put the priority on the task that waits.

# %% answer="late_month_end"
# %%dag month_end
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


def query(sql):
    HttpHook("POST", "warehouse").run("/statements", json={"statement": sql})


@dag(params={"ledgers": ["sales"], "archives": ["logs"]}, default_args={"weight_rule": "absolute"})
def month_end():
    @task
    def listed(key, params):
        return params[key]

    @task(pool="warehouse_shop_etl", priority_weight=100)
    def load_ledger(table):
        query(f"MERGE INTO {table}")

    @task(pool="warehouse_shop_read", priority_weight=100)
    def report():
        query("SELECT * FROM month_end")

    @task(pool="warehouse_shop_etl")
    def archive(table):
        query(f"COPY INTO {table}")

    load_ledger.expand(table=listed("ledgers")) >> report()
    archive.expand(table=listed("archives"))


month_end()

# %% passes="late_month_end"
lab.check("late_month_end")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("late_month_end")
# lab.solution("late_month_end")

# %% [markdown]
# This is the end of the core. If you stop here, first read **Take to production**, at the end of the lab.
#
# # Going further
#
# ## 4. A large task with a high priority
#
# The load `big` takes 3 of the ETL pool's 4 slots. It is urgent, so it has `priority_weight=100`. It becomes ready at
# minute 0.5, and it competes with 8 small loads.
#
# Real loads do not all end at the same moment. To simulate that, two short `count` queries go first, and delay two of the small loads
# by half a minute.

# %%
# %%dag big_and_small
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@task(pool="warehouse_shop_etl", weight_rule="absolute")
def query(sql):
    HttpHook("POST", "warehouse").run("/statements", json={"statement": sql})


@dag
def big_and_small():
    counts = query.override(task_id="count", priority_weight=2).expand(sql=["SELECT count(*)"] * 2)
    query.override(task_id="small").expand(sql=[f"MERGE INTO table_{n}" for n in range(8)])
    counts >> query.override(task_id="big", pool_slots=3, priority_weight=100)("MERGE INTO clicks")


big_and_small()

# %%
lab.predict("big_start")

# %% anchor="big-task-last"
lab.warehouse.configure(size="M", large_tables={"clicks": 3})
lab.pools.set("warehouse_shop_etl", 4)
run = lab.run("big_and_small")

big = run.queries.query("task_id == 'big'")
ready, started = big.ready.min(), big.started.min()
between = run.queries.query("task_id == 'small' and @ready < started < @started")
print(f"big was ready at minute {ready} and started at minute {started}")
print("small loads that started between those two moments:", len(between))
run.timeline(limit=4, title="When does the task that needs 3 pool slots start?")
lab.explain("big_start", started)

# %% [markdown] explains="big_start"
# `big` ran last. If new small loads kept arriving, it would never run. This is called *starvation*. **Priority sets the order
# of the waiting tasks. It does not reserve pool slots.** The scheduler's log says
# `Not executing … since it requires 3 slots but there are 2 open slots in the pool`.
#
# Each of these fixes stops the large task from competing with the small tasks:
#
# - Give the large task its own pool, and take the same number of slots from the ETL pool. Some nodes are then often idle.
# - Split the large task into loads of one slot each.
# - Make the small loads depend on the large task.

# %% [markdown]
# ## 5. A table grows
#
# `pool_slots` is an estimate that the DAG's author wrote once. These four loads take one pool slot each, which was correct when
# the DAG was written. You will run them twice: as they were then, and one year later. By then, the load of `clicks` needs 3 nodes.

# %%
# %%dag web_loads
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def web_loads():
    @task(pool="warehouse_shop_etl")
    def load(table):
        HttpHook("POST", "warehouse").run("/statements", json={"statement": f"MERGE INTO {table}"})

    load.expand(table=["baskets", "clicks", "reviews", "searches"])


web_loads()

# %%
lab.predict("baskets_minutes")

# %% anchor="stale-pool-slots"
lab.pools.set("warehouse_shop_etl", 4)
minutes = {}
for when, large_tables in {"at first": {}, "a year later": {"clicks": 3}}.items():
    lab.warehouse.configure(size="M", large_tables=large_tables)
    run = lab.run("web_loads")
    print(f"{when}: {run.tries.pool_slots.sum()} pool slots, {run.queries.nodes.sum()} nodes")
    minutes[when] = run.queries.groupby("statement").running.max()

print(pd.DataFrame(minutes))
lab.explain("baskets_minutes", minutes["a year later"].get("MERGE INTO baskets"))

# %% [markdown] explains="baskets_minutes"
# In Airflow, both runs use 4 of 4 pool slots, and every task succeeds. The three unchanged loads are as slow as the load of `clicks`.
# So task durations cannot tell you which table has grown. Only the warehouse's query history can.
#
# Tag each statement with its DAG and its task. Then regularly compare the query history with each task's `pool_slots`.

# %% [markdown]
# ## Exercise 3: correct the pool slots
#
# The values of `pool_slots` in `web_night` are two years old. Since then, one table has grown, and another has become smaller.
# **Change the DAG so that no load is slowed, and no load waits while the warehouse has enough free nodes for it.**
#
# One slot of the ETL pool represents one node. Finance's loads use that pool too. Do not change the priorities.
#
# You must find out what each table needs. `lab.check("honest_slots", force=True).run.queries` gives you the query history of one run.

# %% starter="honest_slots"
lab.pools.set("warehouse_shop_etl", 4)

# %% starter="honest_slots"
# %%dag web_night
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@task(pool="warehouse_shop_etl")
def load(table):
    HttpHook("POST", "warehouse").run("/statements", json={"statement": f"MERGE INTO {table}"})


@dag(params={"small_tables": ["baskets", "reviews"]})
def web_night():
    @task
    def small_tables(params):
        return params["small_tables"]

    load.override(task_id="sessions", pool_slots=4, priority_weight=3)("sessions")
    load.override(task_id="page_views", pool_slots=2, priority_weight=2)("page_views")
    load.expand(table=small_tables())


web_night()

# %% [markdown] proof="honest_slots"
# The starter fails the check:

# %% proof="honest_slots"
lab.check("honest_slots", force=True)

# %% [markdown] answer="honest_slots"
# The history's column `nodes` shows that `page_views` needs 3 nodes, and `sessions` needs only 2. The first mistake slowed every
# load that ran at the same time. The second mistake left two nodes idle, and no alert would have reported that.

# %% answer="honest_slots"
# %%dag web_night
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@task(pool="warehouse_shop_etl")
def load(table):
    HttpHook("POST", "warehouse").run("/statements", json={"statement": f"MERGE INTO {table}"})


@dag(params={"small_tables": ["baskets", "reviews"]})
def web_night():
    @task
    def small_tables(params):
        return params["small_tables"]

    load.override(task_id="sessions", pool_slots=2, priority_weight=3)("sessions")
    load.override(task_id="page_views", pool_slots=3, priority_weight=2)("page_views")
    load.expand(table=small_tables())


web_night()

# %% passes="honest_slots"
lab.check("honest_slots")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("honest_slots")
# lab.solution("honest_slots")

# %% [markdown]
# ## 6. A client outside Airflow
#
# This DAG uses the pools of section 2. It has four loads in the ETL pool. In the read pool, it has a short check and then a report.

# %%
# %%dag well_behaved
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@task(pool="warehouse_shop_read")
def query(sql):
    HttpHook("POST", "warehouse").run("/statements", json={"statement": sql})


@dag
def well_behaved():
    load = query.override(task_id="load", pool="warehouse_shop_etl")
    load.expand(sql=[f"MERGE INTO table_{n}" for n in range(4)])
    query.override(task_id="check")("SELECT 1") >> query.override(task_id="report")("SELECT 2")


well_behaved()

# %% [markdown]
# Just after the DAG starts, an analyst's dashboard tool sends four heavy statements. `lab.warehouse.submit` simulates that tool.

# %%
lab.predict("report_wait")

# %% anchor="outside-client"
lab.warehouse.configure(size="M")
lab.pools.set("warehouse_shop_etl", 4)
lab.pools.set("warehouse_shop_read", 16)

run = lab.trigger("well_behaved")
for number in range(4):
    lab.warehouse.submit(f"INSERT INTO extract_{number}")
run.wait()

print(run.queries.groupby("task_id")[["in_airflow", "in_queue", "running"]].max())
run.timeline(title="What do four statements from outside Airflow do to the DAG?")
report = run.queries.query("task_id == 'report'")
lab.explain("report_wait", (report.in_airflow + report.in_queue).max())

# %% [markdown] explains="report_wait"
# The loads also took twice as long, although no pool was over its size.
#
# If tasks become slow and they do not wait in Airflow (`in_airflow` is 0), read the resource's query history. Find out who sent the extra work.
#
# - If Airflow sent it, a pool's size or a task's `pool_slots` is wrong.
# - If another client sent it, give that client its own warehouse. If you cannot, size the pools for the capacity that the other clients leave.

# %% [markdown]
# ## 7. One task, two resources
#
# A task can be in only one pool. This task reads from the warehouse, and then requests an export from lab 01's inventory API.
# Airflow is allowed to use 8 API workers there, and one export uses 2. The author chose the warehouse's pool for the task.

# %%
# %%dag compare_stock
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def compare_stock():
    @task(pool="warehouse_shop_read")
    def read_and_export(day):
        HttpHook("POST", "warehouse").run("/statements", json={"statement": f"SELECT {day}"})
        HttpHook("GET", "inventory_api").run(f"/exports/2026-03-0{day}")

    read_and_export.expand(day=[1, 2, 3, 4, 5, 6])


compare_stock()

# %% [markdown]
# For comparison, this DAG does the same work in two tasks, with one pool for each resource.

# %%
# %%dag compare_stock_split
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def compare_stock_split():
    @task(pool="warehouse_shop_read")
    def read(day):
        HttpHook("POST", "warehouse").run("/statements", json={"statement": f"SELECT {day}"})
        return day

    @task(pool="api_inventory_shared", pool_slots=2)
    def export(day):
        HttpHook("GET", "inventory_api").run(f"/exports/2026-03-0{day}")

    export.expand(day=read.expand(day=[1, 2, 3, 4, 5, 6]))


compare_stock_split()

# %%
lab.predict("api_workers")

# %% anchor="two-resources"
lab.warehouse.configure(size="M")
lab.pools.set("warehouse_shop_read", 16)
lab.pools.set("api_inventory_shared", 8)

busy = {}
for dag_id in ["compare_stock", "compare_stock_split"]:
    busy[dag_id] = lab.run(dag_id).peak_load
    print(f"{dag_id}: {busy[dag_id]} API workers busy at once, of 8 allowed")
lab.explain("api_workers", busy["compare_stock"])

# %% [markdown] explains="api_workers"
# With one task for each resource, the load on the API stays at 8. Also, a retry of the export no longer repeats the warehouse query.
#
# Some tasks must use both resources at once, for example to stream data from one to the other. For such a task:
#
# 1. Use the pool of the resource that has less spare capacity.
# 2. Limit the task with `max_active_tis_per_dag`.
# 3. Make the other resource's pool smaller, permanently, by the slots that these task instances can use. Here, that is 2 slots for each instance.

# %% [markdown]
# ## 8. Can a backlog in one pool delay another pool?
#
# The scheduler runs in a loop. On each **pass** of the loop, it fetches a **window** of waiting tasks, highest priority first. The setting
# `[scheduler] max_tis_per_query` is the window's size, 16 by default. The window is smaller if the executor has fewer free slots.
#
# Airflow users have reported tasks that stay `scheduled` although their own pool is empty. In those cases, *another* pool has a long backlog
# with a higher priority. The usual explanation is that the backlog fills the window. These two DAGs test that on Airflow 3.3.

# %%
# %%dag backlog
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(max_active_tasks=100, params={"loads": 40})
def backlog():
    @task
    def numbers(params):
        return list(range(params["loads"]))

    @task(pool="warehouse_shop_etl", priority_weight=100)
    def load(number):
        HttpHook("POST", "warehouse").run("/statements", json={"statement": f"MERGE {number}"})

    load.expand(number=numbers())


backlog()

# %%
# %%dag bystander
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def bystander():
    @task(pool="warehouse_shop_read")
    def report():
        HttpHook("POST", "warehouse").run("/statements", json={"statement": "SELECT 1"})

    report()


bystander()

# %%
lab.predict("report_state")

# %%
lab.warehouse.configure(size="M")
lab.pools.set("warehouse_shop_etl", 4)
lab.pools.set("warehouse_shop_read", 16)
run = lab.trigger("backlog", "bystander")
tries = run.tries.query("task_id != 'numbers'")
run.stop()

print(tries.groupby(["task_id", "state"]).size().to_string())
lab.explain("report_state", tries.groupby("task_id").state.first().get("report"))

# %% [markdown] explains="report_state"
# So while a pool is full, its backlog does not delay the tasks of other pools.

# %% [markdown]
# ### Look at one pass of the scheduler
#
# Now test the moment at which the ETL pool has **one free slot**. The helper `queued_in_the_same_pass` sets both pools to 0 slots, and starts both
# DAGs. Then, in one request, it gives the ETL pool 1 slot and the read pool 16. It returns `True` if the report and the first load were queued in the same pass.
# Tasks that are queued in one pass have exactly the same timestamp.


# %% helper=true
# Helper: defines queued_in_the_same_pass(). Run it. You need not read it.
def queued_in_the_same_pass(loads):
    sizes = {"warehouse_shop_etl": 1, "warehouse_shop_read": 16}
    for name in sizes:
        lab.pools.set(name, 0)
    run = lab.trigger("backlog", "bystander", conf={"loads": loads})

    pools = [{"name": name, "slots": slots} for name, slots in sizes.items()]
    both = {"action": "create", "action_on_existence": "overwrite", "entities": pools}
    lab.rest("PATCH", "/pools", json={"actions": [both]})
    run.settle()
    queued = run.tries.groupby("task_id").queued.min()
    run.stop()
    return queued["report"] == queued["load"]


# %% anchor="scheduler-window"
for loads in [15, 16]:
    print(f"{loads} loads waiting. Report queued in the same pass:", queued_in_the_same_pass(loads))

# %% [markdown] folded=true
# A pool with one free slot is not full, so its tasks are in the window. With 16 loads waiting, the window had no room for the report.
# The scheduler fetches another window in the same pass only if it could queue *nothing* from the first. Here it queued one load, so it did not fetch again. See
# `airflow.jobs.scheduler_job_runner:SchedulerJobRunner._executable_task_instances_to_queued`.
#
# The report lost only one pass, because the ETL pool was full on the next pass. This is *head-of-line blocking*: tasks that cannot start delay
# a task behind them that could. **Airflow 3.3 still has it, but a long backlog alone does not cause starvation.** For starvation, a slot of the backlog's
# pool must also become free before nearly *every* pass. We expect that to happen with
# many short tasks, on a scheduler whose passes take seconds. We have not reproduced it on this stack's fast scheduler.
#
# If you see it, the reliable fix is to give the blocked task a higher priority than the backlog. A lower `max_active_tasks` on the backlog's DAG
# also helps, because it limits how much of the window each run can fill.

# %% [markdown]
# ## 9. One weight rule for the whole installation
#
# In section 3, one task set `weight_rule="absolute"`. The setting `[core] default_task_weight_rule` changes the default for all DAGs.
# Airflow reads this setting when it parses a DAG file, so the next cell restarts the DAG processor with it.

# %%
lab.services.configure({"dag-processor": {"core.default_task_weight_rule": "absolute"}})

# %%
# %%dag weights
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

with DAG("weights"):
    first = [
        EmptyOperator(task_id="names_no_rule"),
        EmptyOperator(task_id="asks_for_downstream", weight_rule="downstream"),
    ]
    first >> EmptyOperator(task_id="urgent", priority_weight=100)

# %%
lab.predict("effective_weight")

# %% anchor="installation-wide-rule"
lab.run("weights")
weights = lab.sql("""
    SELECT task_id, max(priority_weight) AS priority_weight FROM task_instance
    WHERE dag_id = 'weights' GROUP BY task_id ORDER BY task_id
""").set_index("task_id")

print(weights)
lab.explain("effective_weight", weights.priority_weight.get("asks_for_downstream"))

# %% [markdown] explains="effective_weight"
# The setting works as intended for `names_no_rule`: that task no longer adds the weights of its downstream tasks. But a task
# cannot return to `"downstream"` by setting its own `weight_rule`.
#
# Before you change the setting, find the DAGs that have a priority only on their last task. They will be late, as in exercise 2.

# %% [markdown]
# ### Restore the setting
#
# This cell restarts the DAG processor with the course's settings.

# %%
lab.services.configure({})

# %% [markdown] folded=true
# # Take to production
#
# - **Use one [pool](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/pools.html) for each class of query**
#   when short and long queries share a resource. Size each pool for the limit that its class reaches first.
# - **Keep the total size of the pools for long queries below the resource's limit.** Only short queries may oversubscribe the resource.
# - **Choose one `weight_rule` for the installation.** With `absolute`, a few named priority levels mean the same in every DAG.
# - **Put the priority on the task that waits.** Priority does not stop a running task, and does not reserve pool slots.
# - **Keep `pool_slots` small compared with the pool's size.** Check the values against the resource's query history every three months.
# - **Let each task use only one resource.**
# - **Give clients outside Airflow their own warehouse.**
#
# ```json
# {
#   "warehouse_shop_etl": {"slots": 4, "description": "One slot is one of the 4 nodes", "include_deferred": true},
#   "warehouse_shop_read": {"slots": 16, "description": "Statements of under a minute", "include_deferred": true},
#   "warehouse_shop_ddl": {"slots": 1, "description": "One schema change at a time", "include_deferred": true},
#   "warehouse_shop_admin": {"slots": 2, "description": "So that whoever is on call never waits in Airflow", "include_deferred": true}
# }
# ```
#
# `include_deferred` is on, because the statement of a deferrable operator keeps its query slot while the task waits in the triggerer.
#
# ```ini
# [core]
# default_task_weight_rule = absolute
# ```
#
# This setting changes the order of the tasks in every DAG, so read section 9 first.
#
# ```python
# from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
# from copperpot.pools import WAREHOUSE_SHOP_ETL
# from copperpot.priorities import SOMEONE_IS_WAITING
#
# SQLExecuteQueryOperator(
#     task_id="load_wages",
#     conn_id="snowflake_shop",
#     sql="sql/load_wages.sql",
#     pool=WAREHOUSE_SHOP_ETL,
#     priority_weight=SOMEONE_IS_WAITING,
# )
# ```
#
# **How this lab differs from your installation.** Most DAGs here call the model with `HttpHook`. You would use `SQLExecuteQueryOperator`, or the
# hook of your warehouse's provider. A real warehouse admits statements by the memory and compute that they need. So its *concurrency level*, the setting for
# how many statements run at once, is only a guide. No column of its query history shows how many nodes a statement needs.
#
# To find the size of your own ETL pool, increase it until the nightly loads stop ending sooner. Keep it below the concurrency level.
#
# **Some warehouses have their own priorities for query classes.** This model does not. For example, Amazon Redshift's
# [workload management](https://docs.aws.amazon.com/redshift/latest/dg/c_workload_mngmt_classification.html) can give
# short and long queries separate queues. Use such a feature if you have it. It covers every client, and it can reserve capacity for
# reports, which a pool cannot do.
#
# Keep the pools too. The warehouse cannot help a report that still waits in Airflow behind the loads. And a statement that waits in the
# warehouse holds one of Airflow's worker processes, as in section 1.
