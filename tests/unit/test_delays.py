"""What is said about a slow run, and how a retry's timing is judged."""

from types import SimpleNamespace

import pytest

from labkit._course.verdict import NotYet
from labkit._evidence import delays
from labkit._evidence.record import Stint, Try
from labkit._resources.calls import Call
from support import checks_of

require_timely_retry = checks_of("rates").require_timely_retry


def one_try(task_id, state, index=-1, number=1):
    return Try("d", "r", task_id, index, number, state, "pool", 1, None, None, None, None)


def call(start, end, status=200, retry_after=None):
    return Call("d", "r", "load", -1, 1, "GET", "/", status, 1, start, end, None, retry_after)


def running_for_40_seconds(*calls):
    stint = Stint("d", "r", "load", -1, 1, "running", 0, 40)
    tries = [one_try("load", "success")]
    return SimpleNamespace(tries=tries, stints=[stint], calls=calls, connections=[], read_at=40)


@pytest.mark.parametrize("calls", [[], [call(1, 2)], [call(38, 39)]])
def test_a_task_that_used_no_resource_for_long_is_named(calls):
    assert "`load` ran for more than 25 s" in delays.why_inexact(running_for_40_seconds(*calls))


@pytest.mark.parametrize("held", [call(1, 39), call(1, None)])
def test_a_task_that_the_gate_held_is_not_blamed(held):
    assert "does not show why" in delays.why_inexact(running_for_40_seconds(held))


def test_a_timeout_gives_the_state_of_each_latest_try():
    tries = [
        one_try("list", "success"),
        one_try("load", "failed", 0),
        one_try("load", "running", 0, number=2),
        one_try("load", "running", 1),
        one_try("report", None),
    ]
    text = delays.unfinished(SimpleNamespace(tries=tries))
    assert text == "At that moment, `load` was running (2 instances)."


@pytest.mark.parametrize("seconds_left", [2800, 2800.01, 2800.99])
@pytest.mark.parametrize("lag", [0.01, 0.6, 9])
def test_a_policys_verdict_does_not_depend_on_rounding_or_the_machines_speed(seconds_left, lag):
    refused = call(0, 0, 429, retry_after=seconds_left)
    date = -(-seconds_left // 1)
    for delay in ((date - lag) // 1, date, date + 30):
        require_timely_retry(refused, ended=lag, delay=delay)
    for delay, words in ((date - 12, "too early"), (date + 33, "too late")):
        with pytest.raises(NotYet, match=words):
            require_timely_retry(refused, ended=lag, delay=delay)
