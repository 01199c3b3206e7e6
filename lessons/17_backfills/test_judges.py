"""Lab 17's judges, and how its checks read an answer."""

import pytest

import records
from labkit._course.verdict import NotYet
from support import checks_of

checks = checks_of("backfills")
Rows = checks.Rows

RIGHT_ROWS = dict.fromkeys([*checks.RELOADED, checks.TONIGHT], checks.CORRECT) | {
    checks.OTHER_DAY: checks.WITH_THE_BUG
}
SUCCESSFUL = dict.fromkeys(checks.CHAIN_DAYS, "success")
RIGHT_TOTALS = [(day, True) for day in checks.CHAIN_DAYS]


def night(*, at_once=2, tonight=0, pool="warehouse_shop_etl", days=checks.RELOADED, **fields):
    starts = [(day, n // at_once * 10) for n, day in enumerate(days)] + [(checks.TONIGHT, tonight)]
    queries = [records.query(f"MERGE -- {day}", started=minute) for day, minute in starts]
    return records.record(queries=queries, tries=[records.one_try(pool=pool)], **fields)


def test_a_reload_that_leaves_a_slot_passes():
    assert "minute 10, and the backfill at minute 30" in checks.judge_safe_reload(
        night(), RIGHT_ROWS
    )


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (night(state="failed"), "a run of `load_payments` failed"),
        (night(days=checks.RELOADED[1:]), "one merge for 1 March"),
        (night(days=[*checks.RELOADED, "2026-03-02"]), "one merge for 2 March"),
        (night(pool="default_pool"), "ran outside"),
        (night(at_once=3, tonight=10), "tonight's merge ended at minute 20"),
        (night(at_once=1), "backfill ended at minute 60"),
    ],
)
def test_a_wrong_night_fails(record, reason):
    with pytest.raises(NotYet, match=reason):
        checks.judge_safe_reload(record, RIGHT_ROWS)


@pytest.mark.parametrize(
    ("day", "rows", "reason"),
    [
        ("2026-03-02", Rows(48, 24, 24), "2 March are loaded more than once"),
        ("2026-03-31", Rows(23, 23, 23), "31 March are missing"),
        ("2026-03-03", Rows(24, 24, 0), "3 March have wrong amounts"),
        ("2026-03-07", Rows(24, 24, 24), "not in the backfill"),
        ("2026-03-08", Rows(1, 1, 1), "not in the backfill"),
    ],
)
def test_wrong_rows_fail(day, rows, reason):
    with pytest.raises(NotYet, match=reason):
        checks.judge_safe_reload(night(), RIGHT_ROWS | {day: rows})


def test_a_backfill_must_run_every_day():
    checks.require_all_days(6)
    with pytest.raises(NotYet, match="5 of the 6"):
        checks.require_all_days(5)


def test_the_last_assignment_gives_the_options():
    assert checks.reload_options("RELOAD = {}\nRELOAD = {'a': True}") == {"a": True}


@pytest.mark.parametrize(
    "source", ["", "RELOAD = 2", "RELOAD = 'x'", "RELOAD = {'a': N}", "RELOAD = {1}"]
)
def test_options_that_cannot_be_read_fail(source):
    with pytest.raises(NotYet, match="cannot read `RELOAD`"):
        checks.reload_options(source)


def test_four_right_totals_pass_even_if_a_day_ran_twice():
    assert "All 4" in checks.judge_restart_the_days(SUCCESSFUL, [*RIGHT_TOTALS, RIGHT_TOTALS[0]])


@pytest.mark.parametrize(
    ("states", "totals", "reason"),
    [
        (SUCCESSFUL, [*RIGHT_TOTALS, ("2026-03-03", False)], "wrong total was written for 3 March"),
        (SUCCESSFUL | {"2026-03-02": "queued"}, RIGHT_TOTALS[:1], "2 March is `queued`"),
        ({}, [], "4 March has no run"),
        (SUCCESSFUL, RIGHT_TOTALS[:3], "no total for 4 March"),
    ],
)
def test_days_that_did_not_run_in_order_fail(states, totals, reason):
    with pytest.raises(NotYet, match=reason):
        checks.judge_restart_the_days(states, totals)


def test_requests_are_read_with_or_without_a_body():
    text = '# first\nPOST /api/v2/backfills {"a": false}\n\n  PUT /backfills/1/cancel'
    assert checks.requests_in(text) == [
        checks.Request("POST", "/backfills", {"a": False}),
        checks.Request("PUT", "/backfills/1/cancel"),
    ]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "0 lines"),
        ("POST /backfills\n" * 9, "9 lines"),
        ("airflow backfill create", "cannot read request 1"),
        ("POST /backfills\nDELETE /dags/another", "cannot read request 2"),
        ("POST /backfills {'a': False}", "not JSON"),
    ],
)
def test_requests_that_cannot_be_read_fail(text, reason):
    with pytest.raises(NotYet, match=reason):
        checks.requests_in(text)
