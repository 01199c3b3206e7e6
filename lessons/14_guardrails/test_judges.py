"""Lab 14's judges, on the command's reports and on records."""

import json
import re
from itertools import product
from subprocess import CompletedProcess

import pandas as pd
import pytest

import records
from labkit._course.verdict import Inconclusive, NotYet
from labkit._errors import LabError
from support import checks_of

checks = checks_of("guardrails")

POOL, OWN_LINES = "api_inventory_shared", 30
ADDED = ["newcomer", "load_test", "smoke_test_arm", "arm_smoke_test", "announce_again", "backfill"]
ARGUMENTS = [
    json.dumps({"op_kwargs": {"version": version, "region": region}})
    for version, region in product(["3.11", "3.12", "3.13"], ["eu", "us", "uk", "ca"])
]
POSITIONS = [json.dumps({"op_kwargs": {"case": number}}) for number in range(12)]
EMAILS = [(1, "eu"), (2, "us"), (3, "uk"), (4, "ca")]


def finding(task_id, rule="expand-too-large", line=OWN_LINES, severity="error"):
    return {"task_id": task_id, "rule": rule, "line": line, "severity": severity, "message": "Why."}


def report(*findings, failed_files=()):
    text = json.dumps({"findings": findings, "failed_files": failed_files})
    return CompletedProcess("", int(any(each["severity"] == "error" for each in findings)), text)


def added(but=None):
    return [finding(name, line=OWN_LINES + 1) for name in ADDED if name != but]


def pools(**sizes):
    return pd.DataFrame({"slots": {"default_pool": 128, POOL: 8} | sizes})


def night(at_once=4, slots=8, released="settled", state="success"):
    calls = [
        records.call(f"/exports/{day}", workers=2, wave=1 + day // at_once, released=released)
        for day in range(6)
    ]
    calls.append(records.call("/recount", workers=8, wave=9))
    return records.record(calls=calls, pools={POOL: slots}, state=state)


def release(emails=EMAILS, senders=4, queued=11, test="smoke_test", tries=1):
    """The first test ends at 10."""
    tests = [records.one_try(task_id=test, map_index=n, end=10 + n) for n in range(12)]
    announcements = [
        records.one_try(task_id="announce", map_index=n, try_number=number, queued=queued)
        for n, number in product(range(senders), range(1, tries + 1))
    ]
    calls = [
        records.call(f"/mail/campaigns/release_{region}", task_id="announce", customers=[manager])
        for manager, region in emails
    ]
    return records.record(tries=tests + announcements, calls=calls)


def test_a_warning_passes_and_an_error_does_not():
    checks.judge_report(report(finding("export", "pool-name", severity="warning")))
    with pytest.raises(NotYet, match="reports `pool-name` in `export`"):
        checks.judge_report(report(finding("export", "pool-name")))


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (
            CompletedProcess("", 2, "Not JSON."),
            "Not JSON.\nWanted: the command can complete its check",
        ),
        (report(failed_files=["a.py"]), "could not load the file, and a waiver hides that"),
        (
            report(finding("a"), finding(None, "import-error"), failed_files=["a.py"]),
            "the command reports `import-error`. Why.",
        ),
        (
            report(*(finding(name, "missing-pool") for name in "bab")),
            "reports `missing-pool` in `a`, `missing-pool` in `b`.",
        ),
    ],
)
@pytest.mark.parametrize(
    "judge", [checks.judge_report, lambda result: checks.judge_waiver(result, OWN_LINES)]
)
def test_both_exercises_need_a_report_without_errors(judge, result, words):
    with pytest.raises(NotYet, match=re.escape(words)):
        judge(result)


def test_an_import_that_fails_is_told_why():
    with pytest.raises(NotYet, match=r"but the import failed\. Too many pools"):
        checks.judge_import(LabError("Too many pools."))


@pytest.mark.parametrize("slots", [1, -1])
def test_a_second_pool_for_the_api_must_be_closed(slots):
    checks.judge_import(pools(api_inventory_old=0, api_mail_shared=slots))
    with pytest.raises(NotYet, match="`api_inventory_old` is a second pool"):
        checks.judge_import(pools(api_inventory_old=slots))


def test_a_night_within_the_budget_passes():
    assert "kept at most 8 API workers busy" in checks.judge_the_pools_file(night())


@pytest.mark.parametrize(
    ("record", "kind", "words"),
    [
        (night(state="failed"), NotYet, "the run failed"),
        (night(at_once=5, slots=10), NotYet, "kept 10 of the API workers busy"),
        (night(slots=9), NotYet, "has the size 9"),
        (night(released="impatient"), Inconclusive, "The peak may be too low"),
    ],
)
def test_a_night_that_does_not_pass_is_told_why(record, kind, words):
    with pytest.raises(kind, match=words):
        checks.judge_the_pools_file(record)


@pytest.mark.parametrize(
    ("findings", "words"),
    [
        *(
            (added(but=name), f"`{name}` to the file, mapped 10,000 times, and the waiver allowed")
            for name in ADDED[:-1]
        ),
        (added(but="backfill"), "`backfill` to the file, mapped over a run-time list × 100"),
        ([*added(), finding("announce")], "reports `expand-too-large` in `announce`."),
        ([*added(), finding("announce", line=None)], "reports `expand-too-large` in `announce`."),
        ([*added(), finding(None, "import-error", OWN_LINES + 1)], "reports `import-error`."),
    ],
)
def test_the_command_must_report_each_added_task_and_nothing_else(findings, words):
    checks.judge_waiver(report(*added()), OWN_LINES)
    with pytest.raises(NotYet, match=re.escape(words)):
        checks.judge_waiver(report(*findings), OWN_LINES)


@pytest.mark.parametrize(
    ("record", "arguments"),
    [
        (release(), ARGUMENTS),
        (release(), [text.upper() for text in ARGUMENTS]),
        (release(), POSITIONS),
        (release(test="group.smoke_test"), ARGUMENTS),
        (release(senders=10, tries=2), ARGUMENTS),
    ],
)
def test_a_right_release_passes(record, arguments):
    assert checks.judge_narrow_the_waiver(record, arguments).startswith("All 12 tests ran")


@pytest.mark.parametrize(
    ("record", "arguments", "words"),
    [
        (release(), ARGUMENTS[:6] * 2, "ran for 6 of the 12 combinations"),
        (release(), POSITIONS[:11], "11 instances of `smoke_test` succeeded"),
        (release(emails=EMAILS[:3]), ARGUMENTS, "3 emails were sent, and 3 of the four managers"),
        (release(emails=EMAILS * 2), ARGUMENTS, "8 emails were sent, and 4 of the four managers"),
        (
            release(emails=[(1, "us"), *EMAILS[1:]]),
            ARGUMENTS,
            "4 emails were sent, and 3 of the four",
        ),
        (release(queued=9), ARGUMENTS, "`announce` was queued before any test had ended"),
        (release(senders=11), ARGUMENTS, "`announce` has 11 task instances"),
    ],
)
def test_a_wrong_release_is_told_why(record, arguments, words):
    with pytest.raises(NotYet, match=words):
        checks.judge_narrow_the_waiver(record, arguments)
