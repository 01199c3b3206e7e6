"""Who held each slot, and how many tasks ran at once."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from labkit._evidence import pool_timeline
from labkit._evidence.pool_timeline import Hold
from labkit._evidence.record import Stint
from records import one_try, record

spans = st.tuples(st.integers(1, 9), st.integers(1, 5)).map(lambda pair: (pair[0], sum(pair)))


@given(st.lists(st.tuples(spans, st.integers(1, 3))))
def test_no_slot_has_two_holders_and_no_more_slots_are_drawn_than_were_in_use(rows):
    held = sorted(Hold(*span, slots, str(n)) for n, (span, slots) in enumerate(rows))
    slots = pool_timeline.slots(held)
    assert all(a.end <= b.start for row in slots for a, b in pairwise(row))
    assert all(sum(hold in row for row in slots) == hold.slots for hold in held)
    assert len(slots) == max(
        sum(h.slots for h in held if h.start <= at < h.end) for at in range(15)
    )


@given(st.lists(spans))
def test_peak_tasks_is_the_most_that_ran_at_one_moment(rows):
    tries = [one_try(map_index=n, start=start, end=end) for n, (start, end) in enumerate(rows)]
    expected = max(sum(start <= at < end for start, end in rows) for at in range(15))
    assert record(tries=tuple(tries)).peak_tasks == expected


def test_a_deferred_task_holds_a_slot_only_where_the_pool_counts_it():
    own = one_try(queued=8, start=8, end=9)
    rival = one_try(run_id="rival", queued=7, start=1, end=8)
    parts = [("running", 1, 2), ("deferred", 2, 7), ("running", 7, 8)]
    everyone = record(tries=(own, rival), stints=tuple(Stint(*rival.identity, *p) for p in parts))
    mine = record(tries=(own,), began=0, read_at=10)
    for counts, seconds in [(False, 2), (True, 7)]:
        held = pool_timeline.holds(mine, everyone, own.pool, include_deferred=counts)
        assert sum(h.end - h.start for h in held if "another run" in h.holder) == seconds
