# %% [markdown]
# # 03 · Cost
#
# **Thursday, 14:05.** This page comes from finance. Their alert says that the warehouse is burning
# **\$96 an hour**, and it is budgeted at \$24. The cause is a backfill of 100 queries. They would like you to
# "put it in a small pool, to bring the cost down".
#
# This warehouse is a size L, twice the size of lab 02's, and runs only loads. It rents **clusters**, and starts another, up to four, whenever a statement would
# have to queue. A **seat** is room for one statement to run, and a **node** is a machine that does a heavy statement's work.
#
# | | |
# |---|---|
# | One cluster | 8 seats and 8 nodes |
# | Its price, busy or idle | 8 credits an hour × \$3 = \$24 an hour, or 40 cents a minute |
# | One query of the backfill | a seat and **one** node, for 10 minutes. Idle nodes do not make it faster. |
# | An idle cluster stops | after 2 minutes, or 10 if it is the last one |
# | The least that a start is billed | 60 seconds |
#
# **The warehouse is a model,** in the style of Snowflake, and
# [each of its rules](../docs/resources.md#the-warehouse) is marked as the vendor's or ours. Every minute and
# dollar below is modelled. What Airflow starts, and when, is measured: a "live run" is the real scheduler
# driving that model. The credits an hour are those of Snowflake's first-generation (Gen1) standard warehouses, and
# more than one cluster needs its Enterprise edition or higher.
#
# **Core: 40 minutes.** You will:
#
# - tell the rate of spending from the bill;
# - read a pool's size off three curves;
# - see what a queue inside the warehouse costs Airflow;
# - see that a pool knows nothing of auto-scaling.
#
# **Going further: 25 minutes.** Choose the warehouse's size, and pay for idle time.

# %%
import pandas as pd

import labkit

lab = labkit.start("cost")
bills = {}  # of the live runs, by the number of queries at once, for section 2

# %% [markdown]
# ## 1. Which bill is lower?
#
# Here is the backfill. It has no pool, and its author has raised `max_active_tasks` to all of Airflow's 32 workers.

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
# And here is what finance asked for: the same, in a pool of 4.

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
# **Predict.** The first takes four clusters, at \$96 an hour. The second stays on one, at \$24. Which has the lower
# **bill**, and by how much? Work it out from the table before you look.
#
# <details><summary>Answer</summary>
#
# The one with no pool, by nearly half.
#
# - 32 at a time is three full waves and a last one of 4 queries. Three clusters run for 30 + 2 idle minutes, and
#   one for 40 + 10. That is 146 cluster-minutes, or **\$58.40**.
# - 4 at a time is 25 waves. One cluster runs for 250 + 10 minutes, or **\$104**.
#
# </details>

# %%
lab.warehouse.configure(size="L", max_clusters=4, credit_price=3)
run = lab.run("backfill")
bills[32] = run.bill

run.timeline(title="With no pool: four clusters, nearly always full, and done in 40 minutes")

# %% [markdown]
# The dashed line is the seats that you are paying for, and there is little white under it. Now the pool. Its 25
# waves take about a minute of your time.

# %%
lab.pools.set("warehouse_shop_etl", 4)
run = lab.run("backfill_pooled")
bills[4] = run.bill

run.timeline(title="In a pool of 4: one cluster, half empty for more than four hours")

# %% [markdown]
# Half of what is under this line is white: seats that were paid for and not used. Here are the two bills.

# %% anchor="two-bills"
pd.DataFrame({"no pool": bills[32], "pool of 4": bills[4]})

# %% [markdown]
# The pool cut the hourly cost to a quarter, silenced the alert, and **raised the bill by 78%**. The work is
# the same 1,000 node-minutes either way, which is \$50 at best. All the rest is idle capacity, and a pool that is
# smaller than a cluster makes idle capacity.
#
# **The 78% depends on one rule of our model: a query uses one node, even when others are idle.** That fits queries that
# are too small to use a whole cluster. A real warehouse can spread a large query over its nodes. If these four could use
# all 8, each would take 5 minutes, and by arithmetic the pool's bill would be 125 + 10 minutes, or \$54: no increase
# at all. To find out which kind you have, time one query alone, and again while the cluster is full. If the two times
# are about equal, a small pool wastes money as it does here.
#
# That does not make the pool useless. The unpooled run was cheap by luck: Airflow's 32 workers happen to fill
# four clusters exactly. What a pool buys is a **ceiling that you chose**.
#
# ## 2. Every size at once
#
# `lab.warehouse.forecast` puts the same 100 queries through the same model for any size of pool, with no Airflow.
#
# **Predict.** A pool of 9 does the work sooner than a pool of 8. What happens to its bill?
#
# <details><summary>Answer</summary>
#
# It goes up by far more than the time goes down. The ninth query has a whole second cluster to itself.
#
# </details>

# %% anchor="bill-by-pool-size"
lab.warehouse.configure(size="L", max_clusters=4, credit_price=3)
curve = lab.warehouse.forecast(queries=100, pools=range(2, 41))
live = pd.DataFrame(bills).T

print("live runs that the curve matches:", [n for n in bills if (bills[n] == curve.loc[n]).all()])
curve.loc[[4, 8, 9, 16, 17, 24, 32, 40], ["cost", "peak_hourly_cost", "minutes"]]

# %% [markdown]
# The curves make the pattern plain. The rings are your live runs.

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
    title="The bill is lowest where the pool fills whole clusters: at 8, 16, 24 and 32",
)

# %% [markdown]
# Each curve answers a different person.
#
# - **The bill** is a saw. At every multiple of 8 it is within a few dollars of \$56. One slot more rents a cluster for
#   one query.
# - **The peak** is a staircase. This is what finance's alert watches, and the only one of the three that a smaller pool never makes worse.
# - **The finishing time** falls with each wave saved. It reaches 40 minutes at 25, and the warehouse has too few seats to do better.
#
# So choose the number of clusters from the deadline and the cap, and then **fill them**. What finance wanted was a
# pool of 8: \$24 an hour, and a bill of \$56. That holds because this warehouse runs only loads. Where reports share
# it, leave them some seats, as lab 02 does.
#
# ## Exercise 1: a deadline and a cap
#
# Prices were wrong for 44 days, and the reload must be done **within 20 minutes**. Finance allows **\$75 an hour at
# the most**. The warehouse is as above. The check hands your DAG 44 tables, each a load of 10 minutes. It also runs 4 loads of
# finance's own, and the deadline and the cap include them. Keep every load in `warehouse_shop_etl`.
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
# As inherited, it fails its check:

# %% proof="deadline_and_cap" anchor="pool-not-filled"
lab.check("deadline_and_cap", force=True)

# %% [markdown] answer="deadline_and_cap"
# 48 loads in two waves is 24 at a time. That is three clusters, at \$72 an hour. The pool was never
# what held the DAG back: that was the default `max_active_tasks` of 16.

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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("deadline_and_cap")
# lab.check("deadline_and_cap", force=True).run.timeline()
# lab.solution("deadline_and_cap")

# %% [markdown]
# ## 3. Why not let the warehouse queue?
#
# Finance can cap the rate without you, by allowing only one cluster. The warehouse then runs 8 statements and queues
# the rest, which sounds just like a pool of 8. Try it with 32 loads, in a pool too large to matter.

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
# Meanwhile the shop has receipts to send. They have nothing to do with the warehouse.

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
# **Predict.** The warehouse is running 8 statements. How many tasks does Airflow say are running, and do the receipts go out?
#
# <details><summary>Answer</summary>
#
# All 32, and no. A task that waits for the warehouse's answer is a running task, whether its statement has a seat or not.
#
# </details>

# %% anchor="warehouse-queue"
lab.warehouse.configure(size="L", max_clusters=1)
seen = {}
for slots in [32, 8]:
    lab.pools.set("warehouse_shop_etl", slots)
    run = lab.trigger("reload", "send_receipts")
    seen[f"pool of {slots}"] = {
        "statements running": (run.queries.state == "running").sum(),
        "statements in the queue": (run.queries.state == "queued").sum(),
        "Airflow workers held": (run.tries.state == "running").sum(),
        "the receipts' task is": run.tries.query("task_id == 'send'").state.item(),
    }
    run.stop()

pd.DataFrame(seen)

# %% [markdown]
# The warehouse does the same work for the same money in both. But its queue is paid for in Airflow's workers: 24 of
# them hold a connection open and do nothing, and the receipts find none free. In a pool, those 24 are
# rows in a table. Their `execution_timeout` is not running either.
#
# Airflow's UI cannot show you this, since all 32 look alike. The sign is tasks that take much longer than
# their statements do. The warehouse's history has the difference, as time spent queued.
#
# So keep both limits. The warehouse's is the guarantee, since it covers every client. The pool keeps Airflow from
# leaning on it.
#
# ## 4. A pool does not follow the warehouse
#
# Here is the same reload again, so that this section runs on its own.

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
# The four clusters are allowed again, and the pool is still 8. In the middle of the reload, someone outside Airflow sends one statement.
# All 8 seats are taken, so the warehouse starts a second cluster for it.
#
# **Predict.** That cluster has 7 free seats, already paid for, and 24 loads are waiting. How many of them start?
#
# <details><summary>Answer</summary>
#
# None. A pool is a number in Airflow's database, and nothing connects it to the warehouse.
#
# </details>

# %% anchor="pool-ignores-scaling"
lab.warehouse.configure(size="L", max_clusters=4)
lab.pools.set("warehouse_shop_etl", 8)
run = lab.trigger("reload")
lab.warehouse.submit("INSERT INTO extract")
run.settle()

print("statements on each cluster:", run.queries.cluster.value_counts().to_dict())
reasons = lab.why(run)
run.stop()
reasons

# %% [markdown]
# The two scale apart in both directions. Raise the warehouse's maximum, and pooled work gets no faster, because it never
# queues there and so never asks for a cluster. Lower it, and the pool is too large, which is section 3 again.
# Whoever changes one has to change the other, so keep them in one place. If the cap is higher at night, a scheduled job
# can set both.
#
# ## Exercise 2: the slow night
#
# The warehouse's owners allow two clusters, so `warehouse_shop_etl` was set to 2 × 8 = 16. Lately some loads of ten
# minutes take twenty, and other DAGs are short of workers. The owners say that they "tuned something".
#
# **Let no statement queue in the warehouse, and finish within 20 minutes,** finance's loads included. Keep every load in that pool. The check sets the
# warehouse up as its owners have it. Get the evidence with `lab.check("slow_night", force=True).run`, and look at
# its `timeline()`, or at its `queries`, which is the warehouse's history of each statement.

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
# Your diagnosis goes here.

# %% [markdown] proof="slow_night"
# As inherited, it fails its check:

# %% proof="slow_night" anchor="stale-pool-size"
lab.check("slow_night", force=True)

# %% [markdown] answer="slow_night"
# In the history, only 6 statements start on each cluster at minute 0: the owners have lowered its number of
# seats, which Snowflake calls the concurrency level. The warehouse has 2 × 6 seats, and the DAG needs no change.

# %% answer="slow_night"
lab.pools.set("warehouse_shop_etl", 12)

# %% passes="slow_night"
lab.check("slow_night")

# %%
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("slow_night")
# lab.solution("slow_night")

# %% [markdown]
# That is the core. If you stop here, read **Take to production** at the end first.
#
# # Going further
#
# ## 5. Would a smaller warehouse be cheaper?
#
# Each size has twice the nodes of the one before, and costs twice as much an hour. All have 8 seats. Here is the
# backfill on one cluster of each size, in a pool of 8. These are forecasts, with no live run.
#
# **Predict.** An S costs a quarter of an L. Is its bill a quarter too?
#
# <details><summary>Answer</summary>
#
# No, about the same. It has a quarter of the nodes, so it takes four times as long.
#
# </details>

# %% anchor="bill-by-warehouse-size"
by_size = {}
for size in ["XS", "S", "M", "L", "XL", "2XL"]:
    lab.warehouse.configure(size=size)
    by_size[size] = lab.warehouse.forecast(queries=100, pools=[8]).loc[8]

sizes = pd.DataFrame(by_size).T[["cost", "minutes"]]
print(sizes)
lab.plot(
    sizes.set_axis(["bill ($)", "finished after (min)"], axis="columns"),
    title="Up to L, a larger warehouse is faster for nearly the same bill; past it, only costlier",
)

# %% [markdown]
# Size is nearly free for as long as the work can use it. Past L, these 8 queries have more nodes than they can use,
# and the bill doubles with each step. Where that point lies depends on the same rule as section 1, one node for each query. A real query may spread over many
# nodes, or spill to disk on a small warehouse and be slower than its share. Measure yours at two sizes. If the time
# halves, take the larger.
#
# ## 6. Paying for nothing
#
# One check of 30 seconds runs on the L warehouse. At 40 cents a minute, that is 20 cents of work.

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

# %% [markdown]
# **Predict.** What does it cost, if the warehouse suspends after the default 10 idle minutes? And if it suspends at once?
#
# <details><summary>Answer</summary>
#
# \$4.20, and \$0.40. It is never \$0.20, because each start is billed for 60 seconds at the least.
#
# </details>

# %% anchor="idle-bill"
for seconds in [600, 60, 1]:
    lab.warehouse.configure(size="L", auto_suspend=seconds)
    print(f"suspend after {seconds:3} s: ${lab.run('freshness_check').bill.cost:.2f}")

# %% [markdown]
# Schedule that check every 10 minutes and the warehouse never suspends: 24 hours × \$24 is \$576 a day, by arithmetic, for
# 72 minutes of work. A sensor that pokes the warehouse does the same. No pool can help, since nothing ever runs at
# once. Put small, frequent statements on a small warehouse, and schedule the rest *together*, so that they share
# one idle tail.
#
# ## Exercise 3: fill the cluster
#
# `regions` is older than the ETL pool. To go easy on the warehouse, its author loaded one region after another,
# though no region needs another's data. The summary at the end needs them all.
#
# **Bring the bill to \$17 or less, on one cluster.** The check starts 12 loads of finance's in the same pool, and then
# your DAG, with 4 tables for each region. It sets the
# warehouse up as in section 1, so only the DAG and the pool are yours to change.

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
# As inherited, it fails its check:

# %% proof="fill_the_cluster" anchor="needless-dependencies"
lab.check("fill_the_cluster", force=True)

# %% [markdown] answer="fill_the_cluster"
# Only the summary's dependencies are real. With the others gone, the pool packs all 24 loads into three full waves.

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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("fill_the_cluster")
# lab.solution("fill_the_cluster")

# %% [markdown]
# # Take to production
#
# - **Ask which number hurts:** the rate or the bill. A smaller pool lowers the first. It raises the second if the
#   queries that remain cannot use the whole cluster.
# - **Size the pool to whole clusters:** clusters allowed × statements that one cluster really runs at once.
# - **Check that the DAG can fill it.** `max_active_tasks`, `parallelism` and needless dependencies all leave seats idle.
# - **Cap the clusters in the warehouse too,** and change the cap and the pool together.
# - **Watch the time that statements spend queued.** If Airflow's are queuing, its pools are too large.
# - **Shorten auto-suspend** for a warehouse that only batch work uses. It loses its cache each time it suspends, which matters more to dashboards.
#
# In Snowflake, for a warehouse that runs only loads and a budget of \$48 an hour, with the pool that goes with it. If reports
# share the warehouse, use lab 02's smaller pool instead.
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
# That SQL follows the vendor's documentation, and has not been run against an account.
#
# **How this lab differs from your installation.** Real queries differ in length, so the curve of the
# bill is smoother. A real warehouse takes some seconds to add a cluster, and decides by load, not by a count of seats. Airflow's own
# delay between tasks is left off this bill and will be on yours: a second or two each, which matters only for
# very short statements. The price of a credit depends on your contract and edition. Snowflake's
# [second-generation warehouses](https://docs.snowflake.com/en/user-guide/warehouses-gen2) use more credits an hour and run most queries
# faster. A new warehouse may be Gen2 by default, so check yours before you use these prices. What carries over is that you pay for
# capacity while it is up, whether or not you use it.
