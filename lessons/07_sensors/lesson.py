# %% [markdown]
# # 07 · Sensor modes
#
# **Thursday, 07:30.** No import has run since midnight. Nothing has failed, the scheduler is healthy, and the workers are nearly idle. Two sensors are `running`,
# patiently, and the task that would bring their files is `scheduled`.
#
# A sensor does almost nothing, for a long time. Its **mode** decides where it spends that time:
#
# | Mode | Between pokes it is | Asked for with |
# |---|---|---|
# | poke | a sleeping process on a worker | the default |
# | reschedule | a row in the database | `mode="reschedule"` |
# | deferrable | a coroutine in the triggerer | `deferrable=True`, where the operator offers it |
#
# The **triggerer** is a service that runs a thousand small waiting loops, called triggers, in one process. A task that defers hands it one, and ends.
#
# The mode looks like a switch for efficiency. It also changes what your pool counts, and what your timeouts mean.
#
# **Core: 45 minutes.** You will:
#
# - price the three modes on the same wait;
# - cause that deadlock, and break it;
# - find out what `timeout`, `execution_timeout` and `retries` do in each mode;
# - watch deferred tasks overrun their pool.
#
# **Going further: 25 minutes.** A fix that brings the deadlock back, a poke that hangs, and a pool for deferred work.

# %%
import pandas as pd

import labkit

lab = labkit.start("sensors")
MODES = ["poke", "reschedule", "deferrable"]

# %% [markdown]
# ## 1. Three ways to wait
#
# Three sensors wait for the same file, which comes 14 seconds after it is first asked for.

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

# %% [markdown]
# **Predict.** How many processes does a worker start for each?
#
# <details><summary>Answer</summary>
#
# One in poke mode. One for every poke in reschedule mode. Two for the deferrable sensor: one to look and hand over, and one to finish.
#
# </details>

# %%
lab.supplier.configure(arrivals={"stock.csv": 14})
run = lab.run("three_modes")
on_a_worker = run.stints.query("state == 'running'")
processes, pokes = on_a_worker.task_id.value_counts(), run.pokes.task_id.value_counts()

print("poke:      ", processes["poke"])
print("reschedule: one for each poke:", processes["reschedule"] == pokes["reschedule"])
print("deferrable:", processes["deferrable"])
run.timeline(tasks=MODES, title="The same wait in three modes: only poke mode keeps its slot")

# %% [markdown]
# Now the prices. Each start and each end on a worker leaves a row in Airflow's audit log, and each rescheduling leaves one in `task_reschedule`. The reaction time runs from the file's
# arrival until the sensor has succeeded.

# %%
rows = lab.sql(
    """
    SELECT task_id,
           (SELECT count(*) FROM log WHERE (run_id, task_id) = (ti.run_id, ti.task_id))
         + (SELECT count(*) FROM task_reschedule WHERE ti_id = ti.id) AS rows
    FROM task_instance ti WHERE run_id = %s
    """,
    [run.tries.run_id[0]],
).set_index("task_id")
arrival = run.pokes["at"].min() + 14

prices = pd.DataFrame(
    {
        "slot-seconds held": (on_a_worker.end - on_a_worker.start)
        .groupby(on_a_worker.task_id)
        .sum(),
        "processes": processes,
        "metadata rows": rows["rows"],
        "reaction time (s)": run.tries.set_index("task_id").end - arrival,
    }
).loc[MODES]

print("most slot-seconds:", prices["slot-seconds held"].idxmax())
print("most rows:        ", prices["metadata rows"].idxmax())
lab.plot(prices, title="Poke pays in slots, and reschedule in processes and rows")

# %% [markdown]
# Ask how each price grows with the wait. By arithmetic, for six hours of pokes a minute apart:
#
# | Mode | Holds a slot for | Processes | Rows |
# |---|---|---|---|
# | poke | 6 hours | 1 | 2 |
# | reschedule | a moment, 360 times | 360 | about 1,080 |
# | deferrable | a moment, twice | 2 | 4, and one in `trigger` while it waits |
#
# Reaction time is mostly luck: where in the `poke_interval` the file happens to land. On top of that, the two modes that gave up their slot must queue for one
# again. That is a moment here. Behind a full pool, it is as long as the queue.
#
# ## 2. The deadlock
#
# The supplier allows two sessions, so everything that talks to it shares a pool of 2. That includes our sensors, and the task of another DAG that uploads the very
# files they wait for. Tonight the sensors start first.

# %%
# %%dag waiting
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import DAG, task

FILES = ["stock", "prices"]
IN_THE_POOL = {"pool": "api_supplier_shared"}
WAIT = {"http_conn_id": "supplier", "poke_interval": 3, "timeout": 3600}

with DAG("waiting", default_args=IN_THE_POOL):
    for name in FILES:
        HttpSensor(task_id=name, endpoint=f"/files/{name}.csv", **WAIT)

with DAG("waiting_politely", default_args=IN_THE_POOL):
    for name in FILES:
        HttpSensor(task_id=name, endpoint=f"/files/{name}.csv", mode="reschedule", **WAIT)

with DAG("delivery", default_args=IN_THE_POOL):

    @task
    def upload():
        for name in FILES:
            HttpHook("PUT", "supplier").run(f"/files/{name}.csv")

    upload()

# %% anchor="sensor-deadlock"
lab.supplier.configure()
lab.pools.set("api_supplier_shared", 2, include_deferred=False)
run = lab.trigger("waiting", "delivery")

print(run.tries.set_index("task_id").state.sort_index().to_dict())
lab.why(run)

# %% [markdown]
# The sensors wait for the upload, and the upload waits for their slots. Airflow does not know that the two are related, so this lasts until a sensor's `timeout`: an hour
# here, and by default a week. In the UI, **Admin → Pools** shows the pool full with a task scheduled, and the running tasks in it are all sensors.
#
# No pool of your own is needed for this. Thirty-two sleeping sensors take all of `parallelism`, and 16 in one run take its `max_active_tasks`.
#
# **Predict.** Would a high `priority_weight` on the upload help? Would a pool of 3?
#
# <details><summary>Answer</summary>
#
# Priority orders the waiting tasks, and never evicts a running one. A pool of 3 helps until someone adds a third sensor, and it breaks the supplier's limit.
#
# </details>
#
# The fix is to wait without a slot. `waiting_politely` differs in one argument.

# %%
run = lab.run("waiting_politely", "delivery")
print(run.state)
run.timeline(title="In reschedule mode the upload gets a slot between two pokes")

# %% [markdown]
# ## 3. The same arguments, three meanings
#
# Lab 06 found rules for poke mode. Do they survive a change of mode? This DAG puts each mode through three trials:
#
# | Trial | The sensor has | The supplier |
# |---|---|---|
# | `timeout` | `timeout` 5 s and a retry | never sends the file |
# | `execution_timeout` | `execution_timeout` 5 s and no retry | sends it after 12 s |
# | `error` | `timeout` 8 s and a retry | never sends it, and answers the third request with a 503 |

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

# %% [markdown]
# **Predict.** A limit of 5 seconds, and a file that comes after 12. In which modes does `execution_timeout` stop the sensor?
#
# <details><summary>Answer</summary>
#
# Only in poke mode. The other two wait on, and succeed.
#
# </details>

# %% anchor="timeouts-by-mode"
TRIALS = ["timeout", "execution_timeout", "error"]
lab.supplier.configure(
    arrivals={f"execution_timeout-{mode}": 12 for mode in MODES},
    errors={f"error-{mode}": [3] for mode in MODES},
)
run = lab.run("trials")
run.timeline(
    tasks=[f"{trial}-{mode}" for trial in TRIALS for mode in MODES],
    title="timeout ends the wait in every mode; execution_timeout only in poke mode",
)

tries = run.tries.merge(run.errors, how="left")
endings = (
    tries.error.fillna(tries.state).str.partition(":")[0].groupby(tries.task_id).agg(" → ".join)
)
endings.index = endings.index.str.split("-", expand=True)
endings.unstack().loc[TRIALS, MODES]

# %% [markdown]
# Each cell says how the tries ended, with an arrow for a retry. Did the retry carry on with the first try's clock, or did it get all 8 seconds again?

# %%
second_tries = run.pokes.query("try_number == 2").groupby("task_id")["at"]
for name, seconds in (second_tries.max() - second_tries.min()).items():
    print(f"{name}: the second try had the whole timeout again: {seconds > 7}")

# %% [markdown]
# | | poke | reschedule | deferrable |
# |---|---|---|---|
# | **`timeout`** bounds | one try's wait | one try's wait | one try's wait |
# | and is noticed | at the next poke | at the next poke | at the scheduler's next sweep, up to 15 s later, and then it needs a slot to fail in |
# | and is retried | no | no | no |
# | **`execution_timeout`** bounds | the whole try | each poke | each stretch on a worker |
# | **An error** while waiting | costs a retry, with a new clock | costs a retry, with a new clock | is up to the trigger |
#
# `execution_timeout` is an alarm in a process, so it ends when that process does. Switch lab 06's incident to either of the other modes, and its sensor waits for a week.
#
# A deferred sensor's `timeout` is enforced from outside, by `airflow.jobs.scheduler_job_runner:SchedulerJobRunner.check_trigger_timeouts`, and only if the operator passes
# it on when it defers. What runs in the triggerer is not the sensor's `poke` but another class, with rules of its own. This one,
# `airflow.providers.http.triggers.http:HttpSensorTrigger`, swallowed the 503 and asked again. It pauses for `poke_interval` only after a 404, so a wrong password would have it
# asking without rest until the `timeout`. Read the trigger of any sensor that you defer.
#
# ## 4. Deferred tasks leave their pool
#
# Operators defer too: start a job elsewhere, and let the triggerer wait for it. Here are eight exports from the inventory API, in a pool of 2.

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

# %% [markdown]
# **Predict.** How many exports does the API see at once?
#
# <details><summary>Answer</summary>
#
# All eight. The pool limits how many are being started, and starting takes a moment.
#
# </details>

# %% anchor="deferred-leave-pool"
lab.pools.set("api_inventory_exports", 2, include_deferred=False)
run = lab.run("deferred_exports")

print("exports at once:", run.peak_concurrency)
run.timeline(limit=4, title="A pool of 2 lets all 8 deferred exports reach the API")

# %% [markdown]
# An export keeps two of the API's workers busy, so the pool was meant to keep the load at 2 × 2, the dashed line. But a task that defers gives its slot back, which was the whole point
# in section 2. `airflow.models.pool:Pool.slots_stats` counts deferred tasks only if the pool says so.

# %% anchor="include-deferred"
lab.pools.set("api_inventory_exports", 2, include_deferred=True)
run = lab.run("deferred_exports")

print("exports at once:", run.peak_concurrency)
run.timeline(limit=4, title="With include_deferred, the pool holds")

# %% [markdown]
# They still hold none of Airflow's workers. Beware of `[operators] default_deferrable = True`: with that one line, every operator that can defer does so, and leaves its pool.
#
# ## Exercise 1: break the deadlock
#
# Someone has already made the morning's sensors deferrable, and the deadlock is still there. The check starts `morning_import` for three files, and then another team's DAG that uploads them through
# the same pool. That DAG also has a sensor in poke mode, which you cannot change. It keeps one of the two slots until the upload is done.
#
# - **Every file is found,** within 45 seconds.
# - **The sensors stay in the supplier's pool, and it keeps its 2 slots.**
#
# Find the cause before you change anything. One fix gives up something that the sensor does, and one does not. Either passes.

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
# As inherited, it fails its check:

# %% proof="break_the_deadlock" anchor="response-check"
lab.check("break_the_deadlock", force=True)

# %% [markdown] answer="break_the_deadlock"
# `airflow.providers.http.sensors.http:HttpSensor.execute` does not defer if it has a `response_check`. Reschedule mode runs the sensor's own `poke`, so it can keep the check.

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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("break_the_deadlock")
# lab.check("break_the_deadlock", force=True).run.stints
# lab.solution("break_the_deadlock")

# %% [markdown]
# ## Exercise 2: an optional file
#
# On some days the supplier sends price changes, and on others it does not. This sensor was moved to reschedule mode last week, and its runs have been piling up since. The check runs it
# for a file that comes after 4 seconds, and for one that never does.
#
# - **The late file is found.**
# - **The other sensor is `skipped` between 6 and 20 seconds** after its first poke.
# - **Neither holds a slot between pokes.**
#
# Stay in reschedule mode. A sensor with `soft_fail=True` is skipped where it would have timed out.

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
# As inherited, it fails its check:

# %% proof="optional_file"
lab.check("optional_file", force=True)

# %% [markdown] answer="optional_file"
# No single poke takes 7 seconds, so nothing bounded the wait. `timeout` does, and `soft_fail` makes it a skip.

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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("optional_file")
# lab.check("optional_file", force=True).run.timeline(limit=20)
# lab.solution("optional_file")

# %% [markdown]
# That is the core. If you stop here, read **Take to production** at the end first.
#
# # Going further
#
# ## 5. The fix that brings the deadlock back
#
# After section 4 it is tempting to set `include_deferred` on every pool. Here is section 2 again, with sensors that really defer.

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

# %% [markdown]
# No worker is in use, and the pool is full. The setting takes effect at once, so you can end this deadlock without touching a task.

# %%
lab.pools.set("api_supplier_shared", 2, include_deferred=False)
run.wait()
print(run.state)

# %% [markdown]
# Ask what a deferred task is doing to the resource. If its job is running there, count it. If it is only waiting for something to appear, do not.
#
# ## 6. A poke that hangs
#
# If `execution_timeout` does not bound a rescheduled sensor's wait, is it of any use there? Both of these sensors have a `timeout` of 1 second, and a poke that takes 6 to say "not yet".

# %%
# %%dag slow_pokes
import time
from datetime import timedelta

from airflow.sdk import dag, task


def slow_look():
    time.sleep(6)
    return False


@dag
def slow_pokes():
    sensor = task.sensor(slow_look, mode="reschedule", timeout=1)
    sensor.override(task_id="timeout_only")()
    sensor.override(task_id="with_an_alarm", execution_timeout=timedelta(seconds=2))()


slow_pokes()

# %% anchor="hanging-poke"
run = lab.run("slow_pokes")
tries = run.tries.merge(run.errors).set_index("task_id")
pd.DataFrame(
    {"sat out the poke": tries.end - tries.start > 6, "error": tries.error.str.partition(":")[0]}
)

# %% [markdown]
# `timeout` is tested only when a poke has returned. Had this one been a read from a dead socket, the first sensor would have held its slot for ever. In reschedule mode, set both: `timeout` for the wait,
# and an `execution_timeout` that suits one poke.
#
# ## Exercise 3: cap the exports
#
# `month_exports` runs six deferred exports, and publishes a manifest when they are done. A sensor waits for that manifest on behalf of the finance team. Airflow may keep 8 of the inventory API's workers busy, and 6 of those are set aside for
# exports: three at once.
#
# - **Three exports at a time:** never more, and none is held back while the API has room.
# - **The exports stay deferred,** in a pool with room for three.
# - **The limit holds for other DAGs too.** In a second run, the check adds a deferred export of its own, in the pool that your exports use.
# - **The sensor finds the manifest.**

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
# As inherited, it fails its check:

# %% proof="cap_the_exports"
lab.check("cap_the_exports", force=True)

# %% [markdown] answer="cap_the_exports"
# The pool must count deferred tasks. The sensor would then keep one of its three slots for the whole run, so it moves to the pool of the server that it really calls.
# `max_active_tis_per_dag=3` also counts deferred tasks, but only the instances of that one task. It cannot hold back another DAG's export.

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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("cap_the_exports")
# lab.check("cap_the_exports", force=True).run.timeline(limit=6)
# lab.solution("cap_the_exports")

# %% [markdown]
# # Take to production
#
# **How to choose.** Take the first row that fits.
#
# | If | Use | Because |
# |---|---|---|
# | Another DAG of yours makes the thing | no sensor: schedule on its asset | nothing has to wait at all |
# | The server counts its sessions strictly | reschedule | each poke takes a slot, which a trigger's pokes do not |
# | The wait is a minute or two | poke | a new process costs more than it saves |
# | The operator can defer, and you run a triggerer | deferrable | its cost does not grow with the wait |
# | Pokes can be a minute or more apart | reschedule | it works with any sensor that keeps no state between pokes |
# | None of these | poke, in a pool for sensors alone | they can then block only each other |
#
# - **Bound the wait with `timeout`.** It is the one limit that means the same in every mode.
# - **After a change of mode, look at the task's state.** It should be `deferred` or `up_for_reschedule`.
# - **Never let a sensor that holds its slot share a pool with what it waits for.**
# - **Set `include_deferred` on pools of deferred work,** and leave it off pools of deferred waiting.
# - **Pools on one resource add up.** The three exports below take 6 of the inventory API's 8 workers, which leaves 2 for `api_inventory_shared`. So its size below replaces the 8 of lab 01.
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
# **How this lab differs from your installation.** A process starts here in under a second. If each task gets a Kubernetes pod, so does each rescheduled poke. Pokes 3 seconds apart are for
# the lab only. If the scheduler queues a rescheduled sensor's next poke before it has heard from the executor that the last one is over, it takes that late news for a fault, and fails the try:
# `finished with state success, but the task instance's state attribute is queued`. A scheduler that stalls for one `poke_interval` can do it, and so can a worker that is slow to wind up. Keep
# rescheduled pokes a minute apart.
#
# **On Airflow 2** a rescheduled sensor's `timeout` keeps counting across retries, so the same DAG can wait several times as long after an upgrade. Lab 13 runs both.
