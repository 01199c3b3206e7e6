# %% [markdown]
# # 09 · Processes and parsing
#
# **Sunday, 03:40.** The checkout team wants to know why Airflow calls their inventory API all night. No DAG runs on Sundays, and the UI agrees: there has not been a task
# for nine hours. Yet there is a call every half minute, and whenever that API is slow, so are everybody's deploys.
#
# A DAG file is a program, and somebody runs it. Here you find out who, how often, and what happens to the others when it goes wrong. You will look at
# the live processes, and restart them with other settings.
#
# **Core: 40 minutes.** You will:
#
# - catch the process that runs your file, and see that it is not the scheduler;
# - show that the scheduler decides from a row, while the worker runs the file;
# - tell a broken file that harms only itself from one that delays every other;
# - take a call out of a file's top level.
#
# **Going further: 25 minutes.** Measure the DAG processor on hundreds of files, and size it for 5,000.
#
# Until now this stack has hidden the DAG processor's timers from you, so that `%%dag` could answer in a second:
#
# | Setting | Decides | Default | In this course |
# |---|---|---|---|
# | `[dag_processor] refresh_interval` | how often the folder is searched for new files | 300 s | 0 |
# | `[dag_processor] bundle_refresh_check_interval` | how often that timer is looked at | 5 s | 0 |
# | `[dag_processor] min_file_process_interval` | how soon an unchanged file is parsed again | 30 s | a day |
# | `[core] min_serialized_dag_update_interval` | how soon a changed DAG may be stored again | 30 s | 0 |
#
# `lab.services.configure` restarts a service with the settings that you give it, which takes some seconds. Whatever you leave out goes back to the course's, and so does
# everything when a set-up cell runs.

# %% tags=["parameters"]
FILES = 300  # how many to generate in section 5
REPARSE = 3  # min_file_process_interval. Set 30 to wait out the default.
RESCAN = 8  # refresh_interval in section 6. Set 300 to wait out the default.

# %%
import math

import pandas as pd

import labkit

lab = labkit.start("parsing")

REPARSING = {
    "dag-processor": {
        "dag_processor.min_file_process_interval": REPARSE,
        "core.dagbag_import_timeout": 12,  # default: 30
    }
}


def dag_file(name, top_level=""):
    """The text of a file with one small DAG, after some top-level code."""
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
    return set(lab.sql("SELECT dag_id FROM dag WHERE NOT is_stale").dag_id)


def tree(service, seconds=0):
    """A service's processes, with like ones counted together."""
    processes = lab.services.processes(service, seconds=seconds)
    titles = processes.command.str.replace(r"[0-9a-f-]{36}", "<task instance>", regex=True)
    for (depth, title), count in processes.groupby(["depth", titles]).size().items():
        print(f"{'    ' * depth}{count:2} × {title}")


# %% [markdown]
# ## 1. Who runs what
#
# This DAG has two tasks. The gate will hold their calls, so that you can look at them while they run.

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

# %% [markdown]
# **Predict.** With two tasks running, how many processes does the scheduler have?
#
# <details><summary>Answer</summary>
#
# 35: itself, 32 workers, and one child for each task.
#
# </details>

# %%
run = lab.trigger("two_lookups")
tree("scheduler")
run.wait()

# %% [markdown]
# The LocalExecutor is no service of its own. It is an object inside the scheduler, which forks `parallelism` workers when it starts. A worker that takes a task becomes its
# **supervisor**: it forks a child for your code, tells the API server every few seconds that the task is alive (its **heartbeat**), and passes on the child's requests. So a task can crash without harming its worker.
#
# ## 2. The scheduler reads a row
#
# Nothing in that tree looks for DAGs. That is the job of another service, the **DAG processor**. It turns each DAG into JSON, and stores that in `serialized_dag`, under a row of `dag_version`.
#
# **Predict.** The next cell saves a DAG of one task, runs it, adds a comment, adds a task, and gives that task a retry. How many versions are there in the end?
#
# <details><summary>Answer</summary>
#
# Two. A comment changes no JSON. And a version that no task instance refers to yet is overwritten.
#
# </details>

# %% anchor="dag-versions"
lab.services.configure({})
lab.dag_folder.clear()

ONE_TASK = """
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import DAG, task

def look_up():
    HttpHook("GET", "inventory_api").run("/stock/OLD")

with DAG("evolving"):
    task(look_up, task_id="first")()
"""
TWO_TASKS = ONE_TASK + '    task(look_up, task_id="second")()\n'

NEWEST = """
    SELECT version_number AS version,
           jsonb_path_query_array(data::jsonb, '$.dag.tasks[*].__var.task_id') AS tasks,
           jsonb_path_query_array(data::jsonb, '$.dag.tasks[*].__var.retries') AS retries,
           data::text LIKE '%/stock/%' AS holds_the_code
    FROM dag_version JOIN serialized_dag ON dag_version_id = dag_version.id
    ORDER BY version_number DESC LIMIT 1"""
EDITS = {
    "first saved, and run": ONE_TASK,
    "a comment": ONE_TASK + "# Reviewed.\n",
    "a second task": TWO_TASKS,
    "a retry for it": TWO_TASKS.replace('"second"', '"second", retries=1'),
}

rows = {}
for edit, text in EDITS.items():
    lab.dag("evolving", text)
    if not rows:
        lab.run("evolving")
    rows[edit] = lab.sql(NEWEST).iloc[0]
pd.DataFrame(rows).T

# %% [markdown]
# So a version marks a change of structure that some run has seen: `airflow.models.serialized_dag:SerializedDagModel.write_dag` decides. A DAG that differs at every parse, say by a `datetime.now()` in an argument, gets a new version for each run.
#
# The row has the tasks, their settings and their order. It does not have the bodies of your functions. (`dag_code` keeps the text, for the UI's Code tab.)
#
# Now make the row and the file disagree. Kill the DAG processor, and deploy a file that has a third task and calls another path.
#
# **Predict.** How many tasks does the next run have, and which path do they call?
#
# <details><summary>Answer</summary>
#
# Two, as in the row. They call the new path, as in the file.
#
# </details>

# %% anchor="old-graph-new-code"
lab.services.kill("dag-processor")
three_tasks = TWO_TASKS + '    task(look_up, task_id="third")()\n'
lab.dag_folder.write({"evolving.py": three_tasks.replace("OLD", "NEW")})

run = lab.run("evolving")
print(run.state)
run.calls[["task_id", "path"]].sort_values("task_id", ignore_index=True)

# %% [markdown]
# The scheduler never opens your file. It decides from the row, through `airflow.models.dagbag:DBDagBag`, and goes on happily with no DAG processor at all. But the row has no code,
# so **each task's process imports the file again**, in `airflow.sdk.execution_time.task_runner:parse`.
#
# This run was a mixture that nobody wrote: yesterday's graph with today's code. A dead DAG processor looks just like this from outside, with green runs and deploys that half arrive. The UI's home page shows its
# health, and so does `dag_processor` in `GET /api/v2/monitor/health`.
#
# A plain folder has no history, so a DAG version does not bring its code back. A versioned **bundle**, such as Git's, does: the worker checks out the commit that the run began with.
#
# ## 3. The parser, and six bad files
#
# Start the DAG processor again, and have it parse each file every `REPARSE` seconds, where the default is thirty. Then watch its processes, fifty times a second.

# %%
lab.dag_folder.clear()
lab.services.configure(REPARSING)
lab.dag_folder.write({"small.py": dag_file("small")})
seen = lab.services.processes("dag-processor", seconds=min(REPARSE + 2, 45))
manager, children = seen.iloc[0], seen.query("depth == 1")

print("always there:", manager.command)
print("it had children, and none for long:", len(children) > 0 and children.seen_for.max() < 3)

# %% tags=["nbval-ignore-output"]
seen

# %% [markdown]
# The first row is the **manager**. Each of the others is a **parser**: one parse of one file, with a new process id and a life of a fraction of a second, which `ps` would nearly always miss.
# `airflow.dag_processing.manager:DagFileProcessorManager._start_new_processes` forks at most `parsing_processes` of them at once, by default 2. A parser imports its file, hands back the JSON, and exits. **Nothing of yours survives from one parse to the next,** so a
# module-level cache saves nothing.
#
# Now six files that go wrong in different ways: one raises, one has a cycle, one exits, one crashes, one is killed, and one hangs.
#
# **Predict.** These are deployed together with a healthy file. Which of them keep it from loading? And which leave no import error?
#
# <details><summary>Answer</summary>
#
# None keeps it from loading. The file that is killed leaves no error, and the one that hangs has none until its time is up.
#
# </details>

# %% anchor="six-bad-files"
FAULTS = {
    "raises": "import not_installed",
    "cycle": "second >> first",
    "exits": "sys.exit(1)",
    "segfaults": "os.kill(os.getpid(), signal.SIGSEGV)",
    "is_killed": "os.kill(os.getpid(), signal.SIGKILL)  # as when memory runs out",
    "hangs": "time.sleep(3600)",
    "healthy": "",
}


def errors():
    """The last line of each import error, by file."""
    rows = lab.sql("SELECT filename, stacktrace FROM import_error").set_index("filename")
    gist = r"(?m)^(?:[\w.]+\.)?(\w+: .*?|Received .*?)(?: for /.*| while .*|\. Faulty.*)?$"
    return {name[:-3]: lines[-1] for name, lines in rows.stacktrace.str.findall(gist).items()}


lab.dag_folder.write({f"{name}.py": dag_file(name, fault) for name, fault in FAULTS.items()})
lab.watch(lambda: {"done": "healthy" in loaded() and len(errors()) >= 4}, until=lambda r: r["done"])

pd.DataFrame(
    [(name in loaded(), errors().get(name, "")) for name in FAULTS],
    index=list(FAULTS),
    columns=["loaded", "import error"],
)

# %% [markdown]
# This is why a parser is a process. Even a file that destroys its interpreter takes only that one with it. But a parser that is killed reports nothing, so **the DAG is simply
# absent, with no banner in the UI**. The metric `dag_processing.import_errors` does count it, as lab 12 shows.
#
# `hangs` has no error yet, because it is still being parsed. It holds one of the two parsers. So deploy two like it, and then an innocent file.
#
# **Predict.** When does the innocent file load?
#
# <details><summary>Answer</summary>
#
# Only when one of the two has timed out.
#
# </details>

# %% anchor="hanging-files"
# New names each time, so that the cell can be run again.
first, second, innocent = (
    f"{name}_{int(lab.clock())}" for name in ["hangs_a", "hangs_b", "innocent"]
)


def parsing():
    children = lab.services.processes("dag-processor", seconds=0.5).query("depth == 1")
    return {
        "parsers held": (children.seen_for > 0.4).sum(),
        "innocent": "loaded" if innocent in loaded() else "absent",
    }


lab.dag_folder.remove(*(f"{name}.py" for name in FAULTS))
lab.dag_folder.write({f"{name}.py": dag_file(name, FAULTS["hangs"]) for name in (first, second)})
before = lab.watch(parsing, until=lambda r: r["parsers held"] == 2, every=0.05)
before = pd.concat([before, lab.watch(parsing, seconds=2, every=0.05)])
lab.dag_folder.write({f"{innocent}.py": dag_file(innocent)})
written = lab.clock()
after = lab.watch(parsing, until=lambda r: r["innocent"] == "loaded", every=0.05)

print("by the time it had loaded:", errors().get(first) or errors().get(second))
lab.dag_folder.remove(f"{first}.py", f"{second}.py")
lab.chart(
    pd.concat([before, after]),
    title="Two hanging files hold both parsers, and a new file has to wait",
    limits={"parsers held": 2},
    marks={"the innocent file is written": written},
)

# %% [markdown]
# A parser isolates crashes. It does not isolate **time**. `dagbag_import_timeout` ended the wait here, after 12 seconds in place of the default 30. It is an alarm inside the parser. For one that
# is too stuck to hear it, the manager has `dag_file_processor_timeout`, 50 seconds, and kills. Either way the file is tried again soon, and hangs again.
#
# That is how one team's file slows down everybody's deploys. Real files seldom sleep, but they wait for servers, which comes to the same.
#
# ## 4. The calls on Sunday night
#
# This is the file behind the page. It fetches the size of the reserve once, at the top, "so that the tasks need not".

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

# %% [markdown]
# **Predict.** The cell waits for two more parses, and then makes one run of six tasks. Who asks for the reserve, and how often?
#
# <details><summary>Answer</summary>
#
# The DAG processor at every parse, and a worker at the start of every task: six more times.
#
# </details>

# %% anchor="top-level-calls"
began = lab.clock()


def asked():
    """The calls for the reserve so far, at each moment when one came."""
    callers = lab.calls().loc[began:].query("path == '/stock/RESERVE'").service
    parsing = callers == "dag-processor"
    return pd.DataFrame({"by the DAG processor": parsing, "by workers": ~parsing}).cumsum()


lab.watch(
    lambda: {"calls": len(asked())}, until=lambda r: r["calls"] >= 2, seconds=3 * REPARSE + 60
)
triggered = lab.clock()
lab.run("reorder_report")
readings = pd.concat([pd.DataFrame(0, [began], asked().columns), asked()])

parses = readings[readings["by the DAG processor"].diff() > 0].index.to_series()
print(f"parses are at least {REPARSE} s apart:", parses.diff().min() >= REPARSE)
print("calls by workers:", readings["by workers"].max())
lab.chart(
    readings,
    title="One line at the top of a file calls the API at every parse and every task start",
    panels={"calls for the reserve": list(readings)},
    marks={"one run of 6 tasks": triggered},
)

# %% [markdown]
# At the default of 30 seconds that is up to 2,880 calls a day from a DAG that never runs, paused or not. No pool limits them, and no log of a task's tells of the DAG processor's. And when the API is slow or
# down, the file hangs or raises, so the API's outage becomes Airflow's.
#
# The same goes for `Variable.get`, a database query, and a heavy import. To find such files at work, fetch `GET /api/v2/dags` and sort the answer by `last_parse_duration`, or run `airflow dags report`.
#
# ## Exercise: a quiet file
#
# `reorder` has the same fault: it fetches a minimum stock, to compare each product with. Repair it. The check has Airflow parse it, and then runs it with its own products.
#
# - **Parsing the file makes no call.**
# - **A run asks once for the minimum, and once for each product.**
# - **The result stays the same:** a task returns `True` for each product that is below the minimum, and `False` for the others.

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
# As inherited, it fails its check:

# %% proof="quiet_file" anchor="call-in-dag-body"
lab.check("quiet_file", force=True)

# %% [markdown] answer="quiet_file"
# The call was indented, but the body of a `@dag` function runs at every parse too. In a task of its own it runs once for each run, and XCom carries the result.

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
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("quiet_file")
# lab.calls().tail(10)
# lab.solution("quiet_file")

# %% [markdown]
# That is the core. If you stop here, read **Take to production** at the end first.
#
# # Going further
#
# ## 5. Hundreds of files
#
# The usual advice for a slow DAG processor is to raise `parsing_processes`. Try it on two kinds of file: plain ones, which only use the CPU, and ones that wait a second at the top, as if for
# a server. For each, the cell counts the files that are parsed in four seconds.
#
# **Predict.** How much faster are 8 parsers than 2?
#
# <details><summary>Answer</summary>
#
# For files that wait, up to four times. For plain files it depends on how many of your cores were idle with 2 parsers. The gain is often much smaller, or none.
#
# </details>

# %% anchor="more-parsers"
KINDS = {"plain": "", "waiting": "time.sleep(1)"}


def generate(top_level):
    names = [f"generated_{n}" for n in range(FILES)]
    lab.dag_folder.write({f"{name}.py": dag_file(name, top_level) for name in names})


def files_per_second(parsers):
    since = lab.sql("SELECT now()").iloc[0, 0]

    def read():
        count = "SELECT count(*) AS parsed FROM dag WHERE last_parsed_time > %s"
        return lab.sql(count, [since]).iloc[0]

    # Leave out the first of them, which began before the files were last written.
    lab.watch(read, until=lambda r: r["parsed"] > parsers, every=0.1)
    end = lab.clock() + 4
    parsed = lab.watch(read, until=lambda r: lab.clock() > end or r["parsed"] > FILES / 2).parsed
    return (parsed.iloc[-1] - parsed.iloc[0]) / max(parsed.index[-1] - parsed.index[0], 0.25)


rates = pd.DataFrame(columns=list(KINDS), dtype=float)
lab.services.kill("dag-processor")
lab.dag_folder.clear()
for parsers in (2, 8):
    generate(KINDS["waiting"])
    # With the default refresh_interval, since a search of the folder is work too.
    settings = {"dag_processor.parsing_processes": parsers, "dag_processor.refresh_interval": 300}
    lab.services.configure({"dag-processor": settings})
    rates.loc[f"{parsers} parsers", "waiting"] = files_per_second(parsers)
    generate(KINDS["plain"])
    rates.loc[f"{parsers} parsers", "plain"] = files_per_second(parsers)

print("waiting files are parsed faster by 8:", rates.waiting.iloc[1] > rates.waiting.iloc[0])
lab.plot(
    rates.add_suffix(" files per second"),
    title="More parsers help files that wait; plain files gain only while a core is idle",
)

# %% [markdown]
# A parser that waits uses no CPU, so more of them help until the cores are full. A plain file needs a core for most of its parse. It can still gain, even on two cores, because a parser's place stays
# empty while the manager stores the last result. When no core is idle, more parsers can make it a little slower. Compare the two panels of your plot. They vary with the machine, and from run to run.
#
# So the common rule, **`parsing_processes` at twice the cores**, is only a first guess. It can be too few for files that wait, and it adds nothing once the cores are full. Raise the setting in steps, and stop when the files per second stop rising.
#
# Now size it. A **round** is one parse of every file, and an edit can wait for a whole round, because `airflow.dag_processing.manager:DagFileProcessorManager.prepare_file_queue` looks for changes only
# when its queue is empty. These figures are **extrapolated** from your plain files, which are far simpler than real ones.

# %% tags=["nbval-ignore-output"] anchor="parsing-round"
DAGS, BUSY_SHARE = 5000, 0.5
rate = rates.plain.max()

plan = pd.DataFrame({"files": [DAGS, DAGS // 10, DAGS // 50]}, index=[1, 10, 50])
plan["round (s)"] = (plan.files / rate).round().astype(int)
plan["busy at the default 30 s"] = (plan["round (s)"] / 30).clip(upper=1).map("{:.0%}".format)
plan["min_file_process_interval"] = [30 * math.ceil(s / BUSY_SHARE / 30) for s in plan["round (s)"]]
print(f"{DAGS:,} DAGs at {rate:.1f} files a second, with the parsers busy half of the time")
plan.rename_axis("DAGs in a file")

# %% [markdown]
# When a round takes longer than the default interval, that interval has no effect: the next round begins at once, and the parsers are never idle. With an interval of twice the round, they are idle for half of the time. A longer interval does not delay an
# edit, as the next section shows. Only a round that is under way does.
#
# The lower rows are a best case, since they price a file of fifty DAGs like a file of one. And every task start would import all fifty. To shorten a round for real, take slow code out of the top level, list
# helper modules in `.airflowignore`, and give the DAG processor more cores, and more parsers to use them.
#
# ## 6. A new file and an edited one
#
# Two timers are often confused. Here an unchanged file is never parsed again, and the folder is searched every `RESCAN` seconds. Just after a search, the cell edits one file and adds another.
#
# **Predict.** Which shows up first?
#
# <details><summary>Answer</summary>
#
# The edit, at once, although `min_file_process_interval` is a day. The new file waits for the next search.
#
# </details>

# %% anchor="new-and-edited"
lab.services.kill("dag-processor")
lab.dag_folder.clear()
lab.dag_folder.write({"old.py": dag_file("old")})
lab.services.configure({"dag-processor": {"dag_processor.refresh_interval": RESCAN}})
lab.watch(lambda: {"loaded": "old" in loaded()}, until=lambda r: r["loaded"])

lab.dag_folder.write({"old.py": dag_file("edited"), "new.py": dag_file("new")})
readings = lab.watch(
    lambda: {name: "loaded" if name in loaded() else "absent" for name in ("edited", "new")},
    until=lambda r: r["new"] == "loaded",
    seconds=RESCAN + 60,
)

first_seen = readings.eq("loaded").idxmax()
print("the edit came first:", first_seen["edited"] < first_seen["new"])
lab.chart(
    pd.concat([readings, lab.watch(lambda: readings.iloc[-1], seconds=1)]),
    title="An edit is seen at once; a new file waits for refresh_interval",
    panels={"files": ["edited", "new"]},
)

# %% [markdown]
# The manager compares each known file's modification time with its last parse, under the default `file_parsing_sort_mode`. So `min_file_process_interval` delays only what changes **without**
# the file changing: a helper module, or the YAML from which a factory builds its DAGs. After such a deploy, touch the DAG's file, or use **Reparse Dag** in the UI.
#
# By the source, there are two exceptions. An edit that comes within `min_serialized_dag_update_interval` of the last is not stored until the next parse. And a Git bundle fetches only every `refresh_interval`, so there an edit waits as a new file does.
#
# # Take to production
#
# - **The top level of a file, and the body of a `@dag`, only describe.** Calls, queries, Variables and heavy imports go inside tasks, or in templates.
# - **Watch the DAG processor's health.** Without it everything stays green, and runs mix the old graph with the new code.
# - **Alert on import errors and on parse time,** as in lab 12. A file that is killed shows only in the metric.
# - **Measure a round before you tune it.** More parsers help only if there are idle cores.
#
# Suppose that you have 5,000 files, and measure 40 a second on eight cores. That is a round of about two minutes. Use your own figure, which may be a tenth of this.
#
# ```ini
# [dag_processor]
# # To start with, one for each core, less one for the manager. Raise it while the round gets shorter.
# parsing_processes = 7
# # Twice the round.
# min_file_process_interval = 240
# # How long a new DAG may take to appear.
# refresh_interval = 60
# ```
#
# Lab 12's `ParsingRoundSlow` fits this plan: it fires above 180 s, before a round fills the interval. If your round is different, set that threshold to one and a half times your round.
#
# **How this lab differs from your installation.** A real file takes several times as long as these, so put your own `last_parse_duration` into the arithmetic. The DAG processor
# here shares its cores with all the rest.
#
# **On Airflow 2** the manager is a child of the scheduler unless you split it off, the three settings above are in `[scheduler]`, where `refresh_interval` is called `dag_dir_list_interval`, and there are no DAG versions. Lab 13 shows the trees side by side.
#
# The advice to run **a standalone DAG processor above 500 DAGs** is for Airflow 2 only, since on Airflow 3 it is always a separate service. No run here tests the figure of 500. The work depends on the
# number of files and their top-level code, so on Airflow 2 decide by whether parsing takes CPU that the scheduler needs.
#
# The last cell puts the services back.

# %%
lab.services.configure({})
