# %% [markdown]
# # 06 · Timeouts and retries
#
# **Monday, 09:15.** You are paged, because the supplier's stock file did not arrive. The sensor that waits for this file
# started at 05:00, and it has a limit of one hour. Everyone expected the alert at 06:00. Why was it more than three hours late?
#
# A *sensor* is a task that waits until a condition is true. These settings decide how long it waits:
#
# | Setting | Available on | Default |
# |---|---|---|
# | `poke_interval` | sensors | 60 seconds |
# | `timeout` | sensors | 7 days |
# | `execution_timeout` | every task | none |
# | `retries`, `retry_delay` | every task | 0, and 5 minutes |
#
# In this lab you measure what each setting does, by counting tries and pokes. A **try** is one attempt to run a task. A **poke** is
# one request for the file. Airflow counts the tries. The supplier's file server counts the pokes. That server is a mock, and it answers 404 until a file exists.
# Every [sensor](https://airflow.apache.org/docs/apache-airflow/stable/core-concepts/sensors.html) in this lab uses the default mode, `poke`. Lab 07 covers the other two modes.
#
# **Core: 45 minutes.** You will:
#
# - calculate the tries and pokes of a sensor before it runs;
# - compare `timeout` with `execution_timeout`, and find in Airflow's UI which of them ended a task;
# - write a sensor that tolerates server errors and still meets its deadline.
#
# **Going further: 15 minutes.** `soft_fail`, `silent_fail` and `never_fail`, backoff, and the longest time that a sensor can wait.
#
# The next cell sets the times for sections 1 and 2. With these values, each limit comes at least 3 seconds after the poke before it, so a slow machine does not change a count.
# For longer experiments, try `POKE = 9`, `TIMEOUT = 60` and `SHORT = 30`. The two runs then take more than five minutes in total. The tables of results use your values, but the questions and the text assume the original ones.

# %% tags=["parameters"]
POKE = 6  # seconds between pokes
TIMEOUT = 9  # the limit that the experiments test, in seconds
SHORT = 3  # a shorter limit, in seconds

# %%
import labkit

lab = labkit.start("timeouts")

# %% helper=true
# Helper: defines count() and show(), which count and plot tries and pokes. Run it. You need not read it.
import math

import pandas as pd
from IPython.display import display


def formulas():
    """The tries and the pokes that the lesson's formulas give for each task."""
    until_timeout, in_one_try = math.ceil(TIMEOUT / POKE) + 1, math.ceil(TIMEOUT / POKE)
    return {
        "timeout_only": (1, until_timeout),
        "shorter": (1, math.ceil(SHORT / POKE)),
        "longer": (1, until_timeout),
        "timeout_multiple": (1, 2 + 1),
        "execution_timeout_multiple": (1, 2),
        "hangs": (3 + 1, 0),
        "gets_errors": (3 + 1, 3 + 1),
        "with_timeout": (1, until_timeout),
        "with_execution_timeout": (3 + 1, (3 + 1) * in_one_try),
    }


def count(rows, task_id):
    """How many rows of `run.tries` or `run.pokes` belong to a task."""
    return int((rows.task_id == task_id).sum())


def summary(run, task_id):
    """For a title, such as `wait: 1 try, 5 pokes`."""
    tries, pokes = count(run.tries, task_id), count(run.pokes, task_id)
    text = f"{task_id}: {tries} {'try' if tries == 1 else 'tries'}"
    return f"{text}, {pokes} {'poke' if pokes == 1 else 'pokes'}" if pokes else text


def show(run, *tasks, limit=None):
    """Plot these tasks, and list their counts beside the counts from the formulas."""
    title = "; ".join(summary(run, name) for name in tasks)
    run.timeline(tasks=list(tasks), limit=limit, title=title)
    errors = run.errors.groupby("task_id").error.last()
    rows = {}
    for name in tasks:
        tries, pokes = formulas().get(name, (None, None))
        error = errors.get(name, "").partition(":")[0]
        rows[name] = [count(run.tries, name), tries, count(run.pokes, name), pokes, error]
    columns = ["tries", "tries by formula", "pokes", "pokes by formula", "error"]
    display(pd.DataFrame.from_dict(rows, orient="index", columns=columns))


# %% [markdown]
# ## 1. When does one try end?
#
# The five sensors of this DAG run at the same time. They have no retries, and their files never arrive. `--using` copies the three
# parameters to the top of the DAG file.

# %%
# %%dag no_retries --using POKE TIMEOUT SHORT
from datetime import timedelta

from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import dag


def sensor(name, **limits):
    HttpSensor(
        task_id=name,
        http_conn_id="supplier",
        endpoint=f"/files/{name}.csv",
        poke_interval=POKE,
        **limits,
    )


@dag
def no_retries():
    sensor("timeout_only", timeout=TIMEOUT)
    sensor("shorter", timeout=TIMEOUT, execution_timeout=timedelta(seconds=SHORT))
    sensor("longer", timeout=TIMEOUT, execution_timeout=timedelta(seconds=2 * TIMEOUT))
    sensor("timeout_multiple", timeout=2 * POKE)
    sensor("execution_timeout_multiple", execution_timeout=timedelta(seconds=2 * POKE))


no_retries()

# %%
lab.predict("pokes_with_timeout")
lab.predict("pokes_with_both_limits")

# %% [markdown]
# The run takes less than half a minute. The helper `show` plots the tasks that you name, and lists their measured counts beside the counts from a formula.
# The helper `count` counts one task's pokes or tries.

# %% anchor="late-timeout"
run = lab.run("no_retries", timeout=TIMEOUT + 200)

show(run, "timeout_only", limit=TIMEOUT)
lab.explain("pokes_with_timeout", count(run.pokes, "timeout_only"))

# %% [markdown] explains="pokes_with_timeout"
# Each dot in the plot is a poke, and the dashed line is the `timeout`. The last dot is to the right of that line. The text counts seconds from the first poke, and the plot counts them from the trigger.
# `timeout` interrupts nothing. It is an `if` in a loop. This is an outline of `airflow.sdk.bases.sensor:BaseSensorOperator.execute`:
#
# ```text
# repeat:
#     poke, and succeed if the file exists
#     if more time than `timeout` has passed, raise AirflowSensorTimeout
#     sleep for `poke_interval`
# ```
#
# So a sensor can exceed its `timeout` by up to one `poke_interval`. And `timeout` never ends a poke that hangs.
#
# > pokes = ⌈`timeout` ÷ `poke_interval`⌉ + 1
#
# The brackets ⌈ ⌉ mean "round up". The division counts the pokes before the limit, including the poke at second 0. The `+ 1` is the poke after the limit.

# %% [markdown]
# The next cell shows `shorter` and `longer` from the same run. They have the same `timeout`, and each also has an `execution_timeout`.

# %%
show(run, "shorter", "longer", limit=TIMEOUT)
lab.explain("pokes_with_both_limits", count(run.pokes, "shorter"))

# %% [markdown] explains="pokes_with_both_limits"
# `airflow.sdk.execution_time.task_runner:_run_execute_callable` starts a timer in the task's own process. When the timer expires, the process
# gets the signal SIGALRM. The signal handler raises `AirflowTaskTimeout` in whatever Python code is running. So there is no extra poke:
#
# > pokes before `execution_timeout` = ⌈`execution_timeout` ÷ `poke_interval`⌉
#
# The limit that acts first ends the try, and the column `error` shows which limit that was. `longer` never reached its `execution_timeout`.
# If you want `timeout` to act first, make `execution_timeout` longer than `timeout` + `poke_interval`.

# %% [markdown]
# ### A limit that is a multiple of the interval
#
# Most real limits are a multiple of the interval, such as one hour with a poke every minute. The last two sensors have a limit of exactly two intervals.

# %% anchor="timeout-multiple"
show(run, "timeout_multiple", "execution_timeout_multiple", limit=2 * POKE)

# %% [markdown] folded=true
# The formulas are still correct. You might expect the third poke exactly at the limit. But each poke takes a little time, so the third is due just after the limit. With `timeout`, that poke is the last one. With
# `execution_timeout`, that poke is never made. By the formula, a `timeout` of one hour with a poke every minute gives 61 pokes, if all the pokes together take less than a minute.

# %% [markdown]
# ## 2. What do retries change?
#
# Most installations give every task some retries through `default_args`. This DAG gives `retries=3` to four tasks:
#
# | Task | What it is | Its limit |
# |---|---|---|
# | `hangs` | A normal task that never ends | `execution_timeout` of `SHORT` |
# | `gets_errors` | A sensor that gets 503 for every poke | `timeout` of `TIMEOUT` |
# | `with_execution_timeout` | A sensor that gets 404 for every poke | `execution_timeout` of `TIMEOUT` |
# | `with_timeout` | A sensor that gets 404 for every poke | `timeout` of `TIMEOUT` |

# %%
# %%dag with_retries --using POKE TIMEOUT SHORT
import time
from datetime import timedelta

from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import dag, task


def sensor(name, **limits):
    HttpSensor(
        task_id=name,
        http_conn_id="supplier",
        endpoint=f"/files/{name}.csv",
        poke_interval=POKE,
        **limits,
    )


@dag(default_args={"retries": 3, "retry_delay": timedelta(seconds=1)})
def with_retries():
    @task(execution_timeout=timedelta(seconds=SHORT))
    def hangs():
        time.sleep(3600)

    hangs()
    sensor("gets_errors", timeout=TIMEOUT)
    sensor("with_execution_timeout", execution_timeout=timedelta(seconds=TIMEOUT))
    sensor("with_timeout", timeout=TIMEOUT)


with_retries()

# %% [markdown]
# Make one prediction for each task. Then start the run, which takes less than a minute.

# %%
lab.predict("tries_of_a_task")
lab.predict("pokes_with_errors")

# %%
lab.predict("pokes_with_execution_timeout")
lab.predict("tries_with_timeout")

# %%
lab.supplier.configure(errors={"gets_errors.csv": list(range(1, 101))})
run = lab.run("with_retries", timeout=4 * TIMEOUT + 200)

show(run, "hangs")
lab.explain("tries_of_a_task", count(run.tries, "hangs"))

# %% [markdown] explains="tries_of_a_task"
# Each bar is a try, and each dotted line is a `retry_delay`.
#
# > tries = `retries` + 1

# %% anchor="poke-raises"
show(run, "gets_errors")
lab.explain("pokes_with_errors", count(run.pokes, "gets_errors"))

# %% [markdown] explains="pokes_with_errors"
# Each cross in the plot is a poke that got an error. The gap between two crosses is `retry_delay` plus the time to start a process. The sensor never slept for its `poke_interval`.
#
# > pokes = tries = `retries` + 1
#
# With the default `retries=0`, one dropped connection in a wait of six hours fails the task.

# %%
show(run, "with_execution_timeout")
lab.explain("pokes_with_execution_timeout", count(run.pokes, "with_execution_timeout"))

# %% [markdown] explains="pokes_with_execution_timeout"
# All the bars have about the same length, because each try starts a new timer.
#
# > pokes = (`retries` + 1) × ⌈`execution_timeout` ÷ `poke_interval`⌉

# %% anchor="two-timeouts"
show(run, "with_timeout", "with_execution_timeout", limit=TIMEOUT)
lab.explain("tries_with_timeout", count(run.tries, "with_timeout"))

# %% [markdown] explains="tries_with_timeout"
# `airflow.sdk.execution_time.task_runner:run` handles `AirflowSensorTimeout` in the same way as `AirflowFailException`: the failure is final.
# The file is late, and another try cannot change that.
#
# **This explains the incident.** Last month, a code review replaced the sensor's `timeout` with `execution_timeout`. The advice was that the two settings are the same, and
# that `execution_timeout` works on every operator. Without retries, the two differ by only one poke. But this sensor has `retries=3`.
# Four tries of one hour and three delays of 5 minutes make 4 hours and 15 minutes. Airflow calls `on_failure_callback` only after the last try.
#
# - Use **`timeout`** to say how long you want to wait for the file.
# - Use **`execution_timeout`** to end a try that is stuck.

# %% [markdown]
# ### Find it with Airflow's own tools
#
# At work you usually cannot read the supplier's log. You can still find out what ended a sensor:
#
# 1. Follow the link **Open in Airflow** under the cell that started the run. `lab.ui()` shows your password.
# 2. Choose a sensor, and read its **Try Number** at the top of the page.
# 3. In its log, each poke is a line with `Poking:`. Read the exception at the end. If the task had several tries, **Task Tries** has a button for each log.
#
# The REST API gives the same try number. Its field `max_tries` is the number of retries, unless someone has cleared the task.

# %%
path = f"/dags/with_retries/dagRuns/{run.tries.run_id.iloc[0]}/taskInstances"
instances = pd.DataFrame(lab.rest("GET", path).json()["task_instances"])
instances.set_index("task_id").sort_index()[["state", "try_number", "max_tries"]]

# %% [markdown] folded=true
# A task that uses all its retries ends with `try_number` = `max_tries` + 1. If a failed task has a lower number, it did not use them all. The end of its log says why.
#
# | The log ends with | Cause |
# |---|---|
# | `AirflowSensorTimeout: Sensor has timed out` | `timeout`. No other try follows. |
# | `AirflowTaskTimeout` | `execution_timeout`. Each try has its own log with this error. |
# | Another exception, such as `503:Service Unavailable` | A poke raised that exception. |
#
# ![Airflow's UI shows the log of the last try of with_execution_timeout. There are buttons for four tries, and the log ends with AirflowTaskTimeout.](../lessons/06_timeouts/images/sensor_log.png)
#
# `HttpSensor` logs each 404 as `ERROR`, although the sensor only continues to wait. So do not stop reading at the first such line.
# For a sensor that is still waiting for its next try, [dag-triage](../triage/README.md) reports the cause `retry_delay`.

# %% [markdown]
# ## 3. How the settings work together
#
# This section has no run. It puts the results of sections 1 and 2 in one diagram. Open the text below before you start the exercises.

# %% [markdown] folded=true
# ![The poke loop is inside one try: poke, test the timeout, sleep, and poke again. An expired timeout fails the task with no retry. An exception in a poke,
# or execution_timeout at any point of the try, leads to the retry loop, which starts a new try if retries are left.](../lessons/06_timeouts/images/two_loops.svg)
#
# Start at **Poke**. The large box is one try, and the arrows inside it are the *poke loop*. `timeout` acts at one point of that loop, and its arrow goes directly to `failed`.
# `execution_timeout` can act anywhere in the box. Its arrow and the arrow of an exception go to the *retry loop*, which leads back to a new try.
#
# | The poke | Meaning | The sensor waits for | While it waits | The loop is limited by |
# |---|---|---|---|---|
# | returns false | The file is not there yet. | `poke_interval` | It is `running`, and holds a worker process. | `timeout` |
# | raises an exception | Something is broken. | `retry_delay`, and the start of a process | It is `up_for_retry`, and holds nothing. | `retries` |
#
# A poke that returns false uses no retry, and calls no callback. One exception ends the try, even if most of the `timeout` is left.
# **The next try counts its `timeout` from zero again.**

# %% [markdown]
# ## Exercise 1: predict the counts
#
# Three sensors wait for files that never arrive. The server answers the second request of `c` with 503, and all other requests with 404.
#
# | Sensor | `poke_interval` | `timeout` | `execution_timeout` | `retries` |
# |---|---|---|---|---|
# | `a` | 5 s | 8 s | none | 2 |
# | `b` | 9 s | 3 s | 6 s | 1 |
# | `c` | 4 s | 6 s | none | 2 |
#
# The next cell has a colleague's numbers. **Correct them.** For each sensor, add up the pokes of all its tries. The check runs the three sensors, and compares their counts with yours.

# %% starter="predict_the_counts"
counts = {"a_tries": 2, "a_pokes": 2, "b_tries": 1, "b_pokes": 0, "c_tries": 2, "c_pokes": 2}

# %% [markdown] proof="predict_the_counts"
# The starter fails the check:

# %% proof="predict_the_counts"
lab.check("predict_the_counts", answer=counts, force=True)

# %% [markdown] answer="predict_the_counts"
# - `a` pokes at seconds 0, 5 and 10. Then it reaches its `timeout`, which allows no retry.
# - `b` pokes at second 0, and is asleep when its `timeout` passes. `execution_timeout` ends the try at second 6. The retry does the same.
# - `c` pokes at seconds 0 and 4, and the second poke raises an exception. Its second try pokes at seconds 0, 4 and 8, and then reaches its `timeout`.

# %% answer="predict_the_counts"
counts = {"a_tries": 1, "a_pokes": 3, "b_tries": 2, "b_pokes": 2, "c_tries": 2, "c_pokes": 5}

# %% passes="predict_the_counts"
lab.check("predict_the_counts", answer=counts)

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("predict_the_counts")
# lab.check("predict_the_counts", answer=counts, force=True).run.timeline()
# lab.solution("predict_the_counts")

# %% [markdown]
# ## Exercise 2: a deadline with an unreliable server
#
# The supplier's server now answers many requests with 503, sometimes several in a row. The check runs the DAG `careful` three times. One file arrives after 5 seconds, and
# two files never arrive. Each file has its own pattern of errors. Change the sensor so that:
#
# - **it finds the late file;**
# - **for each missing file, it fails between 8 and 15 seconds after its first poke,** with no retry after that;
# - **its pokes are at least one second apart.**
#
# First try to do it with `retries`, and look at the timeline. The help cell below the check has a line that plots it.
# `HttpSensor` also has the argument `response_error_codes_allowlist`. It lists the HTTP statuses, as strings, that
# mean "the file is not there yet". Your list replaces the default list, so it must include every such status.

# %% starter="patient_and_punctual"
# %%dag careful
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import dag


@dag(params={"file": "stock.csv"})
def careful():
    HttpSensor(
        task_id="wait",
        http_conn_id="supplier",
        endpoint="/files/{{ params.file }}",
        poke_interval=2,
        timeout=9,
    )


careful()

# %% [markdown] proof="patient_and_punctual"
# The starter fails the check:

# %% proof="patient_and_punctual"
lab.check("patient_and_punctual", force=True)

# %% [markdown] answer="patient_and_punctual"
# Each retry would start the `timeout` again, so a 503 must not end the try. The default list is `["404"]`, so keep 404 in your list.
# `silent_fail=True` also passes the check, but it would hide a wrong password until the deadline.

# %% answer="patient_and_punctual"
# %%dag careful
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import dag


@dag(params={"file": "stock.csv"})
def careful():
    HttpSensor(
        task_id="wait",
        http_conn_id="supplier",
        endpoint="/files/{{ params.file }}",
        poke_interval=2,
        timeout=9,
        response_error_codes_allowlist=["404", "503"],
    )


careful()

# %% passes="patient_and_punctual"
lab.check("patient_and_punctual")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("patient_and_punctual")
# lab.check("patient_and_punctual", force=True).run.timeline(limit=15)
# lab.solution("patient_and_punctual")

# %% [markdown]
# This is the end of the core. If you stop here, first read **Take to production** at the end of the lab.
#
# # Going further
#
# ## 4. `soft_fail`, `silent_fail` and `never_fail`
#
# Three flags change how a sensor ends. This DAG combines each flag with four problems:
#
# | Problem | What happens |
# |---|---|
# | `timeout` | Every poke returns false, until the `timeout`. |
# | `poke_raises` | Every poke raises an exception. |
# | `exec_timeout_in_poke` | The poke hangs, until the `execution_timeout`. |
# | `exec_timeout_in_sleep` | The `execution_timeout` expires while the sensor sleeps between pokes. |
#
# Every sensor has one retry. The result is a table of the state of each try, and an arrow (→) marks a retry.

# %%
# %%dag flags
import time
from datetime import timedelta

from airflow.sdk import dag, task

THREE_SECONDS = {"execution_timeout": timedelta(seconds=3)}


def not_yet():
    return False


def broken():
    raise ConnectionError("The server closed the connection")


def hangs():
    time.sleep(3600)


PROBLEMS = {
    "timeout": (not_yet, {"poke_interval": 1, "timeout": 2}),
    "poke_raises": (broken, {"poke_interval": 1, "timeout": 2}),
    "exec_timeout_in_poke": (hangs, THREE_SECONDS),
    "exec_timeout_in_sleep": (not_yet, THREE_SECONDS),
}


@dag(default_args={"retries": 1, "retry_delay": timedelta(0)})
def flags():
    for problem, (poke, options) in PROBLEMS.items():
        for flag in ["no_flag", "soft_fail", "silent_fail", "never_fail"]:
            chosen = {} if flag == "no_flag" else {flag: True}
            task.sensor(poke, task_id=f"{problem}-{flag}", **options, **chosen)()


flags()

# %%
lab.predict("soft_fail_and_exception")
lab.predict("never_fail_and_timeout")

# %% anchor="fail-flags"
states = lab.run("flags").tries.groupby("task_id").state
table = states.agg(" → ".join)
table.index = table.index.str.split("-", expand=True)
columns = ["no_flag", "soft_fail", "silent_fail", "never_fail"]
display(table.unstack().reindex(columns=columns).sort_index(ascending=False))

lab.explain("soft_fail_and_exception", states.last().get("poke_raises-soft_fail"))

# %%
lab.explain("never_fail_and_timeout", states.last().get("timeout-never_fail"))

# %% [markdown] explains="never_fail_and_timeout"
# Read the table one column at a time:
#
# - **`soft_fail`** skips the task when the `timeout` expires. Use it for an optional file.
# - **`silent_fail`** logs an exception, and treats the poke as false. The sensor in the row `poke_raises` had one try, because it continued to poke until its `timeout`.
# - **`never_fail`** skips the task at the first exception in a poke. So one dropped connection can skip the day's import, and the run still succeeds.
#
# The row `exec_timeout_in_sleep` is the same in all four columns. A flag can handle `AirflowTaskTimeout` only during a poke, because the `except` block covers only the poke.
# But a sensor sleeps for almost all its time. So when `execution_timeout` expires, a sensor with `soft_fail` almost always fails. It is skipped only if it was in a poke at that moment.
#
# A skip also skips the downstream tasks, and it does not call `on_failure_callback`. If someone must know about a missing file, use
# [`on_skipped_callback`](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/logging-monitoring/callbacks.html).

# %% [markdown]
# ## 5. Backoff between pokes
#
# With `exponential_backoff`, the wait between pokes grows. `max_wait` sets a maximum for that wait. `retry_exponential_backoff` is a separate
# setting, which changes the wait between tries.

# %%
# %%dag backoff
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import dag

SENSORS = {
    "steady": {},
    "backoff": {"exponential_backoff": True},
    "capped": {"exponential_backoff": True, "max_wait": 6},
}


@dag
def backoff():
    for name, options in SENSORS.items():
        HttpSensor(
            task_id=name,
            http_conn_id="supplier",
            endpoint="/files/stock.csv",
            poke_interval=4,
            timeout=18,
            **options,
        )


backoff()

# %% [markdown]
# A sensor with backoff writes each wait to its log. The helper `logged_waits` reads those numbers through the REST API.

# %% helper=true
# Helper: defines logged_waits(), which reads a sensor's waits from its log. Run it. You need not read it.
import re


def logged_waits(run, task_id):
    """The seconds of each wait between pokes, as Airflow chose them."""
    path = f"/dags/backoff/dagRuns/{run.tries.run_id.iloc[0]}/taskInstances/{task_id}/logs/1"
    found = re.findall(r"new poke interval is (-?[\d.]+)", lab.rest("GET", path).text)
    return {number: float(seconds) for number, seconds in enumerate(found, 1)}


# %%
lab.predict("first_wait")

# %% anchor="sensor-backoff"
lab.supplier.configure()
run = lab.run("backoff")

run.timeline(tasks=["steady", "backoff", "capped"], limit=18, title="When does each sensor poke?")
lab.explain("first_wait", logged_waits(run, "backoff").get(1))

# %% [markdown] explains="first_wait"
# In `airflow.sdk.bases.sensor:BaseSensorOperator._get_next_poke_interval`, each wait comes from a range, and the range doubles each time. Here the first three waits are 2–3, 4–7 and 8–15 seconds.
# A hash of the start time chooses the value in each range, so your plot differs on each run.
#
# The plot shows two more things. No wait of `capped` is longer than its `max_wait`. And with backoff, Airflow shortens the last wait, so the last poke is close to the `timeout`.
#
# With backoff a sensor makes fewer pokes, but it notices the file later. By the same formula, after two hours of waiting the next wait can be longer than two hours. Always set `max_wait`.

# %% [markdown]
# ## Exercise 3: the longest wait
#
# This sensor is in production. You want an alert if it runs for longer than its settings allow.
#
# ```python
# HttpSensor(
#     ...,
#     poke_interval=timedelta(minutes=20),
#     timeout=timedelta(minutes=30),
#     retries=2,
#     retry_delay=timedelta(minutes=5),
# )
# ```
#
# The file never arrives. The server answers each request immediately, with 404 or 503, in the order that gives the longest total wait. **How many minutes can pass from the first poke to the
# last poke?** Ignore the time that Airflow needs to start a try. The check runs this worst case on a shorter scale: one second stands for 5 minutes.

# %% starter="longest_wait"
longest = {"minutes": 30}

# %% [markdown] proof="longest_wait"
# The starter fails the check:

# %% proof="longest_wait"
lab.check("longest_wait", answer=longest, force=True)

# %% [markdown] answer="longest_wait"
# A try pokes at minutes 0, 20 and 40. If the poke at minute 40 raises an exception, the sensor does not test its `timeout`. The next try counts from zero again.
# So there can be three tries of 40 minutes, and two delays of 5 minutes.

# %% answer="longest_wait"
longest = {"minutes": 3 * 40 + 2 * 5}

# %% anchor="longest-wait" passes="longest_wait"
lab.check("longest_wait", answer=longest)

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("longest_wait")
# lab.check("longest_wait", answer=longest, force=True).run.timeline()
# lab.solution("longest_wait")

# %% [markdown] folded=true
# # Take to production
#
# - **Give every sensor a `timeout`.** The default is one week. Lower `[sensors] default_timeout` for the sensors that set none.
# - **Do not use `execution_timeout` as the deadline,** because Airflow retries the task after it. Use it to end a poke that hangs. In poke mode, set it above `timeout` + `poke_interval`.
#   See [Timeouts](https://airflow.apache.org/docs/apache-airflow/stable/core-concepts/tasks.html#timeouts) in Airflow's docs. Some versions of that page say that `timeout` matters only in reschedule mode, and that a retry does not reset it. This lab's runs show that both statements are false in poke mode.
# - **Errors and retries multiply the wait,** because each try has a new `timeout`. The worst case is (`retries` + 1) × (`timeout` + `poke_interval`), plus the retry delays. Check `default_args` for retries that you did not expect.
# - **Decide which errors mean "not there yet",** and return false for those. Let the other errors raise an exception.
# - **Use `soft_fail` for an optional file.** Avoid `never_fail`.
# - **Do not use poke mode for a long wait.** The sensor holds a worker process and a pool slot for the whole time. Two such sensors fill the supplier's pool of 2, and block the task that
#   uploads their files. Lab 07 shows that deadlock. So the sensor below uses `mode="reschedule"`, which frees the slot between pokes. In that mode, `timeout` and `retries` work as they
#   do here, but `execution_timeout` limits each single poke.
#
# ```python
# HttpSensor(
#     task_id="wait_for_stock",
#     http_conn_id="supplier",
#     endpoint="/files/stock-{{ ds }}.csv",
#     pool="api_supplier_shared",
#     mode="reschedule",  # holds no slot between pokes
#     poke_interval=timedelta(minutes=5),
#     timeout=timedelta(hours=1),  # the deadline
#     execution_timeout=timedelta(minutes=2),  # ends a poke that hangs. In poke mode, use 70 minutes.
#     response_error_codes_allowlist=["404", "502", "503"],
#     retries=1,  # for a dropped connection or a lost worker process. It can double the wait.
#     retry_delay=timedelta(minutes=1),
#     on_failure_callback=page_on_call,
# )
# ```
#
# ```ini
# [sensors]
# default_timeout = 21600
# ```
#
# **How this lab differs from your installation.** A poke here takes milliseconds. A slow poke adds its own time to each interval, so there can be fewer pokes than the formula gives.
# In reschedule mode, the time to start a process for each poke has the same effect.
