# %% [markdown]
# # 17 · Backfills and clearing
#
# **Wednesday, 06:40.** Yesterday an engineer at Copperpot fixed a bug in the DAG that loads payments. Before she went home, she started a backfill, to load all of
# March again. This morning finance reports two problems. Last night's figures came hours late. And the revenue of most days in March has doubled.
# No task has failed.
#
# Airflow has two ways to run a past day again:
#
# - You **clear** a run or a task that exists. The scheduler then runs it again.
# - You create a [**backfill**](https://airflow.apache.org/docs/apache-airflow/stable/core-concepts/backfill.html) for a range of dates. Airflow then has one run for
#   each date of the DAG's schedule in that range.
#
# **Core: 45 minutes.** You will:
#
# - create backfills with the CLI and the REST API, and find the same options in the UI;
# - measure what a backfill does to tonight's run, and to rows that are already loaded;
# - reload a range of days safely, and restart days that wait for each other.
#
# **Going further: 15 minutes.** Marking a run as failed, `wait_for_downstream`, pausing a DAG, and which version of the code a cleared task runs.
#
# The schedules in this lab ended on 31 March 2026, so they start no run for today. "Tonight's run" is the run for 31 March, and the lab triggers it.

# %% tags=["parameters"]
DAYS = 6  # how many days the backfill of section 2 loads

# %%
import json

import pandas as pd

import labkit

lab = labkit.start("backfills")

# %% helper=true
# Helper: defines runs_of(), cancel_backfill() and draw_waits(). Run it. You need not read it.
import matplotlib.pyplot as plt

RUNS = """
    SELECT to_char(logical_date, 'FMDD FMMonth') AS day, run_type, dag_run.state AS run,
           coalesce(task_instance.state, 'no state') AS task, try_number
    FROM dag_run JOIN task_instance USING (dag_id, run_id)
    WHERE dag_id = %s ORDER BY logical_date"""


def runs_of(dag_id):
    """One row for each run of a DAG that has one task."""
    return lab.sql(RUNS, [dag_id]).set_index("day")


def cancel_backfill(dag_id):
    for each in lab.rest("GET", "/backfills", params={"dag_id": dag_id}).json()["backfills"]:
        if not each["completed_at"]:
            lab.rest("PUT", f"/backfills/{each['id']}/cancel")


def draw_waits(queries, *, deadline, title):
    """One bar for each day's statement. Minute 0 is the start of the first."""
    table = queries.assign(day=queries.statement.str[-2:].astype(int)).sort_values("day")
    start, end = table.started - table.started.min(), table.ended - table.started.min()
    days = [f"{day} March ({'tonight' if day == 31 else 'backfill'})" for day in table.day]
    figure, axes = plt.subplots(figsize=(9, 1.4 + 0.3 * len(days)), dpi=100, layout="constrained")
    axes.barh(days, start, color="#bdbdc4", label="scheduled: waits for a pool slot")
    axes.barh(days, end - start, left=start, color="#0092b8", label="running")
    axes.axvline(deadline, color="black", linestyle="--", label="deadline of tonight's run")
    axes.set(xlabel="minutes on the warehouse's clock (modelled)", ylabel="logical date")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
    plt.show()


# %% [markdown]
# ## 1. How many days run at once?
#
# This DAG merges one day's payments into the warehouse. Its author set `max_active_runs=1`, because two merges into the same table must not overlap.
#
# To repeat an experiment, run its section from the first cell. That cell deletes the DAG, with its runs and backfills.

# %%
lab.dag_folder.delete("one_at_a_time")
lab.pools.set("warehouse_shop_etl", 0)  # no task can start, so no run ends while we count

# %%
# %%dag one_at_a_time
from datetime import datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

with DAG(
    "one_at_a_time",
    schedule="@daily",
    start_date=datetime(2026, 3, 1),
    end_date=datetime(2026, 3, 31),
    max_active_runs=1,
):
    SQLExecuteQueryOperator(
        task_id="merge",
        conn_id="warehouse_sql",
        sql="MERGE INTO payments -- {{ ds }}",
        pool="warehouse_shop_etl",
    )

# %%
lab.predict("runs_at_once")

# %% anchor="backfill-limit"
if runs_of("one_at_a_time").empty:
    lab.cli(
        "airflow backfill create --dag-id one_at_a_time --from-date 2026-03-01 --to-date 2026-03-14"
    )
lab.attach("one_at_a_time").settle()  # wait until the scheduler has started all that it may

states = runs_of("one_at_a_time").run.value_counts()
print(states.to_string(header=False))
lab.explain("runs_at_once", states["running"])

# %% [markdown] explains="runs_at_once"
# The command created all 14 runs in the state `queued`, and then exited. The scheduler does the rest, so closing your terminal does not stop a backfill.
#
# The scheduler counts the runs of a backfill separately from the DAG's other runs: see `airflow.models.dagrun:DagRun.get_queued_dag_runs_to_set_running`.
# Set the backfill's limit with `--max-active-runs`. Even with a limit of 1, a day of the backfill can overlap with tonight's run. If two merges must never
# overlap, give the task a pool with one slot.

# %% [markdown]
# ### The same backfill in the UI
#
# Open the DAG `one_at_a_time`. A banner shows the backfill, with buttons to pause it and to cancel it. Then choose **Trigger**, and **Backfill**.

# %%
lab.ui()

# %% [markdown] folded=true
# ![Airflow's form for a backfill has a date range, three choices of reprocess behavior, and a field for Max Active Runs.](../lessons/17_backfills/images/backfill_form.png)
#
# The form proposes 1 for **Max Active Runs**. So the same dates can put a very different load on the warehouse, depending on the tool that you use.
# Section 3 explains **Reprocess Behavior**. The choice in the picture is only an example.

# %% [markdown]
# The form sends `POST /backfills` to the REST API. The rest of this lab sends that request directly. The next cell tries to create a second backfill, for other dates.
# Then it cancels the first one.

# %% anchor="one-backfill"
other_days = {"dag_id": "one_at_a_time", "from_date": "2026-03-20", "to_date": "2026-03-21"}
response = lab.rest("POST", "/backfills", json=other_days)
print(response.status_code, response.json().get("detail", "created"))

cancel_backfill("one_at_a_time")  # sends PUT /backfills/ID/cancel
print(runs_of("one_at_a_time").run.value_counts().to_string(header=False))

# %% [markdown] folded=true
# A DAG can have only one unfinished backfill. **Cancelling marks only the queued runs as failed.** The runs that had started continue. To stop them too, mark each
# one as failed.

# %% [markdown]
# ## 2. A backfill and tonight's run
#
# The warehouse's pool has 2 slots, and a merge takes 10 minutes on the warehouse's modelled clock. Finance needs tonight's merge within 25 minutes.

# %%
lab.dag_folder.delete("one_at_a_time", "merge_payments")

# %%
# %%dag merge_payments
from datetime import datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

with DAG(
    "merge_payments",
    schedule="@daily",
    start_date=datetime(2026, 3, 1),
    end_date=datetime(2026, 3, 31),
):
    SQLExecuteQueryOperator(
        task_id="merge",
        conn_id="warehouse_sql",
        sql="MERGE INTO payments -- {{ ds }}",
        pool="warehouse_shop_etl",
    )

# %% [markdown]
# The experiment creates a backfill with the default options. When its first two merges have started, the experiment triggers tonight's run.

# %%
lab.predict("tonight_ends")

# %% anchor="late-tonight"
lab.pools.set("warehouse_shop_etl", 0)  # until the lab can hold the merges
days = {"dag_id": "merge_payments", "from_date": "2026-03-01", "to_date": f"2026-03-{DAYS:02}"}
lab.rest("POST", "/backfills", json=days)
runs = lab.attach("merge_payments")
runs.settle()
lab.pools.set("warehouse_shop_etl", 2)
runs.settle()

lab.rest("POST", "/dags/merge_payments/dagRuns", json={"logical_date": "2026-03-31T00:00Z"})
runs.wait()

merges = runs.queries
tonight = merges[merges.statement.str.endswith("03-31")].ended.max() - merges.started.min()
draw_waits(merges, deadline=25, title=f"Tonight's merge ended at minute {tonight:g}")
lab.explain("tonight_ends", tonight)

# %% [markdown] explains="tonight_ends"
# The form in section 1 says that a backfill's runs are ordered after other runs. That is true when the scheduler chooses which **runs** to start and to examine.
# But a pool's slots go to **tasks**. When the scheduler chooses tasks, it does not look at the type of their run:
# see `airflow.jobs.scheduler_job_runner:SchedulerJobRunner._executable_task_instances_to_queued`.
#
# ![The runs of a backfill and tonight's run pass two separate limits. Their tasks then wait in one queue for the pool, sorted by priority and then by logical date.](../lessons/17_backfills/images/two_limits.svg)
#
# A higher `priority_weight` on `merge` does not help, because the backfill runs the same task with the same weight. It does help the tasks of **other** DAGs
# that share the pool.
#
# A longer backfill starts another run whenever one ends, and that run is also older than tonight's. So 30 days would delay tonight's
# merge by 30 ÷ 2 × 10 = 150 minutes. That number is calculated, not measured.

# %% [markdown]
# ## 3. Days that already have a run
#
# This DAG copies one day's payments into the Postgres table `loaded_payments`. Every day has 24 payments. On 2 March, the first try fails after it has copied them.

# %%
lab.dag_folder.delete("copy_payments")
lab.empty_loaded_payments()

# %%
# %%dag copy_payments
from datetime import datetime

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task

COPY = "INSERT INTO loaded_payments SELECT * FROM payments WHERE paid_at::date = %(day)s"


@dag(schedule="@daily", start_date=datetime(2026, 3, 1), end_date=datetime(2026, 3, 31))
def copy_payments():
    @task
    def copy(ds=None, ti=None):
        PostgresHook("analytics").run(COPY, parameters={"day": ds})
        if ds == "2026-03-02" and ti.try_number == 1:
            raise ConnectionError("Could not tell finance that the day is ready.")

    copy()


copy_payments()

# %% [markdown]
# The experiment runs the DAG for 1 and 2 March, but not for 3 March. Then it asks Airflow which of the three days a backfill would run. This request is a **dry run**: it changes nothing.

# %%
lab.predict("days_by_default")

# %% anchor="reprocess-behavior"
for day in ("2026-03-01", "2026-03-02"):
    lab.run("copy_payments", logical_date=day)
print(runs_of("copy_payments"), end="\n\n")

days = {"dag_id": "copy_payments", "from_date": "2026-03-01", "to_date": "2026-03-03"}


def would_run(**options):
    planned = lab.rest("POST", "/backfills/dry_run", json=days | options).json()["backfills"]
    return [each["logical_date"][:10] for each in planned]


for behavior in ("none", "failed", "completed"):
    print(f"reprocess_behavior={behavior:10}", *would_run(reprocess_behavior=behavior))
lab.explain("days_by_default", len(would_run()))

# %% [markdown] explains="days_by_default"
# | `reprocess_behavior` | In the UI | Runs a day that has |
# |---|---|---|
# | `none`, the default in the CLI, the REST API and the UI | Missing Runs | no run |
# | `failed` | Missing and Errored Runs | no run, or a failed run |
# | `completed` | All Runs | no run, a failed run or a successful run |
#
# No choice includes a day whose run is `queued` or `running`. Airflow skips such a day without an error. The CLI has the options `--reprocess-behavior` and `--dry-run`.

# %% [markdown]
# ### Run all three days
#
# The engineer wanted to replace every day of March, so she chose `completed`.

# %% anchor="doubled-rows"
lab.rest("POST", "/backfills", json=days | {"reprocess_behavior": "completed"})
lab.attach("copy_payments").wait()
print(runs_of("copy_payments"))

rows = lab.sql(
    "SELECT to_char(paid_at, 'FMDD FMMonth') AS day, count(*) AS rows"
    " FROM loaded_payments GROUP BY 1 ORDER BY 1",
    database="analytics",
).set_index("day")
doubled = (rows["rows"] > 24).sum()
title = f"{doubled} of {len(rows)} days have more rows than their 24 payments"
lab.plot(rows, limits={"rows": 24}, title=title)

# %% [markdown] folded=true
# The dashed line is the 24 payments of a day. Every run is now successful, and two days are wrong.
#
# Look at `try_number`. A DAG has at most one run for each logical date, so the backfill **cleared** the two existing runs, and changed their type to `backfill`.
# Clearing resets the states in Airflow's database. It does not undo what a task wrote. The choice `failed` would also have doubled 2 March, and so would a retry.
#
# So a task must be **idempotent**: running it twice must leave the same rows as running it once.

# %% [markdown]
# ## Exercise 1: reload six days
#
# The task below copies a day from `payments` to `loaded_payments`, as in section 3. Then it sends a merge to the warehouse, as in section 2.
# Its runs for 1 to 6 March succeeded, but an old bug wrote wrong amounts to `loaded_payments`. That bug is now fixed.
#
# **Change the task and the options in `RELOAD`, so that a backfill repairs those days safely.**
#
# The check creates the old runs and their rows, and gives the pool 3 slots. It sends `RELOAD` to `POST /backfills`, with the DAG's id and the dates. When the first merges have
# started, it triggers tonight's run. A merge takes 10 minutes.
#
# - **Each payment of those days and of tonight is loaded exactly once,** with the right amount. The rows of other days do not change.
# - **Tonight's merge ends by minute 15,** and the backfill's last merge ends by minute 35. The backfill starts at minute 0.
# - Each run still sends its merge, and every merge uses the pool.

# %% starter="safe_reload"
# %%dag load_payments
from datetime import datetime

from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task

RELOAD = {"reprocess_behavior": "none", "max_active_runs": 10}

COPY = "INSERT INTO loaded_payments SELECT * FROM payments WHERE paid_at::date = %(day)s"


@dag(schedule="@daily", start_date=datetime(2026, 3, 1), end_date=datetime(2026, 3, 31))
def load_payments():
    @task(pool="warehouse_shop_etl")
    def load(ds=None):
        PostgresHook("analytics").run(COPY, parameters={"day": ds})
        merge = {"statement": f"MERGE INTO payments -- {ds}"}
        HttpHook("POST", "warehouse").run("/statements", json=merge)

    load()


load_payments()

# %% [markdown] proof="safe_reload"
# The starter fails the check:

# %% proof="safe_reload"
lab.check("safe_reload", force=True)

# %% [markdown] answer="safe_reload"
# The old runs were successful, so only `completed` runs them again. The task deletes its own day before it copies that day. `run` executes a list of statements in one
# transaction, so no reader sees an empty day.
#
# With 2 runs at once, the backfill leaves one of the 3 slots free for tonight's run. Its six merges take 6 ÷ 2 × 10 = 30 minutes.

# %% answer="safe_reload"
# %%dag load_payments
from datetime import datetime

from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task

RELOAD = {"reprocess_behavior": "completed", "max_active_runs": 2}

DELETE = "DELETE FROM loaded_payments WHERE paid_at::date = %(day)s"
COPY = "INSERT INTO loaded_payments SELECT * FROM payments WHERE paid_at::date = %(day)s"


@dag(schedule="@daily", start_date=datetime(2026, 3, 1), end_date=datetime(2026, 3, 31))
def load_payments():
    @task(pool="warehouse_shop_etl")
    def load(ds=None):
        PostgresHook("analytics").run([DELETE, COPY], parameters={"day": ds})
        merge = {"statement": f"MERGE INTO payments -- {ds}"}
        HttpHook("POST", "warehouse").run("/statements", json=merge)

    load()


load_payments()

# %% passes="safe_reload"
lab.check("safe_reload")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("safe_reload")
# lab.attach("load_payments").queries[["statement", "started", "ended"]]
# lab.solution("safe_reload")

# %% [markdown]
# ## 4. A backfill in which each day needs the day before
#
# A task with `depends_on_past=True` starts only if the same task succeeded, or was skipped, in the previous run. In lab 01, clearing such a task caused a deadlock
# with the DAG's `max_active_runs=1`. This DAG has the default `max_active_runs`, which is 16.

# %%
lab.dag_folder.delete("running_total")

# %%
# %%dag running_total
from datetime import datetime

from airflow.sdk import dag, task


@dag(schedule="@daily", start_date=datetime(2026, 3, 1), end_date=datetime(2026, 3, 31))
def running_total():
    @task(depends_on_past=True)
    def add_day(ds=None, ti=None):
        if ds == "2026-03-02" and ti.try_number == 1:
            raise RuntimeError("The sales file is late.")

    add_day()


running_total()

# %% [markdown]
# The experiment backfills five days, two at a time. For a DAG with `depends_on_past`, Airflow accepts only the reprocess behaviors `failed` and `completed`.
# The task of 2 March fails, but only on its first try. When nothing more happens, the experiment clears that run.

# %%
lab.predict("cleared_in_a_backfill")

# %% anchor="backfill-deadlock"
days = {"dag_id": "running_total", "from_date": "2026-03-01", "to_date": "2026-03-05"}
lab.rest("POST", "/backfills", json=days | {"reprocess_behavior": "failed", "max_active_runs": 2})
runs = lab.attach("running_total")
runs.wait()
before = runs_of("running_total")[["run", "task"]]

second_day = "/dags/running_total/dagRuns/backfill__2026-03-02T00:00:00+00:00"
lab.rest("POST", f"{second_day}/clear", json={"dry_run": False})
runs.wait()
after = runs_of("running_total")[["run", "task"]]

print(pd.concat({"before the clear": before, "after": after}, axis=1))
lab.explain("cleared_in_a_backfill", after.run["2 March"])

# %% [markdown] explains="cleared_in_a_backfill"
# Before the clear, one failed day had already stopped all later days. Their runs did not fail. They stayed `running` or `queued`, so an alert on failures
# reports only the first day.
#
# The clear made this a deadlock. 2 March waits for the runs of 3 and 4 March to end, and their tasks wait for 2 March. This happens whenever there are
# enough later days to fill the backfill's limit. With a limit of 1, one later day is enough.

# %% [markdown]
# ### Find it with Airflow's own tools
#
# Open the DAG `running_total` in the UI. Choose the task `add_day` in the run for 3 March, and then **Details**. What does the task wait for? Does any page say what the
# run for 2 March waits for?

# %% [markdown] folded=true
# ![The details of the task add_day on 3 March list the dependency Previous Dagrun State, with a message about depends_on_past.](../lessons/17_backfills/images/blocked_by_the_past.png)
#
# The UI shows one half of the problem: the task waits for the previous run. It does not name the limit that holds the run for 2 March. For that, count the backfill's runs
# that are `running`, and compare the count with **Max Active Runs** in the DAG's tab **Backfills**.

# %% [markdown]
# [dag-triage](../triage/README.md) reads the same REST API, and follows each wait to its cause.

# %% tags=["nbval-ignore-output"]
print(lab.triage("dag-triage why running_total").stdout)

# %% [markdown]
# ### Finish the five days
#
# dag-triage names one way to end the deadlock. Pause the DAG. Mark the run for **3 March** as failed, clear that run, and unpause the DAG.
# Choose a `running` run, because a `queued` run does not count towards the limit. Section 5 explains why the pause is needed.
#
# The next cell uses another way. It cancels the backfill, which marks its queued runs as failed. Then it creates a new backfill for the failed days.

# %% anchor="end-backfill-deadlock"
cancel_backfill("running_total")
lab.rest("POST", "/backfills", json=days | {"reprocess_behavior": "failed", "max_active_runs": 1})
runs.wait()
print(runs_of("running_total"))

# %% [markdown] folded=true
# The new backfill ran the two failed days, 2 and 5 March. The runs for 3 and 4 March stayed in the old backfill, so they did not count towards the new limit. They continued when 2 March had succeeded.

# %% [markdown]
# ## Exercise 2: restart the days that wait
#
# The DAG `sales_to_date` adds each day's sales to the total of the day before. It has `depends_on_past=True`, `catchup=True` and `max_active_runs=1`. Its schedule covers 1 to 4 March.
#
# | Day | Run id | State |
# |---|---|---|
# | 1 March | `scheduled__2026-03-01T00:00:00+00:00` | `success` |
# | 2 March | `scheduled__2026-03-02T00:00:00+00:00` | `failed`. The sales file was late, and has now arrived. |
# | 3 March | `scheduled__2026-03-03T00:00:00+00:00` | `running`. Its task waits. |
# | 4 March | | No run yet. |
#
# **Write the REST requests that make all four days succeed. No task may ever write a wrong total,** so do not mark anything as successful.
# One request is enough.
#
# Write one request on each line: the method, the path and the JSON body. Each check creates this situation again, and sends your requests in order. After each request,
# it waits until nothing more happens. It leaves the runs for you to inspect in the UI.

# %% starter="restart_the_days"
requests = """
POST /dags/sales_to_date/dagRuns/scheduled__2026-03-02T00:00:00+00:00/clear {"dry_run": false}
"""

# %% [markdown] proof="restart_the_days"
# The starter fails the check:

# %% proof="restart_the_days"
lab.check("restart_the_days", answer=requests, force=True)

# %% [markdown] answer="restart_the_days"
# A backfill of the failed day clears its run, and moves that run into the backfill. There it does not count towards the DAG's `max_active_runs`, so it starts.
# Then 3 March continues, and the scheduler creates the run for 4 March.
#
# This works only if nobody has cleared the run. A cleared run is `queued`, so a backfill would skip it. In that case, pause the DAG, mark 3 March as failed, clear 3 March,
# and unpause the DAG.

# %% answer="restart_the_days"
requests = """
POST /backfills {"dag_id": "sales_to_date", "from_date": "2026-03-02", "to_date": "2026-03-02", "reprocess_behavior": "failed"}
"""

# %% passes="restart_the_days"
lab.check("restart_the_days", answer=requests)

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("restart_the_days")
# runs_of("sales_to_date")
# lab.solution("restart_the_days")

# %% [markdown]
# This is the end of the core. If you stop here, go to **Take to production** at the end.
#
# # Going further
#
# ## 5. Mark a waiting run as failed
#
# In lab 01, you ended a deadlock by marking the newer run as failed. That DAG had no later day. This DAG catches up three days.
# Its task fails on 1 March, so 2 and 3 March wait. The experiment marks the run for 2 March as failed.

# %%
lab.dag_folder.delete("three_days")

# %%
# %%dag three_days
from datetime import datetime

from airflow.sdk import dag, task


@dag(
    schedule="@daily",
    start_date=datetime(2026, 3, 1),
    end_date=datetime(2026, 3, 3),
    catchup=True,
)
def three_days():
    @task(depends_on_past=True)
    def add_day(ds=None):
        if ds == "2026-03-01":
            raise RuntimeError("The sales file is late.")

    add_day()


three_days()

# %% anchor="skipped-counts-as-done"
runs = lab.attach("three_days")
runs.wait()
second_day = "/dags/three_days/dagRuns/scheduled__2026-03-02T00:00:00+00:00"
lab.rest("PATCH", second_day, json={"state": "failed"})
runs.wait()
print(runs_of("three_days"))

# %% [markdown] folded=true
# 3 March succeeded, although no earlier day did. When you mark a run as failed, Airflow sets its waiting tasks to `skipped`. And `depends_on_past` accepts a skipped task.
# So a running total would now be wrong, on this day and on every later day.
#
# If later days exist, pause the DAG before you mark a run as failed. Then clear that run, and the run that failed first. Unpause the DAG last.

# %% [markdown]
# ## 6. `wait_for_downstream`
#
# Every run of this DAG uses the same staging table. So tomorrow's `extract` must not overwrite the table while today's run still needs it. `depends_on_past` would wait
# only for the previous `extract`, so the author chose `wait_for_downstream=True`.
#
# The DAG catches up three days. `publish` fails on 1 March, and `load` fails on 2 March.

# %%
lab.dag_folder.delete("staged")

# %%
lab.predict("extracts_that_run")

# %%
# %%dag staged
from datetime import datetime

from airflow.sdk import dag, task


@task
def step(fails_on=None, ds=None):
    if ds == fails_on:
        raise RuntimeError("The warehouse is not available.")


@dag(
    schedule="@daily",
    start_date=datetime(2026, 3, 1),
    end_date=datetime(2026, 3, 3),
    catchup=True,
    max_active_runs=1,
)
def staged():
    extract = step.override(task_id="extract", wait_for_downstream=True)()
    load = step.override(task_id="load")(fails_on="2026-03-02")
    publish = step.override(task_id="publish")(fails_on="2026-03-01")
    extract >> load >> publish


staged()

# %% anchor="wait-for-downstream"
lab.attach("staged").wait()
tasks = lab.sql(
    "SELECT substr(run_id, 12, 10) AS day, task_id, coalesce(state, 'no state') AS state"
    " FROM task_instance WHERE dag_id = 'staged'"
).pivot(index="day", columns="task_id", values="state")

print(tasks, end="\n\n")
print("the last extract waits for:", *lab.why("staged").query("task_id == 'extract'").limit)
lab.explain("extracts_that_run", (tasks.extract == "success").sum())

# %% [markdown] explains="extracts_that_run"
# So if `publish` reads the staging table, 2 March has overwritten the rows that 1 March still needs. To make `extract` wait for `publish` too, add the dependency
# `extract >> publish`. The rule is in `airflow.ti_deps.deps.prev_dagrun_dep:PrevDagrunDep`.
#
# A better design gives each day its own staging table or partition. Then no day waits for another, and a backfill can run several days at once.

# %% [markdown]
# ## 7. Pause a DAG during a run
#
# Before a repair, people often pause the DAG, so that no new run starts. This experiment pauses a DAG while the first of its two tasks is running.

# %%
lab.dag_folder.delete("staged", "two_steps")

# %%
# %%dag two_steps
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

with DAG("two_steps", default_args={"conn_id": "warehouse_sql"}):
    drop = SQLExecuteQueryOperator(task_id="drop", sql="DROP TABLE report")
    create = SQLExecuteQueryOperator(task_id="create", sql="CREATE TABLE report")
    drop >> create

# %%
lab.predict("after_the_pause")

# %% anchor="paused-run"
run = lab.trigger("two_steps")
lab.rest("PATCH", "/dags/two_steps", json={"is_paused": True})
run.wait()
succeeded = sorted(run.tries.query("state == 'success'").task_id)
print("while paused:", run.state, succeeded, "waits for:", *lab.why(run).limit)

lab.rest("PATCH", "/dags/two_steps", json={"is_paused": False})
run.wait()
print("afterwards:  ", run.state)
lab.explain("after_the_pause", len(succeeded))

# %% [markdown] explains="after_the_pause"
# While the DAG was paused, the table `report` did not exist, and nothing had failed. So look for active runs before you pause a DAG.
#
# The scheduler does not examine any run of a paused DAG, so a backfill of that DAG also waits. To pause only the backfill, use **Pause backfill** in its banner.
# Its running runs then finish, and its queued runs wait. This lab does not run that case.

# %% [markdown]
# ## 8. Which code does a cleared task run?
#
# You find a bug, deploy the fix, and clear the task. What happens next depends on the [DAG bundle](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/dag-bundles.html),
# which is the place from which Airflow gets the DAG's files. This section uses two bundles: the usual DAG folder, and a real Git repository.
#
# `deploy` puts the same DAG in both. Its task returns the word that it was deployed with.

# %% helper=true
# Helper: defines deploy(), and code_that_ran(), which reads the tasks' results. Run it. You need not read it.
SOURCE = """
from airflow.sdk import DAG, task

with DAG("{dag_id}"):

    @task
    def report():
        return "{word}"

    report()
"""


def deploy(word):
    """Returns the hash of the commit."""
    lab.dag("from_folder", SOURCE.format(dag_id="from_folder", word=word))
    return lab.git.commit({"from_git.py": SOURCE.format(dag_id="from_git", word=word)}, word)


def wait_until_parsed(commit):
    query = "SELECT dag_id FROM dag WHERE bundle_version = %s AND NOT is_stale"
    lab.watch(lambda: {"dags": len(lab.sql(query, [commit]))}, until=lambda seen: seen["dags"])


def code_that_ran():
    query = """SELECT DISTINCT ON (dag_id) dag_id, value #>> '{}' AS word FROM xcom
               WHERE dag_id IN ('from_folder', 'from_git') ORDER BY dag_id, timestamp DESC"""
    return lab.sql(query).set_index("dag_id").word


# %% [markdown]
# The DAG processor needs the list of bundles, to parse their files. The scheduler needs it too, because its worker processes run the tasks.

# %%
commit = deploy("old")
bundles = [
    {
        "name": "dags-folder",
        "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle",
        "kwargs": {},
    },
    {
        "name": "payments",
        "classpath": "airflow.providers.git.bundles.git.GitDagBundle",
        "kwargs": {"repo_url": lab.git.url, "tracking_ref": "main", "refresh_interval": 2},
    },
]
settings = {"dag_processor.dag_bundle_config_list": json.dumps(bundles)}
lab.services.configure({"dag-processor": settings, "scheduler": settings})
wait_until_parsed(commit)

# %%
lab.predict("code_after_a_clear")

# %% anchor="old-code"
run = lab.run("from_folder", "from_git")
run_ids = run.tries.set_index("dag_id").run_id
ran = {"first try": code_that_ran()}
wait_until_parsed(deploy("new"))


def clear(dag_id, **options):
    path = f"/dags/{dag_id}/dagRuns/{run_ids[dag_id]}/clear"
    lab.rest("POST", path, json={"dry_run": False, **options})


clear("from_folder")
clear("from_git")
run.wait()
ran["cleared"] = code_that_ran()

clear("from_git", run_on_latest_version=True)
run.wait()
ran["cleared on the latest version"] = code_that_ran()[["from_git"]]

print(pd.DataFrame(ran).fillna(""))
fixed = ran["cleared"].index[ran["cleared"] == "new"]
lab.explain("code_after_a_clear", " and ".join(fixed) or "neither")

# %% [markdown] explains="code_after_a_clear"
# The commit is stored in the run's `bundle_version`. This has a benefit: all tasks of a run use the same code, even if you deploy during the run. With a
# DAG folder, each task reads the file as it is when that task starts.
#
# To run the fix, clear with `run_on_latest_version`. In the UI, that is the checkbox **Run with latest bundle version**. To change the default, set
# `rerun_with_latest_version` on the DAG, or under `[core]`. Without those settings, a backfill does the opposite of a clear, and uses the latest version.
# This lab does not run that setting or that backfill. The rules are in `airflow.api_fastapi.common.dagbag:resolve_run_on_latest_version`.

# %% [markdown] folded=true
# # Take to production
#
# Before a backfill:
#
# 1. **Make each task idempotent.** Replace the day's rows in one transaction.
# 2. **Do a dry run,** and check that it lists the days that you expect.
# 3. **Always set the backfill's `max_active_runs`.** Multiply it by the pool slots that one run can use at once. The result must leave enough free slots for tonight's run.
# 4. **With `depends_on_past`, start at the first wrong day, and run every later day again.** Airflow does not check `depends_on_past` for the first day of a backfill.
#
# During a backfill:
#
# 5. **Alert on runs that are late,** not only on runs that fail. A run that waits because of `depends_on_past` stays `running`.
# 6. **With `depends_on_past`, pause the DAG before you mark a waiting run as failed.** Otherwise the next day can start too early.
# 7. **Before you clear a run, check that `max_active_runs` will let it start.** Afterwards, check that it has started, and which version of the code it used.
#
# Two more facts come from Airflow's source, and this lab does not run them:
#
# - The scheduler looks for finished backfills every 30 seconds. Until it has done so, Airflow refuses the DAG's next backfill.
# - In each loop, a scheduler examines only 20 running runs (`max_dagruns_per_loop_to_schedule`), and a backfill's runs come last. So with one scheduler, a backfill makes
#   no progress while 20 other runs are running.
#
# **On Airflow 2** (not run here). `airflow dags backfill` schedules the tasks in its own process, so the backfill stops if that process ends. There is no form in the UI, and no REST
# route. The backfill obeys the DAG's `max_active_runs`, and `--reset-dagruns` runs existing days again. There are no bundles, so a cleared task always runs the current file.
#
# **How this lab differs from your installation.** The warehouse's minutes are modelled, and every merge takes the same time. Tonight's run is triggered, not scheduled. The scheduler
# sorts the tasks of triggered and scheduled runs in the same way. The Git repository is local and is read every 2 seconds. By default, Airflow reads a bundle every 5 minutes, so wait until it has parsed your fix before you clear.

# %% [markdown]
# The last cell removes the Git bundle.

# %%
lab.services.configure({})
