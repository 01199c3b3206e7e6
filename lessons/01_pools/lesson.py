# %% [markdown]
# # 01 · Pools
#
# **Tuesday, 10:40.** Copperpot's checkout is timing out, and the checkout team has paged *you*.
# Their inventory API is full of requests from Airflow. A few minutes ago a colleague started a
# backfill, to export March's stock movements again. Every task in it is green.
#
# The API's owners have one request: **Airflow may keep 8 of its workers busy, and no more.**
#
# | Call | Workers it keeps busy |
# |---|---|
# | `GET /stock/{sku}`, a lookup | 1 |
# | `GET /exports/{day}`, an export | 2 |
# | `POST /recount`, a recount | 8 |
#
# Those costs are the mock API's model. Everything that Airflow does below is measured. The mock never
# refuses a call, so you will see all that Airflow would have sent.
#
# **Core: 40 minutes.** You will:
#
# - find which setting limits a DAG that has no pool;
# - hold every DAG and every run to one limit, with a pool;
# - see why `max_active_tasks` cannot do that;
# - diagnose a task that never starts.
#
# **Going further: 40 minutes.** Resize a pool in mid-run, meet `default_pool`, manage pools
# four ways, end a stuck run with a timeout, and explain other waits with dag-triage. After the set-up cell
# you can begin at any section.

# %%
import labkit

lab = labkit.start("pools")

# %% [markdown]
# ## 1. No pool
#
# Here is the backfill: one export for each of 24 days. Nothing in it mentions a limit.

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

# %% [markdown]
# **Predict.** How many exports will the API get at once: 16, 24, 32 or 128?
#
# <details><summary>Answer</summary>
#
# Sixteen. Three limits apply, with defaults of 16, 32 and 128, and the smallest wins. The run will
# tell you its name.
#
# </details>
#
# `lab.trigger` starts a run and returns in the middle of it, once the scheduler has started all that
# it may. The API holds those calls open, so you can look around. `lab.why` names the limit that holds
# each waiting task.

# %% anchor="default-limit"
run = lab.trigger("backfill")

print("exports in flight:", run.in_flight)
lab.why(run)

# %% [markdown]
# Sixteen are running and eight are waiting, because of `max_active_tasks`. The DAG does not set it,
# so it has the value of `[core] max_active_tasks_per_dag`. Let the run finish, and see what the API saw.

# %% anchor="no-pool"
run.wait()

print(f"{run.state}, with a peak of {run.peak_concurrency} exports on {run.peak_load} API workers")
run.timeline(limit=8, title="With no pool, the backfill took 32 API workers: four times its share")

# %% [markdown]
# Airflow calls this a success, and the API was at four times its limit. Even the second, smaller
# wave was at twice the limit.
#
# The 16 was an accident, too. It is a default that has nothing to do with this API. Suppose that
# someone who wants the backfill done sooner raises it, and asks for 40 days.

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

# %% [markdown]
# The next limit takes over: `[core] parallelism`. The backfill now has 64 of the API's workers, and all
# 32 of Airflow's, so no other DAG can run either.
#
# Notice that the other eight are `queued`, not `scheduled`. The scheduler is meant to stop queueing when
# its executor is full, but in Airflow 3.3.2 `airflow.executors.local_executor:LocalExecutor` does not
# count the tasks that it has handed to its workers, so it never looks full. The limit holds only because
# there are 32 worker processes, and the surplus waits for one. Under Celery, in lab 11, it stays `scheduled`.
#
# The third default, 128, is the size of `default_pool`, which section 6 comes back to. None of the three
# counts calls to the inventory API. For that you need a limit that you define.
#
# ## 2. A pool
#
# A **pool** is a name and a number of **slots**, stored in Airflow's database. A task that names a pool
# takes `pool_slots` of them, 1 by default, from the moment it is queued until it stops running. If too
# few are free, it stays `scheduled`.
#
# You decide what a slot stands for. Let it be one of the API's workers. Then the pool has 8 slots,
# and an export takes 2.

# %%
lab.pools.set("api_inventory_shared", 8, description="One slot is one worker of the inventory API")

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

# %% [markdown]
# **Predict.** There are 12 exports this time. How many will run at once, and in how many waves?
#
# <details><summary>Answer</summary>
#
# 8 slots ÷ 2 slots each = 4 at once, and 12 ÷ 4 = 3 waves. A pool's size is a number of slots, not
# of tasks.
#
# </details>

# %%
run = lab.run("backfill_pooled")

print("worked out:", 8 // 2, "exports at once")
print("measured:  ", run.peak_concurrency, "exports at once, on", run.peak_load, "API workers")

# %% [markdown]
# The arithmetic holds. The timeline shows what became of the other exports.

# %% anchor="pool-waves"
run.timeline(limit=8, title="A pool of 8 with pool_slots=2 lets exactly 4 exports run at once")

# %% [markdown]
# The load reaches the line and never crosses it. (The gaps are Airflow starting the next wave, which
# only shows because these calls are so short.) The work has not gone away: it has turned into light grey
# waiting time. That waiting is cheap, since a `scheduled` task is only a row in a table. It holds no
# worker and no connection, and its `execution_timeout` has not started.
#
# **Why it holds.** The scheduler moves tasks from `scheduled` to `queued` in one place,
# `airflow.jobs.scheduler_job_runner:SchedulerJobRunner._executable_task_instances_to_queued`. There
# it locks the pools' rows, has `airflow.models.pool:Pool.slots_stats` add up the `pool_slots` of all
# queued and running tasks, and lets a task go only if it fits in what is left. Airflow never looks at
# what the task really does. A pool protects the API only if every caller names it, and claims an
# honest number of slots.
#
# ## 3. Why not just `max_active_tasks`?
#
# A reviewer objects: four exports at once is all we want, and `max_active_tasks=4` says that in one
# line, with no pool to look after.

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

# %% [markdown]
# **Predict.** Three runs of this DAG are active at once, as happens when it catches up after an outage.
# What is the most exports that the API will get at once?
#
# <details><summary>Answer</summary>
#
# Twelve: 3 runs × 4. The default for this limit is called `max_active_tasks_per_dag`, but Airflow 3
# counts it **per run**. If you said 4, you may have learned it on Airflow 2, where it was per DAG.
#
# </details>

# %% anchor="per-run-limit"
run = lab.run("backfill_capped", "backfill_capped", "backfill_capped")

print(f"peak: {run.peak_concurrency} exports on {run.peak_load} API workers")

# %% [markdown]
# Count the cyan `running` bars of each run, then look at their sum underneath.

# %%
run.timeline(limit=8, title="max_active_tasks=4 is per run: three runs sent 12 exports at once")

# %% [markdown]
# Each run kept to its own four, and the API got three times its limit. The scheduler's tally,
# `airflow.jobs.scheduler_job_runner:ConcurrencyMap`, is keyed by DAG *and run*. With the default
# `max_active_runs` of 16, this "limit of 4" would allow 64 exports, if `parallelism` did not stop it
# at 32.
#
# | Limit | Default | Counts the active task instances |
# |---|---|---|
# | `max_active_tasks` | 16 | of one **run** of a DAG |
# | `max_active_tis_per_dag` | none | of one **task**, across its runs |
# | `parallelism` | 32 | under one **scheduler** |
# | a pool | | that name it, in **any DAG** |
#
# So the reviewer's better reply is `max_active_tis_per_dag=4`, which does hold across runs. But then
# another team writes a DAG that calls the same API, and no setting of yours can count theirs. Only a
# pool belongs to no DAG. Here are two that share one: exports at 2 slots each, and lookups at 1.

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

# %% [markdown]
# Between them they want 3 × 2 + 10 = 16 workers. The exports start first.

# %% anchor="two-dags-one-pool"
lab.pools.set("api_inventory_shared", 8)
run = lab.run("sales_exports", "shelf_check")

print("peak load:", run.peak_load, "API workers")
run.timeline(limit=8, title="Two DAGs in one pool: together they never pass 8 API workers")

# %% [markdown]
# The exports took 6 slots and the lookups filled the other 2. When the exports had finished, the
# lookups had all 8. Nobody had to divide the limit between the teams: what one does not use, the
# other gets.
#
# ## Exercise 1: protect the API
#
# You have inherited `restock`, which makes both lookups and exports. Its author knew about the limit of
# 8 and set `max_active_tasks=8`. Meanwhile someone has "fixed" a slow night by growing the pool.
#
# **Keep the API at 8 busy workers or fewer, without making a call wait while there is room for it.**
#
# The check runs your DAG, on its own `params`, beside a DAG of the finance team's that you cannot
# edit. Theirs puts its exports in `api_inventory_shared`, at 2 slots each. Edit and run both of the
# next two cells.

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
# As inherited, it fails its check:

# %% proof="protect_the_api" anchor="unpooled-caller"
lab.check("protect_the_api", force=True)

# %% [markdown] answer="protect_the_api"
# The pool gets the size of the limit. Both callers name it, and each claims what it uses.
# `max_active_tasks` has nothing left to do.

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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("protect_the_api")
# lab.check("protect_the_api", force=True).run.timeline(limit=8)
# lab.solution("protect_the_api")

# %% [markdown]
# ## 4. Two mistakes
#
# Pools have caught on at Copperpot, and on Wednesday the daily report joins one. The change has two mistakes
# in it: one task misspells the pool, and the other asks for 10 of its 8 slots.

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

# %% [markdown]
# **Predict.** The file has parsed without complaint. What becomes of `look_up`? Does it fail, fall
# back to `default_pool`, or wait? And `export_day`?
#
# <details><summary>Answer</summary>
#
# Both wait, for ever. To the scheduler, a task that can never fit is a task that does not fit *yet*.
#
# </details>
#
# Run it, and look in the two lists where Airflow reports what is wrong with a DAG.

# %% anchor="silent-slips"
lab.pools.set("api_inventory_shared", 8)
run = lab.run("daily_report")

print("the run is:   ", run.state)
print("import errors:", lab.rest("GET", "/importErrors").json()["total_entries"])
print("DAG warnings: ", lab.rest("GET", "/dagWarnings").json()["total_entries"])
run.tries.set_index("task_id")[["state", "pool", "pool_slots"]].fillna("no state")

# %% [markdown]
# `lab.run` came back only because it saw that nothing more could start. The run is `running`, the two
# tasks are `scheduled`, and neither list has an entry. It would look the same next week.
# Retries, `execution_timeout` and failure callbacks all concern a task that has
# been queued, and these never are. `lab.why` shows the two blocked tasks, and the task that waits for them:

# %%
lab.why(run)

# %% [markdown]
# `lab.why` reads this stack's database. For your own Airflow, the course has the command
# [`dag-triage why`](../triage/README.md), which needs only the REST API and the role Viewer. Section 9 runs it.
#
# Airflow itself reports nothing here, but it does answer if you ask about the right
# task. Open a `scheduled` task in the UI, choose **Details**, and read **Dependencies Blocking Task From
# Getting Scheduled**. The REST API has the same:

# %% anchor="blocking-reasons"
tasks = f"/dags/daily_report/dagRuns/{run.tries.run_id[0]}/taskInstances"

for task_id in ["look_up", "export_day"]:
    for blocker in lab.rest("GET", f"{tasks}/{task_id}/dependencies").json()["dependencies"]:
        print(f"{task_id}: {blocker['reason']}")

# %% [markdown]
# Read the second answer with care. It is worded like the wait of any task in a busy pool, and only
# **Admin → Pools** tells you that 8 is all the slots there will ever be.
#
# The one place where Airflow speaks up unasked is the scheduler's own log. Alert on these two lines. The
# second appears only while the pool has a free slot.

# %% anchor="scheduler-log-lines"
import re

log = lab.logs("scheduler")
print(re.findall(r"Tasks using non-existent pool .* will not be scheduled", log)[-1])
print(re.findall(r"Requested pool slots .* for pool: \w+", log)[-1])

# %% [markdown]
# The second mistake can also happen with no change to the DAG. Shrink a pool during an incident, and every task
# that is larger than the new size is stranded in just this way.
#
# ## Exercise 2: the stuck stocktake
#
# The quarterly `stocktake` has been `running` since last night and has not made one call.
# **Find out why, and get it to finish.** The API's limit is still 8 workers, finance's DAG is still
# running beside yours, and no call should wait while there is room.
#
# Run the next three cells, then diagnose as you would at work: follow **Open in Airflow**, or use
# `lab.rest`. Keep `lab.why(run)` for confirming what you found. The quickest fix is not the right one.

# %% starter="stuck_stocktake"
for name in lab.pools.table().index.drop("default_pool"):
    lab.pools.delete(name)  # so that running this again undoes any fix you have tried
lab.pools.set("api_inventory_shared", 8)

# %% starter="stuck_stocktake"
# %%dag stocktake
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task

# A recount must have the API to itself, so it takes the whole pool.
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
run.tries.groupby(["task_id", "state"], dropna=False).size().rename("instances").to_frame()

# %%
# Your diagnosis goes here.

# %% [markdown] proof="stuck_stocktake"
# As inherited, it fails its check:

# %% proof="stuck_stocktake"
lab.check("stuck_stocktake", force=True)

# %% [markdown] answer="stuck_stocktake"
# There are two causes. `look_up` names a pool that lacks its last letter, and
# `WHOLE_POOL` dates from a time when the pool was larger. Both belong in the DAG: creating the
# misspelt pool, or growing the real one to 16, would let more than 8 workers' worth through.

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

    # A recount keeps 8 of the API's workers busy.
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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("stuck_stocktake")
# lab.solution("stuck_stocktake")

# %% [markdown]
# That is the core. If you stop here, read **Take to production** at the end first.
#
# # Going further
#
# ## 5. Resize a pool while it is in use
#
# A pool's size is a row in the database, and the scheduler reads it on every loop. That makes it
# the lever to reach for in an incident: it needs no deployment and no restart.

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
# **Predict.** Four exports are running in a pool of 8. Checkout is in trouble, so you cut the pool
# to 2. How many exports are running a moment later?
#
# <details><summary>Answer</summary>
#
# Still four. A pool decides what may *start*. It never stops a task that has started.
#
# </details>
#
# The next cell takes the pool from 4 slots to 8, 2, 0 and back to 8, all in one run.
# `run.settle()` waits until the scheduler has reacted to a change. `run.step()` lets the calls in
# flight finish, and then does the same.


# %% anchor="resize-in-use"
def resize(slots):
    lab.pools.set("api_inventory_shared", slots)
    run.settle()
    print(f"pool set to {slots}:      {run.in_flight} running")


def finish_running_exports():
    run.step()
    print(f"  after those finish: {run.in_flight} running")


lab.pools.set("api_inventory_shared", 4)
run = lab.trigger("long_backfill")
print(f"pool starts at 4:   {run.in_flight} running")

resize(8)
resize(2)
finish_running_exports()
resize(0)
finish_running_exports()
resize(8)
run.wait()

print(f"\n{run.state}: {len(run.tries)} tries for 9 exports, all {set(run.tries.state)}")

# %% [markdown]
# No export was killed or repeated. Here is the same run, with the pool's size as the line.

# %%
run.timeline(
    limit="api_inventory_shared",
    title="Growing a pool acts at once; shrinking it waits for running tasks to finish",
)

# %% [markdown]
# When the dashed line rises, the load follows at once. When it falls, the load stays *above* it until
# those tasks end by themselves. With real exports that could be an hour, so if the API needs relief
# now, you must also clear or fail the running tasks.
#
# At 0 the pool is closed. Nothing failed and no retry was spent, which makes this the way to hold
# every DAG off one resource for a maintenance window. Note the old size first: Airflow will not
# remind you to open the pool again, and any `dagrun_timeout` keeps counting meanwhile (section 8).
# A size of -1 does the opposite, and lifts the limit.
#
# ## 6. `default_pool`
#
# A task that names no pool is in `default_pool`, which has 128 slots. It is tempting to protect the API
# by shrinking that, since it needs no change to any DAG. Try it, with an unpooled backfill and a DAG
# that has nothing to do with the API.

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

# %% [markdown]
# **Predict.** With `default_pool` at 4 slots, the API is safe from the backfill. Who pays for that?
#
# <details><summary>Answer</summary>
#
# Every other task that names no pool, in every DAG. Here, the customers who wait for a receipt.
#
# </details>

# %% anchor="shrunken-default-pool"
lab.pools.set("default_pool", 4)
try:
    run = lab.trigger("old_backfill", "send_receipts")
    reasons = lab.why(run)
    run.stop()
finally:
    lab.pools.set("default_pool", 128)

print("peak load on the API:", run.peak_load, "workers")
reasons

# %% [markdown]
# The API is at its limit, and the receipts are stuck behind a backfill with which they share nothing.
# `default_pool` stands for no resource, so no size is right for it. At 128 it lets more run than
# this Airflow has workers. Shrink it far enough to protect the API, and unrelated DAGs queue behind each other.
#
# That is the case for a house rule: **name a pool on every task**, even on tasks that only compute. Each
# resource then has a lever of its own. And a task in `default_pool` can only be one whose author forgot,
# which you can search for. Without the rule, the one unpooled caller that will swamp the API looks just
# like hundreds of harmless tasks.
#
# ## 7. Four ways to make a pool, and what to call it
#
# A DAG can only name a pool. Something else has to create it, before the DAG arrives.
#
# Name it **`<resource>_<instance>_<class>`**: the kind of thing that it protects, which one, and for
# which class of work. `api_inventory_shared` is the inventory API, for all work alike;
# `postgres_orders_write` is writes to the orders database. This is a convention, and Airflow does not
# enforce it. It makes related pools sort together, lets one pattern select a whole resource in a
# dashboard, and tells whoever is on call what a resize will hit. Pools in front of one resource add
# up, so their sizes have to be chosen together. Name one after a team or a DAG, and nobody will notice.
#
# **In the UI,** which is right for an incident. Open **Admin → Pools**, choose **Add Pool**, and make
# `api_payments_refunds` with 2 slots. It will be in the table at the end of this section.

# %%
lab.ui()

# %% [markdown]
# **With the CLI.** The description is not optional. The same command resizes a pool, whatever it prints.
# It takes a few seconds, nearly all of them spent importing Airflow.

# %%
print(lab.cli("airflow pools set postgres_orders_write 6 'Writers to the orders database'"))

# %% [markdown]
# **Through the REST API,** which is what the UI and `lab.pools` use, and often all that a managed
# Airflow offers. Creating a pool is plain. Changing one has a trap, which you do not want to meet
# during an incident: `PATCH` with only the new size is refused.

# %% anchor="patch-refused"
lab.pools.delete("postgres_orders_read")  # so that this cell can be run twice
created = lab.rest("POST", "/pools", json={"name": "postgres_orders_read", "slots": 10})
print("create:", created.status_code)

path = "/pools/postgres_orders_read"
refused = lab.rest("PATCH", path, json={"slots": 14})
missing = [problem["loc"][-1] for problem in refused.json()["detail"]]
print("resize, with only the size:", refused.status_code, "missing", missing)

whole = {"name": "postgres_orders_read", "slots": 14, "include_deferred": False}
print("resize, with those as well:", lab.rest("PATCH", path, json=whole).status_code)

# %% [markdown]
# It wants the pool's name again, and `include_deferred`, which says whether a task keeps its slots while
# it waits in the triggerer. Send the value that the pool already has. The CLI does not even ask: `set`
# and `import` switch it off unless you say otherwise. `default_pool` is the exception, and takes the size
# alone if you add `?update_mask=slots`. These rules are in
# `airflow.api_fastapi.core_api.services.public.pools:update_orm_from_pydantic`.
#
# **From a file,** which is right for everything but an incident. The file lives beside the DAGs, is
# reviewed like them, and is imported by each deployment. `airflow pools export` writes the same format.

# %% anchor="import-undoes-resize"
pools_file = """{
    "api_inventory_shared": {"slots": 8, "description": "API workers", "include_deferred": false},
    "postgres_users_read": {"slots": 5, "description": "Connections", "include_deferred": false}
}"""
lab.pools.set("api_inventory_shared", 2)  # as someone left it after last night's incident

print(lab.cli("airflow pools import pools.json", files={"pools.json": pools_file}))
lab.pools.table()[["slots"]]

# %% [markdown]
# Two things to notice. The import put `api_inventory_shared` back to 8, so **the next deployment undoes
# an emergency resize** unless you change the file as well. And the pools that the file does not
# mention are still there: an import never deletes.
#
# ## Exercise 3: name every pool
#
# Copperpot now wants a pool named on every task, and `reorder` is the last DAG without.
# **Leave none of its tasks in `default_pool`.**
#
# - The API stays at 8 workers or fewer, beside finance's DAG, and no call waits while there is room.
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
# As inherited, it fails its check:

# %% proof="name_every_pool"
lab.check("name_every_pool", force=True)

# %% [markdown] answer="name_every_pool"
# The tasks that only compute use Airflow's own workers, so that is the resource their pool is named
# for. `default_args` puts every task in it, and the one caller of the API overrides that.

# %% answer="name_every_pool"
lab.pools.set("compute_workers_light", 16, description="Short tasks that use only a worker")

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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("name_every_pool")
# lab.solution("name_every_pool")

# %% [markdown]
# ## 8. A time limit for the whole run
#
# A task in a misspelt pool waits for ever, and no timeout of the task applies. `dagrun_timeout` limits the
# whole run instead. Here `look_up` can never start, and `export_day` is a healthy task that takes long.
# Each failure callback calls the API, so that the API's log shows which of them ran.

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

# %% [markdown]
# **Predict.** The API is still holding the export when the 8 seconds end. In what state do the two tasks
# end, and which callbacks run?
#
# <details><summary>Answer</summary>
#
# Both are `skipped`, even the one that was running. Only the DAG's callback runs.
#
# </details>


# %% anchor="run-timeout"
def callbacks():
    calls = lab.calls().path.items()
    return sorted(path for second, path in calls if second > began and path.endswith("-callback"))


lab.pools.set("api_inventory_shared", 8)
began = lab.clock()
run = lab.trigger("bounded_report")
lab.watch(lambda: {"paged": bool(callbacks())}, until=lambda reading: reading["paged"])

print("the run is:", run.state)
print("callbacks: ", callbacks())
run.tries.set_index("task_id").sort_index()[["state"]]

# %% [markdown]
# The run failed, so someone can be paged. But no task failed, so no retry and no task's callback ran.
# `airflow.jobs.scheduler_job_runner:SchedulerJobRunner._schedule_dag_run` marks **every unfinished task** as
# `skipped`. It cannot tell a stuck run from a slow one, and time spent waiting for a pool counts too.
#
# ## 9. Waits that no pool causes, and a tool for your own Airflow
#
# `month_to_date` adds each day's sales to the total of the day before. So its task has `depends_on_past=True`:
# it starts only when it has succeeded in the previous run. The DAG also allows one run at a time.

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
# The run for 1 March fails, because its sales file is late. The run for 2 March starts, and waits for it.
# Then the file arrives, so the engineer on call clears the failed run. The cell below does all of this.
#
# **Predict.** After the clear, in what state are the two runs?
#
# <details><summary>Answer</summary>
#
# 1 March stays `queued`, and 2 March stays `running`. Neither will ever finish.
#
# </details>

# %% anchor="cleared-run-deadlock"
first = lab.run("month_to_date", logical_date="2026-03-01").tries.run_id[0]
second = lab.run("month_to_date", logical_date="2026-03-02").tries.run_id[0]
lab.rest("POST", f"/dags/month_to_date/dagRuns/{first}/clear", json={"dry_run": False})

runs = lab.attach("month_to_date")  # every run of the DAG, whoever started it
runs.wait()
lab.sql("SELECT logical_date::date, state FROM dag_run WHERE dag_id = 'month_to_date' ORDER BY 1")

# %% [markdown]
# Airflow's UI shows no error for these runs. Now ask dag-triage. `lab.triage` runs the command as you would at
# work: it has only Airflow's address, and the password of a user who cannot change anything.

# %% tags=["nbval-ignore-output"]
print(lab.triage("dag-triage why month_to_date").stdout)

# %% [markdown]
# Each run waits for the other. The cleared run needs the one place that `max_active_runs` allows. The
# newer run has that place, and needs the cleared run to succeed first. This is a **deadlock**.
#
# To end it, mark the newer run as failed, so that the older one can start. Then clear the newer run.
# dag-triage's exit code tells a script the result: 1 if some wait will never end, 0 if all will,
# 3 if it cannot tell, and 2 after an error.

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
# dag-triage knows [other waits of this kind](../triage/README.md#the-causes), which this lab does not run:
#
# - With `wait_for_downstream`, the task and the tasks directly after it must have succeeded in the previous run.
# - A run does not start before its `run_after`, and its tasks do not start before its logical date.
# - A backfill that you create in Airflow's UI has its own `max_active_runs`, separate from the DAG's.
#
# A Viewer cannot see every limit. For example, `parallelism` is in Airflow's configuration. Then dag-triage
# says `unknown`, and lists the possible causes.
#
# # Take to production
#
# - **Give each shared resource a pool,** sized by its owner's limit. Say in the description what one slot
#   stands for.
# - **Name a pool on every task,** and set `pool_slots` to what the task uses.
# - **Do not rely on `max_active_tasks`** to protect anything outside Airflow. It is per run.
# - **Keep the pools in a file** under review, and import it before the DAGs that need it.
# - **Keep each pool's name in one constant.** A misspelt import fails loudly; a misspelt string waits.
# - **Set `dagrun_timeout`,** which turns a run that waits for ever into one that fails. It also stops running
#   tasks, so set it well above the longest healthy run, including the wait for pools. Put the failure
#   callback on the DAG, because the tasks are *skipped*.
# - **Alert on the two log lines** from section 4.
# - **Set up [dag-triage](../triage/README.md) before you are paged,** and run `dag-triage why` first when you are.
# - **Before you shrink a pool,** find its largest `pool_slots`. Afterwards, change the file too.
#
# ```json
# {
#   "api_inventory_shared": {
#     "slots": 8,
#     "description": "One slot is one worker of the inventory API. Ask checkout before you raise it.",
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
# **How this lab differs from your installation.** The limits of 16, 32 and 128 are Airflow's defaults,
# and a managed service may set others. The tidy waves come from the API's gate; real calls end at
# different times, and each freed slot is refilled as it comes. An idle scheduler here looks again after
# a fraction of a second, and by default after 1 second.
#
# **What a pool does not do.** It limits how many calls are in flight, not how many are made in a minute.
# And it counts only the tasks of one Airflow installation: the checkout's own calls, and those of your
# staging environment, come on top.
#
# **Pools for Spark and GPUs** follow the same rule, but no lab runs them. Let one slot be one Spark executor or one
# GPU, and set `pool_slots` to the most that the job can take. The pool only counts: it does not choose a machine
# or a GPU, and it does not stop a job from taking more. It also frees the slots when the task ends, so the task
# must wait for its job. If the task defers while it waits, the pool needs `include_deferred` (lab 07).
#
# **On Airflow 2** pools work the same, and three things around them differ. `max_active_tasks` bounds a DAG across all of
# its runs. A missing pool raises a DAG warning. And tasks beyond `parallelism` stay `scheduled`, on the LocalExecutor too.
# Lab 13 runs the first two side by side.
