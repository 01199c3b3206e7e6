"""Each cause: where it applies, and the nearest case where it does not."""

import re
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dag_triage.model import ACTIVE, EXECUTING, Awaited, Backfill, Facts, Pool, Task, Worker
from dag_triage.report.advice import ADVICE
from dag_triage.why.findings import find
from labkit._evidence.stalls import Stall, stalls
from snapshots import (
    DAY,
    DEAD,
    LOCAL,
    NOW,
    RUN,
    celery,
    dag,
    instance,
    other,
    outcome,
    run,
    snapshot,
)
from support import ROOT


def about_the_task(case):
    return [f for f in find(case) if (f.dag_id, f.run_id) == RUN and f.task_id in ("task", None)]


def reasons(case):
    return {each.limit: (each.detail, each.stuck) for each in about_the_task(case)}


def limited(name, *instances, **fields):
    return snapshot(
        *instances, facts=replace(LOCAL, task_limits={("dag", "task", name): 1}), **fields
    )


def backfilling(limit, *, paused=False, earlier="backfill", **fields):
    runs = [run("queued", run_type="backfill"), run(run_id="earlier", run_type=earlier)]
    backfills = {"dag": [Backfill(7, NOW - 9 * DAY, NOW, limit, paused)]}
    return snapshot(instance(None), runs=runs, backfills=backfills, **fields)


def after(previous, **task):
    task = {"depends_on_past": True, "downstream": frozenset(["load"]), **task}
    return snapshot(instance(None), task=task, previous={RUN: previous})


def sensing(target, *, tasks=(), poked_at=NOW, upstream=None, state="running", more=()):
    awaited = Awaited("source", tasks, None, (NOW - DAY,), poked_at)
    case = snapshot(
        instance(state, awaited=awaited), *more, targets={("source", NOW - DAY): target}
    )
    return replace(case, dags={**case.dags, "source": upstream or dag()})


ONE_TASK, ONE_RUN = dag(max_active_tasks=1), dag(max_active_runs=1)
AFTER_OTHER = {"upstream": frozenset({"other", "finished"})}
QUEUED, EARLIER = run("queued"), run(run_id="earlier")
SOURCE = ("source", "night")
MISSING = "It waits for the run of source at 2026-03-09 12:00:00 UTC, which does not exist"

#: A limit, its detail, `stuck`, a snapshot in which it alone holds `task`, and one where not.
CASES = [
    (
        *("missing pool", "No pool is called pol. Did you mean pool?", True),
        snapshot(instance(pool="pol")),
        snapshot(instance(None, pool="pol", operator="EmptyOperator")),
    ),
    (
        *("pool_slots", "It asks for 9 slots, and pool has 8 in all.", True),
        snapshot(instance(pool_slots=9)),
        snapshot(instance(pool_slots=8)),
    ),
    (
        *("pool", "pool has 8 slots, with 7 taken by dag. It needs 2.", False),
        snapshot(instance(pool_slots=2), other(pool_slots=7)),
        snapshot(instance(pool_slots=2), other(pool_slots=6)),
    ),
    (
        *("pool", "pool is closed: it has 0 slots.", True),
        snapshot(instance(), slots=0),
        snapshot(instance(), slots=-1),
    ),
    (
        *("pool", "pool has 1 slot, with 1 taken by dag. It needs 1.", False),
        snapshot(instance(), other("deferred"), slots=1, deferred=True),
        snapshot(instance(), other("deferred"), slots=1),
    ),
    (
        # The scheduler still queues the scheduled tasks of a stale DAG.
        *("pool", "pool has 1 slot, with 1 taken by dag. It needs 1.", False),
        snapshot(instance(), other(), slots=1, this_dag=dag(is_stale=True)),
        snapshot(instance(), other(), slots=1, this_dag=dag(is_paused=True)),
    ),
    (
        # The slot was free for a moment.
        *("pool", "pool has 1 slot, with 1 taken by dag. It needs 1.", False),
        snapshot(instance(), other("scheduled", later="moved"), slots=1),
        snapshot(instance(), other("scheduled"), slots=1),
    ),
    (
        *("pool", "pool has 2 slots, with 2 taken by unseen tasks. It needs 1.", None),
        snapshot(instance(), pools={"pool": Pool(2, False, occupied=2)}),
        snapshot(instance(), pools={"pool": Pool(2, False, occupied=1)}),
    ),
    (
        *("parallelism", "It is queued, and all 1 of Airflow's workers are busy.", False),
        snapshot(instance("queued"), other(), facts=replace(LOCAL, parallelism=1)),
        snapshot(instance("queued"), other(), facts=replace(LOCAL, parallelism=2)),
    ),
    (
        *("parallelism", "All 1 of the executor's slots are taken.", False),
        snapshot(instance(), other(), facts=celery(parallelism=1)),
        snapshot(instance(), other(), facts=celery(parallelism=2)),
    ),
    (
        *("max_active_tasks", "Active task instances in this run: 1, of 1 allowed.", False),
        snapshot(instance(), other(), this_dag=ONE_TASK),
        snapshot(instance(), other(run_id="earlier"), this_dag=ONE_TASK),
    ),
    (
        "max_active_tasks",
        *("Active task instances in all runs of this DAG: 1, of 1 allowed.", False),
        snapshot(instance(), other(run_id="earlier"), this_dag=ONE_TASK, version=(2, 11)),
        snapshot(instance(), other(dag_id="another"), this_dag=ONE_TASK, version=(2, 11)),
    ),
    (
        *("max_active_runs", "Runs of this DAG under way: 1, of 1 allowed.", False),
        snapshot(instance(None), runs=[QUEUED, EARLIER], this_dag=ONE_RUN),
        snapshot(runs=[QUEUED, EARLIER._replace(run_type="backfill")], this_dag=ONE_RUN),
    ),
    (
        *("max_active_tis_per_dag", "Active task instances of this task: 1, of 1 allowed.", False),
        limited("max_active_tis_per_dag", instance(), instance("deferred", run_id="earlier")),
        limited(
            "max_active_tis_per_dag",
            *(instance(), instance("deferred", run_id="earlier")),
            version=(3, 2),
        ),
    ),
    (
        "max_active_tis_per_dagrun",
        *("Active task instances of this task in this run: 1, of 1 allowed.", False),
        limited("max_active_tis_per_dagrun", instance(), instance("running")),
        limited("max_active_tis_per_dagrun", instance(), instance("running", run_id="earlier")),
    ),
    (
        *("paused", "The DAG is paused, so the scheduler passes over its runs.", True),
        snapshot(instance("up_for_reschedule"), this_dag=dag(is_paused=True)),
        snapshot(instance("queued"), this_dag=dag(is_paused=True)),
    ),
    (
        *("stale DAG", "The DAG's file is gone or no longer imports.", True),
        snapshot(instance(None), this_dag=dag(is_stale=True)),
        snapshot(instance(), this_dag=dag(is_stale=True)),
    ),
    (
        *("upstream", "It waits for other.", False),
        snapshot(instance(None), other(), task=AFTER_OTHER),
        snapshot(instance(None), other(run_id="earlier"), task=AFTER_OTHER),
    ),
    (
        *("retry_delay", "Try 1 failed. The next comes after 300 s.", False),
        snapshot(instance("up_for_retry")),
        snapshot(instance(try_number=2)),
    ),
    (
        "retry_delay",
        *("Try 1 failed. The next comes after 7 s, which its retry policy chose.", False),
        snapshot(instance("up_for_retry", retry_delay_override=7)),
        snapshot(instance(retry_delay_override=7)),
    ),
    (
        "retry_delay",
        *("Try 1 failed. The next comes after a backoff that starts from 300 s.", False),
        snapshot(instance("up_for_retry"), task={"backs_off": True}),
        snapshot(instance("up_for_retry"), scheduler=DEAD),
    ),
    (
        *("executor", "The executor has it, and no worker has started it yet.", None),
        snapshot(instance("queued")),
        snapshot(instance("queued", later="moved")),
    ),
    (
        *("queue", "No worker serves the queue gpu. They serve default.", True),
        snapshot(instance("queued", queue="gpu"), facts=celery()),
        snapshot(instance("queued", queue="gpu")),
    ),
    (
        *("queue", "No worker serves the queue default. None is running.", True),
        snapshot(instance("queued"), facts=celery(workers=[])),
        snapshot(instance("queued"), facts=celery(workers=None)),
    ),
    *(
        (
            *("worker_concurrency", "All 2 processes that serve default are busy.", False),
            snapshot(instance("queued"), other(), other(), facts=celery(host=host)),
            snapshot(instance("queued"), other(), facts=celery(host=host)),
        )
        for host in ("host", None)
    ),
    (
        "lost worker",
        *("host is gone. Airflow shows the task as running until its heartbeat times out.", False),
        snapshot(instance("running"), facts=celery(dead_hosts={"host"})),
        snapshot(instance("running", host="unheard-of"), facts=celery(dead_hosts={"host"})),
    ),
    (
        "lost worker",
        *("host is gone. Airflow shows the task as running until a scheduler resets it.", True),
        snapshot(instance("running"), other(None), scheduler=DEAD),
        snapshot(instance("running"), scheduler=DEAD, facts=celery()),
    ),
    (
        *("trigger", "It waits in the triggerer for its event.", False),
        snapshot(instance("deferred")),
        snapshot(instance("deferred", claimed=False)),
    ),
    (
        *("triggerer", "No triggerer is running.", True),
        snapshot(instance("deferred"), triggerer=DEAD),
        snapshot(instance("up_for_reschedule"), triggerer=DEAD),
    ),
    (
        *("scheduler", "No scheduler is running.", True),
        snapshot(instance(), scheduler=DEAD),
        snapshot(instance(), scheduler=None),
    ),
    (
        "scheduler",
        *("The scheduler sends no heartbeat. It may only be blocked by its executor.", None),
        snapshot(
            instance(),
            other(),
            *[other("queued", pool="spare")] * 17,
            scheduler=DEAD,
            this_dag=dag(max_active_tasks=99),
        ),
        snapshot(instance(), other(), *[other("queued")] * 17),
    ),
    (
        *("scheduler", "The scheduler has not examined this run for 24 h.", None),
        snapshot(instance(None), runs=[run(examined_at=NOW - DAY)]),
        snapshot(instance(None), runs=[run(examined_at=NOW)]),
    ),
    (
        "scheduler",
        *("The scheduler does not get to this run, because a backfill's runs come last.", None),
        snapshot(instance(None), runs=[run(run_type="backfill")], running_runs=21),
        snapshot(instance(None), runs=[run(run_type="backfill")], running_runs=20),
    ),
    (
        *("poke_interval", "The sensor waits for its next poke.", False),
        snapshot(instance("up_for_reschedule")),
        snapshot(instance("running")),
    ),
    (
        *("input", "It waits for a person to answer.", None),
        snapshot(instance("awaiting_input")),
        snapshot(instance("deferred")),
    ),
    (
        *("run_after", "The run's run_after is 2026-03-11 12:00:00 UTC.", False),
        snapshot(runs=[run("queued", run_after=NOW + DAY)]),
        snapshot(runs=[run("queued", logical_date=NOW + DAY)]),
    ),
    (
        *("run_after", "The run's logical date is 2026-03-11 12:00:00 UTC.", False),
        snapshot(runs=[run("queued", logical_date=NOW + DAY)], version=(2, 10)),
        snapshot(runs=[QUEUED], version=(2, 10)),
    ),
    (
        *("backfill", "Runs of backfill 7 under way: 1, of 1 allowed.", False),
        backfilling(1),
        backfilling(1, earlier="scheduled"),
    ),
    (
        *("backfill", "Backfill 7 is paused or cancelled.", True),
        backfilling(2, paused=True),
        backfilling(2, this_dag=ONE_RUN),
    ),
    (
        *("depends_on_past", "In the previous run, earlier, this task has the state failed.", True),
        after(outcome("failed", task="failed")),
        after(outcome("failed", task="skipped")),
    ),
    (
        *("depends_on_past", "The previous run, earlier, does not have this task.", True),
        after(outcome()),
        replace(after(outcome()), objections={(*RUN, "task"): {}}),
    ),
    (
        *("wait_for_downstream", "In the previous run, earlier, load has the state failed.", True),
        after(outcome("failed", task="success", load="failed"), wait_for_downstream=True),
        after(outcome("failed", task="success", load="failed")),
    ),
    (
        *("external_task", f"{MISSING}.", True),
        sensing(None, upstream=dag(next_date=NOW)),
        snapshot(instance("running")),
    ),
    (
        *("unknown", "It is scheduled, and no limit that could be read holds it.", None),
        snapshot(instance()),
        snapshot(instance(later="moved")),
    ),
    (
        *("none", "It moved on while Airflow was being read.", False),
        snapshot(instance(later="ended")),
        snapshot(instance(later=None)),
    ),
]


@pytest.mark.parametrize(
    ("limit", "detail", "stuck", "held", "nearest"), CASES, ids=[case[0] for case in CASES]
)
def test_a_limit_is_reported_only_where_it_applies(limit, detail, stuck, held, nearest):
    assert reasons(held) == {limit: (detail, stuck)}
    assert limit not in reasons(nearest)


def test_the_cases_the_advice_and_both_manuals_have_the_same_limits():
    reference = (ROOT / "docs" / "reference.md").read_text()
    [listed] = re.findall(r"`limit` is one of (.*?)\.\s", reference, re.DOTALL)
    table = (ROOT / "triage" / "README.md").read_text().partition("## The causes")[2]
    rows = re.findall(r"^\| `([^`]+)` \|", table.partition("\n##")[0], re.MULTILINE)[1:]
    tested = {case[0] for case in CASES}
    assert tested == set(ADVICE) == set(re.findall(r"`(.+?)`", listed)) == set(rows)


@pytest.mark.parametrize(
    ("case", "words", "stuck"),
    [
        (sensing(None), "does not exist.", True),
        (replace(sensing(None), triggers_runs=True), "does not exist.", None),
        (sensing(None, upstream=dag(next_date=NOW - DAY)), "does not exist yet.", False),
        (sensing(None, upstream=dag(next_date=NOW - DAY, is_paused=True)), "not exist yet.", True),
        (sensing(None, upstream=dag(next_date=NOW - 3 * DAY)), "does not exist.", None),
        (
            sensing(None, upstream=dag(next_date=NOW - 2 * DAY, next_interval_end=NOW)),
            "exist.",
            True,
        ),
        (sensing(outcome("failed", SOURCE)), "run night, which has the state failed.", True),
        (sensing(outcome("failed", SOURCE), poked_at=NOW - 2 * DAY), "has the state failed.", None),
        (
            sensing(outcome("success", SOURCE), poked_at=NOW - 2 * DAY),
            "has the state success.",
            False,
        ),
        (sensing(outcome("running", SOURCE, load="running"), tasks=("load",)), "running.", False),
        (sensing(outcome("running", SOURCE, load="running"), tasks=("lod",)), "run night.", True),
        (sensing(outcome("success", SOURCE)), "has the state success.", None),
        (replace(sensing(None), targets={}), "could not be read.", None),
        (replace(sensing(None), dags={"dag": dag(), "source": None}), "not exist.", True),
        (snapshot(instance("deferred", awaited=Awaited("source"))), "is not known.", None),
    ],
)
def test_what_a_sensor_waits_for_decides_its_outlook(case, words, stuck):
    [finding] = about_the_task(case)
    assert (finding.limit, finding.stuck) == ("external_task", stuck)
    assert finding.detail.endswith(words)


def test_one_missing_run_among_a_sensors_dates_is_enough():
    awaited = Awaited("source", dates=(NOW, NOW - DAY))
    case = sensing(None, upstream=dag(next_date=NOW))
    targets = {("source", at): None for at in awaited.dates}
    case = replace(case, instances=[instance("running", awaited=awaited)], targets=targets)
    assert reasons(case) == {"external_task": (f"{MISSING}.", True)}


def outlooks(case):
    return {(each.task_id, each.limit): each.stuck for each in find(case)}


def test_a_dead_scheduler_holds_a_run_whose_tasks_all_run_and_creates_no_other():
    case = replace(sensing(None, upstream=dag(next_date=NOW - DAY)), scheduler=DEAD, facts=celery())
    assert outlooks(case) == {(None, "scheduler"): True, ("task", "external_task"): True}


def test_the_run_of_a_paused_dag_still_ends_when_its_last_task_does():
    assert outlooks(snapshot(instance("running"), this_dag=dag(is_paused=True))) == {}
    assert outlooks(snapshot(runs=[run()], this_dag=dag(is_paused=True))) == {}


def test_a_pool_that_cannot_take_a_task_is_certain_only_if_the_task_will_need_it():
    assert outlooks(snapshot(instance("up_for_retry"), slots=0))["task", "pool"] is True
    assert outlooks(snapshot(instance("deferred"), slots=0))["task", "pool"] is None
    may_be_skipped = snapshot(instance(None, pool="absent"), other(), task=AFTER_OTHER)
    assert outlooks(may_be_skipped)["task", "missing pool"] is None


VIEWER = Facts()


@pytest.mark.parametrize(
    ("instances", "fields", "candidates"),
    [
        ([instance(), other()], {}, ["parallelism", "executor", "scheduler"]),
        (
            [instance(), instance("queued", later="moved")],
            {"this_dag": dag(has_task_limits=True)},
            [
                *("max_active_tis_per_dag", "max_active_tis_per_dagrun"),
                *("parallelism", "executor", "scheduler"),
            ],
        ),
        (
            [instance()],
            {"pools": None},
            ["pool", "missing pool", "pool_slots", "executor", "scheduler"],
        ),
        ([instance("queued")], {}, ["queue", "executor"]),
        ([instance("queued"), other()], {}, ["parallelism", "worker_concurrency", "executor"]),
        ([instance("queued"), other()], {"version": (2, 11)}, ["worker_concurrency", "executor"]),
        ([instance("restarting")], {}, ["lost worker"]),
        ([instance("running", silent=True)], {}, ["lost worker"]),
        ([instance("running")], {"scheduler": DEAD, "version": (2, 11)}, ["lost worker"]),
        (
            [instance(None)],
            {"tasks": {}},
            ["depends_on_past", "wait_for_downstream", "upstream", "scheduler"],
        ),
    ],
)
def test_what_a_viewer_cannot_see_is_unknown_with_its_candidates(instances, fields, candidates):
    found = about_the_task(snapshot(*instances, facts=VIEWER, **fields))
    [finding] = [each for each in found if each.task_id and each.limit != "none"]
    assert (finding.limit, finding.stuck) == ("unknown", None)
    assert list(finding.cause.candidates) == candidates
    assert all(ADVICE[name].test for name in candidates)


def test_no_wait_is_said_to_end_when_the_schedulers_health_is_unknown():
    [finding] = about_the_task(snapshot(instance("up_for_retry"), scheduler=None))
    assert (finding.limit, finding.stuck) == ("retry_delay", None)


def test_the_kits_table_adds_up_the_runs_and_gives_a_queued_run_a_row_for_each_task():
    waiting = [instance(), instance(try_number=2), instance(run_id="second")]
    later = [instance(None, run_id="third", map_index=n) for n in range(4)]
    third = run("queued", run_id="third")
    case = snapshot(*waiting, *later, runs=[third], slots=0, this_dag=dag(max_active_runs=2))
    assert stalls(find(case)) == [
        Stall("dag", "task", 4, "max_active_runs", "Runs of this DAG under way: 2, of 2 allowed."),
        Stall("dag", "task", 3, "pool", "pool is closed: it has 0 slots."),
    ]


names, small = st.sampled_from("ab"), st.integers(1, 3)
any_instance = st.builds(
    instance,
    st.sampled_from([None, "scheduled", "scheduled", "up_for_retry", *ACTIVE]),
    **dict.fromkeys(["dag_id", "run_id", "task_id", "pool", "queue", "host"], names),
    pool_slots=small,
)
LIMITS = ("max_active_tis_per_dag", "max_active_tis_per_dagrun")


def for_both(values):
    return st.fixed_dictionaries(dict.fromkeys("ab", values))


@st.composite
def any_snapshot(draw):
    workers = st.builds(Worker, st.frozensets(names, min_size=1), small, names)
    on_celery = draw(st.booleans())
    facts = replace(
        LOCAL,
        executor="celery" if on_celery else "local",
        parallelism=draw(st.integers(0, 6)),
        workers=draw(st.lists(workers, max_size=2, unique_by=lambda w: w.host))
        if on_celery
        else None,
        task_limits=draw(st.dictionaries(st.tuples(names, names, st.sampled_from(LIMITS)), small)),
    )
    states = st.sampled_from(["running", "running", "queued"])
    return snapshot(
        *draw(st.lists(any_instance, min_size=10, max_size=25)),
        runs=[run(draw(states), dag_id=d, run_id=r) for d in "ab" for r in "ab"],
        dags=draw(for_both(st.builds(dag, max_active_tasks=small, max_active_runs=small))),
        pools=draw(for_both(st.builds(Pool, st.integers(-1, 5), st.booleans()))),
        tasks=draw(for_both(for_both(st.builds(Task, st.frozensets(names))))),
        facts=facts,
    )


def by_definition(case, one):
    """Whether each limit that depends on other rows holds this task, found by reading them all."""

    def alike(states, *fields):
        same = [t for t in case.instances if all(getattr(t, f) == getattr(one, f) for f in fields)]
        return [t for t in same if states is None or t.state in states]

    def reached(limit, rows):
        return bool(limit) and len(rows) >= limit

    facts, its_dag, pool = case.facts, case.dags[one.dag_id], case.pools[one.pool]
    started, on_celery = case.runs[one[:2]].state == "running", facts.executor == "celery"
    ready, in_celery = one.state == "scheduled" and started, on_celery and one.state == "queued"
    serving = [each for each in facts.workers or () if one.queue in each.queues]
    busy = [t.host for t in alike(["running"])]
    holding = (*EXECUTING, "deferred") if pool.include_deferred else EXECUTING
    free = pool.slots - sum(t.pool_slots for t in alike(holding, "pool"))
    runs = [r for r in case.runs.values() if r.dag_id == one.dag_id and r.state == "running"]
    per_dag, per_run = (facts.task_limits.get((one.dag_id, one.task_id, n)) for n in LIMITS)
    unfinished = {t.task_id for t in alike(None, "dag_id", "run_id")}
    return {
        "pool": (ready and free < one.pool_slots <= pool.slots)
        or (pool.slots == 0 and one.state in ("scheduled", "up_for_retry", "deferred")),
        "parallelism": (ready or (one.state == "queued" and not on_celery))
        and reached(facts.parallelism, alike(EXECUTING) if on_celery else busy),
        "queue": in_celery and not serving,
        "worker_concurrency": in_celery
        and serving
        and all(busy.count(each.host) >= each.processes for each in serving),
        "max_active_runs": one.state not in ACTIVE
        and not started
        and reached(its_dag.max_active_runs, runs),
        "max_active_tasks": ready
        and reached(its_dag.max_active_tasks, alike(EXECUTING, "dag_id", "run_id")),
        LIMITS[0]: ready and reached(per_dag, alike(ACTIVE, "dag_id", "task_id")),
        LIMITS[1]: ready and reached(per_run, alike(ACTIVE, "dag_id", "run_id", "task_id")),
        "upstream": one.state is None
        and started
        and case.tasks[one.dag_id][one.task_id].upstream & unfinished,
    }


@given(any_snapshot())
def test_the_limits_that_count_other_rows_agree_with_their_definitions(case):
    expected, found = Counter(), Counter()
    for one in case.instances:
        limits = by_definition(case, one)
        expected.update((one.dag_id, one.task_id, name) for name, holds in limits.items() if holds)
    for each in stalls(find(case)):
        if each.limit in limits:
            found[each.dag_id, each.task_id, each.limit] += each.waiting
    assert found == expected


@given(any_snapshot())
def test_every_instance_that_is_not_running_has_a_finding(case):
    explained = {(each.dag_id, each.run_id, each.task_id) for each in find(case)}
    for one in case.instances:
        assert one.state == "running" or {one[:3], (*one[:2], None)} & explained
