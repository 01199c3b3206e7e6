"""Lab 12's exercises: SQL against the REST API, and PromQL against a live Prometheus."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from string import ascii_lowercase

import pandas as pd

from labkit._course.checking import check_context
from labkit._course.checking.check_context import CheckContext
from labkit._course.exercise import TextExercise
from labkit._course.verdict import Inconclusive, NotYet
from labkit._errors import LabError, StackError
from labkit._polling import ticks

BACKLOG = 5
#: One task for each row of TASKS. It reaches the state that the row names, and stays there.
_TASKS_IN_STATES = """
from datetime import timedelta
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.sensors.time_delta import WaitSensor
from airflow.sdk import DAG, task

HOUR = timedelta(hours=1)

def call():
    HttpHook("GET", "inventory_api").run("/stock/CP-1")

with DAG("tasks_in_states"):
    for number, (pool, state, slots) in enumerate(TASKS):
        options = {"task_id": f"{state}_{number}", "pool": pool, "pool_slots": slots}
        if state == "success":
            last = EmptyOperator(**options)
        elif state == "none":
            last >> EmptyOperator(**options)
        elif state == "deferred":
            last = WaitSensor(time_to_wait=HOUR, deferrable=True, **options)
        elif state == "up_for_reschedule":
            last = task.sensor(lambda: False, mode="reschedule", poke_interval=HOUR, **options)()
        elif state == "up_for_retry":
            last = task(lambda: 1 / 0, retries=1, retry_delay=HOUR, **options)()
        else:
            last = task(call, queue="unserved" if state == "queued" else "default", **options)()
"""
_STATES = """
    SELECT coalesce(t.state, 'none') AS state
    FROM task_instance t JOIN dag_run r USING (dag_id, run_id) WHERE r.state = 'running'"""
#: A pool, a state, and the task's `pool_slots`. A `scheduled` one must not fit in its pool.
_Task = tuple[str, str, int]
_EVERY_STATE: list[_Task] = [
    ("check_mixed", "running", 3),
    ("check_mixed", "queued", 2),
    ("check_mixed", "scheduled", 99),
    ("check_closed", "scheduled", 1),
    ("check_unlimited", "running", 1),
    ("check_counts_deferred", "deferred", 2),
    ("check_ignores_deferred", "deferred", 2),
    ("check_released", "success", 1),
    ("check_released", "up_for_retry", 1),
    ("check_released", "up_for_reschedule", 1),
    ("check_released", "none", 1),
]
_CASES = {
    "check_mixed": "a pool with a running, a queued and a scheduled task, of several slots each",
    "check_empty": "a pool that no task uses",
    "check_counts_deferred": "a pool with `include_deferred` and a deferred task of two slots",
    "check_ignores_deferred": "a pool without `include_deferred` and a deferred task",
    "check_released": "a pool whose tasks are done, not ready yet, or waiting to be tried again",
    "check_closed": "a closed pool",
    "check_unlimited": "an unlimited pool",
}
_COLUMNS = ["pool", "occupied", "utilisation"]
_GAUGES = '{__name__=~"airflow_pool_(scheduled|queued|running|deferred)_slots"} > 0'


@contextmanager
def _holding(context: CheckContext, tasks: Sequence[_Task]) -> Iterator[None]:
    """Within the block, Airflow has each of these tasks in its state, and no other run."""
    context.stop_runs()
    context.lab.dag("tasks_in_states", _TASKS_IN_STATES, using={"TASKS": [list(t) for t in tasks]})
    run = context.lab.trigger("tasks_in_states")
    try:
        if Counter(context.lab.sql(_STATES).state) != Counter(state for _, state, _ in tasks):
            raise Inconclusive("The check's own tasks did not reach the states that it needs.")
        yield
    finally:
        run.stop()


def utilisation(context: CheckContext, query: str) -> str:
    context.lab.services.configure(context.constant("MONITORED"))
    for name in _CASES:
        size = {"check_closed": 0, "check_unlimited": -1}.get(name, context.random.randint(6, 40))
        context.lab.pools.set(name, size, include_deferred=name == "check_counts_deferred")
    with _holding(context, _EVERY_STATE):
        pools, given = context.lab.pools.table(), _ask_postgres(context, query)
    others = {name: f"the pool `{name}`" for name in pools.index if name not in _CASES}
    for name, case in (_CASES | others).items():
        slots, occupied = pools.slots[name], pools.occupied_slots[name]
        rows = given[given.pool == name]
        if len(rows) != 1:
            raise NotYet(seen=f"{len(rows)} rows for {case}.", wanted="one row for every pool.")
        if rows.occupied.iloc[0] != occupied:
            raise NotYet(
                seen=f"`occupied` differs from the REST API's figure for {case}.",
                wanted="the slots that the scheduler counts as taken, and 0 if there are none.",
            )
        share = rows.utilisation.iloc[0]
        if not (math.isnan(share) if slots <= 0 else abs(share - occupied / slots) < 0.006):
            raise NotYet(
                seen=f"a wrong `utilisation` for {case}.",
                wanted="`occupied` ÷ `slots` as a fraction, and NULL where the size is 0 or -1.",
            )
    return f"The query agrees with the REST API on {len(_CASES)} kinds of pool."


def _ask_postgres(context: CheckContext, query: str) -> pd.DataFrame:
    wanted = "the columns `pool`, `occupied` and `utilisation`, whatever pools there are."
    try:
        table = context.lab.sql(query)
    except StackError:
        raise
    except LabError as error:
        raise NotYet(seen=f"{str(error).splitlines()[0]}.", wanted=wanted) from None
    for name in _COLUMNS:
        if (count := list(table.columns).count(name)) != 1:
            seen = f"other columns: {count or 'none'} of them called `{name}`."
            raise NotYet(seen=seen, wanted=wanted)
    try:
        return table[_COLUMNS].astype({"occupied": float, "utilisation": float})
    except (ValueError, TypeError):
        seen = "`occupied` or `utilisation` is not a number."
        raise NotYet(seen=seen, wanted=wanted) from None


def whole_warehouse(context: CheckContext, expression: str) -> str:
    context.lab.services.configure(context.constant("MONITORED"))
    etl, reports, roomy = (f"warehouse_check_{end}" for end in ("etl", "reports", "adhoc"))
    new = "_".join(
        ["warehouse", *("".join(context.random.sample(ascii_lowercase, 6)) for _ in range(2))]
    )
    others = ["api_warehouse_sync", "db_check_write"]
    # Nothing waits in `roomy`. Its open slots are of no use to the tasks of another pool.
    sizes = dict.fromkeys([etl, new, *others], 0) | {reports: 2, roomy: 8}
    for name, size in sizes.items():
        context.lab.pools.set(name, size, include_deferred=False)
    at_the_limit = [
        (etl, "scheduled", 1),
        (reports, "scheduled", BACKLOG - 2),
        (new, "scheduled", 1),
    ]
    not_waiting = [(reports, "running", 1), (reports, "queued", 1), (roomy, "deferred", 1)]
    for tasks, alerts, case in (
        (
            [*at_the_limit, (etl, "scheduled", 1)],
            1,
            f"{BACKLOG + 1} slots waited in three warehouse pools",
        ),
        (
            [*at_the_limit, *not_waiting, *((name, "scheduled", 6) for name in others)],
            0,
            f"{BACKLOG} slots waited in three warehouse pools. The warehouse also had a running, a "
            f"queued and a deferred task, and more waited in `{others[0]}` and `{others[1]}`",
        ),
        ([(etl, "scheduled", 40)], 1, "40 slots waited in a single warehouse pool"),
    ):
        if (series := len(_evaluate(context, tasks, expression))) != alerts:
            raise NotYet(
                seen=f"{series} alerts when {case}.",
                wanted=f"one alert as soon as more than {BACKLOG} wait for the warehouse, "
                "and otherwise none.",
            )
    return (
        f"It fired once for {BACKLOG + 1} slots in three pools, and once for 40 in one. It did not "
        f"fire for {BACKLOG}, for tasks that do not wait for a slot, or for another resource."
    )


def _evaluate(context: CheckContext, tasks: Sequence[_Task], expression: str) -> pd.DataFrame:
    """The expression's result at a moment when Prometheus shows exactly these tasks."""
    expected: Counter[tuple[str, str]] = Counter()
    for pool, state, slots in tasks:
        expected[f"airflow_pool_{state}_slots", pool] += slots
    with _holding(context, tasks):
        for _ in ticks(check_context.TIMEOUT_SECONDS, every=0.2):
            gauges = context.lab.prometheus.query(_GAUGES).to_dict("records")
            if {(row["metric"], row["pool"]): row["value"] for row in gauges} == expected:
                return _ask_prometheus(context, expression)
    raise Inconclusive("The check's own backlog did not reach Prometheus.")


def _ask_prometheus(context: CheckContext, expression: str) -> pd.DataFrame:
    try:
        return context.lab.prometheus.query(expression)
    except StackError:
        raise
    except LabError as error:
        raise NotYet(seen=str(error), wanted="an expression as it would stand in a rule.") from None


EXERCISES = [
    TextExercise(
        name="utilisation",
        procedure=utilisation,
        hints=(
            "`NULLIF` or `CASE` avoids the division. And an inner join loses a pool with no tasks.",
            "A task takes `pool_slots` slots, not one. A deferred task takes them only where the "
            "pool has `include_deferred`.",
            "Use a `LEFT JOIN` with the states in its `ON`, `coalesce(sum(pool_slots), 0)`, and "
            "`CASE WHEN slots > 0 THEN … END`.",
        ),
        lesson="The query now counts as the scheduler does. A closed pool has no utilisation, so "
        "watch its backlog.",
    ),
    TextExercise(
        name="whole_warehouse",
        procedure=whole_warehouse,
        hints=(
            "A task that waits for a slot is `scheduled`. One that is `queued` already has it.",
            "Add the pools up before you compare. A label's regular expression must match the "
            "whole name, and a pool's name can end in any way.",
            'Use `sum(airflow_pool_scheduled_slots{pool=~"warehouse_.*"}) > 5`.',
        ),
        lesson="Next month's new pool is covered on the day it is made, as long as its name "
        "begins with its resource.",
    ),
]
