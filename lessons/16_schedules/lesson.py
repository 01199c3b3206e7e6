# %% [markdown]
# # 16 · Which day does this run load?
#
# **Wednesday, 08:40.** Copperpot moved its nightly loads to Airflow 3 last weekend. Since then, every run has started on time, and every run is green.
# But finance reports that the figures for payments are wrong. Nobody changed the schedule or the SQL.
#
# A scheduled run has three kinds of date:
#
# | Name | Meaning |
# |---|---|
# | `run_after` | The time at which the run is **due**. It does not start earlier. |
# | **Data interval** | The period that the run should process, from `data_interval_start` to `data_interval_end`. |
# | **Logical date** | The date that identifies the run. A DAG can have only one run at each logical date. The template variable `ds` is its day, such as `2026-01-31`. |
#
# A **timetable** calculates these dates. Airflow turns the DAG's `schedule` into a timetable.
#
# **Core: 40 minutes.** You will:
#
# - run one scheduled DAG on Airflow 2.11 and 3.3, and compare the rows that it loads;
# - see which runs a DAG with an old `start_date` gets;
# - change the timetable of a DAG that already has runs, and trigger runs by hand;
# - port a load so that it copies each payment exactly once.
#
# **Going further: 20 minutes.** The two nights when the clocks change, what many old runs do to other DAGs, and settings that are easy to get wrong.
#
# The table `payments` has one row at each full hour, so a day has 24 rows. The DAGs copy rows to `loaded_payments`. Their dates are in the past, so you never wait for
# midnight. Times are in UTC, unless the text names a time zone. Every section needs the next three cells.

# %% tags=["parameters"]
MAX_ACTIVE_RUNS = 4  # the limit of the DAGs in section 2

# %%
import pandas as pd

import labkit

lab = labkit.start("schedules")

# %% helper=true
# Helper: defines runs_of(), show() and plot_loads(). Run it. You need not read it.
import matplotlib.dates
import matplotlib.pyplot as plt

RUNS = """SELECT run_id, {} AS logical_date, data_interval_start, data_interval_end, {} AS run_after, state
          FROM dag_run WHERE dag_id = %s ORDER BY id"""
DATES = ["run_after", "logical_date", "data_interval_start", "data_interval_end"]


def runs_of(dag_id, version="3.3"):
    """A DAG's runs. Airflow 2 has no `run_after`: a run is due at the end of its interval."""
    if version == "2.11":
        query = RUNS.format("execution_date", "data_interval_end")
        runs = lab.sql(query, [dag_id], database="airflow2")
    else:
        runs = lab.sql(RUNS.format("logical_date", "run_after"), [dag_id])
    return runs.assign(**{name: pd.to_datetime(runs[name], utc=True) for name in DATES})


def loaded_by(name):
    """The time of each payment that was loaded under this name."""
    query = "SELECT paid_at FROM loaded_payments WHERE loaded_by = %s"
    return list(lab.sql(query, [name], database="analytics").paid_at)


def day(moment):
    return f"{moment.day} {moment:%B}"


def show(table):
    """Prints a table with short dates."""
    dates = {name: table[name].dt.strftime("%d %b %H:%M") for name in DATES if name in table}
    print(table.assign(**dates).fillna("none").to_string(index=False))


def plot_loads(loads, title):
    """`loads` maps a label to the time at which a run was due, and the payments that it loaded."""
    _, axes = plt.subplots(figsize=(9, 1.7 + 0.36 * len(loads)), dpi=100, layout="constrained")
    for row, (due, payments) in enumerate(loads.values()):
        axes.plot(due, row, "D", color="black", markersize=9, fillstyle="none", label="run is due")
        for label, colour, times in [
            ("loaded, paid before that", "#34409a", [at for at in payments if at < due]),
            ("loaded, paid at that time or later", "#b3bb4f", [at for at in payments if at >= due]),
        ]:
            if times:
                axes.plot(times, [row] * len(times), "o", color=colour, markersize=4, label=label)
    labels = [f"{label}: {len(payments)} rows" for label, (_, payments) in loads.items()]
    axes.set_yticks(range(len(loads)), labels)
    axes.set_ylim(len(loads) - 0.5, -0.5)
    axes.xaxis.set_major_locator(matplotlib.dates.DayLocator())
    axes.xaxis.set_major_formatter(matplotlib.dates.DateFormatter("%d %b\n%H:%M"))
    axes.set_xlabel("time of the payment (UTC)")
    axes.grid(axis="x", color="#dddddd")
    axes.spines[["top", "right"]].set_visible(False)
    key = {line.get_label(): line for line in axes.lines}
    axes.figure.legend(key.values(), key, loc="outside lower center", ncols=3, frameon=False)
    axes.figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
    plt.show()


# %% [markdown]
# ## 1. One file on two versions
#
# The next cell starts Airflow 2.11, which reads the same DAG folder as Airflow 3.3. The first time, it installs Airflow 2, which takes a few minutes and needs the network.
# The cell also deletes this section's earlier runs and rows. To repeat a section, always begin with its first cell.

# %%
lab.services.configure({"airflow2-scheduler": {}})
lab.dag_folder.delete("nightly")
lab.empty_loaded_payments()

# %% [markdown]
# Copperpot's loads choose their rows in two ways, so this DAG has two tasks. `by_interval` uses the data interval, and `by_ds` uses `ds`.
# Both versions create the runs as soon as you save the DAG. `catchup=True` asks for runs for past dates, and section 2 tests it.

# %%
lab.predict("rows_by_interval")
lab.predict("day_by_ds")

# %%
# %%dag nightly
from datetime import datetime

from airflow import DAG, __version__
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator

LOAD = """INSERT INTO loaded_payments
          SELECT *, '{{ params.major }} {{ task.task_id }} {{ run_id }}' FROM payments WHERE """
CONDITIONS = {
    "by_interval": "paid_at >= '{{ data_interval_start }}' AND paid_at < '{{ data_interval_end }}'",
    "by_ds": "date(paid_at AT TIME ZONE 'UTC') = '{{ ds }}'",
}

with DAG(
    "nightly",
    schedule="0 0 * * *",
    start_date=datetime(2026, 3, 1),
    end_date=datetime(2026, 3, 2),
    catchup=True,
    params={"major": __version__[0]},
):
    for name, condition in CONDITIONS.items():
        SQLExecuteQueryOperator(task_id=name, conn_id="analytics", sql=LOAD + condition)

# %% anchor="one-file-two-versions"
loads = {}
for version, airflow in {"2.11": lab.airflow2, "3.3": lab}.items():
    airflow.attach("nightly").wait()
    runs = runs_of("nightly", version)
    print(f"Airflow {version}")
    show(runs[[*DATES, "state"]])
    for task_id in ("by_interval", "by_ds"):
        for run in runs.itertuples():
            rows = loaded_by(f"{version[0]} {task_id} {run.run_id}")
            loads[f"{version}, {task_id}, due {day(run.run_after)}"] = run.run_after, rows

plot_loads(loads, title="Which payments did each task load?")
lab.explain("rows_by_interval", len(loads["3.3, by_interval, due 2 March"][1]))
lab.explain("day_by_ds", day(min(loads["3.3, by_ds, due 2 March"][1])))

# %% [markdown] explains="day_by_ds"
# In the plot, compare the runs that are due on 2 March. On 2.11, both tasks loaded the day before. On 3.3, `by_interval` loaded nothing, and `by_ds` loaded a day that had only just begun.
#
# **The rows of `by_ds` on 3.3 exist only because these dates are in the past.** On the real night, nobody has made those payments yet. So `by_ds` would find almost nothing, and no later run would
# load that day. A test with past dates hides this fault.

# %% [markdown] folded=true
# ### Where the dates come from
#
# ![Two time axes. With CronDataIntervalTimetable, the run that is due on 2 March has the interval from 1 to 2 March, and the logical date 1 March. With CronTriggerTimetable, all its dates are 2 March.](../lessons/16_schedules/images/two_timetables.svg)
#
# The versions turn a cron string into different [timetables](https://airflow.apache.org/docs/apache-airflow/stable/authoring-and-scheduling/timetable.html). Presets such as `@daily` are cron strings too.
# The choice is made in `airflow.sdk.definitions.dag:_create_timetable`.
#
# With both timetables, the logical date of a scheduled run is the start of its interval. On both versions, this DAG's first logical date is `start_date`, and its last is `end_date`.
# So on 2.11, the first run was due one day after `start_date`, and the last run one day after `end_date`.

# %% [markdown]
# ### Find it with Airflow's own tools
#
# Open the DAG `nightly` in the UI. Choose its latest run, and then **Details**. Which two lines explain the result of `by_interval`?

# %%
lab.ui()

# %% [markdown] folded=true
# ![The details of a successful run in Airflow's UI. The start and the end of its data interval are the same time.](../lessons/16_schedules/images/run_details.png)
#
# The data interval starts and ends at the same time. There is no error or warning, because a query that finds no rows succeeds.

# %% [markdown]
# ## 2. An old `start_date`
#
# A **catch-up** creates a run for each scheduled time that has passed since the DAG's latest run. For a new DAG, it begins at `start_date`.
#
# These two DAGs start on 1 January 2026, and have no end. `no_setting` does not set `catchup`, and `catching_up` sets it to `True`. Their task names a pool that does not exist.
# So no run can finish, and you can count the runs that the scheduler creates at first.

# %% helper=true
# Helper: defines first_runs(), which waits until the scheduler creates no more runs. Run it. You need not read it.
SECTION_BEGAN = pd.Timestamp.now("UTC")
NO_RUN_IS_DUE = {
    "3.3": ("airflow", "exceeds_max_non_backfill OR next_dagrun_create_after > now()"),
    "2.11": ("airflow2", "coalesce(next_dagrun_create_after > now(), true)"),
}


def first_runs(dag_id, version="3.3"):
    database, condition = NO_RUN_IS_DUE[version]
    query = (
        f"SELECT dag_id FROM dag JOIN dag_run USING (dag_id) WHERE dag_id = %s AND ({condition})"
    )
    lab.watch(
        lambda: {"runs": len(lab.sql(query, [dag_id], database=database))},
        until=lambda reading: reading["runs"],
    )
    runs = runs_of(dag_id, version)
    first = runs.logical_date.min()
    # If midnight passes during this section, it adds a run. That is not one of the first runs.
    runs = runs[(runs.logical_date == first) | (runs.run_after <= SECTION_BEGAN)]
    recent = SECTION_BEGAN - first < pd.Timedelta(days=1)
    return {"runs": len(runs), "first logical date": "last midnight" if recent else day(first)}


# %%
lab.services.configure({"airflow2-scheduler": {}})
lab.dag_folder.delete("no_setting", "catching_up")

# %%
lab.predict("runs_by_default")

# %%
# %%dag no_setting --using MAX_ACTIVE_RUNS
from datetime import datetime

from airflow import DAG
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator

for dag_id, options in {"no_setting": {}, "catching_up": {"catchup": True}}.items():
    with DAG(
        dag_id,
        schedule="0 0 * * *",
        start_date=datetime(2026, 1, 1),
        max_active_runs=MAX_ACTIVE_RUNS,
        **options,
    ):
        SQLExecuteQueryOperator(task_id="load", conn_id="analytics", sql="SELECT 1", pool="missing")

# %% anchor="catchup-by-version"
found = {
    (version, dag_id): first_runs(dag_id, version)
    for version in ("3.3", "2.11")
    for dag_id in ("no_setting", "catching_up")
}
print(pd.DataFrame(found).T.sort_index())

on_2, on_3 = found["2.11", "no_setting"]["runs"], found["3.3", "no_setting"]["runs"]
lab.explain("runs_by_default", f"{on_2} and {on_3}")

# %% [markdown] explains="runs_by_default"
# `max_active_runs` limits the number of unfinished scheduled runs. It does not shorten a catch-up: when one run ends, the scheduler creates the next, until it reaches today.
#
# Each default has a risk:
#
# - **With catch-up,** a new or renamed DAG with an old `start_date` makes hundreds of runs. By default, 16 of them are active at once.
# - **Without catch-up,** the scheduler skips to the latest scheduled time. So if you pause a DAG for three nights (not run here), only the last night gets a run, and nothing fails.
#
# So set `catchup` in every scheduled DAG. A DAG that loads one day in each run needs `True`. A DAG that replaces a whole table needs `False`.

# %%
lab.dag_folder.delete("no_setting", "catching_up")
lab.services.configure({})  # stops Airflow 2, which the other sections do not need

# %% [markdown]
# ## 3. Change the timetable of a running DAG
#
# Airflow 3 has two ways to give each run the day before as its interval:
#
# - `CronDataIntervalTimetable("0 0 * * *", timezone="UTC")`. The interval goes from one scheduled time to the next.
# - `CronTriggerTimetable("0 0 * * *", timezone="UTC", interval=timedelta(days=1))`. The interval has a fixed length, and ends when the run is due.
#
# In production, you make this change to a DAG that already has runs. So the helper saves two copies of the load `by_interval`, as the DAGs `fix_a` and `fix_b`.
# Each still has the cron string, and gets the runs that are due on 1 and 2 March.

# %% helper=true
# Helper: saves fix_a and fix_b, and waits for their runs. Run it. You need not read it.
FAULTY = """
from datetime import datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

dates = {"start_date": datetime(2026, 3, 1), "end_date": datetime(2026, 3, 2)}
with DAG(DAG_ID, schedule="0 0 * * *", catchup=True, **dates):
    SQLExecuteQueryOperator(task_id="load", conn_id="analytics", sql=BY_INTERVAL)
"""
BY_INTERVAL = """INSERT INTO loaded_payments SELECT *, '{{ dag.dag_id }} {{ run_id }}' FROM payments
    WHERE paid_at >= '{{ data_interval_start }}' AND paid_at < '{{ data_interval_end }}'"""

lab.dag_folder.delete("fix_a", "fix_b")
lab.empty_loaded_payments()
for dag_id in ("fix_a", "fix_b"):
    lab.dag(dag_id, FAULTY, using={"DAG_ID": dag_id, "BY_INTERVAL": BY_INTERVAL})
lab.attach("fix_a", "fix_b").wait()

# %% [markdown]
# Imagine that it is the morning of 2 March, and you give `fix_a` the first of these timetables. The file also gets a later `end_date`, so that you can see the runs of the next nights.
# The experiment then **clears** the run that was due on 2 March: Airflow runs its task again, with the new file.

# %%
lab.predict("next_run_after_the_fix")

# %%
# %%dag fix_a --using BY_INTERVAL
from datetime import datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG, CronDataIntervalTimetable

with DAG(
    "fix_a",
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
    start_date=datetime(2026, 3, 1),
    end_date=datetime(2026, 3, 4),
    catchup=True,
):
    SQLExecuteQueryOperator(task_id="load", conn_id="analytics", sql=BY_INTERVAL)

# %% anchor="switch-skips-a-day"
clear = {"dry_run": False, "run_on_latest_version": True}
lab.rest(
    "POST", f"/dags/fix_a/dagRuns/{runs_of('fix_a').run_id[1]}/clear", json=clear
).raise_for_status()
lab.attach("fix_a").wait()

runs = runs_of("fix_a")
show(runs[[*DATES, "state"]])
plot_loads(
    {
        f"due {day(r.run_after)}": (r.run_after, loaded_by(f"fix_a {r.run_id}"))
        for r in runs.itertuples()
    },
    title="Which payments did fix_a load, before and after the change?",
)
lab.explain("next_run_after_the_fix", day(runs.run_after[2]))

# %% [markdown] explains="next_run_after_the_fix"
# The new runs are right: each loads the day before. But two problems remain.
#
# - **No run loads 2 March.** That run would have the logical date 2 March, which the last faulty run already has. So
#   `airflow.timetables.interval:CronDataIntervalTimetable.next_dagrun_info` goes on to the next interval.
# - **No run loads 1 March.** The cleared run should have loaded it, but its interval is still empty. Airflow stores a run's dates when it creates the run. Clearing does not calculate them again.

# %% [markdown]
# ### Load the missing days
#
# A **backfill** creates runs for a range of past logical dates. Lab 17 covers it. If a date already has a run, a backfill cannot create another. It can only clear the existing run.
# So the next cell first deletes the two faulty runs, and then starts a backfill for their dates. You can do both in the UI too.

# %% anchor="delete-then-backfill"
faulty = runs_of("fix_a").query("data_interval_start == data_interval_end")
for run_id in faulty.run_id:
    lab.rest("DELETE", f"/dags/fix_a/dagRuns/{run_id}").raise_for_status()
if not faulty.empty:  # so that this cell can be run twice
    days = {"from_date": "2026-03-01T00:00Z", "to_date": "2026-03-02T00:00Z"}
    lab.rest("POST", "/backfills", json={"dag_id": "fix_a", **days}).raise_for_status()
lab.attach("fix_a").wait()

query = """SELECT date(paid_at AT TIME ZONE 'UTC') AS day, count(*) AS rows, count(DISTINCT id) AS payments
           FROM loaded_payments WHERE starts_with(loaded_by, 'fix_a') GROUP BY 1 ORDER BY 1"""
lab.sql(query, database="analytics")

# %% [markdown] folded=true
# Each of the four days now has its 24 payments, and no payment is there twice.

# %% [markdown]
# ### The second fix, in the scheduler's log
#
# Now give `fix_b` the second timetable. Then read the scheduler's log, and look at the DAG's runs. In a terminal, `./labctl logs scheduler` shows the same log.

# %%
# %%dag fix_b --using BY_INTERVAL
from datetime import datetime, timedelta

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG, CronTriggerTimetable

with DAG(
    "fix_b",
    schedule=CronTriggerTimetable("0 0 * * *", timezone="UTC", interval=timedelta(days=1)),
    start_date=datetime(2026, 3, 1),
    end_date=datetime(2026, 3, 4),
    catchup=True,
):
    SQLExecuteQueryOperator(task_id="load", conn_id="analytics", sql=BY_INTERVAL)

# %% helper=true
# Helper: defines repeated_warning(), which waits for 5 new warnings about a DAG. Run it. You need not read it.
import re


def repeated_warning(dag_id):
    def warnings():
        return re.findall(rf"\[warning *\] (.*?) +\[.* dag_id={dag_id} ", lab.logs("scheduler"))

    earlier = len(warnings())
    lab.watch(lambda: {"new": len(warnings()) - earlier}, until=lambda reading: reading["new"] >= 5)
    return warnings()[-1]


# %% anchor="run-already-exists"
print("the scheduler repeats:", repeated_warning("fix_b"))
print("the next logical date:", lab.rest("GET", "/dags/fix_b").json()["next_dagrun_logical_date"])
show(runs_of("fix_b")[[*DATES, "state"]])

# %% [markdown] folded=true
# `fix_b` gets no more runs. Its next run is due on 3 March, and would have the logical date 2 March. The last faulty run already has that date, so
# `airflow.jobs.scheduler_job_runner:SchedulerJobRunner._create_dag_runs` skips the run. Then it calculates the same run again, in every loop. No run fails, so an alert on failed runs does not tell you.
#
# So prefer `CronDataIntervalTimetable` for a load.

# %%
lab.dag_folder.delete("fix_b")  # ends the warnings

# %% [markdown]
# ## 4. Runs that you trigger by hand
#
# You want to load the missing payments of one day, 10 March. `by_hand` has a `CronDataIntervalTimetable`, and loads its data interval. It has no scheduled runs, because it does not catch up and its
# `end_date` has passed.

# %% helper=true
# Helper: deletes this section's earlier runs, and defines trigger() and manual_runs(). Run it. You need not read it.
lab.dag_folder.delete("by_hand")


def trigger(run_id, **fields):
    """Triggers by_hand through the REST API."""
    body = {"dag_run_id": run_id, **fields}
    lab.rest("POST", "/dags/by_hand/dagRuns", json=body).raise_for_status()


def manual_runs():
    def covers(run):
        if pd.isna(run.data_interval_start):
            return "none"
        is_latest = run.data_interval_end == run.run_after.floor("D")
        return "yesterday" if is_latest else day(run.data_interval_start)

    runs = runs_of("by_hand")
    runs["day in the interval"] = [covers(run) for run in runs.itertuples()]
    return runs[["run_id", "logical_date", "day in the interval", "state"]]


# %%
# %%dag by_hand
from datetime import datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG, CronDataIntervalTimetable

with DAG(
    "by_hand",
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
    start_date=datetime(2026, 3, 1),
    end_date=datetime(2026, 3, 31),
    catchup=False,
):
    SQLExecuteQueryOperator(
        task_id="load",
        conn_id="analytics",
        sql="""INSERT INTO loaded_payments SELECT *, '{{ run_id }}' FROM payments
               WHERE paid_at >= '{{ data_interval_start }}' AND paid_at < '{{ data_interval_end }}'""",
    )

# %% [markdown]
# The experiment triggers four runs: three through the REST API, and one with the CLI. The first has no logical date. The other three have logical dates on 10 March,
# an hour apart, because each must be unique.

# %%
lab.predict("interval_of_a_manual_run")

# %% anchor="manual-runs"
if runs_of("by_hand").empty:  # so that this cell can be run twice
    trigger("no_date", logical_date=None)
    trigger("rest_date", logical_date="2026-03-10T00:00Z")
    trigger(
        "rest_interval",
        logical_date="2026-03-10T01:00Z",
        data_interval_start="2026-03-10T00:00Z",
        data_interval_end="2026-03-11T00:00Z",
    )
    lab.cli("airflow dags trigger by_hand --run-id cli_date --logical-date 2026-03-10T02:00Z")
attached = lab.attach("by_hand")
attached.wait()

table = manual_runs()
show(table)
print(*attached.errors.error)
lab.explain("interval_of_a_manual_run", table.set_index("run_id")["day in the interval"].rest_date)

# %% [markdown] explains="interval_of_a_manual_run"
# Only one of the four runs got the interval of 10 March.
#
# - **`no_date`** has no interval and no `ds`, so its template fails. On Airflow 3, a manual run has a logical date only if you give one.
# - **`rest_date`** got 9 March, although its `ds` is 10 March. See `airflow.timetables.interval:CronDataIntervalTimetable.infer_manual_data_interval`.
# - **`cli_date`** got yesterday. In 3.3.2, the CLI calculates the interval from the current time, and not from the logical date.
# - **`rest_interval`** is right. To load one day by hand, give a logical date and both ends of the interval. The CLI has no option for the interval.
#
# **On Airflow 2** (not run here), every run has a logical date. If you give none, it is the time of the trigger. So `no_date` would succeed there, and load yesterday again.

# %% [markdown]
# ## Exercise 1: each payment exactly once
#
# This load comes from Airflow 2. Only its imports have been ported, so its schedule does not work as it did there. Its SQL also has two faults, which it had on Airflow 2 too. **Fix the DAG.**
#
# - **Runs are due at 00:00 UTC on 2, 3 and 4 March,** and no later. A run on 1 March is allowed if it loads nothing. You may change `start_date` and `end_date`.
# - **Each of the three runs loads the day before,** from 00:00 to just before the next 00:00. It writes its `run_id` in `loaded_by`.
# - **A run can be repeated.** The check deletes some rows of 2 March, as if that load had been interrupted, and clears the run that loaded them. Then each payment must again be there exactly once.
#
# The check deletes the DAG's earlier runs and empties `loaded_payments`. Keep `is_paused_upon_creation`: the check unpauses the DAG. `sql` can hold several statements, with
# semicolons between them. They run in one transaction.

# %% starter="exactly_once"
# %%dag load_payments
from datetime import datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

with DAG(
    "load_payments",
    schedule="0 0 * * *",
    start_date=datetime(2026, 3, 1),
    end_date=datetime(2026, 3, 3),
    is_paused_upon_creation=True,
):
    SQLExecuteQueryOperator(
        task_id="load",
        conn_id="analytics",
        sql="""
            INSERT INTO loaded_payments SELECT *, '{{ run_id }}' FROM payments
            WHERE paid_at BETWEEN '{{ data_interval_start }}' AND '{{ data_interval_end }}'
        """,
    )

# %% [markdown] proof="exactly_once"
# The starter fails the check:

# %% proof="exactly_once"
lab.check("exactly_once", force=True)

# %% [markdown] answer="exactly_once"
# There are four changes:
#
# - `catchup=True` gives each day a run.
# - `CronDataIntervalTimetable` gives each run the day before.
# - `>=` and `<` replace `BETWEEN`, which includes both ends. With `BETWEEN`, two runs load the payment at midnight.
# - The task first deletes its own interval. So it is **idempotent**: a second try gives the same rows as the first.

# %% answer="exactly_once"
# %%dag load_payments
from datetime import datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG, CronDataIntervalTimetable

IN_INTERVAL = "paid_at >= '{{ data_interval_start }}' AND paid_at < '{{ data_interval_end }}'"
DELETE = "DELETE FROM loaded_payments WHERE " + IN_INTERVAL
INSERT = "INSERT INTO loaded_payments SELECT *, '{{ run_id }}' FROM payments WHERE " + IN_INTERVAL

with DAG(
    "load_payments",
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
    start_date=datetime(2026, 3, 1),
    end_date=datetime(2026, 3, 3),
    catchup=True,
    is_paused_upon_creation=True,
):
    SQLExecuteQueryOperator(task_id="load", conn_id="analytics", sql=f"{DELETE}; {INSERT}")

# %% passes="exactly_once"
lab.check("exactly_once")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("exactly_once")
# show(runs_of("load_payments"))
# lab.sql("SELECT loaded_by, count(*), min(paid_at), max(paid_at) FROM loaded_payments GROUP BY 1", database="analytics")
# lab.solution("exactly_once")

# %% [markdown]
# This is the end of the core. If you stop here, go to **Take to production** at the end.
#
# # Going further
#
# ## 5. The two nights when the clocks change
#
# Copperpot's finance team works in Berlin, which has daylight saving time. On 29 March 2026, the clocks there go from 02:00 to 03:00. On 25 October, they go from 03:00 back to 02:00.
#
# A cron string uses the time zone of `start_date`. A timetable that you create yourself uses its `timezone` argument. The DAG file below tries three schedules on each of the two weekends.

# %%
lab.dag_folder.delete("spring_cron")  # and the other DAGs of its file

# %%
lab.predict("missing_half_past_two")

# %%
# %%dag spring_cron
from datetime import timedelta

import pendulum
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, CronDataIntervalTimetable

SATURDAYS = {
    "spring": pendulum.datetime(2026, 3, 28, tz="Europe/Berlin"),
    "autumn": pendulum.datetime(2026, 10, 24, tz="Europe/Berlin"),
}
SCHEDULES = {
    "cron": "30 2 * * *",
    "timedelta": timedelta(days=1),
    "days": CronDataIntervalTimetable("0 0 * * *", timezone="Europe/Berlin"),
}

for season, saturday in SATURDAYS.items():
    for name, schedule in SCHEDULES.items():
        dates = {"start_date": saturday, "end_date": saturday.add(days=2, hours=12)}
        with DAG(f"{season}_{name}", schedule=schedule, catchup=True, **dates):
            EmptyOperator(task_id="nothing")

# %% anchor="clock-changes"
dag_ids = [f"{s}_{name}" for name in ("cron", "timedelta", "days") for s in ("spring", "autumn")]
lab.attach(*dag_ids).wait()

due = {dag_id: runs_of(dag_id).run_after.dt.tz_convert("Europe/Berlin") for dag_id in dag_ids[:4]}
print("When each run was due, in Berlin:")
print(pd.DataFrame({dag_id: times.dt.strftime("%a %H:%M %Z") for dag_id, times in due.items()}))

on_sunday = [f"{at:%H:%M}" for at in due["spring_cron"] if at.day == 29]
lab.explain("missing_half_past_two", " and ".join(on_sunday) or "no run")

# %% [markdown] explains="missing_half_past_two"
# CET is Berlin's winter time, and CEST is its summer time. In autumn, 02:30 happens twice. The DAG ran once, at the second 02:30. See `airflow.timetables._cron:CronMixin._get_next`.
#
# `timedelta(days=1)` means 24 hours, and ignores the clocks. That DAG began at midnight. After the change in spring, it runs at 01:00. After the change in autumn, it runs at 23:00, so Sunday had two runs.

# %% [markdown]
# ### How long is a day?
#
# The third schedule, `days`, gives each run one day in Berlin. Look at the length of each interval, and compare the day with the `ds` that a task would get.

# %% anchor="local-days"
runs = pd.concat([runs_of("spring_days"), runs_of("autumn_days")])
pd.DataFrame(
    {
        "day in Berlin": runs.data_interval_start.dt.tz_convert("Europe/Berlin").dt.date,
        "hours": (runs.data_interval_end - runs.data_interval_start) // pd.Timedelta(hours=1),
        "logical date in UTC": runs.logical_date.dt.strftime("%Y-%m-%d %H:%M"),
    }
).set_index("day in Berlin")

# %% [markdown] folded=true
# One day has 23 hours, and one has 25. Each interval begins where the one before ended, so no payment is lost. But an alert that expects 24 hours of data fires twice a year.
#
# `ds` is the date part of the last column, because Airflow gives a task its dates in UTC. Midnight in Berlin is still the day before in UTC. So here `ds` names the wrong day all year.
# For the local day, use `{{ data_interval_start.in_timezone("Europe/Berlin") | ds }}`.

# %% [markdown]
# ## Exercise 2: a day in Berlin
#
# Finance wants its payments by the day in Berlin. This DAG has worked all summer. After the last weekend of October, the totals are wrong. **Fix the DAG.**
#
# - **Runs are due at 00:00 in Berlin on 25, 26 and 27 October,** and no later. A run on 24 October is allowed if it loads nothing. You may change `start_date` and `end_date`.
# - **Each of the three runs loads the whole day before,** as the clocks in Berlin define it. It writes its `run_id` in `loaded_by`.

# %% starter="local_day"
# %%dag berlin_payments
from datetime import timedelta

import pendulum
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG, CronTriggerTimetable

with DAG(
    "berlin_payments",
    schedule=CronTriggerTimetable(
        "0 0 * * *", timezone="Europe/Berlin", interval=timedelta(days=1)
    ),
    start_date=pendulum.datetime(2026, 10, 24, tz="Europe/Berlin"),
    end_date=pendulum.datetime(2026, 10, 27, tz="Europe/Berlin"),
    catchup=True,
    is_paused_upon_creation=True,
):
    SQLExecuteQueryOperator(
        task_id="load",
        conn_id="analytics",
        sql="""
            DELETE FROM loaded_payments WHERE loaded_by = '{{ run_id }}';
            INSERT INTO loaded_payments SELECT *, '{{ run_id }}' FROM payments
            WHERE paid_at >= '{{ data_interval_start }}' AND paid_at < '{{ data_interval_end }}'
        """,
    )

# %% [markdown] proof="local_day"
# The starter fails the check:

# %% proof="local_day" anchor="fixed-interval-loses-an-hour"
lab.check("local_day", force=True)

# %% proof="local_day" anchor="first-run-has-no-tasks"
runs = runs_of("berlin_payments")
tasks = lab.sql("SELECT run_id FROM task_instance WHERE dag_id = 'berlin_payments'").run_id
show(runs[[*DATES, "state"]].assign(tasks=[(tasks == run_id).sum() for run_id in runs.run_id]))

# %% [markdown] answer="local_day"
# The starter's interval always has 24 hours, so it misses the first hour of the long day. `CronDataIntervalTimetable` goes from one local midnight to the next.
#
# `end_date` moves one day back. For `CronTriggerTimetable`, the two dates limit the time at which a run is due. For `CronDataIntervalTimetable`, they limit the start of the interval.
#
# The starter has one more problem. Its first run is due at `start_date`, so its logical date is one day earlier. Airflow creates no task before `start_date`. That run succeeds with no tasks.

# %% answer="local_day"
# %%dag berlin_payments
import pendulum
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG, CronDataIntervalTimetable

with DAG(
    "berlin_payments",
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="Europe/Berlin"),
    start_date=pendulum.datetime(2026, 10, 24, tz="Europe/Berlin"),
    end_date=pendulum.datetime(2026, 10, 26, tz="Europe/Berlin"),
    catchup=True,
    is_paused_upon_creation=True,
):
    SQLExecuteQueryOperator(
        task_id="load",
        conn_id="analytics",
        sql="""
            DELETE FROM loaded_payments WHERE loaded_by = '{{ run_id }}';
            INSERT INTO loaded_payments SELECT *, '{{ run_id }}' FROM payments
            WHERE paid_at >= '{{ data_interval_start }}' AND paid_at < '{{ data_interval_end }}'
        """,
    )

# %% passes="local_day"
lab.check("local_day")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("local_day")
# show(runs_of("berlin_payments"))
# lab.solution("local_day")

# %% [markdown]
# ## 6. A catch-up beside another DAG
#
# `history` catches up six days, four at a time. `tonight` has one run, with a later logical date. Their tasks have the same priority, and share a pool.
# The pool has no slots until five tasks wait for it: four from `history`, and one from `tonight`. Then it gets one slot.

# %%
lab.dag_folder.delete("history", "tonight")
lab.pools.set("db_analytics_load", 0)

# %%
# %%dag history
from datetime import datetime

from airflow.sdk import DAG, task


@task(pool="db_analytics_load")
def load():
    pass


DAYS = {
    "history": {"start_date": datetime(2026, 1, 1), "end_date": datetime(2026, 1, 6)},
    "tonight": {"start_date": datetime(2026, 3, 1), "end_date": datetime(2026, 3, 1)},
}
for dag_id, dates in DAYS.items():
    with DAG(dag_id, schedule="0 0 * * *", catchup=True, max_active_runs=4, **dates):
        load()

# %%
lab.predict("place_of_tonight")

# %% anchor="catch-up-goes-first"
both = lab.attach("history", "tonight")
lab.watch(
    lambda: {"waiting": lab.pools.table().scheduled_slots["db_analytics_load"]},
    until=lambda reading: reading["waiting"] == 5 or both.state == "success",
)
lab.pools.set("db_analytics_load", 1)
both.wait()

order = list(both.tries.sort_values("start").dag_id)
place = order.index("tonight") + 1
both.pool_timeline("db_analytics_load", title=f"Tonight's task was number {place} of {len(order)}")
lab.explain("place_of_tonight", place)

# %% [markdown] explains="place_of_tonight"
# The last two runs of `history` did not even exist when `tonight` began to wait. The scheduler sorts waiting tasks by `priority_weight`, and then by logical date, in
# `airflow.jobs.scheduler_job_runner:SchedulerJobRunner._executable_task_instances_to_queued`. The time that a task has waited does not count. With a year to catch up, `tonight` would wait for all of it.
#
# To prevent this (not run here), give the catch-up fewer active tasks than the pool has slots, or give urgent tasks a higher `priority_weight`, as in lab 02. Tasks that name no pool share `default_pool` in the same way.
#
# Two settings of the scheduler matter when many DAGs catch up together. This lab does not test them, so the following comes from Airflow's source.
#
# - `max_dagruns_to_create_per_loop`, by default 10: in each loop, that many DAGs get one new run. The DAGs whose next run has been due for the longest time go first. A DAG that has reached `max_active_runs` is left out.
# - `max_dagruns_per_loop_to_schedule`, by default 20: each loop examines that many running runs, in turn. So hundreds of running runs make every DAG slower.
#
# A small `max_active_runs` helps with both.

# %% [markdown]
# ## 7. Settings that may have no effect
#
# Two settings are meant to restore the timetables of Airflow 2 for all DAGs: `create_cron_data_intervals` for cron strings, and `create_delta_data_intervals` for a `timedelta`.
# The experiment empties the DAG folder, and saves two DAGs: one with a cron string, and one with a `timedelta`. It turns on one setting at a time in the DAG processor.
# The table shows which timetables Airflow stored, with one column for each setting.
#
# The two DAGs also have `catchup` in `default_args`, as many real DAGs do. The cell after the table shows whether they catch up.

# %%
SOURCE = """
from datetime import datetime, timedelta

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

for dag_id, schedule in {"with_cron": "0 0 * * *", "with_timedelta": timedelta(days=1)}.items():
    dates = {"start_date": datetime(2026, 3, 1), "end_date": datetime(2026, 3, 3)}
    with DAG(dag_id, schedule=schedule, default_args={"catchup": True}, **dates):
        EmptyOperator(task_id="nothing")
"""

# %% anchor="timetable-settings"
lab.dag_folder.clear()
query = "SELECT dag_id, timetable_type FROM dag ORDER BY 1"
timetables = {}
for setting in ("create_delta_data_intervals", "create_cron_data_intervals"):
    lab.dag_folder.delete("with_cron")
    lab.services.configure({"dag-processor": {f"scheduler.{setting}": True}})
    lab.dag("with_cron", SOURCE)
    timetables[setting] = lab.sql(query).set_index("dag_id").timetable_type
pd.DataFrame(timetables)

# %% anchor="catchup-in-default-args"
details = lab.rest("GET", "/dags/with_cron/details").json()
print({key: details[key] for key in ("default_args", "catchup", "next_dagrun_logical_date")})
print("runs:", len(runs_of("with_cron")))

# %% [markdown] folded=true
# In 3.3.2, `create_delta_data_intervals` changes nothing, and `create_cron_data_intervals` changes both kinds of schedule. Set both before you upgrade, on every service, and your DAGs keep their dates.
# If you set them later, the timetable changes under existing runs, as in section 3.
#
# `default_args` holds defaults for tasks, and `catchup` is an argument of the DAG. So Airflow ignores it there, with no warning. These DAGs got no run for their three days.
# **On Airflow 2** (not run here), the same mistake has the opposite result: a DAG with `"catchup": False` in `default_args` still catches up.

# %% [markdown] folded=true
# # Take to production
#
# 1. **Before the upgrade, search your DAGs** for `ds`, `logical_date`, `execution_date` and `data_interval`. Give each such DAG a `CronDataIntervalTimetable`, or set `create_cron_data_intervals`.
# 2. **Set `catchup` and `max_active_runs` on every scheduled DAG,** as arguments of the DAG.
# 3. **Choose rows with `>= data_interval_start` and `< data_interval_end`.** Delete the same interval first, in the same transaction.
# 4. **Make an empty load fail,** if a day without rows is impossible. A green run shows only that no task raised an error.
# 5. **After you change a schedule, look at the next run,** and count the rows of each day around the change. Delete runs that have a wrong interval, and then backfill their dates.
# 6. **When you trigger a load by hand, give a logical date and both ends of its interval.**
# 7. **Schedule in UTC,** unless the business needs local days. Then use `CronDataIntervalTimetable` with a time zone, and never a `timedelta`.
#
# **How this lab differs from your installation.** All the payments exist before the runs start, and none arrives late. A real load often waits an hour or more for late rows. The nights
# pass in seconds, and the runs stop at `end_date`. A real DAG usually has no `end_date`.
#
# The two versions have separate databases here. A real upgrade (not run here) keeps the old runs. If the timetable changes with the upgrade, expect one logical date without a run.
# New DAGs are not paused here. By default, Airflow pauses them, and their catch-up begins when someone unpauses them.

# %% [markdown]
# The last cell restores the services.

# %%
lab.services.configure({})
