# %% [markdown]
# # 03 · Cost
#
# **Thursday, 14:05.** The finance team pages you. Their alert says that the warehouse costs **96 dollars an hour**, and the
# budget is 24 dollars an hour. The cause is a backfill of 100 queries. They ask you to "put it in a small pool, to bring the cost down".
#
# This warehouse runs only loads. It consists of **clusters**, which you pay for in **credits**. Its size is L, so one cluster has twice the nodes of
# lab 02's warehouse. Whenever a statement would have to queue, the warehouse starts another cluster, up to four. A **query slot** is room for one running
# statement. A **node** is a machine that does the work of a heavy statement.
#
# | Rule | Value |
# |---|---|
# | One cluster has | 8 query slots and 8 nodes |
# | One cluster costs, busy or idle | 8 credits an hour. A credit costs 3 dollars, so that is 24 dollars an hour, or 40 cents a minute. |
# | One query of the backfill needs | a query slot and **one** node, for 10 minutes. Idle nodes do not make it faster. |
# | An idle cluster stops | after 2 minutes, or after 10 minutes if it is the last cluster |
# | Each start of a cluster is billed | for at least 60 seconds |
#
# **The warehouse is a model,** similar to Snowflake. [The list of its rules](../docs/resources.md#the-warehouse) says
# which rules come from Snowflake, and which are our own. Every minute and every dollar in this lab is modelled. In a *live run*,
# the real scheduler starts the tasks, and they send their statements to the model. So the order and the number of running tasks are measured.
#
# The model uses as many credits an hour as Snowflake's first-generation (Gen1) standard warehouses. More than one cluster needs
# Snowflake's Enterprise edition or higher.
#
# **Core: 45 minutes.** You will:
#
# - test finance's proposal;
# - choose a pool's size for a deadline and a spending limit;
# - compare a limit in the warehouse with a limit in Airflow;
# - test a pool while the warehouse adds a cluster.
#
# **Going further: 20 minutes.** You will choose the warehouse's size, and calculate the cost of one short query.

# %%
import pandas as pd

import labkit

lab = labkit.start("cost")
bills = {}  # of the live runs, by the number of queries at once, for section 2

# %% [markdown]
# ## 1. Which bill is lower?
#
# This is the backfill. It names no pool. Its author raised `max_active_tasks` to 32, which is the number of Airflow's worker processes.

# %%
# %%dag backfill
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(max_active_tasks=32)
def backfill():
    @task
    def load(day):
        HttpHook("POST", "warehouse").run("/statements", json={"statement": f"MERGE day_{day}"})

    load.expand(day=list(range(100)))


backfill()

# %% [markdown]
# This is what finance asked for: the same backfill in a pool, which will have 4 slots.

# %%
# %%dag backfill_pooled
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(max_active_tasks=32)
def backfill_pooled():
    @task(pool="warehouse_shop_etl")
    def load(day):
        HttpHook("POST", "warehouse").run("/statements", json={"statement": f"MERGE day_{day}"})

    load.expand(day=list(range(100)))


backfill_pooled()

# %% [markdown]
# The **hourly cost** is the price of one hour of the clusters that are running now. The **bill** is the total cost of the backfill. Use the table
# at the top of the lab to calculate both bills before you answer.

# %%
lab.predict("pooled_bill")


# %%
lab.warehouse.configure(size="L", max_clusters=4, credit_price=3)
run = lab.run("backfill")
bills[32] = run.bill
run.timeline(title="With no pool, how many of the paid query slots are in use?")

# %% [markdown]
# In the lower plot, the dashed line shows the query slots that you pay for. White space under that line is capacity that is paid for and not used.
#
# Now run the backfill in the pool. This takes about a minute of real time.


# %%
lab.pools.set("warehouse_shop_etl", 4)
run = lab.run("backfill_pooled")
bills[4] = run.bill
run.timeline(title="With a pool of 4, how many of the paid query slots are in use?")

# %% anchor="two-bills"
print(pd.DataFrame({"no pool": bills[32], "pool of 4": bills[4]}))
lab.explain("pooled_bill", bills[4].cost / bills[32].cost)

# %% [markdown] explains="pooled_bill"
# The queries run in *waves* of 10 minutes, so you can calculate both bills:
#
# | | Waves | Cluster-minutes, with idle time | Bill |
# |---|---|---|---|
# | No pool | three of 32 queries, and one of 4 | 3 × (30 + 2) + (40 + 10) = 146 | \$58.40 |
# | Pool of 4 | 25 of 4 queries | 250 + 10 = 260 | \$104 |
#
# With no pool, three clusters work for 30 minutes and are idle for 2. The last cluster works for 40 minutes and is idle for 10.
#
# Both runs do the same work: 100 queries × 10 minutes of one node, which costs \$50. The rest of each bill is idle capacity. The pool cut the hourly
# cost to a quarter, so finance's alert would stop. But it **raised the bill by 78%**.
#
# **The 78% depends on one rule of our model: a query uses one node, even when other nodes are idle.** That is true of queries that
# are too small to use a whole cluster. A real warehouse can spread a large query over its nodes. If these four queries could use
# all 8 nodes, each would take 5 minutes. By arithmetic, the pool's bill would then be for 125 + 10 minutes, or \$54, which is no increase.
#
# To find out which kind of query you have, time one query alone, and again while the cluster is full. If the two times
# are about equal, a small pool wastes money, as it does here.
#
# A pool is still useful. The run with no pool was cheap by chance: Airflow's 32 worker processes fill exactly four clusters.
# With a pool, **you choose the highest hourly cost**.

# %% [markdown]
# ## 2. Compare all pool sizes
#
# `lab.warehouse.forecast` sends the same 100 queries through the same model, for any size of pool. It does not use Airflow.

# %%
lab.predict("pool_of_9")

# %% anchor="bill-by-pool-size"
lab.warehouse.configure(size="L", max_clusters=4, credit_price=3)
curve = lab.warehouse.forecast(queries=100, pools=range(2, 41))
live = pd.DataFrame(bills).T

print("live runs that the curve matches:", [n for n in bills if (bills[n] == curve.loc[n]).all()])
curve.loc[[4, 8, 9, 16, 17, 24, 32, 40], ["cost", "peak_hourly_cost", "minutes"]]

# %% [markdown]
# The next cell plots the forecast for every size. The rings mark your live runs.

# %%
names = {
    "cost": "bill ($)",
    "peak_hourly_cost": "peak ($ an hour)",
    "minutes": "finished after (min)",
}
lab.plot(
    curve[list(names)].rename(columns=names),
    measured=live.rename(columns=names),
    limits={"peak ($ an hour)": 24},
    title="How do the bill, the peak hourly cost and the time depend on the pool's size?",
)
lab.explain("pool_of_9", curve.cost[9] / curve.cost[8])

# %% [markdown] explains="pool_of_9"
# - **The bill** is within a few dollars of \$56 at every multiple of 8. At 9, 17 and 25 slots it jumps, because the warehouse starts another cluster.
# - **The peak hourly cost** rises in steps of one cluster. Finance's alert watches this number. A smaller pool never raises it, but can raise the bill and the time.
# - **The time** falls whenever a larger pool needs fewer waves. It reaches 40 minutes at 25 slots. The warehouse has too few query slots to finish sooner.
#
# So choose the number of clusters from the deadline and the spending limit. Then **size the pool to fill those clusters**. Finance needed a
# pool of 8, which costs 24 dollars an hour and gives a bill of 56 dollars.
#
# This advice is for a warehouse that runs only loads. If reports share the warehouse, leave some query slots free for them, as in lab 02.

# %% [markdown]
# ## Exercise 1: a deadline and a cap
#
# The shop's prices were wrong for 44 days. You must reload them **within 20 minutes**. Finance has set a cap (a spending limit) of **\$75 an hour**.
# The warehouse is the same as above.
#
# The check gives your DAG 44 tables, and each is a load of 10 minutes. It also runs 4 of finance's loads. The deadline and the cap include
# those loads. Keep every load in `warehouse_shop_etl`.
#
# Edit and run both of the next two cells.

# %% starter="deadline_and_cap"
lab.pools.set("warehouse_shop_etl", 32)

# %% starter="deadline_and_cap"
# %%dag reload_prices
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"tables": ["prices_1", "prices_2"]})
def reload_prices():
    @task
    def tables(params):
        return params["tables"]

    @task(pool="warehouse_shop_etl")
    def load(table):
        HttpHook("POST", "warehouse").run("/statements", json={"statement": f"MERGE INTO {table}"})

    load.expand(table=tables())


reload_prices()

# %% [markdown] proof="deadline_and_cap"
# The starter fails the check:

# %% proof="deadline_and_cap" anchor="pool-not-filled"
lab.check("deadline_and_cap", force=True)

# %% [markdown] answer="deadline_and_cap"
# 48 loads must run in two waves, so 24 must run at once. That needs three clusters, which cost \$72 an hour. The pool did not
# limit the starter. The default `max_active_tasks` of 16 did.

# %% answer="deadline_and_cap"
lab.pools.set("warehouse_shop_etl", 24)

# %% answer="deadline_and_cap"
# %%dag reload_prices
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(max_active_tasks=32, params={"tables": ["prices_1", "prices_2"]})
def reload_prices():
    @task
    def tables(params):
        return params["tables"]

    @task(pool="warehouse_shop_etl")
    def load(table):
        HttpHook("POST", "warehouse").run("/statements", json={"statement": f"MERGE INTO {table}"})

    load.expand(table=tables())


reload_prices()

# %% passes="deadline_and_cap"
lab.check("deadline_and_cap")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("deadline_and_cap")
# lab.check("deadline_and_cap", force=True).run.timeline()
# lab.solution("deadline_and_cap")

# %% [markdown]
# ## 3. Set the limit in the warehouse
#
# Finance can also limit the hourly cost with no change in Airflow: they can allow only one cluster. The warehouse then runs 8 statements, and queues
# the others. Is that the same as a pool of 8? Test it with 32 loads, in a pool that has a slot for each of them.

# %%
# %%dag reload
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(max_active_tasks=32)
def reload():
    @task(pool="warehouse_shop_etl")
    def load(day):
        HttpHook("POST", "warehouse").run("/statements", json={"statement": f"MERGE day_{day}"})

    load.expand(day=list(range(32)))


reload()

# %% [markdown]
# Just after the loads start, the shop must send receipts. This DAG does not use the warehouse or its pool.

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
# The helper `snapshot` counts a run's statements and tasks in each state.


# %% helper=true
# Helper: defines snapshot(), which counts statements and tasks. Run it. You need not read it.
def snapshot(run):
    statements, tries = run.queries.state, run.tries
    return {
        "statements running": (statements == "running").sum(),
        "statements in the queue": (statements == "queued").sum(),
        "tasks running": (tries.state == "running").sum(),
        "state of the receipts task": tries.groupby("task_id").state.first().get("send"),
    }


# %%
lab.predict("tasks_running")
lab.predict("receipts_state")

# %%
lab.warehouse.configure(size="L", max_clusters=1)
lab.pools.set("warehouse_shop_etl", 32)
with_32 = snapshot(lab.trigger("reload", "send_receipts"))

print(pd.Series(with_32).to_string())
lab.explain("tasks_running", with_32["tasks running"])
lab.explain("receipts_state", with_32["state of the receipts task"])

# %% [markdown]
# ### Find it with Airflow's own tools
#
# The model's clock is still at minute 0. In the UI, open **Admin → Pools**. Each pool's bar shows how many of its slots are in each state.
# Green is free, cyan is `running` and grey is `queued`. Read the bars of `warehouse_shop_etl` and `default_pool`. The next cell gets the same numbers from the REST API.

# %%
pools = pd.DataFrame(lab.rest("GET", "/pools").json()["pools"]).set_index("name").sort_index()
pools[["slots", "scheduled_slots", "queued_slots", "running_slots"]]

# %% [markdown] folded=true
# ![The page Pools. warehouse_shop_etl has 32 running tasks, and default_pool has one queued task.](../lessons/03_cost/images/pools.png)
#
# `default_pool` has free slots, so no pool blocks the receipts. Add up the running tasks of all pools. (Here each task takes one slot.) The total is 32, which is
# [`[core] parallelism`](https://airflow.apache.org/docs/apache-airflow/stable/configurations-ref.html#parallelism). So every worker process is busy.
# [dag-triage](../triage/README.md) names this cause if you give it `--parallelism 32`.
#
# Airflow cannot show which of the 32 tasks are only waiting in the warehouse. The symptom is that tasks take much longer than
# their statements. The warehouse's query history shows the difference, as time in the queue.
#
# **On Airflow 2,** a task that waits because of `parallelism` stays `scheduled`, and not `queued`.

# %% [markdown]
# ### Compare with a pool of 8
#
# Keep the warehouse as it is, and run both DAGs again with a pool of 8 slots.

# %% anchor="warehouse-queue"
lab.pools.set("warehouse_shop_etl", 8)
run = lab.trigger("reload", "send_receipts")
with_8 = snapshot(run)
run.stop()

pd.DataFrame({"pool of 32": with_32, "pool of 8": with_8})

# %% [markdown] folded=true
# In both runs, the warehouse does the same work for the same money. With the pool of 32, 24 worker processes only hold a connection open.
# With the pool of 8, those 24 tasks are only rows in Airflow's database, and the receipts are sent. Also, the wait for a pool slot does not count
# towards a task's `execution_timeout`, but the wait in the warehouse does.
#
# So keep both limits. The warehouse's limit is the guarantee, because it covers every client. The pool makes Airflow's tasks wait where they
# need no worker process.

# %% [markdown]
# ## 4. The warehouse adds a cluster
#
# This is the same reload, written with `SQLExecuteQueryOperator`. That is the usual way to send SQL at work. `pool`, `pool_slots` and `priority_weight`
# work the same on this operator as on `@task`. Here, `warehouse_sql` is a connection to the warehouse model. At work, use the
# connection to your own warehouse, as in the
# [Snowflake provider's guide](https://airflow.apache.org/docs/apache-airflow-providers-snowflake/stable/operators/snowflake.html).

# %%
# %%dag reload_sql
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import dag


@dag(max_active_tasks=32)
def reload_sql():
    SQLExecuteQueryOperator.partial(
        task_id="load", conn_id="warehouse_sql", pool="warehouse_shop_etl"
    ).expand(sql=[f"MERGE day_{day}" for day in range(32)])


reload_sql()

# %% [markdown]
# The warehouse may use four clusters again, and the pool has 8 slots. During the reload, someone outside Airflow sends one statement.
# All 8 query slots are in use, so the warehouse starts a second cluster for that statement.

# %%
lab.predict("loads_started")

# %% anchor="pool-ignores-scaling"
lab.warehouse.configure(size="L", max_clusters=4)
lab.pools.set("warehouse_shop_etl", 8)
run = lab.trigger("reload_sql")
before = (run.tries.state == "running").sum()
lab.warehouse.submit("INSERT INTO extract")
run.settle()
after = (run.tries.state == "running").sum()

print("statements on each cluster:", run.queries.cluster.value_counts().to_dict())
print(lab.why(run).to_string(index=False))
run.stop()
lab.explain("loads_started", after - before)

# %% [markdown] explains="loads_started"
# The pool's size does not follow the warehouse's limit, whether you raise that limit or lower it:
#
# - If you allow more clusters, the tasks in the pool get no faster. Their statements never queue, so they never start a cluster.
# - If you allow fewer clusters, the pool is too large, as in section 3.
#
# Whoever changes one setting must also change the other, so keep both in one place. If the spending limit is higher at night, a scheduled job
# can change both.

# %% [markdown]
# ## Exercise 2: the slow night
#
# The warehouse's owners allow two clusters, so `warehouse_shop_etl` was given 2 × 8 = 16 slots. Recently, some loads of 10
# minutes have taken 20 minutes. The owners say that they "tuned something".
#
# **No statement may queue in the warehouse, and everything must be done within 20 minutes.** This includes finance's loads. Keep every load in that pool.
#
# The check applies the owners' new settings to the warehouse. To get evidence, use `lab.check("slow_night", force=True).run`. Look at that run's
# `timeline()`, or at its `queries`, which is the warehouse's query history.

# %% starter="slow_night"
lab.pools.set("warehouse_shop_etl", 16)

# %% starter="slow_night"
# %%dag night_loads
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"tables": ["sales", "stock"]})
def night_loads():
    @task
    def tables(params):
        return params["tables"]

    @task(pool="warehouse_shop_etl")
    def load(table):
        HttpHook("POST", "warehouse").run("/statements", json={"statement": f"MERGE INTO {table}"})

    load.expand(table=tables())


night_loads()

# %%
# Write your diagnosis code here.

# %% [markdown] proof="slow_night"
# The starter fails the check:

# %% proof="slow_night" anchor="stale-pool-size"
lab.check("slow_night", force=True)

# %% [markdown] answer="slow_night"
# The query history shows that only 6 statements start on each cluster at minute 0. So the owners have lowered the number of
# query slots, which Snowflake calls the *concurrency level*. The other statements queued, and each held a worker process that other DAGs could not use.
#
# The warehouse now has 2 × 6 query slots, so the pool needs 12 slots. The DAG needs no change.

# %% answer="slow_night"
lab.pools.set("warehouse_shop_etl", 12)

# %% passes="slow_night"
lab.check("slow_night")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("slow_night")
# lab.solution("slow_night")

# %% [markdown]
# This is the end of the core. If you stop here, first read **Take to production**, at the end of the lab.
#
# # Going further
#
# ## 5. Would a smaller warehouse be cheaper?
#
# The sizes go from XS to 2XL. Each size has twice the nodes of the size before it, and costs twice as much an hour. Every size has 8 query slots.
# If there are more loads than nodes, the loads share the nodes.
#
# This section sends the backfill to one cluster of each size, with a pool of 8. These are forecasts, with no live run.

# %%
lab.predict("size_s_bill")

# %% anchor="bill-by-warehouse-size"
by_size = {}
for size in ["XS", "S", "M", "L", "XL", "2XL"]:
    lab.warehouse.configure(size=size)
    by_size[size] = lab.warehouse.forecast(queries=100, pools=[8]).loc[8]

sizes = pd.DataFrame(by_size).T[["cost", "minutes"]]
print(sizes)
lab.plot(
    sizes.set_axis(["bill ($)", "finished after (min)"], axis="columns"),
    title="How do the bill and the time depend on the warehouse's size?",
)
lab.explain("size_s_bill", sizes.cost["S"] / sizes.cost["L"])

# %% [markdown] explains="size_s_bill"
# Up to the size L, a larger warehouse is faster for nearly the same bill. Above L, these 8 queries cannot use the extra nodes.
# So the time stays the same, and the bill doubles with each size.
#
# The best size depends on the same rule as in section 1: one node for each query. A real query may spread over many
# nodes. On a small warehouse, it may also run out of memory and *spill* to disk, which makes it slower still. So measure your own queries on two sizes. If the
# larger size halves the time, use the larger size.

# %% [markdown]
# ## 6. What does one short query cost?
#
# This DAG sends one query of 30 seconds to the L warehouse. A warehouse *suspends* when it has been idle for some time: its last cluster stops.
# The setting `auto_suspend` is that time, in seconds. You will run the DAG with three values.

# %%
# %%dag freshness_check
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def freshness_check():
    @task
    def check():
        HttpHook("POST", "warehouse").run("/statements", json={"statement": "SELECT max(day)"})

    check()


freshness_check()

# %%
lab.predict("suspend_after_600")
lab.predict("suspend_after_1")

# %% anchor="idle-bill"
cost = {}
for seconds in [600, 60, 1]:
    lab.warehouse.configure(size="L", auto_suspend=seconds)
    cost[seconds] = lab.run("freshness_check").bill.cost
    print(f"suspend after {seconds:3} s: ${cost[seconds]:.2f}")
lab.explain("suspend_after_600", cost[600])
lab.explain("suspend_after_1", cost[1])

# %% [markdown] explains="suspend_after_1"
# With the default setting, a query that runs every 10 minutes prevents the warehouse from ever suspending. By arithmetic, that costs 24 hours × 24 dollars = 576 dollars a day, for
# 72 minutes of work. A sensor that pokes the warehouse has the same effect. A pool cannot help, because these queries never run at the same time.
#
# Send small, frequent statements to a small warehouse. Schedule the other statements *together*, so that you pay for the idle time only once.

# %% [markdown]
# ## Exercise 3: three regions
#
# The DAG `regions` is older than the ETL pool. To protect the warehouse, its author made it load one region after another.
# No region needs the data of another region. The summary at the end needs all three regions.
#
# **Lower the bill to \$17 or less, on one cluster.** The check starts 12 of finance's loads in the same pool. It then starts
# your DAG, with 4 tables for each region. The check sets up the warehouse as in section 1, so you can change only the DAG and the pool.

# %% starter="fill_the_cluster"
lab.pools.set("warehouse_shop_etl", 8)

# %% starter="fill_the_cluster"
# %%dag regions
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@task(pool="warehouse_shop_etl")
def query(verb, table):
    HttpHook("POST", "warehouse").run("/statements", json={"statement": f"{verb} {table}"})


@dag(params={"europe": ["sales_eu"], "america": ["sales_us"], "asia": ["sales_jp"]})
def regions():
    @task
    def tables(region, params):
        return params[region]

    europe, america, asia = (
        query.override(task_id=region).partial(verb="MERGE INTO").expand(table=tables(region))
        for region in ["europe", "america", "asia"]
    )
    summary = query.override(task_id="summary")("SELECT * FROM", "world")

    europe >> america >> asia >> summary


regions()

# %% [markdown] proof="fill_the_cluster"
# The starter fails the check:

# %% proof="fill_the_cluster" anchor="needless-dependencies"
lab.check("fill_the_cluster", force=True)

# %% [markdown] answer="fill_the_cluster"
# Only the summary's dependencies are needed. Without the other dependencies, all 24 loads run in three full waves.

# %% answer="fill_the_cluster"
# %%dag regions
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@task(pool="warehouse_shop_etl")
def query(verb, table):
    HttpHook("POST", "warehouse").run("/statements", json={"statement": f"{verb} {table}"})


@dag(params={"europe": ["sales_eu"], "america": ["sales_us"], "asia": ["sales_jp"]})
def regions():
    @task
    def tables(region, params):
        return params[region]

    europe, america, asia = (
        query.override(task_id=region).partial(verb="MERGE INTO").expand(table=tables(region))
        for region in ["europe", "america", "asia"]
    )
    summary = query.override(task_id="summary")("SELECT * FROM", "world")

    [europe, america, asia] >> summary


regions()

# %% passes="fill_the_cluster"
lab.check("fill_the_cluster")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("fill_the_cluster")
# lab.solution("fill_the_cluster")

# %% [markdown] folded=true
# # Take to production
#
# - **Ask which number is the problem: the hourly cost or the bill.** A smaller pool lowers the hourly cost. It raises the bill if the
#   running queries cannot use the whole cluster.
# - **Size the [pool](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/pools.html) for whole clusters:**
#   the clusters that you allow × the statements that one cluster really runs at once.
# - **Check that the DAG can fill the pool.** `max_active_tasks`, `parallelism` and unnecessary dependencies can all leave query slots idle.
# - **Limit the clusters in the warehouse too.** Change that limit and the pool together.
# - **Monitor the time that statements wait in the warehouse's queue.** If Airflow's statements wait there, its pools are too large.
# - **Shorten auto-suspend** for a warehouse that runs only batch work. A warehouse loses its cache each time that it suspends, which matters more for dashboards.
#
# These are the Snowflake settings and the pool for a warehouse that runs only loads, with a budget of \$48 an hour. If reports
# share the warehouse, use the smaller pool of lab 02.
#
# ```sql
# ALTER WAREHOUSE shop_etl SET
#     WAREHOUSE_SIZE = LARGE
#     MIN_CLUSTER_COUNT = 1
#     MAX_CLUSTER_COUNT = 2  -- Enterprise edition. Change the pool warehouse_shop_etl with this.
#     MAX_CONCURRENCY_LEVEL = 8
#     AUTO_SUSPEND = 60
#     STATEMENT_QUEUED_TIMEOUT_IN_SECONDS = 1800;
# ```
#
# ```json
# {
#   "warehouse_shop_etl": {
#     "slots": 16,
#     "description": "2 clusters x 8 statements, $48 an hour. Change MAX_CLUSTER_COUNT with this.",
#     "include_deferred": true
#   }
# }
# ```
#
# This SQL follows the vendor's documentation. It has not been run on a real account.
#
# **How this lab differs from your installation.**
#
# - Real queries differ in length, so the curve of the bill is smoother.
# - A real warehouse needs some seconds to add a cluster. It adds one when it is too busy, and does not count query slots.
# - Your bill includes Airflow's own delay between tasks, and this lab's bills do not. The delay is a second or two for each task, so it matters only for very short statements.
# - The price of a credit depends on your contract and your edition.
# - Snowflake's [second-generation warehouses](https://docs.snowflake.com/en/user-guide/warehouses-gen2) use more credits an hour, and run most queries
#   faster. A new warehouse may be Gen2 by default, so check yours before you use these prices.
#
# The main rule is the same in a real warehouse: you pay for a cluster while it runs, whether you use it or not.
