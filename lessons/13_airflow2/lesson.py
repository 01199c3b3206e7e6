# %% [markdown]
# # 13 · Airflow 2.11 beside 3.3
#
# **Friday, 02:15.** Copperpot upgraded its last Airflow 2 installation yesterday. The team changed the imports, every DAG loaded, and a few
# test runs succeeded. Tonight is the first night with the real workload, and several teams report problems. They all blame
# the upgrade. You must find out which behaviour has really changed.
#
# In this lab you run the same files on both versions. The lab starts a real Airflow 2.11, with its own
# Python environment and database. That Airflow reads **the same DAG folder** as the Airflow 3.3 of the other labs.
#
# **Airflow 2 reached its end of life on 22 April 2026.** The Apache Airflow project publishes no more fixes for it, not even security fixes.
# This lab runs it only to help you upgrade.
#
# **Core: 40 minutes.** You will:
#
# - run the same DAG files on both versions, and build a table of the differences from those runs;
# - give the same settings to both versions, and check which values they use;
# - port a DAG and an `airflow.cfg` to Airflow 3.
#
# **Going further: 5 minutes.** The process trees of both versions, and when to give Airflow 2 a separate DAG processor.
#
# The first time that you run the set-up cell, it installs Airflow 2. That takes a few minutes, and needs the network. After that, it takes
# about twenty seconds.

# %% tags=["parameters"]
LIMIT = 2  # the DAG's max_active_tasks
RUNS = 3  # how many runs overlap

# %%
import pandas as pd

import labkit

lab = labkit.start("airflow2")
lab.services.configure({"airflow2-scheduler": {}})

# `lab.airflow2` has the methods `run`, `trigger` and `cli`, like `lab`.
VERSIONS = {"2.11": lab.airflow2, "3.3": lab}
differences = {version: {} for version in VERSIONS}  # each experiment adds its results

# %% [markdown]
# ## 1. What does `max_active_tasks` limit?
#
# For this DAG, only the import differs between the versions. So one file can work on both. You can prepare a real repository in the same way,
# some weeks before the upgrade.

# %%
# %%dag limited --using LIMIT
from airflow.providers.http.hooks.http import HttpHook

try:
    from airflow.sdk import dag, task
except ImportError:
    from airflow.decorators import dag, task


@dag(schedule=None, max_active_tasks=LIMIT)
def limited():
    @task
    def look_up(sku):
        HttpHook("GET", "inventory_api").run(f"/stock/{sku}")

    look_up.expand(sku=[f"CP-{1000 + n}" for n in range(LIMIT + 1)])


limited()

# %%
lab.predict("calls_on_airflow_2")
lab.predict("calls_on_airflow_3")

# %% anchor="limit-by-version"
peaks = {}
for version, airflow in VERSIONS.items():
    run = airflow.trigger(*["limited"] * RUNS)
    peaks[f"Airflow {version}"] = run.in_flight
    differences[version][f"calls at once: {RUNS} runs, max_active_tasks={LIMIT}"] = run.in_flight
    run.stop()

on_2, on_3 = peaks.values()
lab.plot(
    pd.DataFrame({"calls at once": peaks}),
    title=f"{RUNS} runs made {on_2} calls at once on Airflow 2.11, and {on_3} on Airflow 3.3",
    limits={"calls at once": LIMIT},
)
lab.explain("calls_on_airflow_2", on_2)
lab.explain("calls_on_airflow_3", on_3)

# %% [markdown] explains="calls_on_airflow_3" assumes=["LIMIT", "RUNS"]
# This explains one of tonight's problems. Three runs of the stock sync overlapped, and the inventory API got three times as many calls at once as before.

# %% [markdown] explains="calls_on_airflow_3"
# The dashed line in the plot is `max_active_tasks`. The argument has the same name in both versions, and it causes no warning. A test with a single run gives
# the same result on both. With the default `max_active_runs` of 16, the DAG can now have 16 times as many active tasks as before.
#
# Search your repository for `max_active_tasks`, and for its old name `concurrency`. Wherever one of them protects a resource, use a
# [pool](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/pools.html) instead.

# %% [markdown]
# ## 2. Tasks and Airflow's database
#
# This DAG has three tasks:
#
# - `plain` does nothing.
# - `count_runs` queries Airflow's own tables, as many older DAGs do.
# - `misplaced` names a pool that does not exist.

# %%
# %%dag habits
try:
    from airflow.sdk import dag, task
except ImportError:
    from airflow.decorators import dag, task


@dag(schedule=None)
def habits():
    @task
    def plain():
        pass

    @task
    def count_runs():
        from airflow.models import DagRun
        from airflow.utils.session import create_session

        with create_session() as session:
            return session.query(DagRun).count()

    @task(pool="never_created")
    def misplaced():
        pass

    plain(), count_runs(), misplaced()


habits()

# %% [markdown]
# `lab.record_sql` records each statement that Postgres receives, and the process that sent it. The helper `observe` reads those statements, the tasks'
# states and the DAG's warnings. The helper `versions_with` names the versions that gave a certain result, and `show` prints the results.


# %% helper=true
# Helper: defines observe(), versions_with() and show(). Run it. You need not read it.
def observe(version, run, statements):
    sql, states = pd.DataFrame(statements), run.tries.set_index("task_id").state
    changes = sql.sql.str.partition(" WHERE ")[0]
    writers = sql[changes.str.match("UPDATE task_instance .*state='success'")].by
    warnings = lab.sql(
        "SELECT message FROM dag_warning WHERE dag_id = 'habits'",
        database={"2.11": "airflow2", "3.3": "airflow"}[version],
    )
    return {
        "a task's success is written by": ", ".join(writers.unique()),
        "a task that queries Airflow's tables": states.get("count_runs"),
        "a task whose pool is missing": states.get("misplaced"),
        "a DAG warning about that pool": warnings.message.str.contains("never_created").any(),
    }


def versions_with(row, value):
    found = [version for version in VERSIONS if differences[version].get(row) == value]
    return " and ".join(found) or "neither"


def show(found, last_run):
    print(pd.DataFrame(found), end="\n\n")
    print("errors on 3.3:", list(last_run.errors.error))


# %%
lab.predict("who_writes_success")
lab.predict("query_in_a_task")
lab.predict("missing_pool_warning")

# %% anchor="database-access"
found = {}
for version, airflow in VERSIONS.items():
    with lab.record_sql() as statements:
        run = airflow.run("habits")
    found[version] = observe(version, run, statements)
    differences[version] |= found[version]

show(found, run)
run.stop()
lab.explain("who_writes_success", found["2.11"]["a task's success is written by"])
lab.explain("query_in_a_task", versions_with("a task that queries Airflow's tables", "success"))
lab.explain("missing_pool_warning", versions_with("a DAG warning about that pool", True))

# %% [markdown] explains="missing_pool_warning"
# The first two rows of the table have the same cause. On Airflow 2, every running task has the database's password, and opens its own connections. That is why large
# installations needed PgBouncer so much. It also means that the author of any DAG could change any row.
#
# On Airflow 3, a task can only send requests to the API server, through the Task SDK. So the database has fewer clients. But **every task now depends on the API server**.
# Give the API server enough capacity, and monitor it.
#
# To replace a query in a task, use the task's context or the REST API. Airflow 3 also has methods such as `ti.get_dr_count`.
#
# The last row shows a feature that was lost. On 2.11, the warning is a banner on the DAG's page. On 3.3.2 you must look for the missing pool yourself, as in lab 01.
# [dag-triage](../triage/README.md) finds it on both versions.

# %% [markdown]
# ### Find it with Airflow's own tools
#
# The next cell gives the address of Airflow 3.3's UI.

# %%
lab.ui()

# %% [markdown]
# Open the DAG `habits`, and then its latest run. Choose each task in turn, and read its log to the end. Which log explains a result in your table?

# %% [markdown] folded=true
# ![Airflow's UI shows the log of the failed task count_runs, with a RuntimeError about direct database access.](../lessons/13_airflow2/images/count_runs_log.png)
#
# The log of `count_runs` has the message `Direct database access via the ORM is not allowed in Airflow 3.0`. The traceback names the line in `habits.py`.
# `misplaced` is now `skipped` only because the cell stopped the run.
#
# The DAG has no import error, because the query runs only when the task runs. So a task that runs once a month can fail weeks after the upgrade. At work, open
# **Dags → Task Instances**, filter by the state `failed`, and look for this message in the logs.

# %% [markdown]
# ## 3. A sensor's timeout, after a retry
#
# This sensor uses `mode="reschedule"`, and has a timeout of 5 seconds. Its file never arrives. Its second poke gets an error from the server, so the first try fails.
# When the second try starts, more than 5 seconds have passed since the first poke.

# %%
# %%dag patient
from datetime import timedelta

from airflow.providers.http.sensors.http import HttpSensor

try:
    from airflow.sdk import DAG
except ImportError:
    from airflow import DAG

with DAG("patient", schedule=None):
    HttpSensor(
        task_id="wait",
        http_conn_id="supplier",
        endpoint="/files/stock.csv",
        mode="reschedule",
        poke_interval=3,
        timeout=5,
        retries=1,
        retry_delay=timedelta(seconds=3),
    )

# %%
lab.predict("second_try")

# %% anchor="timeout-by-version"
lab.supplier.configure(errors={"stock.csv": [2]})
after_one_poke = []
for version, airflow in VERSIONS.items():
    run = airflow.run("patient")
    pokes = (run.pokes.try_number == 2).sum()
    outcome = {0: "makes no poke", 1: "ends after one poke"}.get(pokes, "keeps poking")
    differences[version]["a rescheduled sensor's second try"] = outcome
    if pokes == 1:
        after_one_poke.append(version)
    run.timeline(limit=5, title=f"Airflow {version}: the second try {outcome}")

lab.explain("second_try", " and ".join(after_one_poke) or "neither")

# %% [markdown] explains="second_try"
# In both plots, the cross is the poke that got the error. Count the pokes after the cross.
#
# On both versions, a timeout causes no retry, but a poke that raises an error does. On 2.11, a rescheduled sensor has one `timeout` for all its tries.
# On 3.3, each new try gets the full timeout. So with an unreliable server, the total wait can reach (`retries` + 1) × `timeout`.
#
# To fix this, treat the server's temporary errors like a missing file, as in exercise 2 of lab 06.

# %% [markdown]
# ## 4. Settings that were renamed
#
# `RENAMED` maps five Airflow 2 settings to their Airflow 3 names. The experiment sets each of the five old names to 7. Then it runs `airflow config list` on each version,
# to see which values that version uses. The helper `values_in` reads the values from that command's output.


# %% helper=true
# Helper: defines values_in(), which reads the output of `airflow config list`. Run it. You need not read it.
def values_in(listing, names):
    values = dict(line.split(" = ", 1) for line in listing.splitlines() if " = " in line)
    return [values.get(name.partition(".")[2]) for name in names]


# %%
RENAMED = {
    "scheduler.dag_dir_list_interval": "dag_processor.refresh_interval",
    "core.dag_file_processor_timeout": "dag_processor.dag_file_processor_timeout",
    "scheduler.parsing_processes": "dag_processor.parsing_processes",
    "scheduler.min_file_process_interval": "dag_processor.min_file_process_interval",
    "scheduler.scheduler_zombie_task_threshold": "scheduler.task_instance_heartbeat_timeout",
}
old = dict.fromkeys(RENAMED, 7)

# %%
lab.predict("old_names")

# %% anchor="old-setting-names"
listing_2 = lab.airflow2.cli("airflow config list", settings=old)
listing_3 = lab.cli("airflow config list --show-values", settings=old)

table = pd.DataFrame(
    {"2.11": values_in(listing_2, RENAMED), "3.3": values_in(listing_3, RENAMED.values())},
    index=list(RENAMED),
)
names_read = table.eq("7").sum()
for version in VERSIONS:
    differences[version]["old names that it reads, of five"] = names_read[version]

print(table)
lab.explain("old_names", names_read["3.3"])

# %% [markdown] explains="old_names"
# Airflow ignores a setting that it does not know. The scheduler starts, and logs no warning. So an installation that had 16 parsers now has 2, which is the default.
#
# Airflow 3 reads only the old names that are listed in `airflow.configuration:AirflowConfigParser.deprecated_options`.

# %% [markdown]
# ### Find it with Airflow's own tools
#
# `airflow config lint` lists the settings that were renamed, moved or removed. At work, run it on a machine that has your real `airflow.cfg` and your environment
# variables. Each line of output gives an old name, and its new section and name. The
# [configuration reference](https://airflow.apache.org/docs/apache-airflow/stable/configurations-ref.html) has the default of each setting.

# %%
print(lab.cli("airflow config lint", settings=old))

# %% [markdown]
# ### The table of differences
#
# Every entry in this table comes from one of your runs above.

# %%
pd.DataFrame(differences)

# %% [markdown]
# ## Exercise 1: the same protection
#
# This DAG comes from Airflow 2, unchanged. It loads on 3.3, which still accepts the old import with a deprecation warning. **Port the DAG to Airflow 3.**
# The check starts three runs together on 3.3, each with different `skus` and `bestseller` in its `conf`.
#
# - **Each run looks up its products and its bestseller,** each exactly once.
# - **The API never has more than 4 calls at once.** No lookup waits while the API has fewer than 4 calls.
#
# To see how the DAG behaved before the upgrade, run the next cell unchanged. Then run
# `lab.airflow2.run("stock_sync", "stock_sync", "stock_sync").timeline(limit=4)` in a new cell.

# %% starter="same_protection"
# %%dag stock_sync
from airflow.decorators import dag, task
from airflow.providers.http.hooks.http import HttpHook

DEFAULTS = {"skus": ["CP-1001", "CP-1002"], "bestseller": "CP-1003"}


@dag(schedule=None, max_active_tasks=4, params=DEFAULTS)
def stock_sync():
    @task
    def products(run_id=None):
        from airflow.models import DagRun

        [this_run] = DagRun.find(dag_id="stock_sync", run_id=run_id)
        return this_run.conf.get("skus", DEFAULTS["skus"])

    @task
    def look_up(sku):
        HttpHook("GET", "inventory_api").run(f"/stock/{sku}")

    look_up.expand(sku=products())
    look_up.override(task_id="bestseller")("{{ params.bestseller }}")


stock_sync()

# %% [markdown] proof="same_protection"
# The starter fails the check:

# %% proof="same_protection"
lab.check("same_protection", force=True)

# %% [markdown] answer="same_protection"
# The run's configuration is in `params`, so `products` needs no query. A pool replaces `max_active_tasks`.
#
# Two other limits do not work here. `max_active_tis_per_dag` counts `look_up` and `bestseller` separately. `max_active_runs=1` allows only three calls at once,
# although the API can take four.

# %% answer="same_protection"
lab.pools.set("api_inventory_shared", 4)

# %% answer="same_protection"
# %%dag stock_sync
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"skus": ["CP-1001", "CP-1002"], "bestseller": "CP-1003"})
def stock_sync():
    @task
    def products(params):
        return params["skus"]

    @task(pool="api_inventory_shared")
    def look_up(sku):
        HttpHook("GET", "inventory_api").run(f"/stock/{sku}")

    look_up.expand(sku=products())
    look_up.override(task_id="bestseller")("{{ params.bestseller }}")


stock_sync()

# %% passes="same_protection"
lab.check("same_protection")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("same_protection")
# lab.check("same_protection", force=True).run.errors
# lab.solution("same_protection")

# %% [markdown]
# ## Exercise 2: the same settings
#
# This is the old installation's `airflow.cfg`. The team chose each value after an incident. **Edit the file so that Airflow 3.3 uses all six values.**
# The check gives your settings to Airflow, and asks which values it uses.

# %% starter="same_settings"
config = """
[core]
parallelism = 48
dag_concurrency = 8

[scheduler]
parsing_processes = 6
min_file_process_interval = 120
dag_dir_list_interval = 60
scheduler_zombie_task_threshold = 900
"""

# %% [markdown] proof="same_settings"
# The starter fails the check:

# %% proof="same_settings"
lab.check("same_settings", answer=config, force=True)

# %% [markdown] answer="same_settings"
# `dag_concurrency` was renamed in Airflow 2.2, but Airflow 2 continued to read it, with a warning. Fix such warnings before an upgrade, because a major release removes
# the old names.

# %% answer="same_settings"
config = """
[core]
parallelism = 48
max_active_tasks_per_dag = 8

[dag_processor]
parsing_processes = 6
min_file_process_interval = 120
refresh_interval = 60

[scheduler]
task_instance_heartbeat_timeout = 900
"""

# %% passes="same_settings"
lab.check("same_settings", answer=config)

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("same_settings")
# print(lab.cli("airflow config lint", settings={"core.dag_concurrency": 8}))
# lab.solution("same_settings")

# %% [markdown]
# This is the end of the core. If you stop here, go to **Take to production** at the end.
#
# # Going further
#
# ## 5. Three process trees
#
# In lab 09, a separate service parsed the DAG files: the DAG processor. By default, Airflow 2 has no such service. This section looks at the processes of Airflow 2's
# scheduler while it parses a file.
#
# The helper `trees` writes DAG files that are slow to parse, and waits until it sees a parser. The helper `print_trees` prints each kind of process under its parent.
# The experiment also empties the DAG folder.

# %% helper=true
# Helper: defines trees(), print_trees() and parent_of_parsers(). Run it. You need not read it.
SLOW = "import time\nfrom airflow import DAG\ntime.sleep(2)\nd = DAG('{}', schedule=None)"


def tree(service):
    """Each kind of process, as the titles of its ancestors and its own."""
    seen = lab.services.processes(service, seconds=0.5).query("seen_for > 0.2").sort_values("depth")
    titles = seen.command.str.replace(r" /.*\.py|: <idle>", "", regex=True)
    lines = {}
    for pid, parent, title in zip(seen.pid, seen.parent, titles, strict=True):
        lines[pid] = (*lines.get(parent, ()), title)
    return sorted(set(lines.values()))


def parsers(lines):
    return [line for line in lines[1:] if line[-1].endswith(("Processor", "processor"))]


def trees(*services):
    """Each service's tree, at a moment when the last service is parsing."""

    def look():
        name = f"slow_{round(lab.clock() * 100)}"
        lab.dag_folder.write({f"{name}.py": SLOW.format(name)})
        return {"tree": tree(services[-1])}

    last = lab.watch(look, until=lambda r: parsers(r["tree"])).tree.iloc[-1]
    return {service: tree(service) for service in services[:-1]} | {services[-1]: last}


def print_trees(by_service):
    for service, lines in by_service.items():
        print(f"{service}:")
        for line in lines:
            print(f"{'    ' * len(line)}{line[-1]}")


def parent_of_parsers(lines):
    return ", ".join(sorted({line[-2] for line in parsers(lines) if len(line) > 1}))


# %%
lab.predict("parent_of_parsers")

# %%
lab.dag_folder.clear()
lab.services.configure({"airflow2-scheduler": {}})

by_service = trees("airflow2-scheduler")
print_trees(by_service)
lab.explain("parent_of_parsers", parent_of_parsers(by_service["airflow2-scheduler"]))

# %% [markdown] explains="parent_of_parsers"
# In the tree, `DagFileProcessor` is a parser. The process `airflow executor` only holds the LocalExecutor's queues.
#
# So on Airflow 2, the top-level code of your DAGs runs on the scheduler's machine. That code uses the scheduler's cores and memory, and has its credentials. Each additional
# scheduler parses every file again.

# %% [markdown]
# ### Airflow 2 with a separate DAG processor
#
# With the setting `standalone_dag_processor`, Airflow 2 leaves the parsing to a separate service.

# %%
STANDALONE = {"scheduler.standalone_dag_processor": True}
lab.services.configure({"airflow2-scheduler": STANDALONE, "airflow2-dag-processor": STANDALONE})
print_trees(trees("airflow2-scheduler", "airflow2-dag-processor"))

# %% [markdown]
# ### Airflow 3
#
# In 3.3, the DAG processor is always a separate service, and there is no such setting. Without a DAG processor, the scheduler never learns about a new DAG.
# In the output, the most indented line under `dag-processor` is a parser. It shows the same command line as its parent.

# %%
print_trees(trees("scheduler", "dag-processor"))

# %% [markdown]
# ### When does Airflow 2 need a separate DAG processor?
#
# **Give an Airflow 2 installation a separate DAG processor** if any of these is true:
#
# - Parsing keeps the scheduler's cores busy, or a parser has used up the scheduler's memory.
# - There are several schedulers, and they all parse the same files.
# - The authors of DAGs should not have the scheduler's credentials, or its access to the network.
# - You will upgrade to Airflow 3, which needs the separate service anyway.
#
# The number of DAGs does not decide this, because a few slow files can cost more than hundreds of fast files. A small installation gains little, and has one more
# process to monitor.
#
# Set `standalone_dag_processor` on both the scheduler and the DAG processor, and start the DAG processor in the same deploy.
# If this setting is on and no DAG processor runs, no file is parsed, and there is no error.

# %% [markdown] folded=true
# # Take to production
#
# Airflow 2 gets no more security fixes, so plan the upgrade now. Do these steps while you are still on Airflow 2, one deploy at a time. Then the upgrade itself changes little.
#
# 1. **Upgrade to 2.11,** and fix its deprecation warnings.
# 2. **Use a pool wherever `max_active_tasks` protects a resource.**
# 3. **Remove queries of Airflow's tables from your tasks.**
# 4. **Find each rescheduled sensor that has retries,** and calculate its new maximum wait.
# 5. **Run the DAG processor as a separate service.**
# 6. **Run `ruff check --select AIR3` on the DAGs, and `airflow config lint` on the settings.** These tools find names that have changed. They do not find the problems of steps 2 and 4.
#
# Then test with runs that overlap. Compare the output of `airflow config list` before and after the upgrade. On 3.3, that command needs `--show-values`.
#
# **How this lab differs from your installation.** This Airflow 2 has no webserver, and its limits have their default values. The table of differences covers only the subjects of
# this course. Airflow 3 also changed the defaults of `schedule` and `catchup`, and the meaning of `logical_date` for a cron schedule. It removed SLAs and SubDAGs.
# Read [Upgrading to Airflow 3](https://airflow.apache.org/docs/apache-airflow/stable/installation/upgrading_to_airflow3.html).

# %% [markdown]
# The last cell stops Airflow 2.

# %%
lab.services.configure({})
