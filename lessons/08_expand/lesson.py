# %% [markdown]
# # 08 · The cartesian expand
#
# **Friday, 10:05.** Every DAG in the company has stopped, and the UI says that the scheduler is not running. Its process is there, at 100% of a core. No task is running. The last
# thing that succeeded was a small task in marketing's new DAG, which ends in this line:
#
# ```python
# send.expand(user=users(), campaign=campaigns())
# ```
#
# It was tested with 3 users and 4 campaigns. Today there are 1,000 and 100.
#
# **Core: 45 minutes.** You will:
#
# - measure what a large expansion does to the scheduler, and to a DAG that has nothing to do with it;
# - see which limits bound the damage, and which only seem to;
# - make just the task instances that you need.
#
# **Going further: 40 minutes.** A cap that works, task groups, products that you do want, and what to do when it has already happened.
#
# Leave `FULL_SIZE` off for now. Section 8 explains it.

# %% tags=["parameters"]
USERS = [10, 40, 120]  # each is crossed with 10 campaigns
FULL_SIZE = False

# %%
import pandas as pd

import labkit

lab = labkit.start("expand")


def mapped_rows(dag_id):
    """The mapped task instances of a DAG's latest run, by state."""
    query = """
        SELECT coalesce(state, 'none') AS state, count(*) FROM task_instance
        WHERE dag_id = %(dag)s AND map_index >= 0
          AND run_id = (SELECT max(run_id) FROM dag_run WHERE dag_id = %(dag)s)
        GROUP BY 1 ORDER BY 1"""
    return dict(lab.sql(query, {"dag": dag_id}).to_numpy())


# %% [markdown]
# Here is marketing's DAG, with the lengths of its lists as parameters. The mail API is a mock, which sends nothing. The `canary` stands for everybody else: one task, in another DAG and another
# pool. Sections 1 to 4, 7 and 8 need this cell.

# %%
# %%dag blast
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"users": 3, "campaigns": 4})
def blast():
    @task
    def users(params):
        return list(range(1, params["users"] + 1))

    @task
    def campaigns(params):
        return [f"offer_{n}" for n in range(1, params["campaigns"] + 1)]

    @task(pool="api_mail_shared")
    def send(user, campaign):
        HttpHook("POST", "mail_api").run(f"/campaigns/{campaign}", json={"users": [user]})

    send.expand(user=users(), campaign=campaigns())


@dag
def canary():
    @task
    def sing():
        print("Still here")

    sing()


blast()
canary()

# %% [markdown]
# ## 1. Two lists multiply
#
# **Predict.** Three users and four campaigns: are there 3, 4, 7 or 12 emails?
#
# <details><summary>Answer</summary>
#
# Twelve. `expand` makes a task instance for every combination of its arguments.
#
# </details>

# %% anchor="lists-multiply"
lab.pools.set("api_mail_shared", 16)
run = lab.run("blast")

print(mapped_rows("blast"))
pd.crosstab(run.emails.user, run.emails.campaign)

# %% [markdown]
# Each of the twelve is a row in `task_instance`, and all are made before the first one runs. The UI shows them as one square of the grid, so nothing looks
# different as the number grows.
#
# ## 2. What the rows cost
#
# To price the rows alone, close the pool: nothing will be sent. `lab.measure_expansion` starts a run, and triggers the canary at the moment when both lists are ready. It then
# watches for the rows, for the canary's task and for the scheduler's heartbeat, which is normally 5 seconds apart. At the default sizes, this takes about a minute.
#
# **Predict.** The pool is closed, so no worker is busy. Does the canary notice?
#
# <details><summary>Answer</summary>
#
# It waits for the whole expansion. The rows are made by the scheduler, which does one thing at a time.
#
# </details>

# %% anchor="expansion-stalls"
lab.pools.set("api_mail_shared", 0)
growth = pd.DataFrame(
    lab.measure_expansion("blast", canary="canary", conf={"users": users, "campaigns": 10})
    for users in USERS
).astype({"rows": int})
largest = growth.iloc[-1]

print("rows:", growth.rows.tolist())
print("at the largest size, for at least nine tenths of the expansion:")
print("  there was no heartbeat:", largest.heartbeat_gap > 0.9 * largest.expansion)
print("  the canary waited:     ", largest.canary_delay > 0.9 * largest.expansion)
lab.plot(
    growth.set_index("rows").set_axis(
        ["time to expand (s)", "longest gap between heartbeats (s)", "the canary's wait (s)"],
        axis=1,
    ),
    title="While the scheduler makes the rows, it does nothing else",
)

# %% [markdown]
# `airflow.models.taskmap:TaskMap.expand_mapped_task` makes the rows one at a time, inside the scheduler's loop and inside one transaction. Until it is done, no task of any DAG is
# queued, and nobody can see a single new row. So Friday's figure can be **extrapolated**, on the assumption that the line stays straight:

# %% tags=["nbval-ignore-output"]
per_row = largest.expansion / largest.rows
print(f"measured:     {1000 * per_row:.1f} ms a row, at {largest.rows:,.0f} rows")
print(f"extrapolated: {100_000 * per_row / 60:.0f} minutes for 100,000 rows")
print(f"extrapolated: a heartbeat 30 s old, and so 'unhealthy', from {30 / per_row:,.0f} rows")

# %% [markdown]
# Thirty seconds is `[scheduler] scheduler_health_check_threshold`. You can see the age of the heartbeat on the UI's home page, and in `GET /api/v2/monitor/health`. If a
# liveness probe restarts the scheduler, the transaction is rolled back, and the new scheduler starts on the same expansion from the first row.
#
# ## 3. When they do run
#
# A modest product gets through the scheduler, and then it wants workers. Here are two runs of 8 × 5, in a pool that is too large to matter. The lab holds their calls, as a slow mail server would.
#
# **Predict.** `parallelism` is 32, so Airflow has 32 workers. Does the canary get one?
#
# <details><summary>Answer</summary>
#
# No. One run would have been held to 16 by `max_active_tasks`, but that limit is per run, and two runs take all 32.
#
# </details>

# %% anchor="mapping-takes-workers"
lab.pools.set("api_mail_shared", 128)
run = lab.trigger("blast", "blast", "canary", conf={"users": 8, "campaigns": 5})

print("calls in flight:       ", run.in_flight)
print("the canary has started:", run.tries.query("dag_id == 'canary'").start.notna().item())

# %% tags=["nbval-ignore-output"]
lab.why(run).query("dag_id == 'canary'")

# %% [markdown]
# This part of the damage is what pools are for. The same three runs, with a pool of 4:

# %%
run.stop()
lab.pools.set("api_mail_shared", 4)
run = lab.trigger("blast", "blast", "canary", conf={"users": 8, "campaigns": 5})

print("calls in flight:", run.in_flight)
print("the canary:     ", run.tries.query("dag_id == 'canary'").state.item())
print("rows of `send`: ", (run.tries.task_id == "send").sum())
run.stop()

# %% [markdown]
# The canary sings, and there are as many rows as before. **A pool limits what runs, not what exists.** So does `max_active_tis_per_dag`: both are tested when a row is
# about to be queued. Section 2 had the strictest limit there is, a pool of 0, and it saved the scheduler nothing.
#
# ## 4. The limit that you thought you had
#
# Airflow does have a limit on mapping, `[core] max_map_length`, and it is 1,024. Yet at its default sizes, section 2 makes 1,200 rows.
#
# **Predict.** What happens with 1,025 users and one campaign?
#
# <details><summary>Answer</summary>
#
# That fails, in the task `users`. The limit is on each list, and 1,024 × 1,024 is within it.
#
# </details>

# %% anchor="list-too-long"
run = lab.run("blast", conf={"users": 1025, "campaigns": 1})

print(run.tries.set_index("task_id").state.to_dict())
print("the log says why:", "unmappable_return_value_length" in run.errors.error.item())

# %% [markdown]
# The API server tests the length when a task returns a list that something will map over, in `airflow.api_fastapi.execution_api.routes.xcoms:set_xcom`. Nothing tests a product,
# a list that is written in the DAG file, or the collected results of another mapped task.
#
# This has a consequence for the repairs below, which turn two lists into one list of pairs. That list *is* tested, so it fails at 1,025 pairs, even if you had decided that 5,000 are fine.
# You can raise `max_map_length`, but only for the whole installation, and section 2 has shown the price. The better way is to stop making a task of each pair.
#
# **Batch.** This DAG sends all 1,200 emails for 120 users and 10 campaigns. The API takes many users at once, and a loop inside the task would do if it did not.

# %%
# %%dag batched_blast
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task

BATCH = 500


@dag(params={"users": 120, "campaigns": 10})
def batched_blast():
    @task
    def batches(params):
        users = list(range(1, params["users"] + 1))
        return [
            {"campaign": f"offer_{n}", "users": users[start : start + BATCH]}
            for n in range(1, params["campaigns"] + 1)
            for start in range(0, len(users), BATCH)
        ]

    @task(pool="api_mail_shared")
    def send(campaign, users):
        HttpHook("POST", "mail_api").run(f"/campaigns/{campaign}", json={"users": users})

    send.expand_kwargs(batches())


batched_blast()

# %%
lab.pools.set("api_mail_shared", 16)
run = lab.run("batched_blast")

print("rows:  ", mapped_rows("batched_blast"))
print("emails:", len(run.emails), "of which different:", len(run.emails.drop_duplicates()))

# %% [markdown]
# `expand_kwargs` takes one list of dictionaries, and makes one task instance of each: no multiplying. Friday's 100,000 emails would be 200 rows.
#
# A batch is also what a retry repeats, so make it safe to repeat, as in lab 05. And the list travels through XCom: for large ones, pass ranges of ids, and let each task read its own.
#
# Often, though, most of the pairs were never wanted.
#
# ## Exercise 1: only the pairs
#
# A model has chosen an offer for each lapsed customer. It hands over two lists of the same length: the first user gets the first campaign, and so on. A user or a campaign can occur more than once, though no pair does.
#
# - **Each chosen pair is mailed once, and no other.**
# - **No task instance is made for any other pair.**
#
# You have seen `expand_kwargs`. The result of a task also has a method `zip`, which pairs it with another.

# %% starter="only_the_pairs"
lab.pools.set("api_mail_shared", 16)

# %% starter="only_the_pairs"
# %%dag win_back
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"users": [1, 2], "campaigns": ["kettles", "pans"]})
def win_back():
    @task
    def users(params):
        return params["users"]

    @task
    def campaigns(params):
        return params["campaigns"]

    @task(pool="api_mail_shared")
    def send(user, campaign):
        HttpHook("POST", "mail_api").run(f"/campaigns/{campaign}", json={"users": [user]})

    send.expand(user=users(), campaign=campaigns())


win_back()

# %% [markdown] proof="only_the_pairs"
# As inherited, it fails its check:

# %% proof="only_the_pairs" anchor="unwanted-pairs"
lab.check("only_the_pairs", force=True)

# %% [markdown] answer="only_the_pairs"
# Combine the lists before Airflow sees them. `send.expand(pair=users().zip(campaigns()))` does it without the extra task, if `send` takes a pair.

# %% answer="only_the_pairs"
# %%dag win_back
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"users": [1, 2], "campaigns": ["kettles", "pans"]})
def win_back():
    @task
    def pairs(params):
        chosen = zip(params["users"], params["campaigns"], strict=True)
        return [{"user": user, "campaign": campaign} for user, campaign in chosen]

    @task(pool="api_mail_shared")
    def send(user, campaign):
        HttpHook("POST", "mail_api").run(f"/campaigns/{campaign}", json={"users": [user]})

    send.expand_kwargs(pairs())


win_back()

# %% passes="only_the_pairs"
lab.check("only_the_pairs")

# %%
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("only_the_pairs")
# lab.check("only_the_pairs", force=True).run.emails
# lab.solution("only_the_pairs")

# %% [markdown]
# ## Exercise 2: join upstream
#
# The newsletter goes to those of the given users who subscribe to one of the given campaigns, and have not cancelled. The database `users` knows who they are:

# %%
lab.sql(
    "SELECT * FROM subscriptions WHERE customer_id BETWEEN 7 AND 10 ORDER BY 1, 2", database="users"
)

# %% [markdown]
# This DAG sends the right emails. It gets there by making a task instance for every pair, and letting most of them find that they have nothing to do.
#
# - **The same emails.**
# - **No task instance for a pair that gets none.**
#
# `PostgresHook.get_records` returns all the rows of a query, and a list passed as a parameter becomes an array, as in `customer_id = ANY(%s)`.

# %% starter="join_upstream"
lab.pools.set("api_mail_shared", 16)

# %% starter="join_upstream"
# %%dag newsletter
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task

SUBSCRIBED = (
    "SELECT 1 FROM subscriptions WHERE customer_id = %s AND campaign = %s AND NOT cancelled"
)


@dag(params={"users": [7, 8], "campaigns": ["kettles", "pans"]})
def newsletter():
    @task
    def users(params):
        return params["users"]

    @task
    def campaigns(params):
        return params["campaigns"]

    @task(pool="api_mail_shared")
    def send(user, campaign):
        if PostgresHook("users").get_first(SUBSCRIBED, parameters=[user, campaign]):
            HttpHook("POST", "mail_api").run(f"/campaigns/{campaign}", json={"users": [user]})

    send.expand(user=users(), campaign=campaigns())


newsletter()

# %% [markdown] proof="join_upstream"
# As inherited, it fails its check:

# %% proof="join_upstream"
lab.check("join_upstream", force=True)

# %% [markdown] answer="join_upstream"
# One query joins both lists to the subscriptions, and returns only the pairs that are wanted. Its `ORDER BY` keeps each map index on the same pair if the run is cleared.

# %% answer="join_upstream"
# %%dag newsletter
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task

WANTED = """
    SELECT customer_id, campaign
    FROM subscriptions
    JOIN unnest(%(users)s::int[]) AS customer_id USING (customer_id)
    JOIN unnest(%(campaigns)s::text[]) AS campaign USING (campaign)
    WHERE NOT cancelled
    ORDER BY 1, 2"""


@dag(params={"users": [7, 8], "campaigns": ["kettles", "pans"]})
def newsletter():
    @task
    def pairs(params):
        rows = PostgresHook("users").get_records(WANTED, parameters=dict(params))
        return [{"user": user, "campaign": campaign} for user, campaign in rows]

    @task(pool="api_mail_shared")
    def send(user, campaign):
        HttpHook("POST", "mail_api").run(f"/campaigns/{campaign}", json={"users": [user]})

    send.expand_kwargs(pairs())


newsletter()

# %% passes="join_upstream"
lab.check("join_upstream")

# %%
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("join_upstream")
# lab.check("join_upstream", force=True).run.tries
# lab.solution("join_upstream")

# %% [markdown]
# That is the core. If you stop here, read **Take to production** at the end first.
#
# # Going further
#
# ## 5. Know the number, and state it
#
# Some products are meant: every supported version of Python against every environment. Work the number out in the file, where a reviewer sees it, and refuse to load if it grows. Here, someone has
# just added a fourth environment.

# %%
# %%dag matrix --show-error
from airflow.sdk import dag, task

VERSIONS = ["3.11", "3.12", "3.13"]
ENVIRONMENTS = ["dev", "staging", "eu", "us"]
CAP = 9  # 3 versions × 3 environments

if (size := len(VERSIONS) * len(ENVIRONMENTS)) > CAP:
    raise ValueError(f"{len(VERSIONS)} × {len(ENVIRONMENTS)} = {size} tasks, and the cap is {CAP}")


@dag
def matrix():
    @task
    def smoke_test(version, environment):
        print(version, environment)

    smoke_test.expand(version=VERSIONS, environment=ENVIRONMENTS)


matrix()

# %% [markdown]
# An import error is the cheapest failure there is: no run and no row, and any test that imports the file catches it. Literal lists need this cap the most. `max_map_length` never sees
# them, and their rows are made together with the run.
#
# **Predict.** Does the same guard work on marketing's lists, which come from tasks?
#
# <details><summary>Answer</summary>
#
# No. When the file is parsed, those tasks have not run.
#
# </details>

# %% anchor="no-length-at-parse"
# %%dag too_early --show-error
from airflow.sdk import dag, task


@dag
def too_early():
    @task
    def users():
        return [1, 2, 3]

    assert len(users()) <= 1000


too_early()

# %% [markdown]
# `users()` does not call the function. It adds a task to the DAG, and returns a reference to a result that some future run will have. One parse serves every run, so there is no length to know. Do not
# get round that by querying the database at the top of the file, which would then happen at every parse. The cap belongs in a task.
#
# ## Exercise 3: cap the product
#
# An announcement really does go to every user for every campaign. Its author has thought of a cap, and put it in the wrong place.
#
# - **Up to 12 pairs, all are mailed.**
# - **Above 12, the run fails,** before any mapped row is made or any email sent.

# %% starter="cap_the_product"
lab.pools.set("api_mail_shared", 16)

# %% starter="cap_the_product"
# %%dag announce
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task
from airflow.sdk.exceptions import AirflowFailException

CAP = 12


def capped(items):
    if len(items) > CAP:
        raise AirflowFailException(f"{len(items)} items, and the cap is {CAP}")
    return items


@dag(params={"users": [1, 2], "campaigns": ["kettles", "pans"]})
def announce():
    @task
    def users(params):
        return capped(params["users"])

    @task
    def campaigns(params):
        return capped(params["campaigns"])

    @task(pool="api_mail_shared")
    def send(user, campaign):
        HttpHook("POST", "mail_api").run(f"/campaigns/{campaign}", json={"users": [user]})

    send.expand(user=users(), campaign=campaigns())


announce()

# %% [markdown] proof="cap_the_product"
# As inherited, it fails its check:

# %% proof="cap_the_product"
lab.check("cap_the_product", force=True)

# %% [markdown] answer="cap_the_product"
# A cap on each list repeats the mistake of `max_map_length`. One task has to see both lists, and `send` has to be downstream of it. Here, `send` maps over what that task returns.

# %% answer="cap_the_product"
# %%dag announce
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task
from airflow.sdk.exceptions import AirflowFailException

CAP = 12


@dag(params={"users": [1, 2], "campaigns": ["kettles", "pans"]})
def announce():
    @task
    def pairs(params):
        users, campaigns = params["users"], params["campaigns"]
        if (size := len(users) * len(campaigns)) > CAP:
            raise AirflowFailException(f"{len(users)} × {len(campaigns)} = {size}, above {CAP}")
        return [{"user": user, "campaign": campaign} for user in users for campaign in campaigns]

    @task(pool="api_mail_shared")
    def send(user, campaign):
        HttpHook("POST", "mail_api").run(f"/campaigns/{campaign}", json={"users": [user]})

    send.expand_kwargs(pairs())


announce()

# %% passes="cap_the_product"
lab.check("cap_the_product")

# %%
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("cap_the_product")
# lab.check("cap_the_product", force=True).run.tries
# lab.solution("cap_the_product")

# %% [markdown]
# ## 6. Task groups
#
# A task group can be mapped too.
#
# **Predict.** A group is mapped over 3 users, and a task inside it over 4 campaigns. Is that 12 task instances?
#
# <details><summary>Answer</summary>
#
# It is none. Airflow refuses the file.
#
# </details>

# %% anchor="nested-mapping"
# %%dag nested --show-error
from airflow.sdk import dag, task, task_group


@dag
def nested():
    @task
    def send(user, campaign):
        print(user, campaign)

    @task_group
    def for_user(user):
        send.partial(user=user).expand(campaign=["kettles", "knives", "linen", "pans"])

    for_user.expand(user=[1, 2, 3])


nested()

# %% [markdown]
# But a group multiplies in another way. Its own arguments are crossed like a task's, and then every task in it is mapped.

# %%
# %%dag grouped
from airflow.sdk import dag, task, task_group


@dag
def grouped():
    @task(pool="api_mail_shared")
    def step(user, campaign):
        print(user, campaign)

    @task_group
    def for_pair(user, campaign):
        for name in ["render", "send", "record"]:
            step.override(task_id=name)(user, campaign)

    for_pair.expand(user=[1, 2, 3], campaign=["kettles", "knives", "linen", "pans"])


grouped()

# %% anchor="mapped-group"
lab.pools.set("api_mail_shared", 0)
run = lab.run("grouped")
print("3 users × 4 campaigns × 3 tasks:", mapped_rows("grouped"))
run.stop()

# %% [markdown]
# ## 7. It has happened
#
# Two hundred rows exist, and emails are going out. Everything below is Airflow's own REST API, and each step has a button in the UI.

# %%
lab.pools.set("api_mail_shared", 4)
run = lab.trigger("blast", conf={"users": 20, "campaigns": 10})
this_run = f"/dags/blast/dagRuns/{run.tries.run_id[0]}"
mapped_rows("blast")

# %% [markdown]
# **First, pause the DAG.** That changes one row, so it is quick however large the run is. The scheduler passes over a paused DAG's runs, and makes no new ones. The tasks that are running
# go on, and `run.step()` lets them finish.

# %% anchor="pause-the-dag"
lab.rest("PATCH", "/dags/blast", json={"is_paused": True})
run.step()
mapped_rows("blast")

# %% [markdown]
# Their slots are free, and nothing has taken them. The emergency is over, and you have time to note which emails went out.
#
# **Then fail the run, and delete it.** The order matters.

# %% anchor="delete-the-run"
print("delete while running:", lab.rest("DELETE", this_run).status_code)
print("mark as failed:      ", lab.rest("PATCH", this_run, json={"state": "failed"}).status_code)
print("  rows:", mapped_rows("blast"))
print("delete:              ", lab.rest("DELETE", this_run).status_code)

left = lab.sql("SELECT count(*) FROM task_instance WHERE run_id = %s", [this_run.split("/")[-1]])
print("  rows:", left["count"].item())

# %% [markdown]
# **Unpause only when the DAG has been repaired.** Here it has not, but the lab needs it again.

# %%
lab.rest("PATCH", "/dags/blast", json={"is_paused": False}).json()["is_paused"]

# %% [markdown]
# A run marked as failed keeps its rows, which is why it is deleted too. Never **clear** the run, which asks for all of it again. And think before you delete a scheduled run: the scheduler may then see its interval as not yet run.
#
# **If the scheduler is still expanding,** as on Friday, there are no rows to see, and marking the run as failed hangs, because the scheduler has it locked. Pause the DAG, and then **restart the
# scheduler**. Its transaction is rolled back, the new scheduler passes over the paused DAG, and the rows never come to exist.
#
# ## 8. The real 100,000
#
# **Warning.** With `FULL_SIZE = True` in the first cell, the next cell does what marketing did. It stops your scheduler for a quarter of an hour or more, and needs 1.4 GiB of memory on top of the usual.
# You can interrupt it at any moment. Either way, the lab then kills the scheduler, deletes the run with SQL, and starts the scheduler again.

# %%
if FULL_SIZE:
    lab.pools.set("api_mail_shared", 0)
    friday = {"users": 1000, "campaigns": 100}
    print(lab.measure_expansion("blast", canary="canary", conf=friday, timeout=3 * 3600))
    print("afterwards, the canary:", lab.run("canary").state)
else:
    print("Not run: FULL_SIZE is off.")

# %% [markdown]
# This is what one such run showed, with Airflow 3.3.2 on an otherwise idle machine with 2 cores. Memory and the table were sampled every 15 seconds.
#
# | | Extrapolated from its own section 2 | Measured at 100,000 |
# |---|---|---|
# | Time to expand | 12 minutes | 15 minutes (925 s) |
# | Longest gap between heartbeats | the same | 930 s |
# | The canary's wait | the same | 962 s |
# | The scheduler's memory | | from 0.2 to 1.6 GiB |
# | `task_instance`, with its indexes | | from 2 to 102 MiB |
#
# The straight line was right to within a few minutes, which is about how much it moves from one run to the next. It said nothing about memory: the scheduler holds every new row as an object until it commits. Under a memory limit of 1 GiB, it would have been killed
# on the way, and its successor would have started again. Through all of it, `count(*)` showed not one new row, and the pool was closed, so not one email was sent.
#
# # Take to production
#
# - **Read two arguments to `expand` as a multiplication sign,** and ask in review what the product will be next year.
# - **Make only the pairs that you want:** combine them in a task, or let the database join them.
# - **Batch** until a task does at least a minute of work. Hundreds of task instances are ordinary. Thousands need a reason.
# - **Cap the product:** in the file for literal lists, and in the task that builds a run-time list. Fail, and never truncate.
# - **Give every mapped task a pool.** It protects the workers and the resource, though not the scheduler.
# - **Leave `max_map_length` alone,** or lower it. With one list of pairs, it is a second cap for free.
# - **Alert on the age of the scheduler's heartbeat, and run a canary.**
#
# ```python
# MAX_BATCHES = 400  # today: 100 campaigns × 2 batches of 500 users
#
#
# @task
# def batches():
#     wanted = plan_batches(size=500)  # a join in the database; returns ranges of ids
#     if len(wanted) > MAX_BATCHES:
#         raise AirflowFailException(f"{len(wanted)} batches, and the cap is {MAX_BATCHES}")
#     return wanted
#
#
# @task(pool="api_mail_shared", max_active_tis_per_dag=8)
# def send(campaign, first_id, last_id): ...
#
#
# send.expand_kwargs(batches())
# ```
#
# **How this lab differs from your installation.** Postgres is on the same machine here. Each row takes several round trips to it, so a database across a network makes the expansion slower. By Airflow's source,
# a second scheduler would go on serving the other DAGs, since it skips a run that is locked. That was not run here.
#
# **On Airflow 2,** by its source, the upstream task's supervisor may do the expansion instead of the scheduler, because of `[scheduler] schedule_after_task_execution`. The rows are as many, so the caps still matter. That was not measured here.
