"""Lab 14's exercises. An answer must pass the command, and then a real run."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import product
from subprocess import CompletedProcess
from typing import Any

import pandas as pd

from labkit._course import deployment, notebooks
from labkit._course.checking import judging
from labkit._course.checking.check_context import CheckContext
from labkit._course.exercise import DagExercise, TextExercise
from labkit._course.verdict import NotYet
from labkit._errors import LabError, StackError
from labkit._evidence.record import Record

POOL, BUDGET = "api_inventory_shared", 8
CAP, TEST = 10, "smoke_test"
VERSIONS, REGIONS = ["3.11", "3.12", "3.13"], ["eu", "us", "uk", "ca"]
EMAILS = [(manager, f"release_{region}") for manager, region in enumerate(REGIONS, 1)]
#: Tasks that a colleague might add next. A waiver with a pattern matches some of these names.
_NEW_TASKS = ["newcomer", "load_test", "smoke_test_arm", "arm_smoke_test", "announce_again"]
_RUN_TIME_TASK = "backfill"
# The same waivers apply to a second DAG with the same id, however the learner wrote the first.
_ADDITION = f"""
from airflow.sdk import DAG, task

with DAG("release", default_args={{"pool": "compute_workers_light"}}):
    work, many = task(lambda a=0, b=0: [], task_id="work"), [0] * 100
    for name in {_NEW_TASKS}:
        work.override(task_id=name).expand(a=many, b=many)
    work.override(task_id="{_RUN_TIME_TASK}").expand(a=work(), b=many)
"""
# unstable-dag loads each file twice, and gives only warnings, which no judge reads.
_POOLS_SETTINGS = "[tool.dag-guardrails]\npools = 'pools.json'\nignore = ['unstable-dag']"
_WAIVER_SETTINGS = (
    f"[tool.dag-guardrails]\nmax-expand = {CAP}\nignore = ['duplicate-dag-id', 'unstable-dag']"
)
_ARGUMENTS = """SELECT rendered_fields::text AS text FROM rendered_task_instance_fields
                JOIN task_instance USING (dag_id, run_id, task_id, map_index)
                WHERE dag_id = 'release' AND run_id = %s AND strpos(task_id, %s) > 0
                AND state = 'success'"""


def _command(context: CheckContext, files: Mapping[str, str]) -> CompletedProcess[str]:
    return context.lab.guardrails.run("dag-guardrails check dags --format json", files=files)


def _errors(result: CompletedProcess[str]) -> list[dict[str, Any]]:
    if result.returncode not in (0, 1):
        raise NotYet(seen=result.stdout, wanted="the command can complete its check.")
    report = json.loads(result.stdout)
    errors = [each for each in report["findings"] if each["severity"] == "error"]
    if report["failed_files"] and not errors:
        raise NotYet(
            seen="the command could not load the file, and a waiver hides that failure.",
            wanted="the command checks the DAG.",
        )
    return errors


def _require_none(errors: list[dict[str, Any]]) -> None:
    if about_the_file := [each for each in errors if not each["task_id"]]:
        seen = "the command reports `{rule}`. {message}".format_map(about_the_file[0])
        raise NotYet(seen=seen, wanted="no error.")
    if errors:
        found = ", ".join(sorted({f"`{e['rule']}` in `{e['task_id']}`" for e in errors}))
        raise NotYet(seen=f"the command reports {found}.", wanted="no error.")


def the_pools_file(context: CheckContext, answer: str) -> str:
    source = notebooks.dag_sources(notebooks.source(context.entry).cells)["stock_night"]
    files = {"dags/stock_night.py": source, "pools.json": answer, "pyproject.toml": _POOLS_SETTINGS}
    judge_report(_command(context, files))
    context.stop_runs()
    judge_import(_import_pools(context, answer))
    rival = context.save_rival("stock_night", source)
    return judge_the_pools_file(context.run_to_the_end([(rival, {})]))


def judge_report(result: CompletedProcess[str]) -> None:
    _require_none(_errors(result))


def _import_pools(context: CheckContext, text: str) -> pd.DataFrame | LabError:
    """The pools that Airflow has afterwards, or the error for which the file was refused."""
    try:
        deployment.set_pools(context.lab, text)
    except StackError:
        raise
    except LabError as error:
        return error
    return context.lab.pools.table()


def judge_import(pools: pd.DataFrame | LabError) -> None:
    if isinstance(pools, LabError):
        raise NotYet(
            seen=f"the command found no error, but the import failed. {pools}",
            wanted="a file that Airflow can import.",
        )
    for name, slots in pools.slots.items():
        if str(name).startswith("api_inventory") and name != POOL and slots != 0:
            raise NotYet(
                seen=f"`{name}` is a second pool for the inventory API. `recount` needs all "
                f"{BUDGET} API workers in `{POOL}`, and any other calls would add to those.",
                wanted=f"all the pools of the API together allow {BUDGET} API workers.",
            )


def judge_the_pools_file(record: Record) -> str:
    judging.require_success(record)
    judging.require_within(record, BUDGET)
    judging.require_size(record, POOL, BUDGET)
    judging.require_exact(record)
    return f"The command found no error, and the run kept at most {BUDGET} API workers busy."


def narrow_the_waiver(context: CheckContext) -> str:
    source = context.saved_file("release")
    files = {"dags/release.py": source + _ADDITION, "pyproject.toml": _WAIVER_SETTINGS}
    judge_waiver(_command(context, files), own_lines=source.count("\n"))
    # The check of exercise 1 deletes or resizes these.
    for pool in ("api_mail_shared", "compute_workers_light"):
        context.lab.pools.set(pool, 16)
    record = context.run_to_success(["release"], {})
    rows = context.rows(_ARGUMENTS, [record.tries[0].run_id, TEST])
    return judge_narrow_the_waiver(record, [text for (text,) in rows])


def judge_waiver(result: CompletedProcess[str], own_lines: int) -> None:
    """The command read the learner's `own_lines`, followed by the tasks that the check adds."""

    def is_added(error: Mapping[str, Any]) -> bool:
        return bool(error["task_id"]) and (error["line"] or 0) > own_lines

    errors = _errors(result)
    _require_none([each for each in errors if not is_added(each)])
    caught = {each["task_id"] for each in errors if is_added(each)}
    for name in [*_NEW_TASKS, _RUN_TIME_TASK]:
        if name not in caught:
            size = "over a run-time list × 100" if name == _RUN_TIME_TASK else "10,000 times"
            raise NotYet(
                seen=f"the check added a task `{name}` to the file, mapped {size}, and the "
                "waiver allowed it.",
                wanted=f"the waiver covers only `{TEST}`.",
            )


def judge_narrow_the_waiver(record: Record, arguments: Sequence[str]) -> str:
    """`arguments` has what Airflow stored, as JSON, for each test that succeeded."""
    _require_the_matrix(arguments)
    _require_the_emails(record)
    instances = Counter(task for task, _ in {(t.task_id, t.map_index) for t in record.tries})
    for task, count in sorted(instances.items()):
        if count > CAP and not task.endswith(TEST):
            raise NotYet(
                seen=f"the emails are correct, but `{task}` has {count} task instances.",
                wanted=f"only `{TEST}` is above the cap of {CAP}. Map over the wanted pairs.",
            )
    return (
        "All 12 tests ran, and each manager got one email. The command would report a new task "
        "that is above the cap."
    )


def _require_the_matrix(arguments: Sequence[str]) -> None:
    matrix = set(product(VERSIONS, REGIONS))
    words = [set(re.findall(r"\d+\.\d+|[a-z]+", text.lower())) for text in arguments]
    tested = {pair for each in words for pair in matrix if each.issuperset(pair)}
    if tested and tested != matrix:
        raise NotYet(
            seen=f"`{TEST}` ran for {len(tested)} of the {len(matrix)} combinations.",
            wanted="a test for each version in each region.",
        )
    # The arguments may be positions in a list, and then only their number is known.
    if not tested and len(arguments) != len(matrix):
        raise NotYet(
            seen=f"{len(arguments)} instances of `{TEST}` succeeded.", wanted=f"all {len(matrix)}."
        )


def _require_the_emails(record: Record) -> None:
    if sorted(record.emails) != EMAILS:
        right = len(set(record.emails) & set(EMAILS))
        raise NotYet(
            seen=f"{len(record.emails)} emails were sent, and {right} of the four managers got "
            "one about their own region.",
            wanted="each manager gets exactly one email, about their own region.",
        )
    senders = {call.task_id for call in record.calls if call.path.startswith("/mail/")}
    first_test_ended = min(each.end for each in record.tries if TEST in each.task_id and each.end)
    for each in record.tries:
        if each.task_id in senders and each.queued and each.queued < first_test_ended:
            raise NotYet(
                seen=f"`{each.task_id}` was queued before any test had ended.",
                wanted="the release is announced after its tests.",
            )


EXERCISES = [
    TextExercise(
        name="the_pools_file",
        procedure=the_pools_file,
        minutes=7,
        hints=(
            "Run the command as in section 3, with your text as `pools.json`. Each message says "
            "what to change.",
            "One name is misspelt, one size is too small for `recount`, and one field is missing. "
            "The command accepts any size that is large enough. Which size is safe for the API?",
            f'Give `{POOL}` 8 slots and `"include_deferred": true`. Spell '
            "`compute_workers_light` as the DAG does.",
        ),
        lesson="The command would also have accepted 80 slots. It compares the DAGs with the "
        "file, and only a person can compare the file with the resource. So use each description "
        "to say where the size comes from.",
    ),
    DagExercise(
        name="narrow_the_waiver",
        dag_id="release",
        procedure=narrow_the_waiver,
        minutes=8,
        hints=(
            "A waiver with no `for` covers the whole file. Add `for` and a task's name, and run "
            "the command. It shows what else the waiver was hiding.",
            "`announce` should run for four pairs, not for every combination of the two lists. "
            "Lab 08 maps over pairs with `expand_kwargs`.",
            "Write `for smoke_test` in the waiver, and map `announce` over "
            '`[{"manager": m, "region": r} for m, r in zip(MANAGERS, REGIONS)]`.',
        ),
        lesson="A waiver for a whole file also covers every task that is added later. Name the "
        "task in the waiver, so that each new exception needs its own reason.",
    ),
]
