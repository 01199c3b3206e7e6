# %% [markdown]
# # 06 · Timeouts and retries
#
# **Monday, 09:15.** The supplier's stock file did not come. Its sensor has a limit of one hour, so someone should have been paged
# at 06:00. The page came at 09:15. Last month, a tidy-minded review had changed `timeout` to `execution_timeout`, on the advice that
# the two are the same and only one of them works on every operator.
#
# A sensor has two clocks and two delays:
#
# | Argument | Belongs to | Default |
# |---|---|---|
# | `poke_interval` | sensors | 60 seconds |
# | `timeout` | sensors | 7 days |
# | `execution_timeout` | every task | none |
# | `retries`, `retry_delay` | every task | 0, and 5 minutes |
#
# Here you find out what each of them does, by counting. A **try** is one attempt at a task, and a **poke** is one look for the file. Airflow
# counts the tries. The pokes are counted by the supplier's file server, a mock that answers 404 until a file is there.
# Every sensor in this lab is in the default mode, `poke`. Lab 07 has the other two.
#
# **Core: 45 minutes.** You will:
#
# - predict the tries and pokes of any sensor, to the last one;
# - see that only one of the two timeouts is retried;
# - build a sensor that survives a flaky server and still gives up on time.
#
# **Going further: 30 minutes.** `soft_fail`, `silent_fail` and `never_fail`, backoff, and the longest that a sensor can wait.
#
# The times are short, so that you need not wait. By default, each limit that is reached lies at least 3 seconds after the poke before it, so a slow machine does not change a count. For longer
# experiments, try `POKE = 9`, `TIMEOUT = 60` and `SHORT = 30`. The first run then takes four minutes, and the formulas follow, but the figures in the text are for the defaults.

# %% tags=["parameters"]
POKE = 6  # seconds between pokes
TIMEOUT = 9  # the limit under test
SHORT = 3  # a shorter limit

# %%
import math

import pandas as pd

import labkit

lab = labkit.start("timeouts")


def compare(run, **formulas):
    """What each task did, beside the tries and pokes that a formula gives for it."""
    tries, errors = run.tries.groupby("task_id"), run.errors.groupby("task_id").error.last()
    table = pd.DataFrame(formulas, index=["tries by formula", "pokes by formula"]).T
    table.insert(0, "tries", tries.size())
    table.insert(2, "pokes", run.pokes.task_id.value_counts().reindex(table.index, fill_value=0))
    return table.assign(error=errors.str.partition(":")[0])


# %% [markdown]
# ## 1. Five experiments in one run
#
# Each task of this DAG is an experiment, and they run side by side. None of the files ever comes. `--using` copies the three numbers
# to the top of the DAG's file.

# %%
# %%dag experiments --using POKE TIMEOUT SHORT
import time
from datetime import timedelta

from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import dag, task


def sensor(name, **options):
    HttpSensor(
        task_id=name,
        http_conn_id="supplier",
        endpoint=f"/files/{name}.csv",
        poke_interval=POKE,
        **options,
    )


@dag(default_args={"retry_delay": timedelta(seconds=2)})
def experiments():
    @task(execution_timeout=timedelta(seconds=SHORT), retries=3)
    def overrun():
        time.sleep(3600)

    overrun()  # 1
    sensor("timeout", timeout=TIMEOUT)  # 2
    sensor("shorter", timeout=TIMEOUT, execution_timeout=timedelta(seconds=SHORT))  # 3
    sensor("longer", timeout=TIMEOUT, execution_timeout=timedelta(seconds=2 * TIMEOUT))  # 3
    sensor(
        "execution_timeout_retries", execution_timeout=timedelta(seconds=TIMEOUT), retries=3
    )  # 4
    sensor("raises", timeout=TIMEOUT, retries=3)  # 5: the server answers 503
    sensor("timeout_multiple", timeout=2 * POKE)  # after 3
    sensor("execution_timeout_multiple", execution_timeout=timedelta(seconds=2 * POKE))  # after 3
    sensor("timeout_retries", timeout=TIMEOUT, retries=3)  # for section 3


experiments()

# %% [markdown] assumes=["POKE", "TIMEOUT", "SHORT"]
# **Predict.** Write down the tries and the pokes of each, for pokes 6 seconds apart. Then start the run, which takes about 45 seconds.
#
# | | Task | Settings |
# |---|---|---|
# | 1 | `overrun`, an ordinary task that hangs | `execution_timeout` 3 s, `retries=3` |
# | 2 | `timeout` | `timeout` 9 s |
# | 3 | `shorter`, `longer` | the same, and `execution_timeout` 3 s or 18 s |
# | 4 | `execution_timeout_retries` | `execution_timeout` 9 s, `retries=3` |
# | 5 | `raises`, whose every poke gets an error | `timeout` 9 s, `retries=3` |
#
# <details><summary>Answer</summary>
#
# 1: four tries. 2: one try of three pokes. 3: one poke, and three. 4: four tries of two pokes, which makes eight. 5: four tries of one poke.
#
# </details>

# %%
lab.supplier.configure(errors={"raises.csv": [1, 2, 3, 4, 5]})
experiments = lab.run("experiments", timeout=4 * TIMEOUT + 200)
print(experiments.state)

# %% [markdown]
# ### Experiment 1: `retries=3` is four tries
#
# > tries = `retries` + 1

# %%
experiments.timeline(tasks=["overrun"], title="Three retries come after the first try")
compare(experiments, overrun=(3 + 1, 0))

# %% [markdown]
# `execution_timeout` is an alarm in the task's own process, set afresh for each try by `airflow.sdk.execution_time.task_runner:_run_execute_callable`. When it
# rings, it raises `AirflowTaskTimeout` in whatever Python code is running. That is a failure like any other, so the task is retried.
#
# ### Experiment 2: `timeout` is noticed late
#
# Dividing `timeout` by `poke_interval` gives too few pokes. Round up, which is written ⌈ ⌉, and add one.
#
# > pokes = ⌈`timeout` ÷ `poke_interval`⌉ + 1

# %% anchor="late-timeout"
until_timeout = math.ceil(TIMEOUT / POKE) + 1

experiments.timeline(
    tasks=["timeout"], limit=TIMEOUT, title="The sensor pokes once more after its timeout"
)
compare(experiments, timeout=(1, until_timeout))

# %% [markdown]
# The division counts the pokes before the limit, including the first, at second 0. The extra poke is the last. `timeout` interrupts nothing: it is an `if` in a loop. This is
# `airflow.sdk.bases.sensor:BaseSensorOperator.execute`, in outline:
#
# ```text
# repeat:
#     poke, and if the file is there, succeed
#     if more than `timeout` has passed, raise AirflowSensorTimeout
#     sleep for `poke_interval`
# ```
#
# So a sensor overruns its `timeout` by up to one `poke_interval`, and a poke that hangs is never timed out at all.
#
# ### Experiment 3: both limits
#
# The alarm does not wait for a poke, so there is no late one.
#
# > pokes before `execution_timeout` = ⌈`execution_timeout` ÷ `poke_interval`⌉

# %%
experiments.timeline(
    tasks=["shorter", "longer"],
    limit=TIMEOUT,
    title="A shorter execution_timeout strikes in mid-sleep; a longer one is never reached",
)
compare(experiments, shorter=(1, math.ceil(SHORT / POKE)), longer=(1, until_timeout))

# %% [markdown]
# Whichever acts first ends the try, and the error tells you which it was. Mind that `timeout` acts late: to stay out of its way, `execution_timeout` must be
# longer by more than a `poke_interval`.
#
# Most real limits are a multiple of the interval, such as an hour with a poke each minute. The run had a sensor for each limit, set to exactly two intervals.

# %% anchor="timeout-multiple"
compare(experiments, timeout_multiple=(1, 2 + 1), execution_timeout_multiple=(1, 2))

# %% [markdown]
# The formulas hold. Each poke takes a little time, so the poke that seems due exactly at the limit comes just after it. With `timeout`, that poke is the last. With
# `execution_timeout`, it is never made. So an hour of `timeout` with a poke each minute gives 61 pokes, as long as the pokes take less than a minute in total.
#
# ### Experiment 4: `execution_timeout` with retries
#
# Experiments 1 and 3 together.
#
# > pokes = (`retries` + 1) × ⌈`execution_timeout` ÷ `poke_interval`⌉

# %%
each_try = math.ceil(TIMEOUT / POKE)

experiments.timeline(
    tasks=["execution_timeout_retries"], title="Each try has the whole execution_timeout again"
)
compare(experiments, execution_timeout_retries=(4, 4 * each_try))

# %% [markdown]
# ### Experiment 5: a poke that raises
#
# `HttpSensor` takes a 404 to mean "not yet", and raises on any other error.
#
# > pokes = tries = `retries` + 1

# %% anchor="poke-raises"
experiments.timeline(tasks=["raises"], title="An error ends the try at its first poke")
compare(experiments, raises=(4, 4))

# %% [markdown]
# ## 2. "Not yet" is not a failure
#
# Experiments 2 and 5 both look like a sensor that keeps asking and is turned away. Here are the gaps between their pokes.

# %% tags=["nbval-ignore-output"]
pokes = experiments.pokes.query("task_id in ['timeout', 'raises']")
pokes.groupby("task_id").agg(
    answers=("status", list),
    tries=("try_number", list),
    gaps=("at", lambda at: at.diff().dropna().round(1).tolist()),
)

# %% [markdown]
# They are two different loops, one inside the other.
#
# | The poke | Means | The sensor waits | In the meantime | Ended by |
# |---|---|---|---|---|
# | returns false | not yet | `poke_interval` | it is `running`, and holds a worker | `timeout` |
# | raises | something is broken | `retry_delay`, and the time to start a process | it is `up_for_retry`, and holds nothing | `retries` |
#
# A thousand false pokes use up no retry, and call no callback. One exception uses up a try, whatever is left of the `timeout`, and **the next try starts that clock again from zero**. With the default
# `retries=0`, one dropped connection in a six-hour wait fails the task.
#
# ## 3. "The two timeouts are the same"
#
# The advice is not foolish: without retries, the two differ by one poke. But most installations give every task some retries through `default_args`. The run
# had one more task, `timeout_retries`, which differs from experiment 4 in one word.
#
# **Predict.** With a `timeout` and `retries=3`, how many tries are there?
#
# <details><summary>Answer</summary>
#
# One. Its retries are never used.
#
# </details>

# %% anchor="two-timeouts"
experiments.timeline(
    tasks=["timeout_retries", "execution_timeout_retries"],
    limit=TIMEOUT,
    title="The same limit and the same retries: only execution_timeout is retried",
)
compare(
    experiments, timeout_retries=(1, until_timeout), execution_timeout_retries=(4, 4 * each_try)
)

# %% [markdown]
# `airflow.sdk.execution_time.task_runner:run` treats `AirflowSensorTimeout` as it does `AirflowFailException`: the task has failed for good. The file is late, and
# trying again will not change that.
#
# That is the incident. Four tries of an hour and three delays of 5 minutes make 4 hours and 15 minutes, and `on_failure_callback` is called only after the last.
#
# - **`timeout` says how long the file is worth waiting for.**
# - **`execution_timeout` says when a try must be stuck.**
#
# To tell them apart in Airflow's UI, open the task's log. `timeout` leaves one try, which ends in `Sensor has timed out`. `execution_timeout` leaves
# a log for each try, with `AirflowTaskTimeout`.
#
# ## Exercise 1: predict the counts
#
# Three sensors wait for files that never come. The server answers the second request of `c` with a 503, and all others with 404.
#
# | Sensor | `poke_interval` | `timeout` | `execution_timeout` | `retries` |
# |---|---|---|---|---|
# | `a` | 5 s | 8 s | none | 2 |
# | `b` | 9 s | 3 s | 6 s | 1 |
# | `c` | 4 s | 6 s | none | 2 |
#
# Below are a colleague's figures. Correct them, counting the pokes of all tries together. The check runs the three sensors, and compares.

# %% starter="predict_the_counts"
counts = {"a_tries": 2, "a_pokes": 2, "b_tries": 1, "b_pokes": 0, "c_tries": 2, "c_pokes": 2}

# %% [markdown] proof="predict_the_counts"
# As inherited, they fail the check:

# %% proof="predict_the_counts"
lab.check("predict_the_counts", answer=counts, force=True)

# %% [markdown] answer="predict_the_counts"
# `a` pokes at 0, 5 and 10, and its timeout is final. `b` pokes at 0 and sleeps through its `timeout`. The alarm wakes it at 6, which is retried.
# `c` pokes at 0 and 4, where it raises. Its second try pokes at 0, 4 and 8, and times out for good.

# %% answer="predict_the_counts"
counts = {"a_tries": 1, "a_pokes": 3, "b_tries": 2, "b_pokes": 2, "c_tries": 2, "c_pokes": 5}

# %% passes="predict_the_counts"
lab.check("predict_the_counts", answer=counts)

# %%
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("predict_the_counts")
# lab.check("predict_the_counts", answer=counts, force=True).run.timeline()
# lab.solution("predict_the_counts")

# %% [markdown]
# ## Exercise 2: patient and punctual
#
# The supplier's server now answers many requests with a 503, sometimes several in a row. The check runs `careful` three times: for a file that comes after 5 seconds, and for
# two that never do. Each file gets its own pattern of errors.
#
# - **The late file is found.**
# - **Each of the other sensors has failed, with no retry to come, between 8 and 15 seconds** after its first poke.
# - **Pokes are at least a second apart.**
#
# Try retries first, and look at the timeline. `HttpSensor` also has an argument `response_error_codes_allowlist`: the statuses, as strings, that it
# takes for "not yet". Its default is `["404"]`.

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
# As inherited, it fails its check:

# %% proof="patient_and_punctual"
lab.check("patient_and_punctual", force=True)

# %% [markdown] answer="patient_and_punctual"
# Each retry would start the `timeout` again, so the errors must not end the try. `silent_fail=True` passes too, but it would also hide a wrong password until the deadline.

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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("patient_and_punctual")
# lab.check("patient_and_punctual", force=True).run.timeline(limit=15)
# lab.solution("patient_and_punctual")

# %% [markdown]
# That is the core. If you stop here, read **Take to production** at the end first.
#
# # Going further
#
# ## 4. `soft_fail`, `silent_fail` and `never_fail`
#
# Three flags change how a sensor ends, and their names promise more than they do. This DAG crosses each flag with four kinds of trouble. Every sensor has
# one retry.

# %%
# %%dag flags
import time
from datetime import timedelta

from airflow.sdk import dag, task

ALARM = {"execution_timeout": timedelta(seconds=3)}


def not_yet():
    return False


def broken():
    raise ConnectionError("The server hung up")


def hangs():
    time.sleep(3600)


TROUBLES = {
    "timeout": (not_yet, {"poke_interval": 1, "timeout": 2}),
    "poke_raises": (broken, {"poke_interval": 1, "timeout": 2}),
    "alarm_in_poke": (hangs, ALARM),
    "alarm_in_sleep": (not_yet, ALARM),
}


@dag(default_args={"retries": 1, "retry_delay": timedelta(0)})
def flags():
    for trouble, (poke, options) in TROUBLES.items():
        for flag in ["no_flag", "soft_fail", "silent_fail", "never_fail"]:
            chosen = {} if flag == "no_flag" else {flag: True}
            task.sensor(poke, task_id=f"{trouble}-{flag}", **options, **chosen)()


flags()

# %% [markdown]
# **Predict.** Does `soft_fail` skip a sensor whose poke raises? And can a sensor with `never_fail` fail?
#
# <details><summary>Answer</summary>
#
# No, and yes. In this mode, `never_fail` does not even cover the sensor's own `timeout`.
#
# </details>

# %% anchor="fail-flags"
ends = lab.run("flags").tries.groupby("task_id").state.agg(" → ".join)
ends.index = ends.index.str.split("-", expand=True)
ends.unstack().loc[
    ["timeout", "poke_raises", "alarm_in_poke", "alarm_in_sleep"],
    ["no_flag", "soft_fail", "silent_fail", "never_fail"],
]

# %% [markdown]
# An arrow is a retry, and the alarm is `execution_timeout`.
#
# - **`soft_fail`** skips when `timeout` runs out. It suits a file that is optional. A broken server still fails the task, as it should.
# - **`silent_fail`** logs an exception and takes it for "not yet". The sensor whose poke raises has one try: it went on poking until its `timeout`.
# - **`never_fail`** skips at the first exception in a poke. One dropped connection, and the day's import is skipped in a green run.
#
# The bottom row is the same for all four, because the alarm meets a flag only in an `except` around the poke. (`soft_fail` is also read where `timeout` is tested, and `never_fail` is not.) A sensor spends nearly all of its time asleep, outside that
# `except`. So `soft_fail` with `execution_timeout` fails almost every time, and now and then skips.
#
# A skip passes down to the tasks that follow, and calls no `on_failure_callback`. If someone must hear of a missing file, use `on_skipped_callback`.
#
# ## 5. Backoff between pokes
#
# `exponential_backoff` stretches the gaps between pokes. It has nothing to do with `retry_exponential_backoff`, which stretches those between tries. `max_wait`
# caps a gap.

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
# **Predict.** With `poke_interval=4` and backoff, how long is the first gap?
#
# <details><summary>Answer</summary>
#
# Two or three seconds: shorter than without backoff.
#
# </details>

# %% anchor="sensor-backoff"
lab.supplier.configure()
run = lab.run("backoff")
gaps = run.pokes.groupby("task_id")["at"].agg(lambda at: at.diff().dropna().tolist())

print("the first gap is shorter with backoff:", gaps["backoff"][0] < gaps["steady"][0])
print("the third is longer:                  ", gaps["backoff"][2] > gaps["steady"][2])
run.timeline(
    tasks=["steady", "backoff", "capped"],
    limit=18,
    title="Backoff starts below poke_interval, and cuts its last gap short at the timeout",
)

# %% [markdown]
# By `airflow.sdk.bases.sensor:BaseSensorOperator._get_next_poke_interval`, the first gap lies between half of `poke_interval` and the whole, and each
# range is twice the last: 2–3, 4–7, 8–15 seconds. The place in the range comes from a hash of the start time, so your picture will differ.
#
# Backoff saves pokes, and pays in reaction time: after a wait of two hours, the next gap can be longer than those two hours. Always give it a `max_wait`.
#
# ## Exercise 3: the longest wait
#
# This sensor is in production, and an alert is to be set for the moment by which it must have ended.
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
# The file never comes. The server answers each request at once, with a 404 or a 503, in whichever order is worst for you. **How many minutes can pass from the first poke to the
# last?** Leave out the time that Airflow takes to start a try. The check plays that night, with a second for every 5 minutes.

# %% starter="longest_wait"
longest = {"minutes": 30}

# %% [markdown] proof="longest_wait"
# The `timeout` alone is not the answer:

# %% proof="longest_wait"
lab.check("longest_wait", answer=longest, force=True)

# %% [markdown] answer="longest_wait"
# A try pokes at minutes 0, 20 and 40. If the last of those raises, the `timeout` is never tested, and the next try starts a new clock. So there can be three tries of 40 minutes,
# with two delays of 5.

# %% answer="longest_wait"
longest = {"minutes": 3 * 40 + 2 * 5}

# %% anchor="longest-wait" passes="longest_wait"
lab.check("longest_wait", answer=longest)

# %%
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("longest_wait")
# lab.check("longest_wait", answer=longest, force=True).run.timeline()
# lab.solution("longest_wait")

# %% [markdown]
# # Take to production
#
# - **Give every sensor a `timeout`.** The default is a week. Lower `[sensors] default_timeout` for those that forget.
# - **Do not use `execution_timeout` as the deadline.** It is retried. Use it to end a poke that hangs. In poke mode, set it above `timeout` + `poke_interval`.
# - **Errors and retries multiply the wait,** since each try has a new clock. At worst it is (`retries` + 1) × (`timeout` + `poke_interval`), and the delays. Look in `default_args` for retries that you did not ask for.
# - **Decide which errors mean "not yet",** and return false for those. Let the others raise.
# - **Use `soft_fail` for an optional file.** Avoid `never_fail`.
# - **Do not wait for long in poke mode.** The sensor keeps a worker process and a pool slot all the time. Two such sensors fill the supplier's pool of 2, and block the task that
#   uploads their files. Lab 07 shows that deadlock. So the sensor below uses `mode="reschedule"`, which frees the slot between pokes. In that mode `timeout` and `retries` work as they
#   did here, but `execution_timeout` limits each single poke.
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
#     execution_timeout=timedelta(minutes=2),  # one poke that hangs. In poke mode: 70 minutes.
#     response_error_codes_allowlist=["404", "502", "503"],
#     retries=1,  # for a dropped connection or a lost worker: at worst, twice the wait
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
# **How this lab differs from your installation.** Pokes here take milliseconds. A slow poke adds its own time to each gap, so there can be fewer pokes than the formula gives.
# In reschedule mode, so does the time to start a process for each poke.
