"""What is said about a slow run."""

import pytest

import records
from labkit._evidence import delays


def call(start, end):
    return records.call(task_id="load", start=start, end=end)


def running_for_40_seconds(*calls):
    stint = records.stint("running", 0, 40, task_id="load")
    tries = [records.one_try(task_id="load")]
    return records.record(tries=tries, stints=[stint], calls=calls, read_at=40)


@pytest.mark.parametrize("calls", [[], [call(1, 2)], [call(38, 39)]])
def test_a_task_that_used_no_resource_for_long_is_named(calls):
    assert "`load` ran for more than 25 s" in delays.why_inexact(running_for_40_seconds(*calls))


@pytest.mark.parametrize("held", [call(1, 39), call(1, None)])
def test_a_task_that_the_gate_held_is_not_blamed(held):
    assert "does not show why" in delays.why_inexact(running_for_40_seconds(held))


def test_a_timeout_gives_the_state_of_each_latest_try():
    tries = [
        records.one_try(task_id="list", state="success"),
        records.one_try(task_id="load", state="failed", map_index=0),
        records.one_try(task_id="load", state="running", map_index=0, try_number=2),
        records.one_try(task_id="load", state="running", map_index=1),
        records.one_try(task_id="report", state=None),
    ]
    text = delays.unfinished(records.record(state="running", tries=tries))
    assert text == "At that moment, `load` was running (2 instances)."
