# %% [markdown]
# # 15 · Capstone: the month-end close
#
# **The last night of March.** You are on call. Every lab so far told you its subject in its title. A page does not, and it seldom has only one cause.
#
# **90 minutes.** You will:
#
# - read the symptoms of a close that has three to five faults, some of which hide others;
# - find each from the evidence, and repair it;
# - meet every line of one scorecard in the same run.
#
# There are three sets of faults. Variant 1 has three, variant 2 has four, and variant 3 has five. Begin with 1.

# %% tags=["parameters"]
variant = 1

# %%
import labkit

lab = labkit.start("capstone")
incident = lab.incident(variant)
incident

# %% [markdown]
# ## What should happen
#
# Four DAGs start at midnight, in this order.
#
# | DAG | Does |
# |---|---|
# | `ledgers` | Finance's DAG. For each of four days, counts the orders in Postgres, and books that in the warehouse. |
# | `orders_etl` | For each of those days, extracts the revenue from Postgres, and transforms it in the warehouse. Then it updates the table's partitions, and notifies the supplier's API. |
# | `billing` | Fetches three reports and charges two invoices through the billing API. Once the month is closed, it mails two letters to five customers. |
# | `dashboard` | Reads its layout from the warehouse, and then three tiles. |
#
# They share these resources. You cannot change them tonight.
#
# | Resource | What you know of it |
# |---|---|
# | The `orders` database | It will accept 20 connections from Airflow. The database team has asked you to stay at 5, because the checkout needs the rest. |
# | The warehouse | A cluster has 8 seats and 4 nodes, and costs \$12 an hour. A second one starts when a statement would have to queue. A `MERGE` takes 10 minutes on a node of its own, an `ALTER` 1, and a `SELECT` half of one. |
# | The billing API | Tonight it takes only 2 requests at once, not the 5 of lab 05. Now and then it makes a charge and loses the answer. |
#
# The warehouse is [a model](../docs/resources.md#the-warehouse), so minutes and dollars are modelled. Everything else is measured.
#
# ## The scorecard
#
# | Line | Is met when | Evidence |
# |---|---|---|
# | deadline | the close's last statement ends by minute 25. | `run.queries` |
# | spend | the warehouse never costs more than \$12 an hour. | `run.bill` |
# | connections | tasks never hold more than 5. | `run.connections` |
# | 429s | there are none. | `run.calls` |
# | task rows | the night makes no more than 36 task instances. | `run.tries` |
# | work | nothing is lost, done twice or done before its turn, and every run succeeds. | all of those, `run.charges` and `run.emails` |
# | dashboard | it is served by minute 2. | `run.queries` |
#
# Nor may you starve a resource to protect it: the close must use all 5 connections, and both of the billing API's requests. And the limit of 5 must hold on any night, not only with tonight's four days. A task that only waits may not hold a slot of a resource's pool.
#
# ## 1. See it happen
#
# This deploys the files and runs the whole close, on data of its own. It takes about a minute.

# %% anchor="first-scorecard" fails="month_end"
verdict = lab.check("month_end", force=True)
run = verdict.run
verdict

# %% [markdown]
# **Before you open a file,** write down two possible causes for each line that is missed, and what in the evidence would tell them apart. Code that you read with a guess in mind
# nearly always confirms it.
#
# ## 2. Read the evidence
#
# Start with where the time went. Light grey is waiting in Airflow, so a limit in Airflow decided it. Brown is waiting in the warehouse.

# %%
run.timeline()

# %% [markdown]
# Then ask who was in which pool. A pool protects a resource only if everything that uses the resource is in it, and serves a class of work only if nothing else is.

# %%
instances = run.tries.drop_duplicates(["dag_id", "task_id", "map_index"], keep="last")
instances.groupby(["pool", "dag_id", "task_id", "state"], dropna=False).size().to_frame("rows")

# %% [markdown]
# And who held connections, each time that the close had settled:

# %%
held = run.connections.groupby(["dag_id", "task_id", "wave"]).size()
held.groupby(["dag_id", "task_id"]).max().to_frame("most at once")

# %% [markdown]
# The rest is up to you. These are the instruments of the earlier labs, and each has its counterpart at work.

# %%
# Remove the # from the lines that you want.

# The resources' own records: their query history, access log and ledger.
# run.queries
# run.calls.groupby(["task_id", "status"]).size()
# run.charges

# Admin → Pools, and each task's log.
# lab.pools.table()
# run.errors

# Stop the close at its first moment, and ask what holds each task.
# incident.deploy()
# paused = lab.trigger("ledgers", "orders_etl", "billing", "dashboard")
# paused.step()  # again and again, to move it on
# lab.why(paused)

# What a review would have said. Lab 14 showed how much that can miss.
# print(lab.guardrails.run("dag-guardrails check dags", files=incident.files()).stdout)

# %% [markdown]
# ## 3. Repair it
#
# The folder that the page names is beside this notebook, in JupyterLab's file browser. It has the four DAG files and `pools.json`, and you may change any of them. The same statements, charges and letters must still arrive, for the data
# in `params`. Any other `.py` or `.sql` file in `dags` is deployed too, as a helper that the four DAGs can import or read. (Lab 14's package is not installed in this Airflow, so a DAG cannot import it.)
#
# Make one change at a time, **save the file**, and check. Say first which line you expect to move. If another one moves, you have found something.
#
# The folder stays as you leave it, even when you run the set-up cell again. To start afresh, rename it first.

# %% [markdown] answer="month_end"
# Here is the post-mortem of this variant. `incident.solve()` switches to a second folder, in which these repairs have been made.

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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("month_end")
# lab.solution("month_end")

# %% [markdown]
# ## 4. Write it up
#
# When the scorecard is met, answer three questions for each fault. Then compare with `lab.solution("month_end")`.
#
# 1. **Why did it look right** to whoever wrote it? Most of these faults are someone's fix for an earlier page.
# 2. **What hid it,** or what did it hide?
# 3. **What would stop it next time:** a rule of lab 14, an alert of lab 12, or only a figure from the resource itself?
#
# Then choose another `variant` in the first cell, and take the next page.
#
# # Take to production
#
# - **Write the scorecard before the incident.** A green run is only a small part of one line. The rest comes from the resources, and from those who wait for the result.
# - **Begin with where the waiting is:** in Airflow, at the resource, or nowhere because the work was never asked for.
# - **Before you lift a limit, find out what else it was holding back.**
# - **Judge a repair on the whole night.** Each of these DAGs, tested alone, has the pools to itself.
# - **Change the pools file too,** or the next deployment will undo the night's resize.
#
# **How this lab differs from your installation.** Here the night can be run again in a minute, at no cost. Yours cannot, so what the resources recorded is all that you will have: make sure today that
# their logs say which DAG and task was calling. A real deployment's `airflow pools import` also leaves a pool that the file no longer names, where this one deletes it.
