# %% [markdown]
# # 12 · Monitoring
#
# **Thursday, 11:00.** Yesterday a pool was full for more than half an hour, and the stock lookups were late. No alert
# paged (called) the engineer on duty. At the incident review, a colleague proposes two alerts on pools, copied from a blog post. You must decide
# whether Copperpot can rely on them.
#
# An alert that is broken looks the same as an alert that has nothing to report. So in this lab you cause each problem,
# and you watch what the alerts do. The metrics come from the real Airflow, and a real Prometheus evaluates the alerts.
#
# **Core: 40 minutes.** You will:
#
# - follow a pool's metrics from Airflow to Prometheus;
# - test four alerts on a full pool with a growing backlog;
# - test two alerts on a scheduler that is stuck;
# - write a utilisation query in SQL, and an alert for a whole resource in PromQL.
#
# **Going further: 15 minutes.** A full executor, slow and broken DAG files, tests for alert rules, and OpenTelemetry.
#
# The course's alert rules are in `docker/monitoring/alerts.yml`, and they are written for production. Here they run
# `SPEED` times faster. At a speed of 60, **one minute in a rule lasts one second**. The thresholds are unchanged, except
# for one in section 4. The set-up cell also starts Celery, so it takes about twenty seconds.

# %% tags=["parameters"]
SLOTS = 4  # the size of the pool that fills up
SPEED = 60  # how many times faster than in production the rules run

# %%
import labkit

lab = labkit.start("monitoring")

MONITORED = {
    "scheduler": {
        "core.executor": "CeleryExecutor",
        "core.parallelism": 12,
        "metrics.statsd_on": True,
        "scheduler.pool_metrics_interval": 0.5,  # default: 5
        "scheduler.scheduler_heartbeat_sec": 1,  # default: 5
    },
    "redis": {},
    "worker-1": {"celery.worker_concurrency": 6},
    "metrics-bridge": {},
    "prometheus": {},
}
RULES = lab.prometheus.file("alerts.yml")

lab.services.configure(MONITORED)
lab.prometheus.load_rules(RULES, speed=SPEED)

# %% helper=true
# Helper: defines Recorder and four small functions. Run it. You need not read it.
import pandas as pd


def metric(expression):
    """The sum of the values that a PromQL expression gives now."""
    return lab.prometheus.query(expression).value.sum()


def wait_for_metric(expression, value):
    lab.watch(lambda: {"value": metric(expression)}, until=lambda r: r["value"] == value)


def add_run(dag_id):
    """Start one more run, and leave the other runs alone."""
    lab.rest("POST", f"/dags/{dag_id}/dagRuns", json={"logical_date": None}).raise_for_status()


def show_rules(*names):
    """Print the expression and the `for` of these alert rules."""
    for rule in RULES.split("\n\n"):
        if any(f"alert: {name}\n" in rule for name in names):
            print(rule[rule.index("      - ") :].partition("\n        labels")[0])


class Recorder:
    """Records some alerts and metrics, four times a second, while one of its methods waits."""

    def __init__(self, alerts, metrics):
        """The recording begins when all the alerts are inactive."""
        self.alerts, self.metrics, self.marks = alerts, metrics, {}
        self.readings = lab.watch(self.read, until=self.all_inactive).tail(1)

    def read(self):
        values = {label: metric(expression) for label, expression in self.metrics.items()}
        return values | lab.prometheus.alerts()

    def all_inactive(self, reading):
        return all(reading[name] == "inactive" for name in self.alerts)

    @property
    def latest(self):
        return self.readings.iloc[-1]

    def mark(self, label):
        self.marks[label] = lab.clock()

    def wait(self, **how_long):
        """Takes `seconds` or `until`, as `lab.watch` does."""
        self.readings = pd.concat([self.readings, lab.watch(self.read, **how_long)])

    def wait_until_firing(self, *names):
        self.wait(until=lambda r: all(r[name] == "firing" for name in names))

    def wait_until_any_fires(self):
        self.wait(until=lambda r: any(r[name] == "firing" for name in self.alerts))

    def wait_until_each_has_fired(self):
        for name in self.alerts:
            if not self.readings[name].eq("firing").any():
                self.wait_until_firing(name)

    def wait_until_clear(self):
        self.wait(until=self.all_inactive)
        self.wait(seconds=1)

    def fired(self, names, *, since=None):
        """Those of two alerts that have fired since a mark, in words."""
        readings = self.readings.loc[self.marks.get(since) :]
        found = [name for name in names if readings[name].eq("firing").any()]
        return " and ".join(found) or "neither"

    def report(self, title, panels, limits=None):
        """Print how far each alert got, and plot the recording."""
        for name in self.alerts:
            furthest = max(self.readings[name], key=["inactive", "pending", "firing"].index)
            print(f"{name:20} highest state: {furthest:10} at the end: {self.latest[name]}")
        panels = panels | {"alerts": self.alerts}
        lab.chart(self.readings, title=title, panels=panels, limits=limits, marks=self.marks)


# %% [markdown]
# ## 1. Alerts on a full pool
#
# ### From Airflow to an alert
#
# ![Six steps lead from Airflow to a page. Airflow's services send StatsD lines over UDP. An exporter maps them to series.
# Prometheus scrapes the exporter and evaluates the rule. The alert is pending for the rule's for, and then fires.
# Alertmanager sends the page. Each step is shown with the delay that it adds.](../lessons/12_monitoring/images/metrics_pipeline.svg)
#
# Read the diagram from the top. It follows one metric of a pool, and the two columns on the right show the delay that each
# step adds. These delays are calculated from the settings, not measured. A rule's `for` says how long a problem must last
# before the alert fires. With the default intervals and `for: 10m`, the total delay is at most about 12½ minutes. Most of that time
# is the `for`, which you choose.
#
# Airflow sends its [metrics](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/logging-monitoring/metrics.html)
# in the **StatsD** format, as short lines of text. There are three kinds:
#
# - A **gauge** is a current value. Its line ends in `|g`.
# - A **counter** only increases.
# - A **timer** is one duration.
#
# Prometheus does not receive such messages. It **scrapes** its metrics, which means that it fetches them at an interval. So an
# **exporter** must store the values between scrapes. The exporter also moves the pool's name into a **label**, so that a query
# can select one pool. Each combination of a metric and its labels is a **series**.
#
# In production, the exporter is `statsd_exporter`. In this lab it is a small service called `metrics-bridge`. Both read the
# mapping file `docker/monitoring/statsd-mapping.yml`. This is its entry for pools:
#
# ```yaml
# - match: '^airflow\.pool\.([^.]+)\.(.+)$'
#   match_type: regex
#   name: airflow_pool_${1}
#   ttl: 1m
#   labels:
#     pool: $2
# ```
#
# The `ttl` (time to live) removes a series that gets no new values. Without a `ttl`, a gauge keeps its last value for ever, so the
# pools of a dead scheduler look normal. Airflow also changes some names before it sends them: the pool `db.orders` gets the label `db__orders`.
#
# ### What Airflow sends
#
# This DAG puts six tasks in a pool that has too few slots for them.

# %%
lab.pools.set("api_inventory_shared", SLOTS)

# %%
# %%dag lookups
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(max_active_runs=100)
def lookups():
    @task(pool="api_inventory_shared")
    def look_up(sku):
        HttpHook("GET", "inventory_api").run(f"/stock/{sku}")

    look_up.expand(sku=[f"CP-{1000 + n}" for n in range(6)])


lookups()

# %% [markdown]
# The next cell starts a run, and the gate holds its calls. The helper `wait_for_metric` waits until Prometheus shows the running
# tasks. Then the cell lists the pool's metrics. The scheduler sends them for each pool, once in every `pool_metrics_interval`.
# See `airflow.jobs.scheduler_job_runner:SchedulerJobRunner._emit_pool_metrics`.

# %% anchor="pool-metrics"
POOL = '{pool="api_inventory_shared"}'

run = lab.trigger("lookups")
wait_for_metric(f"airflow_pool_running_slots{POOL}", run.in_flight)
gauges = lab.prometheus.query('{__name__=~"airflow_pool_.*_slots", pool="api_inventory_shared"}')
run.stop()
gauges

# %% [markdown]
# ### Four alerts
#
# An alert rule has an expression in PromQL, which is Prometheus's query language. The alert is **inactive** while the expression gives
# no result, and **pending** as soon as it gives one. The alert **fires** when it has been pending for the whole of the rule's `for`.
# This is all the PromQL that the lab needs:
#
# | Expression | Result |
# |---|---|
# | `x{pool="a"}` | The series of `x` that have this label. |
# | `x{pool=~"a_.*"}` | The series whose whole label matches this regular expression. |
# | `x > 5` | Only the series that are above 5. |
# | `sum(x)`, `max(x)` | One series: the sum of all, or the largest. With `without (a)`, one result for each group of series that differ only in the label `a`. |
# | `absent(x)` | A result only when `x` has no series. |
# | `delta(x[5m])`, `increase(x[5m])` | The change of a gauge, or of a counter, in five minutes. |
# | `x and y` | The series of `x` for which `y` has a series with the same labels. `on ()` and `ignoring (…)` say which labels are compared. |
# | `x or y` | All series of `x`, plus each series of `y` whose labels match no series of `x`. |
#
# `COPIED` has the two alerts from the blog post. Prometheus loads them with no error. The helper `show_rules` then prints the
# course's own two alerts on pools.

# %%
COPIED = """
      - alert: CopiedUsedSlots
        expr: airflow_pool_used_slots / (airflow_pool_used_slots + airflow_pool_open_slots) > 0.9
        for: 5m

      - alert: CopiedQueuedSlots
        expr: |
          airflow_pool_queued_slots
          > 2 * (airflow_pool_running_slots + airflow_pool_queued_slots + airflow_pool_open_slots)
        for: 5m
"""
lab.prometheus.load_rules(RULES + COPIED, speed=SPEED)
show_rules("PoolNearlyFull", "PoolBacklogGrowing")

# %% [markdown]
# `airflow_pool:utilisation` does not come from Airflow. A name with a colon is a **recording rule**: Prometheus calculates it from other metrics.
# This one is (running + queued) ÷ (running + queued + open).
# For a pool with `include_deferred`, this value is too low until the pool is completely full. Exercise 1 gets the exact value from the database.
#
# Now repeat the incident. The pool fills. Another run arrives every two minutes (two seconds at a speed of 60), and no run finishes. So the
# **backlog**, the work that waits for the pool, grows. When the course's two alerts have fired, the cell stops the runs.

# %%
lab.predict("copied_alerts")

# %% [markdown]
# The helper `Recorder` records alerts and metrics while it waits, and plots them at the end. `add_run` starts one more run.

# %% anchor="copied-alerts"
OURS, THEIRS = ["PoolNearlyFull", "PoolBacklogGrowing"], ["CopiedUsedSlots", "CopiedQueuedSlots"]
STATES = ["running", "queued", "scheduled"]
recorder = Recorder(OURS + THEIRS, {s: f"airflow_pool_{s}_slots{POOL}" for s in STATES})

run = lab.trigger("lookups")
for _ in range(3600 // SPEED):
    add_run("lookups")
    recorder.wait(seconds=120 / SPEED)
    if recorder.latest[OURS].eq("firing").all():
        break
recorder.mark("runs stopped")
run.stop()
recorder.wait_until_clear()

recorder.report("Which alerts react to a full pool with a growing backlog?", {"slots": STATES})
print("queued_slots went above the pool's size:", recorder.readings.queued.max() > SLOTS)
lab.explain("copied_alerts", recorder.fired(THEIRS))

# %% [markdown] explains="copied_alerts"
# In the plot, the backlog is the line `scheduled`. The line `queued` stays near zero. The bands of the two copied alerts stay white,
# so these alerts were never even pending. The flat part after "runs stopped" is the time that the runs took to stop.
#
# - **A missing metric is not an error in PromQL.** It gives an empty result, and for an alert an empty result means that all is well.
#   Look again at the five metrics above. Airflow sends neither the used slots nor the pool's size.
# - **`queued` is not the queue for the pool.** A queued task already has its slots. So `queued_slots` cannot be larger than the pool's size,
#   unless someone has just made the pool smaller. The tasks that wait for a slot are `scheduled`.
#
# The course's two alerts were pending until their `for: 10m` had passed, and then fired. That delay prevents false alerts on a normal night. A full pool is
# often normal, so `PoolNearlyFull` only opens a ticket. `PoolBacklogGrowing` pages you, because work is arriving faster than it finishes.
# Such a backlog does not clear by itself.

# %% [markdown]
# ### Find it with Airflow's own tools
#
# Before you trust a metric, compare it with what Airflow itself reports. You need no Prometheus for this. The next cell fills the pool
# again, and asks the REST API about it. The run stays held while you look.

# %%
run = lab.trigger("lookups")
pool = lab.rest("GET", "/pools/api_inventory_shared").json()
{field: value for field, value in pool.items() if field.endswith("slots")}

# %%
lab.ui()

# %% [markdown]
# In the UI, open **Admin → Pools**, and find the bar of `api_inventory_shared`. Compare that page and the fields above with the
# metrics in Prometheus. Which number shows the backlog?

# %% [markdown] folded=true
# ![Airflow's page Pools. The pool api_inventory_shared is full of running tasks, and two more tasks are scheduled.](../lessons/12_monitoring/images/pools.png)
#
# The UI shows the backlog under the bar, as **Scheduled**. The same number is `scheduled_slots` in the REST API and in the metrics.
# The REST API also has two fields that have no metric: `slots` is the
# [pool's](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/pools.html) size, and `occupied_slots` is what
# the scheduler counts as taken.
#
# When an alert on a backlog fires, open **Admin → Pools** first. Then run [`dag-triage why`](../triage/README.md), which names the DAGs that hold the slots.

# %% [markdown]
# When you have looked, stop the run.

# %%
run.stop()

# %% [markdown]
# ## 2. A scheduler that is stuck
#
# A migration script locks a table that the scheduler needs, and keeps the lock for ten seconds. Two alert rules monitor the scheduler.

# %%
show_rules("SchedulerSilent", "SchedulerLoopSlow")

# %% [markdown]
# `SchedulerSilent` reads a counter of the scheduler's heartbeats. `SchedulerLoopSlow` reads a timer of the scheduler's loop. The exporter
# turns a timer into counters. The one that ends in `_count` counts all loops. The one that ends in `_bucket{le="7.5"}` counts the loops that took 7.5 seconds or less.
# If the first counter increased more than the second, a loop was slow.

# %%
lab.predict("during_the_lock")

# %% anchor="stuck-scheduler"
BOTH = ["SchedulerSilent", "SchedulerLoopSlow"]
LOOPS = "airflow_scheduler_loop_seconds_count"
recorder = Recorder(BOTH, {"loops so far": f"{LOOPS} - {metric(LOOPS)}"})
recorder.wait(seconds=1)

with lab.hold_lock("LOCK TABLE slot_pool IN EXCLUSIVE MODE"):
    recorder.mark("table locked")
    recorder.wait(seconds=10)
    recorder.wait_until_any_fires()
    fired = recorder.fired(BOTH, since="table locked")
recorder.mark("lock released")
recorder.wait_until_each_has_fired()
recorder.wait_until_clear()

recorder.report("When does each alert fire?", {"loops so far": ["loops so far"]})
lab.explain("during_the_lock", fired)

# %% [markdown] explains="during_the_lock"
# In the plot, the count of loops is flat while the table is locked. `SchedulerLoopSlow` fires after the lock is released, when the
# problem is already over.
#
# A stuck process sends no metrics, so it cannot report that it is stuck. The pools' gauges did not change either. So you always need
# an alert on a counter that has **stopped**. With `absent`, the rule also fires when the exporter is down.
#
# `SchedulerSilent` has two limits:
#
# - Two schedulers add to the same counter. So the alert fires only when both have stopped.
# - The alert does not detect the advisory lock of lab 10, because the loop and the heartbeats continued under that lock. `PoolBacklogGrowing`
#   detects that problem only while new work arrives. For a backlog that does not grow, you need a **canary DAG**: a tiny DAG that runs
#   every few minutes, with an alert if it is late.

# %% [markdown]
# ## Exercise 1: utilisation in SQL
#
# The metrics do not include a pool's size or its `include_deferred`. So the exact utilisation must come from the database. The
# query below is often shared, and it has several mistakes. **Correct it.**
#
# - **Return one row for every pool,** with the columns `pool`, `occupied` and `utilisation`.
# - **`occupied` is the number of slots that the scheduler counts as taken.** The check compares it with `occupied_slots` in `GET /api/v2/pools`.
# - **`utilisation` is `occupied` ÷ the pool's size.** It is NULL for a closed pool (0 slots), and for an unlimited pool (-1).
#
# The table `slot_pool` has the columns `pool`, `slots` and `include_deferred`. The table `task_instance` has `pool`, `pool_slots` and `state`.
# The check creates its own pools and tasks.

# %% starter="utilisation"
query = """
    SELECT p.pool, count(*) AS occupied, count(*)::float / p.slots AS utilisation
    FROM slot_pool p JOIN task_instance t ON t.pool = p.pool
    WHERE t.state IN ('running', 'queued')
    GROUP BY p.pool, p.slots
"""

# %% [markdown] proof="utilisation"
# The starter fails the check:

# %% proof="utilisation" anchor="utilisation-query"
lab.check("utilisation", answer=query, force=True)

# %% [markdown] answer="utilisation"
# This query calculates the same sum as `airflow.models.pool:Pool.slots_stats`. The condition on the state must be in the `ON` clause.
# In a `WHERE` clause, it would remove the row of each pool that has no task in those states.

# %% answer="utilisation"
query = """
    SELECT pool, occupied, CASE WHEN slots > 0 THEN occupied::float / slots END AS utilisation
    FROM (
        SELECT p.pool, p.slots, coalesce(sum(t.pool_slots), 0) AS occupied
        FROM slot_pool p
        LEFT JOIN task_instance t ON t.pool = p.pool
            AND (t.state IN ('running', 'queued') OR (t.state = 'deferred' AND p.include_deferred))
        GROUP BY p.pool, p.slots
    ) pools
"""

# %% passes="utilisation"
lab.check("utilisation", answer=query)

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("utilisation")
# lab.sql(query)
# lab.solution("utilisation")

# %% [markdown]
# ## Exercise 2: one alert for the whole warehouse
#
# Lab 02 gave the warehouse several pools. As in lab 01, each pool's name begins with its resource, for example `warehouse_shop_etl`.
# **Write the expression for one alert on the whole warehouse.**
#
# - The alert fires as soon as the tasks that wait for the warehouse's pools need **more than 5 slots in total**.
# - It also covers warehouse pools that do not exist yet.
# - It ignores the pools of other resources, such as `api_warehouse_sync`.
#
# The check creates three real backlogs, and evaluates your expression in Prometheus for each one.

# %% starter="whole_warehouse"
expression = 'airflow_pool_queued_slots{pool=~".*warehouse.*"} > 5'

# %% [markdown] proof="whole_warehouse"
# The starter fails the check:

# %% proof="whole_warehouse"
lab.check("whole_warehouse", answer=expression, force=True)

# %% [markdown] answer="whole_warehouse"
# The waiting tasks are in `scheduled_slots`. The prefix `warehouse_` selects the resource. `sum` adds up the pools before the comparison.

# %% answer="whole_warehouse"
expression = 'sum(airflow_pool_scheduled_slots{pool=~"warehouse_.*"}) > 5'

# %% passes="whole_warehouse"
lab.check("whole_warehouse", answer=expression)

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("whole_warehouse")
# lab.prometheus.query(expression)
# lab.solution("whole_warehouse")

# %% [markdown]
# This is the end of the core. If you stop here, go to **Take to production** and the **Quiz** at the end.
#
# # Going further
#
# ## 3. An alert on a full executor
#
# You want an alert when tasks could run, but the executor has no free slot. A common rule for this is `scheduler.tasks.executable > 0`
# together with `executor.open_slots == 0`. The course has another rule, `ExecutorFull`.
#
# The executor here has 12 slots, and this DAG has 12 tasks. So one run fills the executor, and the tasks of a second run must wait.

# %%
# %%dag dozen
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def dozen():
    @task
    def look_up(sku):
        HttpHook("GET", "inventory_api").run(f"/stock/{sku}")

    look_up.expand(sku=[f"CP-{1000 + n}" for n in range(12)])


dozen()

# %%
lab.predict("executable_gauge")

# %% anchor="executable-gauge"
GAUGES = {
    "open executor slots": "airflow_executor_open_slots",
    "scheduled_slots": 'airflow_pool_scheduled_slots{pool="default_pool"}',
    "tasks.executable": "airflow_scheduler_tasks_executable",
}
run = lab.trigger("dozen")
wait_for_metric(f"sum({GAUGES['open executor slots']}) + sum({GAUGES['scheduled_slots']})", 0)
recorder = Recorder(["ExecutorFull"], GAUGES)
recorder.wait(seconds=2)
one_run = recorder.latest

recorder.mark("a second run")
add_run("dozen")
recorder.wait_until_firing("ExecutorFull")
two_runs = recorder.latest

recorder.mark("runs stopped")
run.stop()
recorder.wait_until_clear()

print(pd.DataFrame({"one run": one_run, "two runs": two_runs}).loc[list(GAUGES)], end="\n\n")
recorder.report(
    "What do the gauges show with one run, and with two?",
    {"slots": ["open executor slots", "scheduled_slots"], "tasks.executable": ["tasks.executable"]},
)
lab.explain("executable_gauge", one_run["tasks.executable"])

# %% [markdown] explains="executable_gauge"
# In the plot, `tasks.executable` is the same with no task waiting and with 12 tasks waiting. Only `scheduled_slots` shows the difference.
#
# The scheduler sets the gauge inside its critical section, the step in which it queues tasks. It skips that step when its executor is full.
# So the common rule also fires for an executor that is only busy, with no task waiting.

# %% [markdown]
# This is the course's rule:

# %%
show_rules("ExecutorFull")

# %% [markdown] folded=true
# The first two lines of the expression mean that the running tasks have reached `parallelism`. With one executor, `open_slots <= 0` means the same. But several
# executors share one `parallelism`, and each of them reports its open slots as if it were the only executor. See
# `airflow.jobs.scheduler_job_runner:SchedulerJobRunner._critical_section_enqueue_task_instances`. So the rule adds up the running tasks of all executors.
#
# The last line of the expression means that tasks are waiting in a pool that has open slots.
#
# Neither this rule nor the common rule can fire on the LocalExecutor of Airflow 3.3.2. As lab 01 showed, that executor never reports that it is full.
# With the LocalExecutor, alert when `queued_slots` stays above zero. That alert also detects a queue that no Celery worker serves, as in lab 11.

# %% [markdown]
# ## 4. Slow and broken DAG files
#
# The DAG processor also sends metrics, if `statsd_on` is set for it. Three rules read them. In these metrics, a **round** is one pass of the DAG processor
# through its queue of files.

# %%
show_rules("DagFileSlow", "ParsingRoundSlow", "DagImportErrors")

# %% [markdown]
# `ParsingRoundSlow` allows a round of 180 s, which fits lab 09's plan for 5,000 files. This experiment has six files, so it lowers the threshold to 15 s.
# The DAG processor has one parser, and there are three deploys:
#
# 1. Each of the six files gets a wait of 3.2 seconds in its top-level code.
# 2. A new file is added. Its parser exits with no message, like the parser that was killed in lab 09.
# 3. All the files are repaired.
#
# The helper `start_with_healthy_files` empties the DAG folder, writes the six files, and restarts the DAG processor. If you go back to an
# earlier section, run its `%%dag` cell again. The helper `deploy` writes files with the top-level code that you give it.

# %% helper=true
# Helper: defines deploy() and three more functions for this section. Run it. You need not read it.
REPORTS = [f"report_{n}" for n in range(6)]
PARSER = {
    "metrics.statsd_on": True,
    "dag_processor.parsing_processes": 1,
    "dag_processor.min_file_process_interval": 30,
}


def deploy(names, top_level=""):
    text = "import os, time\nfrom airflow.sdk import DAG\n{}\nd = DAG('{}')"
    lab.dag_folder.write({f"{name}.py": text.format(top_level, name) for name in names})


def dags_loaded():
    return len(lab.sql("SELECT dag_id FROM dag"))


def start_with_healthy_files():
    lab.services.kill("dag-processor")
    lab.dag_folder.clear()
    deploy(REPORTS)
    lab.services.configure(MONITORED | {"dag-processor": PARSER})
    lab.watch(lambda: {"DAGs": dags_loaded()}, until=lambda r: r["DAGs"] == len(REPORTS))


def when_pending(recorder, alert):
    """Seconds from the end of the round to the alert's first result. Negative if it came first."""
    readings = recorder.readings.loc[recorder.marks["a broken file"] :]
    rounds = readings["a round (s)"]
    ended = readings.index[rounds != rounds.iloc[0]].min()
    return readings.index[readings[alert] != "inactive"].min() - ended


# %%
lab.predict("import_error_alert")

# %% anchor="parsing-alerts"
start_with_healthy_files()
lab.prometheus.load_rules(RULES.replace("parse_time > 180", "parse_time > 15"), speed=SPEED)
PARSING = ["DagFileSlow", "ParsingRoundSlow", "DagImportErrors"]
recorder = Recorder(PARSING, {"a round (s)": "airflow_dag_processing_total_parse_time"})
recorder.wait(seconds=1)

deploy(REPORTS, "time.sleep(3.2)")
recorder.mark("slow files")
recorder.wait_until_firing("DagFileSlow")

deploy(["broken"], "os._exit(1)")
recorder.mark("a broken file")
recorder.wait_until_firing("ParsingRoundSlow", "DagImportErrors")

deploy(["broken"])
recorder.mark("repair")
recorder.wait(until=lambda _: dags_loaded() == 7)
deploy(REPORTS)
recorder.wait_until_clear()

recorder.report(
    "How soon after each deploy does an alert react?",
    {"a round (s)": ["a round (s)"]},
    limits={"a round (s)": 15},
)
lab.explain("import_error_alert", when_pending(recorder, "DagImportErrors"))

# %% [markdown] explains="import_error_alert"
# In the plot, `DagFileSlow` fires as soon as the first slow file has been parsed, because a file's parse time is sent after each parse. The other two
# alerts become pending together, when the duration of the round is sent.
#
# These rules depend on three details:
#
# - **The metrics' names do not begin with `scheduler.`** They are `dag_processing.import_errors`, `dag_processing.total_parse_time` and `dag_processing.last_duration`.
# - **`total_parse_time` is not a sum.** It is the time until the last file in the queue was given to a parser, so more parsers make it shorter. After you edit
#   one file, a round can contain only that file. Such a short round resets `ParsingRoundSlow`. The plot shows this drop after the repair.
# - **`last_duration` has the wrong unit in 3.3.2.** `airflow.dag_processing.manager:process_parse_results` sends seconds in a timer, and StatsD reads a timer
#   as milliseconds. So the mapping needs `scale: 1000`. Without it, a parse of 3 seconds appears as 0.003 seconds.

# %% [markdown]
# ## 5. Test the rules
#
# An experiment proves that the metrics exist, and that they mean what you think. Prometheus's `promtool` tests the logic of the rules. It gives them
# invented series, and simulates the real durations, so the test takes only a moment.
#
# `alerts.test.yml` has cases in which each alert must fire. It also has cases in which an alert must not fire, such as a single burst of work, a closed pool
# and an unlimited pool.

# %%
print(lab.prometheus.test_rules())

# %% [markdown] folded=true
# You need both kinds of test. A `promtool` test of `CopiedUsedSlots` would pass, because its author would invent a series named `airflow_pool_used_slots`.

# %% [markdown]
# ## 6. With OpenTelemetry
#
# With `[metrics] otel_on`, Airflow sends the same metrics to an OpenTelemetry collector, and you need no mapping file. This table comes from reading Airflow's
# source. OpenTelemetry **was not run** here.
#
# | Metric | StatsD, with the course's mapping | OpenTelemetry |
# |---|---|---|
# | A pool's slots in one state | `airflow_pool_scheduled_slots{pool="x"}` | `airflow.pool.scheduled_slots`, with the attribute `pool_name` |
# | A file's parse time | `airflow_dag_file_parse_seconds{file="x"}` | `airflow.dag_processing.last_duration`, with `file_name` and `bundle_name` |
# | The scheduler's loop | `airflow_scheduler_loop_seconds` | `airflow.scheduler.scheduler_loop_duration`, a histogram in milliseconds |
# | The scheduler's heartbeat | `airflow_scheduler_heartbeats_total` | `airflow.scheduler_heartbeat` |
#
# A collector's Prometheus exporter changes the dots to underscores, and it can add suffixes. So look at the names in Prometheus before you port a rule.
#
# While `legacy_names_on` is on, Airflow also sends each metric under its old name. The old name contains the pool's name, as in `airflow.pool.scheduled_slots.x`.
# With plain StatsD, leave that setting on. Plain StatsD has no attributes, so only the old name says which pool a value belongs to.

# %% [markdown] folded=true
# # Take to production
#
# - **Copy the files in `docker/monitoring`:** the mapping, the rules and their tests. Run `promtool test rules` in CI.
# - **Set the threshold of `ParsingRoundSlow`** to about one and a half times your normal round of parsing.
# - **Make each alert fire once** in staging, and check that it clears. Repeat this after each upgrade, because names and units change.
# - **Page on a growing backlog, and on a scheduler whose heartbeats have stopped.** For a full pool, open a ticket.
# - **Begin each pool's name with its resource.** Then one expression covers all the pools of that resource.
# - **Also alert on the delays that users notice.** Use a canary DAG, and a
#   [deadline](https://airflow.apache.org/docs/apache-airflow/stable/howto/deadline-alerts.html) on each important DAG.
#
# Give these settings to both the scheduler and the DAG processor:
#
# ```ini
# [metrics]
# statsd_on = True
# statsd_host = statsd-exporter
# statsd_port = 9125
# ```
#
# **How this lab differs from your installation.** `metrics-bridge` replaces `statsd_exporter`, and supports only the features that the course's mapping file
# uses. That file was also tested on `statsd_exporter` 0.30.0 with sample lines, and gave the same series as `metrics-bridge`. The lab has no Alertmanager, so a
# firing alert pages nobody. Managed Airflow services publish these metrics under their own names.
#
# **On Airflow 2** a file's parse time has the right unit, and the metric's name does not contain the DAG bundle. So change the mapping file. These steps come from
# reading Airflow 2's source:
#
# 1. In the mapping of the parse time, remove the bundle and `scale: 1000`.
# 2. If you have one executor, also remove the mapping that drops `airflow.executor.*`. With one executor, Airflow 2 sends the executor's metrics only under those names.
# 3. Make each alert fire again.

# %% [markdown]
# The next cell stops Prometheus and Celery, and restores the course's settings.

# %%
lab.services.configure({})

# %% [markdown]
# # Quiz
#
# This lab ends part 3. Each of these five questions applies a result from labs 09 to 12 to a new situation.

# %%
lab.quiz()
