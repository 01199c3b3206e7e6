"""Each resource's peaks and slack, against their definitions."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

import records
from labkit._resources.databases import connections
from labkit._resources.inventory import load
from labkit._resources.warehouse import history


def call(start, end, workers=1, released="settled"):
    return records.call(start=start, end=end, workers=workers, released=released)


spans = st.tuples(st.integers(0, 20), st.none() | st.integers(0, 10), st.integers(1, 8))
logs = st.lists(spans, max_size=25).map(
    lambda rows: [call(at, None if length is None else at + length, n) for at, length, n in rows]
)


@given(logs)
def test_peaks_agree_with_counting_at_every_instant(calls):
    in_flight = [
        [c for c in calls if c.start <= now and (c.end is None or now < c.end)] for now in range(31)
    ]
    assert load.peak_calls(calls) == max(map(len, in_flight))
    assert load.peak_workers(calls) == max(sum(c.workers for c in each) for each in in_flight)


@given(st.lists(st.sampled_from([1, 2, 8]), max_size=20), st.integers(8, 12))
def test_waves_that_take_whatever_fits_have_no_slack(costs, budget):
    calls, wave = [], 1
    while costs:
        room, later = budget, []
        for cost in costs:
            if cost <= room:
                room -= cost
                calls.append(call(wave, wave + 0.5, cost))
            else:
                later.append(cost)
        costs, wave = later, wave + 1
    assert load.first_slack(calls, budget) is None


def test_a_call_that_would_have_fitted_earlier_is_slack():
    calls = [call(1, 2, workers=6), call(3, 4, workers=8), call(5, 6, workers=2)]
    assert load.first_slack(calls, 8) == load.Slack(busy_workers=6, waiting=calls[2])


moments, sizes = st.integers(0, 6), st.integers(0, 4)
releases = st.sampled_from(["settled", "settled", "impatient", None])


@given(st.lists(st.builds(call, moments, st.none() | moments, sizes, releases)), st.integers(0, 6))
def test_the_apis_slack_is_the_first_call_that_fits_at_the_first_release(calls, budget):
    found = [
        load.Slack(busy, later)
        for at in range(1, 7)
        if any(c.end == at and c.released == "settled" for c in calls)
        for busy in [sum(c.workers for c in calls if c.start < at == c.end)]
        for later in calls
        if later.start >= at and 0 < later.workers <= budget - busy
    ]
    assert load.first_slack(calls, budget) == next(iter(found), None)


def query(submitted, started, ended, nodes):
    return replace(records.query(), submitted=submitted, started=started, ended=ended, nodes=nodes)


histories = st.lists(st.builds(query, moments, st.none() | moments, st.none() | moments, sizes))


def running(queries, minute):
    ran = [q for q in queries if q.started is not None and q.ended is not None]
    return [q.nodes for q in ran if q.started <= minute < q.ended]


@given(histories)
def test_the_warehouses_peaks_agree_with_counting_at_every_minute(queries):
    assert history.peak_running(queries) == max(len(running(queries, at)) for at in range(7))
    assert history.peak_nodes(queries) == max(sum(running(queries, at)) for at in range(7))


@given(histories, st.integers(0, 6))
def test_the_warehouses_slack_is_at_the_first_start_with_room_for_a_later_query(queries, nodes):
    found = [
        sum(running(queries, at))
        for at in range(7)
        if any(q.started == at for q in queries)
        for later in queries
        if later.submitted > at and 0 < later.nodes <= nodes - sum(running(queries, at))
    ]
    assert history.first_slack(queries, nodes) == next(iter(found), None)


databases = st.sampled_from(["orders", "users"])
connection_logs = st.lists(
    st.builds(
        records.connection,
        databases,
        wave=st.integers(1, 4),
        state=st.sampled_from(["running", "blocked", "waiting"]),
    )
)


def count(log, wave, *, waiting, among=("orders", "users")):
    return sum(
        each.wave == wave and each.database in among and (each.state == "waiting") == waiting
        for each in log
    )


@given(connection_logs)
def test_the_databases_peaks_agree_with_counting_in_every_wave(log):
    assert connections.peak(log) == max(count(log, wave, waiting=False) for wave in range(5))
    queues = [
        (c.database, count(log, c.wave, waiting=True, among=[c.database]))
        for c in log
        if c.state == "waiting"
    ]
    assert connections.peak_waiting(log) == max(queues, key=lambda each: each[1], default=None)


@given(connection_logs, st.dictionaries(databases, st.integers(0, 3)))
def test_the_databases_slack_is_the_first_connection_with_room_in_an_earlier_wave(log, pools):
    found = [
        (each, used)
        for each in log
        for wave in range(1, each.wave)
        if (used := count(log, wave, waiting=False, among=[each.database]))
        < pools.get(each.database, 0)
    ]
    assert connections.first_slack(log, pools) == next(iter(found), None)
