from hypothesis import given
from hypothesis import strategies as st

from labkit._resources.calls import Call
from labkit._resources.inventory import load


def call(start, end, workers=1):
    return Call("dag", "run", "task", -1, 1, "GET", "/", 200, workers, start, end, "settled")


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
