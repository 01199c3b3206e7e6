import json

import pytest

from labkit._course.verdict import NotYet
from support import checks_of

checks = checks_of("history")
START = "dag-triage replay sale_night.jsonl"


def replay(*, pools=((4, 4), (2, 2)), alerts=30.0, ledger=125.0, refused=False):
    """Each pool is its slots and its peak."""
    times = {"stock_alerts": alerts, "ledger": ledger}
    return json.dumps(
        {
            "refused": refused,
            "pools": [{"predicted": {"slots": slots, "peak": peak}} for slots, peak in pools],
            "runs": [{"dag_id": name, "predicted_seconds": s} for name, s in times.items()],
        }
    )


def test_both_deadlines_within_the_budget_pass():
    assert "6 slots in total" in checks.judge_two_deadlines(0, replay(alerts=45, ledger=160))


def test_a_pool_that_every_task_has_left_does_not_count():
    output = replay(pools=[(8, 0), (4, 4), (2, 2)])
    assert "6 slots in total" in checks.judge_two_deadlines(0, output)


@pytest.mark.parametrize(
    ("exit_code", "output", "reason"),
    [
        (2, "quick is a new pool.", "quick is a new pool"),
        (3, replay(refused=True, pools=[], alerts=None, ledger=None), "refused to predict"),
        (0, replay(pools=[(4, 4), (3, 2)]), "7 slots"),
        (0, replay(pools=[(4, 4), (-1, 6)]), "no limit"),
        (0, replay(alerts=46), "`stock_alerts` is predicted to take 46 s"),
        (0, replay(ledger=161), "`ledger` is predicted to take 161 s"),
    ],
)
def test_each_reason_to_fail(exit_code, output, reason):
    with pytest.raises(NotYet, match=reason):
        checks.judge_two_deadlines(exit_code, output)


@pytest.mark.parametrize(
    "text",
    [
        f"{START} --pool a=1",
        f"{START} \\\n  --pool 'a=1'  # a comment",
        "dag-triage replay --pool a=1 sale_night.jsonl",
    ],
)
def test_a_command_is_read_as_a_shell_would(text):
    assert checks.options_in(text) == ["--pool", "a=1"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"{START} --pool 'a=1", "cannot be read"),
        ("--pool a=1", "not a replay"),
        ("dag-triage replay night1.jsonl", "not a replay"),
        (f"{START} --parallelism=4", "the option `--parallelism`"),
        (f"{START} --help", "the option `--help`"),
    ],
)
def test_any_other_command_is_refused(text, reason):
    with pytest.raises(NotYet, match=reason):
        checks.options_in(text)
