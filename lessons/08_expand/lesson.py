# %% [markdown]
# # 08 · Large mapped tasks
#
# **Friday, 10:05.** You are paged because a finance report is late. Several things changed this morning. One of them
# is marketing's new DAG, which ends with this line:
#
# ```python
# send.expand(user=users(), campaign=campaigns())
# ```
#
# The DAG was tested with 3 users and 4 campaigns. Today it has 1,000 users and 100 campaigns. Marketing says that
# their DAG cannot affect finance, because it has its own pool. You must find out whether that is true.
#
# **Core: 45 minutes.** You will:
#
# - count the task instances of a mapped task, and measure what they cost;
# - test what a pool and `max_map_length` do to a large mapped task;
# - find a large mapped task in Airflow's UI and REST API;
# - create only the task instances that you need.
#
# **Going further: 40 minutes.** Add your own size limit, map a task group, stop a run that is too large, and write a DAG from an empty cell.
#
# Keep `FULL_SIZE = False` for now. Section 8 explains it.

# %% tags=["parameters"]
USERS = [10, 40, 120]  # the numbers of users in section 2
FULL_SIZE = False

# %%
import pandas as pd

import labkit

lab = labkit.start("expand")

# %% helper=true
# Helper: defines the functions that read and plot this lab's results. Run it. You need not read it.
import re


def mapped_rows(dag_id):
    """The mapped task instances of a DAG's latest run, by state."""
    query = """
        SELECT coalesce(state, 'none') AS state, count(*) FROM task_instance
        WHERE dag_id = %(dag)s AND map_index >= 0
          AND run_id = (SELECT max(run_id) FROM dag_run WHERE dag_id = %(dag)s)
        GROUP BY 1 ORDER BY 1"""
    return dict(lab.sql(query, {"dag": dag_id}).to_numpy())


def show_growth(growth):
    """Prints and plots the results of `lab.measure_expansion`, one row for each size."""
    last = growth.iloc[-1]
    print("rows:", growth.rows.astype(int).tolist())
    print("at the largest size, for at least 90% of the expansion:")
    print("  there was no heartbeat:", last.heartbeat_gap > 0.9 * last.expansion)
    print("  the canary waited:     ", last.canary_delay > 0.9 * last.expansion)
    labels = ["time to expand (s)", "longest heartbeat gap (s)", "the canary's wait (s)"]
    lab.plot(
        growth.set_index("rows").set_axis(labels, axis=1),
        title=f"At {last.rows:,.0f} rows, the expansion took {last.expansion:.1f} s "
        f"and the canary waited {last.canary_delay:.1f} s",
    )


def extrapolate(measured, users, campaigns):
    """Assumes that every row takes the same time."""
    per_row, rows = measured.expansion / measured.rows, users * campaigns
    print(f"measured:     {1000 * per_row:.1f} ms a row, at {measured.rows:,.0f} rows")
    print(f"extrapolated: {rows * per_row / 60:.0f} minutes for {rows:,} rows")
    print(f"extrapolated: a heartbeat age of 30 s at {30 / per_row:,.0f} rows")


def error_codes(run):
    """The codes with which the API server refused a list, from the logs of the failed tasks."""
    return sorted(set(re.findall(r"unmappable_\w+", " ".join(run.errors.error))))


def import_error(dag_id):
    """The name of the exception in the import error of a DAG's file, or an empty string."""
    for error in lab.rest("GET", "/importErrors").json()["import_errors"]:
        if error["filename"] == f"{dag_id}.py":
            names = re.findall(r"(?m)^(?:[\w.]+\.)?(\w+): ", error["stack_trace"])
            return names[-1] if names else "another error"
    return ""


def count_instances(dag_id):
    """Runs a DAG as far as it can go, and counts its mapped task instances."""
    run = lab.run(dag_id)
    count = sum(mapped_rows(dag_id).values())
    run.stop()
    return count


# %% [markdown]
# This is marketing's DAG, `blast`. The lengths of its two lists are parameters. The mail API is a mock, and sends no real mail.
#
# The file also has a *canary*: a small DAG that shows whether Airflow still runs other work. It has one task, in
# another pool. Sections 1 to 4, 7 and 8 need this cell.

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
    def say_hello():
        print("Hello.")

    say_hello()


blast()
canary()

# %% [markdown]
# ## 1. How many task instances?
#
# Start with the size that marketing tested. The helper `mapped_rows` counts the mapped task instances of a DAG's latest run, by state.

# %%
lab.predict("instances_of_send")

# %% anchor="lists-multiply"
lab.pools.set("api_mail_shared", 16)
run = lab.run("blast")

print("task instances:", mapped_rows("blast"))
print("emails:", pd.crosstab(run.emails.user, run.emails.campaign), sep="\n")
lab.explain("instances_of_send", sum(mapped_rows("blast").values()))

# %% [markdown] explains="instances_of_send"
# This is called a *cross product*, or Cartesian product. The table shows that each user got each campaign once. Airflow created all 12 task instances before it ran the first one. See
# [Dynamic Task Mapping](https://airflow.apache.org/docs/apache-airflow/stable/authoring-and-scheduling/dynamic-task-mapping.html).
#
# The grid in Airflow's UI shows all the instances of a mapped task as one square. So the grid looks the same when their number grows.
# To see the number, follow the link **Open in Airflow** and click the square of `send`. The number is on the tab **Task Instances**.
#
# ![The grid has one square for the mapped task send. The task's page shows that it has 12 task instances.](../lessons/08_expand/images/mapped_task.png)

# %% [markdown]
# ## 2. What does an expansion cost?
#
# Each task instance is a row in the table `task_instance`. The step that creates the rows of a mapped task is called *expansion*.
# To measure only this step, close the pool: give it 0 slots. Then no email is sent.
#
# `lab.measure_expansion` starts a run of `blast`, and triggers the canary when both lists are ready. It measures:
#
# - how long the expansion takes;
# - how long the canary waits for its task to start;
# - the longest gap between two *heartbeats* of the scheduler. A heartbeat is a timestamp that the scheduler writes, normally every 5 seconds.
#
# The helper `show_growth` prints and plots them. At the default sizes, the experiment takes up to a minute.

# %%
lab.predict("canary_and_closed_pool")

# %% anchor="expansion-stalls"
lab.pools.set("api_mail_shared", 0)
growth = pd.DataFrame(
    lab.measure_expansion("blast", canary="canary", conf={"users": users, "campaigns": 10})
    for users in USERS
)
largest = growth.iloc[-1]

show_growth(growth)
lab.explain("canary_and_closed_pool", largest.canary_delay / largest.expansion)

# %% [markdown] explains="canary_and_closed_pool"
# In the plot, the time to expand grows with the number of rows, and the canary's wait grows with it. The heartbeat gap
# is never below its normal 5 seconds, so a short expansion does not change it.
#
# `airflow.models.taskmap:TaskMap.expand_mapped_task` creates the rows one at a time, inside the scheduler's loop and in
# one transaction. Until the transaction ends, the scheduler queues no task of any DAG and writes no heartbeat. Nobody else can see the new rows.
#
# This happened on Friday. Every DAG stopped, and no task was running. The UI said that the scheduler was not running,
# but its process was using 100% of a core. The last tasks that succeeded were the two that return marketing's lists.

# %% [markdown]
# ### Extrapolate to Friday's size
#
# The helper `extrapolate` assumes that every row takes the same time. Only the first line of the output is measured.

# %% tags=["nbval-ignore-output"]
extrapolate(largest, users=1000, campaigns=100)

# %% [markdown] folded=true
# The *heartbeat age* is the time since the last heartbeat. Airflow reports the scheduler as unhealthy when this age is above `[scheduler] scheduler_health_check_threshold`,
# by default 30 seconds. A *liveness probe*, such as that of Kubernetes, may then restart the scheduler. The restart does not help.
# Postgres rolls the transaction back, and the new scheduler begins the same expansion from the first row.

# %% [markdown]
# ## 3. What happens when the instances run?
#
# Now open the pool, with 128 slots. The cell starts two runs of `blast`, each with 8 users and 5 campaigns, and then the canary.
# The lab holds each call to the mail API: the call gets no response yet. This simulates a slow mail server.

# %%
lab.predict("calls_in_flight")
lab.predict("canary_and_open_pool")

# %% anchor="mapping-takes-workers"
lab.pools.set("api_mail_shared", 128)
run = lab.trigger("blast", "blast", "canary", conf={"users": 8, "campaigns": 5})
canary = run.tries.query("dag_id == 'canary'")

lab.explain("calls_in_flight", run.in_flight)
lab.explain("canary_and_open_pool", canary.start.notna().any())

# %% [markdown]
# ### Find it with Airflow's own tools
#
# The calls are still held. At work, ask these three questions when DAGs are late.
#
# | Question | In the UI | In the REST API, under `/api/v2` |
# |---|---|---|
# | Is the scheduler healthy? | The home page, under **Health**. | `/monitor/health` |
# | Which tasks are running? | **Dags**, then **Task Instances**. Filter by the state. | `/dags/~/dagRuns/~/taskInstances?state=running` |
# | How large is a mapped task? | Open the run, and choose the task. Read the number on the tab **Task Instances**. | `total_entries` in the task's `listMapped` |
#
# The next cell asks the REST API. In a path, `~` means all DAGs or all runs. You can also try the UI, but on a small machine it can be very slow while the calls are held.

# %%
lab.ui()
health = lab.rest("GET", "/monitor/health").json()
running = lab.rest("GET", "/dags/~/dagRuns/~/taskInstances", params={"state": "running"}).json()
run_id = run.tries.query("dag_id == 'blast'").run_id.iloc[0]
mapped = lab.rest("GET", f"/dags/blast/dagRuns/{run_id}/taskInstances/send/listMapped").json()

print("scheduler:", health["scheduler"]["status"])
print("running:", running["total_entries"], {each["dag_id"] for each in running["task_instances"]})
print("instances of `send` in one run:", mapped["total_entries"])

# %% [markdown] folded=true
# The scheduler is healthy, and the number of running tasks equals `parallelism`. All of them belong to `blast`. So `blast` has
# taken every worker process.
#
# During a long expansion, the answers are different. The scheduler is unhealthy, few or no tasks are running, and the new rows
# are not visible yet. Then look for a run whose latest successful task returns a list for a mapped task. See
# [Checking Airflow Health Status](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/logging-monitoring/check-health.html).

# %% [markdown]
# `lab.why` names the limits that make each task wait, with one row for each limit. At work, [dag-triage](../triage/README.md) does this through the REST API.

# %% tags=["nbval-ignore-output"]
lab.why(run)

# %% [markdown]
# ### The same runs with a small pool
#
# This cell starts the same three runs with a pool of 4 slots.

# %%
run.stop()
lab.pools.set("api_mail_shared", 4)
run = lab.trigger("blast", "blast", "canary", conf={"users": 8, "campaigns": 5})

print("calls in flight:", run.in_flight)
print("the canary:     ", run.tries.query("dag_id == 'canary'").state.item())
print("rows of `send`: ", (run.tries.task_id == "send").sum())
run.stop()

# %% [markdown] folded=true
# The canary succeeds, because the pool leaves worker processes free. But there are as many rows as before.
# **A pool limits how many task instances run. It does not limit how many exist.** The same is true of `max_active_tis_per_dag`.
# The scheduler checks both limits when it queues a task instance, which is after the expansion. So even the closed pool of section 2 did not protect the scheduler.

# %% [markdown]
# ## 4. What does `max_map_length` limit?
#
# Airflow has a setting for the size of a mapped task, `[core] max_map_length`. Its default is 1,024. The next run has
# 1,025 users and one campaign. The helper `error_codes` reads the logs of any task that fails.

# %%
lab.predict("long_list")

# %% anchor="list-too-long"
run = lab.run("blast", conf={"users": 1025, "campaigns": 1})
failed = sorted(set(run.tries.query("state == 'failed'").task_id))

print("states:", run.tries.groupby("task_id").state.first().to_dict())
print("error codes:", error_codes(run))
lab.explain("long_list", ", ".join(failed) or "no task")

# %% [markdown] explains="long_list"
# The API server checks the length when a task returns a list for a mapped task, in
# `airflow.api_fastapi.execution_api.routes.xcoms:set_xcom`. It does not check the length of:
#
# - the product of two lists. At its default sizes, section 2 created 1,200 rows with no error. Even 1,024 × 1,024 is allowed;
# - a list that is written in the DAG file;
# - the collected results of another mapped task.
#
# The exercises below turn two lists into one list of pairs. Airflow checks that list, so it fails at 1,025 pairs, even if
# you have decided that 5,000 are acceptable. You can raise `max_map_length`, but only for the whole installation, and section 2
# showed the cost. It is better to put many pairs in one task instance.

# %% [markdown]
# ### Send in batches
#
# A *batch* is a group of items that one task instance handles. This DAG sends 10 campaigns to 120 users, in batches of up
# to 500 users. The mail API accepts many users in one call. If your API accepts only one, use a loop inside the task.
#
# `expand_kwargs` takes one list of dictionaries, and creates one task instance for each dictionary.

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

print("task instances:  ", mapped_rows("batched_blast"))
print("emails:          ", len(run.emails))
print("different emails:", len(run.emails.drop_duplicates()))

# %% [markdown] folded=true
# Ten task instances sent all 1,200 emails. Friday's 100,000 emails would need 200 task instances.
#
# A retry repeats the whole batch, so make the task idempotent, as in lab 05. Also, the list of batches is stored in XCom. If the
# list is large, pass ranges of ids, and let each task instance read its own users.

# %% [markdown]
# ## Exercise 1: only the pairs
#
# A recommendation model has chosen campaigns for users who have stopped buying. It gives the DAG `win_back` two lists of the same length.
# The first user gets the first campaign, the second user gets the second campaign, and so on. A user or a campaign can occur
# more than once, but a pair cannot. Fix the DAG:
#
# - **It sends one email for each chosen pair, and no other email.**
# - **It creates no task instance for any other pair.**
#
# You can use `expand_kwargs`. The result of a task also has a method `zip`, which pairs it with the result of another task.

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
# The starter fails the check:

# %% proof="only_the_pairs" anchor="unwanted-pairs"
lab.check("only_the_pairs", force=True)

# %% [markdown] answer="only_the_pairs"
# One task combines the two lists into a list of pairs, and `send` is mapped over that list. If `send` takes a pair as its
# argument, `send.expand(pair=users().zip(campaigns()))` also works, with no new task.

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
# For help, remove the # from one of these lines and run the cell.
# lab.hint("only_the_pairs")
# lab.check("only_the_pairs", force=True).run.emails
# lab.solution("only_the_pairs")

# %% [markdown]
# ## Exercise 2: join upstream
#
# The DAG `newsletter` gets a list of users and a list of campaigns. A user gets a campaign only if the user has subscribed to it,
# and has not cancelled. The subscriptions are in the database `users`:

# %%
lab.sql(
    "SELECT * FROM subscriptions WHERE customer_id BETWEEN 7 AND 10 ORDER BY 1, 2", database="users"
)

# %% [markdown]
# The DAG sends the right emails. But most of its task instances query the database, and then have nothing to send. Fix the DAG:
#
# - **It sends the same emails.**
# - **It creates no task instance for a pair that gets no email.**
#
# `PostgresHook.get_records` returns all the rows of a query. A list that you pass as a parameter becomes an array, as in `customer_id = ANY(%s)`.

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
# The starter fails the check:

# %% proof="join_upstream"
lab.check("join_upstream", force=True)

# %% [markdown] answer="join_upstream"
# One query joins both lists to the subscriptions, and returns only the pairs that get an email. Because of `ORDER BY`, each map
# index gets the same pair again if you clear the run.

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
# For help, remove the # from one of these lines and run the cell.
# lab.hint("join_upstream")
# lab.check("join_upstream", force=True).run.tries
# lab.solution("join_upstream")

# %% [markdown]
# This is the end of the core. If you stop here, go to **Take to production** and the **Quiz**, at the end of the lab.
#
# # Going further
#
# ## 5. Add your own size limit
#
# Sometimes you do want to map over two lists. For example, you test each supported version of Python in each environment. In that case,
# calculate the number of task instances in the DAG file, where a reviewer can see it. Raise an error if the number is above a *cap*: the largest number that you accept.
#
# In this file, someone has just added a fourth environment. `--show-error` prints an import error, if there is one.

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

# %% [markdown] folded=true
# This error is intended, so you do not need to correct the cell. An import error costs very little. It creates no run and no row, and any test that imports the file finds it. Lists that are
# written in the file need this cap most. `max_map_length` does not check them, and Airflow creates their rows together with the run.

# %% [markdown]
# Marketing's lists come from tasks. The next file uses the same kind of cap on such a list. The helper `import_error` returns the
# name of the exception that Airflow recorded for a file, if any.

# %%
lab.predict("cap_on_a_result")

# %% anchor="no-length-at-parse"
# %%dag capped_users --show-error
from airflow.sdk import dag, task

CAP = 2


@dag
def capped_users():
    @task
    def users():
        return [1, 2, 3]

    if len(users()) > CAP:
        raise ValueError(f"There are more than {CAP} users")


capped_users()

# %%
lab.explain("cap_on_a_result", import_error("capped_users") or "no error")

# %% [markdown] explains="cap_on_a_result"
# The reference is an `XComArg`. Each run will have its own result, but all the runs use the same parsed DAG. So no length is known when the file is parsed.
#
# Do not query the database at the top of the file to get the length. That query would run at every parse. Put the cap in a task.

# %% [markdown]
# ## Exercise 3: fix the cap
#
# The DAG `announce` must send every campaign to every user. Its author added a cap, but the cap does not work. Fix the DAG:
#
# - **With up to 12 pairs, it sends all the emails.**
# - **With more than 12 pairs, the run fails.** It creates no mapped task instance, and sends no email.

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
# The starter fails the check:

# %% proof="cap_the_product"
lab.check("cap_the_product", force=True)

# %% [markdown] answer="cap_the_product"
# The starter checks each list alone, as `max_map_length` does. One task must see both lists, and `send` must be downstream of
# that task. Here, `send` is mapped over the list that the task returns.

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
# For help, remove the # from one of these lines and run the cell.
# lab.hint("cap_the_product")
# lab.check("cap_the_product", force=True).run.tries
# lab.solution("cap_the_product")

# %% [markdown]
# ## 6. Task groups
#
# You can also map a task group. In this DAG, a group is mapped over the users, and a task inside the group is mapped over the
# campaigns. The helper `count_instances` runs a DAG, and counts its mapped task instances.

# %%
lab.predict("map_inside_a_group")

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

# %%
lab.explain("map_inside_a_group", import_error("nested") or count_instances("nested"))

# %% [markdown]
# ### A group with two arguments
#
# In this DAG, the group gets both lists, and has three tasks. The pool is closed, so none of them runs.

# %%
lab.predict("group_of_three")

# %%
# %%dag grouped --show-error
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
lab.explain("group_of_three", import_error("grouped") or count_instances("grouped"))

# %% [markdown]
# ## 7. Stop a run that is too large
#
# This cell starts a run that you will stop while it is sending emails. The steps below use Airflow's own REST API. You can also do each step in the UI.

# %%
lab.pools.set("api_mail_shared", 4)
run = lab.trigger("blast", conf={"users": 20, "campaigns": 10})
this_run = f"/dags/blast/dagRuns/{run.tries.run_id[0]}"
mapped_rows("blast")

# %% [markdown]
# **First, pause the DAG.** This changes one row, so it is quick for a run of any size. The scheduler ignores the runs of a paused DAG,
# and creates no new runs. Tasks that are already running continue. Here, `run.step()` lets them finish.

# %% anchor="pause-the-dag"
lab.rest("PATCH", "/dags/blast", json={"is_paused": True})
run.step()
mapped_rows("blast")

# %% [markdown]
# Those tasks have finished. Their pool slots are free, but no other task instance has started. Now you have time to record which emails were sent.
#
# **Then mark the run as failed, and delete it.** The cell first tries to delete the run while it is running, to show why you need this order.

# %% anchor="delete-the-run"
print("delete while running:", lab.rest("DELETE", this_run).status_code)
print("mark as failed:      ", lab.rest("PATCH", this_run, json={"state": "failed"}).status_code)
print("  rows:", mapped_rows("blast"))
print("delete:              ", lab.rest("DELETE", this_run).status_code)

left = lab.sql("SELECT count(*) FROM task_instance WHERE run_id = %s", [this_run.split("/")[-1]])
print("  rows:", left["count"].item())

# %% [markdown]
# While the run is running, Airflow refuses to delete it, with HTTP status 409. When you mark the run as failed, its waiting task instances
# become `skipped`. Their rows remain, so delete the run too.
#
# - Never **clear** the run. That runs all its task instances again.
# - Be careful when you delete a run that the DAG's schedule created. The scheduler may then create a new run for the same interval.
#
# **Unpause the DAG only after it is fixed.** This DAG is not fixed, but the lab needs it again.

# %%
lab.rest("PATCH", "/dags/blast", json={"is_paused": False}).json()["is_paused"]

# %% [markdown] folded=true
# ### If the expansion has not ended
#
# This was the situation on Friday. You cannot see any new rows. A request to mark the run as failed hangs, because the scheduler has locked the run.
#
# Pause the DAG, and then **restart the scheduler**. Postgres rolls back the transaction, and the new scheduler ignores the paused DAG.
# So the rows are never created.

# %% [markdown]
# ## 8. Friday's run at full size
#
# **Warning.** With `FULL_SIZE = True` in the first cell, the next cell runs marketing's DAG with Friday's lists. That takes
# 15 minutes or more, and needs 1.4 GiB of extra memory. Do not run other labs during that time.
#
# You can interrupt the cell at any time. When the cell ends or is interrupted, the lab kills the scheduler, deletes the run with SQL, and starts the scheduler again.

# %%
if FULL_SIZE:
    lab.pools.set("api_mail_shared", 0)
    friday = {"users": 1000, "campaigns": 100}
    print(lab.measure_expansion("blast", canary="canary", conf=friday, timeout=3 * 3600))
    print("afterwards, the canary:", lab.run("canary").state)
else:
    print("Not run: FULL_SIZE is off.")

# %% [markdown] folded=true
# ### The results of one such run
#
# The run used Airflow 3.3.2, on a machine with 2 cores and no other load. The memory and the size of the table were read every 15 seconds.
#
# | | Extrapolated from section 2 on that machine | Measured at 100,000 rows |
# |---|---|---|
# | Time to expand | 12 minutes | 15 minutes (925 s) |
# | Longest heartbeat gap | 12 minutes | 930 s |
# | The canary's wait | 12 minutes | 962 s |
# | The scheduler's memory | | from 0.2 to 1.6 GiB |
# | `task_instance`, with its indexes | | from 2 to 102 MiB |
#
# The extrapolation was right to within a few minutes. It varies by about that much from one run to the next.
#
# The extrapolation did not predict the memory. The scheduler keeps every new row as an object until it commits. With a memory
# limit of 1 GiB, the scheduler would have been killed before the end, and the next scheduler would have begun the expansion again.
#
# During the whole expansion, `count(*)` showed no new row. The pool was closed, so no email was sent.

# %% [markdown]
# ## Exercise 4: write the DAG yourself
#
# Write the DAG `spring_sale`, which sends every campaign to every user exactly once. The limits are small, to keep the check short.
#
# - **Parameters:** `users` is a list of ids, and `campaigns` is a list of names. Give each a default.
# - **The call:** `HttpHook("POST", "mail_api").run(f"/campaigns/{campaign}", json={"users": users})`.
# - **Batches:** a call has at most **5 users**. Make as few calls as possible, each in its own task instance.
# - **Cap:** if the lists need more than **6 calls**, the run fails. It creates no mapped task instance, and sends no email.
# - **Concurrency:** the calls use the pool `api_mail_shared`. No call waits while that pool has a free slot.
#
# The check gives the pool 3 slots. It runs your DAG twice with lists that need too many calls, and once with lists that need exactly 6.

# %% starter="map_from_scratch"
# Replace this comment with your DAG. The first line of the cell must be: %%dag spring_sale

# %% [markdown] proof="map_from_scratch"
# This DAG has a typical mistake. It stays within the cap by dropping batches, so some users get no email and the run still succeeds.

# %% proof="map_from_scratch"
# %%dag spring_sale
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task

BATCH, CAP = 5, 6


@dag(params={"users": [1, 2], "campaigns": ["kettles", "pans"]})
def spring_sale():
    @task
    def batches(params):
        users = params["users"]
        return [
            {"campaign": campaign, "users": users[start : start + BATCH]}
            for campaign in params["campaigns"]
            for start in range(0, len(users), BATCH)
        ][:CAP]

    @task(pool="api_mail_shared")
    def send(campaign, users):
        HttpHook("POST", "mail_api").run(f"/campaigns/{campaign}", json={"users": users})

    send.expand_kwargs(batches())


spring_sale()

# %% proof="map_from_scratch"
lab.check("map_from_scratch", force=True)

# %% [markdown] answer="map_from_scratch"
# One task builds the batches, and fails if there are too many. `send` is mapped over that one list, and uses the pool.

# %% answer="map_from_scratch"
# %%dag spring_sale
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task
from airflow.sdk.exceptions import AirflowFailException

BATCH, CAP = 5, 6


@dag(params={"users": [1, 2], "campaigns": ["kettles", "pans"]})
def spring_sale():
    @task
    def batches(params):
        users = params["users"]
        wanted = [
            {"campaign": campaign, "users": users[start : start + BATCH]}
            for campaign in params["campaigns"]
            for start in range(0, len(users), BATCH)
        ]
        if len(wanted) > CAP:
            raise AirflowFailException(f"{len(wanted)} batches, and the cap is {CAP}")
        return wanted

    @task(pool="api_mail_shared")
    def send(campaign, users):
        HttpHook("POST", "mail_api").run(f"/campaigns/{campaign}", json={"users": users})

    send.expand_kwargs(batches())


spring_sale()

# %% passes="map_from_scratch"
lab.check("map_from_scratch")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("map_from_scratch")
# lab.check("map_from_scratch", force=True).run.tries
# lab.solution("map_from_scratch")

# %% [markdown] folded=true
# # Take to production
#
# - **When `expand` has two arguments, multiply their lengths.** In a code review, ask how large the product will be next year.
# - **Create only the pairs that you need.** Combine the lists in a task, or join them in the database.
# - **Use batches,** so that each task instance does at least a minute of work. Hundreds of task instances are normal. Create thousands only if you have a good reason.
# - **Cap the product.** For lists that are written in the file, put the cap in the file. For other lists, put it in the task that builds
#   the list. If the size is above the cap, raise an error. Never shorten the list.
# - **Give every mapped task a pool.** The pool protects the worker processes and the resource. It does not protect the scheduler.
# - **Do not raise `max_map_length`.** You can lower it. If you map over one list of pairs, this setting is a second cap.
# - **Alert on the scheduler's heartbeat age, and run a canary.**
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
# **How this lab differs from your installation.** Here, Postgres is on the same machine as the scheduler. Each row needs several round
# trips to the database, so the expansion is slower across a network. According to Airflow's source, a second scheduler would continue to
# serve the other DAGs, because it skips a locked run. This lab did not test that. See
# [Scheduler](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/scheduler.html).
#
# **On Airflow 2,** according to its source, the supervisor of the upstream task may do the expansion instead of the scheduler. The cause is
# `[scheduler] schedule_after_task_execution`. The number of rows is the same, so you still need the caps. This lab did not measure that.

# %% [markdown]
# # Quiz
#
# These five questions end part 2 of the course. Each applies a result from labs 06 to 08 to a new situation.

# %%
lab.quiz()
