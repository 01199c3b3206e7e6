"""Lab 19's judges, on evidence that no stack made."""

from dataclasses import replace

import pytest

from labkit._course.verdict import Inconclusive, NotYet
from support import checks_of

checks = checks_of("shared")

WAITED = checks.Waiting(pokes=[0, 0.5, 2.5, 3], answers=[404, 200], state="success", read_at=3.2)
FIRST, SECOND = checks.Total(100, 100, 2000), checks.Total(250, 250, 90)


def ids(orders, refunds):
    return {"load_orders": orders, "load_refunds": refunds}


@pytest.mark.parametrize(
    ("hashes", "warned", "words"),
    [("aab", False, "a different DAG"), ("ab", True, "a different DAG"), ("aa", True, "a warning")],
)
def test_a_dag_that_changes_or_has_a_warning_fails(hashes, warned, words):
    with pytest.raises(NotYet, match=words):
        checks.judge_parses(hashes, warned=warned)


def test_a_stable_dag_with_an_id_for_each_run_passes():
    checks.judge_parses("aaa", warned=False)
    assert "its own batch id" in checks.judge_batch_ids([ids("a", "a"), ids(["b"], ["b"])])


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ({"load_orders": "b"}, "`load_refunds` returned no batch id"),
        (ids("", ""), "`load_orders` returned no batch id"),
        (ids("b", "c"), "different batch ids"),
        (ids("a", "a"), "the same batch id"),
    ],
)
def test_wrong_batch_ids_are_told_why(second, words):
    with pytest.raises(NotYet, match=words):
        checks.judge_batch_ids([ids("a", "a"), second])


def test_a_trigger_passes_although_a_slow_machine_delayed_one_poke():
    assert "kept poking" in checks.judge_async_trigger(WAITED)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"pokes": [0, 3.1], "held_the_loop": True}, "made no poke"),
        ({"state": "deferred", "read_at": 19, "held_the_loop": True}, "made no poke"),
        ({"state": "failed"}, "the trigger failed"),
        ({"state": "deferred", "deferred_for": 55}, "still waiting"),
        ({"answers": [404]}, "before the supplier said"),
        ({"answers": []}, "before the supplier said"),
    ],
)
def test_a_wrong_trigger_is_told_why(changes, words):
    with pytest.raises(NotYet, match=words):
        checks.judge_async_trigger(replace(WAITED, **changes))


@pytest.mark.parametrize(
    "changes",
    [
        {"pokes": [0, 3.1]},
        {"state": "deferred", "read_at": 19},
        {"state": "queued"},
        {"state": "deferred", "deferred_for": 5},
    ],
)
def test_a_slow_machine_does_not_fail_a_trigger(changes):
    with pytest.raises(Inconclusive, match="cannot tell"):
        checks.judge_async_trigger(replace(WAITED, **changes))


def test_right_sums_with_small_xcoms_pass():
    assert "Both sums are right" in checks.judge_by_reference([FIRST, SECOND])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"returned": 100}, "the other run's payments"),
        ({"returned": None}, "did not return the sum"),
        ({"xcom_bytes": 2001}, "over 2,000 bytes"),
    ],
)
def test_a_wrong_total_is_told_why(changes, words):
    with pytest.raises(NotYet, match=words):
        checks.judge_by_reference([FIRST, replace(SECOND, **changes)])
