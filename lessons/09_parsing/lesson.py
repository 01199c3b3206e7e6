# %% [markdown]
# # 09 · Processes and parsing
#
# **Sunday, 03:40.** The checkout team asks why Airflow calls their inventory API all night. No DAG runs on Sundays, and the
# UI shows that no task has run for nine hours. But the API gets a call every 30 seconds.
#
# A DAG file is a Python program. To *parse* the file, Airflow runs that program. In this lab you look at Airflow's live
# processes, and restart them with other settings.
#
# **Core: 40 minutes.** You will:
#
# - find out which processes run a DAG file, and how often;
# - see what a run does when the file and Airflow's database disagree;
# - test what a broken file does to the other files;
# - find a slow file with Airflow's UI and REST API;
# - stop the calls on Sunday night.
#
# **Going further: 10 minutes.** Measure the DAG processor on hundreds of files, and plan its settings for 5,000.
#
# The **DAG processor** is the service that finds DAG files and parses them. This course changes four of its timers, so that `%%dag` can finish in about a second:
#
# | Setting | What it sets | Default | In this course |
# |---|---|---|---|
# | `[dag_processor] refresh_interval` | how often the DAG folder is searched for files | 300 s | 0 |
# | `[dag_processor] bundle_refresh_check_interval` | how often the timer above is checked | 5 s | 0 |
# | `[dag_processor] min_file_process_interval` | the time between the regular parses of a file | 30 s | one day |
# | `[core] min_serialized_dag_update_interval` | how soon a changed DAG can be stored again | 30 s | 0 |
#
# `lab.services.configure` restarts a service with the settings that you give it. This takes a few seconds. A setting that you
# leave out returns to the course's value. The set-up cell of any lab also restores the course's values.

# %% tags=["parameters"]
FILES = 300  # how many files section 5 generates
REPARSE = 3  # min_file_process_interval in sections 3 and 4. Airflow's default is 30.
RESCAN = 8  # refresh_interval in section 6. Airflow's default is 300.

# %%
import pandas as pd
from IPython.display import display

import labkit

lab = labkit.start("parsing")

REPARSING = {
    "dag-processor": {
        "dag_processor.min_file_process_interval": REPARSE,
        "core.dagbag_import_timeout": 12,  # default: 30
    }
}

# %% helper=true
# Helper: defines dag_file(), loaded() and show_tree(). Run it. You need not read it.
import math


def dag_file(name, top_level=""):
    """The text of a file with one small DAG, followed by some top-level code."""
    return f"""
import os, signal, sys, time
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

with DAG("{name}"):
    first, second = EmptyOperator(task_id="first"), EmptyOperator(task_id="second")
    first >> second

{top_level}
"""


def loaded():
    """The ids of the DAGs that Airflow has parsed and can run."""
    return set(lab.sql("SELECT dag_id FROM dag WHERE NOT is_stale").dag_id)


def show_tree(processes):
    """Prints children below their parents. Processes of the same kind share a line."""
    titles = processes.command.str.replace(r"[0-9a-f-]{36}", "<task instance>", regex=True)
    for (depth, title), count in processes.groupby(["depth", titles]).size().items():
        print(f"{'    ' * depth}{count:2} × {title}")


# %% [markdown]
# ## 1. Which processes run a task?
#
# This DAG has two task instances. The gate holds their calls, so you can look at the scheduler's processes while both are running.
# The helper `show_tree` prints those processes, with children indented below their parents.

# %%
# %%dag two_lookups
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def two_lookups():
    @task
    def look_up(sku):
        HttpHook("GET", "inventory_api").run(f"/stock/{sku}")

    look_up.expand(sku=["CP-1001", "CP-1002"])


two_lookups()

# %%
lab.predict("scheduler_processes")

# %%
run = lab.trigger("two_lookups")
processes = lab.services.processes("scheduler")
run.wait()

show_tree(processes)
lab.explain("scheduler_processes", len(processes))

# %% [markdown] explains="scheduler_processes"
# The LocalExecutor is not a separate service. It is an object inside the scheduler, and it forks the worker processes when it starts.
#
# A worker process that takes a task becomes the task's *supervisor*. The supervisor:
#
# - forks a child process for your code, so that a task can crash without harming the worker process;
# - sends a *heartbeat* to the API server every few seconds, to say that the task is alive;
# - passes the child's requests to the API server.

# %% [markdown]
# ## 2. The file and the database
#
# The DAG processor converts each DAG to JSON. This step is called *serialization*.
# The DAG processor stores the JSON in the table `serialized_dag`, and links it to a *DAG version* in the table `dag_version`.
#
# Here is a file with one task, and three edits to that file.

# %%
ONE_TASK = """
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import DAG, task

def look_up():
    HttpHook("GET", "inventory_api").run("/stock/OLD")

with DAG("evolving"):
    task(look_up, task_id="first")()
"""
TWO_TASKS = ONE_TASK + '    task(look_up, task_id="second")()\n'

EDITS = {
    "add a comment": ONE_TASK + "# Reviewed.\n",
    "add a second task": TWO_TASKS,
    "give that task a retry": TWO_TASKS.replace('"second"', '"second", retries=1'),
}


# %% helper=true
# Helper: defines newest_version(), which reads the stored DAG. Run it. You need not read it.
def newest_version():
    query = """
        SELECT version_number AS version,
               jsonb_path_query_array(data::jsonb, '$.dag.tasks[*].__var.task_id') AS tasks,
               jsonb_path_query_array(data::jsonb, '$.dag.tasks[*].__var.retries') AS retries,
               data::text LIKE '%/stock/%' AS has_the_code
        FROM dag_version JOIN serialized_dag ON dag_version_id = dag_version.id
        ORDER BY version_number DESC LIMIT 1"""
    return lab.sql(query).iloc[0]


# %% [markdown]
# The experiment saves the file, runs the DAG once, and then makes the edits. After each step, the helper `newest_version` reads what Airflow has stored.

# %%
lab.predict("dag_versions")

# %% anchor="dag-versions"
lab.services.configure({})
lab.dag_folder.clear()
lab.dag("evolving", ONE_TASK)
lab.run("evolving")

stored = {"save and run": newest_version()}
for edit, text in EDITS.items():
    lab.dag("evolving", text)
    stored[edit] = newest_version()

display(pd.DataFrame(stored).T)
lab.explain("dag_versions", newest_version().version)

# %% [markdown] explains="dag_versions"
# `airflow.models.serialized_dag:SerializedDagModel.write_dag` decides when to create a version. Some DAGs are different at every parse, for
# example because an argument uses `datetime.now()`. Such a DAG gets a new version for each run.
#
# The JSON has the tasks, their settings and their dependencies. As the last column shows, it does not have the code of your functions.
# The table `dag_code` keeps the text of the file, for the **Code** tab of the UI. See
# [Dag Serialization](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/dag-serialization.html).

# %% [markdown]
# ### What if the file and the database disagree?
#
# The next experiment kills the DAG processor. Then it deploys a changed file, and runs the DAG.
# The changed file has a third task, and its tasks call `/stock/NEW` instead of `/stock/OLD`.

# %%
lab.predict("tasks_in_the_run")
lab.predict("path_called")

# %% anchor="old-graph-new-code"
lab.services.kill("dag-processor")
new_file = TWO_TASKS.replace("OLD", "NEW") + '    task(look_up, task_id="third")()\n'
lab.dag_folder.write({"evolving.py": new_file})
run = lab.run("evolving")

print("the run:", run.state)
display(run.calls[["task_id", "path"]].sort_values("task_id", ignore_index=True))
lab.explain("tasks_in_the_run", run.tries.task_id.nunique())
lab.explain("path_called", " and ".join(sorted(set(run.calls.path))) or "no call")

# %% [markdown] explains="path_called"
# The scheduler reads the JSON through `airflow.models.dagbag:DBDagBag`. The task's process imports the file in
# `airflow.sdk.execution_time.task_runner:parse`.
#
# So this run mixed the old list of tasks with the new code. Nobody wrote or tested that combination. These are the symptoms of a dead
# DAG processor: runs succeed, and only a part of each deployment takes effect. To confirm it, look at **Dag Processor** under **Health** on the
# UI's home page, or at `dag_processor` in `GET /api/v2/monitor/health`. Both report the DAG processor as unhealthy 30 seconds after its last heartbeat.
#
# A plain folder has no history, so a DAG version cannot bring back its old code. A *DAG bundle* is a source of DAG files. With a versioned
# bundle, such as a Git repository, each task uses the commit with which its run began. See
# [Dag Bundles](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/dag-bundles.html).

# %% [markdown]
# ## 3. The parsers, and broken files
#
# This cell starts the DAG processor again, and makes it parse each file every `REPARSE` seconds. It deploys one file, and then looks at
# the DAG processor's processes 50 times a second. The helper `dag_file` returns the text of a file with one small DAG.

# %%
lab.dag_folder.clear()
lab.services.configure(REPARSING)
lab.dag_folder.write({"small.py": dag_file("small")})
seen = lab.services.processes("dag-processor", seconds=min(REPARSE + 2, 45))
children = seen.query("depth == 1")

print("the parent:", seen.command.iloc[0])
print("it had children, each for under 3 s:", len(children) > 0 and children.seen_for.max() < 3)

# %% tags=["nbval-ignore-output"]
seen

# %% [markdown]
# The first row is the **manager**. Each other row is a **parser**: a new process that imports one file, returns the JSON, and exits.
# A parser usually lives for less than a second, so `ps` rarely shows one. No variable survives from one parse to the next, so a
# cache in a module's variable does not help.
#
# The manager forks the parsers in `airflow.dag_processing.manager:DagFileProcessorManager._start_new_processes`. It runs at most
# `parsing_processes` of them at once, by default 2. See
# [Dag File Processing](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/dagfile-processing.html).
#
# ### Five broken files
#
# *Top-level code* is code that runs when a file is imported. Each line in `FAULTS` becomes the top-level code of one file.
# An *import error* is Airflow's record of a failed parse. The UI lists these errors.

# %%
FAULTS = {
    "raises": "import not_installed",
    "cycle": "second >> first",
    "exits": "sys.exit(1)",
    "segfaults": "os.kill(os.getpid(), signal.SIGSEGV)",
    "is_killed": "os.kill(os.getpid(), signal.SIGKILL)",  # as when memory runs out
}


# %% helper=true
# Helper: defines deploy_with_a_healthy_file() and import_errors(). Run it. You need not read it.
def import_errors():
    """The last line of each import error, by the file's name without `.py`."""
    rows = lab.sql("SELECT filename, stacktrace FROM import_error").set_index("filename")
    gist = r"(?m)^(?:[\w.]+\.)?(\w+: .*?|Received .*?)(?: for /.*| while .*|\. Faulty.*)?$"
    found = rows.stacktrace.str.findall(gist).items()
    return {name[:-3]: lines[-1] if lines else "another error" for name, lines in found}


def deploy_with_a_healthy_file(faults):
    """Waits until the healthy file is parsed a second time, so every file has had its turn."""
    files, parses = {**faults, "healthy": ""}, set()

    def read():
        query = "SELECT last_parsed_time FROM dag WHERE dag_id = 'healthy' AND NOT is_stale"
        parses.update(lab.sql(query).last_parsed_time)
        return {"parses": len(parses)}

    lab.dag_folder.write({f"{name}.py": dag_file(name, code) for name, code in files.items()})
    lab.watch(read, until=lambda r: r["parses"] >= 2, seconds=2 * REPARSE + 60)
    dags, errors = loaded(), import_errors()
    rows = [(name in dags, errors.get(name, "")) for name in files]
    return pd.DataFrame(rows, index=list(files), columns=["loaded", "import error"])


# %% [markdown]
# The helper `deploy_with_a_healthy_file` deploys these five files and a correct one. When Airflow has tried them all, the helper returns a table of the results.

# %%
lab.predict("files_without_an_error")

# %% anchor="six-bad-files"
results = deploy_with_a_healthy_file(FAULTS)
no_error = [name for name in FAULTS if not results.loc[name, "import error"]]

display(results)
lab.explain("files_without_an_error", ", ".join(no_error) or "none")

# %% [markdown] explains="files_without_an_error"
# The DAG of the killed file is missing, and the UI shows no warning. The metric `dag_processing.import_errors` does count the file, as lab 12 shows.
#
# The healthy file loaded. This is why each parser is a separate process: a file that crashes Python ends only its own parser.

# %% [markdown]
# ### Two files that hang
#
# The helper `deploy_after_hanging_files` deploys two files whose top-level code sleeps for an hour. Then it deploys a healthy file, and waits for
# that file's DAG for up to a minute. `plot_parsers` draws what happened.


# %% helper=true
# Helper: defines deploy_after_hanging_files() and plot_parsers(). Run it. You need not read it.
def deploy_after_hanging_files(top_level):
    """Returns the readings, when the healthy file was written, and how its wait ended."""
    # New names each time, so that the experiment can be repeated.
    *hanging, new = (f"{name}_{int(lab.clock())}" for name in ["hangs_a", "hangs_b", "new"])

    def read():
        children = lab.services.processes("dag-processor", seconds=0.5).query("depth == 1")
        return {
            "busy parsers": (children.seen_for > 0.4).sum(),
            "healthy file": "loaded" if new in loaded() else "absent",
        }

    def is_over(reading):
        return reading["healthy file"] == "loaded" or lab.clock() > written + 60

    lab.dag_folder.remove(*(f"{name}.py" for name in [*FAULTS, "healthy"]))
    lab.dag_folder.write({f"{name}.py": dag_file(name, top_level) for name in hanging})
    parts = [lab.watch(read, until=lambda r: r["busy parsers"] == 2, every=0.05)]
    parts.append(lab.watch(read, seconds=2, every=0.05))
    lab.dag_folder.write({f"{new}.py": dag_file(new)})
    written = lab.clock()
    parts.append(lab.watch(read, until=is_over, every=0.05))

    errors = sorted({error for name, error in import_errors().items() if name in hanging})
    lab.dag_folder.remove(*(f"{name}.py" for name in hanging))
    print("import errors of the hanging files:", errors)
    ending = ", ".join(error.partition(":")[0] for error in errors) or "no error"
    return pd.concat(parts), written, ending if new in loaded() else "not loaded"


def plot_parsers(readings, written):
    state, waited = readings["healthy file"].iloc[-1], readings.index[-1] - written
    lab.chart(
        readings,
        title=f"The healthy file was {state} {waited:.0f} s after it was written",
        limits={"busy parsers": 2},
        marks={"the healthy file is written": written},
    )


# %%
lab.predict("after_hanging_files")

# %% anchor="hanging-files"
readings, written, outcome = deploy_after_hanging_files("time.sleep(3600)")

plot_parsers(readings, written)
lab.explain("after_hanging_files", outcome)

# %% [markdown] explains="after_hanging_files"
# In the plot, the number of busy parsers stays at the limit of 2. The healthy file loads only after that number falls. Until its timeout, a
# hanging file has no import error either.
#
# | Timeout | Default | How it works |
# |---|---|---|
# | `[core] dagbag_import_timeout` | 30 s (here 12 s) | The signal SIGALRM raises an exception inside the parser. |
# | `[dag_processor] dag_file_processor_timeout` | 50 s | The manager kills the parser. This also ends a parser that cannot handle the signal. |
#
# After either timeout, Airflow soon parses the file again, and the file hangs again. So one team's files can delay the deployments of
# every team. Real files rarely sleep, but they do wait for slow servers, and the effect is the same.

# %% [markdown]
# ## 4. The calls on Sunday night
#
# This is the file that calls the checkout team's API. It compares the stock of six products with a *reserve*: the smallest stock that the shop wants to keep.
# Its author fetches the reserve
# in top-level code, "so that the tasks do not have to".

# %%
lab.services.configure(REPARSING)

# %%
# %%dag reorder_report
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task

api = HttpHook("GET", "inventory_api")
RESERVE = api.run("/stock/RESERVE").json()["in_stock"]


@dag
def reorder_report():
    @task
    def check(sku):
        return api.run(f"/stock/{sku}").json()["in_stock"] < RESERVE

    check.expand(sku=[f"CP-{1000 + n}" for n in range(6)])


reorder_report()


# %% helper=true
# Helper: defines reserve_calls(), wait_for_calls() and plot_calls(). Run it. You need not read it.
def reserve_calls(since):
    """The running total of the calls for the reserve, by caller, with a row for each call."""
    callers = lab.calls().query("second >= @since and path == '/stock/RESERVE'").service
    parsing = callers == "dag-processor"
    totals = pd.DataFrame({"by the DAG processor": parsing, "by tasks": ~parsing}).cumsum()
    return pd.concat([pd.DataFrame(0, [since], totals.columns), totals])


def wait_for_calls(count, since):
    def read():
        return {"calls": reserve_calls(since).iloc[-1].sum()}

    lab.watch(read, until=lambda r: r["calls"] >= count, seconds=(count + 1) * REPARSE + 60)


def plot_calls(calls, triggered):
    parses = calls[calls["by the DAG processor"].diff() > 0].index.to_series()
    print(f"the parses were at least {REPARSE} s apart:", parses.diff().min() >= REPARSE)
    by_parsers, by_tasks = calls.iloc[-1]
    lab.chart(
        calls,
        title=f"The DAG processor fetched the reserve {by_parsers} times, and tasks {by_tasks} times",
        panels={"calls for the reserve": list(calls)},
        marks={"the run is triggered": triggered},
    )


# %% [markdown]
# The experiment first waits, with no run, until the API has had two calls for the reserve. Then it runs the DAG once. The helpers read those calls
# from the API's log, and plot them by caller.

# %%
lab.predict("reserve_calls_by_tasks")

# %% anchor="top-level-calls"
began = lab.clock()
wait_for_calls(2, since=began)

triggered = lab.clock()
lab.run("reorder_report")
calls = reserve_calls(since=began)

plot_calls(calls, triggered)
lab.explain("reserve_calls_by_tasks", calls["by tasks"].max())

# %% [markdown] explains="reserve_calls_by_tasks"
# The plot also explains the calls on Sunday night. Before the run, the DAG processor calls the API at every parse. With the default interval of 30 seconds,
# that is up to 2,880 calls a day, even if the DAG is paused or never runs. No pool limits these calls, and no task's log shows them.
#
# When the API is slow or down, the file hangs or raises an exception. So a problem in the API also becomes a problem in Airflow, as in section 3.
#
# The same applies to `Variable.get`, to a database query and to a slow import. See "Top level Python Code" in
# [Best Practices](https://airflow.apache.org/docs/apache-airflow/stable/best-practices.html).

# %% [markdown]
# ### Find it with Airflow's own tools
#
# At work you have hundreds of files, and you must find the one with slow top-level code. Airflow records how long the last parse of
# each DAG took. This cell deploys a quick file, and a file that waits 3 seconds, as if for a slow API. The helper `loaded` returns the DAGs that Airflow has parsed.

# %%
lab.dag_folder.write(
    {"orders.py": dag_file("orders"), "prices.py": dag_file("prices", "time.sleep(3)")}
)
lab.watch(lambda: {"done": {"orders", "prices"} <= loaded()}, until=lambda r: r["done"])
lab.ui()

# %% [markdown]
# In the UI, open the DAG `prices`, and choose the tab **Details**. Read **Last Parse Duration**.
#
# ![The Details tab of the DAG prices shows a last parse duration of more than 3 seconds.](../lessons/09_parsing/images/parse_duration.png)
#
# To compare all the DAGs, use `GET /api/v2/dags`. The API cannot sort by this field, so sort the answer yourself. With many DAGs,
# use `limit` and `offset` to read every page.

# %% tags=["nbval-ignore-output"]
dags = pd.DataFrame(lab.rest("GET", "/dags").json()["dags"]).set_index("relative_fileloc")
dags[["last_parse_duration"]].sort_values("last_parse_duration", ascending=False).round(2)

# %% [markdown]
# Read the top-level code of the first files in this list. Two other tools give similar information:
#
# - `airflow dags report` imports every file again, and prints the time for each.
# - The DAG processor's log has a table called `DAG File Processing Stats`, by default every 30 seconds. It also lists the files that have no DAG
#   in the UI. Read the columns `Current Duration` and `# Errors`.
#
# A call to a fast API adds little time, so `reorder_report.py` is hard to find in this way. Lab 14 finds such calls before a file is deployed.
#
# ## Exercise: a quiet file
#
# The DAG `reorder` fetches a minimum stock, and compares each product with it. It also calls the API when no task is running. Fix the DAG:
#
# - **Parsing the file makes no call.**
# - **A run makes one call for the minimum, and one call for each product.**
# - **The result stays the same.** A task returns `True` for each product that is below the minimum, and `False` for the others.
#
# The check makes Airflow parse the file, and then runs the DAG. It passes other products in the parameter `skus`.

# %% starter="quiet_file"
# %%dag reorder
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


def in_stock(sku):
    return HttpHook("GET", "inventory_api").run(f"/stock/{sku}").json()["in_stock"]


@dag(params={"skus": ["CP-1001", "CP-1002"]})
def reorder():
    minimum = in_stock("MINIMUM")

    @task
    def products(params):
        return params["skus"]

    @task
    def check(sku):
        return in_stock(sku) < minimum

    check.expand(sku=products())


reorder()

# %% [markdown] proof="quiet_file"
# The starter fails the check:

# %% proof="quiet_file" anchor="call-in-dag-body"
lab.check("quiet_file", force=True)

# %% [markdown] answer="quiet_file"
# The call was inside a function, but the body of a `@dag` function also runs at every parse. In its own task, the call happens once in
# each run. XCom passes the result to the other tasks.

# %% answer="quiet_file"
# %%dag reorder
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


def in_stock(sku):
    return HttpHook("GET", "inventory_api").run(f"/stock/{sku}").json()["in_stock"]


@dag(params={"skus": ["CP-1001", "CP-1002"]})
def reorder():
    @task
    def minimum():
        return in_stock("MINIMUM")

    @task
    def products(params):
        return params["skus"]

    @task
    def check(sku, minimum):
        return in_stock(sku) < minimum

    check.partial(minimum=minimum()).expand(sku=products())


reorder()

# %% passes="quiet_file"
lab.check("quiet_file")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("quiet_file")
# lab.calls().tail(10)
# lab.solution("quiet_file")

# %% [markdown]
# This is the end of the core. If you stop here, go to **Take to production**, at the end of the lab.
#
# # Going further
#
# ## 5. Hundreds of files
#
# The usual advice for a slow DAG processor is to raise `parsing_processes`. Test that advice on two kinds of file. A *plain* file only uses the CPU.
# A *waiting* file also waits one second in its top-level code, as if for a server.
#
# The helper `generate` writes the files, and `FILES` sets their number. The helper `files_per_second` measures the rate of parsing for about four seconds.


# %% helper=true
# Helper: defines generate(), files_per_second() and plan(). Run it. You need not read it.
def generate(top_level):
    names = [f"generated_{n}" for n in range(FILES)]
    lab.dag_folder.write({f"{name}.py": dag_file(name, top_level) for name in names})


def files_per_second(parsers):
    since = lab.sql("SELECT now()").iloc[0, 0]

    def read():
        count = "SELECT count(*) AS parsed FROM dag WHERE last_parsed_time > %s"
        return lab.sql(count, [since]).iloc[0]

    # Do not count the first parses, which began before the files were last written.
    lab.watch(read, until=lambda r: r["parsed"] > parsers, every=0.1)
    end = lab.clock() + 4
    parsed = lab.watch(read, until=lambda r: lab.clock() > end or r["parsed"] > FILES / 2).parsed
    return (parsed.iloc[-1] - parsed.iloc[0]) / max(parsed.index[-1] - parsed.index[0], 0.25)


def plan(dags, rate, busy_share):
    """For each layout of the DAGs, the time of a round, and the interval to use."""
    print(f"{dags:,} DAGs at {rate:.1f} files a second. Goal: parsers {busy_share:.0%} busy.")
    table = pd.DataFrame({"files": [dags, dags // 10, dags // 50]}, index=[1, 10, 50])
    rounds = table["round (s)"] = (table.files / rate).round().astype(int)
    table["busy at the default 30 s"] = (rounds / 30).clip(upper=1).map("{:.0%}".format)
    table["min_file_process_interval"] = [30 * math.ceil(s / busy_share / 30) for s in rounds]
    return table.rename_axis("DAGs in a file")


# %%
lab.predict("eight_parsers")

# %%
lab.services.kill("dag-processor")
lab.dag_folder.clear()

rates = pd.DataFrame(columns=["plain", "waiting"], dtype=float)
for parsers in (2, 8):
    generate(top_level="time.sleep(1)")
    # Use the default refresh_interval, because a search of the folder also takes time.
    settings = {"dag_processor.parsing_processes": parsers, "dag_processor.refresh_interval": 300}
    lab.services.configure({"dag-processor": settings})
    rates.loc[f"{parsers} parsers", "waiting"] = files_per_second(parsers)

    generate(top_level="")
    rates.loc[f"{parsers} parsers", "plain"] = files_per_second(parsers)

# %% anchor="more-parsers"
ratio = rates.iloc[1] / rates.iloc[0]
lab.plot(
    rates.add_suffix(" files per second"),
    title=f"8 parsers gave {ratio.plain:.1f} times the rate of 2 for plain files, "
    f"and {ratio.waiting:.1f} for waiting files",
)
lab.explain("eight_parsers", ratio.waiting)

# %% [markdown] explains="eight_parsers"
# Now compare the plain files in your plot. A plain file needs a core for most of its parse, so the gain depends on how many cores were idle.
# The gain is often small, or zero. With no idle core, more parsers can be a little slower.
#
# Some gain is possible even on two cores. No new parser starts while the manager stores a result, so with only two parsers a core is sometimes idle.
# These rates vary with the machine, and from run to run.
#
# A common rule is to set `parsing_processes` to twice the number of cores. **Use that rule only as a first guess.** It can give too few parsers
# for files that wait, and extra parsers do not help when all the cores are busy. Raise the setting in steps, and stop when the rate stops rising.

# %% [markdown]
# ### Plan for 5,000 DAGs
#
# A **round** is one parse of every file. The helper `plan` calculates the time of a round. It also suggests a `min_file_process_interval`.
# With `busy_share=0.5`, the goal is that the parsers work for at most half of the time.
# The figures are **extrapolated** from your plain files, which are much simpler than real files.

# %% tags=["nbval-ignore-output"] anchor="parsing-round"
plan(dags=5000, rate=rates.plain.max(), busy_share=0.5)

# %% [markdown] folded=true
# If a round takes longer than the interval, the interval has no effect. The next round begins at once, and the parsers are never idle.
# With an interval of twice the round, they are idle for half of the time.
#
# The time of a round matters, because a deployment can wait for a whole round.
#
# The last two rows of the table are a best case. They assume that a file with 10 or 50 DAGs parses as quickly as a file with one. Also, every task would import
# all the DAGs in its file. To make a round shorter:
#
# - move slow code out of the top level;
# - list helper modules in `.airflowignore`;
# - give the DAG processor more cores, and more parsers to use them.

# %% [markdown]
# ## 6. A new file and an edited file
#
# People often confuse two timers. In this experiment, `min_file_process_interval` is one day, and `refresh_interval` is `RESCAN` seconds.
# Just after a search of the folder, the experiment edits one file and adds another. The edit renames the DAG `old` to `edited`.
# The new file has the DAG `new`.
#
# The helper `watch_dags` records when each DAG appears, and `plot_dags` draws that record.


# %% helper=true
# Helper: defines watch_dags() and plot_dags(). Run it. You need not read it.
def watch_dags(*names):
    """Watches until the last name has loaded, and one second more. Also returns the waits."""

    def read():
        dags = loaded()
        return {name: "loaded" if name in dags else "absent" for name in names}

    began = lab.clock()
    readings = lab.watch(read, until=lambda r: r[names[-1]] == "loaded", seconds=RESCAN + 60)
    readings = pd.concat([readings, lab.watch(read, seconds=1)])
    last_absent = {n: max(readings.index[readings[n] == "absent"], default=began) for n in names}
    return readings, pd.Series(last_absent) - began


def plot_dags(readings, waits):
    lab.chart(
        readings,
        title=f"The edited file waited about {waits.edited:.0f} s, and the new file {waits.new:.0f} s",
        panels={"files": list(readings)},
    )


# %%
lab.predict("edited_or_new")

# %%
lab.services.kill("dag-processor")
lab.dag_folder.clear()
lab.dag_folder.write({"old.py": dag_file("old")})
lab.services.configure({"dag-processor": {"dag_processor.refresh_interval": RESCAN}})
lab.watch(lambda: {"loaded": "old" in loaded()}, until=lambda r: r["loaded"])

lab.dag_folder.write({"old.py": dag_file("edited"), "new.py": dag_file("new")})
readings, waits = watch_dags("edited", "new")

# %% anchor="new-and-edited"
plot_dags(readings, waits)
lab.explain("edited_or_new", waits.new - waits.edited)

# %% [markdown] explains="edited_or_new"
# The manager makes that comparison with the default `file_parsing_sort_mode`. So a long `min_file_process_interval` does not delay an edit. It delays only a change
# **outside** the DAG file, such as in a helper module, or in a YAML file from which DAGs are generated. After you deploy such a change, `touch`
# the DAG file, or use **Reparse Dag** in the UI.
#
# A round that is in progress does delay an edit. `airflow.dag_processing.manager:DagFileProcessorManager.prepare_file_queue`
# looks for edited files only when its queue of files is empty.
#
# Airflow's source shows two more exceptions, which this lab does not test:
#
# - If an edit comes within `min_serialized_dag_update_interval` of the previous one, it is not stored until the next parse.
# - A Git bundle fetches only once in each `refresh_interval`. With Git, an edit therefore waits as long as a new file.

# %% [markdown] folded=true
# # Take to production
#
# - **Use top-level code, and the body of a `@dag` function, only to define the DAG.** Put calls, queries, Variables and slow imports inside tasks or templates.
# - **Monitor the health of the DAG processor.** When it is down, runs still succeed, but they mix the old list of tasks with the new code.
# - **Alert on import errors and on parse time,** as in lab 12. A file whose parser is killed is in the metric, but not in the UI's list of import errors.
# - **Measure a round before you change settings.** More parsers help only if there are idle cores.
#
# Suppose that you have 5,000 files, and you measure 40 files a second on eight cores. A round then takes about two minutes. Use your own rate,
# which may be ten times lower.
#
# ```ini
# [dag_processor]
# # Start with one for each core, minus one for the manager. Raise it while the round gets shorter.
# parsing_processes = 7
# # Twice the time of a round.
# min_file_process_interval = 240
# # How long a new DAG can take to appear.
# refresh_interval = 60
# ```
#
# Lab 12's alert `ParsingRoundSlow` fits this plan. It fires above 180 s, before a round takes the whole interval. If your round is different, set
# that threshold to 1.5 times your round.
#
# **How this lab differs from your installation.** A real file takes several times as long to parse as these files, so use your own
# `last_parse_duration` in the calculation. Here, the DAG processor shares its cores with all the other services.
#
# **On Airflow 2,** the manager is a child process of the scheduler, unless you run it as a separate service. The three settings above are in `[scheduler]`,
# and `refresh_interval` is called `dag_dir_list_interval`. There are no DAG versions. Lab 13 compares the processes of the two versions.
#
# You may read the advice to **run a standalone DAG processor above 500 DAGs**. It applies only to Airflow 2, because on Airflow 3 the DAG processor is always a
# separate service. This lab does not test the number 500. The work depends on the number of files and on their top-level code. So on Airflow 2,
# separate the DAG processor when parsing uses CPU that the scheduler needs.

# %% [markdown]
# The last cell restores the course's settings.

# %%
lab.services.configure({})
