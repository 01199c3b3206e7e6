# %% [markdown]
# # 02 · Query classes
#
# **Monday, 08:15.** The morning's sales reports are forty minutes late. Each is a query of thirty
# seconds. They share a warehouse with the nightly loads, and after lab 01 they share a pool with
# them too. A colleague proposes the obvious fix: make the pool larger.
#
# Copperpot's warehouse has **8 seats**: it runs 8 statements at once and queues the rest, for 30 minutes
# at the most. It also has **4 nodes**, which is what heavy statements really use.
#
# | Class | For example | Takes | Needs |
# |---|---|---|---|
# | heavy | `MERGE` | 10 minutes | a seat and a node. With too few nodes, all heavy statements slow down. |
# | light | `SELECT`, `SHOW` | 30 seconds | a seat |
# | DDL | `ALTER` | 1 minute | a seat, and to be the only DDL under way |
#
# **The warehouse is a model,** in the style of Snowflake, and
# [each of its rules](../docs/resources.md#the-warehouse) is marked as the vendor's or ours. Its clock
# jumps ahead whenever Airflow has nothing more to start, so an hour takes seconds. Minutes in this
# lab are modelled. What Airflow starts, and in which order, is measured.
#
# **Core: 45 minutes.** You will:
#
# - see that no size is right for one pool;
# - give each class of query a pool, and work out how large each may be;
# - find out what `priority_weight` really weighs.
#
# **Going further: 40 minutes.** Five ways in which well-made pools still let you down, and one `weight_rule` for
# the whole installation.

# %%
import pandas as pd

import labkit

lab = labkit.start("queries")
runs = {}  # kept for the comparison in section 2

# %% [markdown]
# ## 1. One pool for everything
#
# The night's work is 16 loads, and a last task that marks them done.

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
# The morning's work arrives just after those have begun: 12 reports, 2 changes to a table, and one look at
# the warehouse's state. `override` makes several tasks of one function.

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
# The pool has 8 slots, one for each seat. `run.queries` is the warehouse's history, with the minutes that each
# statement spent waiting in Airflow, waiting in the warehouse's queue, and running.

# %% anchor="one-pool"
lab.warehouse.configure(size="M", queue_timeout=30 * 60)
lab.pools.set("warehouse_shop_shared", 8)
run = runs["one pool of 8"] = lab.run("nightly", "morning")

reports = run.queries.query("task_id == 'report'")
print("the first report started at minute", reports.started.min())
print("minutes that any statement spent in the warehouse's queue:", run.queries.in_queue.max())
run.timeline(title="In one pool of 8, reports of 30 seconds wait 40 minutes behind the loads")

# %% [markdown]
# The pool did its job: the warehouse never had to queue. But a pool does not know a short task from a
# long one. The loads took every slot, and took them again when they came free. (Section 3 shows why
# the loads won.) Notice also that each load ran for 20 minutes, not 10: eight of them shared four nodes.
#
# **Predict.** Your colleague grows the pool to 50, so that no task has to wait for a slot. When do the
# reports arrive now?
#
# <details><summary>Answer</summary>
#
# Never. The warehouse still has 8 seats, so the reports wait as before, but now in *its* queue, where
# this warehouse cancels a statement after 30 minutes.
#
# </details>

# %% anchor="larger-pool"
lab.pools.set("warehouse_shop_shared", 50)
run = runs["one pool of 50"] = lab.run("nightly", "morning")

print("tasks that held a worker at once:", run.peak_concurrency)
print(run.queries.groupby(["task_id", "state"]).size().to_string())
run.timeline(title="In a pool of 50 they wait in the warehouse instead, until it cancels them")

# %% [markdown]
# The wait in Airflow (light grey) has become a wait in the warehouse (brown, or red if it timed out), which is worse. Each of these statements
# holds one of Airflow's 32 workers while it waits. Airflow can no longer reorder them. And they can time out.
#
# So 8 is too few for the reports, and anything that admits the reports admits more loads first. One
# number cannot say *few loads, many reports*.
#
# ## 2. A pool for each class
#
# Say it with several numbers. Each is the size of whatever that class runs out of first.
#
# | Pool | Slots | Because |
# |---|---|---|
# | `warehouse_shop_etl` | 4 | There are 4 nodes. A fifth load only slows the others. |
# | `warehouse_shop_read` | 16 | Reads are short, so a queue of them soon clears. This bounds the workers that they hold. |
# | `warehouse_shop_ddl` | 1 | A second change would hold a seat while it waits for the first. |
# | `warehouse_shop_admin` | 2 | You must be able to look at the warehouse when all else is full. |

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

# %% [markdown]
# **Predict.** The loads had 8 slots and were done after 40 minutes. With 4 slots, when are they done?
#
# <details><summary>Answer</summary>
#
# After 40 minutes. 16 loads × 10 minutes ÷ 4 nodes is 40, whether they go four at a time or eight at
# half speed.
#
# </details>

# %% anchor="pool-per-class"
lab.warehouse.configure(size="M", queue_timeout=30 * 60)
run = runs["a pool per class"] = lab.run("nightly_split", "morning_split")

print(run.queries.groupby("task_id").ended.max().rename("last ended at minute").to_frame())
run.timeline(
    title="With a pool for each class, the reports are done in 2 minutes and the loads lose nothing"
)

# %% [markdown]
# Four seats stay free for short work all night. Here is how long the unluckiest statement of each class
# waited, in Airflow and the warehouse together, in each run that you have made.

# %%
waits = pd.DataFrame(
    {
        name: (each.queries.in_airflow + each.queries.in_queue).groupby(each.queries.task_id).max()
        for name, each in runs.items()
    }
).T[["load", "report", "alter", "admin"]]

lab.plot(
    waits.round().add_suffix(": longest wait (min)"),
    title="Splitting the pool ends the long wait for every class but the loads",
)

# %% [markdown]
# The bars for the pool of 50 flatter it: those waits of 30 minutes ended in a cancellation. The last load
# waits longer after the split, 30 minutes against 20, and makes that up by running twice as fast.
#
# **The pools add up to 23, and there are 8 seats.** That is intended. The surplus is short work, so the
# queue that it forms in the warehouse is short too: 12 reports over some 3 seats is 4 rounds of 30
# seconds. Had you cut the pools to add up to 8, seats would stand idle whenever one class had no work.
#
# It hurts when *long* work can take every seat. Suppose that someone grows the ETL pool to 8, to "speed up
# the loads".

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

# %% [markdown]
# The read pool has slots to spare, Airflow shows every report as `running`, and not one has a seat. **A
# pool caps its own class. It reserves nothing in the resource.** The reports' seats are only those that
# the other pools *cannot* take. So keep the pools of long work, added up, well under the number of seats.
#
# ## Exercise 1: split the classes
#
# `shop_day` does loads, reports and table changes, all in the ETL pool, which has been grown to make room for
# them. The check starts five loads of the finance team's, in `warehouse_shop_etl`, and then your DAG.
#
# - **No load is slowed** by the others, and all are done within 25 minutes.
# - **Every report starts within 1 minute.**
# - **No table change holds a seat** while it waits for another.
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
# As inherited, it fails its check:

# %% proof="split_the_classes"
lab.check("split_the_classes", force=True)

# %% [markdown] answer="split_the_classes"
# The loads stay in the pool that finance uses, which gets one slot for each node. The other two classes
# move out.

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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("split_the_classes")
# lab.check("split_the_classes", force=True).run.timeline()
# lab.solution("split_the_classes")

# %% [markdown]
# ## 3. Who goes first in one pool
#
# Within a class, some work is still more urgent than other work. When a slot comes free, the
# scheduler gives it to the waiting task with the highest `priority_weight`. The default is 1.
#
# Here is a rebuild of old data, for which nobody is waiting. It sets no priority. Its 8 loads are
# followed by three steps, left empty here.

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
# And here is the payroll, which its author gave three times the default.

# %%
# %%dag payroll
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def payroll():
    @task(pool="warehouse_shop_etl", priority_weight=3)
    def load():
        HttpHook("POST", "warehouse").run("/statements", json={"statement": "MERGE INTO wages"})

    load()


payroll()

# %% [markdown]
# **Predict.** The rebuild has filled the pool of 4 when the payroll arrives. Does the payroll start at minute 0,
# 10 or 20?
#
# <details><summary>Answer</summary>
#
# At 20, after every load of the rebuild. It cannot be 0, because priority never stops a running task. And it is not 10,
# because the number that you write is not the number that the scheduler compares.
#
# </details>

# %% anchor="downstream-weight"
lab.warehouse.configure(size="M")
lab.pools.set("warehouse_shop_etl", 4)
run = lab.run("rebuild", "payroll")

print("the payroll started at minute", run.queries.query("dag_id == 'payroll'").started.item())
lab.sql("""
    SELECT DISTINCT dag_id, task_id, priority_weight FROM task_instance
    WHERE dag_id IN ('rebuild', 'payroll') ORDER BY priority_weight DESC, dag_id
""")

# %% [markdown]
# The rebuild's loads weigh 4, although nobody said so. The default `weight_rule` is `"downstream"`:
# `airflow.task.priority_strategy:_DownstreamPriorityWeightStrategy` adds to a task's own weight that of **every task
# after it**, so that an urgent result hurries all that it depends on. But a DAG also gains priority just by being long,
# and the first tasks of a DAG of 200 outrank nearly any number that you would think of typing. This is also why the loads won in section 1: `done` made them 2, against 1.
#
# The UI shows the weight that counts in each task instance's **Details**, as does `priority_weight` in the
# REST API. To make it the number that you wrote, use `"absolute"`.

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

print("the payroll started at minute", run.queries.query("dag_id == 'payroll'").started.item())
run.timeline(
    limit=4, title="With absolute weights, the payroll gets the first slot that comes free"
)

# %% [markdown]
# Minute 10 is the best that priority can do. If a task must not wait even for one running load, it needs
# a pool that the loads cannot fill.
#
# ## Exercise 2: the late month-end
#
# The month-end report has a priority of 100 and is still late whenever finance is rebuilding its history.
# **Find out why, and fix it.** When it is fixed:
#
# - The ledgers are loaded with the first slots that come free, and the report follows them.
# - Archiving is not urgent. It must not take a slot that one of finance's loads is waiting for.
# - The ETL pool stays at 4, with every load in it, and all is done within 40 minutes.
#
# `lab.check("late_month_end", force=True)` runs the DAG as it is, beside finance's. After that, the query from
# section 3 works on `month_end` and `finance_rebuild` too.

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
# As inherited, it fails its check:

# %% proof="late_month_end" anchor="priority-on-wrong-task"
lab.check("late_month_end", force=True)

# %% [markdown] answer="late_month_end"
# The report never competes for anything: its pool is empty. The ledgers do, and under `"absolute"` they
# inherit none of its weight. The priority belongs on the task that waits.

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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("late_month_end")
# lab.solution("late_month_end")

# %% [markdown]
# That is the core. If you stop here, read **Take to production** at the end first.
#
# # Going further
#
# ## 4. Top priority, and last to run
#
# One load is so large that it claims 3 of the ETL pool's 4 slots. It is urgent, so it has a priority of
# 100. It becomes ready half a minute into a stream of ordinary loads. Real loads do not all end at the same moment,
# so two quick counts go first, to stagger these.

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

# %% [markdown]
# **Predict.** Two slots come free at minute 10, and the other two half a minute later. Does the scheduler save the
# first two for the task of priority 100?
#
# <details><summary>Answer</summary>
#
# No. It looks at that task first, finds that it does not fit, and gives the slots to the next that does.
#
# </details>

# %% anchor="big-task-last"
lab.warehouse.configure(size="M", large_tables={"clicks": 3})
lab.pools.set("warehouse_shop_etl", 4)
run = lab.run("big_and_small")

big = run.queries.query("task_id == 'big'").iloc[0]
overtakers = run.queries.query("task_id == 'small' and @big.ready < started < @big.started")
print(f"big was ready at minute {big.ready} and started at {big.started}")
print("small loads that were started while it waited:", len(overtakers))
run.timeline(
    limit=4, title="A task of 3 slots waits until the small ones run out, whatever its priority"
)

# %% [markdown]
# It ran last, and with a steady supply of small loads it would never have run. **Priority orders the
# queue, and reserves nothing.** The scheduler's log says `Not executing … since it requires 3 slots but there
# are 2 open slots in the pool`.
#
# The fixes all take the big task out of that race. Give it a pool of its own and shrink the other by as
# much, at the price of idle nodes. Or cut it into loads of one slot. Or put it *before* the small ones in the DAG.
#
# ## 5. A claim that has gone stale
#
# `pool_slots` is a claim that somebody once typed. Here are four loads of one slot each, which was true when
# they were written. Run them then, and again a year later, when `clicks` has grown to need 3 nodes.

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

# %% anchor="stale-pool-slots"
lab.pools.set("warehouse_shop_etl", 4)
minutes = {}
for when, large_tables in {"then": {}, "a year later": {"clicks": 3}}.items():
    lab.warehouse.configure(size="M", large_tables=large_tables)
    run = lab.run("web_loads")
    print(
        f"{when}: {run.tries.pool_slots.sum()} slots claimed, {run.queries.nodes.sum()} nodes needed"
    )
    minutes[when] = run.queries.set_index("statement").running

pd.DataFrame(minutes)

# %% [markdown]
# To Airflow the two runs are alike: four slots of four, all green. In the warehouse, 6 nodes' worth of work
# shares 4, and **every** load takes 15 minutes. The three that have not changed look as guilty as the one
# that has, so task durations will not find the culprit. Only the resource's own history does. Tag each
# statement with its DAG and task, and hold the two against each other now and then.
#
# ## Exercise 3: claim what they need
#
# The `pool_slots` in `web_night` are two years old. Since then one table has grown, and another has been pruned.
# **Make sure that no load is slowed, and that none waits while the warehouse has the nodes for it.** One slot of
# the ETL pool is one node, and finance's loads use the pool too. Leave the priorities alone.
#
# Nobody will tell you what the tables need. Get a history with `lab.check("honest_slots", force=True).run.queries`.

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
# As inherited, it fails its check:

# %% proof="honest_slots"
lab.check("honest_slots", force=True)

# %% [markdown] answer="honest_slots"
# The history's `nodes` column says that `page_views` needs 3 and `sessions` only 2. The first error slowed every
# load beside it. The second kept two nodes idle, which nobody would ever have been paged for.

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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("honest_slots")
# lab.solution("honest_slots")

# %% [markdown]
# ## 6. A client that has never heard of your pool
#
# This DAG keeps every rule: four loads in the ETL pool, and a report, after a quick check, in the read pool.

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
# Just after it starts, an analyst's BI tool refreshes four extracts. `lab.warehouse.submit` plays that part.

# %% anchor="outside-client"
lab.warehouse.configure(size="M")
lab.pools.set("warehouse_shop_etl", 4)
lab.pools.set("warehouse_shop_read", 16)

run = lab.trigger("well_behaved")
for number in range(4):
    lab.warehouse.submit(f"INSERT INTO extract_{number}")
run.wait()

print(run.queries.groupby("task_id")[["in_airflow", "in_queue", "running"]].max())
run.timeline(title="Four statements from outside Airflow take the seats that the pools left free")

# %% [markdown]
# The loads took twice as long and the report queued for nearly 20 minutes, while every pool was within its size. A pool
# is Airflow's promise about itself. When tasks slow down and `in_airflow` is 0, read the resource's history, and see
# whose the extra work is. If it is Airflow's, a pool's size or a task's `pool_slots` is wrong. If it is not, the fix is
# on that side: a warehouse of its own for the BI tool. Failing that, size the pools for what the other clients leave.
#
# ## 7. One task, two resources
#
# `pool` takes one name. This task reads the warehouse and then exports from lab 01's inventory API, where Airflow
# may keep 8 workers busy and an export takes 2. Its author had to choose, and chose the warehouse's pool.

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
# The same work can be cut where it changes resource, so that each half names its own pool.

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

# %% anchor="two-resources"
lab.warehouse.configure(size="M")
lab.pools.set("warehouse_shop_read", 16)
lab.pools.set("api_inventory_shared", 8)

for dag_id in ["compare_stock", "compare_stock_split"]:
    print(f"{dag_id}: {lab.run(dag_id).peak_load} of the API's workers busy, of 8 allowed")

# %% [markdown]
# The resource that a task does not name is unprotected, however carefully its pool was sized. Splitting
# fixes that, and makes a retry of the export spare the warehouse. Where a task must hold both at once, as
# when it streams from one into the other, name the pool of the scarcer resource. Then bound the task with
# `max_active_tis_per_dag`, and take that many tasks' slots out of the other resource's pool for good:
# here, 2 for each.
#
# ## 8. Waiting beside an empty pool
#
# People report tasks that stay `scheduled` although their own pool is empty, while *another* pool has a long backlog of
# higher priority. On each **pass** of its loop, the scheduler looks at a window of the waiting tasks, best first:
# `[scheduler] max_tis_per_query` of them, 16 by default, or fewer if the executor has less room than that. The
# explanation given is that the backlog fills the window. Is it so in 3.3?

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

# %% [markdown]
# **Predict.** The ETL pool is full, with 36 loads of priority 100 waiting. Does the report, of priority 1, start?
#
# <details><summary>Answer</summary>
#
# Yes, at once. The scheduler leaves every pool that is full out of its query, so that backlog is not in the
# window at all.
#
# </details>

# %%
lab.warehouse.configure(size="M")
lab.pools.set("warehouse_shop_etl", 4)
lab.pools.set("warehouse_shop_read", 16)
run = lab.trigger("backlog", "bystander")
states = run.tries.query("task_id != 'numbers'").groupby(["task_id", "state"]).size()
run.stop()

print(states.to_string())

# %% [markdown]
# So a full pool starves nobody else. But a pool with **one free slot** is not full. To catch that moment,
# close both pools, let the tasks gather, and open both in one request. Tasks that the scheduler queues in one
# pass get the very same timestamp.


# %% anchor="scheduler-window"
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


for loads in [15, 16]:
    print(f"{loads} loads waiting. Report queued with the first:", queued_in_the_same_pass(loads))

# %% [markdown]
# With 16 loads ahead of it, the report was passed over. In
# `airflow.jobs.scheduler_job_runner:SchedulerJobRunner._executable_task_instances_to_queued`, the scheduler
# fetches again only if it could queue *nothing* from the window. It queued one load, so it was content.
#
# Here that cost the report one pass, since the pool was full on the next. **So 3.3 still has the mechanism,
# and it needs more than a long backlog:** a slot has to come free before nearly *every* pass. We expect
# that of many short tasks under a scheduler whose passes take seconds, and have not reproduced it on this quick one.
# If you see it, the sure fix is to raise the bystander's priority above the backlog's. Lowering the backlog DAG's
# `max_active_tasks` helps too, since that bounds how much of the window each of its runs can fill.
#
# ## 9. One rule for the whole installation
#
# In section 3, one DAG chose `"absolute"`. The setting `[core] default_task_weight_rule` chooses it for all DAGs.
# It is read where DAG files are parsed, so the next cell restarts the DAG processor with it.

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

# %% [markdown]
# **Predict.** Two tasks come before one of priority 100. One of them still asks for `"downstream"`. What does each weigh?
#
# <details><summary>Answer</summary>
#
# Both weigh 1. You would expect 101 for the one that asks for `"downstream"`.
#
# </details>

# %% anchor="installation-wide-rule"
lab.run("weights")
lab.sql("""
    SELECT DISTINCT task_id, priority_weight FROM task_instance
    WHERE dag_id = 'weights' ORDER BY task_id
""")

# %% [markdown]
# The setting works: a task that names no rule no longer adds the weights of the tasks after it. But one task cannot
# go back to `"downstream"`. Airflow 3.3.2 takes that value for the default and leaves it out of the stored DAG, so the
# task gets `absolute` too. Before you change the setting, find the DAGs that have a priority only on their last task.
# They will be late, as in exercise 2.
#
# The last cell puts the setting back.

# %%
lab.services.configure({})

# %% [markdown]
# # Take to production
#
# - **Split a resource's pool by class** when short and long work share it. Size each by what that class runs out of.
# - **Keep the pools of long work, added up, under the resource's limit.** Only short work may oversubscribe it.
# - **Choose one `weight_rule` for the installation.** With `absolute`, a few named levels mean the same in every DAG.
# - **Put the priority on the task that waits,** and do not expect it to stop or to save anything.
# - **Keep `pool_slots` small beside the pool,** and hold it against the resource's history every quarter.
# - **One resource to a task.**
# - **Give clients outside Airflow a warehouse of their own.**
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
# `include_deferred` is on because a deferrable operator's statement keeps its seat while the task waits in the triggerer.
#
# ```ini
# [core]
# default_task_weight_rule = absolute
# ```
#
# That changes the order of tasks in every DAG, so read section 9 first.
#
# ```python
# from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
# from copperpot.pools import WAREHOUSE_SHOP_ETL
# from copperpot.priorities import SOMEONE_IS_WAITING
#
# SQLExecuteQueryOperator(
#     task_id="load_wages",
#     conn_id="warehouse",
#     sql="sql/load_wages.sql",
#     pool=WAREHOUSE_SHOP_ETL,
#     priority_weight=SOMEONE_IS_WAITING,
# )
# ```
#
# **How this lab differs from your installation.** You would reach a warehouse with its provider's hook, not
# `HttpHook`. A real one admits statements by the memory and compute that they need, so its concurrency
# level is a guide and not a count of seats, and no column will tell you a statement's nodes. Find your own "4" as
# section 2 showed: raise the ETL pool until the night's loads stop ending any sooner, and keep it below the
# concurrency level.
#
# **Some warehouses prioritise query classes themselves,** which this model does not. Amazon Redshift's
# [workload management](https://docs.aws.amazon.com/redshift/latest/dg/c_workload_mngmt_classification.html), for example, can give
# short and long queries separate queues. Use that if you have it: it covers every client, and can keep room for
# reports, which a pool cannot. Keep the pools too. A report that waits in Airflow behind the loads has not reached the
# warehouse, and a statement that waits in the warehouse holds one of Airflow's worker processes, as in section 1.
