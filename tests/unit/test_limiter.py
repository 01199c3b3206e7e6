"""The billing API's limiter, against any order of arrivals and departures."""

from hypothesis import given
from hypothesis import strategies as st

from services.mock_api.limiter import Limiter

LIMITS = st.fixed_dictionaries(
    {"requests": st.integers(1, 6), "window": st.integers(1, 10), "concurrent": st.integers(1, 4)}
)
# Quarters of a second, which floats hold exactly: the gap before a request, and its length.
TRAFFIC = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), max_size=60)


def play(limits, traffic):
    """The limiter afterwards, and (start, end, refusal, others in flight) for each request."""
    limiter, now, ends, log = Limiter(**limits), 0, [], []
    for gap, length in traffic:
        now += gap / 4
        for end in [end for end in ends if end <= now]:
            ends.remove(end)
            limiter.leave()
        refusal = limiter.enter(now)
        log.append((now, now + length / 4, refusal, len(ends)))
        if refusal is None:
            ends.append(now + length / 4)
    for _ in ends:
        limiter.leave()
    return limiter, log


def windows(log, seconds):
    """The starts of the admitted requests, grouped as the provider's terms say."""
    groups = []
    for start in (start for start, _, refusal, _ in log if refusal is None):
        if not groups or start >= groups[-1][0] + seconds:
            groups.append([])
        groups[-1].append(start)
    return groups


@given(LIMITS, TRAFFIC)
def test_neither_limit_is_ever_passed(limits, traffic):
    _, log = play(limits, traffic)
    assert all(len(group) <= limits["requests"] for group in windows(log, limits["window"]))
    assert all(others < limits["concurrent"] for _, _, refusal, others in log if refusal is None)


@given(LIMITS, TRAFFIC)
def test_a_request_is_refused_only_at_a_limit(limits, traffic):
    _, log = play(limits, traffic)
    for index, (start, _, refusal, others) in enumerate(log):
        if refusal and refusal.retry_after is None:
            assert others == limits["concurrent"]
        elif refusal:
            current = windows(log[:index], limits["window"])[-1]
            assert len(current) == limits["requests"]
            assert start + refusal.retry_after == current[0] + limits["window"] > start


@given(LIMITS, TRAFFIC)
def test_waiting_for_retry_after_is_needed_and_is_enough(limits, traffic):
    limiter, log = play(limits, traffic)
    now = log[-1][0] if log else 0
    while (refusal := limiter.enter(now)) is None:
        limiter.leave()
    assert limiter.enter(now + refusal.retry_after - 0.125) is not None
    assert limiter.enter(now + refusal.retry_after) is None


@given(LIMITS, st.integers(1, 50))
def test_a_paced_client_is_never_refused(limits, count):
    gap = -(-4 * limits["window"] // limits["requests"])
    _, log = play(limits, [(gap, 0)] * count)
    assert [refusal for _, _, refusal, _ in log] == [None] * count
