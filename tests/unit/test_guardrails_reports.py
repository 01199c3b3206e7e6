"""dag-guardrails' baselines and formats, on findings that need no Airflow."""

import json
import sys
from dataclasses import replace

import pytest

from dag_guardrails import Finding, GuardrailsError, Report, _cli, _code_review
from dag_guardrails._baseline import Baseline
from dag_guardrails._catalogue import RULES
from dag_guardrails._findings import Related, Unchecked
from dag_guardrails._report import BaselineResult
from labkit._course import manifest
from support import ROOT

POOL = Finding("missing-pool", "error", "dags/a.py", 3, "a", "t", "No pool x.", "x")
READ = Finding("top-level-network", "error", "dags/a.py", 1, None, None, "It reads k.", "reads k")
IMPLICIT = Finding("implicit-pool", "warning", "dags/a.py", 4, "a", "u", "In default_pool.")
AWKWARD = replace(
    POOL,
    file="dags/a b,c:%.py",
    line=None,
    message="50% [x]\n::error::forged \x1b[2J",
    related=Related("made at", "lib/é.py", 7),
)


def report(*findings, **fields):
    return Report(findings, 1, 1, ok=False, pools_checked=True, **fields)


@pytest.fixture
def baseline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Baseline(tmp_path / "accepted.json", []).write([POOL, READ], keep=[])
    return Baseline.read(tmp_path / "accepted.json")


@pytest.mark.parametrize(
    ("finding", "is_new"),
    [
        (replace(POOL, line=90, message="Other words.", file="dags/moved.py"), False),
        (replace(READ, line=90), False),
        (replace(POOL, subject="y"), True),
        (replace(POOL, task_id="u"), True),
        (replace(POOL, dag_id="b"), True),
        (replace(POOL, severity="warning"), True),
        (replace(READ, file="dags/b.py"), True),
    ],
)
def test_a_baseline_accepts_the_same_finding_wherever_it_has_moved(baseline, finding, is_new):
    new, _, unused = baseline.compare([finding])
    assert (new, len(unused)) == ([finding] * is_new, 1 + is_new)


def test_an_entry_accepts_only_one_finding(baseline):
    assert baseline.compare([READ, second := replace(READ, line=2)]).new == [second]


def test_an_update_is_advised_only_if_it_would_accept_nothing_new(baseline):
    stale = BaselineResult("accepted.json", 1, tuple(baseline.compare([READ]).unused))
    assert "Remove them with --update-baseline" in str(report(baseline=stale))
    assert "Fix the new findings first" in str(report(IMPLICIT, baseline=stale))


def test_a_baseline_does_not_depend_on_the_order_of_the_findings(baseline):
    before = baseline.path.read_text()
    baseline.write([READ, POOL], keep=[])
    assert baseline.path.read_text() == before


def test_a_baseline_of_format_1_is_read_as_windows_saves_it(tmp_path):
    text = """{"format": 1, "accepted": [
{"rule": "missing-pool", "severity": "error", "file": "dags/a.py", "dag_id": "a", "task_id": "t",
 "subject": "x"}]}"""
    (tmp_path / "b.json").write_text(text, "utf-8-sig", newline="\r\n")
    assert Baseline.read(tmp_path / "b.json").compare([POOL]).accepted == [POOL]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"format": 2, "accepted": []}', "Upgrade dag-guardrails"),
        ('{"format": 1, "accepted": [{"rule": "pool-name"}]}', "entry 1 does not have"),
        ('{"format": 1, "accepted": [\n<<<<<<< HEAD\n]}', "merge conflict"),
        ('{"format": 1, "findings": []}', "not a baseline"),
        ("", "it is empty"),
    ],
)
def test_a_damaged_baseline_is_refused_with_the_cause(tmp_path, text, words):
    (tmp_path / "b.json").write_text(text)
    with pytest.raises(GuardrailsError, match=words):
        Baseline.read(tmp_path / "b.json")


def test_the_summary_comes_first_and_a_convention_takes_one_line_unless_it_fails_the_check():
    lines = str(report(POOL, *[IMPLICIT] * 1200)).splitlines()
    assert lines[0].endswith("Errors: 1. Warnings: 1200.")
    assert [line.split()[:3] for line in lines[1:3]] == [
        ["1", "error", "missing-pool"],
        ["1,200", "warning", "implicit-pool"],
    ]
    assert sum("implicit-pool" in line for line in lines) == 1
    assert "dags/a.py:4  a.u" in str(report(IMPLICIT, strict=True))


def test_many_reads_share_one_message_and_each_is_listed():
    reads = [replace(READ, message=f"It reads k{n}.", subject=f"reads k{n}") for n in range(47)]
    text = str(report(*reads))
    assert (text.count("error: top-level-network"), text.count("dags/a.py:1  reads k")) == (1, 47)


def test_the_summary_says_where_a_rule_could_not_be_applied():
    gap = Unchecked("unstable-dag", "a", None, "a reason")
    assert "unstable-dag could not be applied to a: a reason." in str(report(unchecked=(gap,)))


def test_a_users_text_stays_text_in_a_terminal():
    text = str(report(AWKWARD))
    assert "\x1b" not in text
    assert not any(line.strip().startswith("::") for line in text.splitlines())


def test_github_gets_one_escaped_command_for_each_finding_and_counts_the_conventions():
    summary, line = _code_review.github(report(AWKWARD, IMPLICIT)).split("\n")
    assert summary.startswith("::notice title=dag-guardrails::Files: 1.")
    assert "implicit-pool" in summary
    assert line == (
        "::error file=dags/a b%2Cc%3A%25.py,title=missing-pool::"
        "a.t: 50%25 [x]%0A::error::forged \x1b[2J Made at lib/é.py:7."
    )
    shown = _code_review.github(report(IMPLICIT), show=["implicit-pool"])
    assert "\n::warning file=dags/a.py,line=4,title=implicit-pool::" in shown


def test_sarif_has_every_finding_with_its_rule_and_both_places():
    [run] = json.loads(_code_review.sarif(report(AWKWARD, IMPLICIT)))["runs"]
    rules = run["tool"]["driver"]["rules"]
    assert [(rules[each["ruleIndex"]]["id"], each["level"]) for each in run["results"]] == [
        ("missing-pool", "error"),
        ("implicit-pool", "warning"),
    ]
    first = run["results"][0]
    places = [each["physicalLocation"] for each in first["locations"] + first["relatedLocations"]]
    assert [(p["artifactLocation"]["uri"], p["region"]["startLine"]) for p in places] == [
        ("dags/a%20b%2Cc%3A%25.py", 1),
        ("lib/%C3%A9.py", 7),
    ]
    assert r"\[x\]" in first["message"]["text"]


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["dag-guardrails", *arguments])
        return _cli.main(), "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_is_explained_and_names_a_lab_that_exists(command, rule):
    code, text = command("explain", rule)
    assert (code, text.splitlines()[0]) == (0, rule)
    assert f"Run lab {manifest.find(ROOT, RULES[rule].lab).number} " in text
    assert f"\n{rule} " in "\n" + command("explain")[1]


@pytest.mark.parametrize("arguments", [["explain"], ["check", ".", "--show"]])
def test_a_misspelt_rule_gets_a_suggestion(command, arguments):
    code, text = command(*arguments, "hiden-failure")
    assert code == 2
    assert "Did you mean hidden-failure?" in text
