"""Lab 00's judge, on records."""

import pytest

import records
from labkit._course.verdict import Inconclusive, NotYet
from support import checks_of

judge = checks_of("tour").judge_all_at_once

SKUS = [f"CP-{number}" for number in range(6)]


def opening_stock(skus=SKUS, at_once=6, **fields):
    calls = [
        records.call(f"/stock/{sku}", dag_id="opening_stock", wave=1 + n // at_once, **fields)
        for n, sku in enumerate(skus)
    ]
    return records.record(calls=calls)


@pytest.mark.parametrize("released", ["settled", "impatient"])
def test_six_calls_at_once_pass_even_if_the_gate_stopped_waiting(released):
    assert "all at the same time" in judge(opening_stock(released=released), SKUS)


@pytest.mark.parametrize(
    ("change", "finding", "words"),
    [
        ({"skus": SKUS[1:]}, NotYet, "5 of the 6 calls that this run asked for"),
        ({"skus": [*SKUS, SKUS[0]]}, NotYet, "and 1 that it did not"),
        ({"status": 404}, NotYet, "0 of the 6 calls that this run asked for"),
        ({"at_once": 5}, NotYet, "at most 5 of the 6 calls in flight"),
        ({"at_once": 5, "released": "impatient"}, Inconclusive, "peak may be too low"),
    ],
)
def test_all_at_once_does_not_pass(change, finding, words):
    with pytest.raises(finding, match=words):
        judge(opening_stock(**change), SKUS)
