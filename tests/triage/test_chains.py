"""From a wait to its root, and whether the wait will end."""

from dataclasses import replace
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from dag_triage.model import Awaited, Task
from dag_triage.report import advice
from dag_triage.why.findings import find
from dag_triage.why.waits import MAX_STEPS, Outlook, Wait
from snapshots import DAY, NOW, RUN, dag, instance, other, outcome, run, snapshot


def finding(case, task_id="task", run_id="run"):
    [found] = [f for f in find(case) if (f.run_id, f.task_id) == (run_id, task_id)]
    return found


def steps(found):
    return [(step.task_id, step.limit) for step in found.chain.steps]


def behind_sensors(*holders, slots):
    case = snapshot(instance(), *holders, slots=slots, targets={("source", NOW - DAY): None})
    return replace(case, dags={**case.dags, "source": dag()})


SENSOR = other(dag_id="report", task_id="wait", awaited=Awaited("source", dates=(NOW - DAY,)))


def test_a_pool_that_sensors_hold_for_a_run_that_does_not_exist():
    found = finding(behind_sensors(SENSOR, SENSOR._replace(map_index=1), slots=2))
    assert (found.limit, found.stuck, steps(found)) == ("pool", True, [("wait", "external_task")])
    assert found.cause.evidence == ["Held by report.wait (2 running)."]


def test_one_holder_that_will_end_is_enough_for_one_slot_but_not_for_two():
    case = behind_sensors(SENSOR, other(), slots=2)
    assert finding(case).stuck is False
    wide = replace(case, instances=[instance(pool_slots=2), *case.instances[1:]])
    assert finding(wide).stuck is True


def test_a_sensor_that_was_only_seen_in_the_middle_of_a_poke_holds_nothing_for_long():
    assert finding(behind_sensors(SENSOR._replace(later="moved"), slots=1)).stuck is False


def test_a_pool_that_other_sensors_hold_may_or_may_not_come_free():
    found = finding(snapshot(instance(), other(operator="HttpSensor"), slots=1))
    assert (found.stuck, steps(found)) == (None, [("other", "poke_interval")])


def test_a_cleared_run_and_the_run_that_waits_for_it_are_a_deadlock():
    case = snapshot(
        instance(None),
        instance(None, run_id="earlier"),
        runs=[run("queued", run_id="earlier")],
        this_dag=dag(max_active_runs=1),
        task={"depends_on_past": True},
        previous={RUN: outcome("queued", task=None)},
    )
    newer, older = finding(case), finding(case, None, "earlier")
    assert (newer.limit, newer.stuck, newer.chain.circular) == ("depends_on_past", True, True)
    assert (older.limit, older.stuck, older.waiting) == ("max_active_runs", True, 1)
    assert steps(newer) == [("task", "max_active_runs"), ("task", "depends_on_past")]
    assert steps(older) == steps(newer)[::-1]
    assert "pause the DAG" in advice.fix(older)


def test_a_trigger_rule_that_needs_one_upstream_task_is_not_stuck_behind_another():
    instances = instance(None), other(), other("scheduled", task_id="lost", pool="absent")
    for rule, stuck in [("all_success", True), ("one_success", False)]:
        task = {"upstream": frozenset(["other", "lost"]), "trigger_rule": rule}
        assert finding(snapshot(*instances, task=task)).stuck is stuck


def test_a_very_long_line_of_tasks_leads_straight_to_its_root():
    count = 3000
    line = [instance(None, task_id=f"t{n}") for n in range(1, count)]
    tasks = {f"t{n}": Task(upstream=frozenset([f"t{n - 1}"])) for n in range(1, count)}
    case = snapshot(instance(task_id="t0", pool="absent"), *line, tasks={"dag": tasks})
    assert steps(finding(case, f"t{count - 1}")) == [("t0", "missing pool")]


def test_a_long_chain_keeps_its_root():
    runs = [f"day{n:02}" for n in range(20)]
    previous = {
        ("dag", run_id): outcome("running", ("dag", before), task=None)
        for before, run_id in pairwise(runs)
    }
    previous["dag", runs[0]] = outcome("failed", task="failed")
    waiting = (instance(None, run_id=run_id) for run_id in runs)
    found = finding(
        snapshot(*waiting, task={"depends_on_past": True}, previous=previous), run_id="day19"
    )
    assert found.stuck and len(found.chain.steps) == MAX_STEPS
    assert found.chain.steps[-1].detail.endswith("has the state failed.")


any_wait = st.tuples(
    st.lists(st.tuples(st.integers(0, 7), st.integers(1, 3)), max_size=3),
    st.none() | st.integers(0, 4),
    st.booleans(),
)


@given(st.lists(any_wait, min_size=8, max_size=8))
def test_the_outlook_agrees_with_ending_one_wait_after_another(rows):
    waits = [Wait(needed=needed, uncertain=uncertain) for _, needed, uncertain in rows]
    for wait, (inputs, _, _) in zip(waits, rows, strict=True):
        wait.inputs += [(waits[number], weight) for number, weight in inputs]

    def ending(luck):
        ended = set()
        for _ in waits:
            for wait in waits:
                needed = sum(w for _, w in wait.inputs) if wait.needed is None else wait.needed
                freed = sum(weight for source, weight in wait.inputs if source in ended)
                if freed >= needed and (luck or not wait.uncertain):
                    ended.add(wait)
        return ended

    outlook, surely, maybe = Outlook(waits), ending(False), ending(True)
    for wait in waits:
        assert outlook.stuck(wait) is (False if wait in surely else None if wait in maybe else True)
