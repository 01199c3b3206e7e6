# %% [markdown]
# # 13 · Airflow 2.11 beside 3.3
#
# **Friday, 02:15.** Copperpot's last Airflow 2 installation was upgraded yesterday. The imports were changed, every DAG loaded, and a run of each went green. Tonight is the first night that three runs of the stock sync overlap, and the inventory API is
# getting three times the calls that it ever had. Nobody has touched the limit.
#
# An upgrade's errors are the easy part. This lab is about what still runs and means something else. It starts a real Airflow 2.11, with its own Python environment and database, and points it at **the same DAG folder** as the 3.3 that you have been using.
#
# **Airflow 2 reached its end of life on 22 April 2026.** The Apache Airflow project publishes no more fixes for it, not even for security. This lab runs it only to help you upgrade.
#
# **Core: 45 minutes.** You will:
#
# - run the same files on both, and build the table of differences from the runs;
# - find the settings that Airflow 3 ignores without a word;
# - port a DAG and its settings, and keep their protection.
#
# **Going further: 15 minutes.** The process trees, and when an Airflow 2 installation should split off its DAG processor.
#
# The first time, the set-up cell installs Airflow 2, which takes a few minutes and needs the network. After that it takes twenty seconds.

# %% tags=["parameters"]
LIMIT = 2  # max_active_tasks
RUNS = 3  # runs that overlap

# %%
import pandas as pd

import labkit

lab = labkit.start("airflow2")
lab.services.configure({"airflow2-scheduler": {}})

# `lab.airflow2` has `run`, `trigger` and `cli`, as `lab` does.
VERSIONS = {"2.11": (lab.airflow2, "airflow2"), "3.3": (lab, "airflow")}
differences = {version: {} for version in VERSIONS}

# %% [markdown]
# ## 1. What `max_active_tasks` bounds
#
# Only the import differs between the versions, so one file can serve both. That is also a good way to move a real repository, some weeks before the upgrade.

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

# %% [markdown] assumes=["LIMIT", "RUNS"]
# **Predict.** With a limit of 2 and three runs at once, how many calls does the API see from each version?
#
# <details><summary>Answer</summary>
#
# Two from 2.11, and six from 3.3.
#
# </details>

# %% anchor="limit-by-version"
peaks = {}
for version, (airflow, _) in VERSIONS.items():
    run = airflow.trigger(*["limited"] * RUNS)
    peaks[f"Airflow {version}"] = run.in_flight
    differences[version][f"calls at once: {RUNS} runs, max_active_tasks={LIMIT}"] = run.in_flight
    run.stop()

print(peaks)
lab.plot(
    pd.DataFrame({"calls at once": peaks}),
    title="max_active_tasks bounded the DAG on Airflow 2, and bounds each run on Airflow 3",
    limits={"calls at once": LIMIT},
)

# %% [markdown]
# That is the incident. The argument kept its name, raises no warning, and behaves the same in any test that makes a single run. With the default `max_active_runs`, the new limit is 16 times the old.
#
# Search your repository for `max_active_tasks` and `concurrency`. Wherever one of them guards a resource, it should become a pool.
#
# ## 2. Who writes to the database
#
# This DAG has a plain task, a task that queries Airflow's own tables as many older DAGs do, and a task whose pool does not exist.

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
# **Predict.** On each version, how do the three end? And which process tells Postgres that `plain` has succeeded?
#
# <details><summary>Answer</summary>
#
# On 2.11 the task's own process does, and it may query what it likes. On 3.3 the API server does, and the query fails. The misplaced task waits for ever on both.
#
# </details>

# %% anchor="database-access"
found = {}
for version, (airflow, database) in VERSIONS.items():
    with lab.record_sql() as statements:
        run = airflow.run("habits")
    sql, ends = pd.DataFrame(statements), run.tries.set_index("task_id").state
    success = sql.sql.str.partition(" WHERE ")[0].str.match(
        "UPDATE task_instance .*state='success'"
    )
    warnings = lab.sql("SELECT message FROM dag_warning WHERE dag_id = 'habits'", database=database)
    found[version] = {
        "a task's success is written by": ", ".join(sql[success].by.unique()),
        "a task that queries Airflow's tables": ends["count_runs"],
        "a task whose pool is missing": ends["misplaced"],
        "a DAG warning about that pool": warnings.message.str.contains("never_created").any(),
    }
    differences[version] |= found[version]

print("on 3.3:", run.errors.error[0])
run.stop()
pd.DataFrame(found)

# %% [markdown]
# On Airflow 2 every running task has the database's password and connections of its own, which is why large installations needed PgBouncer so badly, and why any DAG's author could change any row. On Airflow 3 a task can only ask the API server, through
# the task SDK. So the database has fewer clients, and **the API server is now on every task's path**: size it, and watch it.
#
# What a task used to query comes from its context, from the REST API, or on Airflow 3 from methods such as `ti.get_dr_count`.
#
# The last row is a loss. On 2.11 a missing pool puts a banner on the DAG's page, and on 3.3.2 you have to look, as in lab 01.
#
# ## 3. A sensor's timeout, across a retry
#
# This sensor reschedules, and may wait 5 seconds. Its second poke gets an error. By the time of the retry, more than 5 seconds have passed since the first poke.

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

# %% [markdown]
# **Predict.** Does the second try give up at its first poke?
#
# <details><summary>Answer</summary>
#
# On 2.11 it does, for the clock ran on. On 3.3 it gets another five seconds.
#
# </details>

# %% anchor="timeout-by-version"
lab.supplier.configure(errors={"stock.csv": [2]})
clocks = {}
for version, (airflow, _) in VERSIONS.items():
    run = airflow.run("patient")
    clocks[version] = "runs on" if (run.pokes.try_number == 2).sum() == 1 else "starts again"
    differences[version]["after a retry, a rescheduled sensor's timeout"] = clocks[version]
    run.timeline(limit=5, title=f"Airflow {version}: after a retry, the timeout {clocks[version]}")

print(clocks)

# %% [markdown]
# On 2.11, `timeout` was a deadline for a rescheduled sensor, however many retries it had. On 3.3 a timeout is still final, but a poke that raises starts a new try with a new clock. With a flaky server, the wait can reach `retries` + 1 timeouts. The fix is to take the server's passing errors for "not yet", as in exercise 2 of lab 06.
#
# ## 4. The settings
#
# Here are five settings of Airflow 2, each set to 7, with their names in Airflow 3. The cell asks each version what it would use.
#
# **Predict.** Airflow usually reads an old name and warns. For how many of the five does 3.3 do so?
#
# <details><summary>Answer</summary>
#
# Two. The other three are back at their defaults.
#
# </details>

# %% anchor="old-setting-names"
RENAMED = {
    "scheduler.dag_dir_list_interval": "dag_processor.refresh_interval",
    "core.dag_file_processor_timeout": "dag_processor.dag_file_processor_timeout",
    "scheduler.parsing_processes": "dag_processor.parsing_processes",
    "scheduler.min_file_process_interval": "dag_processor.min_file_process_interval",
    "scheduler.scheduler_zombie_task_threshold": "scheduler.task_instance_heartbeat_timeout",
}
old = dict.fromkeys(RENAMED, 7)


def in_force(listing, names):
    values = dict(line.split(" = ", 1) for line in listing.splitlines() if " = " in line)
    return [values[name.partition(".")[2]] for name in names]


table = pd.DataFrame({"its name in 3.3": RENAMED})
table["2.11"] = in_force(lab.airflow2.cli("airflow config list", settings=old), RENAMED)
table["3.3"] = in_force(
    lab.cli("airflow config list --show-values", settings=old), RENAMED.values()
)
for version in VERSIONS:
    differences[version]["old names that it reads, of five"] = table[version].eq("7").sum()
table

# %% [markdown]
# Airflow ignores a setting that it does not know, so the scheduler starts and says nothing. An installation that had 16 parsers now has 2. Only the names in
# `airflow.configuration:AirflowConfigParser.deprecated_options` are carried over. One command knows the rest, if you run it where your settings are:

# %%
print(lab.cli("airflow config lint", settings=old))

# %% [markdown]
# ### The table of differences
#
# Every entry comes from a cell above.

# %%
pd.DataFrame(differences)

# %% [markdown]
# ## Exercise 1: the same protection
#
# This DAG is straight from Airflow 2, where it never made more than 4 calls at once. It loads on 3.3, which still accepts that import, with a warning that it will go. Port it. The check starts three runs together, on 3.3.
#
# - **Each run looks up its products and its bestseller,** once each.
# - **The API never has more than 4 calls,** and no call waits while it has fewer.
#
# To see what it did before, run the next cell unchanged, and then `lab.airflow2.run("stock_sync", "stock_sync", "stock_sync").timeline(limit=4)`.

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
# As inherited, it fails its check:

# %% proof="same_protection"
lab.check("same_protection", force=True)

# %% [markdown] answer="same_protection"
# The run's configuration is in `params`, so the query can go. The limit becomes a pool. `max_active_tis_per_dag` would count the two tasks apart, and `max_active_runs=1` would leave the API a slot short.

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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("same_protection")
# lab.check("same_protection", force=True).run.errors
# lab.solution("same_protection")

# %% [markdown]
# ## Exercise 2: the same settings
#
# This is the old installation's `airflow.cfg`. Each value was put there after an incident. Edit it so that **all six are in force on 3.3**. The check gives them to Airflow, and asks what it would use.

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
# As inherited, it fails its check:

# %% proof="same_settings"
lab.check("same_settings", answer=config, force=True)

# %% [markdown] answer="same_settings"
# `dag_concurrency` had been an old name since 2.2, which Airflow 2 went on reading. Clear up such warnings before an upgrade, because a major release removes the old names.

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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("same_settings")
# print(lab.cli("airflow config lint", settings={"core.dag_concurrency": 8}))
# lab.solution("same_settings")

# %% [markdown]
# That is the core. If you stop here, read **Take to production** at the end first.
#
# # Going further
#
# ## 5. Three process trees
#
# In lab 09 the scheduler never ran a DAG file. This cell empties the DAG folder, writes files that are slow to parse, and looks at Airflow 2's scheduler.
#
# **Predict.** Whose children are the parsers?
#
# <details><summary>Answer</summary>
#
# They are the scheduler's grandchildren.
#
# </details>

# %%
SLOW = "import time\nfrom airflow import DAG\ntime.sleep(2)\nd = DAG('{}', schedule=None)"


def families(service):
    """Each kind of process, as the titles of its ancestors and its own."""
    seen = lab.services.processes(service, seconds=0.5).query("seen_for > 0.2").sort_values("depth")
    titles = seen.command.str.replace(r" /.*\.py|: <idle>", "", regex=True)
    lines = {}
    for pid, parent, title in zip(seen.pid, seen.parent, titles, strict=True):
        lines[pid] = (*lines.get(parent, ()), title)
    return sorted(set(lines.values()))


def trees(*services):
    """Print each service's tree, at a moment when the last of them is parsing."""

    def look():
        name = f"slow_{round(lab.clock() * 100)}"
        lab.dag_folder.write({f"{name}.py": SLOW.format(name)})
        found = families(services[-1])
        parsers = [line for line in found[1:] if line[-1].endswith(("Processor", "processor"))]
        return {"tree": found, "parsing": bool(parsers)}

    last = lab.watch(look, until=lambda r: r["parsing"]).tree.iloc[-1]
    for service in services:
        print(f"{service}:")
        for line in last if service == services[-1] else families(service):
            print(f"{'    ' * len(line)}{line[-1]}")


lab.dag_folder.clear()
lab.services.configure({"airflow2-scheduler": {}})
trees("airflow2-scheduler")

# %% [markdown]
# By default, Airflow 2's scheduler forks a `DagFileProcessorManager`, and that forks the parsers. (`airflow executor` only carries the LocalExecutor's queues.) Your DAGs' top-level code runs on the scheduler's machine, with its cores, its memory and its
# credentials. Each further scheduler parses every file again.
#
# `standalone_dag_processor` moves that branch into a service of its own.

# %%
STANDALONE = {"scheduler.standalone_dag_processor": True}
lab.services.configure({"airflow2-scheduler": STANDALONE, "airflow2-dag-processor": STANDALONE})
trees("airflow2-scheduler", "airflow2-dag-processor")

# %% [markdown]
# And in 3.3 that is the only way. There is no setting, and a scheduler without a DAG processor beside it never learns of a DAG. The indented line under `dag-processor` is a parser, which keeps its parent's title.

# %%
trees("scheduler", "dag-processor")

# %% [markdown]
# **An Airflow 2 installation should switch** when any of these holds:
#
# - parsing keeps the scheduler's cores busy, or a parser has run it out of memory;
# - it has several schedulers, which all do the same parsing;
# - the authors of DAGs should not have the scheduler's credentials or network;
# - it is going to Airflow 3, which needs the extra service anyway.
#
# No number of DAGs decides this, because a few slow files can cost more than hundreds of quick ones. A small installation gains little, and has one more process to watch. Set the option on both services, and start the new one in the same deploy: with the option and no DAG processor, nothing is parsed and nothing fails.
#
# # Take to production
#
# Airflow 2 gets no more security fixes, so plan the upgrade now. Do these steps on Airflow 2, one deploy at a time, so that the upgrade itself changes little.
#
# 1. **Go to 2.11,** and clear its deprecation warnings.
# 2. **Put pools where `max_active_tasks` guards a resource.**
# 3. **Take queries of Airflow's tables out of tasks.**
# 4. **Look at each rescheduled sensor that has retries,** and work out its new longest wait.
# 5. **Split off the DAG processor.**
# 6. **Run `ruff check --select AIR3` on the DAGs, and `airflow config lint` on the settings.** They find names. They do not find steps 2 and 4.
#
# Then test with overlapping runs, and compare `airflow config list` before and after. On 3.3 it needs `--show-values`.
#
# **How this lab differs from your installation.** This Airflow 2 has no webserver, and its limits are the defaults. The table holds what this course's subjects meet, and is no full list. Airflow 3 also changed the defaults of `schedule` and `catchup` and what a cron schedule's
# `logical_date` means, and dropped SLAs and SubDAGs. Read its upgrade guide.
#
# The last cell stops Airflow 2.

# %%
lab.services.configure({})
