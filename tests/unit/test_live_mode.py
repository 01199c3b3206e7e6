"""Work that slows down under load, on a clock that the test moves."""

import asyncio

import pytest

from services.shared_capacity import SharedCapacity


def ends(capacity, jobs, *, every):
    """`jobs` are the start, the seconds and the size of each."""

    async def run():
        clock = [0.0]
        shared, tickets = SharedCapacity(capacity, lambda: clock[0]), []
        for clock[0] in range(0, 101, every):
            tickets += [shared.add(seconds, size) for at, seconds, size in jobs if at == clock[0]]
            shared.catch_up()
        return [ticket.result().at for ticket in tickets]

    return asyncio.run(run())


@pytest.mark.parametrize("every", [1, 10])
@pytest.mark.parametrize(
    ("jobs", "expected"),
    [
        ([(0, 5, 1)] * 8, [5] * 8),
        ([(0, 5, 1)] * 16, [10] * 16),
        ([(0, 5, 8), (0, 15, 8)], [10, 20]),
        ([(0, 15, 8), (10, 10, 8)], [20, 25]),
    ],
)
def test_work_beyond_the_capacity_slows_all_in_proportion(jobs, expected, every):
    assert ends(8, jobs, every=every) == pytest.approx(expected)
