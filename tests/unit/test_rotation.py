"""Which slow tests a commit gets."""

from rotation import choose

ESTIMATES = {f"test_{number}": 10 + number % 7 * 25 for number in range(100)} | {"huge": 900}


def test_a_commit_always_gets_the_same_tests_and_another_gets_others():
    first = choose(ESTIMATES, "a", 260)
    assert first == choose(dict(reversed(ESTIMATES.items())), "a", 260)
    assert set(first) != set(choose(ESTIMATES, "b", 260))


def test_the_time_is_filled_and_every_test_that_fits_gets_a_turn():
    turns = [choose(ESTIMATES, str(commit), 260) for commit in range(500)]
    assert all(250 < sum(ESTIMATES[name] for name in turn) <= 260 for turn in turns)
    assert set().union(*turns) == set(ESTIMATES) - {"huge"}
