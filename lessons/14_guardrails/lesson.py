# %% [markdown]
# # 14 · Guardrails
#
# **Tuesday, 14:00.** The post-mortem of marketing's 100,000 emails has reached its action items, and someone writes *be more careful in review*. That change had two reviewers. Both knew that
# `expand` multiplies, and both read past it.
#
# People are poor at noticing the same thing every day, and programs are good at it. This lab uses [`dag-guardrails`](../guardrails/README.md), a small package that comes with the course and installs in your own Airflow: 2.10 or later, on Python 3.11 or later. It has
# one set of rules, which you can apply from the command line, from pytest, or inside Airflow itself.
#
# **Core: 45 minutes.** You will:
#
# - find out how many of this course's incidents it would have stopped;
# - keep the pools in a file, and check each change to it against every DAG;
# - allow a product that you do mean;
# - have Airflow refuse a DAG of 100,000 tasks before it has a single row.
#
# **Going further: 20 minutes.** A cap for lists that exist only at run time, and what no check before the run can see.

# %%
import json

import pandas as pd

import labkit

lab = labkit.start("guardrails")

# Each pool's slots, and what one slot is.
POOLS = {
    "api_billing_shared": (5, "One request in flight. This does not limit the rate."),
    "api_inventory_shared": (8, "One of the API's 8 workers. Give the API no second pool."),
    "api_mail_shared": (16, "One request to the mail API"),
    "api_supplier_shared": (2, "One of the supplier's 2 sessions"),
    "compute_workers_light": (16, "One short task that uses only a worker process"),
    "postgres_analytics_shared": (6, "One connection"),
    "postgres_users_shared": (4, "One connection"),
    "warehouse_shop_etl": (4, "One of the warehouse's 4 nodes"),
    "warehouse_shop_read": (16, "One statement of under a minute"),
}
SLOTS = {name: slots for name, (slots, _) in POOLS.items()}


def pools_file(**changes):
    """Copperpot's pools, as `airflow pools export` writes them."""
    pools = {
        name: {
            "slots": changes.get(name, slots),
            "description": description,
            # On these resources, the work goes on while its task is deferred.
            "include_deferred": name.startswith(("api_inventory", "warehouse")),
        }
        for name, (slots, description) in POOLS.items()
    }
    return json.dumps(pools, indent=4)


# What sections 4 to 6 put in Airflow's folder `config`.
POLICY = {
    "pools.json": pools_file(),
    "airflow_local_settings.py": """
from pathlib import Path

import dag_guardrails

dag_policy = dag_guardrails.make_policy(pools=Path(__file__).with_name("pools.json"), max_expand=10)
""",
}

# %% [markdown]
# ## 1. What it would have stopped
#
# `lab.inherited` gives the faulty DAG of each exercise in the earlier labs. `lab.guardrails.run` puts files in an empty folder, and runs a command there, as your CI would in a fresh checkout. It
# uses no running Airflow and no database. Begin with the DAGs of two labs.

# %%
repository = {f"dags/{path}": text for path, text in lab.inherited(*range(1, 12)).items()}
repository["pools.json"] = pools_file()

result = lab.guardrails.run(
    "dag-guardrails check dags/01_pools dags/08_expand --pools pools.json", files=repository
)
print(result.stdout)
print("exit code:", result.returncode)

# %% [markdown]
# An **error** says that something will or can go wrong, and fails the command. A **warning** is a convention or a doubt, and fails it only with `--strict`. The misspelt pool, which in lab 01 left a task waiting in
# silence, took a few seconds to find.
#
# The command does not read the text of a file. It has Airflow load the file, and looks at the tasks that come out, so it sees through `default_args`, loops and factories. The price is that **it runs each
# file's top-level code**, as Airflow would. Treat it as you treat a test suite, and give it no code that you would not run.
#
# The last line also counts the files that failed to load. No rule has seen their DAGs, so **such a file fails the command,** whichever rules you ignore. Only a waiver in that file changes this.
#
# Lab 07 divided the inventory API in another way: 3 exports of 2 API workers each, and 2 slots for all other calls. That pool beside a shared pool of 8 would allow 14 API workers, and the limit is 8.
# So the next cell checks lab 07's DAGs against a pools file of their own.
#
# **Predict.** Labs 01 to 11 handed you 25 faulty DAGs. How many of them have an error?
#
# <details><summary>Answer</summary>
#
# Seven.
#
# </details>

# %% anchor="rules-tally"
divided = json.loads(pools_file(api_inventory_shared=2))
divided["api_inventory_exports"] = {"slots": 3, "description": "One export, or 2 API workers"}
lab_07 = {path: text for path, text in repository.items() if path.startswith("dags/07_")}
other_labs = {path: text for path, text in repository.items() if path not in lab_07}

findings = []
for files in [other_labs, lab_07 | {"pools.json": json.dumps(divided)}]:
    command = "dag-guardrails check dags --pools pools.json --format json"
    findings += json.loads(lab.guardrails.run(command, files=files).stdout)["findings"]
errors = pd.DataFrame(findings).query("severity == 'error'")

dags = pd.DataFrame({"file": [path for path in repository if path.startswith("dags/")]})
dags["lab"] = dags.file.str.split("/").str[1].str.replace("_", " ")
dags["stopped"] = dags.file.isin(errors.file)
tally = pd.crosstab(dags.lab, dags.stopped).set_axis(["let through", "stopped"], axis=1)

print(errors.groupby("file").rule.agg(lambda rules: ", ".join(sorted(set(rules)))).to_string())
lab.plot(
    tally[["stopped", "let through"]].add_prefix("faulty DAGs "),
    title=f"The rules stop {dags.stopped.sum()} of {len(dags)} faulty DAGs, and none in labs 02 to 06",
)

# %% [markdown]
# The seven have something in common: the DAG contradicts the pools file, or is wrong whatever it talks to. Most of the others are wrong about **something outside Airflow**: how many nodes a warehouse
# has, which write is safe to repeat, how long a query may take. No rule knows that.
#
# So the guardrails do not replace review. They do its mechanical part, so that the reviewer has time to ask about the resource.
#
# ## 2. Pools in a file, under review
#
# Lab 01 put the pools in a file that each deployment imports. That makes a resize a change like any other, and the command can compare it with every DAG. Here is one of them. An export keeps 2 of the inventory
# API's workers busy, and a recount all 8. Exercise 1 uses this DAG too.

# %%
# %%dag stock_night
from airflow.providers.http.operators.http import HttpOperator
from airflow.sdk import dag, task

API = {"http_conn_id": "inventory_api", "pool": "api_inventory_shared"}


@dag
def stock_night():
    @task(pool="compute_workers_light")
    def sign_off():
        print("Stock is up to date.")

    exports = HttpOperator.partial(
        task_id="export", method="GET", pool_slots=2, deferrable=True, **API
    ).expand(endpoint=[f"/exports/2026-03-0{day}" for day in range(1, 7)])
    recount = HttpOperator(task_id="recount", endpoint="/recount", pool_slots=8, **API)
    exports >> recount >> sign_off()


stock_night()

# %% [markdown]
# The API has had a slow week. A colleague proposes to take its pool from 8 slots to 6, in a change of one line that touches no DAG.
#
# **Predict.** What does that do, apart from making the night a little longer?
#
# <details><summary>Answer</summary>
#
# The recount will never run again, and nothing will fail. It needs 8 slots at once.
#
# </details>

# %% anchor="shrink-strands-task"
proposal = {"pools.json": pools_file(api_inventory_shared=6)}
result = lab.guardrails.run(
    "dag-guardrails check dags/stock_night.py --pools pools.json", files=proposal
)
print(result.stdout)

# %% [markdown]
# The error is in a file that the change did not touch. So **check the whole folder on every change**, and not only the files that differ.
#
# ## Exercise 1: the pools file
#
# This file was exported from an old installation, and has been edited by hand since. Correct it for `stock_night`, which you may not change.
#
# - **The command finds no error.**
# - **With these pools, a real run keeps no more than 8 of the API's workers busy,** and can use all 8.
# - **Airflow can import the file,** and it has no second pool for that API.

# %% starter="the_pools_file"
my_pools = """{
    "api_inventory_shared": {"slots": 6, "description": "One slot is one of the API's 8 workers"},
    "compute_worker_light": {"slots": 16, "description": "Short tasks that use only a worker"}
}"""

# %% [markdown] proof="the_pools_file"
# As inherited, it fails its check:

# %% proof="the_pools_file"
lab.check("the_pools_file", answer=my_pools, force=True)

# %% [markdown] answer="the_pools_file"
# A file with no `include_deferred` imports as `false`, so the exports would give up their slots as soon as they had begun (lab 07).

# %% answer="the_pools_file"
my_pools = """{
    "api_inventory_shared": {
        "slots": 8,
        "description": "One slot is one of the API's 8 workers",
        "include_deferred": true
    },
    "compute_workers_light": {"slots": 16, "description": "Short tasks that use only a worker"}
}"""

# %% passes="the_pools_file"
lab.check("the_pools_file", answer=my_pools)

# %%
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("the_pools_file")
# lab.solution("the_pools_file")

# %% [markdown]
# ## 3. When you do mean it
#
# A rule that allows no exception gets switched off. So an intended case is waived in a comment beside the code, with a reason, which the reviewer sees and the next reader finds:
#
# ```python
# # guardrails: allow RULE for TASK -- REASON
# ```
#
# The cap on a mapping is 1,024 by default. From here on it is 10, so that a matrix which breaks it runs in seconds. This DAG has two, and one waiver.

# %%
# %%dag matrices
from airflow.sdk import dag, task

VERSIONS = ["3.11", "3.12", "3.13"]
REGIONS = ["eu", "us", "uk", "ca"]


@dag(default_args={"pool": "compute_workers_light"})
def matrices():
    @task
    def smoke_test(version, region):
        print(version, region)

    # guardrails: allow expand-too-large for smoke_test -- We support every version everywhere.
    smoke_test.expand(version=VERSIONS, region=REGIONS)
    smoke_test.override(task_id="load_test").expand(version=VERSIONS, region=REGIONS)


matrices()

# %%
print(lab.guardrails.run("dag-guardrails check dags/matrices.py --max-expand 10").stdout)

# %% [markdown]
# Only `load_test` is reported. A waiver without a reason, or for a rule that does not exist, stops the command. Note that a waiver has no size: if the matrix grows to 3 × 4,000, it is still waived. Where that
# could happen, also state the number in the file, as in section 5 of lab 08.
#
# ## Exercise 2: narrow the waiver
#
# The command has nothing to say about this file. But with each release, every regional manager gets an email about every region, and not just their own. The first manager has the first region, and so on.
#
# - **`smoke_test` still runs for all 12 combinations,** and the command finds no error with `--max-expand 10`.
# - **Each manager gets one email,** after the tests. No other task has more than 10 instances.
# - **The next oversized task that is added to this file is caught,** whatever its name.

# %% starter="narrow_the_waiver"
lab.pools.set("api_mail_shared", 16)
lab.pools.set("compute_workers_light", 16)

# %% starter="narrow_the_waiver"
# %%dag release
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task

# guardrails: allow expand-too-large -- We support every version everywhere.
VERSIONS = ["3.11", "3.12", "3.13"]
REGIONS = ["eu", "us", "uk", "ca"]
MANAGERS = [1, 2, 3, 4]


@dag
def release():
    @task(pool="compute_workers_light")
    def smoke_test(version, region):
        print(version, region)

    @task(pool="api_mail_shared")
    def announce(manager, region):
        HttpHook("POST", "mail_api").run(f"/campaigns/release_{region}", json={"users": [manager]})

    tests = smoke_test.expand(version=VERSIONS, region=REGIONS)
    tests >> announce.expand(manager=MANAGERS, region=REGIONS)


release()

# %% [markdown] proof="narrow_the_waiver"
# As inherited, it fails its check:

# %% proof="narrow_the_waiver" anchor="broad-waiver"
lab.check("narrow_the_waiver", force=True)

# %% [markdown] answer="narrow_the_waiver"
# With `for smoke_test`, the command reports `announce`, as it should have done all along. That one needs a fix, and not a second waiver.

# %% answer="narrow_the_waiver"
# %%dag release
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task

VERSIONS = ["3.11", "3.12", "3.13"]
REGIONS = ["eu", "us", "uk", "ca"]
MANAGERS = [1, 2, 3, 4]


@dag
def release():
    @task(pool="compute_workers_light")
    def smoke_test(version, region):
        print(version, region)

    @task(pool="api_mail_shared")
    def announce(manager, region):
        HttpHook("POST", "mail_api").run(f"/campaigns/release_{region}", json={"users": [manager]})

    # guardrails: allow expand-too-large for smoke_test -- We support every version everywhere.
    tests = smoke_test.expand(version=VERSIONS, region=REGIONS)
    pairs = [{"manager": m, "region": r} for m, r in zip(MANAGERS, REGIONS, strict=True)]
    tests >> announce.expand_kwargs(pairs)


release()

# %% passes="narrow_the_waiver"
lab.check("narrow_the_waiver")

# %%
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("narrow_the_waiver")
# print(lab.guardrails.run("dag-guardrails check dags/release.py --max-expand 10").stdout)
# lab.solution("narrow_the_waiver")

# %% [markdown]
# ## 4. Have Airflow refuse it
#
# CI sees only what goes through CI. A **cluster policy** is a function that Airflow itself calls on each DAG that it loads, however the file got there. If the function raises, the DAG
# is not loaded, and the message becomes an import error. Airflow looks for it in `airflow_local_settings.py`, under the name `dag_policy`. The set-up cell has that file, in `POLICY`.
#
# First, an Airflow with no policy and one old DAG. It has worked for years: its lists are short, though nothing in the file says so.

# %%
lab.services.configure({})
lab.dag_folder.clear()

# %%
# %%dag old_faithful
from airflow.sdk import dag, task


@dag(default_args={"pool": "compute_workers_light"})
def old_faithful():
    @task
    def shops():
        return ["eu", "us"]

    @task
    def report(shop, period):
        print(shop, period)

    report.expand(shop=shops(), period=["day", "week"])


old_faithful()

# %% [markdown]
# `lab.guardrails.install` puts the files in `$AIRFLOW_HOME/config`, and restarts the DAG processor and the scheduler, which read that folder only as they start.
#
# **Predict.** `old_faithful` is already loaded, and its file does not change. What becomes of it?
#
# <details><summary>Answer</summary>
#
# It stops. Its file is parsed again like any other, and is refused. Airflow marks the DAG as stale, and a stale DAG gets no more runs.
#
# </details>

# %% anchor="policy-stops-old-dag"
lab.guardrails.install(POLICY)

STATE = "SELECT is_stale, has_import_errors FROM dag WHERE dag_id = 'old_faithful'"
lab.watch(lambda: lab.sql(STATE).iloc[0].to_dict(), until=lambda dag: dag["has_import_errors"])
print(lab.sql("SELECT stacktrace FROM import_error").stacktrace.item())
lab.sql(STATE)

# %% [markdown]
# You know that there are two shops. The rule knows only that a list from a task can have 1,024 items.
#
# **A policy is a deployment to every DAG at once.** Get the command to pass on the whole folder first, and only then install the policy, with the same settings.
#
# Now for marketing's DAG, with its lists written in the file. `max_map_length` does not see such lists, and one press of *Trigger* would make all the rows.

# %%
# %%dag blast --show-error
from airflow.sdk import dag, task


@dag
def blast():
    @task(pool="api_mail_shared")
    def send(user, campaign):
        print(user, campaign)

    send.expand(user=list(range(1000)), campaign=[f"offer_{n}" for n in range(100)])


blast()

# %%
for table in ["dag", "serialized_dag", "dag_run", "task_instance"]:
    rows = lab.sql(f"SELECT count(*) FROM {table} WHERE dag_id = 'blast'")["count"].item()
    print(f"rows in {table}: {rows}")
print("GET /dags/blast:", lab.rest("GET", "/dags/blast").status_code)

# %% [markdown]
# In lab 08, that many task instances stopped the scheduler for 15 minutes. Here there is no DAG to trigger, and its author finds the arithmetic among the UI's import errors. The call is in
# `airflow.dag_processing.dagbag:DagBag.bag_dag`, which comes before anything is stored.
#
# The policy accepts the same waivers as the command. It lets warnings pass, unless its settings say `strict`. It sees one DAG at a time, after its file has been imported.
# So only the command finds a request that a file makes as it is imported (`top-level-network`, lab 09), or two DAGs with one id (`duplicate-dag-id`).
#
# It stays until `lab.services.configure({})`, or any set-up cell, so take it out before you go back to section 3.
#
# That is the core. If you stop here, read **Take to production** at the end first.
#
# # Going further
#
# ## 5. A list that exists only at run time
#
# The rule `expand-unbounded` asks for one list in place of two. No check can know how long that list will be, so the task that builds it has to. `capped` reads up to a limit, and fails the task if there is
# more. It never cuts a list short, and it does not build the rest.

# %%
lab.guardrails.install(POLICY)
lab.pools.set("api_mail_shared", 16)
lab.pools.set("compute_workers_light", 16)

# %%
# %%dag capped_blast
from itertools import product

from airflow.sdk import dag, task
from dag_guardrails import capped


@dag(default_args={"pool": "compute_workers_light", "retries": 3})
def capped_blast():
    @task
    def pairs():
        wanted = product(range(1000), [f"offer_{n}" for n in range(100)])
        return capped(({"user": user, "campaign": offer} for user, offer in wanted), 200)

    @task(pool="api_mail_shared")
    def send(user, campaign):
        print(user, campaign)

    send.expand_kwargs(pairs())


capped_blast()

# %% anchor="capped-list"
run = lab.run("capped_blast")

print(run.errors.error.item())
run.tries[["task_id", "map_index", "try_number", "state"]]

# %% [markdown]
# The policy accepted the file, and the run failed in its first task, with no mapped row. There was no second try in spite of `retries=3`, since the list would be no shorter.
#
# ## 6. What no check can see
#
# The next DAG is correct, the file has the right size for its pool, and the policy is on. But during last week's incident somebody raised the pool in the UI, and nothing has been deployed since.
#
# **Predict.** Does the policy object?
#
# <details><summary>Answer</summary>
#
# No. It reads the file, and the file still says 8.
#
# </details>

# %%
lab.guardrails.install(POLICY)
lab.pools.set("api_inventory_shared", 32)

# %%
# %%dag stock_exports
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def stock_exports():
    @task(pool="api_inventory_shared", pool_slots=2)
    def export(day):
        HttpHook("GET", "inventory_api").run(f"/exports/2026-03-0{day}")

    export.expand(day=list(range(1, 9)))


stock_exports()

# %%
run = lab.run("stock_exports")

print("the run:", run.state)
print("the API's workers that were wanted at once:", run.peak_load)
run.timeline(limit=8, title="Every rule is met, and the API gets twice the load that it can take")

# %% [markdown]
# This one has a fix: compare the live pools with the file, on a schedule. `GET /api/v2/pools` has what you need.

# %% anchor="pool-drift"
live = lab.pools.table().slots.to_frame("live")
live.join(pd.Series(SLOTS, name="filed"), how="inner").query("live != filed")

# %% [markdown]
# The others need a measurement, which is why most of this course was one.
#
# | No check before the run sees | Because | What does | Lab |
# |---|---|---|---|
# | A pool of the wrong size, or a task in the wrong pool | it does not know what a task talks to, or what that can take | the resource's own record | 01–04 |
# | Two pools that together overload one resource | it does not know which resource a pool stands for | adding them up in review | 02, 07 |
# | Too many requests a minute | a pool counts tasks, and not what they do | a count of 429s | 05 |
# | A write that is not safe to repeat | that is inside the task | a test that runs it twice | 05, 10 |
# | A queue that no worker serves, or a dead service | CI can check a queue's name, but not that its workers are running | an alert | 11, 12 |
#
# The last cell takes the policy out again.

# %%
lab.services.configure({})

# %% [markdown]
# # Take to production
#
# - **Start with the command, on the whole folder.** Fix or waive each error. Leave the warnings for later, and add `--strict` to the command in CI when they are gone.
# - **Keep the pools file beside the DAGs,** import it at each deployment, and say in each description where the number comes from.
# - **Add up the pools of each resource** when you combine files, such as those of labs 01 and 07. The command does not.
# - **Run the check in CI,** with the packages and the Airflow settings of production. It uses your `dagbag_import_timeout`, safe mode and `[sensors] default_timeout`.
# - **Read the summary.** It names each file that did not load, even if that is waived. Give such a file what it reads, through `AIRFLOW_VAR_…` and `AIRFLOW_CONN_…`.
# - **Then install the policy,** and alert on import errors (lab 12), because that is all that a refusal leaves.
# - **Keep `strict` out of the policy's settings.** A closed pool is a warning, so closing one in the file would make a strict policy refuse every DAG that uses it.
# - **Waive one task at a time,** with a reason that can stop being true.
#
# ```toml
# # pyproject.toml
# [tool.dag-guardrails]
# pools = "pools.json"
# max-expand = 500
# ```
#
# ```python
# # tests/test_dags.py
# import dag_guardrails
#
#
# def test_the_guardrails():
#     dag_guardrails.assert_clean("dags")
# ```
#
# [The package's manual](../guardrails/README.md) has every rule and setting, and says how a policy reaches a managed Airflow.
#
# **How this lab differs from your installation.** The cap is 10, which is far too small for real work. The package is copied into `config`, where you would install it with pip, on every component that reads DAG files.
#
# **On Airflow 2,** the same rules and the same policy work on 2.10 and 2.11, where the package's tests also run. One rule differs: there, `execution_timeout` does bound a deferred sensor.
