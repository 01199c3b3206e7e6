# %% [markdown]
# # 07 · Sensor modes
#
# **Thursday, 07:30.** No supplier data has been loaded since midnight. Nothing has failed, the scheduler is healthy, and the CPUs are
# almost idle. Two sensors have been `running` all night, and their files have not arrived.
#
# A sensor checks a condition repeatedly. Each check is a *poke*. The sensor's **mode** decides where it waits between pokes:
#
# | Mode | Between pokes, the sensor is | Argument |
# |---|---|---|
# | poke | a sleeping process | none, it is the default |
# | reschedule | a row in the database | `mode="reschedule"` |
# | deferrable | a *trigger* in the triggerer | `deferrable=True`, if the operator supports it |
#
# A trigger is a small asynchronous loop. The *triggerer* is the Airflow service that runs triggers, up to a thousand in one process.
#
# **Core: 40 minutes.** You will:
#
# - compare the costs of the three modes;
# - diagnose this incident, and fix it;
# - test `timeout`, `execution_timeout` and `retries` in each mode;
# - measure how a pool treats deferred tasks.
#
# **Going further: 35 minutes.** Deferred sensors in a shared pool, a poke that hangs, and two more exercises.

# %%
import pandas as pd

import labkit

lab = labkit.start("sensors")
MODES = ["poke", "reschedule", "deferrable"]

# %% [markdown]
# ## 1. Three ways to wait
#
# Three sensors wait for the same file. It arrives 14 seconds after the first request for it.
# `run.stints` has one row for each period that a task spent in one state.

# %%
# %%dag three_modes
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import dag

WAIT = {"http_conn_id": "supplier", "endpoint": "/files/stock.csv", "poke_interval": 3}


@dag
def three_modes():
    HttpSensor(task_id="poke", timeout=60, **WAIT)
    HttpSensor(task_id="reschedule", timeout=60, mode="reschedule", **WAIT)
    HttpSensor(task_id="deferrable", timeout=60, deferrable=True, **WAIT)


three_modes()

# %%
lab.predict("deferrable_processes")

# %%
lab.supplier.configure(arrivals={"stock.csv": 14})
run = lab.run("three_modes")
running = run.stints.query("state == 'running'")  # one row for each task process
processes = running.task_id.value_counts()

run.timeline(tasks=MODES, title="When is each sensor running?")
lab.explain("deferrable_processes", processes.get("deferrable"))

# %% [markdown] explains="deferrable_processes"
# Each cyan bar is one process, and each circle is one poke. In poke mode, one process holds a pool slot for the whole wait.
# In reschedule mode, every poke gets a new process. In the light blue and purple periods, the sensor holds no slot.
# A thin grey or striped bar is a short wait in `scheduled` or `queued`.

# %% [markdown]
# ### What does each mode cost?
#
# The helper `costs` takes four measurements of each sensor:
#
# - *slot-seconds*: how long it was running;
# - *processes*: how many Airflow started for it;
# - *metadata rows*: its rows in Airflow's audit log and in the table `task_reschedule`;
# - *reaction time*: the time from the file's arrival to the sensor's success.


# %% helper=true
# Helper: defines costs(), which measures each sensor of a run. Run it. You need not read it.
def costs(run, arrives_after):
    rows = lab.sql(
        """
        SELECT task_id,
               (SELECT count(*) FROM log WHERE (run_id, task_id) = (ti.run_id, ti.task_id))
             + (SELECT count(*) FROM task_reschedule WHERE ti_id = ti.id) AS rows
        FROM task_instance ti WHERE run_id = %s
        """,
        [run.tries.run_id[0]],
    ).set_index("task_id")
    running = run.stints.query("state == 'running'")
    arrival = run.pokes["at"].min() + arrives_after
    return pd.DataFrame(
        {
            "slot-seconds held": (running.end - running.start).groupby(running.task_id).sum(),
            "processes": running.task_id.value_counts(),
            "metadata rows": rows["rows"],
            "reaction time (s)": run.tries.set_index("task_id").end - arrival,
        }
    ).loc[MODES]


# %%
table = costs(run, arrives_after=14)
print("most slot-seconds:", table["slot-seconds held"].idxmax())
print("most rows:        ", table["metadata rows"].idxmax())
lab.plot(table, title="What does the same wait cost in each mode?")

# %% [markdown] folded=true
# Each start and each end of a process adds a row to the audit log. Each reschedule adds one to `task_reschedule`.
# These figures are extrapolated to a wait of six hours, with one poke a minute:
#
# | Mode | Holds a slot | Processes | Rows |
# |---|---|---|---|
# | poke | for 6 hours | 1 | 2 |
# | reschedule | briefly, 360 times | 360 | about 1,080 |
# | deferrable | briefly, twice | 2 | 4, and one in `trigger` while it waits |
#
# The reaction time depends mostly on the time from the file's arrival to the next poke. A rescheduled or deferred sensor must also
# get a slot again. If its pool is full, that can take a long time.

# %% [markdown]
# ## 2. Sensors in a shared pool
#
# The supplier allows two sessions, so all tasks that call it share a pool of 2 slots. Three tasks use the pool: two sensors, and the task
# `upload` of another DAG. `upload` sends the files that the sensors wait for. In this experiment, the sensors start first.

# %%
# %%dag waiting
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import DAG, task

FILES = ["stock", "prices"]
IN_THE_POOL = {"pool": "api_supplier_shared"}
WAIT = {"http_conn_id": "supplier", "poke_interval": 3, "timeout": 3600}

for dag_id, mode in {"waiting": "poke", "rescheduling": "reschedule"}.items():
    with DAG(dag_id, default_args=IN_THE_POOL):
        for name in FILES:
            HttpSensor(task_id=name, endpoint=f"/files/{name}.csv", mode=mode, **WAIT)

with DAG("delivery", default_args=IN_THE_POOL):

    @task(priority_weight=100)
    def upload():
        for name in FILES:
            HttpHook("PUT", "supplier").run(f"/files/{name}.csv")

    upload()

# %%
lab.predict("upload_state")

# %% anchor="sensor-deadlock"
lab.supplier.configure()
lab.pools.set("api_supplier_shared", 2, include_deferred=False)
run = lab.trigger("waiting", "delivery")

enough = len(run.pokes) + 4  # wait for four more pokes
lab.watch(
    lambda: {"pokes": len(run.pokes)},
    until=lambda n: n["pokes"] >= enough or run.state != "running",
)
states = run.tries.set_index("task_id").state.sort_index().to_dict()
print(states)
lab.explain("upload_state", states.get("upload"))

# %% [markdown] explains="upload_state"
# This is a **deadlock**. The sensors wait for the upload, and the upload waits for their slots. Airflow does not know that
# they are related. So the deadlock lasts until a sensor's `timeout`: one hour here, and one week by default.
#
# A pool of 3 would break the supplier's limit, and would help only until someone adds a third sensor. Other limits can cause the same deadlock.
# By default, 32 sensors in poke mode fill `parallelism`, and 16 in one run fill `max_active_tasks`.

# %% [markdown]
# ### Find it with Airflow's own tools
#
# Open the UI now, before you start another run. `lab.ui()` shows its address.
#
# 1. Open **Admin → Pools**. The bar of `api_supplier_shared` counts its slots by state.
# 2. Open **Dags → Task Instances**, choose **Filter**, and filter by that pool. Read the columns **State** and **Operator**.
#
# The REST API gives the same list. In its path, `~` means "all".

# %%
query = {"pool": "api_supplier_shared", "state": ["scheduled", "queued", "running", "deferred"]}
found = lab.rest("GET", "/dags/~/dagRuns/~/taskInstances", params=query).json()["task_instances"]
sorted((each["state"], each["operator_name"], each["task_id"]) for each in found)

# %% [markdown] folded=true
# ![Airflow's list of task instances, filtered by the pool. Two HttpSensor tasks are running, and upload is scheduled.](../lessons/07_sensors/images/pool_tasks.png)
#
# Suspect this deadlock when every running task in a full pool is a sensor. Then check whether a scheduled task produces what
# those sensors wait for. At work, [dag-triage](../triage/README.md) names the tasks that hold the slots. In this course, `lab.why(run)` does.

# %% [markdown]
# ### The same sensors in reschedule mode

# %%
run = lab.run("rescheduling", "delivery")
print(run.state)
run.timeline(title="When does the upload run, if the sensors are rescheduled?")

# %% [markdown] folded=true
# The sensors release their slots after the first poke, so the upload can run. A later poke finds the files.

# %% [markdown]
# ## 3. Timeouts in each mode
#
# Lab 06 tested timeouts in poke mode. This DAG runs three trials in each of the three modes:
#
# | Trial | The sensor has | The supplier |
# |---|---|---|
# | `execution_timeout` | `execution_timeout` of 5 s, no retry | has the file after 12 s |
# | `timeout` | `timeout` of 5 s, one retry | never has the file |
# | `error` | `timeout` of 8 s, one retry | never has the file, and answers the third request with a 503 |

# %%
# %%dag trials
from datetime import timedelta

from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import dag

MODES = {"poke": {}, "reschedule": {"mode": "reschedule"}, "deferrable": {"deferrable": True}}
TRIALS = {
    "timeout": {"timeout": 5, "retries": 1},
    "execution_timeout": {"execution_timeout": timedelta(seconds=5)},
    "error": {"timeout": 8, "retries": 1},
}


@dag(default_args={"retry_delay": timedelta(seconds=1)})
def trials():
    for trial, limits in TRIALS.items():
        for mode, options in MODES.items():
            HttpSensor(
                task_id=f"{trial}-{mode}",
                http_conn_id="supplier",
                endpoint=f"/files/{trial}-{mode}",
                poke_interval=3,
                **limits,
                **options,
            )


trials()


# %% helper=true
# Helper: defines endings() and plot_trial(), which show the trials. Run it. You need not read it.
def endings(run):
    """How each try ended, by trial and mode."""
    tries = run.tries.merge(run.errors, how="left")
    ended = tries.error.fillna(tries.state).str.partition(":")[0]
    table = ended.groupby(tries.task_id).agg(" → ".join)
    table.index = table.index.str.split("-", expand=True)
    return table.unstack().reindex(index=["execution_timeout", "timeout", "error"], columns=MODES)


def plot_trial(run, trial, **options):
    run.timeline(tasks=[f"{trial}-{mode}" for mode in MODES], **options)


# %%
lab.predict("modes_stopped")

# %% [markdown]
# The helper `endings` lists how each try ended, with `→` before a retry. `plot_trial` draws one trial.

# %% anchor="timeouts-by-mode"
lab.supplier.configure(
    arrivals={f"execution_timeout-{mode}": 12 for mode in MODES},
    errors={f"error-{mode}": [3] for mode in MODES},
)
run = lab.run("trials")

ended = endings(run).loc["execution_timeout"]
print(ended.to_dict())
plot_trial(run, "execution_timeout", limit=5, title="Which modes does execution_timeout stop?")
lab.explain("modes_stopped", ", ".join(ended.index[ended == "AirflowTaskTimeout"]) or "none")

# %% [markdown] explains="modes_stopped"
# The poke sensor fails near the dashed line. Its bar is red, because it is one process that failed. The other two sensors continue, and find the file.
# In those two modes, the sensor of lab 06's incident would wait until the default `timeout`, which is one week.

# %% [markdown]
# ### The other two trials
#
# The next cell draws these two trials, and lists how every try ended. It also tests whether the retry in the `error` trial got the full 8 seconds again.

# %%
plot_trial(run, "timeout", limit=5, title="When does each mode notice its timeout of 5 s?")
plot_trial(run, "error", title="What does each mode do after a 503?")

retries = run.stints.query("try_number == 2").groupby("task_id")
print("waited for 8 s again:", (retries.end.max() - retries.start.min() > 7).to_dict())
endings(run)

# %% [markdown] folded=true
# In the first plot, every sensor fails some time after the dashed line, and none is retried. In the second plot, the black cross is the 503.
# The upper two sensors fail there, and start a second try. The deferred sensor continues its first try.
#
# | | poke | reschedule | deferrable |
# |---|---|---|---|
# | **`timeout`** limits | the wait of one try | the wait of one try | the wait of one try |
# | It is noticed | at the next poke | at the next poke | up to 15 s late, and the task then needs a slot to fail |
# | Is it retried? | no | no | no |
# | **`execution_timeout`** limits | the whole try | each poke | each process, but not the deferred time |
# | **An error** in a poke | uses a retry, with a new `timeout` | uses a retry, with a new `timeout` | is handled by the trigger |
#
# The scheduler enforces a deferred sensor's `timeout`, every 15 s, in `airflow.jobs.scheduler_job_runner:SchedulerJobRunner.check_trigger_timeouts`.
# This works only if the operator passes its `timeout` when it defers.
#
# The triggerer does not run the sensor's `poke` method. It runs another class, here `airflow.providers.http.triggers.http:HttpSensorTrigger`.
# That trigger ignored the 503 and asked again. It waits for `poke_interval` only after a 404. With a wrong password, it would
# send requests without a pause until the `timeout`. So read the trigger's code before you defer a sensor.

# %% [markdown]
# ## 4. Deferred operators in a pool
#
# Operators can defer too: a job runs in another system, and the triggerer waits for it. This DAG runs eight exports on the inventory API.
# One export keeps two API workers busy. The exports should keep at most 4 API workers busy, so their pool has 2 slots.

# %%
# %%dag deferred_exports
from airflow.providers.http.operators.http import HttpOperator
from airflow.sdk import dag


@dag
def deferred_exports():
    HttpOperator.partial(
        task_id="export",
        http_conn_id="inventory_api",
        method="GET",
        deferrable=True,
        pool="api_inventory_exports",
    ).expand(endpoint=[f"/exports/2026-03-0{day}" for day in range(1, 9)])


deferred_exports()

# %%
lab.predict("exports_at_once")

# %% anchor="deferred-leave-pool"
lab.pools.delete("api_inventory_exports")  # so that the pool has the default settings
lab.pools.set("api_inventory_exports", 2)
run = lab.run("deferred_exports")

run.timeline(limit=4, title=f"Pool of 2 slots. Exports at once: {run.peak_concurrency}")
lab.explain("exports_at_once", run.peak_concurrency)

# %% [markdown] explains="exports_at_once"
# The light grey bars are waits for a slot. The exports start two at a time. When a pair defers, the next pair starts.
# The triggerer makes the API calls, during the purple bars. So the load rises far above the dashed line.
# When its trigger fires, an export is `scheduled` again, because it needs a slot to finish.
#
# `airflow.models.pool:Pool.slots_stats` counts deferred tasks only if the pool has `include_deferred`. Be careful with the setting
# `[operators] default_deferrable = True`. With it, every operator that can defer does so, and releases its slot.

# %% [markdown]
# ### Change one setting of the pool

# %% anchor="include-deferred"
lab.pools.set("api_inventory_exports", 2, include_deferred=True)
run = lab.run("deferred_exports")

print("exports at once:", run.peak_concurrency)
run.timeline(limit=4, title=f"With include_deferred. Exports at once: {run.peak_concurrency}")

# %% [markdown] folded=true
# Now a deferred export keeps its slot, and the later exports wait in `scheduled`. A deferred export still uses no worker process.
# Each purple bar is longer than its API call, because the triggerer needs time to start a trigger and to report its event.

# %% [markdown]
# ## Exercise 1: the morning import
#
# The sensors of `morning_import` have `deferrable=True`, but the DAG never finishes. The check runs `morning_import` for three files.
# Then the check starts another team's DAG, which uses the same pool and uploads those files. You cannot change that DAG. It has a sensor in poke mode, which holds one slot until the upload is done.
#
# - **Every file must be found** within 45 seconds.
# - **The sensors must stay in the supplier's pool, and the pool must keep its 2 slots.**
#
# Find the cause first. There are two fixes, and both pass. One of them removes a feature of the sensor.

# %% starter="break_the_deadlock"
lab.pools.set("api_supplier_shared", 2, include_deferred=False)

# %% starter="break_the_deadlock"
# %%dag morning_import
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import dag, task


@dag(params={"files": ["stock.csv"]})
def morning_import():
    @task
    def endpoints(params):
        return [f"/files/{name}" for name in params["files"]]

    HttpSensor.partial(
        task_id="wait",
        http_conn_id="supplier",
        response_check=lambda response: response.json()["file"].endswith(".csv"),
        poke_interval=3,
        timeout=3600,
        deferrable=True,
        pool="api_supplier_shared",
    ).expand(endpoint=endpoints())


morning_import()

# %% [markdown] proof="break_the_deadlock"
# The starter fails the check:

# %% proof="break_the_deadlock" anchor="response-check"
lab.check("break_the_deadlock", force=True)

# %% [markdown] answer="break_the_deadlock"
# `airflow.providers.http.sensors.http:HttpSensor.execute` does not defer if the sensor has a `response_check`. Reschedule mode runs the
# sensor's own `poke` method, so you can keep the `response_check`.

# %% answer="break_the_deadlock"
# %%dag morning_import
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import dag, task


@dag(params={"files": ["stock.csv"]})
def morning_import():
    @task
    def endpoints(params):
        return [f"/files/{name}" for name in params["files"]]

    HttpSensor.partial(
        task_id="wait",
        http_conn_id="supplier",
        response_check=lambda response: response.json()["file"].endswith(".csv"),
        poke_interval=3,
        timeout=3600,
        mode="reschedule",
        pool="api_supplier_shared",
    ).expand(endpoint=endpoints())


morning_import()

# %% passes="break_the_deadlock"
lab.check("break_the_deadlock")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("break_the_deadlock")
# lab.check("break_the_deadlock", force=True).run.stints
# lab.solution("break_the_deadlock")

# %% [markdown]
# ## Exercise 2: an optional file
#
# The supplier sends price changes only on some days. Last week, someone moved this sensor to reschedule mode. Since then, some of its runs have not ended.
# The check runs `price_changes` twice: for a file that arrives after 4 seconds, and for a file that never arrives.
#
# - **The late file must be found.**
# - **The other sensor must be `skipped` between 6 and 20 seconds** after its first poke.
# - **Neither sensor may hold a slot between pokes.**
#
# Keep reschedule mode. With `soft_fail=True`, a sensor that times out is skipped.

# %% starter="optional_file"
# %%dag price_changes
from datetime import timedelta

from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import dag


@dag(params={"file": "prices.csv"})
def price_changes():
    HttpSensor(
        task_id="wait",
        http_conn_id="supplier",
        endpoint="/files/{{ params.file }}",
        mode="reschedule",
        poke_interval=3,
        execution_timeout=timedelta(seconds=7),
    )


price_changes()

# %% [markdown] proof="optional_file"
# The starter fails the check:

# %% proof="optional_file"
lab.check("optional_file", force=True)

# %% [markdown] answer="optional_file"
# No single poke takes 7 seconds, so `execution_timeout` never ended the wait. `timeout` ends it, and `soft_fail` changes the failure to a skip.

# %% answer="optional_file"
# %%dag price_changes
from datetime import timedelta

from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import dag


@dag(params={"file": "prices.csv"})
def price_changes():
    HttpSensor(
        task_id="wait",
        http_conn_id="supplier",
        endpoint="/files/{{ params.file }}",
        mode="reschedule",
        poke_interval=3,
        timeout=7,
        soft_fail=True,
        execution_timeout=timedelta(seconds=7),
    )


price_changes()

# %% passes="optional_file"
lab.check("optional_file")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("optional_file")
# lab.check("optional_file", force=True).run.timeline(limit=20)
# lab.solution("optional_file")

# %% [markdown]
# The core ends here. If you stop now, read **Take to production** at the end first.
#
# # Going further
#
# ## 5. Should every pool have `include_deferred`?
#
# This experiment is similar to section 2. But the sensors are deferrable, and the supplier's pool has `include_deferred`.

# %%
# %%dag deferring
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import DAG, task

FILES = ["stock", "prices"]
IN_THE_POOL = {"pool": "api_supplier_shared"}
WAIT = {"http_conn_id": "supplier", "poke_interval": 3, "timeout": 3600}

with DAG("deferring", default_args=IN_THE_POOL):
    for name in FILES:
        HttpSensor(task_id=name, endpoint=f"/files/{name}.csv", deferrable=True, **WAIT)

with DAG("second_delivery", default_args=IN_THE_POOL):

    @task
    def upload():
        for name in FILES:
            HttpHook("PUT", "supplier").run(f"/files/{name}.csv")

    upload()

# %% anchor="deferred-deadlock"
lab.supplier.configure()
lab.pools.set("api_supplier_shared", 2, include_deferred=True)
run = lab.trigger("deferring", "second_delivery")
lab.why(run)

# %% [markdown] folded=true
# The deadlock is back. No worker process is in use, but the two deferred sensors fill the pool.

# %% [markdown]
# Now turn the setting off, while the runs are still active.

# %%
lab.pools.set("api_supplier_shared", 2, include_deferred=False)
run.wait()
print(run.state)

# %% [markdown] folded=true
# The change takes effect at once. So you can end this deadlock without clearing or failing a task.
#
# To choose the setting, ask what a deferred task does to the resource. If its job is running there, the pool should count it.
# If it only waits for something to appear, the pool should not count it.

# %% [markdown]
# ## 6. A poke that hangs
#
# Both of these rescheduled sensors have a `timeout` of 1 second, and a poke that takes 6 seconds to return `False`.
# One of them also has an `execution_timeout` of 2 seconds.

# %%
# %%dag slow_pokes
import time
from datetime import timedelta

from airflow.sdk import dag, task


def slow_poke():
    time.sleep(6)
    return False


@dag
def slow_pokes():
    sensor = task.sensor(slow_poke, mode="reschedule", timeout=1)
    sensor.override(task_id="timeout_only")()
    sensor.override(task_id="with_execution_timeout", execution_timeout=timedelta(seconds=2))()


slow_pokes()

# %% anchor="hanging-poke"
run = lab.run("slow_pokes")
tries = run.tries.merge(run.errors).set_index("task_id")
pd.DataFrame(
    {
        "ran for 6 s or more": tries.end - tries.start >= 6,
        "error": tries.error.str.partition(":")[0],
    }
)

# %% [markdown] folded=true
# Airflow tests `timeout` only after a poke has returned. If this poke had been a read from a dead socket, the first sensor would have held its slot forever.
# `execution_timeout` interrupted the poke of the second sensor. So in reschedule mode, set both: `timeout` for the whole wait, and `execution_timeout` for one poke.

# %% [markdown]
# ## Exercise 3: limit the exports
#
# `month_exports` runs six deferred exports, and then publishes a manifest file. A sensor waits for that manifest for the finance team.
# Airflow is allowed to use 8 API workers of the inventory API, and 6 of them are for exports. Each export uses two.
#
# - **Three exports must run at a time.** There must never be more, and no export may wait while fewer are running.
# - **The exports must stay deferred,** in a pool that has slots for three of them.
# - **The limit must hold for other DAGs too.** In a second run, the check adds its own deferred export to the pool that your exports use.
# - **The sensor must find the manifest.**

# %% starter="cap_the_exports"
lab.pools.set("api_inventory_exports", 3, include_deferred=False)
lab.pools.set("api_supplier_shared", 2, include_deferred=False)

# %% starter="cap_the_exports"
# %%dag month_exports
from airflow.providers.http.operators.http import HttpOperator
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import dag, task

MANIFEST = {"http_conn_id": "supplier", "endpoint": "/files/{{ params.file }}"}


@dag(params={"days": ["2026-03-01"], "file": "manifest.csv"})
def month_exports():
    @task
    def endpoints(params):
        return [f"/exports/{day}" for day in params["days"]]

    exports = HttpOperator.partial(
        task_id="export",
        http_conn_id="inventory_api",
        method="GET",
        deferrable=True,
        pool="api_inventory_exports",
    ).expand(endpoint=endpoints())
    exports >> HttpOperator(task_id="publish", method="PUT", pool="api_supplier_shared", **MANIFEST)

    HttpSensor(
        task_id="wait_for_manifest",
        deferrable=True,
        poke_interval=1,
        timeout=100,
        pool="api_inventory_exports",
        **MANIFEST,
    )


month_exports()

# %% [markdown] proof="cap_the_exports"
# The starter fails the check:

# %% proof="cap_the_exports"
lab.check("cap_the_exports", force=True)

# %% [markdown] answer="cap_the_exports"
# The pool must count deferred tasks. The sensor would then hold one of the three slots for the whole run. So move the sensor to the pool of the supplier, which is the server that it calls.
#
# `max_active_tis_per_dag=3` also counts deferred tasks, but only the instances of one task. It cannot limit another DAG's export.

# %% answer="cap_the_exports"
lab.pools.set("api_inventory_exports", 3, include_deferred=True)

# %% answer="cap_the_exports"
# %%dag month_exports
from airflow.providers.http.operators.http import HttpOperator
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import dag, task

MANIFEST = {"http_conn_id": "supplier", "endpoint": "/files/{{ params.file }}"}


@dag(params={"days": ["2026-03-01"], "file": "manifest.csv"})
def month_exports():
    @task
    def endpoints(params):
        return [f"/exports/{day}" for day in params["days"]]

    exports = HttpOperator.partial(
        task_id="export",
        http_conn_id="inventory_api",
        method="GET",
        deferrable=True,
        pool="api_inventory_exports",
    ).expand(endpoint=endpoints())
    exports >> HttpOperator(task_id="publish", method="PUT", pool="api_supplier_shared", **MANIFEST)

    HttpSensor(
        task_id="wait_for_manifest",
        deferrable=True,
        poke_interval=1,
        timeout=100,
        pool="api_supplier_shared",
        **MANIFEST,
    )


month_exports()

# %% passes="cap_the_exports"
lab.check("cap_the_exports")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("cap_the_exports")
# lab.check("cap_the_exports", force=True).run.timeline(limit=6)
# lab.solution("cap_the_exports")

# %% [markdown]
# ## Exercise 4: write the DAG yourself
#
# Write the DAG `daily_feed`. It waits for two of the supplier's files, and runs some exports. The check passes three params:
#
# | Param | Example | What the DAG must do |
# |---|---|---|
# | `file` | `"stock.csv"` | Wait until `GET /files/FILE` on the connection `supplier` succeeds. |
# | `optional_file` | `"prices.csv"` | Wait for this file in the same way. If it does not arrive, the sensor must be `skipped` between 4 and 15 seconds after its first poke. No task depends on it. |
# | `days` | `["2026-03-01"]` | After `file` has been found, call `GET /exports/DAY` on the connection `inventory_api`, once for each day. |
#
# The limits are:
#
# - **The supplier allows two sessions.** Every request to it must come from a task that holds a slot of `api_supplier_shared`, which keeps its 2 slots.
# - **No sensor may hold a slot between pokes.** Use `poke_interval=3`.
# - **No export may hold a worker process** while the API works on it.
# - **Three exports must run at a time.** No export may wait while fewer are running. The pool of the exports must enforce this limit, so that it also holds for other DAGs.
#
# The check runs the DAG once, with four days. `file` arrives 2 seconds after the first request for it, and `optional_file` never arrives. The run must succeed.
# The next cell creates the pools. Change it as you need.

# %% starter="wait_from_scratch"
lab.pools.set("api_supplier_shared", 2, include_deferred=False)
lab.pools.set("api_inventory_exports", 8, include_deferred=False)

# %% starter="wait_from_scratch"
# Replace this comment with your DAG. The first line of the cell must be: %%dag daily_feed

# %% [markdown] proof="wait_from_scratch"
# A typical first attempt makes every task deferrable. It fails the check:

# %% proof="wait_from_scratch"
# %%dag daily_feed
from airflow.providers.http.operators.http import HttpOperator
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import dag, task

WAIT = {"http_conn_id": "supplier", "pool": "api_supplier_shared", "poke_interval": 3}


@dag(
    params={"file": "stock.csv", "optional_file": "prices.csv", "days": ["2026-03-01"]},
    default_args={"deferrable": True},
)
def daily_feed():
    required = HttpSensor(task_id="required", endpoint="/files/{{ params.file }}", **WAIT)
    HttpSensor(
        task_id="optional",
        endpoint="/files/{{ params.optional_file }}",
        timeout=5,
        soft_fail=True,
        **WAIT,
    )

    @task
    def endpoints(params):
        return [f"/exports/{day}" for day in params["days"]]

    required >> HttpOperator.partial(
        task_id="export", http_conn_id="inventory_api", method="GET", pool="api_inventory_exports"
    ).expand(endpoint=endpoints())


daily_feed()

# %% proof="wait_from_scratch"
lab.check("wait_from_scratch", force=True)

# %% [markdown] answer="wait_from_scratch"
# The sensors use reschedule mode. Each poke then takes a slot, and the wait takes none. A trigger would call the supplier without a slot.
# The exports are deferred, in a pool of 3 slots that counts deferred tasks.

# %% answer="wait_from_scratch"
lab.pools.set("api_inventory_exports", 3, include_deferred=True)

# %% answer="wait_from_scratch"
# %%dag daily_feed
from airflow.providers.http.operators.http import HttpOperator
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import dag, task

WAIT = {
    "http_conn_id": "supplier",
    "pool": "api_supplier_shared",
    "mode": "reschedule",
    "poke_interval": 3,
}


@dag(params={"file": "stock.csv", "optional_file": "prices.csv", "days": ["2026-03-01"]})
def daily_feed():
    required = HttpSensor(
        task_id="required", endpoint="/files/{{ params.file }}", timeout=3600, **WAIT
    )
    HttpSensor(
        task_id="optional",
        endpoint="/files/{{ params.optional_file }}",
        timeout=6,
        soft_fail=True,
        **WAIT,
    )

    @task
    def endpoints(params):
        return [f"/exports/{day}" for day in params["days"]]

    exports = HttpOperator.partial(
        task_id="export",
        http_conn_id="inventory_api",
        method="GET",
        deferrable=True,
        pool="api_inventory_exports",
    ).expand(endpoint=endpoints())
    required >> exports


daily_feed()

# %% passes="wait_from_scratch"
lab.check("wait_from_scratch")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("wait_from_scratch")
# lab.check("wait_from_scratch").run.timeline(limit=6)
# lab.solution("wait_from_scratch")

# %% [markdown] folded=true
# # Take to production
#
# To choose a mode, use the first row that applies. Airflow's docs describe [sensors](https://airflow.apache.org/docs/apache-airflow/stable/core-concepts/sensors.html)
# and [deferring](https://airflow.apache.org/docs/apache-airflow/stable/authoring-and-scheduling/deferring.html).
#
# | If | Use | Because |
# |---|---|---|
# | Another of your DAGs produces the data | no sensor: schedule on its asset | no task has to wait |
# | The server has a strict limit on sessions | reschedule | each poke takes a slot, but a trigger pokes without a slot |
# | The wait is a minute or two | poke | a new process costs more than it saves |
# | The operator can defer, and you run a triggerer | deferrable | its cost does not grow with the wait |
# | Pokes can be a minute or more apart | reschedule | it works with any sensor that keeps no state between pokes |
# | None of these | poke, in a pool only for sensors | they can then block only each other |
#
# - **Limit the wait with `timeout`.** Only this limit has the same meaning in every mode.
# - **After you change a mode, check the task's state.** It should be `deferred` or `up_for_reschedule`.
# - **A sensor that holds its slot must not share a pool with the task that it waits for.**
# - **Set `include_deferred` on [pools](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/pools.html) for deferred jobs,** and not on pools for deferred sensors.
# - **Add up all the pools of one resource.** In the example below, three exports use 6 of the inventory API's 8 API workers. So `api_inventory_shared` has 2 slots, not 8 as in lab 01.
#   Before you shrink that pool, check that no task in it has more than 2 `pool_slots`.
# - **Monitor the triggerer.** While it is down, no deferred task can succeed.
#
# ```json
# {
#   "api_inventory_exports": {
#     "slots": 3,
#     "description": "Exports run on the API while their tasks are deferred. No sensors here.",
#     "include_deferred": true
#   },
#   "api_inventory_shared": {
#     "slots": 2,
#     "description": "One slot is one API worker. With the 6 that the exports use: 8.",
#     "include_deferred": false
#   },
#   "api_supplier_shared": {
#     "slots": 2,
#     "description": "Two sessions. Sensors use reschedule mode, so that each poke takes a slot.",
#     "include_deferred": false
#   }
# }
# ```
#
# ```python
# HttpSensor(
#     task_id="wait_for_stock",
#     http_conn_id="supplier",
#     endpoint="/files/stock-{{ ds }}.csv",
#     pool="api_supplier_shared",
#     mode="reschedule",
#     poke_interval=timedelta(minutes=5),
#     timeout=timedelta(hours=6),  # the wait
#     execution_timeout=timedelta(minutes=2),  # one poke
#     response_error_codes_allowlist=["404", "502", "503"],  # as in lab 06
#     retries=1,  # for a dropped connection: at worst, twice the wait
# )
# ```
#
# **How this lab differs from your installation.** Here a process starts in less than a second. If each task gets a Kubernetes pod, each rescheduled poke starts a new pod.
#
# Keep rescheduled pokes at least a minute apart, not 3 seconds as here. The scheduler can queue the next poke before the executor has reported the end of the previous poke. It then fails the try with
# `finished with state success, but the task instance's state attribute is queued`. This can happen if the scheduler stalls for one `poke_interval`, or if a task's process is slow to exit.
#
# **On Airflow 2**, a rescheduled sensor's `timeout` keeps counting across retries. So the same DAG can wait several times as long after an upgrade. Lab 13 runs both versions.
