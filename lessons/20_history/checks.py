"""Lab 20's exercise. It replays a recorded history, so no DAG runs.

sale_night.jsonl is an export of real runs on the course's stack, with only its address replaced.
In a pool of 4 slots, `ledger` ran 8 tasks that sleep for 60 s. `stock_alerts` started just after
it, with 6 tasks that sleep for 8 s. The pool was raised to 8 slots before the export.
"""

import json
import shlex
from collections.abc import Sequence

from labkit._course.checking.check_context import CheckContext
from labkit._course.exercise import TextExercise
from labkit._course.verdict import NotYet

HISTORY, BUDGET = "sale_night.jsonl", 6
DEADLINES = {"stock_alerts": 45, "ledger": 160}
_START = ["dag-triage", "replay", HISTORY]
_OPTIONS = ("--pool", "--move", "--past-pool")
_FORM = f"`{' '.join(_START)}`, and then only `--pool`, `--move` and `--past-pool`."
_ERROR, _NO_LIMIT = 2, -1


def two_deadlines(context: CheckContext, text: str) -> str:
    # The lesson's own file, since the learner can edit their copy.
    history = str(context.entry.folder / HISTORY)
    command = ["dag-triage", "replay", history, "--format", "json", *options_in(text)]
    finished = context.lab.triage(shlex.join(command))
    return judge_two_deadlines(finished.returncode, finished.stdout.replace(history, HISTORY))


def options_in(text: str) -> Sequence[str]:
    try:
        words = shlex.split(text.replace("\\\n", " "), comments=True)
    except ValueError as error:
        raise NotYet(seen=f"the command cannot be read: {error}.", wanted=_FORM) from None
    options = [word for word in words if word not in _START]
    if [word for word in words if word in _START] != _START:
        raise NotYet(seen=f"the command is not a replay of `{HISTORY}`.", wanted=_FORM)
    for word in options:
        if word.startswith("-") and (name := word.partition("=")[0]) not in _OPTIONS:
            raise NotYet(seen=f"the command has the option `{name}`.", wanted=_FORM)
    return options


def judge_two_deadlines(exit_code: int, output: str) -> str:
    if exit_code == _ERROR:
        raise NotYet(seen=f"dag-triage failed:\n{output}", wanted="a command that runs.")
    replay = json.loads(output)
    if replay["refused"]:
        raise NotYet(
            seen="`replay` refused to predict, because its baseline does not match the real times.",
            wanted="a prediction. Run `triage(command)`, and read the possible causes.",
        )
    sizes = [pool["predicted"]["slots"] for pool in replay["pools"] if pool["predicted"]["peak"]]
    within = f"at most {BUDGET} slots in total, in the pools that these DAGs use."
    if _NO_LIMIT in sizes:
        raise NotYet(seen="a pool has no limit.", wanted=within)
    if sum(sizes) > BUDGET:
        raise NotYet(seen=f"the DAGs can use {sum(sizes)} slots at once.", wanted=within)
    seconds = {run["dag_id"]: run["predicted_seconds"] for run in replay["runs"]}
    for dag_id, deadline in DEADLINES.items():
        if seconds[dag_id] > deadline:
            raise NotYet(
                seen=f"`{dag_id}` is predicted to take {seconds[dag_id]:.0f} s.",
                wanted=f"`{dag_id}` finishes within {deadline} s.",
            )
    times = " and ".join(f"{seconds[dag_id]:.0f} s for `{dag_id}`" for dag_id in DEADLINES)
    return f"With {sum(sizes)} slots in total, `replay` predicts {times}."


EXERCISES = [
    TextExercise(
        name="two_deadlines",
        procedure=two_deadlines,
        minutes=9,
        hints=(
            "The file has the pool's size at the export. How many slots were in use at the peak, "
            "while tasks waited? Give that size with `--past-pool db_orders=N`.",
            "In one pool, `ledger` takes every slot before `stock_alerts` starts. Run `pools` with "
            "`--past-pool` too. It prints a command that tries a split.",
            "Use `--move stock_alerts=db_orders_short`, and give both pools a size with `--pool`. "
            "`ledger` has 8 tasks. What is the smallest pool that runs them in two rounds?",
        ),
        lesson="This is still a prediction. The database never had more than 4 queries at once in "
        "this history. So after the change, export again and compare the tasks' times.",
    )
]
