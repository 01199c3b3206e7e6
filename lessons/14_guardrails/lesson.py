# %% [markdown]
# # 14 · Guardrails
#
# **Tuesday, 14:00.** The team is writing the post-mortem of marketing's 100,000 emails. Someone proposes the action item
# *be more careful in review*. But that change had two reviewers. Both knew that `expand` multiplies its lists, and neither saw the mistake.
#
# A program can repeat such a check on every change. This lab uses [`dag-guardrails`](../guardrails/README.md), a small package that comes with the course.
# You can install it in your own Airflow: version 2.10 or later, on Python 3.11 or later. You can apply
# its rules from the command line, from pytest, or inside Airflow.
#
# **Core: 45 minutes.** You will:
#
# - run the rules on the faulty DAGs of the earlier labs;
# - start to use the rules in a repository that already breaks them;
# - check a change to the pools file, and make an exception to a rule;
# - apply the rules inside Airflow, with a cluster policy.
#
# **Going further: 10 minutes.** Limit a list that exists only at run time, and test the policy after a change in the UI.
#
# The set-up cell also defines Copperpot's pools, the command's settings, and the policy for section 4.

# %%
import json

import pandas as pd

import labkit

lab = labkit.start("guardrails")

# Each pool's size, and what one slot stands for.
POOLS = {
    "api_billing_shared": (5, "One request in flight. This does not limit the rate."),
    "api_inventory_shared": (8, "One of the 8 API workers. Do not add a second pool for this API."),
    "api_mail_shared": (16, "One request to the mail API"),
    "api_supplier_shared": (2, "One of the supplier's 2 sessions"),
    "compute_workers_light": (16, "One short task that uses only a worker process"),
    "postgres_analytics_shared": (6, "One connection"),
    "postgres_users_shared": (4, "One connection"),
    "warehouse_shop_etl": (4, "One of the warehouse's 4 nodes"),
    "warehouse_shop_read": (16, "One statement that takes less than a minute"),
}
SLOTS = {name: slots for name, (slots, _) in POOLS.items()}


def pools_file(**changes):
    """Copperpot's pools, in the format of `airflow pools export`."""
    pools = {
        name: {
            "slots": changes.get(name, slots),
            "description": description,
            # On these resources, the work continues while its task is deferred.
            "include_deferred": name.startswith(("api_inventory", "warehouse")),
        }
        for name, (slots, description) in POOLS.items()
    }
    return json.dumps(pools, indent=4)


# The rule unstable-dag loads every file twice. Ignoring it makes the command faster.
SETTINGS = {
    "pools.json": pools_file(),
    "pyproject.toml": """
[tool.dag-guardrails]
pools = "pools.json"
ignore = ["unstable-dag"]
""",
}

# The files that sections 4 to 6 put in Airflow's folder `config`.
POLICY = {
    "pools.json": pools_file(),
    "airflow_local_settings.py": """
from pathlib import Path

import dag_guardrails

dag_policy = dag_guardrails.make_policy(pools=Path(__file__).with_name("pools.json"), max_expand=10)
""",
}

# %% helper=true
# Helper: defines reported_tasks(), which lists the tasks in a report. Run it. You need not read it.
import re


def reported_tasks(result):
    if result.returncode not in (0, 1) or "error    import-error" in result.stdout:
        return None
    tasks = set(re.findall(r"(?m)^ {4}dags/\S+ +\w+\.(\S+)$", result.stdout))
    return " and ".join(sorted(tasks)) or "none"


# %% [markdown]
# ## 1. How many faults do the rules find?
#
# `lab.inherited` returns the faulty DAG of each exercise in the earlier labs. `lab.guardrails.run` puts files in an empty folder and runs a command there,
# as your CI does in a new checkout. The command needs no running Airflow and no database. Begin with the DAGs of two labs.

# %%
repository = {f"dags/{path}": text for path, text in lab.inherited(*range(1, 12)).items()}
repository["pools.json"] = pools_file()

result = lab.guardrails.run(
    "dag-guardrails check dags/01_pools dags/08_expand --pools pools.json", files=repository
)
print(result.stdout)
print("exit code:", result.returncode)

# %% [markdown]
# The report begins with a summary, which has a count for each rule. An **error** means that something will or can go wrong, and it fails the command.
# A **warning** is about a convention or a possible problem. It fails the command only with `--strict`.
#
# In lab 01, the misspelt pool blocked a task, and Airflow showed no error. The command found it in seconds.
#
# The command loads each file with Airflow, and inspects the resulting tasks. So it sees settings from
# `default_args`, and tasks from loops and factory functions. Like Airflow, **it runs the top-level code of each file**. Use it only on code that you trust.
#
# The report only counts `implicit-pool`, because most tasks break that rule in a repository with few pools. `--show` lists every finding of a rule,
# and `explain` says why the rule exists.

# %% anchor="show-and-explain"
command = "dag-guardrails check dags/01_pools/restock.py --show implicit-pool"
print(lab.guardrails.run(command, files=repository | SETTINGS).stdout, end="\n\n")
print(lab.guardrails.run("dag-guardrails explain implicit-pool").stdout)

# %% [markdown]
# Now check labs 01 to 11, with all the default rules. The helper `check_all_labs` returns the rules that each file breaks. It leaves out the two conventions, `implicit-pool` and `pool-name`.
#
# Lab 07 gets its own pools file, because it has two pools for the inventory API. One allows 3 exports, which keep 6 API workers busy.
# The shared pool has the other 2. With the usual shared pool of 8, the total would be 14 API workers, and the limit is 8.


# %% helper=true
# Helper: defines check_all_labs() and plot_by_lab(). Run it. You need not read it.
def check_all_labs():
    divided = json.loads(pools_file(api_inventory_shared=2))
    divided["api_inventory_exports"] = {"slots": 3, "description": "One export, or 2 API workers"}
    lab_07 = {path: text for path, text in repository.items() if path.startswith("dags/07_")}
    other_labs = {path: text for path, text in repository.items() if path not in lab_07}

    paths = sorted(path for path in repository if path.startswith("dags/"))
    found = {severity: {path: set() for path in paths} for severity in ["error", "warning"]}
    for files in [other_labs, lab_07 | {"pools.json": json.dumps(divided)}]:
        command = "dag-guardrails check dags --pools pools.json --format json"
        for finding in json.loads(lab.guardrails.run(command, files=files).stdout)["findings"]:
            if finding["rule"] not in ("implicit-pool", "pool-name"):
                found[finding["severity"]][finding["file"]].add(finding["rule"])
    return pd.DataFrame(found).map(lambda rules: ", ".join(sorted(rules)))


def plot_by_lab(broken):
    error, warning = broken.error != "", broken.warning != ""
    table = pd.DataFrame(
        {
            "DAGs with an error": error,
            "DAGs with only a warning": warning & ~error,
            "DAGs with neither": ~warning & ~error,
        }
    )
    lab.plot(
        table.groupby(lambda path: path.split("/")[1].replace("_", " ")).sum(),
        title=f"The rules report an error in {error.sum()} of {len(error)} faulty DAGs",
    )


# %%
lab.predict("faults_found")

# %% anchor="rules-tally"
broken = check_all_labs()

for severity, rules in broken.items():
    print(f"{severity}s:", rules[rules != ""].to_string(), sep="\n")
plot_by_lab(broken)
lab.explain("faults_found", (broken.error != "").sum())

# %% [markdown] explains="faults_found"
# The plot shows no error at all in labs 02 to 06. The faults there depend on facts such as these: how many nodes a warehouse has, which write is
# idempotent, and how long a query may take. No rule knows those facts. So the rules do not replace a review.
#
# Read the warnings too. Four more DAGs have only a warning, and in three of them it names the exercise's fault. `morning_import` has a sensor that holds its slot.
# `nightly_sync` and lab 01's `reorder` map tasks with no pool. `reconcile_days` does that too, but its exercise was about a query that does not stop.
#
# The rules about schedules and runs find nothing here. Labs 16 to 19 show the faults that those rules are for.

# %% [markdown]
# ## 2. Adopt the rules with a baseline
#
# A repository that has grown for years usually fails its first run, as this one did. In CI, every change would then fail until all the old faults were fixed.
# But without the check, nothing stops new faults.
#
# A **baseline** is a file of findings that you accept for now. `--update-baseline` writes it. Do that for the same repository, without lab 07 and its separate pools.
# Each run has a new folder, so `lab.guardrails.read` fetches the file for the next run. At work, you commit it.

# %% anchor="write-baseline"
grown = {f"dags/{path}": text for path, text in lab.inherited(*range(1, 7), *range(8, 12)).items()}
grown |= SETTINGS
CHECK = "dag-guardrails check dags --baseline baseline.json"

result = lab.guardrails.run(f"{CHECK} --update-baseline", files=grown)
print(result.stdout)
print("exit code:", result.returncode)

grown["baseline.json"] = lab.guardrails.read("baseline.json")
accepted = pd.DataFrame(json.loads(grown["baseline.json"])["accepted"]).fillna("")
print(accepted.query("severity == 'error'")[["rule", "file", "task_id"]].to_string(index=False))

# %% [markdown] folded=true
# The command passes, but the faults are still there. So read the accepted errors, and plan their fixes.
#
# The summary names one file that did not load, because the command blocked its read of a Connection. That gave two entries, and no other rule has checked its DAG.
# **Such a file fails the command, unless you accept or waive that failure.**

# %% [markdown]
# Now a colleague makes three changes to `stocktake.py` in one commit.

# %%
lab.predict("after_the_baseline")

# %% anchor="baseline-commit"
path = "dags/01_pools/stocktake.py"
# 1. A new comment moves every line down.
text = "# Owner: the stock team\n\n" + grown[path]
# 2. The pool of look_up is now spelt correctly.
text = text.replace('"api_inventory_share"', '"api_inventory_shared"')
# 3. The new task spot_check is a copy of recount.
text = text.replace("recount()]", 'recount(), recount.override(task_id="spot_check")()]')

result = lab.guardrails.run(CHECK, files=grown | {path: text})
print(result.stdout)
print("exit code:", result.returncode)
lab.explain("after_the_baseline", reported_tasks(result))

# %% [markdown] explains="after_the_baseline"
# The summary also lists the entry of `look_up`, which no longer applies. That does not fail the command. But remove the entry, or the baseline would accept the same fault again.
#
# `--update-baseline` removes such entries, **and it also accepts every new finding.** So fix `spot_check` first, and review each line that a commit adds to the baseline. Never use that option in CI.

# %% [markdown]
# ## 3. Review a change to the pools file
#
# Lab 01 put the [pools](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/pools.html) in a file that each deployment imports.
# A resize is then a normal change in your repository, and CI can check it.
#
# The next DAG calls the inventory API. An export keeps 2 API workers busy, and a recount keeps all 8 busy. Exercise 1 uses the same DAG.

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
# The API has been slow this week. A colleague proposes to shrink its pool from 8 slots to 6. The change is one line in the pools file.

# %%
lab.predict("smaller_pool")

# %% anchor="shrink-strands-task"
proposal = SETTINGS | {"pools.json": pools_file(api_inventory_shared=6)}
result = lab.guardrails.run("dag-guardrails check dags/stock_night.py", files=proposal)
print(result.stdout)
lab.explain("smaller_pool", reported_tasks(result))

# %% [markdown] explains="smaller_pool"
# The error is in a file that the change did not touch. So **check the whole DAG folder on every change**, and not only the changed files.

# %% [markdown]
# ## Exercise 1: the pools file
#
# This file was exported from an old installation, and then edited by hand. Correct it for `stock_night`. You may not change the DAG.
#
# - **The command finds no error.**
# - **With these pools, a real run keeps at most 8 API workers busy,** and can use all 8.
# - **Airflow can import the file,** and the file has no second pool for the inventory API.

# %% starter="the_pools_file"
my_pools = """{
    "api_inventory_shared": {"slots": 6, "description": "One slot is one of the API's 8 workers"},
    "compute_worker_light": {"slots": 16, "description": "Short tasks that use only a worker"}
}"""

# %% [markdown] proof="the_pools_file"
# The starter fails the check:

# %% proof="the_pools_file"
lab.check("the_pools_file", answer=my_pools, force=True)

# %% [markdown] answer="the_pools_file"
# The API's pool needs 8 slots, and the name of the compute pool was misspelt. The API's pool also needs `include_deferred`.
# A missing `include_deferred` is imported as `false`. Each export would then release its slots when it defers, while its call continues (lab 07).

# %% answer="the_pools_file"
my_pools = """{
    "api_inventory_shared": {
        "slots": 8,
        "description": "One slot is one of the 8 API workers",
        "include_deferred": true
    },
    "compute_workers_light": {"slots": 16, "description": "One short task in a worker process"}
}"""

# %% passes="the_pools_file"
lab.check("the_pools_file", answer=my_pools)

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("the_pools_file")
# lab.solution("the_pools_file")

# %% [markdown]
# ## Exercise 2: narrow the waiver
#
# Some DAGs break a rule on purpose. A **waiver** is a comment in the DAG file that allows that. It must give a reason, for the reviewer and for later readers:
#
# ```python
# # guardrails: allow RULE for TASK -- REASON
# ```
#
# **Use a waiver for something that is intended, and the baseline for a fault that you have not fixed yet.** A waiver stays beside the code. The baseline has no reasons, and should become empty.
#
# The rule `expand-too-large` limits the task instances of one mapped task. This *cap* is 1,024 by default. The rest of this lab uses a cap of 10, so that
# a task above the cap still runs in seconds. Neither a waiver nor a baseline has a size limit. So if the lists can grow, add your own limit to the DAG file (lab 08, section 5).
#
# The command reports nothing for the next file. But at each release, every regional manager gets an email about every region.
# Each manager should get an email only about their own region. The first manager has the first region, and so on.
#
# - **`smoke_test` still runs for all 12 combinations,** and the command finds no error with `--max-expand 10`.
# - **Each manager gets one email,** after the tests. No task except `smoke_test` has more than 10 instances.
# - **If someone adds a task above the cap to this file, the command reports it,** whatever its name.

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
# The starter fails the check:

# %% proof="narrow_the_waiver" anchor="broad-waiver"
lab.check("narrow_the_waiver", force=True)

# %% [markdown] answer="narrow_the_waiver"
# Add `for smoke_test` to the waiver. The command then reports `announce`, which the old waiver was hiding.
# `announce` is a real mistake, so fix it. Do not add a second waiver.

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
# For help, remove the # from one of these lines and run the cell.
# lab.hint("narrow_the_waiver")
# print(lab.guardrails.run("dag-guardrails check dags/release.py --max-expand 10").stdout)
# lab.solution("narrow_the_waiver")

# %% [markdown]
# ## 4. Apply the rules inside Airflow
#
# CI checks only the files that go through CI. A [**cluster policy**](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/cluster-policies.html)
# is a function that Airflow itself calls on a DAG, however its file was deployed. The function can refuse the DAG by raising an exception.
# Airflow looks for the function in `airflow_local_settings.py`, under the name `dag_policy`. The set-up cell has that file, in `POLICY`.
#
# Begin with an Airflow that has no policy, and one old DAG. This DAG has worked for years. It maps over two lists, and one of them exists only at run time.
# That breaks the rule `expand-unbounded`.

# %%
lab.services.configure({})
lab.dag_folder.clear()

# %%
# %%dag shop_report
from airflow.sdk import dag, task


@dag(default_args={"pool": "compute_workers_light"})
def shop_report():
    @task
    def shops():
        return ["eu", "us"]

    @task
    def report(shop, period):
        print(shop, period)

    report.expand(shop=shops(), period=["day", "week"])


shop_report()

# %% [markdown]
# `lab.guardrails.install` puts the policy's files in `$AIRFLOW_HOME/config`. It then restarts the DAG processor and the scheduler, because they load the policy only when they start.
# The helper `status_of` waits for the new DAG processor, and prints what Airflow's database says about a DAG.


# %% helper=true
# Helper: defines status_of(), which prints a DAG's status. Run it. You need not read it.
def status_of(dag_id):
    query = """
        SELECT is_stale, has_import_errors, has_import_errors OR last_parsed_time > (
            SELECT max(start_date) FROM job WHERE job_type = 'DagProcessorJob'
        ) AS parsed
        FROM dag WHERE dag_id = %s"""

    def read():
        return lab.sql(query, [dag_id]).iloc[0].to_dict()

    row = lab.watch(read, until=lambda dag: dag["parsed"]).iloc[-1]
    status = f"is_stale={row.is_stale}, has_import_errors={row.has_import_errors}"
    print(*lab.sql("SELECT stacktrace FROM import_error").stacktrace, status, sep="\n")
    return status


# %%
lab.predict("existing_dag")

# %% anchor="policy-stops-old-dag"
lab.guardrails.install(POLICY)

lab.explain("existing_dag", status_of("shop_report"))

# %% [markdown] explains="existing_dag"
# You know that there are only two shops. The rule knows only that a list from a task can have up to 1,024 items.
#
# **A new policy affects every DAG at once.** First make the command pass on the whole DAG folder. Then install the policy, with the same settings.
# If those settings name a `baseline`, the policy also accepts its findings, so the old DAGs continue to run.

# %% [markdown]
# ### Marketing's DAG
#
# This version of marketing's DAG has its lists in the file. `max_map_length` does not limit such lists, so one click on *Trigger* would create 100,000 task instances.
# Save the file, and count the DAG's rows in Airflow's database.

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

# %% [markdown] folded=true
# In lab 08, expanding that many task instances stopped the scheduler for 15 minutes. Here there is no DAG to trigger. Airflow calls the policy in
# `airflow.dag_processing.dagbag:DagBag.bag_dag`, before it stores anything.
#
# The policy accepts the same waivers as the command. It ignores warnings, unless its settings have `strict`. It gets one DAG at a time, after the file has been imported.
# So only the command finds a network request during the import (`top-level-network`, lab 09), or a fault that involves a second DAG, such as `duplicate-dag-id`.
#
# By default the policy applies the rules about pools, sensors and the size of a mapping. It applies a newer rule only if `select` or `extend-select` names it.
# So an upgrade of the package adds no rule that could stop a DAG.

# %% [markdown]
# ### Find it with Airflow's own tools
#
# Look for the policy's messages in the UI. The next cell prints the UI's address.
#
# 1. Open the UI's **Home** page. If there is a red **Dag Import Errors** button, choose it.
# 2. Choose a file to read its error. `AirflowClusterPolicyViolation` means that a policy refused the DAG.
#
# The CLI's command for this is `airflow dags list-import-errors`. The second cell below uses the REST API.

# %%
lab.ui()

# %%
import_errors = lab.rest("GET", "/importErrors").json()["import_errors"]
print("files with an import error:", sorted(each["filename"] for each in import_errors))
print("DAGs in the list:", [each["dag_id"] for each in lab.rest("GET", "/dags").json()["dags"]])

# %% [markdown] folded=true
# ![The UI's list of import errors has blast.py and shop_report.py. The error of blast.py names the rule expand-too-large.](../lessons/14_guardrails/images/import_errors.png)
#
# The error tells the author which rule was broken, and how to fix the DAG. `shop_report` has disappeared from the list of DAGs, because that list leaves out stale DAGs.
# No task failed, so no failure callback ran. The import error is the only sign of the problem.

# %% [markdown]
# The policy stays installed until you run `lab.services.configure({})` or any set-up cell. Remove it before you return to an earlier section.
#
# This is the end of the core. If you stop here, first read **Take to production**, at the end.
#
# # Going further
#
# ## 5. A list that exists only at run time
#
# The rule `expand-unbounded` tells you to map over one list instead of two. A check before the run cannot know the length of that list, so the task that builds the list must check its length.
#
# The function `dag_guardrails.capped` does that. It reads items up to a limit, and fails the task if there are more. It never returns a shortened list, and it does not build the remaining items.

# %%
lab.guardrails.install(POLICY)
lab.pools.set("api_mail_shared", 16)
lab.pools.set("compute_workers_light", 16)

# %%
# %%dag capped_blast
from datetime import timedelta
from itertools import product

from airflow.sdk import dag, task
from dag_guardrails import capped


@dag(default_args={"pool": "compute_workers_light"})
def capped_blast():
    @task(retries=3, retry_delay=timedelta(seconds=1))
    def pairs():
        wanted = product(range(1000), [f"offer_{n}" for n in range(100)])
        return capped(({"user": user, "campaign": offer} for user, offer in wanted), 200)

    @task(pool="api_mail_shared")
    def send(user, campaign):
        print(user, campaign)

    send.expand_kwargs(pairs())


capped_blast()

# %%
lab.predict("tries_of_pairs")

# %% anchor="capped-list"
run = lab.run("capped_blast")

print(*run.errors.error, sep="\n")
print(run.tries[["task_id", "map_index", "try_number", "state"]].to_string(index=False))
lab.explain("tries_of_pairs", (run.tries.task_id == "pairs").sum())

# %% [markdown] explains="tries_of_pairs"
# The policy accepted the file, and the run failed in its first task. `send` was never expanded: it has one row, with `map_index` -1.

# %% [markdown]
# ## 6. A pool that was resized in the UI
#
# The policy is installed, and the pools file has the correct size for the inventory API: 8 slots. But during last week's incident,
# someone raised that pool to 32 in the UI. Nobody has run `airflow pools import` since then. Now you add a new DAG.

# %%
lab.guardrails.install(POLICY)
lab.pools.set("api_inventory_shared", 32)

# %%
lab.predict("resized_pool")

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

print("the run is:", run.state)
run.timeline(limit=8)
lab.explain("resized_pool", run.peak_load)

# %% [markdown] explains="resized_pool"
# The DAG follows every rule and the run succeeds, but the load is twice the API's limit. To detect this, regularly compare Airflow's pools with the file.

# %% [markdown]
# The next cell compares the file with the *live* pools, which are those in Airflow's database. At work, read the live pools from `GET /api/v2/pools`.

# %% anchor="pool-drift"
live = lab.pools.table().slots.to_frame("live")
live.join(pd.Series(SLOTS, name="in_file"), how="inner").query("live != in_file")

# %% [markdown] folded=true
# The live pool has 32 slots, and the file says 8. A check before the run misses this difference, and also the faults below. To find most of them, you need a measurement.
#
# | Fault | Why the check misses it | What finds it | Lab |
# |---|---|---|---|
# | A pool of the wrong size, or a task in the wrong pool | It does not know which resource a task uses, or that resource's capacity. | The resource's own log | 01–04 |
# | Two pools that together overload one resource | It does not know which resource a pool stands for. | A reviewer who adds up the pools | 02, 07 |
# | Too many requests in a minute | A pool counts tasks, not their requests. | A count of 429 responses | 05 |
# | A write that is not idempotent | The write is inside the task's code. | A test that runs the task twice | 05, 10 |
# | A queue with no Celery worker, or a dead service | CI can check a queue's name, but not that its Celery workers are running. | An alert | 11, 12 |

# %% [markdown]
# The last cell removes the policy.

# %%
lab.services.configure({})

# %% [markdown] folded=true
# # Take to production
#
# - **Adopt the command in one commit,** on the whole DAG folder. Read the errors, write a baseline, and commit it with the settings. Then fix the accepted faults, errors first.
#   With `--strict`, a new warning also fails.
# - **Keep the pools file beside the DAGs,** and import it in each deployment. Say in each description where the size comes from.
# - **Add up the pools of each resource** when you combine pools files, such as those of labs 01 and 07. The command does not do this.
# - **Run the command in CI,** with the same packages and Airflow settings as production. It uses your `dagbag_import_timeout`, safe mode and `[sensors] default_timeout`.
#   Airflow's docs describe [other tests for DAGs](https://airflow.apache.org/docs/apache-airflow/stable/best-practices.html#testing-a-dag).
# - **Make every file load before you write the baseline.** The summary names each file that did not. If a file reads a Variable or a Connection, give Airflow's export to `--variables` or `--connections`.
#   The DAG is then checked, and the read is still reported. Replace the passwords before you commit an export.
# - **Then install the policy,** and alert on import errors (lab 12). An import error is the only sign that the policy refused a DAG.
#   Give it your settings with `make_policy(config=…)`, and deploy the baseline too. A policy that cannot read its files refuses every DAG.
#   If a run of such a DAG stops making progress, [dag-triage](../triage/README.md) reports the stale DAG.
# - **Do not set `strict` in the policy's settings.** A closed pool (0 slots) causes a warning. If you closed a pool in the file, a strict policy would refuse every DAG that uses that pool.
# - **Waive one task at a time.** Give a specific reason, so that a later reader can tell whether it is still true.
#
# ```toml
# # pyproject.toml
# [tool.dag-guardrails]
# pools = "pools.json"
# baseline = "baseline.json"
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
# [The package's manual](../guardrails/README.md) lists every rule and setting, and explains how to install a policy on a managed Airflow.
#
# **How this lab differs from your installation.** The cap of 10 is much too small for real work. This lab copies the package into `config`.
# You would install it with pip, on every component that reads DAG files.
#
# **On Airflow 2,** the command and the policy work on 2.10 and 2.11. The rules follow that version's behaviour: for example, `execution_timeout` does limit a deferred sensor there.
# Before an upgrade, add `--extend-select changes-on-airflow-3`. It reports DAGs that will still load, but behave differently (lab 13).
