"""Each limit that `lab.why` reports: where it applies, and the nearest case where it does not."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit._evidence.why import DagRun, Pool, Snapshot, Stall, Task, TaskSettings, Worker, stalls

REFERENCE = Path(__file__).parents[2] / "docs" / "reference.md"
RUN = ("dag", "run")


def task(state="scheduled", **fields):
    return replace(Task(*RUN, "task", state, "pool", 1, 1, None, "default", "scheduler"), **fields)


def other(state="running", **fields):
    return task(state, task_id="other", **fields)


def run(settings=None, **fields):
    tasks = {"task": TaskSettings(**settings or {})}
    return replace(DagRun("running", False, False, 16, 16, tasks), **fields)


def snapshot(*tasks, this_run=None, earlier_run=None, slots=8, include_deferred=False, **fields):
    """Nothing is near a limit, unless the test says so."""
    runs = {RUN: this_run or run(), ("dag", "earlier"): earlier_run or run()}
    pools = {"pool": Pool(slots, include_deferred)}
    return replace(
        Snapshot(runs, tasks, pools, 32, False, [Worker("scheduler", 32, None)]), **fields
    )


def celery(*tasks, processes=2, **fields):
    return snapshot(
        *tasks, celery=True, workers=[Worker("worker-1", processes, ["default"])], **fields
    )


def reasons(case):
    return {each.limit: each.detail for each in stalls(case, [RUN]) if each.task_id == "task"}


ONE_PER_DAG = run({"max_active_tis_per_dag": 1})
ONE_PER_RUN = run({"max_active_tis_per_dagrun": 1})
AFTER_OTHER = run({"upstream": frozenset({"other", "finished"})})
QUEUED_RUN = run(state="queued", max_active_runs=1)
ON_WORKER = other(service="worker-1")

#: A limit, its detail, a snapshot in which it alone holds `task`, and one in which it does not.
CASES = [
    (
        "missing pool",
        "No pool is called pol. Did you mean pool?",
        snapshot(task(pool="pol")),
        snapshot(task()),
    ),
    (
        "pool_slots",
        "It asks for 9 slots, and pool has 8 in all.",
        snapshot(task(pool_slots=9)),
        snapshot(task(pool_slots=8)),
    ),
    (
        "pool",
        "pool has 8 slots, with 7 taken by dag. It needs 2.",
        snapshot(task(pool_slots=2), other(pool_slots=7)),
        snapshot(task(pool_slots=2), other(pool_slots=6)),
    ),
    (
        "pool",
        "pool is closed: it has 0 slots.",
        snapshot(task(), slots=0),
        snapshot(task(), slots=-1),
    ),
    (
        "pool",
        "pool has 1 slots, with 1 taken by dag. It needs 1.",
        snapshot(task(), other("deferred"), slots=1, include_deferred=True),
        snapshot(task(), other("deferred"), slots=1),
    ),
    (
        "parallelism",
        "It is queued, and all 1 of Airflow's workers are busy.",
        snapshot(task("queued"), other(), parallelism=1),
        snapshot(task("queued"), other(), parallelism=2),
    ),
    (
        "parallelism",
        "All 1 of the executor's slots are taken.",
        celery(task(), other("queued"), parallelism=1),
        celery(task(), other("queued"), parallelism=2),
    ),
    (
        "max_active_tasks",
        "Active task instances in this run: 1, of 1 allowed.",
        snapshot(task(), other(), this_run=run(max_active_tasks=1)),
        snapshot(task(), other(run_id="earlier"), this_run=run(max_active_tasks=1)),
    ),
    (
        "max_active_runs",
        "Runs of this DAG under way: 1, of 1 allowed.",
        snapshot(task(None), this_run=QUEUED_RUN),
        snapshot(task(None), this_run=QUEUED_RUN, earlier_run=QUEUED_RUN),
    ),
    (
        "max_active_tis_per_dag",
        "Active task instances of this task: 1, of 1 allowed.",
        snapshot(task(), task("deferred", run_id="earlier"), this_run=ONE_PER_DAG),
        snapshot(task(), task("up_for_reschedule", run_id="earlier"), this_run=ONE_PER_DAG),
    ),
    (
        "max_active_tis_per_dagrun",
        "Active task instances of this task in this run: 1, of 1 allowed.",
        snapshot(task(), task("running"), this_run=ONE_PER_RUN),
        snapshot(task(), task("running", run_id="earlier"), this_run=ONE_PER_RUN),
    ),
    (
        "paused",
        "The DAG is paused, so the scheduler passes over its runs.",
        snapshot(task(), this_run=run(is_paused=True)),
        snapshot(task("queued"), this_run=run(is_paused=True)),
    ),
    (
        "stale DAG",
        "The DAG's file is gone or no longer imports.",
        snapshot(task(), this_run=run(is_stale=True, is_paused=True)),
        snapshot(task(), this_run=run(is_paused=True)),
    ),
    (
        "upstream",
        "It waits for other.",
        snapshot(task(None), other(), this_run=AFTER_OTHER),
        snapshot(task(None), other(run_id="earlier"), this_run=AFTER_OTHER),
    ),
    (
        "retry_delay",
        "Try 1 failed. The next comes after 300 s.",
        snapshot(task("up_for_retry")),
        snapshot(task(try_number=2)),
    ),
    (
        "retry_delay",
        "Try 1 failed. The next comes after 7 s, which its retry policy chose.",
        snapshot(task("up_for_retry", retry_delay_override=7)),
        snapshot(task(retry_delay_override=7)),
    ),
    (
        "retry_delay",
        "Try 1 failed. The next comes after a backoff that starts from 300 s.",
        snapshot(task("up_for_retry"), this_run=run({"backs_off": True})),
        snapshot(task(), this_run=run({"backs_off": True})),
    ),
    (
        "executor",
        "The executor has it, and no worker has started it yet.",
        snapshot(task("queued"), other(), parallelism=2),
        snapshot(task("queued"), other(), parallelism=1),
    ),
    (
        "queue",
        "No worker serves the queue gpu. They serve default.",
        celery(task("queued", queue="gpu")),
        snapshot(task("queued", queue="gpu")),
    ),
    (
        "queue",
        "No worker serves the queue default. None is running.",
        snapshot(task("queued"), celery=True, workers=[]),
        celery(task("queued")),
    ),
    (
        "worker_concurrency",
        "All 2 processes that serve default are busy.",
        celery(task("queued"), ON_WORKER, ON_WORKER),
        celery(task("queued"), ON_WORKER),
    ),
    (
        "lost worker",
        "worker-2 is gone. The row says running until its heartbeat times out.",
        celery(task("running", service="worker-2")),
        celery(task("running", service="worker-1")),
    ),
    (
        "lost worker",
        "scheduler-2 is gone. The row says running until a scheduler resets the orphan.",
        snapshot(task("running", service="scheduler-2")),
        snapshot(task(service="scheduler-2")),
    ),
    (
        "trigger",
        "It waits in the triggerer for its event.",
        snapshot(task("deferred")),
        snapshot(task()),
    ),
    (
        "poke_interval",
        "The sensor waits for its next poke.",
        snapshot(task("up_for_reschedule")),
        snapshot(task("running")),
    ),
    (
        "input",
        "It waits for a person to answer.",
        snapshot(task("awaiting_input")),
        snapshot(task("deferred")),
    ),
    (
        "none",
        "Its turn is about to come.",
        snapshot(task(), other(), slots=2),
        snapshot(task(), other(), slots=1),
    ),
]


@pytest.mark.parametrize(("limit", "detail", "held", "nearest"), CASES, ids=[c[0] for c in CASES])
def test_a_limit_is_reported_only_where_it_applies(limit, detail, held, nearest):
    assert reasons(held) == {limit: detail}
    assert limit not in reasons(nearest)


def test_the_cases_cover_exactly_the_limits_in_the_reference():
    [listed] = re.findall(r"`limit` is one of (.*?) when none", REFERENCE.read_text(), re.DOTALL)
    assert {case[0] for case in CASES} == set(re.findall(r"`(.+?)`", listed))


def test_each_limit_has_a_row_that_counts_the_instances_in_the_runs_asked_for():
    waiting = [task(), task(), task(try_number=2), task(run_id="earlier"), task(run_id="ended")]
    case = snapshot(*waiting, other(), slots=1, this_run=run(max_active_tasks=1))
    assert stalls(case, [RUN, ("dag", "ended")]) == [
        Stall(
            "dag",
            "task",
            3,
            "max_active_tasks",
            "Active task instances in this run: 1, of 1 allowed.",
        ),
        Stall("dag", "task", 3, "pool", "pool has 1 slots, with 1 taken by dag. It needs 1."),
    ]


names, small = st.sampled_from("ab"), st.integers(1, 3)
EXECUTING = ("queued", "running")
ACTIVE = (*EXECUTING, "deferred", "awaiting_input")
any_task = st.builds(
    task,
    st.sampled_from([None, "scheduled", "scheduled", "up_for_retry", *ACTIVE]),
    **dict.fromkeys(["dag_id", "run_id", "task_id", "pool", "queue", "service"], names),
    pool_slots=small,
)
any_settings = st.builds(TaskSettings, st.frozensets(names), st.none() | small, st.none() | small)
any_run = st.builds(
    run,
    state=st.sampled_from(["running", "running", "queued"]),
    max_active_tasks=small,
    max_active_runs=small,
    tasks=st.fixed_dictionaries(dict.fromkeys("ab", any_settings)),
)
any_snapshot = st.builds(
    Snapshot,
    runs=st.fixed_dictionaries({(dag, each): any_run for dag in "ab" for each in "ab"}),
    tasks=st.lists(any_task, min_size=10, max_size=25),
    pools=st.fixed_dictionaries(
        dict.fromkeys("ab", st.builds(Pool, st.integers(-1, 5), st.booleans()))
    ),
    parallelism=st.integers(0, 6),
    celery=st.booleans(),
    workers=st.lists(st.builds(Worker, names, small, st.lists(names)), max_size=2),
)


def by_definition(case, one):
    """Whether each limit that depends on other rows holds this task, found by reading them all."""

    def alike(states, *fields):
        same = [t for t in case.tasks if all(getattr(t, f) == getattr(one, f) for f in fields)]
        return [t for t in same if states is None or t.state in states]

    def reached(limit, rows):
        return bool(limit) and len(rows) >= limit

    its_run, pool = case.runs[one.dag_id, one.run_id], case.pools[one.pool]
    settings = its_run.tasks[one.task_id]
    ready = one.state == "scheduled" and its_run.state == "running"
    in_celery = case.celery and one.state == "queued"
    serving = [each for each in case.workers if one.queue in each.queues]
    busy = [t.service for t in alike(["running"])]
    holding = (*EXECUTING, "deferred") if pool.include_deferred else EXECUTING
    free = pool.slots - sum(t.pool_slots for t in alike(holding, "pool"))
    runs = [key for key, r in case.runs.items() if key[0] == one.dag_id and r.state == "running"]
    unfinished = {t.task_id for t in alike(None, "dag_id", "run_id")}
    return {
        "pool": ready and (pool.slots == 0 or free < one.pool_slots <= pool.slots),
        "parallelism": one.state in ("scheduled", "queued")
        and not in_celery
        and reached(case.parallelism, alike(EXECUTING) if case.celery else busy),
        "queue": in_celery and not serving,
        "worker_concurrency": in_celery
        and serving
        and all(busy.count(each.service) >= each.processes for each in serving),
        "lost worker": one.state == "running"
        and all(each.service != one.service for each in case.workers),
        "max_active_runs": one.state not in ACTIVE
        and its_run.state == "queued"
        and reached(its_run.max_active_runs, runs),
        "max_active_tasks": ready
        and reached(its_run.max_active_tasks, alike(EXECUTING, "dag_id", "run_id")),
        "max_active_tis_per_dag": ready
        and reached(settings.max_active_tis_per_dag, alike(ACTIVE, "dag_id", "task_id")),
        "max_active_tis_per_dagrun": ready
        and reached(
            settings.max_active_tis_per_dagrun, alike(ACTIVE, "dag_id", "run_id", "task_id")
        ),
        "upstream": one.state is None
        and its_run.state == "running"
        and settings.upstream & unfinished,
    }


@given(any_snapshot)
def test_the_limits_that_count_other_rows_agree_with_their_definitions(case):
    expected, found = Counter(), Counter()
    for one in case.tasks:
        limits = by_definition(case, one)
        expected.update((one.dag_id, one.task_id, name) for name, holds in limits.items() if holds)
    for each in stalls(case, list(case.runs)):
        if each.limit in limits:
            found[each.dag_id, each.task_id, each.limit] += each.waiting
    assert found == expected
