"""The warehouse model keeps the rules in docs/resources.md, whatever it is given."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from services.warehouse import rules
from services.warehouse.model import Warehouse, forecast
from services.warehouse.rules import Settings

SETTINGS = st.builds(
    Settings,
    size=st.sampled_from(list(rules.NODES)),
    max_clusters=st.integers(1, 4),
    concurrency_level=st.integers(1, 8),
    auto_suspend=st.sampled_from([1, 45, 600]),
    queue_timeout=st.sampled_from([None, 100, 1800]),
    credit_price=st.sampled_from([1, 3]),
    large_tables=st.just({"clicks": 3}),
)
# None lets time move to the next event.
WORK = st.lists(
    st.sampled_from(["SELECT 1", "MERGE sales", "MERGE clicks", "ALTER sales", None]), max_size=30
)


def play(settings, work):
    warehouse = Warehouse(settings)
    for statement in work:
        warehouse.submit(statement) if statement else warehouse.step()
    return warehouse


def finish(warehouse):
    while warehouse.step():
        pass
    return warehouse


def running(warehouse, moment):
    return [q for q in warehouse.queries if q.started is not None and q.started <= moment < q.ended]


@given(SETTINGS, WORK)
def test_the_bill_is_the_time_that_clusters_were_up(settings, work):
    bill = finish(play(settings, work)).bill()
    minutes = sum(max(stop - start, 1) for _, start, stop in bill.clusters)
    hourly = rules.NODES[settings.size] * settings.credit_price
    assert bill.cost == pytest.approx(minutes / 60 * hourly, abs=0.006)
    assert bill.peak_hourly_cost == bill.peak_clusters * hourly <= settings.max_clusters * hourly


@given(SETTINGS, WORK)
def test_no_work_is_free(settings, work):
    warehouse = finish(play(settings, work))
    bill, done = warehouse.bill(), [q for q in warehouse.queries if q.state == "success"]
    assert bill.credits >= sum(query.nodes for query in done) / 6 - 0.0001
    for query in done:
        start, end = float(query.started / 60), float(query.ended / 60)
        assert any(n == query.cluster and a <= start and end <= b for n, a, b in bill.clusters)


@given(SETTINGS, WORK)
def test_reading_the_bill_early_changes_nothing(settings, work):
    warehouse = play(settings, work)
    assert warehouse.bill() == finish(warehouse).bill() == finish(play(settings, work)).bill()


@given(SETTINGS, WORK)
def test_a_statement_queues_only_while_every_seat_is_taken(settings, work):
    warehouse = finish(play(settings, work))
    seats = settings.max_clusters * settings.concurrency_level
    for query in warehouse.queries:
        at_arrival = running(warehouse, query.submitted)
        assert len(at_arrival) <= seats
        assert query.started == query.submitted or len(at_arrival) == seats
        if query.state == "timed out":
            assert query.ended - query.submitted == settings.queue_timeout
        else:
            assert query.state == "success"
            assert query.ended - query.started >= rules.SECONDS[query.kind]


@given(SETTINGS, WORK)
def test_table_changes_take_turns(settings, work):
    queries = finish(play(settings, work)).queries
    ends = sorted(q.ended for q in queries if q.kind == "ddl" and q.state == "success")
    assert all(later - earlier >= 60 for earlier, later in pairwise(ends))


# Worked out by hand in lab 03.
@pytest.mark.parametrize(
    ("pool", "cost", "hourly", "minutes"), [(4, 104, 24, 250), (8, 56, 24, 130), (32, 58.4, 96, 40)]
)
def test_the_backfill_costs_what_arithmetic_says(pool, cost, hourly, minutes):
    bill = forecast(Settings(size="L", max_clusters=4), queries=100, pool=pool)
    assert (bill.cost, bill.peak_hourly_cost, bill.minutes) == (cost, hourly, minutes)


def test_each_resume_is_billed_for_a_minute():
    warehouse = Warehouse(Settings(size="L", auto_suspend=1))
    for _ in range(2):
        warehouse.submit("SELECT 1")
        finish(warehouse)
    assert warehouse.bill().cost == 0.8


@pytest.mark.parametrize("statement", ["merge into clicks", "-- nightly\r\n  MERGE\tINTO Clicks;"])
def test_a_statement_is_read_as_people_type_it(statement):
    query = Warehouse(Settings(large_tables={"clicks": 3})).submit(statement)
    assert (query.kind, query.nodes) == ("heavy", 3)
