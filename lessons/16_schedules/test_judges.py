"""Lab 16's judges, on runs and on the rows that they loaded."""

from datetime import UTC, datetime, timedelta

import pytest

from labkit._course.verdict import NotYet
from support import checks_of

checks = checks_of("schedules")
MARCH, OCTOBER, Row = checks.MARCH, checks.OCTOBER, checks.Row


def march(day, hour=0):
    return datetime(2026, 3, day, hour, tzinfo=UTC)


def run(due, state="success"):
    return checks.ScheduledRun(f"due {due.day}", due, state)


def hours(start, count, loaded_by):
    return [Row(start + timedelta(hours=n), loaded_by) for n in range(count)]


RUNS = [run(march(day)) for day in (2, 3, 4)]
ROWS = [row for day in (1, 2, 3) for row in hours(march(day), 24, f"due {day + 1}")]


@pytest.mark.parametrize("earlier", [[], [run(march(1))]])
def test_three_whole_days_pass_with_or_without_an_empty_first_run(earlier):
    assert "24, 24 and 24 payments" in checks.judge_days(MARCH, earlier + RUNS, ROWS)


@pytest.mark.parametrize(
    ("runs", "words"),
    [
        ([], "created no run"),
        ([*RUNS, run(march(5), "queued")], "a run was due at 00:00 UTC on 5 March"),
        ([run(march(2, 6))], "a run was due at 06:00 UTC on 2 March"),
        (RUNS[:2], "no run was due at 00:00 UTC on 4 March"),
        ([*RUNS[:2], run(march(4), "failed")], "due at 00:00 UTC on 4 March failed"),
    ],
)
def test_wrong_runs_are_named(runs, words):
    with pytest.raises(NotYet, match=words):
        checks.judge_days(MARCH, runs, ROWS)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([], r"72 payments are missing \(the first: 00:00 UTC on 1 March\)"),
        (ROWS[:-1], r"1 payment is missing \(23:00 UTC on 3 March\)"),
        ([*ROWS, Row(march(2), "due 2")], "1 payment is there more than once"),
        ([*ROWS[1:], Row(march(4), "due 4")], "missing .*, and 1 payment is from outside"),
        ([Row(row.paid_at, None) for row in ROWS], "not the id of a run"),
        (hours(march(1), 72, "due 4"), "1 March was loaded by the run that was due at .* 4 March"),
    ],
)
def test_wrong_rows_are_named(rows, words):
    with pytest.raises(NotYet, match=words):
        checks.judge_days(MARCH, RUNS, rows)


def test_a_repeated_run_that_restores_its_day_passes():
    assert "Each of the 72 payments" in checks.judge_repeated(RUNS, ROWS)


@pytest.mark.parametrize(
    ("runs", "rows", "words"),
    [
        ([RUNS[0], run(march(3), "failed"), RUNS[2]], ROWS, "cleared, and it failed"),
        (RUNS, ROWS + ROWS[24:48], "cleared, and now 24 payments are there more than once"),
        (RUNS, ROWS[:48], "cleared, and now 24 payments are missing"),
    ],
)
def test_a_repeated_run_that_does_harm_fails(runs, rows, words):
    with pytest.raises(NotYet, match=words):
        checks.judge_repeated(runs, rows)


def test_the_long_day_in_berlin_needs_25_payments():
    ends = [datetime(2026, 10, *at, tzinfo=UTC) for at in [(24, 22), (25, 23), (26, 23)]]
    runs = [run(end) for end in ends]

    def loaded(lengths):
        return [
            row
            for each, length in zip(runs, lengths, strict=True)
            for row in hours(each.due - timedelta(hours=length), length, each.run_id)
        ]

    assert "24, 25 and 24 payments" in checks.judge_days(OCTOBER, runs, loaded([24, 25, 24]))
    with pytest.raises(NotYet, match=r"1 payment is missing \(00:00 CEST on 25 October\)"):
        checks.judge_days(OCTOBER, runs, loaded([24, 24, 24]))
