# %% [markdown]
# # 15 · Capstone: the month-end close
#
# **The last night of March.** You are on call during the *month-end close*, the jobs that finish the month's accounts. Each earlier lab named its subject in its title.
# Tonight you get only a *page*: an alert that lists some symptoms. An incident often has more than one cause.
#
# **Core: 90 minutes.** You will:
#
# - read the symptoms of several faults, where one fault can hide another;
# - find each fault from the evidence, and fix it;
# - meet all the requirements of a scorecard in one run.
#
# There are three sets of faults. Variant 1 has three faults, variant 2 has four, and variant 3 has five. Begin with variant 1.

# %% tags=["parameters"]
variant = 1

# %%
import pandas as pd

import labkit

lab = labkit.start("capstone")
incident = lab.incident(variant)
incident

# %% [markdown]
# ## What should happen
#
# Four DAGs start at midnight, in this order.
#
# | DAG | What it does |
# |---|---|
# | `ledgers` | The finance team's DAG. For each of four days, it counts the orders in Postgres, and writes the count to the warehouse. |
# | `orders_etl` | For each of those days, it extracts the revenue from Postgres, and transforms it in the warehouse. Then it updates the table's partitions, and notifies the supplier's API that the month is closed. |
# | `billing` | It fetches three reports and charges two invoices, through the billing API. After the month is closed, it mails two letters to each of five customers. |
# | `dashboard` | It reads its layout from the warehouse, and then the data for three tiles. |
#
# The DAGs share these resources. You cannot change the resources tonight.
#
# | Resource | What you know about it |
# |---|---|
# | The `orders` database | It accepts 20 connections from Airflow. The database team has asked you to use at most 5, because the shop's checkout needs the others. |
# | The warehouse | A cluster has 8 query slots and 4 nodes, and costs \$12 an hour. A second cluster starts when a statement would have to queue. A `MERGE` takes 10 minutes if it has a whole node. An `ALTER` takes 1 minute, and a `SELECT` takes half a minute. |
# | The billing API | Tonight it accepts only 2 requests at once. In lab 05 it accepted 5. Sometimes it makes a charge, but the response is lost. |
#
# The warehouse is [a model](../docs/resources.md#the-warehouse), so the minutes and dollars are modelled. Everything else is measured.
#
# ## The scorecard
#
# The check prints one line for each requirement.
#
# | Line | Requirement | Evidence |
# |---|---|---|
# | deadline | The last warehouse statement ends by minute 25. | `run.queries` |
# | spend | The warehouse never costs more than \$12 an hour. | `run.bill` |
# | connections | The tasks never hold more than 5 connections to `orders`. | `run.connections` |
# | 429s | No request gets the status 429 (Too Many Requests). | `run.calls` |
# | task rows | The four runs have at most 36 task instances. | `run.tries` |
# | work | All the work is done exactly once, in the right order, and every run succeeds. | All of the above, `run.charges` and `run.emails` |
# | dashboard | The dashboard has its data by minute 2. | `run.queries` |
#
# When all seven lines are met, the check tests three more rules:
#
# - Do not protect a resource by leaving it idle. The close must use all 5 connections, and send 2 requests at once to the billing API.
# - The limit of 5 connections must hold on any night, and not only for tonight's four days.
# - A task that only waits must not hold a slot in the pool of a resource.
#
# ## 1. Run the close
#
# This cell deploys the files and runs the whole close, with data that the check chooses. It takes about a minute.

# %% anchor="first-scorecard" fails="month_end"
verdict = lab.check("month_end", force=True)
run = verdict.run
verdict

# %% [markdown]
# **Before you open a file,** write down two possible causes for each line that is not met. For each cause, write down the evidence that would confirm it.
# With only one guess, you usually see only the code that supports it.
#
# ## 2. Read the evidence
#
# First find where the statements waited. Light grey is a wait for a limit in Airflow. Brown, if there is any, is a wait in the warehouse's queue.

# %%
run.timeline()

# %% [markdown]
# Next, list the tasks in each [pool](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/pools.html).

# %%
instances = run.tries.drop_duplicates(["dag_id", "task_id", "map_index"], keep="last")
instances.groupby(["pool", "dag_id", "task_id", "state"], dropna=False).size().to_frame("rows")

# %% [markdown]
# Then count the database connections of each task. A *wave* is one count, taken when the scheduler cannot start any more tasks.

# %%
held = run.connections.groupby(["dag_id", "task_id", "wave"]).size()
held.groupby(["dag_id", "task_id"]).max().to_frame("most at once")

# %% [markdown]
# ### Find it with Airflow's own tools
#
# At work you do not have `run`, but Airflow records where each task instance waited. Open the UI (`lab.ui()` shows the address and the password).
# Choose a DAG, its latest run, a task instance and the **Details** tab. Scroll down for its **Pool**. The picture shows a task with no fault.
#
# ![The Details tab of the task instance ledgers.open_days, with the times at which it was scheduled, queued and started.](../lessons/15_capstone/images/task_details.png)
#
# | What you see | What it means | Where to look next |
# |---|---|---|
# | A long time from **Scheduled At** to **Queued At**, or still `scheduled` | The task was ready, and the scheduler did not queue it. | The task's **Pool** under **Admin → Pools**, and the limits in the DAG's **Details** tab. |
# | A long time from **Queued At** to **Start Date** | The executor did not start the task. | The worker processes. |
# | A long **Duration** | The task was working, or it was waiting for a resource. | The task's log, and the resource's own records. |
# | More than one try | An earlier try failed, even if the task succeeded. | The log of that try. |
#
# The [REST API](https://airflow.apache.org/docs/apache-airflow/stable/stable-rest-api-ref.html) has the same fields for a whole run. Run the next cell for each of the four DAGs.
# Its times are real seconds, and include the lab's pauses. Use them only to compare tasks. An `EmptyOperator` is never queued, so it shows `NaN`.

# %% tags=["nbval-ignore-output"]
dag_id = "ledgers"  # or orders_etl, billing, dashboard

runs = f"/dags/{dag_id}/dagRuns"
[latest] = lab.rest("GET", runs, params={"order_by": "-run_after", "limit": 1}).json()["dag_runs"]
response = lab.rest("GET", f"{runs}/{latest['dag_run_id']}/taskInstances")

tasks = pd.DataFrame(response.json()["task_instances"]).set_index(["task_id", "map_index"])
queued = pd.to_datetime(tasks.queued_when, utc=True, format="ISO8601")
scheduled = pd.to_datetime(tasks.scheduled_when, utc=True, format="ISO8601")
tasks["seconds scheduled"] = (queued - scheduled).dt.total_seconds()
tasks[["state", "try_number", "pool", "seconds scheduled", "duration"]].sort_index().round(1)

# %% [markdown]
# While a task is still waiting, [dag-triage](../triage/README.md) reads this API and names the limit that holds the task.
#
# ### More evidence
#
# Each of these tools has an equivalent in production.

# %%
# Remove the # from the lines that you want.

# The resources' own records: the query history, the access log and the list of charges.
# run.queries
# run.calls.groupby(["task_id", "status"]).size()
# run.charges

# The UI's page Admin → Pools, and the errors in the tasks' logs.
# lab.pools.table()
# run.errors

# Hold the close at its start, and ask why each task waits.
# incident.deploy()
# held_run = lab.trigger("ledgers", "orders_etl", "billing", "dashboard")
# held_run.step()  # repeat this line to let the close continue, one step at a time
# lab.why(held_run)

# The findings of dag-guardrails. It cannot find every fault, as lab 14 showed.
# print(lab.guardrails.run("dag-guardrails check dags", files=incident.files()).stdout)

# %% [markdown]
# ## 3. Fix the faults
#
# The folder `month_end_1` (for variant 1) is next to this notebook, in JupyterLab's file browser. It has the four DAG files and `pools.json`, and you may change any of them.
# The DAGs must still send the same statements, charges and letters, for the data in `params`.
#
# Any other `.py` or `.sql` file in `dags` is also deployed, so the four DAGs can import or read it. The DAGs cannot import lab 14's package, because it is not installed in this Airflow.
#
# Make one change at a time, **save the file**, and run the check. Before each check, predict which line of the scorecard will change. If a different line changes, find out why.
#
# The folder keeps your changes, even if you run `lab.incident` again. To get the original files, rename the folder, and then run that cell.

# %% [markdown] answer="month_end"
# This is the post-mortem of this variant. `incident.solve()` switches to a second folder, which has these fixes.

# %% answer="month_end"
lab.solution("month_end")
incident.solve()

# %% passes="month_end"
verdict = lab.check("month_end")
verdict

# %%
if verdict.run:
    run = verdict.run  # for the cells of section 2
    run.timeline()

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("month_end")
# lab.solution("month_end")

# %% [markdown]
# ## 4. Write the post-mortem
#
# When the check passes, answer three questions for each fault. Then compare your answers with `lab.solution("month_end")`.
#
# 1. **Why did the code look right** to its author? Most of these faults began as a fix for an earlier incident.
# 2. **Did another fault hide this one?** Or did this fault hide another?
# 3. **What would find it next time:** a rule from lab 14, an alert from lab 12, or only a measurement at the resource?
#
# Then set another `variant`, and run the notebook again.

# %% [markdown] folded=true
# # Take to production
#
# - **Write the scorecard before the incident.** A successful run is only part of one requirement. The other requirements come from the resources, and from the people who wait for the result.
# - **First find where the work waits.** It can wait in Airflow, or at the resource. If it waits in neither place, check that a task requested it.
# - **A pool protects a resource only if every task that uses the resource is in the pool.** It reserves capacity for one class of work only if no other work is in the pool.
# - **Before you remove a limit, find out what else it limits.**
# - **Test a fix with all the DAGs of the night.** A DAG that you test alone does not compete for pool slots.
# - **When you resize a pool, change the pools file too.** Otherwise the next deployment restores the old size.
#
# **How this lab differs from your installation.** Here you can repeat the night in a minute, at no cost. In production you cannot, so you have only the records. Check now that
# the logs of your resources name the DAG and the task of each call.
#
# This lab's deployment deletes a pool that is no longer in the file. `airflow pools import` keeps such a pool.

# %% [markdown]
# # Quiz
#
# These five questions cover labs 13, 14 and 15. Each one applies a result from those labs to a new situation.

# %%
lab.quiz()
