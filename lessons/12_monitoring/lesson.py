# %% [markdown]
# # 12 · Monitoring
#
# **Thursday, 11:00.** The review of yesterday's incident has one question left. The pool was full for more than half an hour, there are two alerts on pools, and nobody was paged. Both alerts came from a blog post, and
# have been green since the day they were added.
#
# An alert that cannot fire looks just like one that has no reason to. So the rule of this lab is that **you have seen each alert fire, and clear**. Airflow sends its real metrics by StatsD to a bridge, and a real Prometheus
# reads the bridge.
#
# **Core: 45 minutes.** You will:
#
# - follow a pool's figures from Airflow to Prometheus;
# - see why two popular alerts never fire;
# - watch alerts on a full pool, a growing backlog and a stuck scheduler;
# - write a utilisation query in SQL, and an alert for a whole resource in PromQL.
#
# **Going further: 25 minutes.** A full executor, slow and broken DAG files, testing rules, and OpenTelemetry.
#
# The rules are those of `docker/monitoring/alerts.yml`, which is meant for production. Here they run `SPEED` times faster: at 60, **each of their minutes lasts a second**. Their thresholds are unchanged, except for one in section 4. The set-up cell starts Celery as well, so it takes twenty seconds.

# %% tags=["parameters"]
SLOTS = 4  # the pool that fills up
SPEED = 60  # how many times faster than production the rules run

# %%
import pandas as pd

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
POOL = '{pool="api_inventory_shared"}'

lab.services.configure(MONITORED)
lab.prometheus.load_rules(RULES, speed=SPEED)


def metric(expression):
    """The sum of what an expression gives now."""
    return lab.prometheus.query(expression).value.sum()


def show_rules(*names):
    """The expression and duration of some of the rules."""
    for rule in RULES.split("\n\n"):
        if any(f"alert: {name}\n" in rule for name in names):
            print(rule[rule.index("      - ") :].partition("\n        labels")[0])


def summary(readings, *alerts):
    """Whether each alert fired, and how it ended."""
    for name in alerts:
        fired = readings[name].eq("firing")
        print(f"{name}: fired {fired.any()}, and at the end {readings[name].iloc[-1]}")


# %% [markdown]
# ## 1. A full pool, and the alerts that people copy
#
# ### What Airflow sends
#
# This DAG puts six tasks in a pool with too few slots for them. The gate holds their calls.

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

# %% anchor="pool-metrics"
run = lab.trigger("lookups")
lab.watch(
    lambda: {"running": metric(f"airflow_pool_running_slots{POOL}")},
    until=lambda r: r["running"] == run.in_flight,
)
figures = lab.prometheus.query('{__name__=~"airflow_pool_.*_slots", pool="api_inventory_shared"}')
run.stop()
figures

# %% [markdown]
# Every `pool_metrics_interval`, `airflow.jobs.scheduler_job_runner:SchedulerJobRunner._emit_pool_metrics` sends five lines for each pool, like this one, over UDP:
#
# ```text
# airflow.pool.open_slots.api_inventory_shared:0|g
# ```
#
# That is StatsD. A **gauge**, marked `g`, is a current value. A **counter** only rises, and a **timer** is one duration. Prometheus fetches its figures and takes no messages, so a bridge must keep them for it, and move the pool's name into a
# **label**, which a query can select by. In production `statsd_exporter` does that, going by a mapping file. The course's bridge reads the same file, `docker/monitoring/statsd-mapping.yml`:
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
# The `ttl` is important. Without one, a gauge keeps its last value for ever, and a dead scheduler's pools look calm. Airflow changes some names before it sends them: the pool `db.orders` gets the label `db__orders`.
#
# Two things are not in the table: **the pool's size, and anything called "used"**.
#
# ### Four alerts
#
# An alert is an expression in PromQL. It is **pending** while that gives any result, and **fires** when it has done so for the whole of its `for`. This is all the PromQL that the lab needs:
#
# | Write | For |
# |---|---|
# | `x{pool="a"}`, `x{pool=~"a_.*"}` | the series of `x` with that label, or with a label that the pattern matches from end to end |
# | `x > 5` | those series that are above 5, and none of the others |
# | `sum(x)`, `max(x)` | one series: all of them added up, or the largest. `without (a)` combines only series that differ in the label `a`. |
# | `absent(x)` | a result only when `x` has no series at all |
# | `delta(x[5m])`, `increase(x[5m])` | how much a gauge, or a counter, has changed in five minutes |
# | `x and y`, `x or y` | `x` where `y` has a result with the same labels, or else `y`. `on ()` and `ignoring (…)` say which labels count. |
#
# `COPIED` has the two alerts from the incident. They are valid, and Prometheus loads them without a murmur.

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
# The cell printed the course's own two, for comparison. A name with a colon is computed by the rule file: `airflow_pool:utilisation` is running plus queued, divided by running plus queued plus open. For a pool with
# `include_deferred` that reads too low until the pool is quite full. Exercise 1 gets the exact figure from the database.
#
# Now replay the incident. The pool fills, and another run arrives every two minutes, by the rules' clock, while none finishes. Then the runs are stopped.
#
# **Predict.** The backlog will grow to many times the pool's size. Which of the four alerts fire?
#
# <details><summary>Answer</summary>
#
# Neither of the copied ones even becomes pending.
#
# </details>

# %% anchor="copied-alerts"
OURS, THEIRS = ["PoolNearlyFull", "PoolBacklogGrowing"], ["CopiedUsedSlots", "CopiedQueuedSlots"]


def pool():
    states = ("scheduled", "queued", "running")
    slots = {state: metric(f"airflow_pool_{state}_slots{POOL}") for state in states}
    return slots | lab.prometheus.alerts()


def all_are(state, names):
    return lambda reading: all(reading[name] == state for name in names)


parts = [lab.watch(pool, until=all_are("inactive", OURS))]
run = lab.trigger("lookups")
while not all_are("firing", OURS)(parts[-1].iloc[-1]) and len(parts) < 3600 / SPEED:
    lab.rest("POST", "/dags/lookups/dagRuns", json={"logical_date": None})
    parts.append(lab.watch(pool, seconds=120 / SPEED))
stopped = lab.clock()
run.stop()
parts += [lab.watch(pool, until=all_are("inactive", OURS)), lab.watch(pool, seconds=1)]

readings = pd.concat(parts)
summary(readings, *OURS)
for name in THEIRS:
    print(f"{name} was only ever:", *sorted(set(readings[name])))
print("queued_slots never passed the pool's size:", readings.queued.max() <= SLOTS)
lab.chart(
    readings,
    title="The backlog is in scheduled_slots, which neither copied alert reads",
    panels={"slots": ["running", "queued", "scheduled"], "alerts": OURS + THEIRS},
    marks={"runs stopped": stopped},
)

# %% [markdown]
# - **There is no `pool.used_slots`.** In PromQL a missing metric is no error. It gives an empty result, which means all is well.
# - **`queued` is not the queue for the pool.** A queued task has its slots already, so `queued_slots` cannot pass the pool's size, unless someone has just made the pool smaller. The tasks that wait are `scheduled`.
#
# Their `for` is what keeps the course's two quiet on a normal night. A full pool is a pool at work, so the first only opens a ticket. The second pages, because
# work that arrives faster than it leaves does not clear by itself.
#
# ## 2. A scheduler that is stuck
#
# Someone's migration script locks a table that the scheduler needs, for ten seconds. Two rules watch the loop.

# %%
show_rules("SchedulerSilent", "SchedulerLoopSlow")

# %% [markdown]
# A timer arrives as counters: of all loops, and of those that took at most (`le`) 7.5 seconds. If the first grew more than the second, a loop was slow.
#
# **Predict.** Which fires first?
#
# <details><summary>Answer</summary>
#
# `SchedulerSilent`. The alert on slow loops fires only when the trouble is over.
#
# </details>

# %% anchor="stuck-scheduler"
BOTH = ["SchedulerSilent", "SchedulerLoopSlow"]


def loop():
    return {
        "loops so far": metric("airflow_scheduler_loop_seconds_count")
    } | lab.prometheus.alerts()


before = lab.watch(loop, until=lambda r: all(r[name] == "inactive" for name in BOTH))
before = pd.concat([before.tail(1), lab.watch(loop, seconds=1)])
with lab.hold_lock("LOCK TABLE slot_pool IN EXCLUSIVE MODE"):
    locked = lab.clock()
    during = lab.watch(loop, until=lambda r: r[BOTH[0]] == "firing" and lab.clock() > locked + 10)
released = lab.clock()
after = pd.concat(
    [
        lab.watch(loop, until=lambda r: r["SchedulerLoopSlow"] == "firing"),
        lab.watch(loop, until=lambda r: all(r[name] == "inactive" for name in BOTH)),
        lab.watch(loop, seconds=1),
    ]
)

readings = pd.concat([before, during, after])
readings["loops so far"] -= readings["loops so far"].iloc[0]
print("SchedulerLoopSlow while the scheduler was stuck:", set(during.SchedulerLoopSlow))
summary(readings, *BOTH)
lab.chart(
    readings,
    title="A loop reports its duration only when it ends, so alert on silence too",
    panels={"loops so far": ["loops so far"], "alerts": BOTH},
    marks={"table locked": locked, "released": released},
)

# %% [markdown]
# A stuck process sends nothing, and that includes the news that it is stuck. The pools' gauges were frozen too. So the one alert that you cannot do without is on a counter that has **stopped**, with `absent` for when the bridge is gone as well.
#
# With two schedulers, both add to this counter, so it fires only when both are silent. And it would miss the lock of lab 10, under which the loop kept turning. `PoolBacklogGrowing` catches that only while new work keeps arriving. A backlog that stands still takes a canary DAG.
#
# ## Exercise 1: utilisation in SQL
#
# The metrics lack a pool's size and its `include_deferred`, so an exact figure has to come from the database. This is the query that goes round. Correct it.
#
# - **One row for every pool,** with the columns `pool`, `occupied` and `utilisation`.
# - **`occupied` is what the scheduler counts.** The check holds it against `occupied_slots` in `GET /api/v2/pools`.
# - **`utilisation` is a fraction,** and NULL for a closed pool (0 slots) or an unlimited one (-1).
#
# `slot_pool` has `pool`, `slots` and `include_deferred`. `task_instance` has `pool`, `pool_slots` and `state`. The check makes pools and tasks of its own.

# %% starter="utilisation"
query = """
    SELECT p.pool, count(*) AS occupied, count(*)::float / p.slots AS utilisation
    FROM slot_pool p JOIN task_instance t ON t.pool = p.pool
    WHERE t.state IN ('running', 'queued')
    GROUP BY p.pool, p.slots
"""

# %% [markdown] proof="utilisation"
# As inherited, it fails its check:

# %% proof="utilisation" anchor="utilisation-query"
lab.check("utilisation", answer=query, force=True)

# %% [markdown] answer="utilisation"
# This is the sum that `airflow.models.pool:Pool.slots_stats` makes. The test of the state belongs in the `ON`, or a pool with no such task loses its row.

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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("utilisation")
# lab.sql(query)
# lab.solution("utilisation")

# %% [markdown]
# ## Exercise 2: one alert for the whole warehouse
#
# Lab 02 split the warehouse into several pools, and lab 01 named each pool after its resource, as in `warehouse_shop_etl`. Write the expression for **one** alert, which fires as soon as the tasks that wait for the warehouse's pools ask for **more than 5 slots in all**.
#
# It must cover pools that do not exist yet, and leave out those of other resources, such as `api_warehouse_sync`. The check builds three real backlogs, and asks Prometheus.

# %% starter="whole_warehouse"
expression = 'airflow_pool_queued_slots{pool=~".*warehouse.*"} > 5'

# %% [markdown] proof="whole_warehouse"
# As inherited, it fails its check:

# %% proof="whole_warehouse"
lab.check("whole_warehouse", answer=expression, force=True)

# %% [markdown] answer="whole_warehouse"
# Waiting is `scheduled`, the prefix selects the resource, and the sum comes before the comparison.

# %% answer="whole_warehouse"
expression = 'sum(airflow_pool_scheduled_slots{pool=~"warehouse_.*"}) > 5'

# %% passes="whole_warehouse"
lab.check("whole_warehouse", answer=expression)

# %%
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("whole_warehouse")
# lab.prometheus.query("airflow_pool_scheduled_slots")
# lab.solution("whole_warehouse")

# %% [markdown]
# That is the core. If you stop here, read **Take to production** at the end first.
#
# # Going further
#
# ## 3. Tasks that could run, and no room in the executor
#
# The usual rule is `scheduler.tasks.executable > 0` with `executor.open_slots == 0`. This DAG has 12 tasks for the executor's 12 slots. A second run then adds 12 that must wait.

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

# %% [markdown]
# **Predict.** What does `scheduler.tasks.executable` say while no task waits, and then while 12 do?
#
# <details><summary>Answer</summary>
#
# 12 both times. It is the size of the last batch that was queued.
#
# </details>


# %% anchor="executable-gauge"
def executor():
    return {
        "open executor slots": metric("airflow_executor_open_slots"),
        "tasks.executable": metric("airflow_scheduler_tasks_executable"),
        "scheduled_slots": metric('airflow_pool_scheduled_slots{pool="default_pool"}'),
    } | lab.prometheus.alerts()


run = lab.trigger("dozen")
full = lab.watch(executor, until=lambda r: r["open executor slots"] == r["scheduled_slots"] == 0)
full = pd.concat([full.tail(1), lab.watch(executor, seconds=2)])
second = lab.clock()
lab.rest("POST", "/dags/dozen/dagRuns", json={"logical_date": None})
waiting = lab.watch(executor, until=lambda r: r["ExecutorFull"] == "firing")
stopped = lab.clock()
run.stop()
cleared = lab.watch(executor, until=lambda r: r["ExecutorFull"] == "inactive")

readings = pd.concat([full, waiting, cleared, lab.watch(executor, seconds=1)])
show_rules("ExecutorFull")
summary(readings, "ExecutorFull")
lab.chart(
    readings,
    title="tasks.executable freezes when the executor is full; scheduled_slots does not",
    panels={
        "slots": ["open executor slots", "scheduled_slots"],
        "tasks.executable": ["tasks.executable"],
        "alert": ["ExecutorFull"],
    },
    marks={"a second run": second, "runs stopped": stopped},
)
pd.DataFrame([full.iloc[-1], waiting.iloc[-1]], ["one run", "two runs"]).iloc[:, :3]

# %% [markdown]
# The gauge is set inside the critical section, and the scheduler skips that when its executor is full. So the usual rule fires for an executor that is merely busy. The course's rule asks for tasks that wait in a pool with room.
#
# Its first half means that the running tasks have reached `parallelism`. With one executor, `open_slots <= 0` says the same. But several executors share that limit, while each one reports open slots as if it were alone:
# see `airflow.jobs.scheduler_job_runner:SchedulerJobRunner._critical_section_enqueue_task_instances`. So the rule adds them up.
#
# Neither can fire on the LocalExecutor of Airflow 3.3.2, which never looks full, as lab 01 found. There, alert on `queued_slots` staying above zero. That also catches lab 11's queue without a worker.
#
# ## 4. A bad deploy
#
# The DAG processor sends metrics too, once it has `statsd_on`. This one has a single parser. Six files are healthy, until a deploy makes each wait 3.2 seconds at the top. A second deploy adds a file whose parser dies without a word, like the killed one of lab 09.
# The rule allows a round of 180 s, to fit lab 09's plan for 5,000 files. For these six files the experiment lowers that to 15 s.
# It also empties the DAG folder, so to go back to a section, run its `%%dag` cell again.

# %%
show_rules("DagFileSlow", "ParsingRoundSlow", "DagImportErrors")

# %% [markdown]
# **Predict.** A new file goes to the front of the queue, so the broken one is parsed within seconds. When does `DagImportErrors` become pending?
#
# <details><summary>Answer</summary>
#
# Not until the round is over. The count of errors is sent once in a round, so slow files delay the news of broken ones.
#
# </details>

# %% anchor="parsing-alerts"
PARSING = ["DagFileSlow", "ParsingRoundSlow", "DagImportErrors"]
PARSER = {
    "metrics.statsd_on": True,
    "dag_processor.parsing_processes": 1,
    "dag_processor.min_file_process_interval": 30,
}
REPORTS = [f"report_{n}" for n in range(6)]


def deploy(names, top_level=""):
    text = "import os, time\nfrom airflow.sdk import DAG\n{}\nd = DAG('{}')"
    lab.dag_folder.write({f"{name}.py": text.format(top_level, name) for name in names})
    return lab.clock()


def parsing():
    return lab.prometheus.alerts() | {
        "a round (s)": metric("airflow_dag_processing_total_parse_time"),
        "DAGs": len(lab.sql("SELECT dag_id FROM dag")),
    }


lab.services.kill("dag-processor")
lab.dag_folder.clear()
deploy(REPORTS)
lab.services.configure(MONITORED | {"dag-processor": PARSER})
lab.prometheus.load_rules(RULES.replace("parse_time > 180", "parse_time > 15"), speed=SPEED)
lab.watch(parsing, until=lambda r: r["DAGs"] == 6)

parts = [lab.watch(parsing, seconds=1)]
deployed = deploy(REPORTS, "time.sleep(3.2)")
parts.append(lab.watch(parsing, until=lambda r: r["DagFileSlow"] == "firing"))
broken = deploy(["broken"], "os._exit(1)")
parts.append(lab.watch(parsing, until=lambda r: r[PARSING[1]] == r[PARSING[2]] == "firing"))
repaired = deploy(["broken"])
parts.append(lab.watch(parsing, until=lambda r: r["DAGs"] == 7))
deploy(REPORTS)
parts.append(lab.watch(parsing, until=lambda r: all(r[name] == "inactive" for name in PARSING)))

readings = pd.concat([*parts, lab.watch(parsing, seconds=1)])
summary(readings, *PARSING)
lab.chart(
    readings,
    title="A slow file shows at once; the round and its errors, only when the round ends",
    panels={"a round (s)": ["a round (s)"], "alerts": PARSING},
    limits={"a round (s)": 15},
    marks={"slow files": deployed, "a broken one": broken, "repaired": repaired},
)

# %% [markdown]
# Three details decide whether these rules work.
#
# - **The names have no `scheduler.` in front.** They are `dag_processing.import_errors`, `dag_processing.total_parse_time` and `dag_processing.last_duration`.
# - **`total_parse_time` is no sum.** It is the time until the last file in the queue was handed to a parser, so more parsers shorten it. One edited file can be a round by itself, which resets the alert: see the drop after the repair.
# - **`last_duration` has the wrong unit in 3.3.2.** `airflow.dag_processing.manager:process_parse_results` sends seconds in a timer, which StatsD takes for milliseconds. Unless the mapping has `scale: 1000`, a file of 3 seconds reads as 0.003.
#
# ## 5. Test the rules
#
# Watching proves that the metrics exist and mean what you think. `promtool` proves the rest, at the real durations and in a moment: it feeds made-up series to the rules. `alerts.test.yml` has cases in which each alert must fire, and cases in
# which it must not, such as one burst, a closed pool and an unlimited one.

# %%
print(lab.prometheus.test_rules())

# %% [markdown]
# You need both. A test of `CopiedUsedSlots` would pass, for its author would make up a series of that name.
#
# ## 6. Under OpenTelemetry
#
# With `[metrics] otel_on`, Airflow sends the same metrics to a collector, and no mapping file is needed. This table is read from Airflow's source and **was not run** here.
#
# | | StatsD, with the course's mapping | OpenTelemetry |
# |---|---|---|
# | A pool's backlog | `airflow_pool_scheduled_slots{pool="x"}` | `airflow.pool.scheduled_slots`, with the attribute `pool_name` |
# | A file's parse | `airflow_dag_file_parse_seconds{file="x"}` | `airflow.dag_processing.last_duration`, with `file_name` and `bundle_name` |
# | The loop | `airflow_scheduler_loop_seconds` | `airflow.scheduler.scheduler_loop_duration`, a histogram of milliseconds |
# | The heartbeat | `airflow_scheduler_heartbeats_total` | `airflow.scheduler_heartbeat` |
#
# A collector's Prometheus exporter turns the dots into underscores, and may add suffixes, so look at what arrives before you port a rule. Each metric also comes under its old name, with the pool in it, until you turn off
# `legacy_names_on`. With plain StatsD leave that on, for the old name is the only one that says which pool it is.
#
# # Take to production
#
# - **Take the files in `docker/monitoring`:** the mapping, the rules and their tests. Run `promtool test rules` in CI.
# - **Set `ParsingRoundSlow` from your own round,** at about one and a half times its normal length.
# - **Cause each alert once,** in staging, and again after each upgrade. Names and units change.
# - **Page on a backlog that grows and on silence.** A full pool is worth a ticket.
# - **Name pools by their resource,** so that one expression covers them all.
# - **Alert on what users feel, too:** a canary DAG, and a deadline on the DAGs that matter.
#
# ```ini
# # On the scheduler and the DAG processor alike.
# [metrics]
# statsd_on = True
# statsd_host = statsd-exporter
# statsd_port = 9125
# ```
#
# **How this lab differs from your installation.** The bridge stands in for `statsd_exporter`, and reads only the part of its format that the file uses. The file was also run on `statsd_exporter` 0.30.0, with sample lines, and gave the same series as the bridge. There is no Alertmanager, so firing pages nobody. Managed services
# publish these metrics under names of their own.
#
# **On Airflow 2** a file's parse time has the right unit, and no bundle in its name. By its source, you need to take the bundle out of that mapping, and remove `scale: 1000`. With one executor, also remove the rule that drops `airflow.executor.*`, because Airflow 2 then sends only those names. Then watch each alert fire again.
#
# The last cell puts the services back.

# %%
lab.services.configure({})
