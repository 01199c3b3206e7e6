# %% [markdown]
# # 11 · Stuck in queued
#
# **Wednesday, 06:20.** Last month Copperpot became too large for one machine, and moved its tasks to Celery. This morning you get an alert:
# some tasks have been `queued` for 20 minutes. They have no log. The machines that should run them are idle.
#
# With the **CeleryExecutor**, the scheduler does not start tasks itself. These are the new parts:
#
# - A **broker** stores messages. Here the broker is Redis. The executor sends one message for each task.
# - A **queue** is a named list of messages in the broker.
# - A **Celery worker** is a service, on any machine, that takes messages from queues and runs their tasks. It has several
#   *worker processes*, and each runs one task at a time. `worker_concurrency` sets the number of worker processes.
#
# So a task can wait between `queued` and `running`. And a Celery worker can die while the scheduler is alive.
# In this lab the executor, Redis and two Celery workers are all real.
#
# **Core: 40 minutes.** You will:
#
# - find where a task waits, and which limit keeps it there;
# - send tasks to a queue that no Celery worker serves, and investigate with Airflow's UI and CLI;
# - kill a task's process and then a Celery worker, and compare the evidence;
# - fix a task so that it succeeds after a kill.
#
# **Going further: 5 minutes.** Kill the scheduler while a Celery worker runs a task.

# %% tags=["parameters"]
CONCURRENCY = 4  # worker_concurrency of each Celery worker. Default: 16.
PARALLELISM = 10  # the scheduler's parallelism. Default: 32.

# %%
import labkit

lab = labkit.start("queued")

CELERY = {"core.executor": "CeleryExecutor", "core.parallelism": PARALLELISM}
WORKERS = {
    "worker-1": {"celery.worker_concurrency": CONCURRENCY},
    "worker-2": {"celery.worker_concurrency": CONCURRENCY, "queues": "default,reports"},
}
# Short timeouts for sections 3 and 4, so that you wait seconds and not minutes.
IMPATIENT = {
    "scheduler.task_queued_timeout": 5,  # default: 600
    "scheduler.task_queued_timeout_check_interval": 0.5,  # default: 120
    "scheduler.task_instance_heartbeat_timeout": 10,  # default: 300
    "scheduler.task_instance_heartbeat_timeout_detection_interval": 1,  # default: 10
}

# %% helper=true
# Helper: defines functions that start Celery and read its state. Run it. You need not read it.
import pandas as pd
from IPython.display import display

QUEUE_LINES = "Task stuck in queued.*?requeue|Task requeue attempts.*?failed"
WORKER_LINES = "Detected a task instance without a heartbeat"


def use_celery(*, workers=("worker-1", "worker-2"), scheduler=None):
    chosen = {name: WORKERS[name] for name in workers}
    lab.services.configure({"scheduler": CELERY | (scheduler or {}), "redis": {}, **chosen})


def states(run):
    latest = run.tries.groupby(["dag_id", "task_id", "map_index"]).state.last()
    return {state: int((latest == state).sum()) for state in ("running", "queued", "scheduled")}


def running_tasks():
    return lab.sql("""SELECT split_part(hostname, '.', 1) AS worker, pid FROM task_instance
                      WHERE state = 'running' ORDER BY worker""")


def audit_log(run):
    """The UI's Audit Log for the run's tasks. For a mapped task, only its first instance."""
    query = """SELECT task_id, try_number, event FROM log
               WHERE run_id = %s AND task_id IS NOT NULL AND map_index < 1 ORDER BY dttm"""
    return lab.sql(query, [run.tries.run_id[0]])


def search_scheduler_log(run, pattern):
    """Prints the matching part of each log line about this run."""
    lines = pd.Series(lab.logs("scheduler").splitlines())
    ours = lines[lines.str.contains(run.tries.run_id[0], regex=False)]
    print(*ours.str.extract(f"({pattern})")[0].dropna().unique(), sep="\n")


# %% [markdown]
# ## 1. Where do the tasks wait?
#
# The first experiment has one Celery worker with 4 worker processes, and a scheduler with a low `parallelism`. It runs these twelve tasks.

# %%
# %%dag twelve_lookups
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def twelve_lookups():
    @task
    def look_up(sku):
        HttpHook("GET", "inventory_api").run(f"/stock/{sku}")

    look_up.expand(sku=[f"CP-{1000 + n}" for n in range(12)])


twelve_lookups()

# %%
lab.predict("queued_tasks")

# %% [markdown]
# The helper `use_celery` starts Redis and the Celery workers, and restarts the scheduler with the CeleryExecutor. This takes about 15 seconds.
# The helper `states` counts a run's tasks in each state. After `lab.trigger`, the gate holds the API calls, so no task ends.

# %% anchor="scheduled-or-queued"
use_celery(workers=["worker-1"])
run = lab.trigger("twelve_lookups")

print(states(run))
print("messages in Redis:", lab.services.queue_lengths())
display(lab.why(run))
lab.explain("queued_tasks", states(run)["queued"])

# %% [markdown] explains="queued_tasks"
# Each queued task is one message in Redis. At work, the Redis command `LLEN default` counts the messages in the queue `default`.
#
# The CeleryExecutor counts every task that it has sent and that has not ended.
# In lab 01, the LocalExecutor did not count its tasks in this way, so the scheduler queued more tasks than `parallelism`.

# %% [markdown]
# ### Add a second Celery worker
#
# The run is still active. Now you start a second Celery worker. To repeat this experiment, first run the previous code cell again.


# %% helper=true
# Helper: defines add_worker_and_plot(). Run it. You need not read it.
def add_worker_and_plot(run):
    def read():
        return states(run)

    before = lab.watch(read, seconds=1)
    added = lab.clock()
    use_celery()
    ready = lab.clock()
    after = lab.watch(read, until=lambda r: r["running"] >= 2 * CONCURRENCY or not r["queued"])
    run.settle()
    table = pd.concat([before, after, lab.watch(read, seconds=2)])
    changes = (f"{name} {table[name].iloc[0]} → {table[name].iloc[-1]}" for name in table)
    lab.chart(
        table,
        title=f"With a second Celery worker: {', '.join(changes)}",
        panels={"tasks": list(table)},
        marks={"worker-2 is started": added, "ready": ready},
    )


# %%
lab.predict("with_a_second_worker")

# %% [markdown]
# The helper `add_worker_and_plot` starts worker-2, and plots the states of the tasks until they stop changing.

# %% anchor="second-worker"
add_worker_and_plot(run)
counts = states(run)
run.stop()

print(counts)
lab.explain("with_a_second_worker", counts["scheduled"])

# %% [markdown] explains="with_a_second_worker"
# In the plot, the `queued` line falls by as much as the `running` line rises. The `scheduled` line does not change.
# The diagram shows why: each limit applies at a different step.
#
# ![A task goes from the scheduler to the executor, to a queue in the broker, and to a Celery worker, which reports to the API server.
# The task is scheduled until pools, DAG limits and parallelism allow it. It is queued until a Celery worker has a free worker process.
# Then it is running.](../lessons/11_queued/images/celery_path.svg)
#
# Read the diagram from left to right. The top row is the path of one task. The coloured bar is the task's state at each step, and
# the box below each step names the limit there. So the state tells you where to look:
#
# | State | Meaning | Possible causes | Where to look |
# |---|---|---|---|
# | `scheduled` | The scheduler has not queued the task. | A pool, a limit of the DAG or the task, or `parallelism`. | Airflow's settings. |
# | `queued` | The scheduler has queued the task, and no Celery worker has started it. | `worker_concurrency`, or no Celery worker at all. | The broker and the Celery workers. |
#
# The number of running tasks cannot exceed either of these two values:
#
# - `parallelism` × the number of schedulers;
# - the sum of `worker_concurrency` over all the Celery workers.
#
# If the first value is smaller, more Celery workers do not help. If the first value is much larger, the backlog waits in the broker.
# Tasks that wait there can reach `task_queued_timeout` (section 3), although nothing is broken.

# %% [markdown]
# ## 2. One pool, two Celery workers
#
# A Celery worker knows nothing about pools, and it does not coordinate its tasks with other Celery workers.
# This experiment has two Celery workers, and a pool that protects the inventory API.

# %%
use_celery()
lab.pools.set("api_inventory_shared", 6)

# %%
# %%dag pooled_lookups
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def pooled_lookups():
    @task(pool="api_inventory_shared")
    def look_up(sku):
        HttpHook("GET", "inventory_api").run(f"/stock/{sku}")

    look_up.expand(sku=[f"CP-{1000 + n}" for n in range(12)])


pooled_lookups()

# %%
lab.predict("calls_with_two_workers")

# %% [markdown]
# The helper `running_tasks` lists the Celery worker and the process id of each running task.

# %% anchor="pool-across-workers"
run = lab.trigger("pooled_lookups")
print("busy Celery workers:", running_tasks().worker.unique().tolist())
run.wait()

print("most calls at once:", run.peak_concurrency)
run.timeline(limit="api_inventory_shared")
lab.explain("calls_with_two_workers", run.peak_concurrency)

# %% [markdown] explains="calls_with_two_workers"
# In the timeline, the other lookups wait in `scheduled`. They do not reach the broker until the pool has a free slot. So a pool works with any
# executor, and with any number of machines.
#
# Use `worker_concurrency` to protect the memory of a Celery worker. Use a pool to protect the API.

# %% [markdown]
# ## 3. A queue with no Celery worker
#
# A task's argument `queue` says which queue gets the task's message. Each Celery worker is started with a list of queues.
# It *serves* those queues: it takes messages only from them. Here worker-1 serves `default`, and worker-2 serves `default` and `reports`. See
# [Queues](https://airflow.apache.org/docs/apache-airflow-providers-celery/stable/celery_executor.html#queues) in the docs of the Celery provider.
#
# Airflow does not check that any Celery worker serves a task's queue. The author of this DAG wrote `report` in place of `reports`.
#
# The scheduler acts on a task that has been `queued` for longer than `task_queued_timeout`. The settings in `IMPATIENT` reduce this timeout to 5 seconds.

# %%
use_celery(scheduler=IMPATIENT)
lab.pools.set("api_inventory_shared", 2)

# %%
# %%dag misrouted
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(default_args={"pool": "api_inventory_shared", "retries": 3})
def misrouted():
    @task(queue="report", priority_weight=10)
    def export(day):
        HttpHook("GET", "inventory_api").run(f"/exports/{day}")

    @task
    def look_up():
        HttpHook("GET", "inventory_api").run("/stock/CP-1001")

    export.expand(day=["2026-03-01", "2026-03-02"])
    look_up()


misrouted()


# %% helper=true
# Helper: defines follow_and_plot(). Run it. You need not read it.
def follow_and_plot(run):
    def read():
        latest = run.tries.groupby("task_id").state.last()
        return {
            "export": latest.get("export"),
            "look_up": latest.get("look_up"),
            "slots in use": lab.pools.table().occupied_slots["api_inventory_shared"],
        }

    def is_over(reading):
        if reading["export"] == "failed":
            return reading["look_up"] in ("running", "success", "failed")
        return reading["export"] in ("running", "success")

    readings = lab.watch(read, until=is_over, every=0.1)
    run.wait()
    table = pd.concat([readings, lab.watch(read, seconds=1)])
    lab.chart(
        table,
        title=f"At first, look_up was {table.look_up.iloc[0]}. "
        f"The exports ended as {table.export.iloc[-1]}",
        panels={"tasks": ["export", "look_up"], "slots in use": ["slots in use"]},
        limits={"slots in use": lab.pools.table().slots["api_inventory_shared"]},
    )
    return table


# %%
lab.predict("state_of_look_up")
lab.predict("tries_of_an_export")

# %% [markdown]
# The helper `follow_and_plot` reads the states of the tasks and the use of the pool until the run ends. It plots these readings and returns them.

# %% anchor="unserved-queue"
run = lab.trigger("misrouted")
display(lab.why(run))
readings = follow_and_plot(run)

lab.explain("state_of_look_up", readings.look_up.iloc[0])
lab.explain("tries_of_an_export", run.tries.query("task_id == 'export'").try_number.max())

# %% [markdown] explains="tries_of_an_export"
# This explains the incident: the Celery workers were idle because none of them served the tasks' queue.
#
# In the plot, the pool is full although no task is running. Each queued task also counts against `parallelism`.
# So a misspelled queue in one DAG can cause starvation: the tasks of other DAGs get no slots.
#
# At each timeout, the scheduler calls `airflow.jobs.scheduler_job_runner:SchedulerJobRunner._maybe_requeue_stuck_ti`:
#
# - The first two times, it sets the task back to `scheduled`, and the task is queued again. This helps if the broker has lost the message.
#   The pool slot is free for a moment, which your plot may show. But the exports have the higher priority, so they get the slots again.
# - The third time, it sets the task to `failed`. The task has no log, because no process ever ran it.
#
# With the default timeout of 10 minutes, checked every 2 minutes, the three timeouts take 30 to 36 minutes. This figure is calculated, not measured.
#
# The timeout cannot distinguish a missing Celery worker from a normal backlog. A task that waits that long for busy Celery workers fails in the same way.

# %% [markdown]
# ### Find it with Airflow's own tools
#
# At work you have no `lab.why`. Use these three steps for a task that is `queued` for a long time. The next cell shows the address of the UI.

# %%
lab.ui()

# %% [markdown]
# **Step 1. Find the task's queue.** Open the run of `misrouted`. Choose the task `export`, then one of its instances, then **Details**. Scroll down to the field **Queue**.

# %% [markdown] folded=true
# The queue is `report`. The field **Hostname** is empty, because no Celery worker ever started the task.
#
# ![The Details tab of an instance of export in Airflow's UI. The field Queue has the value report.](../lessons/11_queued/images/task_queue.png)

# %% [markdown]
# **Step 2. List the queues that the Celery workers serve.** The command asks each Celery worker through the broker, and waits one second for the answers.
# On a very busy machine an answer can be late, so repeat the command if a Celery worker is missing.

# %% tags=["nbval-ignore-output"]
print(lab.cli("airflow celery list-workers --output plain", settings=CELERY))

# %% [markdown]
# If the task's queue is not in this list, no Celery worker can start the task. If it is in the list, check whether those Celery workers are busy.
# [dag-triage](../triage/README.md) makes this comparison for every waiting task. Give dag-triage one `--worker` option for each Celery worker.
#
# **Step 3. Read what the scheduler did.** Open the run's **Audit Log** tab, and search the scheduler's log for the run's id. The helpers `audit_log` and
# `search_scheduler_log` print the important parts of both. `QUEUE_LINES` is the pattern of the log lines to print.

# %% anchor="stuck-in-queued"
search_scheduler_log(run, QUEUE_LINES)
audit_log(run).query("task_id == 'export'").reset_index(drop=True)

# %% [markdown] folded=true
# Each `stuck in queued reschedule` is one timeout, after which the task was queued again. The event `stuck in queued tries exceeded` is the failure.
# When a failed task has no log, look for these events first. The UI shows the newest event at the top.
#
# ![The Audit Log tab of the run lists the events stuck in queued reschedule and stuck in queued tries
# exceeded.](../lessons/11_queued/images/audit_log.png)

# %% [markdown]
# ## 4. A process dies, and a Celery worker dies
#
# A worker process acts as the *supervisor* of its task. It starts a child process for your code, and it regularly sends the task's heartbeat to the API server.
# The task's *heartbeat age* is the time since the last of those heartbeats. The scheduler's limit for this age is
# `task_instance_heartbeat_timeout`, which is 10 seconds here.
#
# You will run this DAG twice, and kill something different each time. Its task has one retry.

# %%
# %%dag day_export
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def day_export():
    @task(retries=1, retry_delay=timedelta(0))
    def export():
        HttpHook("GET", "inventory_api").run("/exports/2026-03-01")

    export()


day_export()

# %% helper=true
# Helper: defines functions that follow a task after a kill. Run it. You need not read it.
TASK_ROW = """
    SELECT concat('try ', try_number) AS try, state,
           date_part('epoch', now() - last_heartbeat_at) AS "heartbeat age (s)"
    FROM task_instance WHERE run_id = %s"""


def watch_task(run, **options):
    run_id = run.tries.run_id[0]
    return lab.watch(lambda: lab.sql(TASK_ROW, [run_id]).iloc[0], **options)


def watch_after_the_kill(run, before):
    def has_reacted(reading):
        is_retried = reading["try"] != "try 1" and run.in_flight
        return is_retried or reading["state"] in ("failed", "success")

    return pd.concat([before, watch_task(run, until=has_reacted)])


def highest_age(readings):
    """The highest heartbeat age at which try 1 still had the state `running`."""
    first_try = readings[(readings["try"] == "try 1") & (readings.state == "running")]
    return first_try["heartbeat age (s)"].max()


def plot_task(run, readings, killed):
    lab.chart(
        pd.concat([readings, watch_task(run, seconds=1)]),
        title=f"Try 1 had the state running up to a heartbeat age of {highest_age(readings):.0f} s",
        panels={"the task's row": ["try", "state"], "heartbeat age (s)": ["heartbeat age (s)"]},
        limits={"heartbeat age (s)": IMPATIENT["scheduler.task_instance_heartbeat_timeout"]},
        marks={"Celery worker killed": killed},
    )


def last_log_line(run):
    path = f"/dags/day_export/dagRuns/{run.tries.run_id[0]}/taskInstances/export/logs/1"
    return lab.rest("GET", path).json()["content"][-1]["event"].partition(" For more")[0]


# %% [markdown]
# ### Kill the task's process
#
# First, send SIGKILL to the process that runs your code. The Linux kernel does this when a machine is out of memory.

# %%
lab.predict("process_killed")

# %% [markdown]
# The helpers `watch_task` and `watch_after_the_kill` read the task's row until Airflow reacts. `highest_age` gives the highest heartbeat age at which
# try 1 still had the state `running`. `last_log_line` reads the end of that try's log through the REST API.

# %% anchor="killed-process"
use_celery(scheduler=IMPATIENT)
run = lab.trigger("day_export")
[(worker, pid)] = running_tasks().to_numpy()

before = watch_task(run, seconds=0.5)
lab.services.kill_process(worker, pid)
readings = watch_after_the_kill(run, before)
run.wait()

print("the log of try 1 ends with:", last_log_line(run))
print("heartbeat timeouts:", (audit_log(run).event == "heartbeat timeout").sum())
print(run.tries[["try_number", "state"]].to_string(index=False))
lab.explain("process_killed", highest_age(readings))

# %% [markdown] explains="process_killed"
# The supervisor also wrote the last line of the task's log. The Celery worker's own log has `exit_code=-9`, where 9 is the number of SIGKILL.
#
# A process cannot catch SIGKILL. So none of your `except` or `finally` blocks ran. See
# [Troubleshooting](https://airflow.apache.org/docs/apache-airflow/stable/troubleshooting.html) in Airflow's docs.

# %% [markdown]
# ### Kill the Celery worker
#
# Now kill all the processes of the Celery worker, as if its machine had lost power.

# %%
lab.predict("worker_killed")

# %% [markdown]
# The helper `plot_task` plots the readings of the task's row. `WORKER_LINES` is the pattern to search for in the scheduler's log.

# %% anchor="dead-worker"
use_celery(scheduler=IMPATIENT)
run = lab.trigger("day_export")
[(worker, pid)] = running_tasks().to_numpy()

before, killed = watch_task(run, seconds=1), lab.clock()
lab.services.kill(worker)
print("just after the kill:", run.tries.state.tolist(), lab.why(run).limit.tolist())
readings = watch_after_the_kill(run, before)
plot_task(run, readings, killed)
run.wait()

search_scheduler_log(run, WORKER_LINES)
print(audit_log(run).to_string(index=False))
lab.explain("worker_killed", highest_age(readings))

# %% [markdown] explains="worker_killed"
# In the plot, the task's row says `running` until the heartbeat age passes the dashed line. A task that has the state `running` but no process is called a
# **zombie**. The name comes from Airflow 2, and people still use it. Airflow 3's docs call this a
# [task instance heartbeat timeout](https://airflow.apache.org/docs/apache-airflow/stable/core-concepts/tasks.html#task-instance-heartbeat-timeout).
#
# `airflow.jobs.scheduler_job_runner:SchedulerJobRunner._find_task_instances_without_heartbeats` finds zombies. By default the timeout is five minutes, and
# the task keeps its slots for all that time. The task's own output stops with no error.
#
# In the audit log, `state mismatch` is a result of the heartbeat timeout. It is not a second fault. Its full text is a message that many people search for:
# `Executor … reported that the task instance … finished with state failed, but the task instance's state attribute is running`.
#
# | What died | Who detects it | Delay, by default | What happens to the try | Does it use a retry? |
# |---|---|---|---|---|
# | The task's process | Its supervisor | None | It fails. | Yes. |
# | The Celery worker. The task is a **zombie**. | The scheduler that queued the task | 5 minutes | It fails. | Yes. |
# | A scheduler with the LocalExecutor (lab 10). The task is an **orphan**. | Any scheduler | Up to 5½ minutes | It is reset, and a new try starts. | Yes, if the task has one. But the new try starts even if it has none. |

# %% [markdown]
# ## Exercise: deliver the monthly report
#
# The monthly report needs more memory than worker-1 has. Even on worker-2, memory sometimes runs out, and Linux kills the task's process.
# The check kills the task's process once.
# **Change the DAG so that:**
#
# - **only worker-2 can get the task.** worker-2 serves the queues `default` and `reports`, and worker-1 serves `default`;
# - **the run succeeds.** After the kill, the task must not wait more than 10 seconds for its next try.

# %% starter="delivered"
# %%dag month_report
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"day": "2026-03-31"})
def month_report():
    @task(queue="Reports")
    def export(params):
        HttpHook("GET", "inventory_api").run(f"/exports/{params['day']}")

    export()


month_report()

# %% [markdown] proof="delivered"
# The starter fails the check:

# %% proof="delivered"
lab.check("delivered", force=True)

# %% [markdown] answer="delivered"
# The name of a queue is case-sensitive, so `Reports` must be `reports`. Your code cannot handle SIGKILL, so the task needs a retry.
# In production, use a `retry_delay` of some minutes, so that a Celery worker has time to restart.

# %% answer="delivered"
# %%dag month_report
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"day": "2026-03-31"})
def month_report():
    @task(queue="reports", retries=2, retry_delay=timedelta(seconds=1))
    def export(params):
        HttpHook("GET", "inventory_api").run(f"/exports/{params['day']}")

    export()


month_report()

# %% passes="delivered"
lab.check("delivered")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("delivered")
# lab.solution("delivered")

# %% [markdown]
# This is the end of the core. If you stop here, first read **Take to production** at the end of the lab.
#
# # Going further
#
# ## 5. The scheduler dies
#
# In lab 10 you killed a scheduler that used the LocalExecutor. Now repeat that experiment with Celery: kill the scheduler while a task is
# running, and start a new scheduler. With the settings in `WATCHFUL`, the new scheduler quickly detects that the old one is dead.

# %%
WATCHFUL = {
    "scheduler.scheduler_heartbeat_sec": 1,  # default: 5
    "scheduler.scheduler_health_check_threshold": 10,  # default: 30
    "scheduler.orphaned_tasks_check_interval": 1,  # default: 300
}
use_celery(scheduler=IMPATIENT)

# %%
# %%dag night_export
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def night_export():
    @task(retries=0)
    def export():
        HttpHook("GET", "inventory_api").run("/exports/2026-03-01")

    export()


night_export()


# %% helper=true
# Helper: defines scheduler_job() and wait_for_the_new_scheduler(). Run it. You need not read it.
def scheduler_job():
    query = "SELECT max(queued_by_job_id) AS job FROM task_instance WHERE state = 'running'"
    return lab.sql(query).job[0]


def wait_for_the_new_scheduler(old_job):
    lab.watch(lambda: {"job": scheduler_job()}, until=lambda r: r["job"] != old_job)
    lines = pd.Series(lab.logs("scheduler").splitlines())
    found = lines.str.extract("(Adopted the .*? executor|Reset the following .*?:)")[0]
    print(*found.dropna().tail(1))


# %%
lab.predict("tries_with_celery")

# %% [markdown]
# The helper `scheduler_job` gives the id of the scheduler job that queued the task. `wait_for_the_new_scheduler` waits until the task no longer
# belongs to that job, and prints what the new scheduler logged.

# %% anchor="adoption"
run = lab.trigger("night_export")
old_job = scheduler_job()

lab.services.kill("scheduler")
use_celery(scheduler=WATCHFUL)
wait_for_the_new_scheduler(old_job)
run.wait()

print("calls that the API received:", len(run.calls))
print(run.tries[["try_number", "state"]].to_string(index=False))
lab.explain("tries_with_celery", len(run.tries))

# %% [markdown] explains="tries_with_celery"
# The task sends its heartbeats to the API server, so it does not need a scheduler while it runs. Its row has Celery's id for the task, in the column `external_executor_id`.
# With that id, `airflow.providers.celery.executors.celery_executor:CeleryExecutor.try_adopt_task_instances` takes responsibility for the task.
# This is why you can redeploy a scheduler while tasks run on Celery, but not while they run on the LocalExecutor.
#
# So the table in section 4 gets one more row:
#
# | What died | Who detects it | Delay, by default | What happens to the try | Does it use a retry? |
# |---|---|---|---|---|
# | A scheduler with the CeleryExecutor. The task is an **orphan**. | Any scheduler | Up to 5½ minutes | It is adopted, and it continues. | No. |
#
# A scheduler looks for zombies and for stuck tasks only among the tasks that it has queued or adopted. So if a scheduler and a Celery worker die together,
# the zombie is found only after the adoption.

# %% [markdown] folded=true
# # Take to production
#
# - **Read the task's state first.** For `scheduled`, look at Airflow's limits. For `queued`, look at the broker and the Celery workers.
# - **Keep `parallelism` close to the number of tasks that the Celery workers can run.** A backlog then waits in `scheduled`, where priorities apply and there is no timeout.
#   If you add Celery workers automatically when the queue grows, use their maximum number in this calculation.
# - **Check the names of queues in CI.** Also alert on a queue that has messages and no Celery worker.
# - **Give every task a retry, and make it idempotent,** because any machine can fail. A Celery worker that has lost only its network can still be running a try when
#   the retry starts. So two tries must also be safe when they overlap (lab 04, section 6).
# - **Calculate `worker_concurrency` from memory.** Divide the memory of the Celery worker by the memory of its largest task. Send large tasks to a separate queue.
# - **Stop a Celery worker with SIGTERM, and give it enough time.** It then finishes its tasks, and takes no new ones.
# - **With Redis, set `visibility_timeout` higher than the duration of your longest task.** After that time, the broker gives the message to another Celery worker.
#   The default is one day.
#
# ```ini
# [core]
# executor = CeleryExecutor
# # 2 schedulers × 32 = 4 Celery workers × 16
# parallelism = 32
#
# [celery]
# worker_concurrency = 16
# ```
#
# **How this lab differs from your installation.**
#
# - The timeouts were 30 to 120 times shorter than the defaults.
# - Here the Celery workers share one disk with the scheduler. Yours need their own copy of the DAG files. They also need remote logging, or you lose
#   the logs of a dead Celery worker.
# - On Kubernetes, `queued` means that the task's pod has not started. The same timeout applies.
#
# **On Airflow 2,** the log line for a zombie is `Detected zombie job`, and the setting is `scheduler_zombie_task_threshold`. Lab 13 shows that Airflow 3 ignores that name.

# %% [markdown]
# The last cell restores the course's normal services.

# %%
lab.services.configure({})
