# %% [markdown]
# # 10 · The loop, and more than one scheduler
#
# **Tuesday, 08:30.** The finance team reports that Monday's revenue is wrong. The task that calculates it has not changed
# for months, and the sales data is correct. You know of only one event in the night: the platform team
# replaced the machine of one of Copperpot's two schedulers.
#
# To investigate, you need to know what a scheduler does. It is one loop that reads and writes a few database tables.
#
# **Core: 40 minutes.** You will:
#
# - find the process and the SQL statement behind each state of a task;
# - hold a lock that the scheduler uses, and watch the tasks and the health check;
# - run two schedulers with one pool;
# - kill a scheduler while its task is running, and investigate with Airflow's UI and logs;
# - fix the revenue task.
#
# **Going further: 10 minutes.** How often the loop runs, what a slow loop does, and how an asset starts a run.
#
# A scheduler regularly writes the current time to its row in the table `job`. This is its *heartbeat*. The *heartbeat age*
# is the current time minus the time in that row. The settings in `WATCHFUL` shorten the scheduler's timers, so that you wait seconds and not minutes.

# %% tags=["parameters"]
SLOTS = 4  # the size of the pool that two schedulers share
SILENCE = 8  # the heartbeat age, in seconds, at which a scheduler counts as dead. Default: 30.

# %%
import labkit

lab = labkit.start("scheduler")

WATCHFUL = {
    "scheduler.scheduler_heartbeat_sec": 1,  # default: 5
    "scheduler.scheduler_health_check_threshold": SILENCE,
    "scheduler.orphaned_tasks_check_interval": 1,  # default: 300
    "core.parallelism": 8,  # fewer worker processes to start
}

# %% helper=true
# Helper: defines functions that read Airflow's database and health. Run it. You need not read it.
import pandas as pd

SCHEDULERS = "FROM job WHERE job_type = 'SchedulerJob'"


def value(query, *parameters):
    """The first value that a query returns."""
    return lab.sql(query, parameters or None).iloc[0, 0]


def heartbeat_age(hostname="%"):
    age = "date_part('epoch', now() - max(latest_heartbeat))"
    return value(f"SELECT {age} {SCHEDULERS} AND hostname LIKE %s", hostname)


def health():
    return lab.rest("GET", "/monitor/health").json()["scheduler"]["status"]


def writes(statements):
    """For each write: the service, the table, and the state that the statement set."""
    # Every 15 s the scheduler updates overdue deferred tasks, even if there are none.
    table = pd.DataFrame(statements).query("not sql.str.contains('trigger_timeout <')")
    parts = table.sql.str.extract(r"^(?P<verb>INSERT|UPDATE|DELETE)(?: INTO| FROM)? (?P<table>\w+)")
    state = table.sql.str.partition(" WHERE ")[0].str.extract(r"\bstate='(\w+)'")[0]
    return table[["by"]].join(parts).assign(state=state.fillna("")).dropna()


# %% [markdown]
# ## 1. One task, in SQL
#
# This DAG's schedule asks for one run, and the DAG starts paused. You will unpause it, and record every SQL statement
# that Airflow sends. To repeat the experiment, begin with the next cell, which deletes the earlier run.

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


# %% helper=true
# Helper: defines functions that wait for the run and sort its SQL. Run it. You need not read it.
def wait_for_the_run():
    def progress():
        return {
            "state": value("SELECT max(state) FROM dag_run"),
            "idle": lab.services.processes("scheduler").depth.max() == 1,
            "heartbeat": value(f"SELECT max(latest_heartbeat) {SCHEDULERS}"),
        }

    lab.watch(progress, until=lambda r: r["state"] in ("success", "failed") and r["idle"])
    # Wait for the next heartbeat, so that the record has the end of the loop too.
    last = progress()["heartbeat"]
    lab.watch(progress, until=lambda r: r["heartbeat"] > last)


def state_changes(statements):
    changes = writes(statements).query("table in ['dag_run', 'task_instance']")
    return changes.query("verb == 'INSERT' or state != ''")


def task_states_written_by(service, changes):
    ours = changes[(changes.by == service) & (changes.table == "task_instance")]
    return ", ".join(state for state in ours.state.unique() if state)


def print_critical_section(statements):
    sql = pd.DataFrame(statements).query("by == 'scheduler'")
    queued = sql[sql.sql.str.contains("SET state='queued'")].iloc[0]
    section = sql[sql.transaction == queued.transaction].loc[: queued.name].sql
    outlines = section[section.str.contains("advisory|slot_pool|task_instance")].str.extract(
        r"^(SELECT pg_\S+|UPDATE \w+ SET state='\w+'|SELECT)(?:.*?(FROM \w+))?"
        r"(?:.*(GROUP BY [\w., ]+$|LIMIT \d+ FOR .*$|(?<!\d )FOR NO KEY .*$))?"
    )
    for number, (_, pieces) in enumerate(outlines.iterrows(), 1):
        print(f"{number}.", " … ".join(pieces.dropna()).replace("task_instance.", ""))


def print_last_phases(statements):
    ended = state_changes(statements).query("table == 'task_instance'").index[-1]
    later = pd.DataFrame(statements).query("by == 'scheduler'").loc[ended:].sql
    event = later.str.contains(r"task_id IN \('count'\).* FOR .*SKIP LOCKED").any()
    heartbeat = later.str.startswith("UPDATE job SET latest_heartbeat").any()
    print("phase 4 locked the task's row, to compare it with the executor's event:", event)
    print("phase 5 wrote the heartbeat:", heartbeat)


# %%
lab.predict("who_writes")

# %% [markdown]
# `lab.record_sql` makes Postgres log each statement, with the service that sent it. The helper `wait_for_the_run` waits until the run has ended.
# `state_changes` keeps the statements that create a run or a task instance, or that change its state. `task_states_written_by` lists the task's states that one service wrote.

# %%
with lab.record_sql() as statements:
    lab.rest("PATCH", "/dags/morning_stock", json={"is_paused": False})
    wait_for_the_run()

changes = state_changes(statements)
print(changes.to_string(index=False))
lab.explain("who_writes", task_states_written_by("scheduler", changes))

# %% [markdown] explains="who_writes"
# A *supervisor* is the process that starts your task's own process and watches it. In the output, all the scheduler's statements come from one loop,
# `airflow.jobs.scheduler_job_runner:SchedulerJobRunner._run_scheduler_loop`. This course divides that loop into five phases.
#
# ![The scheduler's loop has five phases: create runs, schedule tasks, queue tasks, read the executor's events, and run the timers.
# Each phase reads and writes the metadata database. Phase 3 gives tasks to the executor, and their supervisors report
# to the API server.](../lessons/10_scheduler/images/loop.svg)
#
# Read the top row of the diagram from left to right. Below each phase is what that phase writes to the database. Each phase finds its work
# in what the earlier phases wrote there. The bottom row is outside the loop: a task runs there while the loop continues.
#
# | Phase | What it looks for | What it writes |
# |---|---|---|
# | 1. Create runs | A row of `dag` whose `next_dagrun_create_after` is in the past. | A row of `dag_run`, with its rows of `task_instance`. Then it sets the run to `running`. |
# | 2. Schedule tasks | Tasks whose upstream tasks are done. It examines 20 runs in each loop (`max_dagruns_per_loop_to_schedule`). | It sets the task to `scheduled`. When all the tasks have succeeded, it sets the run to `success`. |
# | 3. Queue tasks | `scheduled` tasks that every limit allows. | It sets the task to `queued`. |
# | 4. Read events | The executor's reports of tasks whose process has ended. | The log line `TaskInstance Finished`. If the task did not report its own end, this phase fails the try. |
# | 5. Run timers | Periodic work that is due. | The heartbeat in `job`. It also handles the tasks of dead schedulers and dead worker processes. |

# %% [markdown]
# ### The statements that enforce a pool
#
# The explanation above divides the scheduler's loop into five phases. Phase 3 enforces your pools, and Airflow calls it the *critical section*. The helper `print_critical_section` prints
# the statements of that phase from your run, without the long lists of columns.

# %%
print_critical_section(statements)

# %% [markdown] folded=true
# In these statements, the scheduler:
#
# 1. tries to take a lock, and does not wait if another session has it;
# 2. locks the rows of the pools;
# 3. adds up the slots that are in use in each pool;
# 4. counts the active instances of each task in each run;
# 5. selects the 16 candidates with the highest priority (`max_tis_per_query`);
# 6. updates the candidates that fit within the limits.
#
# **A pool has no stored counter.** In every loop, the scheduler adds up the slots in use from the rows of the task instances.
# So a slot cannot leak: it is free as soon as its task's row has a final state.

# %% [markdown]
# The helper `print_last_phases` looks for the statements of phases 4 and 5, after the end of the task.

# %%
print_last_phases(statements)

# %% [markdown]
# ## 2. Another session holds the scheduler's lock
#
# The critical section begins with `pg_try_advisory_xact_lock(2)`. This takes an *advisory lock*: a Postgres lock that has only a number,
# and whose meaning the application chooses. For Airflow, lock 2 means "a scheduler is in the critical section".
#
# Any session can take this lock. If a scheduler freezes inside the critical section, its transaction stays open and keeps the lock.
# To simulate that, you will
# take the lock yourself, and then start a run.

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


# %% helper=true
# Helper: defines readings() and plot_the_lock(). Run it. You need not read it.
def readings():
    states = lab.sql("SELECT state FROM task_instance WHERE pool = 'api_inventory_shared'").state
    return {
        "running": (states == "running").sum(),
        "heartbeat age (s)": heartbeat_age(),
        "health": health(),
    }


def plot_the_lock(locked):
    released = lab.clock()
    free = lab.watch(readings, until=lambda r: r["running"] >= SLOTS, seconds=60)
    heartbeats = (locked["heartbeat age (s)"].diff() < 0).sum()
    print("the heartbeat continued under the lock:", heartbeats >= 2)
    lab.chart(
        pd.concat([locked, free, lab.watch(readings, seconds=1)]),
        title=f"Under the lock, {locked.running.max()} tasks ran "
        f"and the scheduler was {locked.health.iloc[-1]}",
        panels={
            "tasks": ["running"],
            "heartbeat age (s)": ["heartbeat age (s)"],
            "health": ["health"],
        },
        limits={"tasks": SLOTS},
        marks={"lock released": released},
    )


# %%
lab.predict("state_under_lock")
lab.predict("health_under_lock")

# %% [markdown]
# The helper `readings` reads the number of running tasks, the heartbeat age and the health endpoint. `plot_the_lock` continues
# those readings after the lock is released, and plots them. The query `LOCK_HOLDER` shows which session has the lock.

# %% anchor="healthy-and-stuck"
LOCK_HOLDER = """
    SELECT application_name, state FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND objid = 2 AND datname = current_database()"""

with lab.hold_lock("SELECT pg_advisory_xact_lock(2)"):
    run = lab.trigger("lookups")
    locked = lab.watch(readings, seconds=5)
    states = run.tries.state.fillna("none")
    print("the lock's holder:", lab.sql(LOCK_HOLDER).to_dict("records"))

print("the tasks under the lock:", states.value_counts().to_dict())
plot_the_lock(locked)
run.stop()
lab.explain("state_under_lock", ", ".join(sorted(set(states))))
lab.explain("health_under_lock", ", ".join(sorted(set(locked.health))))

# %% [markdown] explains="health_under_lock"
# In the plot, the heartbeat age drops at every heartbeat, with the lock and without it. The tasks start only after the lock is released.
# The limit of 30 seconds is the default of `scheduler_health_check_threshold`.
#
# When a scheduler does not get the lock, it assumes that another scheduler is queueing the tasks. It logs this at the `DEBUG` level,
# increments the metric `scheduler.critical_section_busy`, and continues with the next phase.
# **The health check shows that the loop runs. It does not show that tasks start.**
#
# At work, the symptom is many `scheduled` tasks while their pools have free slots. Run the query `LOCK_HOLDER`, and look for a
# session that is `idle in transaction`.
#
# To get an alert for every cause of this kind, use a *canary DAG*. This is a very small DAG that runs every few minutes.
# Alert when its run is late.

# %% [markdown]
# ## 3. Two schedulers, one pool
#
# A second scheduler needs no extra setting and no leader election. You start the same command against the same database.
# Each scheduler has its own executor and its own `parallelism`. Airflow's docs describe this in
# [Running More Than One Scheduler](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/scheduler.html#running-more-than-one-scheduler).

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


# %% helper=true
# Helper: defines queued_by() and run_until_both_have_queued(). Run it. You need not read it.
def queued_by(run):
    query = """
        SELECT DISTINCT split_part(job.hostname, '.', 1) AS scheduler
        FROM task_instance JOIN job ON job.id = queued_by_job_id WHERE run_id = %s ORDER BY 1"""
    return lab.sql(query, [run.tries.run_id[0]]).scheduler.tolist()


def run_until_both_have_queued(run):
    while run.in_flight and (len(run.calls) < 3 * SLOTS or len(queued_by(run)) < 2):
        run.step()


# %%
lab.predict("calls_with_two_schedulers")

# %% [markdown]
# Which scheduler queues a task depends on chance. So the helper `run_until_both_have_queued` lets the run continue until
# each scheduler has queued some tasks. `queued_by` lists the schedulers that did.

# %% anchor="two-schedulers"
lab.services.configure({"scheduler": WATCHFUL, "scheduler-2": WATCHFUL})
run = lab.trigger("many_lookups")
run_until_both_have_queued(run)

print("tasks were queued by:", queued_by(run))
print("most calls at once:  ", run.peak_concurrency)
run.stop()
lab.explain("calls_with_two_schedulers", run.peak_concurrency)

# %% [markdown] explains="calls_with_two_schedulers"
# The schedulers never communicate directly. They coordinate only through locks in the database.
#
# - In phases 1 and 2, they select rows with `SKIP LOCKED`. Each skips the rows that the other has locked, so they work in parallel.
# - In phase 3, they take turns because of the advisory lock.
#
# So a second scheduler adds capacity to phase 2, and none to phase 3. Its main benefit is high availability:
# scheduling continues when one scheduler dies.

# %% [markdown]
# ## 4. A scheduler dies
#
# This DAG has one task, with no retries. While the task's API call is in flight, you will kill the scheduler that started it.
# All the processes of that scheduler get SIGKILL, as if its machine had lost power. The other scheduler stays alive.

# %%
# %%dag day_export
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def day_export():
    @task(retries=0)
    def export():
        HttpHook("GET", "inventory_api").run("/exports/2026-03-02")

    export()


day_export()

# %% helper=true
# Helper: defines find_schedulers(), kill_and_plot(), search_log(). Run it. You need not read it.
TASK = "FROM task_instance WHERE dag_id = 'day_export' ORDER BY id DESC LIMIT 1"


def find_schedulers():
    """The scheduler that runs the task, and the other scheduler."""
    owner = value(f"SELECT split_part(hostname, '.', 1) {TASK}")
    [other] = {"scheduler", "scheduler-2"} - {owner}
    return owner, other


def kill_and_plot(scheduler, run):
    def read():
        return {
            "heartbeat age (s)": heartbeat_age(f"{scheduler}.%"),
            "the task's try": value(f"SELECT concat('try ', try_number) {TASK}"),
            "calls in flight": run.in_flight,
        }

    def has_reacted(reading):
        is_repeated = reading["the task's try"] != "try 1" and reading["calls in flight"]
        return is_repeated or run.state != "running"

    alive = lab.watch(read, seconds=1)
    killed = lab.clock()
    lab.services.kill(scheduler)
    dead = lab.watch(read, until=has_reacted, seconds=SILENCE + 120)
    latest = dead["the task's try"].iloc[-1]
    lab.chart(
        pd.concat([alive, dead, lab.watch(read, seconds=1)]),
        title=f"{dead.index[-1] - killed:.0f} s after the kill, the task was on {latest}",
        limits={"heartbeat age (s)": SILENCE},
        marks={"scheduler killed": killed},
    )


def search_log(scheduler):
    lines = pd.Series(lab.logs(scheduler).splitlines())
    pattern = r"(Marked \d+ SchedulerJob instances as failed|Reset the following .*?:)"
    print(*lines.str.extract(pattern)[0].dropna().tail(2), sep="\n")


# %%
lab.predict("after_the_kill")

# %% [markdown]
# The helper `find_schedulers` says which scheduler runs the task. `kill_and_plot` kills that scheduler, and plots its
# heartbeat age and the task until Airflow reacts.

# %% anchor="runs-twice"
lab.services.configure({"scheduler": WATCHFUL, "scheduler-2": WATCHFUL})
run = lab.trigger("day_export")
owner, other = find_schedulers()
kill_and_plot(owner, run)
run.wait()

print("calls that the API received:", len(run.calls))
print(run.tries[["task_id", "try_number", "state"]].to_string(index=False))
lab.explain("after_the_kill", f"run: {run.state}, tries: {len(run.tries)}")

# %% [markdown] explains="after_the_kill"
# In the plot, the call ends at the kill. But the task's row in the database still says try 1 and `running`, although the task has no process. Nothing
# happens until the dead scheduler's heartbeat age passes the dashed line, which is `scheduler_health_check_threshold`.
#
# Then the other scheduler does this, in `airflow.jobs.scheduler_job_runner:SchedulerJobRunner.adopt_or_reset_orphaned_tasks`:
#
# 1. It marks the dead scheduler's job as failed. The unfinished tasks that this job queued are now *orphans*.
# 2. It asks its own executor to *adopt* the orphans, which means to take responsibility for their processes.
# 3. The LocalExecutor cannot reach the processes of another machine. So the scheduler *resets* the task: it records the lost try as
#    `failed`, and clears the task's state. The task is then scheduled again.
#
# A reset does not check `retries`, and it calls no callback. If the task does have retries, the reset uses one of them.
#
# This explains the incident. Monday's revenue was doubled, in a run that succeeded. The task had `retries=0`, because its author wanted it never to run twice.
# The first try had already stored the revenue when its machine
# stopped, and the second try stored it again. **Airflow runs a task at least once, not exactly once.**
#
# A single scheduler has the same problem. After a crash or a forced stop, the new scheduler resets the tasks of the old one.
#
# By default, a scheduler counts as dead at a heartbeat age of 30 seconds. But the check for orphans runs only at start-up, and
# then every 300 seconds. So a task with no process can stay `running` for 30 + 300 seconds, which is five and a half minutes. This figure is calculated, not measured.

# %% [markdown]
# ### Find it with Airflow's own tools
#
# At work, you do not see a scheduler die. You find the evidence later, in three places. The next cell shows the address of the UI.
#
# 1. Open **Browse → Jobs**. For each `SchedulerJob`, read **State**, **Hostname** and **Latest Heartbeat**.
#    In the REST API, this list is `GET /api/v2/jobs`.
# 2. Open the run of `day_export`, then the task `export`, then **Details**. Compare the task's **Hostname** and **Start Date**
#    with those jobs.
# 3. Search the log of each live scheduler for `SchedulerJob instances` and for `orphaned TaskInstances`. The helper `search_log` does this.

# %%
lab.ui()

# %% anchor="orphan-log-lines"
search_log(other)

# %% [markdown] folded=true
# On the Jobs page, find the failed `SchedulerJob` with the most recent heartbeat. That heartbeat tells you approximately when the scheduler died.
# An older failed job is a scheduler that the lab replaced when it changed the settings.
#
# ![The Jobs page of Airflow's UI lists two failed scheduler jobs and one running scheduler job, with their hostnames and
# latest heartbeats.](../lessons/10_scheduler/images/jobs.png)
#
# The task's **Details** tab has **Task Tries** 1 and 2. Select each try, and read its hostname. Try 1 ran on the host of the failed job, and try 2 ran on the other host.
#
# The two log lines confirm the cause. In the full log, the second line is followed by the list of the tasks that were reset.
# Check the output of every task in that list.
#
# While a task is still waiting, [dag-triage](../triage/README.md) can also help. It reports the cause `scheduler` if no scheduler sends heartbeats.

# %% [markdown]
# ## Exercise: close the day
#
# To *close* a day is to store its final revenue. The DAG `close_day` stores one day's revenue in the table `day_totals`. The table has the columns `day` and `revenue`, and it has no key.
# The DAG then asks the inventory API to export that day.
#
# The check starts three runs. The first closes one day normally. The second closes another day, and the check kills the scheduler during this run.
# The third closes that second day again. **Change the DAG so that:**
#
# - **each day ends with one row,** which has the correct revenue;
# - **each day is still exported.** The check does not limit the number of exports.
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
# The starter fails the check:

# %% proof="safe_to_repeat"
lab.check("safe_to_repeat", force=True)

# %% [markdown] answer="safe_to_repeat"
# Make the task *idempotent*: a second run must leave the same result as the first. Delete the day's row and insert the new row
# in one transaction. After a kill, the table then has either the old row or the new row. Retries are now safe too, so the answer allows two.
#
# This is safe to repeat, but it is not safe when two runs overlap. Lab 04, section 6, shows how the same two statements then create duplicate rows.
# In production, add a unique key on `day`, and use an upsert (`INSERT … ON CONFLICT`). An upsert is safe in both cases.

# %% answer="safe_to_repeat"
# %%dag close_day
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task

REMOVE = "DELETE FROM day_totals WHERE day = %(day)s"
ADD = "INSERT INTO day_totals SELECT day, sum(amount) FROM sales WHERE day = %(day)s GROUP BY day"


@dag(params={"day": "2026-03-02"})
def close_day():
    @task(retries=2)
    def close(params):
        PostgresHook("analytics").run([REMOVE, ADD], parameters={"day": params["day"]})
        HttpHook("GET", "inventory_api").run(f"/exports/{params['day']}")

    close()


close_day()

# %% passes="safe_to_repeat"
lab.check("safe_to_repeat")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("safe_to_repeat")
# lab.sql("SELECT * FROM day_totals", database="analytics")
# lab.solution("safe_to_repeat")

# %% [markdown]
# This is the end of the core. If you stop here, first read **Take to production** at the end of the lab.
#
# # Going further
#
# ## 5. How often does the loop run?
#
# You can measure this in the database. Each loop writes the time to the column `last_scheduling_decision` of the runs that it examines. Each heartbeat writes to the table `job`.
# The course normally shortens one of the scheduler's timers. `DEFAULT_TIMERS` restores that timer's default.

# %% helper=true
# Helper: defines DEFAULT_TIMERS, ages(), plot_ages() and loop_gap(). Run it. You need not read it.
DEFAULT_TIMERS = {"scheduler.scheduler_idle_sleep_time": 1}


def loop_age():
    age = "date_part('epoch', now() - max(last_scheduling_decision))"
    return value(f"SELECT {age} FROM dag_run WHERE state = 'running'")


def ages():
    return {"the last heartbeat": heartbeat_age(), "the last loop": loop_age()}


def loop_gap(table):
    """The median of the ages that were read just before a new loop."""
    age = table["the last loop"]
    return age[age.diff(-1) > 0].median()


def plot_ages(table):
    heartbeats, loops = (table.diff() < 0).sum()
    print("there were more loops than heartbeats:", loops > heartbeats)
    print("every gap between loops was under 3 s:", table["the last loop"].max() < 3)
    seconds = table.index[-1] - table.index[0]
    title = f"Counted in {seconds:.0f} s: loops {loops}, heartbeats {heartbeats}"
    lab.chart(table, title=title, panels={"seconds since": list(table)})


# %%
lab.services.configure({"scheduler": DEFAULT_TIMERS})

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

# %%
lab.predict("time_between_loops")

# %% [markdown]
# The helper `ages` reads the time since the last heartbeat, and the time since the last loop. `plot_ages` plots those readings, and
# `loop_gap` calculates the median time between two loops.

# %% anchor="loop-and-heartbeat"
run = lab.trigger("long_call")
measured = lab.watch(ages, seconds=7, every=0.05)
run.stop()

plot_ages(measured)
lab.explain("time_between_loops", loop_gap(measured))

# %% [markdown] explains="time_between_loops"
# Each drop of the lower line is one loop. The loop has no fixed interval. If it has queued a task or received an event, the next loop starts immediately.
#
# Many articles describe `scheduler_heartbeat_sec` as the time between two loops. That is wrong. The heartbeat is only one step of the loop, and the
# loop skips that step until 5 seconds have passed. So a lower `scheduler_heartbeat_sec`
# does not start any task sooner. And one long loop, as in lab 08, also delays the heartbeat.
#
# The upper line is the heartbeat age. It varies between about 5 and 11 seconds, not between 0 and 5. In Airflow 3.3.2,
# `airflow.jobs.job:Job.heartbeat` saves its row first, and updates the time in memory afterwards. So the table `job` always has the time of the previous heartbeat.
#
# A threshold for the heartbeat age must therefore be well above **twice** the heartbeat interval.

# %% [markdown]
# ### One slow loop
#
# People often say that a loop must take less time than the heartbeat interval. To test it, the next experiment locks the table
# of pools while a task is running. The loop then waits for that table for more than 6 seconds. The helper `loop_age` gives the time since the last loop, and
# `health` reads the health endpoint.

# %%
lab.predict("slow_loop")

# %% anchor="loop-longer-than-heartbeat"
run = lab.trigger("long_call")
with lab.hold_lock("LOCK TABLE slot_pool IN EXCLUSIVE MODE"):
    slow = lab.watch(
        lambda: {"loop age": loop_age(), "health": health()}, until=lambda r: r["loop age"] > 6
    )
run.wait()

print("health during the slow loop:", sorted(set(slow.health)))
print("the task's tries:", run.tries.state.tolist())
lab.explain("slow_loop", f"{slow.health.iloc[-1]}, tries: {len(run.tries)}")

# %% [markdown] explains="slow_loop"
# A slow loop delays every task that is waiting to start, so lab 12 has a warning for it. But the limit that matters is
# `scheduler_health_check_threshold`, which is 30 seconds by default. Above that heartbeat age, Airflow reports the scheduler as unhealthy, and another
# scheduler can treat its tasks as orphans.
#
# The heartbeat age can reach the length of two loops, so keep each loop shorter than half of that threshold.

# %% [markdown]
# ## 6. A run that an asset starts
#
# An *asset* is a name for some data. The task in `publish` declares that it updates an asset. Each time that the task succeeds, Airflow records an
# *asset event*. The DAG `consume` is scheduled on that asset. See
# [Asset-Aware Scheduling](https://airflow.apache.org/docs/apache-airflow/stable/authoring-and-scheduling/asset-scheduling.html).

# %%
# %%dag publish
from airflow.sdk import DAG, Asset, task

stock = Asset("stock_levels")

with DAG("publish"):
    task(lambda: None, task_id="write", outlets=[stock])()

with DAG("consume", schedule=[stock]):
    task(lambda: None, task_id="read")()


# %% helper=true
# Helper: defines run_both(), asset_writes() and last_insert_by(). Run it. You need not read it.
def run_both():
    query = "SELECT count(*) FROM dag_run WHERE dag_id = 'consume' AND state = 'success'"
    earlier = value(query)
    lab.run("publish")
    lab.watch(lambda: {"runs": value(query)}, until=lambda r: r["runs"] > earlier)


def asset_writes(statements):
    about_assets = "table.str.contains('asset_event|asset_dag_run_queue')"
    new_runs = "table == 'dag_run' and verb == 'INSERT'"
    return writes(statements).query(f"{about_assets} or ({new_runs})").drop(columns="state")


def last_insert_by(changes, table):
    return "".join(changes[(changes.table == table) & (changes.verb == "INSERT")].by.tail(1))


# %%
lab.predict("event_writer")
lab.predict("run_creator")

# %% [markdown]
# The helper `run_both` runs `publish`, and waits for the run of `consume`. `asset_writes` keeps the statements about assets and new runs, and
# `last_insert_by` names the service that last inserted a row into a table.

# %% anchor="asset-run"
with lab.record_sql() as statements:
    run_both()

changes = asset_writes(statements)
print("the run's type:", value("SELECT max(run_type) FROM dag_run WHERE dag_id = 'consume'"))
print(changes.to_string(index=False))
lab.explain("event_writer", last_insert_by(changes, "asset_event"))
lab.explain("run_creator", last_insert_by(changes, "dag_run"))

# %% [markdown] explains="run_creator"
# The first row of the output is your own trigger of `publish`. The API server creates a manual run without the scheduler.
#
# The table `asset_dag_run_queue` passes the work from the API server to the scheduler. It has at most one row for each pair of an asset and a
# consuming DAG. So **ten events between two loops create only one run**. All the events that arrive while the consuming DAG is at its
# `max_active_runs` also share one run.
#
# The table `dagrun_asset_event` records which events belong to a run. In a task, read them from `triggering_asset_events`.
# Never assume that each event has its own run.

# %% [markdown] folded=true
# # Take to production
#
# - **Make every task idempotent.** `retries=0` does not mean "at most once". Two tries can also overlap, so protect each write with a unique key (lab 04, section 6).
# - **Run two schedulers,** on different machines. A pool's limit applies to both together. `parallelism` applies to each scheduler separately.
# - **Do not rely only on the [health check](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/logging-monitoring/check-health.html).**
#   Add a canary DAG, and the alerts of lab 12.
# - **Let Postgres end a frozen session,** so that the session cannot keep the lock of the critical section.
#   - `idle_in_transaction_session_timeout` ends a session that sends no statement for that long inside a transaction. Until then, scheduling can stay stopped.
#   - This setting does not limit the length of a transaction. A long expansion of a mapped task (lab 08) keeps sending statements, so Postgres does not end it.
#   - The limit on the length is `transaction_timeout`, in PostgreSQL 17 and later. If you set it, allow enough time for your longest expansion.
# - **Check for orphans more often than every five minutes.** But keep `scheduler_health_check_threshold` above twice the time of your slowest loop. If a live scheduler
#   counts as dead, its tasks are reset.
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
# **How this lab differs from your installation.**
#
# - The timers were short.
# - The task died together with its scheduler. If only the scheduler's own process dies, the first try can still be running when the second try starts.
# - With Celery or Kubernetes, tasks run outside the scheduler, and another scheduler can adopt them. Lab 11 shows this with Celery.
# - On MySQL, the critical section has no advisory lock. It uses only the locks on the rows of the pools.
#
# **On Airflow 2,** the task's own process writes `running` and `success`, as lab 13 shows. Assets are called datasets there.

# %% [markdown]
# The last cell restores the course's normal services.

# %%
lab.services.configure({})
