"""The figures that come from a whole record, against their definitions."""

from dataclasses import replace
from functools import reduce
from itertools import pairwise

import matplotlib.pyplot as plt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit._evidence import delays, task_bars, timeline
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


def readings(pause):
    """One try, read again and again. It waits for a slot before each of its three turns."""
    states = ["running", pause, "running", pause, "running"]
    spans = pairwise([5, 6, 13, 14, 23, 24])
    stints = [stint(state, *span) for state, span in zip(states, spans, strict=True)]
    rows = [(1, None, 0), (1, 4, 2), (1, 4, 2), (10, None, 2), (10, 12, 4), (20, 22, 5)]
    return [
        record(tries=[one_try(scheduled=scheduled, queued=queued, end=24)], stints=stints[:count])
        for scheduled, queued, count in rows
    ]


def joined(runs):
    return reduce(lambda earlier, later: later.after(earlier), runs)


@pytest.mark.parametrize("pause", ["deferred", "up_for_reschedule"])
def test_a_paused_try_has_its_wait_for_a_slot_before_each_turn(pause):
    run = joined(readings(pause))
    assert run.phases(run.tries[0]) == [
        *[("scheduled", 1, 4), ("queued", 4, 5), ("running", 5, 6), (pause, 6, 10)],
        *[("scheduled", 10, 12), ("queued", 12, 13), ("running", 13, 14), (pause, 14, 20)],
        *[("scheduled", 20, 22), ("queued", 22, 23), ("running", 23, 24)],
    ]
    assert len(run.overwritten) == 2


def test_a_wait_that_was_never_read_is_not_invented():
    run = readings("deferred")[-1]
    assert run.phases(run.tries[0]) == [
        *[("running", 5, 6), ("deferred", 6, 13), ("running", 13, 14), ("deferred", 14, 20)],
        *[("scheduled", 20, 22), ("queued", 22, 23), ("running", 23, 24)],
    ]


def test_a_try_whose_trigger_has_fired_is_scheduled_until_it_gets_a_slot():
    waiting = one_try(state="scheduled", scheduled=7, queued=None, start=None, end=None)
    run = record(tries=[waiting], stints=[stint("running", 1, 2), stint("deferred", 2, 100)])
    assert run.phases(waiting)[1:] == [("deferred", 2, 7), ("scheduled", 7, 100)]


def test_a_task_that_resumed_last_is_still_drawn_first_if_it_began_first():
    run = joined(readings("deferred"))
    run = replace(run, tries=(one_try(task_id="later", scheduled=8), *run.tries))
    assert [row[0].task_id for row in task_bars.rows_of(run, None)] == ["task", "later"]


@pytest.mark.parametrize(
    ("queued", "arrival", "also"),
    [(0.11, 50, set()), (3, 50, {"waiting (scheduled)"}), (0.11, 8, set())],
)
def test_a_sensors_legend_has_only_what_can_be_seen(monkeypatch, queued, arrival, also):
    sensor, pokes = one_try(queued=queued, start=queued + 0.01), [call("/supplier/a", wave=9)]
    run = record(tries=[sensor], calls=pokes, arrivals={"a": arrival})
    figures = []
    monkeypatch.setattr(plt, "show", lambda: figures.append(plt.gcf()))
    timeline.show(run, limit=None, title=None, task_ids=None)
    labels = {text.get_text() for text in figures[0].legends[0].get_texts()}
    assert labels == {"running", "poke: found"} | also
    assert ("the file arrives" in [text.get_text() for text in figures[0].axes[0].texts]) == (
        arrival == 8
    )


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
