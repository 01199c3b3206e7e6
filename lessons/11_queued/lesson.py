# %% [markdown]
# # 11 · Stuck in queued
#
# **Wednesday, 06:20.** Copperpot outgrew one machine last month, and moved to Celery. This morning the stock lookups are late. Their pool is full, yet the inventory API is idle and so are
# the workers. The tasks in the pool are all `queued`. Half an hour later they fail, with no log, and without using their retries.
#
# With the **CeleryExecutor**, the scheduler starts no task itself. It puts a message in a **queue** of a broker, here Redis, and a **worker** on any machine takes it out. (Until now a worker was one process, for one task at a time. A Celery worker is a service with several such processes.) That opens a gap between
# `queued` and `running`, and a worker can now die while its scheduler lives. All of it is real here: the executor, Redis, and two workers that you will start and kill.
#
# **Core: 45 minutes.** You will:
#
# - say from a task's state which side of the broker its trouble is on;
# - see a queue that nobody serves use up a pool;
# - tell a killed task from a dead worker, by the delay and by the log;
# - repair a task so that it survives.
#
# **Going further: 15 minutes.** A scheduler dies, and its tasks do not notice.

# %% tags=["parameters"]
CONCURRENCY = 4  # worker_concurrency. Default: 16.
PARALLELISM = 10  # Default: 32.

# %%
import pandas as pd

import labkit

lab = labkit.start("queued")

CELERY = {"core.executor": "CeleryExecutor", "core.parallelism": PARALLELISM}
IMPATIENT = {
    "scheduler.task_queued_timeout": 5,  # default: 600
    "scheduler.task_queued_timeout_check_interval": 0.5,  # default: 120
    "scheduler.task_instance_heartbeat_timeout": 10,  # default: 300
    "scheduler.task_instance_heartbeat_timeout_detection_interval": 1,  # default: 10
}
WORKERS = {
    "worker-1": {"celery.worker_concurrency": CONCURRENCY},
    "worker-2": {"celery.worker_concurrency": CONCURRENCY, "queues": "default,reports"},
}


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
    """What the UI's Audit Log tab shows of the run's tasks."""
    query = """SELECT try_number, event FROM log
               WHERE run_id = %s AND task_id IS NOT NULL AND map_index < 1 ORDER BY dttm"""
    return lab.sql(query, [run.tries.run_id[0]])


def logged(service, run, pattern):
    """The matching part of each of a service's log lines about this run."""
    lines = pd.Series(lab.logs(service).splitlines())
    ours = lines[lines.str.contains(run.tries.run_id[0], regex=False)]
    print(*ours.str.extract(f"({pattern})")[0].dropna().unique(), sep="\n")


# %% [markdown]
# ## 1. `scheduled` or `queued`
#
# The experiment starts Redis and one worker of 4 processes, and restarts the scheduler with the CeleryExecutor and a low `parallelism`. That takes a quarter of a minute. Then it runs these twelve tasks.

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

# %% [markdown] assumes=["PARALLELISM"]
# **Predict.** With a `parallelism` of 10, how many of the twelve tasks are `running`, `queued` and `scheduled`?
#
# <details><summary>Answer</summary>
#
# Four, six and two. The scheduler queues ten, with no idea how many the workers can take.
#
# </details>

# %% anchor="scheduled-or-queued"
use_celery(workers=["worker-1"])
run = lab.trigger("twelve_lookups")
print(states(run))
print("messages in Redis:", lab.services.queue_lengths())
lab.why(run)

# %% [markdown]
# The state says where to look.
#
# | State | Means | Held by | Look at |
# |---|---|---|---|
# | `scheduled` | The scheduler has not queued it yet. | a pool, a limit of the DAG or task, `parallelism` | Airflow's settings |
# | `queued` | It has, and no worker has begun it. | `worker_concurrency`, or no worker at all | the broker and the workers |
#
# Each queued task is a message in Redis, where `LLEN default` counts them. And `parallelism` is now a real limit: unlike the LocalExecutor of lab 01, this executor counts all that it has sent out.
#
# **Predict.** A second worker joins this same run. What changes? (To see it again, begin with the cell above.)
#
# <details><summary>Answer</summary>
#
# Four queued tasks start. Whatever is `scheduled` stays so, and no number of workers would move it.
#
# </details>

# %% anchor="second-worker"
one_worker = lab.watch(lambda: states(run), seconds=1)
added = lab.clock()
use_celery()
ready = lab.clock()
two_workers = lab.watch(lambda: states(run), until=lambda r: r["running"] == 2 * CONCURRENCY)
run.settle()

print(states(run))
lab.chart(
    pd.concat([one_worker, two_workers, lab.watch(lambda: states(run), seconds=2)]),
    title="Another worker takes queued tasks, and does nothing for scheduled ones",
    panels={"tasks": ["running", "queued", "scheduled"]},
    marks={"worker-2 is started": added, "ready": ready},
)
run.stop()

# %% [markdown]
# > running ≤ the smaller of (`parallelism` × schedulers) and (the sum of the workers' `worker_concurrency`)
#
# Teams add workers and gain nothing, because the first term is the smaller. The opposite mistake fills the broker, and starts the clock of section 3 on tasks that are only waiting their turn.
#
# ## 2. One pool, two workers
#
# The workers know nothing of pools, or of each other.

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

# %% [markdown]
# **Predict.** There are 8 processes and 6 slots. How many calls does the API see at once?
#
# <details><summary>Answer</summary>
#
# Six.
#
# </details>

# %% anchor="pool-across-workers"
run = lab.trigger("pooled_lookups")
print("busy workers:", running_tasks().worker.unique().tolist())
run.wait()
print("most calls at once:", run.peak_concurrency)
run.timeline(limit="api_inventory_shared", title="A pool of 6 holds across two workers of 4")

# %% [markdown]
# The pool is settled before a message is sent, so it holds on any executor and any number of machines. `worker_concurrency` protects a worker's memory, and only a pool protects the API.
#
# ## 3. A queue that nobody serves
#
# A task's `queue` names the list in Redis that its message goes to. Each worker is started with the queues that it serves: worker-1 has `default`, and worker-2 has `reports` as well. Nothing checks that a task's
# queue is one of those. This DAG's author wrote `report`.
#
# `IMPATIENT` shortens two timeouts, so that you need not wait half an hour.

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

# %% [markdown]
# **Predict.** `look_up` is in the right queue, and all eight processes are idle. Does it run? And what becomes of the exports, with their three retries and a `task_queued_timeout` of 5 seconds?
#
# <details><summary>Answer</summary>
#
# It waits, because the exports hold both slots of the pool. They fail after three times the timeout, and use no retry.
#
# </details>

# %% anchor="unserved-queue"
run = lab.trigger("misrouted")
reasons = lab.why(run)


def both():
    latest = run.tries.groupby("task_id").state.last()
    return {
        "export": latest["export"],
        "look_up": latest["look_up"],
        "slots taken": lab.pools.table().occupied_slots["api_inventory_shared"],
    }


stuck = lab.watch(both, until=lambda r: r["look_up"] == "running", every=0.1)
run.wait()
lab.chart(
    pd.concat([stuck, lab.watch(both, seconds=1)]),
    title="Two tasks that can never start keep the pool full until they are failed",
    panels={"tasks": ["export", "look_up"], "slots taken": ["slots taken"]},
    limits={"slots taken": 2},
)
reasons

# %% anchor="stuck-in-queued"
logged("scheduler", run, "Task stuck in queued.*?requeue|Task requeue attempts.*?failed")
audit_log(run).head(3)

# %% [markdown]
# That is the incident. **A task holds its pool slots from the moment it is queued,** and one of the executor's too, so a typo in one DAG starves the others.
#
# `airflow.jobs.scheduler_job_runner:SchedulerJobRunner._maybe_requeue_stuck_ti` puts the task back to `scheduled`, twice, which helps if the broker has lost its message. That frees its slot for a moment, which the plot may have caught, but the exports' higher priority wins it again. The third time it fails the task outright. It is
# still try 1, and there is no task log, since no process ever ran. At the defaults, all this takes 30 to 36 minutes.
#
# The timeout cannot tell this from a healthy backlog. Tasks that wait that long behind busy workers are failed just the same.
#
# Without `lab.why`, compare the task's **Queue** in the UI with the output of `airflow celery list-workers`.
#
# ## 4. Two ways to die
#
# First the kernel's out-of-memory killer takes one task's process. Then a worker's whole machine goes. The task has a retry.

# %%
# %%dag fragile
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def fragile():
    @task(retries=1, retry_delay=timedelta(0))
    def export():
        HttpHook("GET", "inventory_api").run("/exports/2026-03-01")

    export()


fragile()

# %% [markdown]
# **Predict.** A task sends heartbeats, and the scheduler gives up on it after 10 seconds without one. How long does each death take to be noticed?
#
# <details><summary>Answer</summary>
#
# The process: at once, for its supervisor sees it go. The worker: the whole ten seconds.
#
# </details>

# %% anchor="killed-process"
use_celery(scheduler=IMPATIENT)
run = lab.trigger("fragile")
[(worker, pid)] = running_tasks().to_numpy()
lab.services.kill_process(worker, pid)
run.wait()

log = lab.rest(
    "GET", f"/dags/fragile/dagRuns/{run.tries.run_id[0]}/taskInstances/export/logs/1"
).json()
print("the task's log ends:", log["content"][-1]["event"].partition(" For more")[0])
print("heartbeat timeouts: ", (audit_log(run).event == "heartbeat timeout").sum())
run.tries[["try_number", "state"]]

# %% [markdown]
# The supervisor outlived its child, saw the signal, and wrote that line. The worker's own log has `exit_code=-9`. SIGKILL cannot be caught, so none of your `except` or `finally` blocks ran.
#
# Now kill the supervisor as well, with everything else on its worker.

# %% anchor="dead-worker"
use_celery(scheduler=IMPATIENT)
run = lab.trigger("fragile")
[(worker, pid)] = running_tasks().to_numpy()
ROW = """SELECT concat('try ', try_number) AS "the task's row says",
                date_part('epoch', now() - last_heartbeat_at) AS "silence (s)"
         FROM task_instance WHERE run_id = %s"""


def row():
    return lab.sql(ROW, [run.tries.run_id[0]]).iloc[0]


alive = lab.watch(row, seconds=1)
killed = lab.clock()
lab.services.kill(worker)
print("just after the kill:", run.tries.state.tolist(), lab.why(run).limit.tolist())
dead = lab.watch(row, until=lambda r: r["the task's row says"] == "try 2" and run.in_flight)
lab.chart(
    pd.concat([alive, dead, lab.watch(row, seconds=1)]),
    title="Nobody sees a worker die; the scheduler waits for the heartbeat timeout",
    limits={"silence (s)": IMPATIENT["scheduler.task_instance_heartbeat_timeout"]},
    marks={"worker killed": killed},
)

run.wait()
logged("scheduler", run, "Detected a task instance without a heartbeat")
audit_log(run)

# %% [markdown]
# This is a **zombie**, as Airflow 2 called it and everyone still does: a row that says `running`, with no process. `airflow.jobs.scheduler_job_runner:SchedulerJobRunner._find_task_instances_without_heartbeats` finds it, five minutes later by
# default, and until then it keeps its slots. Its log just stops. The `state mismatch` is an effect of the timeout and not a second fault. It is the much-searched line `Executor … reported that the task instance … finished with state failed, but the task instance's state attribute is running`.
#
# | What died | Who notices | After, by default | The task | Uses a retry |
# |---|---|---|---|---|
# | the task's process | its supervisor | no delay | fails | yes |
# | the worker: a **zombie** | the scheduler that queued it | 5 minutes | fails | yes |
# | the scheduler, with the LocalExecutor: an **orphan** (lab 10) | any scheduler | up to 5½ minutes | is reset, and runs again | needs none, but spends one |
# | the scheduler, with Celery: an orphan (section 5) | any scheduler | up to 5½ minutes | is adopted, and goes on | no |
#
# ## Exercise: the report must be delivered
#
# The monthly report needs more memory than worker-1 has, and even on worker-2 it is killed now and then. The check kills its process once.
#
# - **Only worker-2 can get the task.** It serves the queues `default` and `reports`, and worker-1 serves `default`.
# - **The run succeeds,** and waits no more than 10 seconds to try again.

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
# As inherited, it fails its check:

# %% proof="delivered"
lab.check("delivered", force=True)

# %% [markdown] answer="delivered"
# A queue's name must match to the letter. And only a retry can answer a SIGKILL. At work, give it some minutes' delay, so that a worker has time to come back.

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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("delivered")
# lab.solution("delivered")

# %% [markdown]
# That is the core. If you stop here, read **Take to production** at the end first.
#
# # Going further
#
# ## 5. Adoption
#
# In lab 10, a scheduler's death made its task run twice. Do the same here: kill the scheduler under a running task, and start a new one.

# %%
WATCHFUL = {
    "scheduler.scheduler_heartbeat_sec": 1,  # default: 5
    "scheduler.scheduler_health_check_threshold": 10,  # default: 30
    "scheduler.orphaned_tasks_check_interval": 1,  # default: 300
}
use_celery(scheduler=IMPATIENT)

# %%
# %%dag survivor
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def survivor():
    @task(retries=0)
    def export():
        HttpHook("GET", "inventory_api").run("/exports/2026-03-01")

    export()


survivor()

# %% [markdown]
# **Predict.** How many tries are there?
#
# <details><summary>Answer</summary>
#
# One. The task never depended on the scheduler.
#
# </details>

# %% anchor="adoption"
run = lab.trigger("survivor")
OWNER = "SELECT queued_by_job_id AS job FROM task_instance WHERE state = 'running'"
first_owner = lab.sql(OWNER).job[0]

lab.services.kill("scheduler")
use_celery(scheduler=WATCHFUL)
lab.watch(lambda: lab.sql(OWNER).iloc[0], until=lambda r: r["job"] != first_owner)
run.wait()

adopted = pd.Series(lab.logs("scheduler").splitlines()).str.extract("(Adopted the .*? executor)")
print(adopted[0].dropna().iloc[-1])
print("calls that the API received:", len(run.calls))
run.tries[["try_number", "state"]]

# %% [markdown]
# The task's heartbeats go to the API server, so it ran on undisturbed. Its row holds Celery's id for it in `external_executor_id`, and with that `airflow.providers.celery.executors.celery_executor:CeleryExecutor.try_adopt_task_instances` takes it over. This
# is why a scheduler can be redeployed under running tasks on Celery, and not on the LocalExecutor.
#
# A scheduler looks for zombies and stuck tasks only among those that it has queued or adopted. If a scheduler and a worker die together, the zombie is found only after the adoption.
#
# # Take to production
#
# - **Read the state first.** `scheduled` is Airflow's limits. `queued` is the broker and the workers.
# - **Keep `parallelism` near what the workers can run,** so that a backlog waits in `scheduled`, where priorities apply and no timeout does. If workers scale on the queue's length, allow for the largest fleet.
# - **Check the names of queues in CI,** and alert on a queue with messages and no consumer.
# - **Give every task a retry,** and make it safe to repeat. Machines die. A worker that has only lost its network can still be working when the retry starts, so also make it safe to overlap (lab 04, section 6).
# - **Size `worker_concurrency` from memory:** a worker's, divided by that of its largest task. Send large tasks to a queue of their own.
# - **Stop a worker with SIGTERM,** and give it time. It then finishes its tasks and takes no more.
# - **With Redis, set `visibility_timeout` above your longest task.** After that time, by default a day, the broker hands the message to another worker.
#
# ```ini
# [core]
# executor = CeleryExecutor
# # 2 schedulers × 32 = 4 workers × 16
# parallelism = 32
#
# [celery]
# worker_concurrency = 16
# ```
#
# **How this lab differs from your installation.** The timeouts were 30 to 120 times shorter than the defaults. The workers share one disk with the scheduler, whereas yours need the DAG files brought to them, and remote logging
# if a dead worker's logs are to survive. On Kubernetes, `queued` means a pod that has not started, and the same timeout applies.
#
# **On Airflow 2** the log says `Detected zombie job`, and the setting is `scheduler_zombie_task_threshold`. Lab 13 shows that Airflow 3 ignores that name.
#
# The last cell puts the services back.

# %%
lab.services.configure({})
