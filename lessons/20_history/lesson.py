# %% [markdown]
# # 20 · Your own Airflow
#
# **Monday, 08:40.** This week you are on call for another team's Airflow at Copperpot. You did not write its DAGs. You cannot query its database, and your login has the role
# Viewer. Two tickets are open. One says that the weekly figures have not arrived. The other says that two nightly DAGs are too slow, and asks for larger pools.
#
# In the earlier labs, the lab kit told you why a task waited, and drew each run. At work you do not have the kit. So this lab uses only
# [dag-triage](../triage/README.md) and Airflow's own tools. The mocks are in [live mode](../docs/resources.md#live-mode): all work takes real time, and your
# seconds will differ a little from those in the text.
#
# **Core: 35 minutes.** You will:
#
# - find the root cause in an Airflow where several DAGs wait;
# - export a night's history, and see how each pool was used;
# - simulate two changes to the pools on that history;
# - make both changes, and compare the predictions with a real night.

# %% tags=["parameters"]
API_WORKERS = 2  # how many calls the inventory API can serve at full speed

# %%
import json

import pandas as pd

import labkit

lab = labkit.start("history")

# %% [markdown]
# `lab.triage` runs a dag-triage command with only Airflow's address and a Viewer's login. The command's files are in the folder `workbook/history`.
# The helpers below create the other team's DAGs, start their runs and draw plots. They diagnose nothing.
# `triage` prints a command's output. `as_json` and `forecast` add `--format json`, and return the data.

# %% helper=true
# Helper: defines the other team's DAGs, and the functions that run them. Run it. You need not read it.
MONDAY = """
import time

from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, task

with DAG("orders_load"):
    task(lambda: None, task_id="load", pool="db_orders")()

with DAG("finance_report"):
    ExternalTaskSensor(
        task_id="wait_for_orders", external_dag_id="orders_load", poke_interval=2, pool="reports"
    )

with DAG("weekly_figures"):
    task(lambda: None, task_id="calculate", pool="reports")()

with DAG("newsletter"):
    task(lambda part: time.sleep(3600), task_id="send", pool="mail").expand(part=[1, 2])
"""
MONDAY_POOLS = {
    "db_orders": (0, "Closed for Saturday's database upgrade"),
    "reports": (1, "The reporting server"),
    "mail": (1, "The mail provider"),
}
NIGHT = """
import time

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import DAG, task

with DAG("rebuild"):

    @task(pool="warehouse")
    def build_table(seconds):
        time.sleep(seconds)

    build_table.expand(seconds=[26, 26, 17, 17])

with DAG("stock_sync"):

    @task(pool="api_inventory")
    def look_up(sku):
        HttpHook("GET", "inventory_api").run(f"/stock/{sku}")

    look_up.expand(sku=["CP-1001", "CP-1002", "CP-1003", "CP-1004"])
"""
DASHBOARD = """
import time

from airflow.sdk import DAG, task

with DAG("dashboard"):

    @task(pool="warehouse")
    def refresh(chart):
        time.sleep(0.5)

    refresh.expand(chart=["sales", "stock", "returns", "visits"])
"""
first_nights = []


def start_runs(*dag_ids, run_id=None, date=None):
    for dag_id in dag_ids:
        body = {"dag_run_id": run_id, "logical_date": date}
        lab.rest("POST", f"/dags/{dag_id}/dagRuns", json=body).raise_for_status()


def wait_until(query):
    lab.watch(lambda: {"done": lab.sql(query).iat[0, 0]}, until=lambda r: r["done"], every=0.5)


def wait_for_runs(*dag_ids):
    names = ", ".join(map(repr, dag_ids))
    wait_until(f"SELECT bool_and(end_date IS NOT NULL) FROM dag_run WHERE dag_id IN ({names})")


def monday_morning():
    lab.dag_folder.delete("orders_load")
    for name, (slots, description) in MONDAY_POOLS.items():
        lab.pools.set(name, slots, description=description)
    lab.dag("orders_load", MONDAY)
    start_runs(
        "orders_load", "finance_report", "newsletter", run_id="monday", date="2026-03-02T00:00Z"
    )
    log = "/dags/finance_report/dagRuns/monday/taskInstances/wait_for_orders/logs/1"
    lab.watch(lambda: {"log": lab.rest("GET", log).text}, until=lambda r: "Poking for" in r["log"])
    start_runs("weekly_figures", run_id="monday")
    wait_until("""SELECT count(*) FILTER (WHERE state = 'scheduled') = 3
                  AND count(*) FILTER (WHERE state = 'running') = 2 FROM task_instance""")


def run_night():
    """Runs the three nightly DAGs to their end. Returns the time at which the night began."""
    lab.dag_folder.delete("orders_load")
    for name in MONDAY_POOLS:
        lab.pools.delete(name)
    lab.inventory.configure(workers=API_WORKERS, seconds=14)
    # An interrupted cell can have left runs behind.
    wait_until("SELECT count(*) = 0 FROM dag_run WHERE end_date IS NULL")
    began = lab.sql("SELECT now()").iat[0, 0].isoformat()
    start_runs("stock_sync", "rebuild")
    wait_until(f"""SELECT count(*) > 0 FROM task_instance
                   WHERE dag_id = 'rebuild' AND queued_dttm > '{began}'""")
    start_runs("dashboard")
    wait_for_runs("rebuild", "stock_sync", "dashboard")
    return began


def first_night():
    lab.pools.set("warehouse", 4)
    lab.pools.set("api_inventory", 2)
    lab.pools.delete("warehouse_short")
    lab.dag("rebuild", NIGHT)
    lab.dag("dashboard", DASHBOARD)
    began = run_night()
    first_nights.append(began)
    return began


def need_first_night():
    """Does the work of section 2, if you skipped it."""
    if not (first_nights and (lab.triage_folder / "night1.jsonl").exists()):
        triage(f"dag-triage export --since {first_night()} --output night1.jsonl")


# %% helper=true
# Helper: defines triage(), as_json(), forecast(), show_plots() and compare(). Run it. You need not read it.
import re

import matplotlib.pyplot as plt
from IPython.display import HTML, display


def triage(command):
    print(lab.triage(command).stdout)


def as_json(command):
    finished = lab.triage(f"{command} --format json")
    if finished.returncode == 2:
        raise labkit.LabError(finished.stdout)
    return json.loads(finished.stdout)


def forecast(options):
    """A replay of the first night, as JSON."""
    result = as_json(f"dag-triage replay night1.jsonl {options}")
    if result["refused"]:
        raise labkit.LabError(
            f"replay refused to predict: its baseline's error is {result['baseline']['error']:.0%}. "
            "Your machine may have been busy during the night. Run section 2 again."
        )
    return result


def show_plots(page, heading):
    """Shows the plots under one heading of a report, with the colours of the tasks."""
    text = (lab.triage_folder / page).read_text("utf-8")
    [part] = [each for each in text.split("<h2")[1:] if f">{heading}</h2>" in each]
    colours = re.findall(r'class="key" style="background: (#\w+)"></span>([^<]+)', part)
    key = "".join(f' &nbsp; <span style="color: {c}">■</span> {name}' for c, name in colours)
    display(HTML(f"<p><b>{heading}</b>{key}</p>" + "".join(re.findall(r"<img [^>]+>", part))))


def compare(times):
    looks = {"first night": "#b3bb4f", "predicted": "#9a96f0", "second night": "#34409a"}
    axes = times[list(looks)].plot.barh(color=looks, figsize=(9, 3.8), width=0.8)
    for bars in axes.containers:
        axes.bar_label(bars, fmt="%.0f s", padding=3)
    off = (times["second night"] - times["predicted"]).abs()
    title = f"The largest error of the prediction is {off.max():.0f} s, for {off.idxmax()}"
    axes.set_title(title, loc="left", fontweight="bold")
    axes.set(xlabel="seconds from the start of the run to its end", ylabel="")
    axes.invert_yaxis()
    axes.margins(x=0.08)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    plt.tight_layout()
    plt.show()


# %% [markdown]
# ## 1. Which waits will never end?
#
# The first ticket is about the DAG `weekly_figures`. Four DAGs have a run in the state `running`, and no task has failed.
#
# | DAG | Its tasks |
# |---|---|
# | `weekly_figures` | `calculate` waits for the pool `reports`. A running task has the only slot. |
# | `newsletter` | One `send` task waits for the pool `mail`. The other is running, and has the only slot. |
# | `finance_report` | A sensor is running in the pool `reports`. It waits for the run of `orders_load`. |
# | `orders_load` | `load` waits for the pool `db_orders`, which has 0 slots. |
#
# At work, nobody gives you this table. `dag-triage why` collects the same facts from every DAG.

# %%
lab.predict("stuck_runs")

# %% tags=["nbval-ignore-output"] anchor="why-at-work"
monday_morning()
triage("dag-triage why")

# %%
findings = as_json("dag-triage why")["findings"]
stuck = sorted({finding["dag_id"] for finding in findings if finding["stuck"]})
print("stuck:", stuck)
lab.explain("stuck_runs", len(stuck))

# %% [markdown] explains="stuck_runs"
# `weekly_figures` and `newsletter` look the same in Airflow's UI: each has a `scheduled` task and a full pool. The difference is the task that holds the slot.
# `send` will end. The sensor will not, because it waits for a task that cannot start.
#
# Read the report from its end. The section START HERE names the root cause. A larger pool `reports` would close the ticket, but the orders would still not be loaded.

# %% [markdown]
# ### Confirm it with Airflow's own tools
#
# Before you change a pool, find out why it has its size. Open Airflow's UI, choose **Admin → Pools**, and read the descriptions.

# %%
lab.ui()

# %% [markdown] folded=true
# ![Airflow's list of pools. The pool db_orders has 0 slots, and its description says that it was closed for a database upgrade.](../lessons/20_history/images/closed_pool.png)
#
# Someone closed `db_orders` for an upgrade, and did not open it again.

# %% [markdown]
# The owners of the orders database confirm that `db_orders` can have slots again. dag-triage cannot change anything, and neither can a Viewer. So an administrator runs Airflow's own command.
# Then you ask again. The exit code is 1 if a wait will not end until someone acts, and 0 if every wait will end by itself.

# %%
lab.cli("airflow pools set db_orders 4 'The orders database'")
wait_for_runs("orders_load", "finance_report", "weekly_figures")
print("exit code:", lab.triage("dag-triage why").returncode)

# %% [markdown]
# ## 2. Which pool needs a change?
#
# The second ticket says that `dashboard` and `stock_sync` are too slow. Three DAGs run each night. In this lab, a night takes about half a minute.
#
# | DAG | Tasks | Each takes | Pool |
# |---|---|---|---|
# | `rebuild` | 4 × `build_table` | 17 or 26 s | `warehouse`, 4 slots |
# | `dashboard`, which starts just after `rebuild` | 4 × `refresh` | 0.5 s | `warehouse` |
# | `stock_sync` | 4 × `look_up`, which calls the inventory API | 14 s | `api_inventory`, 2 slots |
#
# `why` describes the present moment. To size a pool, you need its history. Only `export` reads Airflow. The other two commands read the exported file.
#
# ![export reads Airflow and writes a history file. pools describes that file. replay simulates it twice: first unchanged, to measure its error, and then with your change.](../lessons/20_history/images/replay.svg)
#
# To *split* a pool is to give some of its tasks their own pool, as in lab 02. The next cells run one night, export it, and ask where a split would help.

# %%
lab.predict("pool_to_split")

# %% tags=["nbval-ignore-output"]
began = first_night()
triage(f"dag-triage export --since {began} --output night1.jsonl")

# %% tags=["nbval-ignore-output"] anchor="pools-report"
triage("dag-triage pools night1.jsonl --html pools.html")
show_plots("pools.html", "warehouse")
show_plots("pools.html", "api_inventory")

# %%
pools = as_json("dag-triage pools night1.jsonl")["pools"]
to_split = sorted(pool["name"] for pool in pools if pool["split"])
lab.explain("pool_to_split", " and ".join(to_split) or "neither")

# %% [markdown] explains="pool_to_split"
# In each plot, the upper part shows who held the slots, and the lower part shows how many tasks waited. The time axis shows clock time, not the time since the night began. Both pools were full, and tasks waited in both.
#
# In `warehouse`, compare *Median time* with *Median wait* for `dashboard.refresh`. It waited many times longer than it ran, while long tasks held every slot.
# One reserved slot would remove most of that wait. In `api_inventory`, all tasks are equally long. A split would only change which of them waits.
#
# *Median time* is longer than *Each takes* in the table at the start of this section. A task holds its slot from the state `queued`, so its start-up counts too.

# %% [markdown]
# ### Open the report
#
# The plots come from `pools.html`. In JupyterLab's file browser, open the folder `workbook/history`, and double-click that file. It needs no network, so you can attach it to a ticket.
# Open `night1.jsonl` with the editor too. It has names, states and times, but no XCom, log or credential.
#
# ## 3. Replay the night with other pools
#
# `replay` simulates Airflow's scheduler on the exported runs. No task runs, so you can try any change safely.
#
# The warehouse's owners allow 4 queries at once, so a split must keep that total. `--move` puts the dashboard's tasks in a new pool, and `--pool` sets the sizes.

# %%
need_first_night()
SPLIT = "--move dashboard:refresh=warehouse_short --pool warehouse_short=1 --pool warehouse=3"

# %%
lab.predict("cost_of_the_split")

# %% tags=["nbval-ignore-output"] anchor="replay-a-split"
triage(f"dag-triage replay night1.jsonl {SPLIT}")

# %%
runs = pd.DataFrame(forecast(SPLIT)["runs"]).set_index("dag_id")
change = runs.predicted_seconds["rebuild"] / runs.baseline_seconds["rebuild"]
lab.explain("cost_of_the_split", "later" if change > 1.05 else "not later")

# %% [markdown] explains="cost_of_the_split"
# Read the report from the top. First, `replay` simulates the night with nothing changed, and compares that *baseline* with the real times. If its error is above 10%,
# it refuses to predict.
#
# Then read the row of **every** DAG. `dashboard` no longer waits for `rebuild`. But the fourth `build_table` task now waits for one of three slots, so `rebuild` takes
# 17 + 17 = 34 s and not 26 s, plus start-up. Its owners accept that.

# %% [markdown]
# ### Compare several sizes
#
# For `stock_sync`, the ticket asks for a larger pool. `--sweep` replays the night once for each size.

# %%
lab.predict("third_slot")

# %% tags=["nbval-ignore-output"] anchor="sweep"
SWEEP = "--sweep api_inventory=1,2,3,4,5,6"
triage(f"dag-triage replay night1.jsonl {SWEEP} --html sweep.html")
show_plots("sweep.html", "Other sizes of api_inventory")

# %%
seconds = {size["slots"]: size["run_seconds"]["median"] for size in forecast(SWEEP)["sweep"]}
lab.explain("third_slot", seconds[3])

# %% [markdown] explains="third_slot"
# The right plot shows steps, not a smooth curve. With 3 slots, the fourth lookup still waits for one of the first three. With 4 slots no lookup waits, and the predicted
# time is halved. More slots change nothing, because there are only four tasks. So you choose 4.

# %% [markdown]
# ## 4. Make the changes, and measure
#
# Save the prediction first. Then make both changes. `airflow pools import` creates or resizes several pools from one file, which you can keep in git.
# A task's pool is part of its DAG, so the move is a change to the code.

# %%
need_first_night()
CHANGES = """--move dashboard:refresh=warehouse_short
             --pool warehouse_short=1 --pool warehouse=3 --pool api_inventory=4"""
prediction = forecast(CHANGES)

new_pools = {
    "warehouse": {"slots": 3, "description": "Long queries. The warehouse allows 4 in all."},
    "warehouse_short": {"slots": 1, "description": "Short queries. The warehouse allows 4 in all."},
    "api_inventory": {"slots": 4, "description": "The inventory API"},
}
print(lab.cli("airflow pools import pools.json", files={"pools.json": json.dumps(new_pools)}))

# %%
# %%dag dashboard
import time

from airflow.sdk import DAG, task

with DAG("dashboard"):

    @task(pool="warehouse_short")
    def refresh(chart):
        time.sleep(0.5)

    refresh.expand(chart=["sales", "stock", "returns", "visits"])

# %% [markdown]
# Now run a second night, and export it. `replay` with no option gives the real time of each run.

# %%
lab.predict("real_gain")

# %% tags=["nbval-ignore-output"] anchor="prediction-and-real-run"
began = run_night()
triage(f"dag-triage export --since {began} --output night2.jsonl")

first = pd.DataFrame(prediction["runs"]).set_index("dag_id")
second = pd.DataFrame(as_json("dag-triage replay night2.jsonl")["runs"]).set_index("dag_id")
times = pd.DataFrame(
    {
        "first night": first.actual_seconds,
        "predicted": first.predicted_seconds,
        "second night": second.actual_seconds,
    }
)
compare(times)
print(f"The baseline's error was {prediction['baseline']['error']:.1%}.")

# %%
lab.explain("real_gain", times.loc["stock_sync", "second night"])

# %% [markdown] explains="real_gain" assumes=["API_WORKERS"]
# For `rebuild` and `dashboard`, the prediction is close. Their tasks took about as long as on the first night, unless your machine was busy and their start-up varied.
# For `stock_sync` the prediction is wrong, although the baseline's error was small.
#
# **`replay` keeps the duration of each task fixed.** But the API was *saturated*: two calls already kept both API workers busy. With four calls at once, each call ran
# at half speed. Four calls need 4 × 14 = 56 s of work, so two API workers need 28 s, with any larger pool.
#
# A small error in the baseline shows that `replay` can reproduce your scheduler. It says nothing about a load that the resource has never had. In section 3,
# the report listed this under *What it assumes*.

# %% [markdown]
# ### Did the tasks themselves change?
#
# After each resize, compare the two histories. The next cell takes each task's longest wait and its median time from `pools`.

# %% tags=["nbval-ignore-output"] anchor="saturation"
rows = {
    (task["task_id"], night): [task["wait"]["longest"], task["seconds"]]
    for night in ["night1", "night2"]
    for pool in as_json(f"dag-triage pools {night}.jsonl")["pools"]
    for task in pool["holders"]
}
columns = ["longest wait for a slot (s)", "median time in a slot (s)"]
table = pd.DataFrame(rows, index=columns).T.sort_index()
lab.plot(table, title="Where did each task spend its time?")

# %% [markdown] folded=true assumes=["API_WORKERS"]
# `refresh` waits much less, and runs for about as long as before. That is a real gain.
#
# `look_up` no longer waits for a slot, but it runs for twice as long. **If a task's time grows when its pool grows, the resource is saturated.** The wait has moved from Airflow into the API,
# where it also slows every other client. Set `api_inventory` back to 2 slots. To finish sooner, `stock_sync` needs more API workers or fewer calls.

# %% [markdown]
# ## Exercise: two deadlines
#
# `sale_night.jsonl` is the recorded history of another night. The set-up cell put it in `workbook/history`. Two DAGs shared the pool `db_orders`, and `stock_alerts` was late.
# The next morning, someone raised the pool to 8 slots. The history was exported after that. Now the database's owners say that 8 is too many.
#
# **Write a `replay` command that predicts all of this:**
#
# - **`stock_alerts` finishes within 45 s, and `ledger` within 160 s.**
# - **The pools that these DAGs use have at most 6 slots in total.** Assume that the database serves 6 queries at full speed.
#
# The command can have the options `--pool`, `--move` and `--past-pool`. `--past-pool NAME=SLOTS` gives the size that a pool had during the history.
# To try a command, run `triage(command)` in a new cell. Begin with `triage("dag-triage pools sale_night.jsonl")`.

# %% starter="two_deadlines"
command = "dag-triage replay sale_night.jsonl --pool db_orders=6"

# %% [markdown] proof="two_deadlines"
# The starter fails the check:

# %% proof="two_deadlines"
lab.check("two_deadlines", answer=command, force=True)

# %% [markdown] answer="two_deadlines"
# The REST API gives only the present size of a pool. So the file says 8 slots, and a baseline with 8 slots does not match the real times. The pool never had more than 4 slots in use,
# although tasks waited. `--past-pool` gives that size to the baseline.
#
# One pool of 6 is not enough, because `ledger` starts first and takes every slot. `ledger` has 8 tasks, so it takes as long with 4 slots as with 5 or 6. That leaves 2 slots for `stock_alerts`.

# %% answer="two_deadlines"
command = """dag-triage replay sale_night.jsonl --past-pool db_orders=4
    --move stock_alerts=db_orders_short --pool db_orders_short=2 --pool db_orders=4"""

# %% passes="two_deadlines"
lab.check("two_deadlines", answer=command)

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("two_deadlines")
# triage(command)
# lab.solution("two_deadlines")

# %% [markdown] folded=true
# # Take to production
#
# Install dag-triage on your laptop, from the course's folder. It needs only a Viewer's login. Its manual explains [how to sign in](../triage/README.md#signing-in) with a token, or to a managed Airflow.
#
# ```sh
# pipx install ./triage
# export DAG_TRIAGE_URL=https://airflow.example.com
# export DAG_TRIAGE_USERNAME=me
# read -rs DAG_TRIAGE_PASSWORD && export DAG_TRIAGE_PASSWORD
#
# dag-triage why
# dag-triage export --since 1d --output before.jsonl
# dag-triage pools before.jsonl --html pools.html
# dag-triage replay before.jsonl --sweep YOUR_POOL=4,6,8,12 --html sweep.html
# ```
#
# 1. **Fix the root cause that `why` names,** not the pool in the ticket.
# 2. **Export before you resize a pool.** `replay` uses one size for the whole period. If you export later, give the old size with `--past-pool`.
#    If the period includes the resize, export only the time before it or after it. Begin with one day, because `export` sends at least one request for each run.
# 3. **Split a pool where long tasks block short ones.** Keep the total within the resource's limit, and read the prediction for every DAG.
# 4. **Raise a pool in small steps.** After each step, export again and compare the tasks' times. If they have grown, go back.
#
# **How this lab differs from your installation.** Each history here has one run of each DAG. At work, use a period that includes your busiest night. The warehouse's tasks only sleep, so they
# never slow each other down. The mock API shares its time equally among the calls. A real resource can become slower in total under overload, or return errors.
# If your tasks also wait for the executor, give `replay` that limit with `--parallelism`. The manual lists [all that `replay` holds fixed](../triage/README.md#replay).
#
# **On Airflow 2** (not run in this lab) the commands are the same. Airflow 2 does not record when a task became `scheduled`, so the waits in `pools` are estimates.

# %% [markdown]
# # Quiz
#
# This lab ends part 6. Each of these questions applies one of its results to a new situation.

# %%
lab.quiz()
