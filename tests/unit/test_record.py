"""The figures that come from a whole record, against their definitions."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from labkit._evidence import delays
from records import call, connection, one_try, record, stint

times = st.sampled_from([0, 10, 25, 30, 60, 90])
maybe = st.none() | times
who = {"task_id": st.sampled_from("ab"), "try_number": st.integers(1, 2)}
states = st.sampled_from(["running", "running", "deferred", "up_for_reschedule"])
records = st.builds(
    record,
    tries=st.lists(
        st.builds(one_try, queued=maybe, end=maybe, pool_slots=st.integers(1, 3), **who)
    ),
    stints=st.lists(st.builds(stint, states, times, times, **who)),
    calls=st.lists(st.builds(call, start=times, end=maybe, **who)),
    connections=st.lists(st.builds(connection, start=times, end=maybe, **who)),
)


def of(each, rows):
    return [row for row in rows if (row.task_id, row.try_number) == (each.task_id, each.try_number)]


@given(records)
def test_a_try_holds_its_slots_from_queued_to_ended_or_in_its_running_stints(run):
    total = 0
    for each in run.tries:
        own = of(each, run.stints)
        paused = any(s.state != "running" for s in own)
        assert run.stints_if_paused(each) == (own if paused else [])
        if paused:
            total += each.pool_slots * sum(s.end - s.start for s in own if s.state == "running")
        elif each.queued is not None:
            total += each.pool_slots * ((each.end or run.read_at) - each.queued)
    assert run.slot_seconds == total


def test_changing_the_list_of_stints_does_not_change_the_record():
    run = record(stints=[stint("deferred")])
    run.stints_if_paused(one_try()).clear()
    assert run.stints_if_paused(one_try()) == [stint("deferred")]


def gaps(run, during):
    uses = sorted(
        (use.start, use.end or run.read_at)
        for use in of(during, run.calls + run.connections)
        if during.start <= use.start <= during.end
    )
    spans = [(None, during.start), *uses, (during.end, None)]
    return [start - end for (_, end), (start, _) in pairwise(spans)]


@given(records)
def test_the_tasks_that_are_named_are_those_with_a_long_gap_between_uses(run):
    silent = {
        each.task_id
        for each in run.tries
        for during in of(each, run.stints)
        if during.state == "running" and max(gaps(run, during)) > delays.SILENT_SECONDS
    }
    assert {name for name in "ab" if f"`{name}`" in delays.why_inexact(run)} == silent
