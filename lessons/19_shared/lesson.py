# %% [markdown]
# # 19 · What all DAGs share
#
# **Monday, 06:40.** The supplier's stock files arrived on time, but the sensors that wait for them are late. Airflow's UI has become slower each month,
# and the disk of its database is 90% full. No pool is full, and the teams that complain have changed nothing.
#
# A pool protects a resource outside Airflow. But every DAG also uses three parts of Airflow itself, and no pool protects those.
#
# ![Three DAGs have separate pools. All of them use one API server, one metadata database and one triggerer. Each shared part is shown with
# what a single DAG can put into it.](../lessons/19_shared/images/shared_parts.svg)
#
# **Core: 40 minutes.** You will:
#
# - see what DAG versions and large XComs add to the metadata database;
# - delete old rows with `airflow db clean`, and check what it really did;
# - run one badly written trigger beside other deferred tasks, and watch an alert;
# - fix a DAG that changes at each parse, and fix the trigger.
#
# **Going further: 20 minutes.** A clean-up that fails, alerts on the database, passing a reference in place of data, and the API server.

# %% tags=["parameters"]
ROWS = 40_000  # how many rows the large XCom has

# %%
import pandas as pd

import labkit

lab = labkit.start("shared")

# %% helper=true
# Helper: defines now(), add_run() and with_object_store(). Run it. You need not read it.
STORE = lab.object_store.url


def now():
    """The time of the database's clock."""
    return lab.sql("SELECT now()").iloc[0, 0].isoformat()


def add_run(dag_id):
    """Start one more run, and leave the other runs alone."""
    lab.rest("POST", f"/dags/{dag_id}/dagRuns", json={"logical_date": None}).raise_for_status()


def with_object_store():
    """The settings of the object-storage backend. With the LocalExecutor, the scheduler runs the tasks."""
    backend = "airflow.providers.common.io.xcom.backend.XComObjectStorageBackend"
    return {
        "scheduler": {
            "core.xcom_backend": backend,
            "common.io.xcom_objectstorage_path": STORE,
            "common.io.xcom_objectstorage_threshold": 100_000,
        }
    }


# %% [markdown]
# ## 1. A DAG that changes at each parse
#
# Lab 09 showed that Airflow stores each DAG as JSON, in *DAG versions*. These three files differ only in `start_date`. Nobody edits them.

# %%
TEMPLATE = """
from datetime import datetime, timedelta

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

def yesterday():
    return datetime.now() - timedelta(days=1)

with DAG("{dag_id}", start_date={start_date}):
    EmptyOperator(task_id="load")
"""
START_DATES = {
    "fixed": "datetime(2026, 1, 1)",
    "direct": "datetime.now() - timedelta(days=1)",
    "in_a_function": "yesterday()",
}


# %% helper=true
# Helper: defines parse(), run_each() and warned(). Run it. You need not read it.
def count(query, *parameters):
    return int(lab.sql(f"SELECT count(*) FROM {query}", parameters).iloc[0, 0])


def parse():
    """Have Airflow parse the three files, and return each DAG's number of versions."""
    since = now()
    files = {f"{d}.py": TEMPLATE.format(dag_id=d, start_date=s) for d, s in START_DATES.items()}
    lab.dag_folder.write(files)
    lab.watch(
        lambda: {"parsed": count("dag WHERE last_parsed_time > %s", since)},
        until=lambda r: r["parsed"] == len(files),
    )
    return {dag_id: count("dag_version WHERE dag_id = %s", dag_id) for dag_id in START_DATES}


def run_each():
    for dag_id in START_DATES:
        add_run(dag_id)
    lab.watch(
        lambda: {"unfinished": count("dag_run WHERE state <> %s", "success")},
        until=lambda r: r["unfinished"] == 0,
    )


def warned():
    warnings = lab.rest("GET", "/dagWarnings").json()["dag_warnings"]
    return " and ".join(sorted(each["dag_id"] for each in warnings)) or "neither"


# %%
lab.predict("versions_without_runs")
lab.predict("who_is_warned")

# %% [markdown]
# The experiment parses the files three times. Then it parses them three more times, with a run of each DAG before each parse.

# %% anchor="versions-by-parse"
lab.dag_folder.clear()
versions = {f"parse {n}": parse() for n in (1, 2, 3)}
for n in (4, 5, 6):
    run_each()
    versions[f"a run, then parse {n}"] = parse()

versions = pd.DataFrame(versions).T
print(versions)
changing = versions[["direct", "in_a_function"]].add_prefix("versions of the DAG ")
lab.plot(changing, title="When does a DAG that changes at each parse get a new version?")
lab.explain("versions_without_runs", versions.direct["parse 3"])
lab.explain("who_is_warned", warned())

# %% [markdown] explains="who_is_warned"
# In the plot, the two changing DAGs get **one version for each run**. A DAG that runs every five minutes gets 288 versions a day.
# Each version has a copy of the JSON in `serialized_dag`, and a copy of the file in `dag_code`.
# See `airflow.models.serialized_dag:SerializedDagModel.write_dag`.
#
# Airflow's check looks for a fixed list of calls, such as `datetime.now()` and `uuid.uuid4()`, in the arguments of a DAG or a task.
# So a DAG with no warning can still change. To be sure, count its versions.

# %% [markdown]
# ### Find it with Airflow's own tools

# %%
lab.ui()

# %% [markdown]
# Open each of the three DAGs. Compare **Latest Dag Version** at the top of the page, and look for an orange button above the tabs. Click it if it is there.

# %% [markdown] folded=true
# ![Airflow's UI shows a warning for the DAG direct. It says that the DAG uses runtime-variable values, and names the line.](../lessons/19_shared/images/version_warning.png)
#
# The warning names the line. For a DAG with no warning, open **Code** and compare two versions. If both have the same text, the file calculates a value that changes at each parse.

# %% [markdown]
# ## 2. A large XCom
#
# A task's return value is an **XCom**. By default, the task sends it to the API server, which stores it in the table `xcom`.
# Each task that reads it gets the whole value from the API server.

# %%
# %%dag orders_export --using ROWS
from airflow.sdk import dag, task


@dag
def orders_export():
    @task(show_return_value_in_logs=False)
    def extract():
        return [f"order {n:08}, 1 copper pot, paid by card, shipped" for n in range(ROWS)]

    @task
    def count(orders):
        return len(orders)

    count(extract())


orders_export()

# %% [markdown]
# The next cell runs this DAG twice. The second run uses the
# [object-storage backend](https://airflow.apache.org/docs/apache-airflow-providers-common-io/stable/xcom_backend.html), with these settings.
# An *object store*, such as S3, keeps files (*objects*) in a *bucket*. In this lab, the bucket is a local folder.
#
# ```ini
# [core]
# xcom_backend = airflow.providers.common.io.xcom.backend.XComObjectStorageBackend
# [common.io]
# xcom_objectstorage_path = s3://conn_id@bucket/xcom
# xcom_objectstorage_threshold = 100000
# ```


# %% helper=true
# Helper: defines objects_of(), sizes() and clear_and_wait(). Run it. You need not read it.
def objects_of(run):
    objects = lab.object_store.objects()
    return objects.loc[[run.tries.run_id[0] in path for path in objects.path]]


def sizes(run):
    query = "SELECT task_id, value, octet_length(value::text) AS bytes FROM xcom WHERE run_id = %s"
    xcoms = lab.sql(query, [run.tries.run_id[0]]).set_index("task_id")
    return {
        "kB in the database": xcoms.bytes.sum() // 1000,
        "kB in the object store": objects_of(run).bytes.sum() // 1000,
        "rows that count got": xcoms.value["count"],
    }


def clear_and_wait(run):
    path = f"/dags/{run.tries.dag_id[0]}/dagRuns/{run.tries.run_id[0]}/clear"
    lab.rest("POST", path, json={"dry_run": False}).raise_for_status()
    run.wait()


# %% anchor="xcom-sizes"
stored = {}
for backend, services in {"default": {}, "object storage": with_object_store()}.items():
    lab.services.configure(services)
    run = lab.run("orders_export")
    stored[f"{backend} backend"] = sizes(run)

stored = pd.DataFrame(stored).T
print(stored)
lab.plot(stored.iloc[:, :2], title="Where does each backend store the result of one run?")

# %% [markdown] folded=true
# The sizes are those of the JSON, before Postgres compresses it. Airflow accepted the large value, and keeps one for every run.
# An hourly DAG with an XCom of 2 MB sends about 18 GB a year to the database (calculated).
#
# With the backend, the task writes a value of 100,000 bytes or more to the store itself. The row in `xcom` holds only its path, which the table rounds down to 0 kB.
# The DAG's code did not change.

# %% [markdown]
# Now clear the second run, so that its tasks run again.

# %%
lab.predict("objects_after_clear")

# %% anchor="objects-after-clear"
before = set(objects_of(run).path)
clear_and_wait(run)
after = set(objects_of(run).path)
print("new objects:", len(after - before))
lab.explain("objects_after_clear", len(after))

# %% [markdown] explains="objects_after_clear"
# The task's own process does this, when the new try starts. See `airflow.sdk.bases.xcom:BaseXCom.delete`.

# %% [markdown]
# ## 3. Delete old rows
#
# This DAG has both problems: a changing `start_date` and a large XCom. The cell repeats three steps three times: parse the file, run the DAG, and count the DAG's rows.
# It uses the object-storage backend.

# %% helper=true
# Helper: defines rows_of() and copies_of(). Run it. You need not read it.
OF_THE_RUNS = "run_id = ANY(%(runs)s)"
OF_THE_VERSIONS = "dag_id = 'nightly' AND created_at > %(since)s"
TABLES = {
    **dict.fromkeys(["dag_run", "task_instance", "xcom"], OF_THE_RUNS),
    "log": f"{OF_THE_RUNS} AND task_id IS NOT NULL",
    **dict.fromkeys(["dag_version", "serialized_dag"], OF_THE_VERSIONS),
}


def rows_in(table, condition, runs):
    """Leaves out the rows of an earlier pass through this section."""
    values = {"runs": [run.tries.run_id[0] for run in runs], "since": since}
    return int(lab.sql(f'SELECT count(*) FROM "{table}" WHERE {condition}', values).iloc[0, 0])


def rows_of(runs):
    rows = {table: rows_in(table, condition, runs) for table, condition in TABLES.items()}
    paths = lab.object_store.objects().path
    return rows | {"(objects)": sum(r.tries.run_id[0] in path for r in runs for path in paths)}


def copies_of(runs):
    names, copies = lab.sql("SELECT tablename FROM pg_tables").tablename, {}
    for table, condition in TABLES.items():
        archives = names[names.str.startswith(f"_airflow_deleted__{table}__")]
        copies[table] = sum(rows_in(name, condition, runs) for name in archives)
    return copies


# %% anchor="growing-tables"
NIGHTLY = """
from datetime import datetime
from airflow.sdk import DAG, task

with DAG("nightly", start_date=datetime.now()):
    task(task_id="extract", show_return_value_in_logs=False)(lambda: "x" * 200_000)()
"""
lab.services.configure(with_object_store())
lab.dag_folder.clear()
runs, history, since = [], {}, now()
for n in (1, 2, 3):
    lab.dag("nightly", NIGHTLY)
    runs.append(lab.run("nightly"))
    history[f"after run {n}"] = rows_of(runs)

print(pd.DataFrame(history))

# %% [markdown]
# Every count grows, and Airflow never deletes these rows by itself. `log` is the table of events, not the tasks' log files.
# Each retry also adds a row to `task_instance_history`, and each poke in reschedule mode adds one to `task_reschedule`.
#
# [`airflow db clean`](https://airflow.apache.org/docs/apache-airflow/stable/howto/usage-cli.html#purge-history-from-metadata-database) deletes rows that are
# older than a given time. You want to delete only the old DAG versions, so you name that table.

# %%
lab.predict("runs_after_clean")
lab.predict("deleted_rows")
lab.predict("objects_after_clean")

# %% anchor="db-clean"
lab.cli(f"airflow db clean --tables dag_version --clean-before-timestamp {now()} --yes")

left, copies = rows_of(runs), copies_of(runs)
table = {"before": history["after run 3"], "after": left, "copies": copies}
print(pd.DataFrame(table, index=list(left)).fillna(0).astype(int))
lab.explain("runs_after_clean", left["dag_run"])
lab.explain("deleted_rows", "copied" if copies["xcom"] else "gone")
lab.explain("objects_after_clean", "kept" if left["(objects)"] else "deleted")

# %% [markdown] explains="objects_after_clean"
# The command keeps each DAG's newest version, and its newest run that was not triggered manually. These runs were manual, so none was kept.
# Postgres deleted the rows of `serialized_dag` together with their versions, so they have no copies.
# The rules for each table are in `airflow.utils.db_cleanup:config_list`. Run the command with `--dry-run` first, and read its list of tables.
#
# Give the bucket a *lifecycle rule*: a setting that deletes objects at a given age. **Keep the objects for longer than the rows.** If an XCom's object is missing,
# a task that reads it gets the path as the value, with no error.

# %% [markdown]
# One more command completes the clean-up.

# %% anchor="drop-archived"
lab.cli("airflow db drop-archived --yes")
print("copies:", sum(copies_of(runs).values()))

# %% [markdown] folded=true
# The archive tables are gone. `db clean --skip-archive` also makes the copy, and then drops it.
# So on a disk that is nearly full, add `--batch-size` too. Then only one batch of rows has a copy at any time.
# Postgres reuses the space of deleted rows after a `VACUUM`, but the files usually stay as large as before.

# %% [markdown]
# ## 4. One slow trigger
#
# In lab 07, deferred tasks held no slot, because the triggerer did their waiting. On Friday, another team deployed its own trigger.
# It calls the supplier's client library, in which each call takes three seconds.

# %%
CLIENT = """
import time
import requests

def export_is_ready(url):
    time.sleep(3)  # takes the place of a slow server
    return requests.get(url, timeout=30).ok
"""
TRIGGER = """
import asyncio

from airflow.triggers.base import BaseTrigger, TriggerEvent
from supplier_client import export_is_ready

class ExportTrigger(BaseTrigger):
    def __init__(self, url):
        super().__init__()
        self.url = url

    def serialize(self):
        return "export_trigger.ExportTrigger", {"url": self.url}

    async def run(self):
        while not export_is_ready(self.url):
            await asyncio.sleep(1)
        yield TriggerEvent("ready")
"""

# %% [markdown]
# The next cell saves two DAGs, which have no pool in common. `supplier_export` defers to that trigger. `stock_files` has three deferrable sensors.
# The cell also starts Prometheus, and loads the course's alert rules with every duration divided by 100. So 15 minutes become 9 seconds.

# %% helper=true
# Helper: installs the trigger, saves the two DAGs, and defines three functions. Run it. You need not read it.
WATCHED = {
    "scheduler": {},
    "triggerer": {
        "metrics.statsd_on": True,
        "triggerer.blocked_main_thread_warning_threshold": 2,  # default: 0.2
        "triggerer.job_heartbeat_sec": 1,  # default: 5
    },
    "metrics-bridge": {},
    "prometheus": {},
}
SUPPLIER_EXPORT = """
from airflow.sdk import DAG, BaseHook, BaseOperator

class WaitForExport(BaseOperator):
    def execute(self, context):
        from export_trigger import ExportTrigger

        url = BaseHook.get_connection("supplier").host + "/files/export.csv"
        self.defer(trigger=ExportTrigger(url), method_name="resume")

    def resume(self, context, event=None):
        pass

with DAG("supplier_export"):
    WaitForExport(task_id="export")
"""
STOCK_FILES = """
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import DAG

with DAG("stock_files"):
    for name in SENSORS:
        HttpSensor(
            task_id=name,
            http_conn_id="supplier",
            endpoint=f"/files/{name}.csv",
            poke_interval=0.5,
            deferrable=True,
        )
"""
SENSORS, SINCE_A_POKE = ["pots", "pans", "lids"], "seconds since any\nsensor poked"


def requests_since(start):
    """When the triggerer asked for each file. A sensor's first poke comes from its task."""
    calls = lab.calls().loc[lambda c: (c.service == "triggerer") | (c.task_id == "export")]
    calls = calls[calls.index > start]
    return {n: calls.index[calls.path.str.endswith(f"/{n}.csv")] for n in [*SENSORS, "export"]}


def reading(start):
    times = requests_since(start)
    ages = {name: lab.clock() - times[name].max() for name in SENSORS}
    blocks = lab.prometheus.query("airflow_triggerer_blocks_total").value.sum()
    return (
        ages
        | {SINCE_A_POKE: min(ages.values()), "blocks counted": blocks}
        | lab.prometheus.alerts()
    )


def all_is_well(r):
    return all(r[name] < 1 for name in SENSORS) and r["TriggererBlocked"] == "inactive"


def silent_sensors(start):
    """The sensors that made no poke in the second half of the trigger's latest call."""
    times = requests_since(start)
    end = times["export"][-1]
    return sum(not any(end - 1.5 < at < end for at in times[name]) for name in SENSORS)


lab.services.configure(WATCHED, files={"supplier_client.py": CLIENT, "export_trigger.py": TRIGGER})
lab.prometheus.load_rules(lab.prometheus.file("triggerer-alerts.yml"), speed=100)
lab.dag("supplier_export", SUPPLIER_EXPORT)
lab.dag("stock_files", STOCK_FILES, using={"SENSORS": SENSORS})

# %%
lab.predict("silent_sensors")

# %% [markdown]
# The experiment starts the sensors, and then the other DAG. It records the pokes until an alert fires. The helper `reading` takes one measurement.

# %% anchor="blocked-triggerer"
lab.supplier.configure()  # no file arrives
start = lab.clock()
run = lab.trigger("stock_files")
calm = lab.watch(lambda: reading(start), until=all_is_well).tail(1)

add_run("supplier_export")
busy = lab.watch(lambda: reading(start), until=lambda r: r["TriggererBlocked"] == "firing")
health = lab.rest("GET", "/monitor/health").json()["triggerer"]["status"]
run.stop()

print("TriggererBlocked:", busy.TriggererBlocked.iloc[-1], "| the triggerer's health:", health)
lab.chart(
    pd.concat([calm, busy]),
    title="What happens to the other DAG's sensors when the trigger starts?",
    panels={name: [name] for name in (SINCE_A_POKE, "blocks counted", "TriggererBlocked")},
)
lab.explain("silent_sensors", silent_sensors(start))

# %% [markdown] explains="silent_sensors"
# An **event loop** runs one trigger until that trigger reaches an `await`, and only then runs the next. A slow call with no `await` **blocks** the loop, even inside `async def`.
# Below, one such pause is called a *block*.
#
# In the plot, each peak is one call of the client library. Ten such triggers would stop the others for 30 seconds at a time (calculated, not run).
#
# The health check noticed nothing, because it reacts only to a block of more than 30 s. But after each block, Airflow adds 1 to the counter `triggers.blocked_main_thread`.
# The course's Prometheus has it as `airflow_triggerer_blocks_total`. The lab counts blocks of more than 2 s, and Airflow's default is 0.2 s. This is the rule in `docker/monitoring/triggerer-alerts.yml`:
#
# ```yaml
# - alert: TriggererBlocked
#   expr: increase(airflow_triggerer_blocks_total[10m]) > 0
#   for: 15m
# ```
#
# The alert becomes pending only at the second block, because `increase` needs an earlier value, and the counter does not exist before the first block. A block that never ends is never counted.
# It stops the triggerer's heartbeat instead, so the file also has the alert `TriggererSilent`.

# %% [markdown]
# ### Find it with Airflow's own tools
#
# Search the triggerer's log. Does the message say which trigger is the cause?

# %% tags=["nbval-ignore-output"] anchor="blocked-message"
lines = [line for line in lab.logs("triggerer").splitlines() if "async thread was blocked" in line]
print(lines[-1])

# %% [markdown] folded=true
# It does not, because `airflow.jobs.triggerer_job_runner:TriggerRunner.block_watchdog` only measures how late it wakes up. Find the first such message,
# and see which task was deferred just before it. Or start the triggerer with `PYTHONASYNCIODEBUG=1`, so that Python logs each slow step (not run here).

# %% [markdown]
# ## Exercise 1: a stable DAG
#
# This DAG labels its work with a batch id. It gets a new version for each run. **Fix the DAG,** and keep the names of its two tasks.
#
# - **Airflow stores the same DAG at each parse,** and has no warning for it.
# - **In one run, both tasks return the same batch id.** Each run has a different id.

# %% starter="stable_dag"
# %%dag batches
import uuid
from datetime import datetime

from airflow.sdk import dag, task


def new_id():
    return uuid.uuid4().hex


@dag(start_date=datetime.now())
def batches():
    @task
    def load(batch_id):
        return batch_id

    batch_id = new_id()
    load.override(task_id="load_orders")(batch_id)
    load.override(task_id="load_refunds")(batch_id)


batches()

# %% [markdown] proof="stable_dag"
# The starter fails the check:

# %% proof="stable_dag"
lab.check("stable_dag", force=True)

# %% [markdown] answer="stable_dag"
# Airflow stores a template as text, and fills it in when the task runs. A task that returns a new id also works.
# The starter had one more fault. Each task's process parses the file again, so the two tasks got different ids.

# %% answer="stable_dag"
# %%dag batches
from datetime import datetime

from airflow.sdk import dag, task


@dag(start_date=datetime(2026, 1, 1))
def batches():
    @task
    def load(batch_id):
        return batch_id

    batch_id = "{{ run_id }}"
    load.override(task_id="load_orders")(batch_id)
    load.override(task_id="load_refunds")(batch_id)


batches()

# %% passes="stable_dag"
lab.check("stable_dag")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("stable_dag")
# lab.solution("stable_dag")

# %% [markdown]
# ## Exercise 2: a trigger that lets others run
#
# **Fix the trigger of section 4.** Keep the class's name and its argument. You cannot change the client library. The check installs your file, and runs it beside a sensor.
# Python's guide explains how to [run blocking code](https://docs.python.org/3/library/asyncio-dev.html#running-blocking-code) with `asyncio`.
#
# - **The trigger sends its event only when the export is ready.**
# - **The sensor keeps poking** while the trigger waits.

# %% starter="async_trigger"
trigger = """
import asyncio

from airflow.triggers.base import BaseTrigger, TriggerEvent
from supplier_client import export_is_ready

class ExportTrigger(BaseTrigger):
    def __init__(self, url):
        super().__init__()
        self.url = url

    def serialize(self):
        return "export_trigger.ExportTrigger", {"url": self.url}

    async def run(self):
        while not export_is_ready(self.url):
            await asyncio.sleep(1)
        yield TriggerEvent("ready")
"""

# %% [markdown] proof="async_trigger"
# The starter fails the check:

# %% proof="async_trigger"
lab.check("async_trigger", answer=trigger, force=True)

# %% [markdown] answer="async_trigger"
# `asyncio.to_thread` runs the function in another thread, and `await` lets the event loop run other triggers until it returns.

# %% answer="async_trigger"
trigger = """
import asyncio

from airflow.triggers.base import BaseTrigger, TriggerEvent
from supplier_client import export_is_ready

class ExportTrigger(BaseTrigger):
    def __init__(self, url):
        super().__init__()
        self.url = url

    def serialize(self):
        return "export_trigger.ExportTrigger", {"url": self.url}

    async def run(self):
        while not await asyncio.to_thread(export_is_ready, self.url):
            await asyncio.sleep(1)
        yield TriggerEvent("ready")
"""

# %% passes="async_trigger"
lab.check("async_trigger", answer=trigger)

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("async_trigger")
# lab.solution("async_trigger")

# %% [markdown]
# This is the end of the core. If you stop here, go to **Take to production** and the **Quiz** at the end.
#
# # Going further
#
# ## 5. A clean-up that fails
#
# Some teams find that `db clean` stops with an error about `task_instance_dag_version_id_fkey`. That foreign key does not let Postgres delete a DAG version
# while a task instance refers to it.
#
# The DAG `retired` is paused. Someone triggers it, so it has a run that never starts. Then an edit gives it a second version.
# The experiment cleans two tables, one after the other. With no `--tables`, `db clean` cleans both. It deletes a row of the table `dag` if that DAG has not been parsed since the
# given time. In production, that is a DAG whose file was removed long ago.

# %%
RETIRED = """
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

with DAG("retired", is_paused_upon_creation=True):
    EmptyOperator(task_id="{}")
"""
lab.dag_folder.clear()
lab.dag("retired", RETIRED.format("first"))
add_run("retired")
lab.dag("retired", RETIRED.format("second"))

# %%
lab.predict("failing_clean")

# %% anchor="foreign-key-error"
failed = []
for table in ("dag_version", "dag"):
    try:
        lab.cli(f"airflow db clean --tables {table} --clean-before-timestamp {now()} --yes")
    except labkit.LabError as error:
        failed.append(table)
        print(*(line.strip() for line in str(error).splitlines() if "violates" in line))

lab.explain("failing_clean", " and ".join(failed) or "neither")

# %% [markdown] explains="failing_clean"
# `db clean` finds old runs and task instances by their `start_date`. One that never started has no `start_date`, so it is never old enough.
#
# The error stops the whole command, so the remaining tables are not cleaned. To fix it, delete the retired DAG in the UI or with `airflow dags delete`.
# That also deletes its runs.

# %% [markdown]
# ## 6. Alerts on the database
#
# Airflow sends no metric for the size of a table, the number of DAG versions or the size of an XCom. So a SQL exporter must query the database, and give the
# results to Prometheus. `docker/monitoring/sql-collector.yml` has three queries for [sql_exporter](https://github.com/burningalchemist/sql_exporter), and
# `database-alerts.yml` has the rules.
#
# | Alert | Fires when |
# |---|---|
# | `MetadataTableGrowing` | A table is 1 GB larger than a week ago. |
# | `ArchiveTablesKept` | Tables that `db clean` made have been there for a week. |
# | `DagVersionsGrowing` | A DAG got more than 20 versions in a day. |
# | `XComLarge` | A task stored an XCom of more than 1 MB, after compression. |
# | `DatabaseMetricsMissing` | The exporter has given no metrics for 30 minutes. |
#
# The next cell runs the queries on your database, and tests the rules with `promtool`. **The exporter itself was not run.** So make each of these alerts fire
# once in your own installation.

# %% anchor="database-alerts"
import yaml

for metric in yaml.safe_load(lab.prometheus.file("sql-collector.yml"))["metrics"]:
    print(f"{metric['metric_name']}: {', '.join(lab.sql(metric['query']).columns)}")

for name in ("database-alerts.test.yml", "triggerer-alerts.test.yml"):
    print(lab.prometheus.test_rules(name))

# %% [markdown]
# ## Exercise 3: pass a reference
#
# You cannot always change the XCom backend, because it is a setting of the whole installation. This DAG passes thousands of payments through XCom.
# **Change the DAG so that the payments stay out of Airflow's database.** The check uses the default backend, and starts two runs together.
#
# - **`total` returns the sum** of the payments up to the run's `last_id`.
# - **A run's XComs have at most 2,000 bytes** in total.
#
# `params["store"]` is the URL of a bucket. Open it with
# [`ObjectStoragePath`](https://airflow.apache.org/docs/apache-airflow/stable/core-concepts/objectstorage.html), which works like `pathlib.Path`.
# Do not use a local file, because in production the next task can run on another machine. Keep the task `approve` between the other two.
# The check makes both runs wait there, so both have extracted their payments before either adds them up.

# %% starter="by_reference"
# %%dag payments_total
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task

QUERY = "SELECT cents FROM payments WHERE id <= %s"


@dag(params={"last_id": 5000, "store": ""})
def payments_total():
    @task
    def extract(params):
        rows = PostgresHook("analytics").get_records(QUERY, [params["last_id"]])
        return [cents for (cents,) in rows]

    @task
    def approve():
        HttpHook("GET", "inventory_api").run("/stock/CP-1000")

    @task
    def total(payments):
        return sum(payments)

    extracted = extract()
    extracted >> approve() >> total(extracted)


payments_total()

# %% [markdown] proof="by_reference"
# The starter fails the check:

# %% proof="by_reference"
lab.check("by_reference", force=True)

# %% [markdown] answer="by_reference"
# `extract` writes the payments to the bucket, and returns the path. The path contains the run's id, so two runs do not overwrite each other's data.
# A retry writes to the same path, so it leaves no second object.

# %% answer="by_reference"
# %%dag payments_total
import json

from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import ObjectStoragePath, dag, task

QUERY = "SELECT cents FROM payments WHERE id <= %s"


@dag(params={"last_id": 5000, "store": ""})
def payments_total():
    @task
    def extract(params, run_id):
        rows = PostgresHook("analytics").get_records(QUERY, [params["last_id"]])
        path = ObjectStoragePath(params["store"]) / f"payments-{run_id}.json"
        path.write_text(json.dumps([cents for (cents,) in rows]))
        return str(path)

    @task
    def approve():
        HttpHook("GET", "inventory_api").run("/stock/CP-1000")

    @task
    def total(path):
        return sum(json.loads(ObjectStoragePath(path).read_text()))

    extracted = extract()
    extracted >> approve() >> total(extracted)


payments_total()

# %% passes="by_reference"
lab.check("by_reference")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("by_reference")
# lab.run("payments_total", conf={"store": lab.object_store.url}).errors
# lab.solution("by_reference")

# %% [markdown]
# ## 7. The API server
#
# This section has no cells. It comes from Airflow's source, and from the course's own tests.
#
# ### Many tasks at once
#
# On Airflow 3, a task asks the API server for everything: its start, each heartbeat, connections, Variables, XComs and its final state. By default one process
# answers all the tasks, the UI and the REST API. The load at which it becomes too slow depends on the machine, so **that experiment is not run here**. With 32 tasks on two cores, this stack needed
# two changes, which are in `docker/airflow.cfg`:
#
# | Symptom | Cause | Change |
# |---|---|---|
# | `ReadTimeout` in a task's log | The API server took longer than `[workers] execution_api_timeout`, by default 5 s. | A timeout of 30 s. |
# | The UI and all tasks stop for 30 s | The tasks' heartbeats took all of the API server's 15 database connections. | A higher `[database] sql_alchemy_max_overflow`. |
#
# A longer timeout adds no capacity. For that, run more API servers, or raise `[api] workers`. Each of these processes opens its own database connections.
#
# ### A token that expires in the queue
#
# When the scheduler queues a task, it signs a token with which that task will call the API server. If the token expires before the task starts, the API server
# refuses the task, and logs `Signature has expired`. So the task fails before it runs any of your code. Airflow 3.3.2 has two tokens:
#
# | Token | Is valid for | Default |
# |---|---|---|
# | For the queued task | `[scheduler] task_queued_timeout` | 600 s |
# | For the running task. The API server renews it. | `[execution_api] jwt_expiration_time` | 600 s |
#
# See `airflow.executors.workloads.base:BaseWorkloadSchema.generate_token`. So on 3.3.2, a higher `jwt_expiration_time` does not help a task in the queue.
# A test in `tests/stack/test_shared_parts.py` shows this on the LocalExecutor. With a `task_queued_timeout` of 5 s and a `jwt_expiration_time` of one hour,
# a task that was queued for 17 s failed with `Invalid auth token`.
#
# The CeleryExecutor can queue such a task again. But the scheduler looks for these tasks only every 120 s (from the source, not run).
# Raise `task_queued_timeout`, or keep the queue short with a pool. A task that waits in `scheduled` has no token yet.

# %% [markdown] folded=true
# # Take to production
#
# - **Give a DAG only arguments that are the same at each parse.** Use templates or tasks for values that belong to a run.
# - **Keep XComs small.** Pass a path, or use the object-storage backend. Give the bucket a lifecycle rule.
# - **Run `airflow db clean` on a schedule,** outside Airflow's tasks, which cannot reach the database. Take a backup and use `--dry-run` first. Then drop the archives.
# - **Review each custom trigger for calls that block,** such as `requests`, `time.sleep` and most hooks.
# - **Copy `triggerer-alerts.yml`, `database-alerts.yml` and `sql-collector.yml`** from `docker/monitoring`. Turn on `statsd_on` for the triggerer too.
#
# **How this lab differs from your installation.** The database is tiny, so the lab counts rows and bytes, and measures no slow queries. It cleans everything up to
# the present moment. At work, keep every run that you may need to clear. With several triggerers, a block delays only the triggers of one triggerer.
#
# **On Airflow 2** (from its source, not run) there are no DAG versions, so a changing DAG only rewrites its row in `serialized_dag`. Tasks write XComs directly to the
# database. `db clean` has the same archive tables, and the triggerer has the same problem and metric.

# %% [markdown]
# The next cell restores the course's settings.

# %%
lab.services.configure({})

# %% [markdown]
# # Quiz
#
# This lab ends part 5. Each of these questions applies a result from labs 16 to 19 to a new situation.

# %%
lab.quiz()
