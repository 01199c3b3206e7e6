"""Every rule: what it finds, why that matters, how to fix it, and where it is on."""

from typing import Literal, NamedTuple


class Rule(NamedTuple):
    #: The lab of the course that shows the harm.
    lab: str
    finds: str
    why: str
    fix: str
    #: A new rule is never "on" there, so that an upgrade cannot stop a DAG in production.
    in_policy: Literal["on", "if selected", "never"] = "if selected"
    #: Off in the command too, until it is selected.
    opt_in: bool = False


#: No setting leaves this rule out, because a file that did not load was checked by no other rule.
ALWAYS_ON = "import-error"
#: A repository with no pools yet breaks these in nearly every task, so a report only counts them.
CONVENTIONS = ("implicit-pool", "pool-name")
NEED_POOLS = ("missing-pool", "slots-exceed-pool", "deferred-escapes-pool")

RULES = {
    "missing-pool": Rule(
        "01",
        "A task whose pool is not among the declared pools.",
        "Airflow loads the DAG, and leaves the task in the state scheduled. Nothing fails, so no "
        "failure callback runs.",
        "Correct the name, or declare the pool.",
        in_policy="on",
    ),
    "slots-exceed-pool": Rule(
        "01",
        "A task whose pool_slots is larger than its pool.",
        "The pool never has that many free slots, so the task stays scheduled.",
        "Lower pool_slots. Enlarge the pool only if its resource can take more.",
        in_policy="on",
    ),
    "implicit-pool": Rule(
        "01",
        "A task in default_pool.",
        "The limits of a DAG apply only to that DAG. Only a pool limits the total load that "
        "several DAGs put on one resource.",
        "Name the pool of the task's resource. Begin with the resources that have a limit.",
        in_policy="on",
    ),
    "pool-name": Rule(
        "01",
        "A pool whose name does not match the setting pool-name.",
        "Alerts select all the pools of a resource by their names, and would miss this one.",
        "Rename the pool, or set pool-name to your own convention.",
        in_policy="on",
    ),
    "expand-too-large": Rule(
        "08",
        "A mapping whose size is known, and is above max-expand.",
        "Airflow creates all the task instances in one transaction, and other DAGs wait for that.",
        "Map over batches, or over one list of the pairs that you need.",
        in_policy="on",
    ),
    "expand-unbounded": Rule(
        "08",
        "A mapping over two or more lists that could exceed max-expand.",
        "[core] max_map_length limits each list, but not the product of their lengths.",
        "Build one list in a task, limit it with dag_guardrails.capped, and use expand_kwargs.",
        in_policy="on",
    ),
    "uncapped-mapping": Rule(
        "08",
        "A mapped task in default_pool, with no limit on how many of its instances run at once.",
        "Its instances start together. By default two runs can take every worker process, and "
        "then no other DAG can start a task.",
        "Put the task in a pool, or set max_active_tis_per_dag.",
    ),
    "sensor-no-timeout": Rule(
        "06",
        "A sensor with the default timeout of seven days, and nothing else that ends its wait.",
        "A sensor that waits has not failed, so nobody is told that the data is late.",
        "Set timeout to the deadline.",
        in_policy="on",
    ),
    "sensor-holds-slot": Rule(
        "07",
        "A sensor in poke mode that can wait for longer than max-poke-seconds.",
        "It holds a worker process and a pool slot between pokes. Enough such sensors block the "
        "tasks that they wait for.",
        'Use mode="reschedule" or deferrable=True.',
        in_policy="on",
    ),
    "sensor-ineffective-timeout": Rule(
        "07",
        "A sensor whose execution_timeout does not limit its total wait.",
        "In reschedule mode, and when deferred on Airflow 3, execution_timeout limits only each "
        "period in a worker process.",
        "Put the deadline in timeout.",
        in_policy="on",
    ),
    "deferred-escapes-pool": Rule(
        "07",
        "A deferrable task in a pool without include_deferred.",
        "The task releases its slot when it defers, but its work on the resource continues.",
        "Set include_deferred on the pool.",
        in_policy="on",
    ),
    "top-level-network": Rule(
        "09",
        "A network connection, or a read of a Variable or a Connection, while a file is imported.",
        "Airflow imports the file at every parse and at every task start. If the server is slow "
        "or down, the DAG does not load.",
        "Move it into a task, or use a template such as {{ var.value.NAME }}.",
        in_policy="never",
    ),
    "import-error": Rule(
        "09",
        "A file that raises an exception, exits, crashes or hangs.",
        "No other rule can check a DAG that did not load. If the file also fails in production, "
        "its DAGs do not run.",
        "If the file works in production, give the check what production has: python-path, "
        "plugins-folder, --variables, --connections and Airflow's settings. Otherwise correct it.",
        in_policy="never",
    ),
    "duplicate-dag-id": Rule(
        "09",
        "Two DAGs with the same dag_id.",
        "Airflow keeps only one of them at a time, and which one can change at each parse.",
        "Give each DAG its own dag_id.",
        in_policy="never",
    ),
    "misplaced-dag-setting": Rule(
        "16",
        "A setting of the DAG, such as catchup or max_active_runs, in default_args.",
        "Airflow passes default_args to the tasks, and a task ignores a key that it does not "
        "know. So the DAG does not get the value, and there is no warning.",
        "Pass it to DAG() or @dag. The DAG will then behave differently, so check the value first.",
    ),
    "empty-data-interval": Rule(
        "16",
        "A task that uses data_interval_start and data_interval_end, when they are equal.",
        "On Airflow 3, a cron string or a timedelta gives each run an interval of zero length. A "
        "load between its two ends gets no rows, and succeeds.",
        "Use CronDataIntervalTimetable or DeltaDataIntervalTimetable as the schedule.",
    ),
    "catchup-flood": Rule(
        "16",
        "A catch-up that would create more than max-catchup-runs runs on a new installation.",
        "Airflow runs every interval since start_date for which it has no run. That also happens "
        "after you rename the DAG or delete its history. The check cannot see which runs exist.",
        "Move start_date forward, or set catchup=False and use a backfill for old dates.",
        opt_in=True,
    ),
    "changes-on-airflow-3": Rule(
        "13",
        "On Airflow 2: a DAG that will load on Airflow 3, but behave differently.",
        "Some defaults and meanings have changed, and nothing fails when you upgrade: the date of "
        "a cron's run, catchup, max_active_tasks, two timeouts and sla.",
        "Each finding says how to keep the behaviour. For names and arguments that Airflow 3 has "
        "removed, run ruff's rules AIR3.",
        in_policy="never",
        opt_in=True,
    ),
    "external-task-never-matches": Rule(
        "18",
        "An ExternalTaskSensor that waits for a date which no scheduled run of the other DAG "
        "has, or for a task which that DAG does not have.",
        "The sensor looks for exactly one logical date. If that run never exists, the sensor "
        "waits until its timeout, although the other DAG has succeeded.",
        "Set execution_delta to the difference between the two logical dates, or correct the "
        "task's id. A schedule on an asset needs no date.",
        in_policy="never",
    ),
    "hidden-failure": Rule(
        "18",
        "A task whose trigger rule, such as all_done, hides the failure of a task before it.",
        "The state of a run comes only from its last tasks, the leaves. If they succeed, the run "
        "succeeds, and the DAG's on_failure_callback is not called.",
        "Mark a clean-up task with as_teardown(). Or add a leaf, with the default trigger rule, "
        "directly after the tasks that must succeed.",
    ),
    "unbounded-run": Rule(
        "18",
        "A DAG with max_active_runs=1 and nothing that ends a run which hangs. Also a "
        "TriggerDagRunOperator that waits with no limit.",
        "A run that hangs does not fail, so nobody is told. With one run at a time, no later run "
        "starts either.",
        "Set dagrun_timeout on the DAG.",
    ),
    "unstable-dag": Rule(
        "19",
        "A DAG that differs between two parses of the same file.",
        "Airflow stores the DAG again after each change. On Airflow 3, each stored version that a "
        "run has used stays in the metadata database.",
        "Replace values such as datetime.now() with a constant or a template. Sort each set before "
        "you make a text from it.",
        in_policy="never",
    ),
}
