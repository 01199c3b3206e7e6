# %% [markdown]
# # 00 · A tour of the stack
#
# It is your first morning at Copperpot, an online shop for kitchenware. You now own its data platform,
# and you go on call next week. Before that, learn where Airflow records what happens.
#
# **Core: 25 minutes.** You will:
#
# - learn what each service does;
# - write a DAG in a cell, and run it on a real Airflow;
# - find that run in Airflow's UI, in Airflow's database, and in the log of the API that it called;
# - read a timeline and an import error;
# - pass your first check.
#
# Every lab begins with this **set-up cell**. It connects to the running stack, and removes everything that an
# earlier lab left there. To start a lab again, run its set-up cell again.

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
# | Service | What it does | When it is down |
# |---|---|---|
# | **DAG processor** | Runs your DAG files, and stores each DAG in the database. | New DAGs and new tasks do not appear. DAG-level callbacks do not run. |
# | **Scheduler** | Reads the stored DAGs, and decides which tasks can start. Here it also runs the tasks, in the 32 worker processes of its *LocalExecutor*. | No task starts. |
# | **API server** | Serves the UI and the REST API. Running tasks also report to it, because in Airflow 3 a task has no access to Airflow's database. | There is no UI. Tasks cannot start or report. |
# | **Triggerer** | Does the waiting for *deferred* tasks, so that they need no worker process while they wait. | Deferred tasks do not resume. |
# | **Postgres** | Holds the *metadata database*: every DAG, run and task state. | Everything stops. |
# | **PgBouncer** | Accepts many connections from Airflow, and serves them with a few connections to Postgres. | Everything stops. |
# | **The shop's resources** | They are not part of Airflow. The DAGs call an inventory API. Later labs add a warehouse, three databases, and APIs for billing, mail and a supplier's files. | Tasks fail. |
#
# The APIs and the warehouse are mocks, and `./labctl status` lists them as `mock-api`. All the other services are
# the real programs. The `replica` in that list is a second Postgres, for lab 04.
#
# Airflow records its long-running services in the table `job`. `lab.sql` runs a read-only query on Airflow's database.

# %%
lab.sql("SELECT job_type, state FROM job ORDER BY job_type")

# %% [markdown]
# The result lists three of Airflow's four services. The API server has no row. You check the API server over HTTP, at
# `/api/v2/monitor/health`. That endpoint also reports the heartbeats of the other three.
#
# On your own installation, also read the column `latest_heartbeat`. A process that is killed cannot update its
# row, so the row still says `running`. In this course, the set-up cell deletes such rows.
#
# ## Write a DAG and run it
#
# When you run a cell that begins with `%%dag`, the notebook does not execute its code. It saves that code as a normal
# DAG file in Airflow's DAG folder. Then it waits until the DAG processor has parsed that file.
#
# This DAG asks the inventory API for the stock of three products, and adds up the answers. The connection `inventory_api` is already defined.
# `expand` *maps* `look_up` over the products: it creates one *task instance* for each. A call is *in flight* from its
# request until its response.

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
        return sum(counts)

    add_up(look_up.expand(sku=["kettle", "ladle", "wok"]))


morning_stock()

# %% [markdown]
# Before each experiment, you **predict** its result. Run the next cell, and choose an answer. Only your first answer
# is recorded, and only if you give it before the run. A wrong answer is useful: it shows you a belief to correct.
#
# You can also answer without the buttons: `lab.predict("calls_at_once", answer=YOUR_ANSWER)`.

# %%
lab.predict("calls_at_once")

# %% [markdown]
# `lab.run` triggers the DAG, and waits until the run ends. If you interrupt the cell, the run stops too.
# `lab.explain` then compares your prediction with the result.

# %%
run = lab.run("morning_stock")

print("state:", run.state)
print("most calls in flight at once:", run.peak_concurrency)
lab.explain("calls_at_once", run.peak_concurrency)

# %% [markdown]
# ## Find the run in three places
#
# ### In Airflow's UI
#
# The next cell shows the address of the UI and your password.

# %%
lab.ui()

# %% [markdown]
# Sign in. Then follow the link **Open in Airflow**, under the cell that started the run. Choose the task `add_up`,
# and find the total in its log, after `Returned value was`.
#
# ![Airflow's UI shows the log of the task add_up, with the value that it returned.](../lessons/00_tour/images/task_log.png)
#
# ### In Airflow's database
#
# The UI shows what is in the metadata database. A run is a row of `dag_run`, and each of its task
# instances is a row of `task_instance`.

# %%
lab.sql("""
    SELECT task_id, map_index, state, try_number, pool
    FROM task_instance
    WHERE run_id = (SELECT max(run_id) FROM dag_run WHERE dag_id = 'morning_stock')
    ORDER BY task_id DESC, map_index
""")

# %% [markdown]
# `map_index` identifies each instance of a mapped task. It is -1 for a task that is not mapped.
# Every task is in a pool, although the DAG names no pool. Lab 01 explains pools.
#
# ### In the API's log
#
# Airflow's database shows what Airflow did. It does not show the load on the inventory API, so this course also
# reads the log of each resource. The API logs each request, with the task that sent it. `run.peak_concurrency` came from this log.

# %%
run.calls.sort_values("path")[["path", "status", "task_id", "map_index"]].set_index("path")

# %% [markdown]
# ## Read a timeline
#
# A timeline shows the data from Airflow's database and from the API's log on one time axis.
# Airflow's tasks are above, and the load on the API is below.
# The inventory API handles requests with its own *API workers*, which are not part of Airflow. A stock lookup keeps one API worker busy.

# %%
run.timeline()

# %% [markdown]
# Each bar is one task instance, and its colours are the states that it had. When a task is stuck, its state tells you where to look.
#
# | Colour | Airflow's state | What it means | If the task stays there |
# |---|---|---|---|
# | light grey | `scheduled` | The task is ready, and the scheduler has not queued it. | Look for a limit, a paused DAG, or a dead scheduler. |
# | dark grey, striped | `queued` | The task has a pool slot, and the executor is starting it. | Look at the executor and its worker processes. |
# | cyan | `running` | Your code is running. White dots mark the time before the task's first call, while its process starts. | Look at the task's log. |
#
# In every lab, the plots give each state the same colour as Airflow's UI does, sometimes lighter or darker. The UI uses almost the same
# grey for `scheduled` and `queued`, so in the UI you must read the name of the state. The plots use other colours
# for anything that is not a state, such as the load on the API.

# %% [markdown] folded=true
# One lookup has a long light grey bar. It was waiting because of `max_active_tasks=2`. The bar of `add_up` begins
# only after the lookups, because a task has no state while it waits for its upstream tasks.
#
# **Why do the first two calls end at the same moment?** Short calls overlap only by chance, so the *peak* (the most calls
# in flight at once) would be different on every laptop. This API therefore has a *gate*. The gate holds each call until the scheduler
# has started every task that it can. Then it answers all the calls together.
#
# The gate does not know your limits. So the peak is the highest that your settings allow. A real API gets the same peak
# whenever it responds slowly. In these labs the counts are exact, but the seconds depend on the gate and on your machine.

# %% [markdown]
# ## Read an import error
#
# This file has a mistake. Normally, a `%%dag` cell raises Airflow's error.
# With `--show-error` it prints the error, so that the notebook can continue.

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
# Read the exception first: `retries` is a setting of a task, not of a DAG. The line number shows where
# Python raised the error, and the mistake can be on another line. Here the mistake is on line 6, but the error is on
# line 15, because `@dag` builds the DAG only when its function is called.
#
# No task failed, because no task exists. The error happened in the DAG processor, so no failure
# callback runs and nobody is paged. You must look for import errors yourself. The UI's home page shows how many there are,
# and Airflow's REST API lists them. `lab.rest` sends one request to that API.

# %%
errors = lab.rest("GET", "/importErrors").json()["import_errors"]
[error["filename"] for error in errors]

# %% [markdown]
# If you break the file of a DAG that is already deployed, Airflow marks that DAG as *stale*. A stale DAG gets no
# new runs, and its current runs make no progress.
#
# Now move `retries=2` from `@dag` to `@task`, and run the two code cells above again. The list is then empty.
#
# ## Exercise: all at once
#
# You have inherited the DAG `opening_stock`, which must finish before the shop opens. It looks up its
# products one after another. **Make it look up all the products at the same time, each exactly once.**
#
# The DAG must still take the products from `params["skus"]`, because the check passes its own list. Edit the
# cell, run it, and then run the check.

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
# The starter fails the check:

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
# For help, remove the # from one of these lines and run the cell.
# lab.hint("all_at_once")
# lab.solution("all_at_once")

# %% [markdown]
# A check runs your DAG, and judges the API's log. It does not read your code, so any correct answer
# passes. It gives one of four verdicts:
#
# - *passed*;
# - *not yet*, with what the check saw and what it wanted;
# - *not attempted*, if you have not changed the *starter*, which is the code that the exercise gives you;
# - *inconclusive*, if the run cannot show whether your answer is correct, for example on a very slow machine. The message says why.

# %% [markdown] folded=true
# ## Take to production
#
# - **Alert on import errors.** A broken file does not fail any task. `GET /api/v2/importErrors` lists the errors,
#   also on a managed Airflow.
# - **Monitor the heartbeats of the services.** They are in the body of `GET /api/v2/monitor/health`. See
#   [Checking Airflow Health Status](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/logging-monitoring/check-health.html).
# - **Read the task's state first.** For `scheduled`, look at the scheduler and its limits. For `queued`, look at the
#   executor. For `running`, look at the task. Print [the checklist](../docs/task-will-not-start.md).
# - **Read the resource's log.** It shows what Airflow really sent.
#
# This stack has shorter timers than a normal installation. It finds a new DAG file in about a second, and
# Airflow's default is to look every five minutes. `docker/airflow-quick.cfg` lists each of these settings
# with its default. Do not copy them to production. Every concurrency limit has Airflow's default value.

# %% [markdown]
# **Next:** [01 · Pools](01_pools.ipynb), in which the API gets more calls than it can handle.
