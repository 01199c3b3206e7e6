"""Lab 13's exercises. Both are judged on Airflow 3.3."""

import configparser
import re
from collections.abc import Sequence

from labkit._course.checking import judging, shop_data
from labkit._course.checking.check_context import CheckContext
from labkit._course.exercise import DagExercise, TextExercise
from labkit._course.verdict import NotYet
from labkit._errors import LabError, StackError
from labkit._evidence.record import Record

DAG_ID, BUDGET, RUNS = "stock_sync", 4, 3
#: What each value of the old file achieved, and the setting that does so now.
_INTENDED = {
    "dag_processor.parsing_processes": ("6", "how many files are parsed at once"),
    "dag_processor.min_file_process_interval": ("120", "how often a file is parsed"),
    "dag_processor.refresh_interval": ("60", "how often the folder is scanned"),
    "scheduler.task_instance_heartbeat_timeout": ("900", "the timeout for a task's heartbeat"),
    "core.max_active_tasks_per_dag": ("8", "the default of `max_active_tasks`"),
    "core.parallelism": ("48", "the executor's slots"),
}


def same_protection(context: CheckContext) -> str:
    # With 5 products and 3 bestsellers, any fixed split of the budget makes some call wait.
    skus = shop_data.skus(context.random, 8)
    confs = [{"bestseller": skus[n], "skus": skus[n + 1 : n + 3]} for n in range(0, 3 * RUNS, 3)]
    return judge_same_protection(context.run_to_the_end([(DAG_ID, conf) for conf in confs]), skus)


def judge_same_protection(record: Record, skus: Sequence[str]) -> str:
    judging.require_success(record)
    judging.require_work(record, DAG_ID, [f"/stock/{sku}" for sku in skus])
    judging.require_within(record, BUDGET)
    judging.require_no_slack(record, BUDGET)
    seen = f"{RUNS} runs together made {BUDGET} calls at once, as they did on Airflow 2."
    if any(each.pool == "default_pool" and each.slots == BUDGET for each in record.resizes):
        seen += (
            f" But `default_pool` now has {BUDGET} slots, which limits every task of every DAG "
            "that names no pool. Give the API its own pool."
        )
    return seen


def same_settings(context: CheckContext, text: str) -> str:
    return judge_same_settings(_listing(context, text))


def _listing(context: CheckContext, text: str) -> str | Exception:
    """The values that Airflow uses with this file, or the error for which it was refused."""
    try:
        return context.lab.cli("airflow config list --show-values", settings=settings_in(text))
    except StackError:
        raise
    except (LabError, configparser.Error) as error:
        return error


def judge_same_settings(listing: str | Exception) -> str:
    if isinstance(listing, Exception):
        seen = f"the file cannot be read: {str(listing).splitlines()[-1].strip()}"
        raise NotYet(seen=seen, wanted="an `airflow.cfg` that Airflow 3.3 can read.")
    section, used = "", {}
    for line in listing.splitlines():
        if heading := re.fullmatch(r"\[(\w+)\]", line):
            section = heading[1]
        elif option := re.fullmatch(r"(\w+) = (.*)", line):
            used[f"{section}.{option[1]}"] = option[2].removesuffix(".0")
    if lost := [what for name, (value, what) in _INTENDED.items() if used.get(name) != value]:
        raise NotYet(
            seen=f"Airflow 3.3 does not use the old file's value for: {'; '.join(lost)}.",
            wanted="Airflow 3.3 uses every value of the old file.",
        )
    return f"Airflow 3.3 reads all {len(_INTENDED)} values."


def settings_in(text: str) -> dict[str, str]:
    """Without the names that Airflow never looks up. In a file, they must be in lower case."""
    parser = configparser.ConfigParser(interpolation=None)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    parser.read_string(text)
    given = {f"{s}.{key}": value for s in parser.sections() for key, value in parser[s].items()}
    return {
        name: " ".join(value.split())
        for name, value in given.items()
        if re.fullmatch(r"[a-z0-9_]+\.[a-z0-9_]+", name)
    }


EXERCISES = [
    DagExercise(
        name="same_protection",
        dag_id=DAG_ID,
        procedure=same_protection,
        minutes=9,
        hints=(
            "Read the log of the task that fails. That task does not need the database. Its "
            "context has the same values in `params`.",
            "On Airflow 3, `max_active_tasks` counts each run separately. Which limit counts the "
            "tasks of all runs, and both `look_up` and `bestseller`?",
            'Create a pool with `lab.pools.set("api_inventory_shared", 4)`, and make '
            "`look_up` use it.",
        ),
        lesson="The query made the run fail, so any test would find that problem. The change to "
        "`max_active_tasks` has an effect only when runs overlap. A pool works in the same way on "
        "both versions, so add the pool before you upgrade.",
    ),
    TextExercise(
        name="same_settings",
        procedure=same_settings,
        minutes=6,
        hints=(
            "`airflow config lint` gives the new name of each old setting. Section 4 shows how to "
            "run it.",
            "Three settings move to the section `[dag_processor]`, and one of those also gets a "
            "new name. Two other settings get new names, and stay in their sections.",
            "The new names are `refresh_interval`, `task_instance_heartbeat_timeout` and "
            "`max_active_tasks_per_dag`.",
        ),
        lesson="The values are the same as before, but one has a new meaning. Despite its name, "
        "`max_active_tasks_per_dag` now limits each run separately.",
    ),
]
