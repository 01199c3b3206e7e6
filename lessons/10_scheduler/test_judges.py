"""Lab 10's judges, on records and on the rows of `day_totals`."""

from datetime import date
from decimal import Decimal

import pytest

import records
from labkit._course.verdict import NotYet
from support import checks_of

checks = checks_of("scheduler")
DAY, OTHER = "2026-03-02", "2026-03-09"
FIRST, SECOND = (date(2026, 3, 2), Decimal("410.50")), (date(2026, 3, 9), Decimal("388.00"))


def judge_export(statuses, *, deferred=False, day=DAY, state="success"):
    """`statuses` has the API's answer to each try."""
    calls = [
        records.call(f"/exports/{day}", dag_id="close_day", try_number=number, status=status)
        for number, status in enumerate(statuses, 1)
    ]
    record = records.record(state=state, tries=[records.one_try(state=state)], calls=calls)
    return checks.judge_export(record, DAY, deferred=deferred)


@pytest.mark.parametrize(
    ("statuses", "deferred"), [([None, 200], False), ([200, 200], False), ([200], True)]
)
def test_an_export_that_outlives_the_scheduler_passes(statuses, deferred):
    assert judge_export(statuses, deferred=deferred) is None


@pytest.mark.parametrize(
    ("statuses", "changes", "words"),
    [
        ([None], {"state": "failed"}, "the run failed, in task"),
        ([200], {}, "no later try made the export"),
        ([None, 200], {"day": OTHER}, "no later try made the export"),
        ([200], {"deferred": True, "day": OTHER}, "0 of the 1 calls"),
        ([200, 200], {"deferred": True}, "and 1 that it did not"),
    ],
)
def test_each_fault_of_the_export_is_named(statuses, changes, words):
    with pytest.raises(NotYet, match=words):
        judge_export(statuses, **changes)


def totals(stored):
    return checks.Totals([OTHER, DAY], true=[FIRST, SECOND], stored=stored)


def test_one_correct_row_for_each_day_passes():
    checks.judge_recovery(totals([SECOND, FIRST]))
    assert "Each day has one correct row" in checks.judge_safe_to_repeat(totals([SECOND, FIRST]))


@pytest.mark.parametrize(
    ("judge", "when"),
    [
        (checks.judge_recovery, "after the scheduler was killed"),
        (checks.judge_safe_to_repeat, "after the same day was closed again"),
    ],
)
@pytest.mark.parametrize(
    ("stored", "words"),
    [
        ([SECOND, FIRST, FIRST], "3 rows for 2 days. The correct revenue was stored for 2"),
        ([FIRST], "1 row for 2 days. The correct revenue was stored for 1"),
        (
            [SECOND, (FIRST[0], 2 * FIRST[1])],
            "2 rows for 2 days. The correct revenue was stored for 1",
        ),
        ([], "0 rows for 2 days. The correct revenue was stored for 0"),
    ],
    ids=["inserted twice", "the other day deleted", "added twice", "nothing written"],
)
def test_wrong_rows_are_counted(judge, when, stored, words):
    seen = f"{when}, `day_totals` had {words} of those days"
    with pytest.raises(NotYet, match=seen):
        judge(totals(stored))
