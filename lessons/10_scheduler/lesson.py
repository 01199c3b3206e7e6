# %% [markdown]
# # 10 · The loop, and more than one scheduler
#
# **Tuesday, 08:30.** Finance says that Monday's revenue is twice what it should be. The task that adds it up has `retries=0`, chosen so that it could never run twice.
# The UI shows a green run. It also shows two tries. And the platform team mentions that they replaced a scheduler's machine in the night.
#
# The scheduler is one loop over a few tables. Here you read the SQL that it sends, stop it in the middle, give it a twin, and kill one of the two.
#
# **Core: 45 minutes.** You will:
#
# - name the process and the statement behind each state of a task;
# - stop all scheduling while the health check stays green;
# - see why two schedulers do not overfill a pool;
# - watch a task run twice with no retries, and make that harmless.
#
# **Going further: 15 minutes.** Runs that an asset starts, and how fast the loop really turns.

# %% tags=["parameters"]
SLOTS = 4  # the pool that two schedulers share
SILENCE = 8  # seconds without a heartbeat before a scheduler is taken for dead. Default: 30.

# %%
import pandas as pd

import labkit

lab = labkit.start("scheduler")

WATCHFUL = {
    "scheduler.scheduler_heartbeat_sec": 1,  # default: 5
    "scheduler.scheduler_health_check_threshold": SILENCE,
    "scheduler.orphaned_tasks_check_interval": 1,  # default: 300
    "core.parallelism": 8,  # fewer workers to start
}
SCHEDULERS = "FROM job WHERE job_type = 'SchedulerJob'"
HEARTBEAT_AGE = f"""
    SELECT date_part('epoch', now() - max(latest_heartbeat)) {SCHEDULERS} AND hostname LIKE %s"""


def value(query, *parameters):
    return lab.sql(query, parameters or None).iloc[0, 0]


def writes(statements):
    """Who wrote to which table, and the state that it set."""
    # Every 15 s the scheduler sweeps up overdue deferred tasks, whether there are any or not.
    table = pd.DataFrame(statements).query("not sql.str.contains('trigger_timeout <')")
    parts = table.sql.str.extract(r"^(?P<verb>INSERT|UPDATE|DELETE)(?: INTO| FROM)? (?P<table>\w+)")
    state = table.sql.str.partition(" WHERE ")[0].str.extract(r"\bstate='(\w+)'")[0]
    return table[["by"]].join(parts).assign(state=state.fillna("")).dropna()


# %% [markdown]
# ## 1. One task, in SQL
#
# This DAG has a timetable, which asks for one run, and it starts paused. `lab.record_sql` has Postgres log every statement that it receives, and from whom. To repeat the experiment, begin with the next cell, which
# deletes the earlier run.

# %%
lab.dag_folder.clear()

# %%
# %%dag morning_stock
from datetime import datetime

from airflow.sdk import dag, task


@dag(schedule="@once", start_date=datetime(2026, 1, 1), is_paused_upon_creation=True)
def morning_stock():
    @task
    def count():
        pass

    count()


morning_stock()

# %% [markdown]
# **Predict.** The task goes from no state to `scheduled`, `queued`, `running` and `success`. Which of those does the scheduler write?
#
# <details><summary>Answer</summary>
#
# The first two. The API server writes the others, when the task's supervisor asks it to.
#
# </details>


# %%
def progress():
    return {
        "state": value("SELECT max(state) FROM dag_run"),
        "workers idle": lab.services.processes("scheduler").depth.max() == 1,
        "heartbeat": value(f"SELECT max(latest_heartbeat) {SCHEDULERS}"),
    }


with lab.record_sql() as statements:
    lab.rest("PATCH", "/dags/morning_stock", json={"is_paused": False})
    lab.watch(progress, until=lambda r: r["state"] == "success" and r["workers idle"])
    # Go on until the next heartbeat, to catch the last two phases.
    last = progress()["heartbeat"]
    lab.watch(progress, until=lambda r: r["heartbeat"] > last)

story = writes(statements).query("table in ['dag_run', 'task_instance']")
story.query("verb == 'INSERT' or state != ''").reset_index(drop=True)

# %% [markdown]
# `airflow.jobs.scheduler_job_runner:SchedulerJobRunner._run_scheduler_loop` goes through five phases, again and again. Each reads what the one before left in the database.
#
# | Phase | Looks for | Writes |
# |---|---|---|
# | 1. Create runs | a row of `dag` whose `next_dagrun_create_after` has passed | `dag_run`, with its rows of `task_instance`; then the run to `running` |
# | 2. Schedule | tasks whose upstream is done, in 20 runs at a time (`max_dagruns_per_loop_to_schedule`) | the task to `scheduled`; in the end, the run to `success` |
# | 3. The critical section, which only one scheduler may be in | `scheduled` tasks that every limit allows | the task to `queued` |
# | 4. The executor's events | tasks whose process has ended | the log line `TaskInstance Finished`; and `failed`, if the task had not reported for itself |
# | 5. Housekeeping | timers that are due | the heartbeat in `job`; and it clears up after dead schedulers and workers |
#
# Phase 3 is where your pools are enforced. These are its statements, from the transaction that queued the task, with the long lists cut out.

# %%
sql = pd.DataFrame(statements).query("by == 'scheduler'")
queued = sql[sql.sql.str.contains("SET state='queued'")].iloc[0]
section = sql[sql.transaction == queued.transaction].loc[: queued.name].sql


def outline(text):
    pieces = pd.Series([text]).str.extract(
        r"^(SELECT pg_\S+|UPDATE \w+ SET state='\w+'|SELECT)(?:.*?(FROM \w+))?"
        r"(?:.*(GROUP BY [\w., ]+$|LIMIT \d+ FOR .*$|(?<!\d )FOR NO KEY .*$))?"
    )
    return " … ".join(pieces.iloc[0].dropna())


for text in section[section.str.contains("advisory|slot_pool|task_instance")]:
    print(outline(text).replace("task_instance.", ""))

# %% [markdown]
# From the top: take a lock, or give up at once. Lock the pools. Add up what each pool has in use, and what each task has in each run. Take the 16 candidates (`max_tis_per_query`) with the highest priority. Mark those that fit. **A pool has no
# counter.** Its use is summed afresh in every loop, which is why a slot cannot leak.
#
# Phases 4 and 5 left their traces after the task had ended:

# %%
ended = story.query("table == 'task_instance' and state == 'success'").index[0]
later = sql.loc[ended:].sql

event = later.str.contains(r"task_id IN \('count'\).* FOR .*SKIP LOCKED")
print("4. locks the task's row, to compare it with the executor's event:", event.any())
print("5. writes its heartbeat:", later.str.startswith("UPDATE job SET latest_heartbeat").any())

# %% [markdown]
# ## 2. Green, and going nowhere
#
# That first statement, `pg_try_advisory_xact_lock(2)`, asks Postgres for a lock that means whatever its users agree on. Here it means "I am queueing tasks". Anyone can take it, and a scheduler that
# freezes in mid-transaction keeps it. Take it yourself, and start a run.

# %%
lab.services.configure({"scheduler": WATCHFUL})
lab.pools.set("api_inventory_shared", SLOTS)

# %%
# %%dag lookups --using SLOTS
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def lookups():
    @task(pool="api_inventory_shared")
    def look_up(sku):
        HttpHook("GET", "inventory_api").run(f"/stock/{sku}")

    look_up.expand(sku=[f"CP-{1000 + n}" for n in range(2 * SLOTS)])


lookups()

# %% [markdown]
# **Predict.** What state do the tasks reach, and what does the health endpoint say?
#
# <details><summary>Answer</summary>
#
# They reach `scheduled`. It says `healthy`.
#
# </details>


# %% anchor="healthy-and-stuck"
def vitals():
    states = lab.sql("SELECT state FROM task_instance WHERE pool = 'api_inventory_shared'").state
    return {
        "tasks running": (states == "running").sum(),
        "heartbeat's age (s)": value(HEARTBEAT_AGE, "%"),
        "health": lab.rest("GET", "/monitor/health").json()["scheduler"]["status"],
    }


with lab.hold_lock("SELECT pg_advisory_xact_lock(2)"):
    run = lab.trigger("lookups")
    locked = lab.watch(vitals, seconds=5)
    print("under the lock:", run.tries.state.value_counts().to_dict(), set(locked.health))
    print("heartbeats went on:", (locked["heartbeat's age (s)"].diff() < 0).sum() >= 2)
    holder = lab.sql("""
        SELECT application_name, state FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE locktype = 'advisory' AND objid = 2 AND datname = current_database()""")

released = lab.clock()
free = lab.watch(vitals, until=lambda r: r["tasks running"] == SLOTS)
lab.chart(
    pd.concat([locked, free, lab.watch(vitals, seconds=1)]),
    title="Nothing starts while the lock is held, and the scheduler stays healthy",
    limits={"tasks running": SLOTS},
    marks={"lock released": released},
)
run.stop()
holder

# %% [markdown]
# The scheduler takes a refusal to mean that its twin is doing the work. It notes that at the `DEBUG` level, counts `scheduler.critical_section_busy`, and goes on round. The health endpoint asks only whether the last heartbeat
# is under 30 seconds old. **Healthy means that the loop turns, not that it achieves anything.**
#
# The sign is tasks in `scheduled` beside pools with room, and the query above finds the culprit: a session that is `idle in transaction`. For an alarm that covers every such cause, run a tiny canary DAG every few minutes, and page when it is late.
#
# ## 3. Two schedulers, one pool
#
# A second scheduler needs no setting and no election. You start the same command against the same database. Each has its own executor and its own `parallelism`.

# %%
lab.pools.set("api_inventory_shared", SLOTS)

# %%
# %%dag many_lookups
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def many_lookups():
    @task(pool="api_inventory_shared")
    def look_up(sku):
        HttpHook("GET", "inventory_api").run(f"/stock/{sku}")

    look_up.expand(sku=[f"CP-{1000 + n}" for n in range(100)])


many_lookups()

# %% [markdown] assumes=["SLOTS"]
# **Predict.** The pool has 4 slots. How many calls will the API see at once?
#
# <details><summary>Answer</summary>
#
# Still four.
#
# </details>

# %% anchor="two-schedulers"
lab.services.configure({"scheduler": WATCHFUL, "scheduler-2": WATCHFUL})
QUEUED_BY = """
    SELECT DISTINCT split_part(job.hostname, '.', 1) AS scheduler
    FROM task_instance JOIN job ON job.id = queued_by_job_id WHERE run_id = %s ORDER BY 1"""

run = lab.trigger("many_lookups")
run_id = run.tries.run_id[0]
# Which of them gets the lock is luck, so go on until each has had a turn.
while len(run.calls) < 3 * SLOTS or (len(lab.sql(QUEUED_BY, [run_id])) < 2 and run.in_flight):
    run.step()

print("tasks were queued by:", lab.sql(QUEUED_BY, [run_id]).scheduler.tolist())
print("most calls at once:  ", run.peak_concurrency)
run.stop()

# %% [markdown]
# The two never speak to each other. In phases 1 and 2 they take rows with `SKIP LOCKED`, so each passes over what the other holds, and they work side by side. In phase 3 they take turns, and each counts the pool
# after the other has committed. So a second scheduler adds capacity to phase 2 and none to phase 3. Its main benefit is high availability: one of the two can die.
#
# ## 4. Kill one
#
# One task, with no retries. While its call is in flight, the cell kills the scheduler that started it, with all its processes, as if the machine had lost power.

# %%
# %%dag only_once
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def only_once():
    @task(retries=0)
    def export():
        HttpHook("GET", "inventory_api").run("/exports/2026-03-02")

    export()


only_once()

# %% [markdown]
# **Predict.** How does the run end?
#
# <details><summary>Answer</summary>
#
# In success, after a second try.
#
# </details>

# %% anchor="runs-twice"
lab.services.configure({"scheduler": WATCHFUL, "scheduler-2": WATCHFUL})
run = lab.trigger("only_once")
TASK = "FROM task_instance WHERE dag_id = 'only_once' ORDER BY id DESC LIMIT 1"
victim = value(f"SELECT split_part(hostname, '.', 1) {TASK}")
[survivor] = {"scheduler", "scheduler-2"} - {victim}


def recovery():
    return {
        "silence (s)": value(HEARTBEAT_AGE, f"{victim}.%"),
        "the task's row says": value(f"SELECT concat('try ', try_number) {TASK}"),
        "calls in flight": run.in_flight,
    }


alive = lab.watch(recovery, seconds=1)
killed = lab.clock()
lab.services.kill(victim)
dead = lab.watch(
    recovery,
    until=lambda r: r["the task's row says"] == "try 2" and r["calls in flight"],
    seconds=SILENCE + 120,
)
lab.chart(
    pd.concat([alive, dead, lab.watch(recovery, seconds=1)]),
    title="The survivor waits out the silence, then runs the task again",
    limits={"silence (s)": SILENCE},
    marks={"killed": killed},
)

run.wait()
print("the run:", run.state, "· calls that the API received:", len(run.calls))
run.tries[["task_id", "try_number", "state"]]

# %% [markdown]
# For all that time the row said `running` with nothing behind it. Then the survivor wrote this, which is what to search for:

# %% anchor="orphan-log-lines"
log = pd.Series(lab.logs(survivor).splitlines())
found = log.str.extract(r"(Marked \d+ SchedulerJob instances as failed|Reset the following .*?:)")[
    0
]
print(*found.dropna().tail(2), sep="\n")

# %% [markdown]
# `airflow.jobs.scheduler_job_runner:SchedulerJobRunner.adopt_or_reset_orphaned_tasks` marks a silent scheduler's job as failed. The tasks which that job had queued are now **orphans**, and the executor is asked to adopt them. The
# LocalExecutor cannot reach another machine's processes, so the lost try is recorded as `failed` and another begins, even with `retries=0`. No callback is called. If the task does have retries, this has spent one.
#
# That is the incident: the first try had added Monday's revenue before its machine went. **Airflow runs a task at least once, not exactly once.** One scheduler is no defence, for it does the same to its predecessor's tasks after a crash or a forced stop.
#
# With the defaults, a scheduler is taken for dead after 30 seconds, but the check is made only every 300, and at start-up. So a task can sit in `running` for five and a half minutes.
#
# ## Exercise: safe to repeat
#
# `close_day` stores a day's revenue in `day_totals`, which has the columns `day` and `revenue` and no key, and then has the inventory API export that day. The check closes one day in peace. It closes a second while it kills the scheduler, and then that one again.
#
# - **Each day ends with one row,** which holds its true revenue.
# - **The export is still made.** Making it twice does no harm.
#
# The check takes about half a minute.

# %% starter="safe_to_repeat"
# %%dag close_day
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task

ADD = "INSERT INTO day_totals SELECT day, sum(amount) FROM sales WHERE day = %(day)s GROUP BY day"


@dag(params={"day": "2026-03-02"})
def close_day():
    @task(retries=0)
    def close(params):
        PostgresHook("analytics").run(ADD, parameters={"day": params["day"]})
        HttpHook("GET", "inventory_api").run(f"/exports/{params['day']}")

    close()


close_day()

# %% [markdown] proof="safe_to_repeat"
# As inherited, it fails its check:

# %% proof="safe_to_repeat"
lab.check("safe_to_repeat", force=True)

# %% [markdown] answer="safe_to_repeat"
# Replace the day's row in one transaction, so that a kill leaves either the old row or the new. That is safe to repeat, but not safe to overlap: lab 04, section 6, shows the same two
# statements doubling rows when two runs overlap. In production, add a unique key on `day` and use `ON CONFLICT`, which is safe in both cases.

# %% answer="safe_to_repeat"
# %%dag close_day
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task

FORGET = "DELETE FROM day_totals WHERE day = %(day)s"
ADD = "INSERT INTO day_totals SELECT day, sum(amount) FROM sales WHERE day = %(day)s GROUP BY day"


@dag(params={"day": "2026-03-02"})
def close_day():
    @task(retries=2)
    def close(params):
        PostgresHook("analytics").run([FORGET, ADD], parameters={"day": params["day"]})
        HttpHook("GET", "inventory_api").run(f"/exports/{params['day']}")

    close()


close_day()

# %% passes="safe_to_repeat"
lab.check("safe_to_repeat")

# %%
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("safe_to_repeat")
# lab.sql("SELECT * FROM day_totals", database="analytics")
# lab.solution("safe_to_repeat")

# %% [markdown]
# That is the core. If you stop here, read **Take to production** at the end first.
#
# # Going further
#
# ## 5. "The scheduler ticks every five seconds"
#
# `scheduler_heartbeat_sec` is 5, and is often described as the time between loops. There is a witness for each: every loop stamps `last_scheduling_decision` on the runs that it examines, and a heartbeat stamps `job`.
# This scheduler has both of its timers at their defaults.
#
# **Predict.** How many loops are there for each heartbeat?
#
# <details><summary>Answer</summary>
#
# About five, while it is idle.
#
# </details>

# %%
# Airflow's default. The course's own value is shorter.
lab.services.configure({"scheduler": {"scheduler.scheduler_idle_sleep_time": 1}})

# %%
# %%dag long_call
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def long_call():
    @task
    def recount():
        HttpHook("POST", "inventory_api").run("/recount")

    recount()


long_call()

# %% anchor="loop-and-heartbeat"
run = lab.trigger("long_call")
LOOP_AGE = """SELECT date_part('epoch', now() - last_scheduling_decision) FROM dag_run
              WHERE state = 'running'"""
ages = lab.watch(
    lambda: {"the last heartbeat": value(HEARTBEAT_AGE, "%"), "the last loop": value(LOOP_AGE)},
    seconds=7,
    every=0.05,
)
run.stop()

heartbeats, loops = (ages.diff() < 0).sum()
print("there were more loops than heartbeats:", loops > heartbeats)
print("no gap between loops came near 5 s:   ", ages["the last loop"].max() < 3)
lab.chart(
    ages,
    title="The loop turns several times for each heartbeat",
    panels={"seconds since": list(ages)},
)

# %% [markdown]
# Each tooth is one turn. The loop has no tick. If it queued a task or got an event it goes round again at once, and otherwise it sleeps for `scheduler_idle_sleep_time`. The heartbeat is just something that a loop does when five
# seconds have passed. So lowering `scheduler_heartbeat_sec` starts no task sooner. And one long loop, as in lab 08, stops the heartbeat too.
#
# Notice that the heartbeat's age swings between about 5 and 10 seconds, not 0 and 5. In 3.3.2, `airflow.jobs.job:Job.heartbeat` writes its row before it notes the new time, so the table is always one beat behind. A threshold must therefore be well over **twice** the heartbeat.
#
# A related piece of advice is to keep the loop's duration below the heartbeat. The next cell locks the table of pools while a task runs, so that one loop takes more than 6 seconds.
#
# **Predict.** Does the scheduler become unhealthy, or lose its task?
#
# <details><summary>Answer</summary>
#
# Neither. The heartbeat is late, and nothing compares its age with 5 seconds.
#
# </details>

# %% anchor="loop-longer-than-heartbeat"
run = lab.trigger("long_call")


def pulse():
    health = lab.rest("GET", "/monitor/health").json()["scheduler"]["status"]
    return {"loop": value(LOOP_AGE), "health": health}


with lab.hold_lock("LOCK TABLE slot_pool IN EXCLUSIVE MODE"):
    stalled = lab.watch(pulse, until=lambda r: r["loop"] > 6)
run.wait()

print("health during a loop of more than 6 s:", set(stalled.health))
print("the task's tries:", run.tries.state.tolist())

# %% [markdown]
# A slow loop delays every task that is waiting to start, so it is worth a warning, as in lab 12. But nothing breaks at 5 seconds. The limit that matters is `scheduler_health_check_threshold`, 30 seconds by
# default. Above that age of its heartbeat, a scheduler is reported as unhealthy, and another scheduler may take its tasks for orphans. Since the table is one beat behind, keep loops below half of that threshold.
#
# ## 6. A run that an asset starts
#
# Phase 1 has a second source of runs. An **asset** is a name for some data. `publish` says that it updates one, and `consume` is scheduled on that asset.

# %%
# %%dag publish
from airflow.sdk import DAG, Asset, task

stock = Asset("stock_levels")

with DAG("publish"):
    task(lambda: None, task_id="write", outlets=[stock])()

with DAG("consume", schedule=[stock]):
    task(lambda: None, task_id="read")()

# %% [markdown]
# **Predict.** Who records the event, and who makes the run?
#
# <details><summary>Answer</summary>
#
# The API server records it, together with the task's success. The scheduler makes the run in its next loop.
#
# </details>

# %% anchor="asset-run"
CONSUMED = "SELECT count(*) AS runs FROM dag_run WHERE dag_id = 'consume' AND state = 'success'"
earlier = value(CONSUMED)

with lab.record_sql() as statements:
    lab.run("publish")
    lab.watch(lambda: lab.sql(CONSUMED).iloc[0], until=lambda r: r["runs"] > earlier)

print("the run's type:", value("SELECT max(run_type) FROM dag_run WHERE dag_id = 'consume'"))
about_assets = "table.str.contains('asset_event|asset_dag_run_queue')"
story = writes(statements).query(f"{about_assets} or (table == 'dag_run' and verb == 'INSERT')")
story.drop(columns="state").reset_index(drop=True)

# %% [markdown]
# The first row is your own trigger, which the API server wrote by itself. After that, `asset_dag_run_queue` is the hand-over. It has one row for each asset and consumer, so **ten events between two loops make one run**,
# and so do all that arrive while the consumer is at its `max_active_runs`. `dagrun_asset_event` says which events a run stands for. Read them from `triggering_asset_events`, and never assume one run for each.
#
# # Take to production
#
# - **Make every task safe to repeat.** `retries=0` does not mean at most once. Two tries can also overlap, so back each write with a unique key (lab 04, section 6).
# - **Run two schedulers,** on different machines. Pools hold across them; `parallelism` is for each.
# - **Do not trust the health check alone.** Add a canary DAG, and the alerts of lab 12.
# - **Have Postgres end a frozen session,** so that it cannot keep the critical section's lock. `idle_in_transaction_session_timeout` ends a session that sends no statement for that long inside a transaction.
#   Scheduling can stay stopped for the same time. It does not limit the length of a transaction, so a long expansion of a mapped task (lab 08), which keeps sending statements, is not ended. The limit on length is `transaction_timeout`,
#   in PostgreSQL 17 and later. If you set that one, leave room for your longest expansion.
# - **Look for orphans more often than every five minutes,** but keep the threshold above twice your slowest loop. A live scheduler that is taken for dead has its tasks reset.
#
# ```ini
# [scheduler]
# orphaned_tasks_check_interval = 60
# scheduler_health_check_threshold = 60
# ```
#
# ```sql
# -- The longest pause inside a transaction. It applies to new connections.
# ALTER ROLE airflow SET idle_in_transaction_session_timeout = '5min';
# ```
#
# **How this lab differs from your installation.** The timers were short, and the task died with its scheduler. If only the scheduler's own process dies, the first try can still be running when the second starts. On Celery and Kubernetes, tasks live elsewhere and can be adopted, as
# lab 11 shows. On MySQL the critical section has no advisory lock, only the locks on the pools' rows.
#
# **On Airflow 2** the task's own process writes `running` and `success`, as lab 13 shows, and assets are called datasets.
#
# The last cell puts the services back.

# %%
lab.services.configure({})
