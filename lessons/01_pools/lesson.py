# %% [markdown]
# # 01 · Pools
#
# **Tuesday, 10:40.** Copperpot's checkout is timing out, and the checkout team has paged you.
# Their inventory API is full of requests from Airflow. A few minutes ago, a colleague started a
# backfill that exports March's stock movements again. No task has failed.
#
# The API handles requests with its *API workers*. The checkout team has one rule: **Airflow may keep at most 8 API workers busy.**
#
# | Call | API workers that it keeps busy |
# |---|---|
# | A lookup: `GET /stock/{sku}` | 1 |
# | An export: `GET /exports/{day}` | 2 |
# | A recount: `POST /recount` | 8 |
#
# These costs are modelled by a mock API, which never refuses a call. Everything that Airflow does is measured.
#
# **Core: 40 minutes.** You will:
#
# - measure the load from a DAG that has no pool;
# - protect the API with a pool;
# - compare a pool with `max_active_tasks`;
# - diagnose a run with Airflow's own tools.
#
# **Going further: 50 minutes.** Resize and manage pools, limit a run's time, use dag-triage, and write a DAG from
# an empty cell. After the set-up cell, you can begin at any section.

# %%
from IPython.display import display

import labkit

lab = labkit.start("pools")

# %% [markdown]
# ## 1. No pool
#
# This is the backfill. It makes one export for each of 24 days.

# %%
# %%dag backfill
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def backfill():
    @task
    def export_day(day):
        HttpHook("GET", "inventory_api").run(f"/exports/2026-03-{day:02}")

    export_day.expand(day=list(range(1, 25)))


backfill()

# %%
lab.predict("no_pool")

# %% [markdown]
# `lab.trigger` starts a run, and returns when the scheduler has started every task that it can. The API's gate
# holds the calls open, so you can inspect the run. `lab.why` shows why any task is waiting.

# %% anchor="default-limit"
run = lab.trigger("backfill")

print("exports in flight:", run.in_flight)
lab.why(run)

# %% [markdown]
# Now let the run finish.

# %% anchor="no-pool"
run.wait()

print("the run is:", run.state)
run.timeline(limit=8)
lab.explain("no_pool", run.peak_concurrency)

# %% [markdown] explains="no_pool"
# The run succeeded, but the load was four times the limit. Even the second wave was at twice the limit.
#
# Two more defaults apply: `[core] parallelism` is 32, and `default_pool` has 128 slots. Section 6 tests both.
# The smallest of the three limits decides, and none of them counts calls to this API.
#
# **Why does the load begin after the tasks are `running`?** The dotted part of a bar is the task's start-up. Its new process
# parses the DAG file and reports to Airflow's API server before your code runs. Tasks that start together share the CPU for this work.
# On a busy machine with 2 cores, we measured 0.2 s for one task alone, and 3 to 4 s for 16 tasks together.
#
# The solid blue part of a bar is the call. The gate held the first calls until you ran this cell.
# If you waited more than 30 s, the plot shortens that time, and marks it with a pale band.

# %% [markdown]
# ### Where a task can wait
#
# ![A task goes from no state to scheduled, queued and running. To be scheduled, its run must be running and its
# dependencies must be met. To be queued, it needs pool slots and must be within the concurrency limits.
# To run, it needs a free worker process.](../lessons/01_pools/images/task_states.svg)
#
# Read the diagram from left to right. A task moves to the next state when every condition under that arrow is true.
# So a task's state tells you which conditions to check. Airflow's docs list
# [all the states](https://airflow.apache.org/docs/apache-airflow/stable/core-concepts/tasks.html#task-instances).
#
# ## 2. A pool
#
# A [**pool**](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/pools.html) is a name
# and a number of **slots**, stored in Airflow's database. A task that names a pool takes `pool_slots` of them, by default 1.
#
# You decide what a slot stands for. Here, one slot is one API worker.

# %%
lab.pools.set("api_inventory_shared", 8, description="One slot is one API worker")

# %%
# %%dag backfill_pooled
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def backfill_pooled():
    @task(pool="api_inventory_shared", pool_slots=2)
    def export_day(day):
        HttpHook("GET", "inventory_api").run(f"/exports/2026-03-{day:02}")

    export_day.expand(day=list(range(1, 13)))


backfill_pooled()

# %%
lab.predict("with_a_pool")

# %% anchor="pool-waves"
run = lab.run("backfill_pooled")

print(f"peak: {run.peak_concurrency} exports at once, on {run.peak_load} API workers")
run.timeline(limit=8)
lab.explain("with_a_pool", run.peak_concurrency)

# %% [markdown] explains="with_a_pool"
# The load reaches the limit and never exceeds it. In the gaps, Airflow is starting the next wave.
# The other exports wait in the state `scheduled`, in light grey. This waiting is cheap: the task is only a row in a table.
# It holds no worker process and no connection, and its `execution_timeout` has not started.
#
# The scheduler queues tasks in
# `airflow.jobs.scheduler_job_runner:SchedulerJobRunner._executable_task_instances_to_queued`. It locks the pools' rows,
# and `airflow.models.pool:Pool.slots_stats` adds up the `pool_slots` of all queued and running tasks.
# A task is queued only if enough slots remain.
#
# Airflow does not know what a task really does. So every caller of the API must name the pool, and set `pool_slots` correctly.

# %% [markdown]
# ## 3. Is `max_active_tasks` enough?
#
# A reviewer proposes a simpler change: set `max_active_tasks` on the DAG, and create no pool.
# The experiment starts three runs, as Airflow does when it catches up after an outage.

# %%
# %%dag backfill_capped
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(max_active_tasks=4)
def backfill_capped():
    @task
    def export_day(day):
        HttpHook("GET", "inventory_api").run(f"/exports/2026-03-{day:02}")

    export_day.expand(day=list(range(1, 7)))


backfill_capped()

# %%
lab.predict("three_runs")

# %% anchor="per-run-limit"
run = lab.run("backfill_capped", "backfill_capped", "backfill_capped")

run.timeline(limit=8)
lab.explain("three_runs", run.peak_concurrency)

# %% [markdown] explains="three_runs"
# In the plot, each run stays within its own limit, but the load on the API is three times its limit. The scheduler keeps one count for each run, in
# `airflow.jobs.scheduler_job_runner:ConcurrencyMap`. The default `max_active_runs` is 16, so `max_active_tasks=4`
# allows up to 16 × 4 = 64 exports. Only `parallelism` would limit them, to 32.
#
# | Limit | Default | Which active task instances it counts |
# |---|---|---|
# | `max_active_tasks` | 16 | Those of one **run** of a DAG |
# | `max_active_tis_per_dag` | none | Those of one **task**, in all its runs |
# | `parallelism` | 32 | Those of one **scheduler** |
# | a pool | | Those that name the pool, in **any DAG** |
#
# `max_active_tis_per_dag=4` would work for this DAG. But no setting of your DAG can count another team's tasks.

# %% [markdown]
# ### Two DAGs, one API
#
# These two DAGs name the same pool. One makes 3 exports, and the other makes 10 lookups. Together they need 3 × 2 + 10 = 16 API workers. The exports start first.

# %%
# %%dag sales_exports
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def sales_exports():
    @task(pool="api_inventory_shared", pool_slots=2)
    def export_day(day):
        HttpHook("GET", "inventory_api").run(f"/exports/2026-03-{day:02}")

    export_day.expand(day=[1, 2, 3])


sales_exports()

# %%
# %%dag shelf_check
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def shelf_check():
    @task(pool="api_inventory_shared")
    def look_up(number):
        HttpHook("GET", "inventory_api").run(f"/stock/CP-{number}")

    look_up.expand(number=list(range(10)))


shelf_check()

# %% anchor="two-dags-one-pool"
lab.pools.set("api_inventory_shared", 8)
run = lab.run("sales_exports", "shelf_check")

print("peak load:", run.peak_load, "API workers")
run.timeline(limit=8)

# %% [markdown] folded=true
# The exports took 6 slots, and the lookups took the other 2. After the exports ended, the lookups had all 8.
# The teams did not have to divide the limit: each DAG can use the slots that the other leaves free.

# %% [markdown]
# ## Exercise 1: protect the API
#
# You have inherited `restock`, which makes lookups and exports. Someone has enlarged the pool to speed up a slow nightly run.
#
# **Keep at most 8 API workers busy. No call may wait while the API has capacity for it.**
#
# The check runs your DAG with its own values for `params`. It also runs a DAG of the finance team, which you cannot edit. Finance's
# exports take 2 slots each in `api_inventory_shared`. Edit and run both of the next two cells.

# %% starter="protect_the_api"
lab.pools.set("api_inventory_shared", 32)

# %% starter="protect_the_api"
# %%dag restock
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(max_active_tasks=8, params={"skus": ["kettle", "wok"], "days": ["2026-03-01"]})
def restock():
    @task
    def listed(key, params):
        return params[key]

    @task
    def look_up(sku):
        HttpHook("GET", "inventory_api").run(f"/stock/{sku}")

    @task
    def export_day(day):
        HttpHook("GET", "inventory_api").run(f"/exports/{day}")

    look_up.expand(sku=listed("skus"))
    export_day.expand(day=listed("days"))


restock()

# %% [markdown] proof="protect_the_api"
# The starter fails the check:

# %% proof="protect_the_api" anchor="unpooled-caller"
lab.check("protect_the_api", force=True)

# %% [markdown] answer="protect_the_api"
# The pool's size is the API's limit. Both tasks that call the API name the pool, and take one slot for each API worker.
# `max_active_tasks` is no longer needed.

# %% answer="protect_the_api"
lab.pools.set("api_inventory_shared", 8)

# %% answer="protect_the_api"
# %%dag restock
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"skus": ["kettle", "wok"], "days": ["2026-03-01"]})
def restock():
    @task
    def listed(key, params):
        return params[key]

    @task(pool="api_inventory_shared")
    def look_up(sku):
        HttpHook("GET", "inventory_api").run(f"/stock/{sku}")

    @task(pool="api_inventory_shared", pool_slots=2)
    def export_day(day):
        HttpHook("GET", "inventory_api").run(f"/exports/{day}")

    look_up.expand(sku=listed("skus"))
    export_day.expand(day=listed("days"))


restock()

# %% passes="protect_the_api"
lab.check("protect_the_api")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("protect_the_api")
# lab.check("protect_the_api", force=True).run.timeline(limit=8)
# lab.solution("protect_the_api")

# %% [markdown]
# ## 4. Two mistakes
#
# On Wednesday, the daily report begins to use the pool. The change has two mistakes.
# `look_up` misspells the pool's name, and `export_day` asks for 10 of the pool's 8 slots.

# %%
# %%dag daily_report
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def daily_report():
    @task(pool="api_inventroy_shared")
    def look_up():
        HttpHook("GET", "inventory_api").run("/stock/kettle")

    @task(pool="api_inventory_shared", pool_slots=10)
    def export_day():
        HttpHook("GET", "inventory_api").run("/exports/2026-03-01")

    @task
    def send():
        print("Report sent.")

    [look_up(), export_day()] >> send()


daily_report()

# %%
lab.predict("misspelt_pool")
lab.predict("too_many_slots")

# %% anchor="silent-slips"
lab.pools.set("api_inventory_shared", 8)
run = lab.run("daily_report")
states = run.tries.groupby("task_id").state.last()

print("the run is:   ", run.state)
print("import errors:", lab.rest("GET", "/importErrors").json()["total_entries"])
print("DAG warnings: ", lab.rest("GET", "/dagWarnings").json()["total_entries"])
lab.explain("misspelt_pool", states.get("look_up"))
lab.explain("too_many_slots", states.get("export_day"))

# %% [markdown] explains="too_many_slots"
# The run stays `running`, with no import error and no DAG warning. `lab.run` returned only because no more tasks could start.
# Retries, `execution_timeout` and the tasks' failure callbacks do not help, because these tasks are never queued.
#
# The second mistake can happen with no change to the DAG. If you shrink a pool, every task that needs more than the new size is blocked.

# %% [markdown]
# ### Find it with Airflow's own tools
#
# 1. Follow **Open in Airflow**, under the cell that started the run. Choose `look_up`, and read its state.
# 2. Open its **Details** tab, and read the top of the page. Do the same for `export_day`.
# 3. Open **Admin → Pools**, and compare the pools' names and sizes with each task's `pool` and `pool_slots`.
#
# The REST API gives the same information as step 2:

# %% anchor="blocking-reasons"
tasks = f"/dags/daily_report/dagRuns/{run.tries.run_id[0]}/taskInstances"

for task_id in ["look_up", "export_day"]:
    for each in lab.rest("GET", f"{tasks}/{task_id}/dependencies").json()["dependencies"]:
        print(f"{task_id}: {each['reason']}")

# %% [markdown] folded=true
# The table **Dependencies Blocking Task From Getting Scheduled** gives the reason:
#
# ![The Details tab of the scheduled task look_up says that its pool does not exist.](../lessons/01_pools/images/task_details.png)
#
# The reason for `export_day` looks like a normal wait in a busy pool. Only **Admin → Pools** shows that
# the pool has 8 slots in total.

# %% [markdown]
# Also search the scheduler's log for the word `pool`. The helper `pool_warnings` does that here.

# %% helper=true
# Helper: defines pool_warnings(), which searches the scheduler's log. Run it. You need not read it.
import re


def pool_warnings():
    log = lab.logs("scheduler")
    for pattern in [
        r"Tasks using non-existent pool .* will not be scheduled",
        r"Requested pool slots .* for pool: \w+",
    ]:
        print(*re.findall(pattern, log)[-1:])


# %% anchor="scheduler-log-lines"
pool_warnings()
lab.why(run)

# %% [markdown] folded=true
# These two log lines are the only reports that Airflow makes by itself, so alert on them. The second appears only
# while the pool has a free slot. `lab.why` shows the two blocked tasks, and the task that waits for them.

# %% [markdown]
# `lab.why` works only in this course. At work, use [`dag-triage why`](../triage/README.md), a command that comes with the course. It needs only the
# REST API and the role Viewer. Section 9 runs it. There is also [a one-page checklist](../docs/task-will-not-start.md) that you can print.
#
# ## Exercise 2: the stocktake
#
# The quarterly `stocktake` started last night, and its result is missing.
# **Find the cause, and make the run succeed.** The rules of exercise 1 still apply, and finance's DAG still runs.
#
# Run the next three cells. Diagnose the run with the UI or `lab.rest`, and then confirm with `lab.why(run)`.
# The quickest fix is not the right one.

# %% starter="stuck_stocktake"
for name in lab.pools.table().index.drop("default_pool"):
    lab.pools.delete(name)  # this undoes any change that you made to the pools
lab.pools.set("api_inventory_shared", 8)

# %% starter="stuck_stocktake"
# %%dag stocktake
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task

# No other call may run during a recount, so it takes the whole pool.
WHOLE_POOL = 16


@dag(params={"skus": ["kettle", "ladle", "wok"]})
def stocktake():
    @task
    def products(params):
        return params["skus"]

    @task(pool="api_inventory_share")
    def look_up(sku):
        HttpHook("GET", "inventory_api").run(f"/stock/{sku}")

    @task(pool="api_inventory_shared", pool_slots=WHOLE_POOL)
    def recount():
        HttpHook("POST", "inventory_api").run("/recount")

    @task
    def sign_off():
        print("Stocktake done.")

    [look_up.expand(sku=products()), recount()] >> sign_off()


stocktake()

# %%
run = lab.run("stocktake")
run.tries.fillna({"state": "no state"}).groupby(["task_id", "state"]).size().to_frame("instances")

# %%
# Your diagnosis goes here.

# %% [markdown] proof="stuck_stocktake"
# The starter fails the check:

# %% proof="stuck_stocktake"
lab.check("stuck_stocktake", force=True)

# %% [markdown] answer="stuck_stocktake"
# There are two causes. In `look_up`, the last letter of the pool's name is missing. And `WHOLE_POOL` was set when the
# pool was larger. Fix both in the DAG. If you created the misspelt pool, or enlarged the real pool to 16,
# Airflow could keep more than 8 API workers busy.

# %% answer="stuck_stocktake"
# %%dag stocktake
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task

POOL = "api_inventory_shared"


@dag(params={"skus": ["kettle", "ladle", "wok"]})
def stocktake():
    @task
    def products(params):
        return params["skus"]

    @task(pool=POOL)
    def look_up(sku):
        HttpHook("GET", "inventory_api").run(f"/stock/{sku}")

    # A recount keeps 8 API workers busy.
    @task(pool=POOL, pool_slots=8)
    def recount():
        HttpHook("POST", "inventory_api").run("/recount")

    @task
    def sign_off():
        print("Stocktake done.")

    [look_up.expand(sku=products()), recount()] >> sign_off()


stocktake()

# %% passes="stuck_stocktake"
lab.check("stuck_stocktake")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("stuck_stocktake")
# lab.solution("stuck_stocktake")

# %% [markdown]
# This is the end of the core. If you stop here, first read **Take to production**, at the end.
#
# # Going further
#
# ## 5. Resize a pool while it is in use
#
# A pool's size is a row in the database, and the scheduler reads that row in every loop. So you can
# resize a pool during an incident, with no deployment and no restart.

# %%
# %%dag long_backfill
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def long_backfill():
    @task(pool="api_inventory_shared", pool_slots=2)
    def export_day(day):
        HttpHook("GET", "inventory_api").run(f"/exports/2026-03-{day:02}")

    export_day.expand(day=list(range(1, 10)))


long_backfill()

# %% [markdown]
# The experiment changes the pool from 4 slots to 8, 2, 0 and 8 again, all in one run. It uses two helpers:
#
# - `resize` sets the pool's size, and waits until the scheduler has reacted.
# - `next_wave` lets the API answer any calls that it holds, and waits in the same way.
#
# Both print the number of exports that are running afterwards.


# %% helper=true
# Helper: defines resize() and next_wave(). Run it. You need not read it.
def resize(slots):
    lab.pools.set("api_inventory_shared", slots)
    run.settle()
    print(f"pool set to {slots}:    {run.in_flight} running")
    return run.in_flight


def next_wave():
    run.step()
    print(f"  next wave:      {run.in_flight} running")


# %%
lab.predict("shrink_the_pool")

# %% anchor="resize-in-use"
lab.pools.set("api_inventory_shared", 4)
run = lab.trigger("long_backfill")
print(f"pool starts at 4: {run.in_flight} running")

resize(8)
after_shrinking = resize(2)
next_wave()
resize(0)
next_wave()
resize(8)
run.wait()

print(f"\nthe run is: {run.state}, with {len(run.tries)} tries for 9 exports")
run.timeline(limit="api_inventory_shared", title="How does the load follow the pool's size?")
lab.explain("shrink_the_pool", after_shrinking)

# %% [markdown] explains="shrink_the_pool"
# The dashed line is the pool's size. When it rises, more tasks start immediately. When it falls, the load stays
# above the line until the running tasks end. No export was killed or repeated. A real export can take an hour.
# So if the load must fall now, you must also clear or fail the running tasks.
#
# A size of 0 closes the pool. No task failed, and no retry was used. So close a pool to keep
# every DAG away from one resource during maintenance. Write down the old size first, because Airflow will not
# remind you to open the pool again. Any `dagrun_timeout` continues to count meanwhile (section 8).
# A size of -1 removes the limit.

# %% [markdown]
# ## 6. `parallelism` and `default_pool`
#
# `parallelism` applies to every task, and `default_pool` to every task that names no pool. Can either of them protect the API?
#
# ### `parallelism`
#
# Someone wants the backfill to finish sooner. They raise `max_active_tasks` to 100, and ask for 40 days.

# %%
# %%dag backfill_wide
from datetime import date, timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(max_active_tasks=100)
def backfill_wide():
    @task
    def export_day(day):
        HttpHook("GET", "inventory_api").run(f"/exports/{day}")

    export_day.expand(day=[str(date(2026, 3, 1) + timedelta(n)) for n in range(40)])


backfill_wide()

# %% anchor="parallelism-limit"
run = lab.trigger("backfill_wide")
reasons = lab.why(run)

print("exports in flight:", run.in_flight)
run.stop()
reasons.drop(columns="detail")

# %% tags=["nbval-ignore-output"]
print(*reasons.detail)  # depends on the executor

# %% [markdown] folded=true
# The next limit is `[core] parallelism`, which is 32. The backfill now keeps 64 API workers busy. It also uses all
# 32 of Airflow's worker processes, so no other DAG can run.
#
# The other eight tasks are `queued`, not `scheduled`. The scheduler is designed to stop queueing tasks when
# its executor is full. But in Airflow 3.3.2, `airflow.executors.local_executor:LocalExecutor` does not
# count the tasks that it has given to its worker processes, so it never appears full. The limit holds only because
# there are 32 worker processes, and each extra task waits for one. With Celery, in lab 11, the extra tasks stay `scheduled`.

# %% [markdown]
# ### `default_pool`
#
# A task that names no pool is in `default_pool`. You could try to protect the API by shrinking
# that pool, because this needs no change to any DAG. The experiment runs a backfill that names no pool, and a second DAG.

# %%
# %%dag old_backfill
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def old_backfill():
    @task
    def export_day(day):
        HttpHook("GET", "inventory_api").run(f"/exports/2026-03-{day:02}")

    export_day.expand(day=list(range(1, 9)))


old_backfill()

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
lab.predict("small_default_pool")

# %% anchor="shrunken-default-pool"
lab.pools.set("default_pool", 4)
try:
    run = lab.trigger("old_backfill", "send_receipts")
    states = run.tries.groupby("task_id").state.last()
    reasons = lab.why(run)
    run.stop()
finally:
    lab.pools.set("default_pool", 128)

print("peak load:", run.peak_load, "API workers")
display(reasons)
lab.explain("small_default_pool", states.get("send"))

# %% [markdown] explains="small_default_pool"
# The API is within its limit, but customers get no receipts until a slot is free.
# `default_pool` stands for no resource, so it has no correct size. At 128, it allows more tasks than
# this Airflow has worker processes. At a size that protects the API, unrelated DAGs wait for each other.
#
# So adopt this rule: **name a pool on every task**, even on a task that only computes. You can then control the load on each
# resource separately. A task in `default_pool` is then always a mistake, and you can search for it.
# Without the rule, one task that overloads the API looks the same as hundreds of harmless tasks.

# %% [markdown]
# ## 7. Four ways to create a pool, and how to name it
#
# A DAG can name a pool, but cannot create it. You must create the pool separately, before you deploy the DAG.
#
# Name a pool **`<resource>_<instance>_<class>`**: the kind of resource, which one, and the
# class of work. `api_inventory_shared` is for all work on the inventory API.
# `postgres_orders_write` is for writes to the orders database. Airflow does not enforce this convention. It has three benefits:
#
# - Related pools are next to each other in a sorted list.
# - One pattern selects all the pools of a resource in a dashboard.
# - The engineer on call can see what a resize will affect.
#
# If a resource has several pools, it gets the load of all of them. So choose their sizes together. If a pool is named after a team or a DAG,
# nobody sees that it shares a resource with other pools.
#
# **In the UI.** Use this during an incident. Open **Admin → Pools**, choose **Add Pool**, and create
# `api_payments_refunds` with 2 slots. It will be in the table at the end of this section.

# %%
lab.ui()

# %% [markdown]
# **With the CLI.** The description is required. The same command resizes a pool, although it still prints `created`.
# It takes a few seconds, mostly to import Airflow.

# %%
print(lab.cli("airflow pools set postgres_orders_write 6 'Writers to the orders database'"))

# %% [markdown]
# **Through the REST API.** The UI and `lab.pools` use it, and a managed Airflow often offers nothing else.
# Practise a resize before an incident. Airflow refuses a `PATCH` that has only the new size.

# %% anchor="patch-refused"
lab.pools.delete("postgres_orders_read")  # so that this cell can run twice
created = lab.rest("POST", "/pools", json={"name": "postgres_orders_read", "slots": 10})
print("create:", created.status_code)

path = "/pools/postgres_orders_read"
refused = lab.rest("PATCH", path, json={"slots": 14})
missing = [problem["loc"][-1] for problem in refused.json()["detail"]]
print("resize, with only the size:", refused.status_code, "missing", missing)

whole = {"name": "postgres_orders_read", "slots": 14, "include_deferred": False}
print("resize, with all the fields:", lab.rest("PATCH", path, json=whole).status_code)

# %% [markdown]
# The request also needs the pool's name and `include_deferred`. That field says whether a task keeps its slots while
# it waits in the triggerer. Send the value that the pool already has. Only for `default_pool` can you send the size
# alone, if you add `?update_mask=slots` to the URL. These rules are in
# `airflow.api_fastapi.core_api.services.public.pools:update_orm_from_pydantic`.
#
# The CLI's `set` and `import` do not require `include_deferred`. If you leave it out, they set it to false.
#
# **From a file.** Use this for every change outside an incident. Keep the file beside the DAGs,
# review it like code, and import it in each deployment. `airflow pools export` writes the same format.

# %% anchor="import-undoes-resize"
pools_file = """{
    "api_inventory_shared": {"slots": 8, "description": "API workers", "include_deferred": false},
    "postgres_users_read": {"slots": 5, "description": "Connections", "include_deferred": false}
}"""
lab.pools.set("api_inventory_shared", 2)  # its size after last night's incident

print(lab.cli("airflow pools import pools.json", files={"pools.json": pools_file}))
lab.pools.table()[["slots"]]

# %% [markdown] folded=true
# The import set `api_inventory_shared` back to 8. So **the next deployment undoes
# an emergency resize**, unless you also change the file. The pools that are not in the file
# still exist, because an import never deletes a pool.

# %% [markdown]
# ## Exercise 3: name every pool
#
# Copperpot now requires every task to name a pool. `reorder` is the last DAG that does not.
# **Leave none of its tasks in `default_pool`.**
#
# - Your DAG and finance's together keep at most 8 API workers busy. No call waits while the API has capacity for it.
# - A task that does not call the API must not take the API's slots.
# - Any pool that you create is named `<resource>_<instance>_<class>`, like `postgres_orders_write`.
# - Every task keeps its id and still runs.

# %% starter="name_every_pool"
lab.pools.set("api_inventory_shared", 8)
# Create any other pool that you need here.

# %% starter="name_every_pool"
# %%dag reorder
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"skus": ["kettle", "ladle", "wok"]})
def reorder():
    @task
    def products(params):
        return params["skus"]

    @task
    def fetch_stock(sku):
        return HttpHook("GET", "inventory_api").run(f"/stock/{sku}").json()

    @task
    def estimate_demand(stock):
        return {item["sku"]: 500 - item["in_stock"] for item in stock}

    @task
    def write_order(demand):
        print("To order:", demand)

    write_order(estimate_demand(fetch_stock.expand(sku=products())))


reorder()

# %% [markdown] proof="name_every_pool"
# The starter fails the check:

# %% proof="name_every_pool"
lab.check("name_every_pool", force=True)

# %% [markdown] answer="name_every_pool"
# The tasks that only compute use Airflow's worker processes, so their pool is named after that resource.
# `default_args` puts every task in this pool. `fetch_stock` calls the API, so it names the API's pool instead.

# %% answer="name_every_pool"
lab.pools.set("compute_workers_light", 16, description="Short tasks that use only a worker process")

# %% answer="name_every_pool"
# %%dag reorder
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"skus": ["kettle", "ladle", "wok"]}, default_args={"pool": "compute_workers_light"})
def reorder():
    @task
    def products(params):
        return params["skus"]

    @task(pool="api_inventory_shared")
    def fetch_stock(sku):
        return HttpHook("GET", "inventory_api").run(f"/stock/{sku}").json()

    @task
    def estimate_demand(stock):
        return {item["sku"]: 500 - item["in_stock"] for item in stock}

    @task
    def write_order(demand):
        print("To order:", demand)

    write_order(estimate_demand(fetch_stock.expand(sku=products())))


reorder()

# %% passes="name_every_pool"
lab.check("name_every_pool")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("name_every_pool")
# lab.solution("name_every_pool")

# %% [markdown]
# ## 8. A timeout for the whole run
#
# `execution_timeout` limits one try of one task. `dagrun_timeout` limits the whole run.
#
# Here `look_up` has the misspelt pool of section 4. `export_day` is a healthy task, but the API holds its call for longer than the timeout.
# Each failure callback calls the API, so the API's log shows which callbacks ran. The helper `callbacks` reads that log.

# %%
# %%dag bounded_report
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


def page(name):
    return lambda context: HttpHook("GET", "inventory_api").run(f"/stock/{name}-callback")


@dag(
    dagrun_timeout=timedelta(seconds=8),
    on_failure_callback=page("dag"),
    default_args={"retries": 2, "on_failure_callback": page("task")},
)
def bounded_report():
    @task(pool="api_inventroy_shared")
    def look_up():
        HttpHook("GET", "inventory_api").run("/stock/kettle")

    @task(pool="api_inventory_shared", pool_slots=2)
    def export_day():
        HttpHook("GET", "inventory_api").run("/exports/2026-03-01")

    look_up()
    export_day()


bounded_report()


# %% helper=true
# Helper: defines callbacks(), which names the callbacks that ran. Run it. You need not read it.
def callbacks(since):
    calls = lab.calls().path.items()
    paths = {path for second, path in calls if second > since and path.endswith("-callback")}
    names = sorted(path.removeprefix("/stock/").removesuffix("-callback") for path in paths)
    return " and ".join(names)


# %%
lab.predict("state_at_the_timeout")
lab.predict("which_callbacks")

# %% anchor="run-timeout"
lab.pools.set("api_inventory_shared", 8)
began = lab.clock()
run = lab.trigger("bounded_report")
lab.watch(lambda: {"paged": bool(callbacks(began))}, until=lambda reading: reading["paged"])
states = run.tries.groupby("task_id").state.last()

print("the run is:", run.state)
display(states.to_frame())
lab.explain("state_at_the_timeout", states.get("export_day"))
lab.explain("which_callbacks", callbacks(began))

# %% [markdown] explains="which_callbacks"
# So `dagrun_timeout` can page someone about a blocked task, if the callback is on the DAG. The tasks' retries were not used.
# `airflow.jobs.scheduler_job_runner:SchedulerJobRunner._schedule_dag_run` cannot distinguish a stuck run from a slow one.
# The time that tasks wait for a pool also counts towards the timeout.

# %% [markdown]
# ## 9. Clear an earlier run
#
# `month_to_date` adds each day's sales to the total of the day before. So its task has `depends_on_past=True`:
# it starts only if the same task succeeded in the previous run. The DAG also allows one run at a time.

# %%
# %%dag month_to_date
from airflow.sdk import dag, task


@dag(max_active_runs=1)
def month_to_date():
    @task(depends_on_past=True)
    def add_day(ds=None, ti=None):
        if ds == "2026-03-01" and ti.try_number == 1:
            raise RuntimeError("The sales file is late.")

    add_day()


month_to_date()

# %% [markdown]
# The run for 1 March fails, because its sales file is late. The run for 2 March starts, and its task waits for the task of 1 March.
# Then the file arrives, so the engineer on call clears the failed run. The experiment does all of this.

# %%
lab.predict("after_the_clear")

# %% anchor="cleared-run-deadlock"
first = lab.run("month_to_date", logical_date="2026-03-01").tries.run_id[0]
second = lab.run("month_to_date", logical_date="2026-03-02").tries.run_id[0]
lab.rest("POST", f"/dags/month_to_date/dagRuns/{first}/clear", json={"dry_run": False})

runs = lab.attach("month_to_date")  # every run of the DAG, whoever started it
runs.wait()
query = "SELECT logical_date::date, state FROM dag_run WHERE dag_id = 'month_to_date' ORDER BY 1"
table = lab.sql(query)

display(table)
lab.explain("after_the_clear", table.state.get(0))

# %% [markdown] explains="after_the_clear"
# The run for 2 March stays `running`. Neither run will ever finish, and Airflow's UI shows no error.

# %% [markdown]
# ### Ask dag-triage
#
# `lab.triage` runs [dag-triage](../triage/README.md) as you would run it at work. The command gets only Airflow's address and a
# login with the role Viewer, which cannot change anything.

# %% tags=["nbval-ignore-output"]
print(lab.triage("dag-triage why month_to_date").stdout)

# %% [markdown] folded=true
# dag-triage finds the deadlock, and says how to end it. Mark the newer run as failed, so that the older run can start.
# Then clear the newer run. The next cell does both. It can leave out the pause, because this DAG has no later run.
# **If later days are waiting, pause the DAG first.** Otherwise they can start too early, as [lab 17](17_backfills.ipynb) shows.

# %% [markdown]
# The next cell changes the runs through the REST API. Before and after, it prints dag-triage's exit code, which a script can test:
#
# | Exit code | Meaning |
# |---|---|
# | 0 | Nothing waits, or every wait will end by itself. |
# | 1 | At least one wait will not end until someone acts. |
# | 2 | The command had an error. |
# | 3 | dag-triage cannot tell. |

# %% anchor="end-the-deadlock"
print("exit code before:", lab.triage("dag-triage why month_to_date").returncode)

newer = f"/dags/month_to_date/dagRuns/{second}"
lab.rest("PATCH", newer, json={"state": "failed"})
runs.wait()
lab.rest("POST", f"{newer}/clear", json={"dry_run": False})
runs.wait()

print("the runs are:    ", runs.state)
print("exit code after: ", lab.triage("dag-triage why month_to_date").returncode)

# %% [markdown]
# dag-triage also explains [other causes of waiting](../triage/README.md#the-causes). This lab does not run these three:
#
# - With `wait_for_downstream`, the task and the tasks directly after it must have succeeded in the previous run.
# - A run does not start before its `run_after`, and its tasks do not start before its logical date.
# - A backfill that you create in Airflow's UI has its own `max_active_runs`, separate from the DAG's.
#
# A Viewer cannot see every limit. For example, `parallelism` is in Airflow's configuration. In that case dag-triage
# says `unknown`, and lists the possible causes.
#
# ## Exercise 4: write a DAG from an empty cell
#
# The auditors need a new DAG. **Write `stock_audit`.** Use the connection `inventory_api`.
#
# - The DAG has two params: `skus`, a list of products, and `days`, a list of dates such as `"2026-03-01"`.
# - It sends one `GET /stock/{sku}` for each product, and one `GET /exports/{day}` for each day.
# - After all those calls have ended, it sends one `POST /recount`.
# - Your DAG and finance's together keep at most 8 API workers busy. The table at the top of this lab has the cost of each call.
# - No lookup or export waits while the API has capacity for it.
# - No task is in `default_pool`, and only tasks that call the API take the API's slots. Name any new pool `<resource>_<instance>_<class>`.
#
# The check gives your DAG its own two lists, and runs finance's DAG at the same time. Finance's exports take 2 slots each in
# `api_inventory_shared`. The check reads the API's log, and the pool and slots of each task that ran.

# %% starter="pool_from_scratch"
lab.pools.set("api_inventory_shared", 8)
# Create any other pool that you need here.

# %% starter="pool_from_scratch"
# Replace this comment with your DAG. The first line of the cell must be: %%dag stock_audit

# %% [markdown] proof="pool_from_scratch"
# A typical first attempt puts every task in the API's pool, and sets no `pool_slots`. It fails the check:

# %% proof="pool_from_scratch"
# %%dag stock_audit
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(
    params={"skus": ["kettle", "wok"], "days": ["2026-03-01"]},
    default_args={"pool": "api_inventory_shared"},
)
def stock_audit():
    @task
    def listed(key, params):
        return params[key]

    @task
    def look_up(sku):
        HttpHook("GET", "inventory_api").run(f"/stock/{sku}")

    @task
    def export_day(day):
        HttpHook("GET", "inventory_api").run(f"/exports/{day}")

    @task
    def recount():
        HttpHook("POST", "inventory_api").run("/recount")

    [look_up.expand(sku=listed("skus")), export_day.expand(day=listed("days"))] >> recount()


stock_audit()

# %% proof="pool_from_scratch"
lab.check("pool_from_scratch")

# %% [markdown] answer="pool_from_scratch"
# Each task that calls the API takes one slot for each API worker. `listed` only computes, so it has another pool.
# A dependency makes the recount wait for the other calls.

# %% answer="pool_from_scratch"
lab.pools.set("compute_workers_light", 16, description="Short tasks that use only a worker process")

# %% answer="pool_from_scratch"
# %%dag stock_audit
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task

POOL = "api_inventory_shared"


@dag(params={"skus": ["kettle", "wok"], "days": ["2026-03-01"]})
def stock_audit():
    @task(pool="compute_workers_light")
    def listed(key, params):
        return params[key]

    @task(pool=POOL)
    def look_up(sku):
        HttpHook("GET", "inventory_api").run(f"/stock/{sku}")

    @task(pool=POOL, pool_slots=2)
    def export_day(day):
        HttpHook("GET", "inventory_api").run(f"/exports/{day}")

    @task(pool=POOL, pool_slots=8)
    def recount():
        HttpHook("POST", "inventory_api").run("/recount")

    lookups = look_up.expand(sku=listed("skus"))
    exports = export_day.expand(day=listed("days"))
    [lookups, exports] >> recount()


stock_audit()

# %% passes="pool_from_scratch"
lab.check("pool_from_scratch")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("pool_from_scratch")
# lab.solution("pool_from_scratch")

# %% [markdown] folded=true
# # Take to production
#
# - **Give each shared resource a pool.** Its size is the owner's limit. Say in the description what one slot stands for.
# - **Name a pool on every task,** and set `pool_slots` to what the task uses.
# - **Do not use `max_active_tasks` to protect a resource.** It counts each run separately.
# - **Keep the pools in a reviewed file,** and import it before you deploy the DAGs.
# - **Keep each pool's name in one constant.** A misspelt constant raises an error, but a misspelt string only blocks the task.
# - **Set `dagrun_timeout`,** so that a stuck run fails. It also stops running tasks, so set it well above the longest
#   healthy run, including its wait for pools. Put the failure callback on the DAG, because the tasks are `skipped`.
# - **Alert on the two log lines** of section 4.
# - **Set up [dag-triage](../triage/README.md), and print [the checklist](../docs/task-will-not-start.md),** before you are paged.
#   When you are paged, run `dag-triage why` first.
# - **Before you shrink a pool,** find its largest `pool_slots`. Afterwards, change the file too.
#
# ```json
# {
#   "api_inventory_shared": {
#     "slots": 8,
#     "description": "One slot is one API worker. Ask the checkout team before you raise it.",
#     "include_deferred": false
#   }
# }
# ```
#
# ```python
# from datetime import timedelta
#
# from airflow.sdk import dag, task
# from copperpot.alerts import page_on_call
# from copperpot.pools import API_INVENTORY_SHARED
#
#
# # The slowest healthy run takes 2 hours, including its wait for the pool.
# @dag(dagrun_timeout=timedelta(hours=6), on_failure_callback=page_on_call)
# def backfill():
#     @task(pool=API_INVENTORY_SHARED, pool_slots=2)
#     def export_day(day): ...
# ```
#
# **How this lab differs from your installation.** The limits 16, 32 and 128 are Airflow's defaults,
# and a managed service may set others. The waves come from the gate: real calls end at
# different times, and each free slot is reused immediately. Here an idle scheduler looks for work again after
# a fraction of a second. The default is 1 second.
#
# **What a pool does not do.** It limits the calls in flight, not the calls in a minute.
# It counts only the tasks of one Airflow installation, not the calls of the checkout or of your staging environment.
#
# **Pools for Spark and GPUs** work in the same way, but no lab runs them. Let one slot be one Spark executor or one
# GPU, and set `pool_slots` to the most that the job can take. The pool does not choose a machine
# or a GPU, and does not stop a job from taking more. It frees the slots when the task ends, so the task
# must wait for its job. If the task defers while it waits, the pool needs `include_deferred` (lab 07).
#
# **On Airflow 2** pools work in the same way, but three other things differ. `max_active_tasks` counts all the
# runs of a DAG together. A missing pool raises a DAG warning. Tasks above `parallelism` stay `scheduled`, on the LocalExecutor too.
# Lab 13 shows the first two.
