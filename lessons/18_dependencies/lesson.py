# %% [markdown]
# # 18 · Green, late or waiting for ever
#
# **Tuesday, 08:40.** Copperpot's finance team asks for the morning report. It was due at 08:00, and it is missing for the third time this month.
# On one of those mornings, Airflow's UI showed a green run. On the other two, the run had not ended. Nobody was paged.
#
# **Core: 40 minutes.** You will:
#
# - find out what an `ExternalTaskSensor` waits for;
# - see how Airflow decides the state of a run;
# - test callbacks, `dagrun_timeout` and deadline alerts on one good night and four bad nights;
# - get exactly one page (an alert to the person on call) for each bad night.
#
# **Going further: 10 minutes.** Assets, `TriggerDagRunOperator` and skipped tasks.

# %% tags=["parameters"]
LOADS = 3  # in section 5: how many loads end before the first report does

# %%
import pandas as pd

import labkit

lab = labkit.start("dependencies")

# %% helper=true
# Helper: defines states(), wait_until_ended() and grid(). Run it. You need not read it.
from labkit._plots import colours, style


def states(*dag_ids):
    """A row for each task instance of these DAGs."""
    return lab.sql(
        """SELECT dag_id, run_id, task_id, coalesce(t.state, 'none') AS state, r.state AS run,
                  to_char(logical_date AT TIME ZONE 'UTC', 'FMDay') AS day
           FROM task_instance t JOIN dag_run r USING (dag_id, run_id)
           WHERE dag_id = ANY(%s) ORDER BY dag_id, run_id, task_id""",
        [list(dag_ids)],
    )


def wait_until_ended(dag_id, runs):
    query = "SELECT id FROM dag_run WHERE dag_id = %s AND end_date IS NOT NULL"
    lab.watch(lambda: {"ended": len(lab.sql(query, [dag_id]))}, until=lambda r: r["ended"] >= runs)


def grid(table, *, title):
    """Draws a table. A task's or a run's state has its usual colour."""
    with style.picture(title, height=1.1 + 0.5 * len(table)) as figure:
        axes = figure.subplots()
        for y, row in enumerate(table.to_numpy()):
            for x, value in enumerate(row):
                other = colours.QUIET if value in (0, "not sent yet", "no run") else colours.ALARM
                look = colours.STATES.get(value, other)
                pale = look.colour == "white" or value == "up_for_reschedule"
                axes.barh(y, 0.94, 0.86, x - 0.47, **look.area | {"hatch": None})
                axes.text(x, y, value, ha="center", va="center", c="black" if pale else "white")
        axes.set_xticks(range(table.shape[1]), table.columns)
        axes.set_yticks(range(len(table)), table.index)
        axes.set(xlim=(-0.5, table.shape[1] - 0.5), ylim=(len(table) - 0.5, -0.5))
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.spines[:].set_visible(False)


# %% [markdown]
# ## 1. One DAG waits for another
#
# `load_orders` runs at 02:00, and `report` runs at 04:00. Each has two runs, for a Monday and a Tuesday in the past. On Monday the load succeeds. On Tuesday its first task, `extract`, fails.
#
# `report` has four sensors for the task `load`, with different options. It stays paused until both loads have ended. Then each sensor pokes (tests its condition) once an hour.
# Between pokes, a sensor in `reschedule` mode has the state `up_for_reschedule`.

# %%
lab.dag_folder.delete("load_orders", "report")  # so that the schedules start again

# %%
# %%dag report
from datetime import UTC, datetime, timedelta

from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, task

TWO_DAYS = {
    "start_date": datetime(2026, 3, 2, tzinfo=UTC),
    "end_date": datetime(2026, 3, 4, tzinfo=UTC),
    "catchup": True,
}

with DAG("load_orders", schedule="0 2 * * *", **TWO_DAYS):

    @task
    def extract(ds):
        if ds == "2026-03-03":
            raise RuntimeError("The export is damaged.")

    @task
    def load():
        pass

    extract() >> load()

DELTA = {"execution_delta": timedelta(hours=2)}
SENSORS = {
    "defaults": {},
    "delta": DELTA,
    "delta_and_one_state": DELTA | {"failed_states": ["failed"]},
    "delta_and_two_states": DELTA | {"failed_states": ["failed", "upstream_failed"]},
}

with DAG("report", schedule="0 4 * * *", is_paused_upon_creation=True, **TWO_DAYS):
    for name, options in SENSORS.items():
        ExternalTaskSensor(
            task_id=name,
            external_dag_id="load_orders",
            external_task_id="load",
            mode="reschedule",
            poke_interval=3600,
            **options,
        )

# %%
lab.predict("default_sensor")
lab.predict("one_failed_state")

# %% anchor="sensor-waits"
wait_until_ended("load_orders", runs=2)
lab.rest("PATCH", "/dags/report", json={"is_paused": False})
POKED = ["success", "failed", "up_for_reschedule"]
lab.watch(lambda: {"n": states("report").state.isin(POKED).sum()}, until=lambda r: r["n"] == 8)

sensors = states("report").pivot(index="task_id", columns="day", values="state")
waiting = sensors.eq("up_for_reschedule").to_numpy().sum()
grid(
    sensors.rename(
        columns={"Monday": "Monday: the load succeeds", "Tuesday": "Tuesday: extract fails"}
    ),
    title=f"Both loads have ended, and {waiting} of the 8 sensors still wait",
)
lab.explain("default_sensor", sensors.Monday["defaults"])
lab.explain("one_failed_state", sensors.Tuesday["delta_and_one_state"])

# %% [markdown] explains="one_failed_state"
# An `ExternalTaskSensor` looks only at the run with **exactly one logical date**: the sensor's own logical date minus `execution_delta`. It succeeds when the task in that run has one of the `allowed_states`, by default `success`.
# So when either schedule changes, the delta must change too.
#
# `failed_states` is empty by default, so a failed load looks the same as a late load. The sensor then waits until its `timeout`, which is 7 days by default.

# %% [markdown]
# ### Find it with Airflow's own tools
#
# Open the DAG `report`, then a run, and then the log of `defaults`. Compare the date in that log with the runs of `load_orders`.

# %%
lab.ui()

# %% [markdown] folded=true
# ![The log of the sensor named defaults has a line that begins with Poking for tasks, and ends with a time of 04:00.](../lessons/18_dependencies/images/sensor_log.png)
#
# The line `Poking for tasks ['load'] in dag load_orders on …` gives the date. `load_orders` has no run at 04:00, and the sensor logs no warning about that.

# %% [markdown]
# ## 2. The state of a run
#
# In each of these DAGs, `build` fails. A second task must delete the temporary tables. The DAGs differ only in how that task is declared.
# A task's **trigger rule** says which states of its upstream tasks let it run. The default is `all_success`.

# %%
# %%dag default_rule
from airflow.sdk import DAG, task


@task
def build():
    raise RuntimeError("The prices are missing.")


@task
def clean_up():
    pass


with DAG("default_rule"):
    build() >> clean_up()

with DAG("all_done"):
    build() >> clean_up.override(trigger_rule="all_done")()

with DAG("teardown"):
    build() >> clean_up().as_teardown()

# %%
lab.predict("all_done_run")

# %% anchor="green-run"
DAGS = ["default_rule", "all_done", "teardown"]
lab.run(*DAGS)

tasks = states(*DAGS).groupby(["dag_id", "task_id"]).last()
table = tasks.state.unstack().assign(run=tasks.run.groupby("dag_id").last()).loc[DAGS]
grid(
    table, title=f"build failed in 3 runs, and {table.run.eq('failed').sum()} of those runs failed"
)
lab.explain("all_done_run", table.run["all_done"])

# %% [markdown] explains="all_done_run"
# A **leaf** is a task with no downstream task. Usually a failure reaches the leaves as `upstream_failed`. But an `all_done` leaf runs after a failure, and can succeed. That is how Copperpot got a green run with no report.
#
# A [teardown task](https://airflow.apache.org/docs/apache-airflow/stable/howto/setup-and-teardown.html) also runs after a failure. But by default Airflow ignores it when it looks
# for the leaves, so `build` decides the run's state. See `airflow.models.dagrun:DagRun.update_state`.

# %% [markdown]
# ## 3. Callbacks
#
# A **callback** is a function that Airflow calls when a task or a run reaches a state. Here each callback sends a page to a mock paging service. `build` fails on all three tries.

# %%
# %%dag callbacks
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import DAG, task


def page(summary):
    return lambda context: HttpHook("POST", "pager").run("/pages", json={"summary": summary})


with DAG("callbacks", on_failure_callback=page("DAG failure")):

    @task(
        retries=2,
        retry_delay=0,
        on_retry_callback=page("task retry"),
        on_failure_callback=page("task failure"),
    )
    def build():
        raise RuntimeError("The prices are missing.")

    build()

# %%
lab.predict("callback_process")

# %% anchor="callback-process"
lab.pager.clear()
lab.run("callbacks")
lab.pager.wait("callbacks")  # until every callback has run

pages = lab.pager.pages()
pages["sender"] = pages.service.where(pages.task_id.isna(), "the task's process")
print(pages.value_counts(["summary", "sender"]).sort_index().to_string())
lab.explain("callback_process", pages.set_index("summary").sender["DAG failure"])

# %% [markdown] explains="callback_process"
# So the DAG processor needs network access to your pager, and it must be running. The output of a DAG's callback is in the DAG processor's log for that file, and not in a task's log.
#
# The task's `on_failure_callback` ran once, after the last try. The two earlier tries called `on_retry_callback`. If a task's process dies, the DAG processor runs
# that task's callback too (not run here).

# %% [markdown]
# ## 4. Time limits
#
# A task that hangs does not fail, unless it has an `execution_timeout`. Airflow also has two time limits for a whole run:
#
# - `dagrun_timeout` fails a run that takes too long.
# - A [deadline alert](https://airflow.apache.org/docs/apache-airflow/stable/howto/deadline-alerts.html) calls a function at a given time: its `reference` plus its `interval`. It does not stop the run. It replaces Airflow 2's SLAs.
#
# These two DAGs have both limits, and a failure callback on the task and on the DAG. In the first, `clean_up` is a teardown task. In the second, it has the rule `all_done`.
# The experiment starts five runs. Each stands for one night, and its id says what happens, such as `hangs`.

# %%
# %%dag watched
import time
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import DAG, DeadlineAlert, DeadlineReference, SyncCallback, task


def page(run_id, source):
    HttpHook("POST", "pager").run("/pages", json={"summary": f"{run_id}: {source}"})


def deadline_missed(context):
    page(context["dag_run"]["dag_run_id"], "deadline alert")  # this context is a plain dictionary


@task(retries=1, retry_delay=0, on_failure_callback=lambda c: page(c["run_id"], "task callback"))
def build(run_id, ti):
    if run_id == "hangs":
        time.sleep(86400)
    if run_id != "retry_succeeds" or ti.try_number == 1:
        raise RuntimeError("The prices are missing.")


@task
def clean_up():
    pass


ALERTS = {
    "on_failure_callback": lambda c: page(c["run_id"], "DAG callback"),
    "dagrun_timeout": timedelta(hours=3),
    "deadline": DeadlineAlert(
        reference=DeadlineReference.DAGRUN_QUEUED_AT,
        interval=timedelta(hours=4),
        callback=SyncCallback(deadline_missed),
    ),
}

with DAG("watched", **ALERTS):
    build() >> clean_up().as_teardown()

with DAG("watched_all_done", **ALERTS):
    build() >> clean_up.override(trigger_rule="all_done")()

# %% [markdown]
# You need not wait for hours. `lab.pager.wait(…, hours=5)` moves the runs' stored times back by five hours. Airflow's scheduler then applies the limits as usual.
# For the run `never_starts`, the experiment pauses the DAG, so that the run stays `queued`. In production, `max_active_runs` can have the same effect.


# %% helper=true
# Helper: defines forget_runs(), start() and pages_by_night(). Run it. You need not read it.
def forget_runs(*dag_ids):
    def delete_each():
        runs = states(*dag_ids).groupby(["dag_id", "run_id"]).groups
        for dag_id, run_id in runs:
            lab.rest("PATCH", f"/dags/{dag_id}/dagRuns/{run_id}", json={"state": "failed"})
            # Airflow refuses this until the run's teardown task has ended.
            lab.rest("DELETE", f"/dags/{dag_id}/dagRuns/{run_id}")
        return {"runs": len(runs)}

    delete_each()
    for dag_id in dag_ids:
        lab.rest("PATCH", f"/dags/{dag_id}", json={"is_paused": False}).raise_for_status()
    lab.watch(delete_each, until=lambda left: left["runs"] == 0, every=1)
    lab.pager.clear()


def start(dag_id, *run_ids):
    for run_id in run_ids:
        body = {"dag_run_id": run_id, "logical_date": None}
        lab.rest("POST", f"/dags/{dag_id}/dagRuns", json=body).raise_for_status()


def pages_by_night(tasks):
    nights = ["retry_succeeds", "fails", "fails_with_all_done", "hangs", "never_starts"]
    sent = list(lab.pager.pages().summary)
    table = pd.DataFrame({"state of the run": tasks.groupby("run_id").run.first()}).loc[nights]
    for source in ("task callback", "DAG callback", "deadline alert"):
        table[source] = [sent.count(f"{night}: {source}") for night in nights]
    return table.rename_axis(None)


# %%
lab.predict("teardown_after_timeout")
lab.predict("deadline_after_failure")

# %% anchor="who-tells-you"
forget_runs("watched", "watched_all_done")
start("watched", "hangs", "retry_succeeds", "fails")
start("watched_all_done", "fails_with_all_done")
wait_until_ended("watched", runs=2)
wait_until_ended("watched_all_done", runs=1)
lab.pager.wait("watched", "watched_all_done", hours=5)

lab.rest("PATCH", "/dags/watched", json={"is_paused": True})
start("watched", "never_starts")
lab.pager.wait("watched", hours=5)

tasks = states("watched", "watched_all_done")
hung = tasks.query("run_id == 'hangs'").set_index("task_id").state
pages = pages_by_night(tasks)
print(pages, f"\nThe tasks of the run that hung: {hung.to_dict()}", sep="\n")
most = pages.iloc[:, 1:].gt(0).sum().max()
grid(pages, title=f"Pages sent: no mechanism reported more than {most} of the 4 bad nights")
lab.explain("teardown_after_timeout", hung["clean_up"])
lab.explain("deadline_after_failure", int(pages["deadline alert"]["fails"]))

# %% [markdown] explains="deadline_after_failure"
# Each mechanism misses at least one bad night:
#
# - **The task callback** needs a task that fails.
# - **The DAG callback** needs a run that fails. `dagrun_timeout` failed the run `hangs`. But this timeout counts from the run's start, so it never ends a `queued` run.
# - **The deadline** is stored when the run is created, so it covers a `queued` run. It misses `fails_with_all_done`, because that run succeeded.
#
# ![Three paths lead to the pager. A task's process runs the task callback. The scheduler hands the DAG callback to the DAG processor, and a missed deadline to the executor or the triggerer.](../lessons/18_dependencies/images/paths_to_the_pager.svg)
#
# A deadline's `SyncCallback` takes a normal function, which can be in the DAG's file, as here. An `AsyncCallback` takes an `async` function, from a module that the triggerer can import (not run here).
#
# You need several mechanisms, and then one night can page several times. Paging services solve this with a **deduplication key**: they deliver only the first page that has a given key.

# %% [markdown]
# ## Exercise 1: the right load
#
# `stock_report` runs at 04:00. It needs the task `load` of the DAG `load_stock`, which runs **at 23:30 on the evening before**. These times are also the runs' logical dates. The check supplies `load_stock`, with the tasks `extract >> load`.
# **Repair the sensor.**
#
# - If the load succeeded, the report is published.
# - If the load has not run yet, the sensor waits.
# - If `extract` or `load` failed, the report's run fails at the first poke, and publishes nothing.

# %% starter="the_right_load"
# %%dag stock_report
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, task

with DAG("stock_report"):  # the check starts each run, with a logical date at 04:00
    wait = ExternalTaskSensor(
        task_id="wait_for_load",
        external_dag_id="load_stock",
        external_task_id="load",
        mode="reschedule",
        timeout=12 * 3600,
    )

    @task
    def publish(ds):
        HttpHook("PUT", "supplier").run(f"/files/report-{ds}")

    wait >> publish()

# %% [markdown] proof="the_right_load"
# The starter fails the check:

# %% proof="the_right_load"
lab.check("the_right_load", force=True)

# %% [markdown] answer="the_right_load"
# The load's logical date is 4 hours and 30 minutes earlier, and a positive delta looks back. Another right answer waits for the whole run: leave out `external_task_id`, and use `failed_states=["failed"]`.

# %% answer="the_right_load"
# %%dag stock_report
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, task

with DAG("stock_report"):
    wait = ExternalTaskSensor(
        task_id="wait_for_load",
        external_dag_id="load_stock",
        external_task_id="load",
        execution_delta=timedelta(hours=4, minutes=30),
        failed_states=["failed", "upstream_failed"],
        mode="reschedule",
        timeout=12 * 3600,
    )

    @task
    def publish(ds):
        HttpHook("PUT", "supplier").run(f"/files/report-{ds}")

    wait >> publish()

# %% passes="the_right_load"
lab.check("the_right_load")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("the_right_load")
# lab.solution("the_right_load")

# %% [markdown]
# ## Exercise 2: one page for each bad night
#
# The morning report is due **4 hours after its run is queued**. Its DAG waits for the orders, and then builds the report. **Change the DAG so that each night gets the right number of pages.**
#
# | Night | Pages delivered |
# |---|---|
# | All is well, or a retry succeeds, or the orders come after 3 h 45 min | None |
# | `build` fails on every try | One, before the report is due |
# | The orders never come, or the run stays `queued` | One, when the report is due |
#
# Each page's summary must contain the run's id. `clean_up` must still run after a failure.
#
# The check simulates the hours, as in section 4. That affects only the time limits of a whole run, and not a sensor's `timeout` or an `execution_timeout`.

# %% starter="one_page"
# %%dag morning_report
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import DAG, task


def page(summary, dedup_key=None):
    HttpHook("POST", "pager").run("/pages", json={"summary": summary, "dedup_key": dedup_key})


def run_failed(context):
    page(f"{context['run_id']} failed")


with DAG(
    "morning_report",
    params={"orders": "orders.csv", "prices": "prices.csv"},
    on_failure_callback=run_failed,
):
    wait = HttpSensor(
        task_id="wait_for_orders",
        http_conn_id="supplier",
        endpoint="/files/{{ params.orders }}",
        poke_interval=1,
        deferrable=True,
        timeout=12 * 3600,
    )

    @task(retries=1, retry_delay=0)
    def build(params):
        HttpHook("GET", "supplier").run(f"/files/{params['prices']}")

    @task(trigger_rule="all_done")
    def clean_up(params):
        HttpHook("PUT", "supplier").run(f"/files/{params['orders']}.done")

    wait >> build() >> clean_up()

# %% [markdown] proof="one_page"
# The starter fails the check:

# %% proof="one_page"
lab.check("one_page", force=True)

# %% [markdown] answer="one_page"
# There are three changes. `clean_up` is a teardown task, so a failure of `build` fails the run. A deadline alert reports a run that is late or never starts.
# Both callbacks use the same deduplication key, so the deadline does not page again for a run that has failed.

# %% answer="one_page"
# %%dag morning_report
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import DAG, DeadlineAlert, DeadlineReference, SyncCallback, task


def page(run_id, problem):
    body = {"summary": f"{run_id} {problem}", "dedup_key": f"morning_report/{run_id}"}
    HttpHook("POST", "pager").run("/pages", json=body)


def run_failed(context):
    page(context["run_id"], "failed")


def deadline_missed(context):
    page(context["dag_run"]["dag_run_id"], "is late")


DUE = DeadlineAlert(
    reference=DeadlineReference.DAGRUN_QUEUED_AT,
    interval=timedelta(hours=4),
    callback=SyncCallback(deadline_missed),
)

with DAG(
    "morning_report",
    params={"orders": "orders.csv", "prices": "prices.csv"},
    on_failure_callback=run_failed,
    deadline=DUE,
):
    wait = HttpSensor(
        task_id="wait_for_orders",
        http_conn_id="supplier",
        endpoint="/files/{{ params.orders }}",
        poke_interval=1,
        deferrable=True,
        timeout=12 * 3600,
    )

    @task(retries=1, retry_delay=0)
    def build(params):
        HttpHook("GET", "supplier").run(f"/files/{params['prices']}")

    @task
    def clean_up(params):
        HttpHook("PUT", "supplier").run(f"/files/{params['orders']}.done")

    wait >> build() >> clean_up().as_teardown()

# %% passes="one_page"
lab.check("one_page")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("one_page")
# print(lab.pager.pages().to_string())
# lab.solution("one_page")

# %% [markdown]
# This is the end of the core. If you stop here, go to **Take to production** at the end.
#
# # Going further
#
# ## 5. Assets and `TriggerDagRunOperator`
#
# With a sensor, the report must know the load's schedule. There are two other ways to connect the DAGs, and neither compares dates:
#
# - The load updates an [asset](https://airflow.apache.org/docs/apache-airflow/stable/authoring-and-scheduling/asset-scheduling.html), and the report is scheduled on that asset. Each update is an **asset event**.
# - The load starts the report with `TriggerDagRunOperator`. Here it also waits for the report to end.
#
# `hourly_load` does both. Each of the two reports allows one run at a time. The experiment starts several loads. The lab's gate holds the first run of each report until all the `load` tasks have ended.

# %%
lab.dag_folder.delete("hourly_load", "by_asset", "by_trigger")

# %%
# %%dag hourly_load
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, Asset, task

ORDERS = Asset("orders")

with DAG("hourly_load"):

    @task(outlets=[ORDERS])
    def load():
        pass

    load() >> TriggerDagRunOperator(
        task_id="start_report",
        trigger_dag_id="by_trigger",
        wait_for_completion=True,
        poke_interval=1,
        execution_timeout=timedelta(seconds=3),
    )


@task
def build():
    HttpHook("GET", "inventory_api").run("/stock/CP-1001")


with DAG("by_asset", schedule=[ORDERS], max_active_runs=1):
    build()

with DAG("by_trigger", max_active_runs=1):
    build()

# %% helper=true
# Helper: defines held_now(), state_after() and run_of_each_event(). Run it. You need not read it.
HELD = """
    SELECT count(*) FILTER (WHERE state = 'running') AS "running runs",
           count(*) FILTER (WHERE state = 'queued') AS "queued runs",
           (SELECT count(*) FROM task_instance
            WHERE dag_id = %(dag)s AND state = 'running') AS "pool slots",
           (SELECT count(*) FROM asset_dag_run_queue
            WHERE target_dag_id = %(dag)s) AS "rows in the asset queue"
    FROM dag_run WHERE dag_id = %(dag)s"""
EVENTS = """
    SELECT CASE WHEN dag_run_id IS NULL THEN 'no run'
                ELSE 'run ' || dense_rank() OVER (ORDER BY dag_run_id) END AS run
    FROM asset_event LEFT JOIN dagrun_asset_event ON event_id = id
    WHERE timestamp > %s ORDER BY id"""


def held_now():
    dag_ids = ["hourly_load", "by_asset", "by_trigger"]
    return pd.DataFrame({each: lab.sql(HELD, {"dag": each}).iloc[0] for each in dag_ids})


def state_after(seconds, since):
    """The state of the oldest start_report of the experiment, that long after its start."""
    query = """SELECT state, extract(epoch FROM now() - start_date) AS age FROM task_instance
               WHERE task_id = 'start_report' AND start_date > %s ORDER BY start_date"""
    seen = lab.watch(lambda: lab.sql(query, [since]).iloc[0], until=lambda r: r["age"] > seconds)
    return seen.state.iloc[-1]


def run_of_each_event(since):
    """Waits until no run is active and the asset queue is empty. Then finds each event's run."""
    lab.watch(lambda: {"held": held_now().to_numpy().sum()}, until=lambda r: r["held"] == 0)
    return lab.sql(EVENTS, [since]).run.rename(lambda n: f"event {n + 1}")


# %%
lab.predict("asset_events")

# %% anchor="waiting-events"
began = lab.sql("SELECT now()").now[0]
run = lab.trigger(*["hourly_load"] * LOADS)
print("While the first reports are running:", held_now(), sep="\n")
print("\nstart_report after 8 s, with its timeout of 3 s:", state_after(8, since=began))

run.wait()
first = run_of_each_event(since=began)
lab.run("hourly_load")
later = run_of_each_event(since=began)

given = int(first.ne("no run").sum())
grid(
    pd.DataFrame({f"after {LOADS} loads": first, "after one more load": later}).T.fillna(
        "not sent yet"
    ),
    title=f"The run of by_asset that got each event: at first, {given} of {LOADS} events had a run",
)
lab.explain("asset_events", given)

# %% [markdown] explains="asset_events"
# The **asset queue** is the table that tells the scheduler to create a run. It has at most one row for each asset and DAG. While the DAG is at its `max_active_runs`, that row waits, and it holds no run and no slot. A later event does not change the row's time.
# The next run gets only the events up to that time, and the row is deleted. See `airflow.jobs.scheduler_job_runner:SchedulerJobRunner._create_dag_runs_asset_triggered`.
#
# The next event starts a run that also gets the waiting events. So a report must process all of its `triggering_asset_events`. If a load fails, there is no event and no run, so the
# report's own callbacks and deadline cannot page.
#
# `TriggerDagRunOperator` creates a run for each load. With `wait_for_completion=True`, each load also keeps its own run and a pool slot until its report ends. If these tasks fill a pool
# that the report needs, the report can never start (lab 07 shows such a deadlock). `deferrable=True` releases the slot, but the load's run stays active (not run here).
#
# `execution_timeout` did not end that wait. On Airflow 3.3, the task's process waits after the operator's `execute` has ended, and the timeout covers only `execute`.
# See `airflow.sdk.execution_time.task_runner:_handle_trigger_dag_run`. To limit the wait, give the load a `dagrun_timeout` (not run here).

# %% [markdown]
# ## 6. A skipped task
#
# There were no refunds today, so `load_refunds` skips itself. A sensor with `soft_fail=True` does the same at its timeout. The DAG has two versions of the report, with different trigger rules. Each depends on both loads.

# %%
# %%dag refunds
from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowSkipException

with DAG("refunds"):

    @task
    def load_sales():
        pass

    @task
    def load_refunds():
        raise AirflowSkipException("There are no refunds today.")

    loads = [load_sales(), load_refunds()]
    for rule in ("all_success", "none_failed"):
        report = task(lambda: None, task_id=f"report_{rule}", trigger_rule=rule)
        send = task(lambda: None, task_id=f"send_{rule}")
        loads >> report() >> send()

# %%
lab.predict("after_a_skip")

# %% anchor="skip-spreads"
run = lab.run("refunds")
ended = run.tries.set_index("task_id").state.sort_index()
print(ended.to_string(header=False), f"\nThe run: {run.state}", sep="\n")
lab.explain("after_a_skip", f"{ended['send_all_success']}, {run.state}")

# %% [markdown] explains="after_a_skip"
# This is a second way to get a green run with no report, and none of the mechanisms in section 4 reports it. Use the rule `none_failed` on the task that depends on both loads.
# If it should run only when at least one load succeeded, use `none_failed_min_one_success`.
#
# An `ExternalTaskSensor` in another DAG keeps waiting for a skipped task, unless `skipped` is in its `allowed_states`, `skipped_states` or `failed_states` (not run here).

# %% [markdown] folded=true
# # Take to production
#
# 1. **Give each `ExternalTaskSensor` its `failed_states` and a `timeout`.** Check the date in its log after any change of schedule. [dag-triage](../triage/README.md) also finds such waits.
# 2. **Look at each DAG's leaves.** Declare a final clean-up task with `as_teardown()`, and not with `all_done`.
# 3. **Page from the DAG's failure callback and from a deadline alert,** with one deduplication key for each run.
# 4. **Use `dagrun_timeout` so that a stuck run does not block later runs,** but remember that it also skips teardown tasks.
# 5. **Check the result from outside Airflow too.** A paused DAG or a stopped scheduler creates no run, and so no deadline (not run here). Alert when the report is too old.
#
# **On Airflow 2** (read in the source, not run). There are no deadline alerts. A task has an `sla`, and the DAG has an `sla_miss_callback`. Airflow 3 accepts both arguments with a warning, and ignores them.
# Sensors, leaves and `dagrun_timeout` follow the same main rules on both versions. But a cron schedule's logical dates differ, as lab 16 shows, so check each `execution_delta` after the upgrade.
#
# **How this lab differs from your installation.** The pager is a mock, and it never fails. A real one can fail, and Airflow does not retry a callback that raises an error (not run here). The hours were simulated by changing stored times.
# Deadline alerts are new, so test them again after each upgrade.
