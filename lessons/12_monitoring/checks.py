"""Lab 12's exercises: SQL against the REST API, and PromQL against a live Prometheus."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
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
    "check_mixed": "a pool with a running, a queued and a scheduled task that each need several "
    "slots",
    "check_empty": "a pool that no task uses",
    "check_counts_deferred": "a pool with `include_deferred` and a deferred task of two slots",
    "check_ignores_deferred": "a pool without `include_deferred` and a deferred task",
    "check_released": "a pool whose tasks have finished, are not ready, or wait to run again",
    "check_closed": "a closed pool",
    "check_unlimited": "an unlimited pool",
}
_COLUMNS = ["pool", "occupied", "utilisation"]
_GAUGES = '{__name__=~"airflow_pool_(scheduled|queued|running|deferred)_slots"} > 0'
_ETL, _REPORTS, _ROOMY = (f"warehouse_check_{end}" for end in ("etl", "reports", "adhoc"))
_OTHERS = ["api_warehouse_sync", "db_check_write"]


@dataclass(frozen=True)
class Backlog:
    """One case that the expression is tried on, and how many alerts it should give."""

    tasks: Sequence[_Task]
    alerts: int
    description: str


@contextmanager
def _holding(context: CheckContext, tasks: Sequence[_Task]) -> Iterator[None]:
    """Within the block, Airflow has each of these tasks in its state, and no other run."""
    context.stop_runs()
    # An earlier check leaves finished tasks in every pool, and a verdict would name the wrong one.
    for (run_id,) in context.rows("SELECT run_id FROM dag_run WHERE dag_id = 'tasks_in_states'"):
        context.lab.rest("DELETE", f"/dags/tasks_in_states/dagRuns/{run_id}").raise_for_status()
    context.lab.dag("tasks_in_states", _TASKS_IN_STATES, using={"TASKS": [list(t) for t in tasks]})
    run = context.lab.trigger("tasks_in_states")
    try:
        judge_states(context.lab.sql(_STATES).state, tasks)
        yield
    finally:
        run.stop()


def judge_states(reached: Iterable[str], tasks: Sequence[_Task]) -> None:
    if Counter(reached) != Counter(state for _, state, _ in tasks):
        raise Inconclusive("The check's own tasks did not reach the states that it needs.")


def _ask(server: Callable[[str], pd.DataFrame], answer: str) -> pd.DataFrame | LabError:
    """The result, or the error for which the learner's answer was refused."""
    try:
        return server(answer)
    except StackError:
        raise
    except LabError as error:
        return error


def utilisation(context: CheckContext, query: str) -> str:
    context.lab.services.configure(context.constant("MONITORED"))
    for name in _CASES:
        size = {"check_closed": 0, "check_unlimited": -1}.get(name, context.random.randint(6, 40))
        context.lab.pools.set(name, size, include_deferred=name == "check_counts_deferred")
    with _holding(context, _EVERY_STATE):
        pools, result = context.lab.pools.table(), _ask(context.lab.sql, query)
    return judge_utilisation(result, pools)


def judge_utilisation(result: pd.DataFrame | LabError, pools: pd.DataFrame) -> str:
    """`pools` is what the REST API gave while the tasks were in the same states."""
    given = _figures(result)
    others = {name: f"the pool `{name}`" for name in pools.index if name not in _CASES}
    for name, case in (_CASES | others).items():
        slots, occupied = pools.slots[name], pools.occupied_slots[name]
        rows = given[given.pool == name]
        if len(rows) != 1:
            raise NotYet(
                seen=f"the query gave {len(rows)} rows for {case}.",
                wanted="one row for every pool.",
            )
        if rows.occupied.iloc[0] != occupied:
            raise NotYet(
                seen=f"`occupied` differs from the REST API's `occupied_slots` for {case}.",
                wanted="the number of slots that the scheduler counts as taken, or 0 if none are.",
            )
        share = rows.utilisation.iloc[0]
        if not (math.isnan(share) if slots <= 0 else abs(share - occupied / slots) < 0.006):
            raise NotYet(
                seen=f"the query gave a wrong `utilisation` for {case}.",
                wanted="`occupied` ÷ `slots` as a fraction, and NULL where the size is 0 or -1.",
            )
    return f"The query agrees with the REST API on {len(_CASES)} kinds of pool."


def _figures(result: pd.DataFrame | LabError) -> pd.DataFrame:
    wanted = "the columns `pool`, `occupied` and `utilisation`, for every kind of pool."
    if isinstance(result, LabError):
        raise NotYet(seen=f"{str(result).splitlines()[0]}.", wanted=wanted)
    for name in _COLUMNS:
        if (count := list(result.columns).count(name)) != 1:
            seen = f"the result has {count or 'no'} columns named `{name}`."
            raise NotYet(seen=seen, wanted=wanted)
    try:
        return result[_COLUMNS].astype({"occupied": float, "utilisation": float})
    except (ValueError, TypeError):
        seen = "`occupied` or `utilisation` is not a number."
        raise NotYet(seen=seen, wanted=wanted) from None


def whole_warehouse(context: CheckContext, expression: str) -> str:
    context.lab.services.configure(context.constant("MONITORED"))
    words = ["".join(context.random.sample(ascii_lowercase, 6)) for _ in range(2)]
    new_pool = "_".join(["warehouse", *words])
    # Nothing waits in `_ROOMY`. Its open slots are of no use to the tasks of another pool.
    sizes = dict.fromkeys([_ETL, new_pool, *_OTHERS], 0) | {_REPORTS: 2, _ROOMY: 8}
    for name, size in sizes.items():
        context.lab.pools.set(name, size, include_deferred=False)
    for backlog in backlogs(new_pool):
        judge_whole_warehouse(_evaluate(context, backlog.tasks, expression), backlog)
    return (
        f"The expression gave one alert for a backlog of {BACKLOG + 1} slots in three pools, and "
        f"one alert for 40 slots in one pool. It gave no alert for {BACKLOG} slots. It ignored "
        "tasks that do not wait for a slot, and the pools of other resources."
    )


def backlogs(new_pool: str) -> list[Backlog]:
    at_the_limit = [
        (_ETL, "scheduled", 1),
        (_REPORTS, "scheduled", BACKLOG - 2),
        (new_pool, "scheduled", 1),
    ]
    not_waiting = [(_REPORTS, "running", 1), (_REPORTS, "queued", 1), (_ROOMY, "deferred", 1)]
    return [
        Backlog(
            [*at_the_limit, (_ETL, "scheduled", 1)],
            1,
            f"a backlog of {BACKLOG + 1} slots in three warehouse pools",
        ),
        Backlog(
            [*at_the_limit, *not_waiting, *((name, "scheduled", 6) for name in _OTHERS)],
            0,
            f"a backlog of {BACKLOG} slots in three warehouse pools. The warehouse also had a "
            "running, a queued and a deferred task. Other tasks waited in "
            f"`{_OTHERS[0]}` and `{_OTHERS[1]}`",
        ),
        Backlog([(_ETL, "scheduled", 40)], 1, "a backlog of 40 slots in a single warehouse pool"),
    ]


def _evaluate(
    context: CheckContext, tasks: Sequence[_Task], expression: str
) -> pd.DataFrame | LabError | None:
    """The expression's result when Prometheus shows exactly these tasks. None if it never does."""
    with _holding(context, tasks):
        for _ in ticks(check_context.TIMEOUT_SECONDS, every=0.2):
            if shows_exactly(context.lab.prometheus.query(_GAUGES), tasks):
                return _ask(context.lab.prometheus.query, expression)
    return None


def shows_exactly(gauges: pd.DataFrame, tasks: Sequence[_Task]) -> bool:
    expected: Counter[tuple[str, str]] = Counter()
    for pool, state, slots in tasks:
        expected[f"airflow_pool_{state}_slots", pool] += slots
    shown = {(row["metric"], row["pool"]): row["value"] for row in gauges.to_dict("records")}
    return shown == expected


def judge_whole_warehouse(result: pd.DataFrame | LabError | None, backlog: Backlog) -> None:
    """Called for one backlog at a time, because each needs a run of its own."""
    if result is None:
        raise Inconclusive("The metrics of the check's own backlog did not reach Prometheus.")
    if isinstance(result, LabError):
        raise NotYet(seen=str(result), wanted="an expression that is valid in an alert rule.")
    if len(result) != backlog.alerts:
        alerts = "1 alert" if len(result) == 1 else f"{len(result)} alerts"
        raise NotYet(
            seen=f"the expression gave {alerts} for {backlog.description}.",
            wanted=f"one alert if the warehouse's backlog is more than {BACKLOG} slots, "
            "and otherwise no alert.",
        )


EXERCISES = [
    TextExercise(
        name="utilisation",
        procedure=utilisation,
        minutes=10,
        hints=(
            "An inner join leaves out a pool that has no tasks. To avoid a division by 0 or -1, "
            "use `CASE` or `NULLIF`.",
            "A task takes `pool_slots` slots, which can be more than one. A deferred task takes "
            "its slots only if the pool has `include_deferred`.",
            "Use a `LEFT JOIN` with the states in its `ON` clause, `coalesce(sum(pool_slots), 0)`, "
            "and `CASE WHEN slots > 0 THEN … END`.",
        ),
        lesson="The query now counts slots in the same way as the scheduler. A closed pool has no "
        "utilisation, so monitor its backlog instead.",
    ),
    TextExercise(
        name="whole_warehouse",
        procedure=whole_warehouse,
        minutes=6,
        hints=(
            "A task that waits for a slot is `scheduled`. A `queued` task already has its slot.",
            "Add up the pools before you compare. A regular expression must match the whole "
            "label, and a pool's name can have any ending.",
            'Use `sum(airflow_pool_scheduled_slots{pool=~"warehouse_.*"}) > 5`.',
        ),
        lesson="The alert covers a new pool as soon as it is created, if the pool's name begins "
        "with its resource.",
    ),
]
