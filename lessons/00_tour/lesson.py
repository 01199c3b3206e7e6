# %% [markdown]
# # 00 · A tour of the stack
#
# It is your first morning at Copperpot, an online kitchenware shop, and you go on call next week.
# The data platform is yours now. Before it pages you, find out where it keeps its evidence.
#
# **15 minutes.** You will:
#
# - say what each service is for;
# - write a DAG in a cell and run it on a real Airflow;
# - find that run in Airflow's UI, in its tables, and in the log of the API that it called;
# - read a timeline and an import error;
# - pass your first check.
#
# Every lab begins with this **set-up cell**. It finds the running stack and clears whatever an
# earlier lab left there. If you get lost, run it again.

# %%
import labkit

lab = labkit.start("tour")

# %% [markdown]
# ## What is running
#
# ![The notebook saves DAG files, which the DAG processor parses. The DAG processor, scheduler,
# triggerer and API server reach Postgres through PgBouncer. The scheduler's workers run tasks,
# which report to the API server and call the shop's resources.](../docs/images/stack.svg)
#
# | Service | Its job | When it is down |
# |---|---|---|
# | **DAG processor** | Runs your DAG files and stores each DAG in the database. | New DAGs and new tasks never arrive, and DAG-level callbacks do not run. |
# | **Scheduler** | Reads those stored DAGs and decides which task may start. Here its *LocalExecutor* also runs the tasks, in 32 worker processes. | Nothing starts. |
# | **API server** | Serves the UI and the REST API. Running tasks report to it too: in Airflow 3 they have no database access of their own. | No UI, and tasks cannot start or report. |
# | **Triggerer** | Waits on behalf of *deferred* tasks, so that they need no worker meanwhile. | Deferred tasks never wake. |
# | **Postgres** | The *metadata database*: every DAG, run and task state. | Everything stops. |
# | **PgBouncer** | Lets Airflow's many connections share a few real ones. | Everything stops. |
# | **The shop's resources** | Not part of Airflow. The DAGs call an inventory API and, in later labs, a warehouse, three databases, and the APIs for billing, mail and a supplier's files. | Tasks fail. |
#
# All of these are the real programs except the APIs and the warehouse, which are named `mock-api` in
# `./labctl status`. The `replica` there is a second Postgres, for lab 04.
#
# Airflow's long-running components each keep a row in the table `job`, so you can
# ask the database who is there. `lab.sql` runs a read-only query on it.

# %%
lab.sql("SELECT job_type, state FROM job ORDER BY job_type")

# %% [markdown]
# Three of Airflow's four services. The API server has no row: you check it over HTTP, at
# `/api/v2/monitor/health`, where it also reports on the heartbeats of these three.
#
# On your own installation, go by the column `latest_heartbeat` too. A process that is killed cannot update its
# row, which goes on saying `running`. Here, the set-up cell deletes such rows.
#
# ## Write a DAG and run it
#
# A cell that begins with `%%dag` is not run by the notebook. The rest of it is an ordinary DAG
# file, imports and all. It is saved to Airflow's DAG folder, and the cell ends when the DAG
# processor has parsed it.
#
# This DAG asks the inventory API for the stock of three products and adds the answers up. The
# connection `inventory_api` is already defined.

# %%
# %%dag morning_stock
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(max_active_tasks=2)
def morning_stock():
    @task
    def look_up(sku):
        response = HttpHook("GET", "inventory_api").run(f"/stock/{sku}")
        return response.json()["in_stock"]

    @task
    def add_up(counts):
        print("Items in stock:", sum(counts))

    add_up(look_up.expand(sku=["kettle", "ladle", "wok"]))


morning_stock()

# %% [markdown]
# **Predict.** `look_up` is mapped over three products, so it becomes three *task instances*. What is
# the most calls that the API will have in flight at once?
#
# <details><summary>Answer</summary>
#
# Two. `max_active_tasks=2` lets two task instances of this run be active, so the third has to wait.
#
# </details>
#
# `lab.run` triggers the DAG and waits for it. Interrupt the cell and the run is stopped too.

# %%
run = lab.run("morning_stock")

print("state:", run.state)
print("most calls in flight at once:", run.peak_concurrency)

# %% [markdown]
# ## Find the run three times
#
# ### In Airflow's UI
#
# The next cell gives you the address and the password. Once you have signed in, follow **Open in
# Airflow** under the run above. Choose the task `add_up` and find `Items in stock` in its log.

# %%
lab.ui()

# %% [markdown]
# ### In Airflow's tables
#
# The UI is a view of the metadata database. A run is a row of `dag_run`, and each of its task
# instances is a row of `task_instance`.

# %%
lab.sql("""
    SELECT task_id, map_index, state, try_number, pool
    FROM task_instance
    WHERE run_id = (SELECT max(run_id) FROM dag_run WHERE dag_id = 'morning_stock')
    ORDER BY task_id DESC, map_index
""")

# %% [markdown]
# `map_index` tells the instances of a mapped task apart, and is -1 for a task that is not mapped.
# Notice that every task is in a pool, although you named none. Lab 01 is about that column.
#
# ### In the API's log
#
# Airflow's tables say what Airflow believes it did. The resource on the other end knows what
# happened to it, so in this course the resource is the witness. The API logs each request, with
# the task that made it. `run.peak_concurrency` came from this log.

# %%
run.calls.sort_values("path")[["path", "status", "task_id", "map_index"]].set_index("path")

# %% [markdown]
# ## Read a timeline
#
# A timeline puts the two records on one clock: Airflow's above, the API's below. The API serves
# requests with *workers* of its own, and a stock lookup keeps one of them busy.

# %%
run.timeline(limit=2, title="Two lookups ran together, and the third waited for its turn")

# %% [markdown]
# Each bar passes through up to three states. On call, the state in which a task is stuck tells you
# where to look.
#
# | Colour | Airflow's state | What it means | If it lasts |
# |---|---|---|---|
# | light grey | `scheduled` | The task is ready, and the scheduler has not queued it. | Look for a limit, a paused DAG, or a dead scheduler. |
# | dark grey, hatched | `queued` | It has its slot, and the executor is starting it. | Look at Airflow's workers. |
# | cyan | `running` | Your code is running. | Look at the task's log. |
#
# In every lab, a state has the colour that Airflow's UI gives it, sometimes in another shade. The UI shows
# `scheduled` and `queued` in almost the same grey, so there you must read the state's name. Anything
# that is not a state, such as the load on the API, has a colour that the UI gives to no state.
#
# One lookup has a long light grey bar: that is `max_active_tasks=2` at work. `add_up` has no bar at all
# until the lookups are done, because a task has no state while it waits for those upstream.
#
# **Why did each call take about a second?** Short calls overlap by luck, and a peak measured that
# way would differ on every laptop. So this API has a *gate*. It holds each call until the scheduler
# has started everything that it may, and then answers them all. It is never told what the limit
# is. The peak is therefore the worst that your settings allow, which is what a real API sees on
# the day that it is slow. Trust the counts in these labs, and read little into the seconds.
#
# ## Break it
#
# This file has a mistake in it. A `%%dag` cell normally raises Airflow's error.
# `--show-error` prints it instead, so that the notebook can go on.

# %% anchor="import-error"
# %%dag evening_stock --show-error
from airflow.sdk import dag, task


# Try again if the API is busy.
@dag(retries=2)
def evening_stock():
    @task
    def count():
        print("Counting.")

    count()


evening_stock()

# %% [markdown]
# Read the exception first: `retries` is a setting of tasks, not of DAGs. The line number says where
# Python noticed, which need not be where the mistake is. `@dag` builds nothing until its function is
# called, so the mistake on line 6 surfaces on line 15.
#
# No task failed, because no task exists. The error happened in the DAG processor, so no failure
# callback fires and nobody is paged. The traces are a count of import errors on the UI's home
# page, and this row:

# %%
lab.sql("SELECT filename FROM import_error")

# %% [markdown]
# Had this been an edit to a DAG that was already live, Airflow would have marked that DAG *stale*: no
# new runs, and no progress in those under way.
#
# Try it: move `retries=2` from `@dag` to `@task` and run both cells again. The row goes away.
#
# ## Exercise: all at once
#
# You have inherited `opening_stock`, which must finish before the shop opens. It looks its
# products up one after another. **Make it look them all up at the same time, each exactly once.**
#
# Keep taking the products from `params["skus"]`: the check brings a list of its own. Edit the
# cell, run it, then run the check.

# %% starter="all_at_once"
# %%dag opening_stock
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"skus": ["kettle", "ladle", "wok"]})
def opening_stock():
    @task
    def look_up(params):
        for sku in params["skus"]:
            HttpHook("GET", "inventory_api").run(f"/stock/{sku}")

    look_up()


opening_stock()

# %% [markdown] proof="all_at_once"
# As inherited, it fails its check:

# %% proof="all_at_once"
lab.check("all_at_once", force=True)

# %% [markdown] answer="all_at_once"
# One task returns the list, and `look_up` is mapped over it:

# %% answer="all_at_once"
# %%dag opening_stock
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"skus": ["kettle", "ladle", "wok"]})
def opening_stock():
    @task
    def products(params):
        return params["skus"]

    @task
    def look_up(sku):
        HttpHook("GET", "inventory_api").run(f"/stock/{sku}")

    look_up.expand(sku=products())


opening_stock()

# %% passes="all_at_once"
lab.check("all_at_once")

# %%
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("all_at_once")
# lab.solution("all_at_once")

# %% [markdown]
# A check runs your DAG and judges the API's log. It does not read your code, so any right answer
# passes. It gives one of four verdicts: *passed*; *not yet*, with what it saw and what it wanted;
# *not attempted*; or *inconclusive*, if the machine was too slow to tell.
#
# ## Take to production
#
# - **Alert on import errors.** A broken file fails no task. `GET /api/v2/importErrors` lists them,
#   on a managed Airflow too.
# - **Watch the components' heartbeats,** in the body of `GET /api/v2/monitor/health`.
# - **Read the state first.** `scheduled` points to the scheduler and its limits, `queued` to the executor
#   and its workers, and `running` to the task.
# - **Ask the resource.** Its log settles what Airflow did to it.
#
# This stack differs from yours in its timers. It sees a new DAG file in about a second, where
# Airflow's default is to look every five minutes. `docker/airflow-quick.cfg` lists each such setting
# with its default; do not copy them. Every concurrency limit is at Airflow's default.
#
# **Next:** [01 · Pools](01_pools.ipynb), in which the API gets more calls than it can take.
