"""What is worked out from Airflow's rows and the warehouse's log, against its definition."""

from hypothesis import given
from hypothesis import strategies as st

from dag_triage.model import Task
from dag_triage.sources.source import with_upstream
from labkit._control import sql_source
from records import one_try, query, record

moments = st.integers(1, 8)


@given(st.lists(st.tuples(moments, st.integers(0, 50))), moments)
def test_a_query_is_ready_at_the_minute_when_its_task_was(ticks, ready):
    row = {name: value for name, value in vars(query(started=40)).items() if name != "ready"}
    log = {"ticks": ticks, "queries": [row], "bill": vars(record().warehouse.bill)}
    log |= {"seats": 8, "now": 50, "live_since": None}
    history = sql_source._warehouse(log, {one_try().identity: ready})
    reached = max((minute for at, minute in ticks if at <= ready), default=0)
    assert history.queries[0].ready == min(reached, 40)


def test_only_a_runs_first_tasks_have_waited_since_the_run_was_due():
    first = one_try(task_id="first", scheduled=50, start=51)
    second = one_try(task_id="second", scheduled=60, start=61)
    run = {"dag_id": first.dag_id, "run_id": first.run_id, "due": 10}
    ready = sql_source._ready_times([vars(first), vars(second)], [run])
    assert ready == {first.identity: 10, second.identity: 60}


names = st.sampled_from("abcde")


@given(st.dictionaries(names, st.frozensets(names)))
def test_a_tasks_upstream_is_every_task_that_names_it_as_downstream(edges):
    tasks = with_upstream({name: Task(downstream=after) for name, after in edges.items()})
    assert {name: each.upstream for name, each in tasks.items()} == {
        name: {other for other in edges if name in edges[other]} for name in edges
    }
