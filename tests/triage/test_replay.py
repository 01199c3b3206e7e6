"""The replay keeps the scheduler's limits, agrees with a plain scheduler, and knows when not."""

import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import histories
from dag_triage.errors import TriageError
from dag_triage.model import Facts
from dag_triage.replay import question
from dag_triage.replay.forecast import forecast
from dag_triage.replay.plan import Plan
from dag_triage.replay.question import Question
from dag_triage.replay.simulation import simulate
from histories import Job, Workflow, at, of_type

WIDEST = 3
sizes = st.fixed_dictionaries({name: st.integers(WIDEST, 8) for name in ("db", "api")})
LOADS = Workflow("loads", (Job("load", mapped=8),))


@st.composite
def workflows(draw):
    # Airflow leaves the order of equal priorities open, so the two schedulers could differ.
    priorities = iter(draw(st.permutations(range(12))))
    dags = []
    for number in range(draw(st.integers(1, 3))):
        jobs = []
        for position in range(draw(st.integers(1, 4))):
            job = Job(
                f"t{position}",
                seconds=draw(st.integers(2, 7)),
                after=tuple(each.task_id for each in jobs if draw(st.booleans())),
                pool=draw(st.sampled_from(["db", "api"])),
                slots=draw(st.integers(1, WIDEST)),
                priority=next(priorities),
                mapped=draw(st.sampled_from([0, 0, 2, 5])),
                failures=draw(st.sampled_from([0, 0, 1])),
                retry_delay=draw(st.integers(1, 4)),
                cap=draw(st.sampled_from([None, None, 1, 2])),
            )
            jobs.append(job)
        runs = draw(st.lists(st.integers(0, 20), min_size=1, max_size=3))
        limits = draw(st.sampled_from([1, 2, 16])), draw(st.sampled_from([1, 2, 16]))
        dags.append(Workflow(f"d{number}", tuple(jobs), tuple(runs), *limits))
    return dags


def facts_of(dags, parallelism=None):
    caps = {
        (dag.dag_id, job.task_id, "max_active_tis_per_dag"): job.cap
        for dag in dags
        for job in dag.jobs
        if job.cap
    }
    return Facts(parallelism=parallelism, task_limits=caps)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    return lambda lines: histories.read(folder, lines)


@settings(max_examples=60)
@given(workflows(), sizes, sizes, st.sampled_from([0, 0.3, 2]), st.integers(1, 9))
def test_no_limit_is_exceeded_and_no_task_starts_before_its_upstream_ends(
    read, dags, before, after, latency, parallelism
):
    plan = Plan(read(histories.lines(dags, before)))
    plan.latency = latency
    pools = [work.pool for work in plan.kinds]
    outcome = simulate(plan, pools, after, facts_of(dags, parallelism))
    held = [
        (plan.run[node], plan.kinds[kind], start, start + plan.hold[node])
        for node, (kind, start) in enumerate(zip(plan.kind, outcome.queued, strict=True))
        if kind >= 0
    ]
    assert len(held) == plan.history.tries
    by_id = {dag.dag_id: dag for dag in dags}
    for run, work, start, end in held:
        assert end <= outcome.ends[run]
        beside = [(r, w) for r, w, began, ended in held if began <= start < ended]
        assert sum(w.slots for _, w in beside if w.pool == work.pool) <= after[work.pool]
        assert len(beside) <= parallelism
        assert sum(r == run for r, _ in beside) <= by_id[work.dag_id].max_active_tasks
        [job] = [each for each in by_id[work.dag_id].jobs if each.task_id == work.task_id]
        assert sum(w == work for _, w in beside) <= (job.cap or math.inf)
        assert all(ended <= start for r, w, _, ended in held if r == run and w.task_id in job.after)


@settings(max_examples=60)
@given(workflows(), sizes, sizes, st.sampled_from(["2.11.2", "3.3.2"]), st.sampled_from([3, 99]))
def test_it_predicts_what_a_plain_scheduler_does_with_other_sizes(
    read, dags, before, after, airflow, parallelism
):
    options = {"airflow": airflow, "parallelism": parallelism}
    plan = Plan(read(histories.lines(dags, before, **options)))
    assert plan.latency == 0
    pools = [work.pool for work in plan.kinds]
    ends = simulate(plan, pools, after, facts_of(dags, parallelism)).ends
    zero = histories.ZERO.timestamp()
    predicted = {each.run[:2]: end - zero for each, end in zip(plan.runs, ends, strict=True)}
    real = histories.schedule(dags, after, **options)
    assert predicted == {(run.dag.dag_id, f"run_{run.number}"): run.end for run in real}


def seconds(found):
    return [(run.actual_seconds, run.baseline_seconds, run.predicted_seconds) for run in found.runs]


@pytest.mark.parametrize(("size", "expected"), [(1, 80), (3, 30), (8, 10), (-1, 10)])
def test_eight_equal_tasks_run_in_waves(read, size, expected):
    found = forecast(read(histories.lines([LOADS], {"db": 2})), Question({"db": size}))
    assert seconds(found) == [(40, 40, expected)]
    assert "saturated" in found.notes[0]
    assert any("cannot show whether" in note for note in found.notes) == (size not in (1, 2))


def test_the_schedulers_reaction_time_is_measured_and_applied(read):
    lines = histories.lines([LOADS], {"db": 2})
    for each in of_type(lines, "try"):
        start = 11 * (each["map_index"] // 2)
        each.update(queued=at(start), start=at(start), end=at(start + 10))
    of_type(lines, "run")[0]["end"] = at(44)
    found = forecast(read(lines), Question({"db": 4}))
    assert (found.latency, seconds(found)) == (1, [(44, 44, 22)])


def test_it_refuses_a_history_that_it_cannot_reproduce_and_names_the_likely_size(read):
    lines = histories.lines([LOADS], {"db": 2})
    of_type(lines, "pool")[0]["slots"] = 8
    refused = forecast(read(lines), Question({"db": 4}, sweep=question.sweep("db=1,2")))
    assert (seconds(refused), refused.pools, refused.sweep) == ([(40, 10, None)], (), ())
    assert "--past-pool db=2" in refused.notes[0]
    told = forecast(read(lines), Question({"db": 4}, past_sizes={"db": 2}))
    assert seconds(told) == [(40, 40, 20)]


def test_a_large_error_is_not_hidden_by_runs_that_the_change_does_not_affect(read):
    others = Workflow("others", (Job("t", seconds=200, pool="api"),), runs=(0,) * 9)
    history = read(
        histories.lines(
            [replace(LOADS, jobs=(Job("t", mapped=8, cap=1),)), others], {"db": 8, "api": 9}
        )
    )
    assert forecast(history, Question({"api": 3})).accuracy.is_enough
    refused = forecast(history, Question({"db": 4}))
    assert not refused.accuracy.is_enough
    assert any("--max-active-tis-per-dag" in note for note in refused.notes)


def test_moving_tasks_to_a_new_pool_ends_their_wait(read):
    quick = Workflow("quick", (Job("read", seconds=2, priority=0),), runs=(1,))
    history = read(histories.lines([LOADS, quick], {"db": 2}))
    found = forecast(history, Question({"db": 1, "fast": 1}, [question.move("quick=fast")]))
    assert seconds(found) == [(40, 40, 80), (41, 41, 2)]
    sizes = [(name, old and old.slots, new.slots) for name, old, new in found.pools]
    assert sizes == [("db", 2, 1), ("fast", None, 1)]


def test_a_sweep_gives_the_wait_and_the_finishing_time_for_each_size(read):
    asked = Question(sweep=question.sweep("db=8, 2,4"))
    found = forecast(read(histories.lines([LOADS], {"db": 2})), asked)
    assert [(p.pool.slots, p.pool.wait.p95, p.run_seconds.median) for p in found.sweep] == [
        (2, 30, 40),
        (4, 10, 20),
        (8, 0, 10),
    ]


def test_an_unfinished_run_gets_no_prediction_but_holds_its_slots(read):
    hog = Workflow("hog", (Job("t", seconds=100, priority=9),))
    lines = histories.lines([LOADS, hog], {"db": 3})
    of_type(lines, "run", dag_id="hog")[0].update(state="running", end=None)
    of_type(lines, "try", dag_id="hog")[0].update(state="running", end=None)
    found = forecast(read(lines), Question({"db": 2}))
    assert seconds(found) == [(40, 40, 80)]
    assert any("unfinished or were cleared get no prediction: 1" in note for note in found.notes)


def test_a_deferred_try_holds_no_slot_while_it_waits(read):
    lines = histories.lines([Workflow("d", (Job("t", seconds=60, mapped=4),))], {"db": 4})
    for each in of_type(lines, "try"):
        each.update(scheduled=at(58), queued=at(58))
    found = forecast(read(lines), Question({"db": 1}))
    assert seconds(found) == [(60, 60, 66)]
    assert any("were deferred: d.t" in note for note in found.notes)


def test_depends_on_past_keeps_runs_in_line_however_large_the_pool(read):
    lines = histories.lines(
        [Workflow("d", (Job("t"),), runs=(0, 0, 0))], {"db": 1}, airflow="2.11.2"
    )
    assert [each[2] for each in seconds(forecast(read(lines), Question({"db": 3})))] == [10] * 3
    of_type(lines, "dag")[0]["tasks"]["t"]["depends_on_past"] = True
    assert [each[2] for each in seconds(forecast(read(lines), Question({"db": 3})))] == [10, 20, 30]


def test_in_a_mapped_group_an_instance_waits_only_for_its_own_upstream(read):
    jobs = Job("g.a", mapped=2), Job("g.b", after=("g.a",), mapped=2, pool="api")
    lines = histories.lines([Workflow("d", jobs)], {"db": 2, "api": 1})
    assert seconds(forecast(read(lines), Question({"db": 1}))) == [(30, 30, 40)]
    for task in of_type(lines, "dag")[0]["tasks"].values():
        task["is_mapped"] = False
    assert seconds(forecast(read(lines), Question({"db": 1}))) == [(30, 30, 30)]


def test_an_empty_task_passes_a_dependency_on(read):
    jobs = Job("a", mapped=2), Job("join", 1, ("a",), "api"), Job("b", after=("join",), pool="api")
    lines = histories.lines([Workflow("d", jobs)], {"db": 2, "api": 1})
    of_type(lines, "try", task_id="join")[0].update(scheduled=None, queued=None, start=at(11))
    assert seconds(forecast(read(lines), Question({"db": 1}))) == [(21, 21, 31)]


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        (Question({"bd": 4}), "No task has used the pool bd. There are: db"),
        (Question({"db": 1}), "takes 2 of the slots of db.* --pool 2 or more"),
        (Question(sweep=question.sweep("db=0,4")), "never start. Give --sweep 2"),
        (Question(moves=[question.move("d:t=new")]), "Give it a size: --pool new=N"),
        (Question(moves=[question.move("d:tt=db")]), "Did you mean d:t"),
        (Question(past_sizes={"dbb": 2}), "Did you mean db"),
        (
            Question(facts=Facts(task_limits={("d", "t", "max_active_tis_per_dag"): 0})),
            "never ends",
        ),
    ],
)
def test_a_question_that_has_no_answer_is_refused_with_the_cause(read, asked, words):
    history = read(histories.lines([Workflow("d", (Job("t", slots=2),))], {"db": 4}))
    with pytest.raises(TriageError, match=words):
        forecast(history, asked)
