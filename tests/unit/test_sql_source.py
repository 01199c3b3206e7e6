"""What is worked out from Airflow's rows and the warehouse's log, against its definition."""

from hypothesis import given
from hypothesis import strategies as st

from labkit._control import sql_source
from records import one_try, query, record

moments = st.integers(1, 8)


@given(st.lists(st.tuples(moments, st.integers(0, 50))), moments)
def test_a_query_is_ready_at_the_minute_when_its_task_was_scheduled(ticks, scheduled):
    row = {name: value for name, value in vars(query(started=40)).items() if name != "ready"}
    log = {"ticks": ticks, "queries": [row], "bill": vars(record().warehouse.bill), "seats": 8}
    history = sql_source._warehouse(log, [vars(one_try(scheduled=scheduled))])
    reached = max((minute for at, minute in ticks if at <= scheduled), default=0)
    assert history.queries[0].ready == min(reached, 40)
    assert history.now == max((minute for _, minute in ticks), default=0)


names = st.sampled_from("abcde")


@given(st.dictionaries(names, st.none() | st.lists(names)))
def test_a_tasks_upstream_is_every_task_that_names_it_as_downstream(edges):
    serialized = [
        {"__var": {"task_id": name} | ({} if after is None else {"downstream_task_ids": after})}
        for name, after in edges.items()
    ]
    settings = sql_source._task_settings(serialized)
    assert {name: each.upstream for name, each in settings.items()} == {
        name: {other for other in edges if name in (edges[other] or ())} for name in edges
    }
